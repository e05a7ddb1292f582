//! NumPy's arrays, through its C API: its own pointer and byte strides serve every layout.

use std::ffi::c_int;
use std::ptr::null_mut;

use einfuse::{Buffer, DType, Device, Layout, LayoutRef};
use numpy::npyffi::{NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, get_type_object};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

use super::{Elements, allocator, dtype};
use crate::error::raise;
use crate::tensor::Tensor;

/// Set on the results of `broadcast_arrays`, which claim to be writable only for old programs.
const WARN_ON_WRITE: c_int = 1 << 31;

#[inline]
fn ndarray_type(py: Python<'_>) -> *mut pyo3::ffi::PyTypeObject {
    static TYPE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    TYPE.get_or_init(py, || py.get_type::<PyUntypedArray>().unbind()).as_ptr().cast()
}

/// `object` as an `ndarray`, unless it is of a subclass or another type.
#[inline]
pub fn exact<'a, 'py>(object: &'a Bound<'py, PyAny>) -> Option<&'a Bound<'py, PyUntypedArray>> {
    // SAFETY: the cast follows a check of the type.
    (object.get_type_ptr() == ndarray_type(object.py())).then(|| unsafe { object.cast_unchecked() })
}

/// The elements of `array`. Python code can reshape it, so none may run while they are borrowed.
#[inline(always)]
pub fn read<'a>(array: &'a Bound<'_, PyUntypedArray>) -> PyResult<Elements<'a>> {
    let descr = array.dtype();
    let layout = LayoutRef {
        dtype: dtype::from_numpy(&descr)?,
        swapped: descr.is_native_byteorder() == Some(false),
        shape: array.shape(),
        byte_strides: array.strides(),
    };
    // SAFETY: the array is alive.
    let fields = unsafe { &(*array.as_array_ptr()).fields };
    let writable = fields.flags & (NPY_ARRAY_WRITEABLE | WARN_ON_WRITE) == NPY_ARRAY_WRITEABLE;
    Ok(Elements { layout, first: fields.data.cast(), writable, device: Device::Cpu })
}

/// The object whose memory `array` views.
pub fn base<'a, 'py>(array: &'a Bound<'py, PyUntypedArray>) -> Option<Borrowed<'a, 'py, PyAny>> {
    // SAFETY: the array is alive, and holds its base if it has one.
    unsafe { Borrowed::from_ptr_or_opt(array.py(), (*array.as_array_ptr()).fields.base) }
}

/// The dtype of `object`, if it is one of NumPy's scalars.
pub fn scalar_dtype(object: &Bound<'_, PyAny>) -> PyResult<Option<DType>> {
    let py = object.py();
    // SAFETY: the thread is attached. For a scalar the call returns a new reference to a dtype.
    let descr = unsafe {
        let generic = get_type_object(py, NpyTypes::PyGenericArrType_Type);
        if pyo3::ffi::PyObject_TypeCheck(object.as_ptr(), generic) == 0 {
            return Ok(None);
        }
        let descr = PY_ARRAY_API.PyArray_DescrFromScalar(py, object.as_ptr());
        Bound::from_owned_ptr_or_err(py, descr.cast())?.cast_into_unchecked()
    };
    dtype::from_numpy(&descr).map(Some)
}

/// Whether `object` is one of NumPy's integers.
pub fn is_integer(object: &Bound<'_, PyAny>) -> bool {
    // SAFETY: the thread is attached.
    unsafe {
        let integer = get_type_object(object.py(), NpyTypes::PyIntegerArrType_Type);
        pyo3::ffi::PyObject_TypeCheck(object.as_ptr(), integer) != 0
    }
}

/// An uninitialised array that owns its memory, and its first element. `layout` is dense.
#[inline(always)]
pub fn empty<'py>(py: Python<'py>, layout: &Layout) -> PyResult<(Bound<'py, PyAny>, *mut u8)> {
    let descr = dtype::to_numpy(py, layout.dtype())?;
    // SAFETY: without a pointer NumPy allocates all the bytes of a dense layout.
    let allocate = || unsafe { new_array(descr.clone(), layout, null_mut(), 0) };
    let large = layout.len() * layout.dtype().size() >= Buffer::CACHED_FROM;
    let array = if large { allocator::with_buffers(py, allocate) } else { allocate() }?;
    // SAFETY: the array is alive.
    let first = unsafe { (*array.as_array_ptr()).fields.data.cast() };
    Ok((array.into_any(), first))
}

/// An array that shares a tensor's memory.
pub fn view<'py>(owner: &Bound<'py, Tensor>) -> PyResult<Bound<'py, PyAny>> {
    let Tensor { layout, first, writable, device, .. } = owner.get();
    if *device != Device::Cpu {
        raise!(PyTypeError, "NumPy cannot read a tensor on {device}: use `x.to_device('cpu')`");
    }
    let mut descr = dtype::to_numpy(owner.py(), layout.dtype())?.clone();
    if layout.has_swapped_bytes() {
        descr = descr.call_method0("newbyteorder")?.cast_into()?;
    }
    let flags = if *writable { NPY_ARRAY_WRITEABLE } else { 0 };
    // SAFETY: the base keeps the memory. The second call takes it over, even if it fails.
    unsafe {
        let array = new_array(descr, layout, *first, flags)?;
        let base = owner.clone().into_ptr();
        match PY_ARRAY_API.PyArray_SetBaseObject(owner.py(), array.as_array_ptr(), base) {
            0 => Ok(array.into_any()),
            _ => Err(PyErr::fetch(owner.py())),
        }
    }
}

/// The NumPy scalar that holds the element of a new array of rank 0.
pub fn into_scalar(array: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyAny>> {
    let py = array.py();
    // SAFETY: the call takes over one reference and returns another.
    unsafe {
        Bound::from_owned_ptr_or_err(py, PY_ARRAY_API.PyArray_Return(py, array.into_ptr().cast()))
    }
}

/// # Safety
/// `first` is valid for `layout` while the array lives, or it is null and `layout` is dense.
#[inline(always)]
unsafe fn new_array<'py>(
    descr: Bound<'py, PyArrayDescr>,
    layout: &Layout,
    first: *mut u8,
    flags: c_int,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let py = descr.py();
    // Given strides, NumPy takes the time to work out the flags.
    let plain = first.is_null() && layout.shape().len() <= 1;
    // SAFETY: NumPy takes over `descr`, and only reads the extents, which fit an `isize`.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            ndarray_type(py),
            descr.into_dtype_ptr(),
            layout.shape().len() as c_int,
            layout.shape().as_ptr().cast_mut().cast(),
            if plain { null_mut() } else { layout.byte_strides().as_ptr().cast_mut() },
            first.cast(),
            flags,
            null_mut(),
        );
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}
