//! What tensors and views have in common.

use super::{DType, Layout, Strides, Transform, Tuple};
use crate::error::bail;
use crate::{Result, Stream};

/// A first element and a layout.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Raw {
    pub start: *mut u8,
    pub layout: Layout,
    /// None on the host.
    pub stream: Option<Stream>,
}

// SAFETY: the types that hold one own or borrow plain numbers, under Rust's rules for references.
unsafe impl Send for Raw {}
// SAFETY: as above.
unsafe impl Sync for Raw {}

/// A layout whose `strides` count elements.
pub(super) fn element_layout(dtype: DType, shape: &[usize], strides: &[isize]) -> Result<Layout> {
    let in_bytes = |stride: &isize| stride.saturating_mul(dtype.size() as isize);
    Layout::new(dtype, shape, &strides.iter().map(in_bytes).collect::<Strides>())
}

impl Raw {
    /// Lays `shape` over `len` elements, of which the lowest that it uses is at `base`.
    pub fn checked(
        dtype: DType,
        (base, len): (*mut u8, usize),
        shape: &[usize],
        strides: Option<&[isize]>,
    ) -> Result<Self> {
        let layout = match strides {
            None => Layout::contiguous(dtype, shape)?,
            Some(strides) => element_layout(dtype, shape, strides)?,
        };
        let span = layout.byte_span();
        let needed = span.len() / dtype.size();
        if needed > len || (strides.is_none() && needed != len) {
            let strides =
                strides.map_or(String::new(), |it| format!(" with strides {}", Tuple(it)));
            bail!(Value, "shape {}{strides} takes {needed} elements, not {len}", Tuple(shape));
        }
        Ok(Self { start: base.wrapping_offset(-span.start), layout, stream: None })
    }

    pub fn transform(&self, transform: &Transform) -> Result<Self> {
        let Some((layout, offset)) = self.layout.transform(transform)? else {
            let (shape, strides) = (Tuple(self.layout.shape()), Tuple(self.layout.byte_strides()));
            bail!(Value, "this reshape of shape {shape} with byte strides {strides} needs a copy");
        };
        Ok(Self { start: self.start.wrapping_offset(offset), layout, stream: self.stream })
    }

    pub fn expect_dtype(&self, dtype: DType) -> Result<()> {
        if self.layout.dtype() != dtype {
            bail!(Type, "the tensor holds {}, not {dtype}", self.layout.dtype());
        }
        Ok(())
    }
}
