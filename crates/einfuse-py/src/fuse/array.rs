//! Real arrays, of any library that the tracer can stand in for.

use std::hash::Hasher;
use std::ops::Range;
use std::rc::Rc;

use ::numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use einfuse::{DType, Device, Layout, LayoutRef};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyString};
use smallvec::SmallVec;

use super::{containers, hooks};
use crate::cache::UnderGil;
use crate::error::OrRaise;
use crate::interop::numpy;
use crate::operand::Operand;
use crate::tensor::Tensor;
use crate::{Object, call};

/// Enough elements to notice most overwrites, at the cost of a few cache misses.
const SAMPLES: usize = 16;

/// Whose rules an array follows, and where it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Library {
    NumPy,
    Einfuse(Device),
    CuPy(Device),
    Torch(Device),
}

impl Library {
    pub fn name(self) -> &'static str {
        match self {
            Self::NumPy => "numpy",
            Self::Einfuse(_) => "einfuse",
            Self::CuPy(_) => "cupy",
            Self::Torch(_) => "torch",
        }
    }

    /// Whether `ml_dtypes` makes the rules for an array of this dtype.
    #[inline]
    pub fn is_extended_by(self, dtype: DType) -> bool {
        dtype == DType::BF16 && self == Self::NumPy
    }

    /// The library of an op on arrays of both, if they mix.
    #[inline]
    pub fn with(self, other: Self) -> Option<Self> {
        match (self, other) {
            _ if self == other => Some(self),
            (Self::NumPy, tensor) | (tensor, Self::NumPy) => {
                Some(tensor).filter(|&it| it == Self::Einfuse(Device::Cpu))
            }
            _ => None,
        }
    }

    pub fn allocate<'py>(self, py: Python<'py>, layout: &Layout) -> PyResult<Object<'py>> {
        match self {
            Self::NumPy => Ok(numpy::empty(py, layout)?.0),
            Self::Einfuse(device) => Ok(Bound::new(py, Tensor::empty(layout, device)?)?.into_any()),
            Self::CuPy(device) | Self::Torch(device) => {
                let allocator =
                    hooks(py)?.call_method1("allocator", (self.name(), device.to_string()))?;
                Ok(crate::device::allocate(&allocator, layout)?.0)
            }
        }
    }
}

/// Addresses that include all the elements of an array.
pub type Span = Range<usize>;

pub fn overlap(a: &Span, b: &Span) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// The span of any array or buffer, also one that is not plain.
pub fn span_of(object: &Object<'_>) -> Option<Span> {
    let Ok(array) = object.cast::<PyUntypedArray>() else {
        // The commonest objects, for which the other checks would take long.
        let is_common = object.is_callable()
            || object.is_exact_instance_of::<PyDict>()
            || object.is_exact_instance_of::<PyModule>()
            || containers::is_sequence(object);
        (!is_common).then_some(())?;
        return Array::read(object).map(|array| array.span()).or_else(|| foreign_span(object));
    };
    // SAFETY: the array is alive.
    let first = unsafe { (*array.as_array_ptr()).fields.data.addr() };
    let mut span = first..first + array.dtype().itemsize();
    for (&extent, &stride) in array.shape().iter().zip(array.strides()) {
        let end = if stride < 0 { &mut span.start } else { &mut span.end };
        *end = end.wrapping_add_signed(stride.wrapping_mul(extent.saturating_sub(1) as isize));
    }
    Some(span)
}

fn foreign_span(object: &Object<'_>) -> Option<Span> {
    let py = object.py();
    // SAFETY: the object is alive.
    let has_buffer = unsafe { pyo3::ffi::PyObject_CheckBuffer(object.as_ptr()) } != 0;
    (has_buffer || is_named(object, &["Tensor", "Parameter"])).then_some(())?;
    let span = hooks(py).ok()?.call_method1(intern!(py, "span_of"), (object,)).ok()?;
    span.extract().ok().map(|(start, end)| start..end)
}

/// Whether its class has one of these names.
fn is_named(object: &Object<'_>, names: &[&str]) -> bool {
    object.get_type().name().is_ok_and(|name| name.to_str().is_ok_and(|it| names.contains(&it)))
}

pub struct Array {
    pub object: Py<PyAny>,
    pub library: Library,
    pub layout: Rc<Layout>,
    pub first: *mut u8,
    pub writable: bool,
}

/// Whether it is a number, a string or `None`: something that has no array in it.
#[inline]
pub fn is_atom(object: &Object<'_>) -> bool {
    object.is_exact_instance_of::<PyFloat>()
        || object.is_exact_instance_of::<PyInt>()
        || object.is_none()
        || object.is_exact_instance_of::<PyBool>()
        || object.is_exact_instance_of::<PyString>()
        || object.is_exact_instance_of::<PyComplex>()
        || matches!(numpy::scalar_dtype(object), Ok(Some(_)))
}

/// `layout`, owned. Most are like a recent one, which is quicker to find than to make, and to compare.
#[inline]
pub fn shared(py: Python<'_>, layout: LayoutRef) -> Option<Rc<Layout>> {
    const SLOTS: usize = 31;
    static RECENT: UnderGil<[Option<Rc<Layout>>; SLOTS]> = UnderGil::new([const { None }; SLOTS]);
    let axes = layout.shape.iter().zip(layout.byte_strides);
    let mix =
        |hash: usize, (&n, &stride): (&usize, &isize)| hash.rotate_left(7) ^ n ^ stride as usize;
    let slot = &mut RECENT.get(py)[axes.fold(layout.dtype as usize, mix) % SLOTS];
    if !slot.as_ref().is_some_and(|known| layout.matches(known)) {
        *slot = Some(Rc::new(layout.to_layout().ok()?));
    }
    slot.clone()
}

