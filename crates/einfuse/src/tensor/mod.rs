//! Element types, layouts and the memory behind them.

mod buffer;
mod device;
mod dtype;
mod element;
mod index_map;
mod labels;
mod layout;
mod methods;
#[cfg(feature = "ndarray")]
mod ndarray;
pub(crate) mod overlap;
mod owned;
mod raw;
mod scalar;
mod transform;
mod view;

pub use buffer::{Buffer, release_memory, set_cache_limit};
pub use device::Device;
pub use dtype::{DType, Kind};
pub use element::Element;
pub(crate) use index_map::{Affine, IndexMap};
pub use labels::{Axes, Labels};
pub(crate) use labels::{first_repeat, mask_of, resolve_axes, resolve_axis};
pub use layout::{Layout, LayoutRef, MAX_RANK};
pub(crate) use layout::{Shape, Strides, Tuple, check_shape};
pub(crate) use methods::transform_methods;
pub use owned::Tensor;
pub(crate) use raw::Raw;
pub(crate) use scalar::Bits;
pub use scalar::Scalar;
pub(crate) use transform::Mapping;
pub use transform::{Index, Transform};
pub use view::{View, ViewMut};
