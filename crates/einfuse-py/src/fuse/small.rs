//! Calls on so few elements that NumPy is done before the engine could start.
//!
//! Their results are plain arrays, so a loop over rows or points soon leaves the tracer altogether.

use std::cell::{Cell, RefCell};

use ::numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use super::Deferred;
use super::array::{Library, is_atom};
use crate::Object;
use crate::call::Objects;
use crate::interop::numpy;

/// The most elements of a small call.
pub const ELEMENTS: usize = 64;
/// The same for a call that needs a plan of its own.
const UNPLANNED_ELEMENTS: usize = 1 << 16;
/// A function that has met this many sizes is taken to meet a new one at every turn, as `x[:i]` does.
const SIZES: usize = 32;

/// NumPy takes about this much longer over arrays that are strided, broadcast or of halves.
const AWKWARD: usize = 16;
/// Up to this size, that costs less than tracing would.
const BRIEF_BYTES: usize = 8 << 10;

/// What is small in one call of a fused function. Only that call decides it, and no cache, so
/// every run rounds alike.
pub struct Limit {
    elements: Cell<usize>,
    sizes: RefCell<SmallVec<[usize; 4]>>,
}

impl Limit {
    pub fn new(elements: usize) -> Self {
        Self { elements: Cell::new(elements), sizes: RefCell::default() }
    }

    /// Notes the size of an operand that the engine has been given.
    #[inline]
    pub fn count(&self, size: usize) {
        let mut sizes = self.sizes.borrow_mut();
        if sizes.len() == SIZES {
            self.elements.set(UNPLANNED_ELEMENTS);
        } else if !sizes.contains(&size) {
            sizes.push(size);
        }
    }

    /// See [`in_memory_up_to`].
    #[inline]
    pub fn operands<'py>(&self, objects: &[Object<'py>], writes: bool) -> Option<Objects<'py>> {
        in_memory_up_to(self.elements.get(), objects, writes)
    }
}

/// What `objects` stand for, if they are numbers and NumPy arrays that are in memory, and broadcast
/// to at `most` so many elements. A call that `writes` must also have nothing to wait for.
#[inline]
pub fn in_memory_up_to<'py>(
    most: usize,
    objects: &[Object<'py>],
    writes: bool,
) -> Option<Objects<'py>> {
    let mut extents = Extents::default();
    for object in objects {
        match numpy::exact(in_memory(object, writes)?) {
            Some(array) if array.len() > most => return None,
            Some(array) => extents.add(array),
            None if is_atom(object) => {}
            None => return None,
        }
    }
    if extents.len() > most {
        return None;
    }
    let mut real = Objects::new();
    objects.iter().try_for_each(|it| in_memory(it, false).map(|it| real.push(it.clone())))?;
    Some(real)
}

/// The work of one of NumPy's element-wise ops on `args`, in bytes of a plain array that take as
/// long. `None` unless they are numbers and NumPy arrays.
#[inline]
pub fn work(args: &Bound<'_, PyTuple>) -> Option<usize> {
    let (mut extents, mut width, mut least, mut is_plain) =
        (Extents::default(), 0, usize::MAX, true);
    for item in args.iter_borrowed() {
        let Some(array) = numpy::exact(&item) else {
            is_atom(&item).then_some(())?;
            continue;
        };
        let dtype = array.dtype();
        is_plain &= array.is_c_contiguous() && !b"eE".contains(&dtype.char());
        (width, least) = (width.max(dtype.itemsize()), least.min(array.len()));
        extents.add(array);
    }
    let bytes = extents.len().saturating_mul(width);
    let is_quick = bytes <= BRIEF_BYTES || (is_plain && least == extents.len());
    (width > 0).then(|| if is_quick { bytes } else { bytes.saturating_mul(AWKWARD) })
}

/// The shape that some arrays broadcast to, from its last axis on.
#[derive(Default)]
struct Extents(SmallVec<[usize; 8]>);

impl Extents {
    #[inline]
    fn add(&mut self, array: &Bound<'_, PyUntypedArray>) {
        for (axis, &extent) in array.shape().iter().rev().enumerate() {
            match self.0.get_mut(axis) {
                Some(known) => *known = extent.max(*known),
                None => self.0.push(extent),
            }
        }
    }

    #[inline]
    fn len(&self) -> usize {
        self.0.iter().fold(1, |size: usize, &extent| size.saturating_mul(extent))
    }
}

#[inline]
fn in_memory<'a, 'py>(object: &'a Object<'py>, writes: bool) -> Option<&'a Object<'py>> {
    let Ok(deferred) = object.cast_exact::<Deferred>().map(Bound::get) else { return Some(object) };
    let waits = deferred.storage.is_pending() || (writes && !deferred.trace().is_idle());
    if waits || deferred.storage.library != Library::NumPy {
        return None;
    }
    deferred.memory(object.py()).ok()
}