/// Adds all of `layout` to the key of a cache.
#[inline]
pub fn push_layout<A: smallvec::Array<Item = usize>>(key: &mut SmallVec<A>, layout: &Layout) {
    key.push(layout.shape().len() << 8 | layout.dtype() as usize);
    for (&extent, &stride) in layout.shape().iter().zip(layout.byte_strides()) {
        key.push(extent);
        key.push(stride as usize);
    }
}

impl Array {
    /// `None` unless `object` is a plain array on which the engine computes as its library does.
    #[inline]
    pub fn read(object: &Object<'_>) -> Option<Self> {
        let adopted;
        let (library, elements) = match Operand::read(object).ok()? {
            // NumPy's copies keep a byte order.
            Operand::Array(it) if it.layout.swapped => return None,
            Operand::Array(elements) => (Library::NumPy, elements),
            Operand::Tensor(elements) => (Library::Einfuse(elements.device), elements),
            Operand::Scalar(..) => return None,
            Operand::Foreign => {
                let library = foreign_library(object)?;
                adopted = call::adopt(object, false).ok()?;
                let elements = adopted.cast::<Tensor>().ok()?.get().elements();
                (library(elements.device), elements)
            }
        };
        let (layout, object) = (shared(object.py(), elements.layout)?, object.clone().unbind());
        Some(Self { object, library, layout, first: elements.first, writable: elements.writable })
    }

    /// As [`read`](Self::read), for memory that the tracer has accepted before.
    #[inline]
    pub fn expect(object: &Object<'_>) -> PyResult<Self> {
        let changed = || einfuse::Error::new(einfuse::ErrorKind::Type, "not a plain array");
        Self::read(object).ok_or_else(changed).or_raise()
    }

    pub fn nbytes(&self) -> usize {
        self.layout.len() * self.layout.dtype().size()
    }

    pub fn span(&self) -> Span {
        let bytes = self.layout.byte_span();
        self.first.addr().wrapping_add_signed(bytes.start)
            ..self.first.addr().wrapping_add_signed(bytes.end)
    }

    /// Whether it starts at its first element, and spans no more bytes than its elements have.
    pub fn is_dense(&self) -> bool {
        self.layout.byte_span() == (0..self.nbytes() as isize)
    }

    /// A copy of a NumPy array, with its axes in the same order.
    pub fn snapshot(&self, py: Python<'_>) -> PyResult<Self> {
        if !self.is_dense() {
            return Self::expect(&self.object.bind(py).call_method0(intern!(py, "__copy__"))?);
        }
        let (object, first) = numpy::empty(py, &self.layout)?;
        // SAFETY: both hold that many bytes, and the copy is new.
        unsafe { first.copy_from_nonoverlapping(self.first, self.nbytes()) };
        Ok(Self { object: object.unbind(), layout: self.layout.clone(), first, ..*self })
    }

    /// Whether two NumPy arrays are known to hold the same bytes in the same places.
    pub fn is_same_as(&self, other: &Self) -> bool {
        // SAFETY: each span is all elements, which the arrays keep alive.
        let bytes = |it: &Self| unsafe { std::slice::from_raw_parts(it.first, it.nbytes()) };
        self.layout == other.layout && self.is_dense() && bytes(self) == bytes(other)
    }

    /// A hash of elements along the diagonal of a NumPy array that has some, corner to corner.
    pub fn fingerprint(&self) -> u64 {
        let mut offsets = [0; SAMPLES];
        for (&extent, stride) in self.layout.shape().iter().zip(self.layout.byte_strides()) {
            // In fixed point, which spares each sample a division. The last is still `extent - 1`.
            let step = (extent - 1).saturating_mul(SAMPLES).div_ceil(SAMPLES - 1);
            for (sample, offset) in offsets.iter_mut().enumerate() {
                *offset += (sample * step / SAMPLES) as isize * stride;
            }
        }
        /// # Safety
        /// Each offset leads to a `T`.
        unsafe fn hash<T: Into<u64>>(first: *mut u8, offsets: &[isize; SAMPLES]) -> u64 {
            let mut hasher = rustc_hash::FxHasher::default();
            for &offset in offsets {
                // SAFETY: the caller's promise.
                hasher
                    .write_u64(unsafe { first.offset(offset).cast::<T>().read_unaligned() }.into());
            }
            hasher.finish()
        }
        // SAFETY: those are elements, which the array keeps alive.
        unsafe {
            match self.layout.dtype().size() {
                1 => hash::<u8>(self.first, &offsets),
                2 => hash::<u16>(self.first, &offsets),
                4 => hash::<u32>(self.first, &offsets),
                _ => hash::<u64>(self.first, &offsets),
            }
        }
    }
}

#[cold]
fn foreign_library(object: &Object<'_>) -> Option<fn(Device) -> Library> {
    let py = object.py();
    is_named(object, &["Tensor", "ndarray"]).then_some(())?;
    let name = hooks(py).ok()?.call_method1(intern!(py, "foreign_library"), (object,)).ok()?;
    Some(if name.extract::<&str>().ok()? == "torch" { Library::Torch } else { Library::CuPy })
}
