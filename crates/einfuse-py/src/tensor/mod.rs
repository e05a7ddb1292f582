//! `ef.Tensor`. Its methods that only call other functions are in `einfuse/_tensor.py`.

mod operators;
mod views;

use std::sync::Arc;

use dlpark::python::ExportRequest;
use einfuse::{Buffer, DType, Device, Labels, Layout, Program};
use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::cache::cached;
use crate::error::{OrRaise, raise};
use crate::interop::{self, Elements, dlpack, dtype};
use crate::operand::Operand;
use crate::{Object, arguments, call, device, primitives};

/// Whatever keeps a tensor's memory alive.
pub type Owner = Arc<dyn Send + Sync>;

/// A strided array, from `asarray`. Each operation on it runs at once.
#[pyclass(module = "einfuse", frozen, weakref)]
#[derive(Clone)]
pub struct Tensor {
    pub layout: Layout,
    /// The element whose indices are all zero.
    pub first: *mut u8,
    pub writable: bool,
    pub device: Device,
    pub owner: Owner,
    /// Another library's tensor over the same memory, which has a stream and hears of writes.
    pub source: Option<Arc<Held>>,
}

// SAFETY: only the engine follows the pointer. As with NumPy's arrays, it is the program's job to
// keep two threads from writing the same elements.
unsafe impl Send for Tensor {}
// SAFETY: as above.
unsafe impl Sync for Tensor {}

/// A Python owner that is released at once, even by a DLPack consumer that is not attached.
pub struct Held(Option<Py<PyAny>>);

impl Held {
    fn new(object: &Object<'_>) -> Arc<Self> {
        Arc::new(Self(Some(object.clone().unbind())))
    }

    pub fn object(&self) -> Option<&Py<PyAny>> {
        self.0.as_ref()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        Python::try_attach(|_| drop(self.0.take()));
    }
}

/// `x` as a tensor, which shares its memory if it has any.
#[pyfunction]
pub fn as_tensor<'py>(x: &Object<'py>) -> PyResult<Object<'py>> {
    if x.is_instance_of::<Tensor>() {
        return Ok(x.clone());
    }
    let (py, adopted) = (x.py(), call::adopt(x, false)?);
    let tensor = match Operand::read(&adopted)? {
        Operand::Array(Elements { layout, first, writable, device }) => {
            let own = Layout::new(layout.dtype, layout.shape, layout.byte_strides).or_raise()?;
            let layout = own.with_swapped_bytes(layout.swapped);
            Tensor { layout, first, writable, device, owner: Held::new(&adopted), source: None }
        }
        Operand::Tensor(_) => {
            Tensor { source: Some(Held::new(x)), ..adopted.cast::<Tensor>()?.get().clone() }
        }
        _ => return as_tensor(&py.import("numpy")?.call_method1("asarray", (x,))?),
    };
    Ok(Bound::new(py, tensor)?.into_any())
}

/// A C-contiguous tensor whose elements are whatever its memory held.
#[pyfunction]
pub fn empty_tensor(
    shape: &Object<'_>,
    dtype: &Object<'_>,
    device: &Object<'_>,
) -> PyResult<Tensor> {
    let dtype = dtype::argument(Some(dtype))?.unwrap_or(DType::F64);
    let Ok(extents) =
        arguments::integers(shape)?.into_iter().map(usize::try_from).collect::<Result<Vec<_>, _>>()
    else {
        raise!(PyValueError, "the shape {shape} has a negative extent");
    };
    Tensor::empty(&Layout::contiguous(dtype, &extents).or_raise()?, device::argument(device)?)
}

impl Tensor {
    /// A tensor with uninitialised elements. `layout` is dense.
    #[inline]
    pub fn empty(layout: &Layout, device: Device) -> PyResult<Self> {
        let buffer =
            Buffer::on(layout.len() * layout.dtype().size(), device.default_stream()).or_raise()?;
        let first = buffer.as_ptr();
        Ok(Self {
            layout: layout.clone(),
            first,
            writable: true,
            device,
            owner: Arc::new(buffer),
            source: None,
        })
    }

    #[inline]
    pub fn elements(&self) -> Elements<'_> {
        Elements {
            layout: (&self.layout).into(),
            first: self.first,
            writable: self.writable,
            device: self.device,
        }
    }

    fn apply<'py>(slf: &Bound<'py, Self>, program: &Program) -> PyResult<Bound<'py, Self>> {
        Ok(call::run(slf.py(), program, std::slice::from_ref(slf.as_any()), None)?.cast_into()?)
    }

    /// A C-contiguous copy on `device`.
    fn copy_to<'py>(slf: &Bound<'py, Self>, device: Device) -> PyResult<Bound<'py, Self>> {
        let layout = Layout::contiguous(slf.get().element_type(), slf.get().layout.shape());
        let copy = Bound::new(slf.py(), Self::empty(&layout.or_raise()?, device)?)?;
        Ok(primitives::assign(copy.into_any(), slf.clone().into_any())?.cast_into()?)
    }

    fn element_type(&self) -> DType {
        self.layout.dtype()
    }
}

#[pymethods]
impl Tensor {
    /// The extent of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.layout.shape())
    }

    /// The distance in bytes between neighbours along each axis.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.layout.byte_strides())
    }

    /// The type of the elements, as a NumPy dtype.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtype::to_numpy(py, self.element_type()).cloned()
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.layout.shape().len()
    }

    /// The number of elements.
    #[getter]
    fn size(&self) -> usize {
        self.layout.len()
    }

    /// The bytes in all its elements.
    #[getter]
    fn nbytes(&self) -> usize {
        self.layout.len() * self.element_type().size()
    }

    /// Where its memory is: `"cpu"`, or `"cuda:0"` and so on.
    #[getter]
    fn device(&self) -> String {
        self.device.to_string()
    }

    /// The tensor on `device`: itself if it is there already, and otherwise a C-contiguous copy.
    #[pyo3(signature = (device, /, *, stream=None))]
    fn to_device<'py>(
        slf: &Bound<'py, Self>,
        device: &Object<'py>,
        stream: Option<&Object<'py>>,
    ) -> PyResult<Bound<'py, Self>> {
        if stream.is_some() {
            raise!(PyValueError, "to_device takes no stream: it is in order with the tensor's own");
        }
        match device::argument(device)? {
            device if device == slf.get().device => Ok(slf.clone()),
            device => Self::copy_to(slf, device),
        }
    }

    fn __len__(&self) -> PyResult<usize> {
        match self.layout.shape().first() {
            Some(&extent) => Ok(extent),
            None => raise!(PyTypeError, "a tensor of rank 0 has no length"),
        }
    }

    /// A C-contiguous copy.
    fn copy<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        let rank = slf.get().ndim();
        let program = cached!(slf.py(), (rank: usize) => {
            let labels = || (0..rank).collect::<Labels>();
            Program::permute(labels(), labels(), None).or_raise()
        });
        Self::apply(slf, &program)
    }

    /// Its elements cast to `dtype`. With `copy=False`, itself if it has that dtype.
    #[pyo3(signature = (dtype, /, *, copy=true))]
    fn astype<'py>(
        slf: &Bound<'py, Self>,
        dtype: &Object<'py>,
        copy: bool,
    ) -> PyResult<Bound<'py, Self>> {
        let dtype = dtype::argument(Some(dtype))?.unwrap_or(DType::F64);
        if !copy && dtype == slf.get().element_type() {
            return Ok(slf.clone());
        }
        let program = cached!(slf.py(), (dtype: DType) => arguments::program(|builder| {
            let x = builder.operand("x");
            builder.cast(x, dtype)
        }));
        Self::apply(slf, &program)
    }

    /// A NumPy array that shares its memory.
    fn numpy<'py>(slf: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        interop::numpy::view(slf)
    }

    fn __dlpack_device__(&self) -> (u32, i32) {
        dlpack::device_pair(self.device)
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        slf: &Bound<'py, Self>,
        stream: Option<&Object<'py>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Py<PyAny>> {
        let device = dl_device.and_then(dlpack::our_device).unwrap_or(slf.get().device);
        if device != slf.get().device && copy == Some(false) {
            raise!(
                PyBufferError,
                "a tensor on {} needs a copy to be on {device}",
                slf.get().device
            );
        }
        let copied =
            copy == Some(true) || device != slf.get().device || !dlpack::can_describe(slf.get());
        if copied && copy == Some(false) {
            raise!(PyBufferError, "DLPack cannot describe misaligned or byte-swapped elements");
        }
        let request = ExportRequest::parse(stream, max_version, dl_device, None)?;
        let tensor = if copied { Self::copy_to(slf, device)? } else { slf.clone() };
        dlpack::export(&tensor, request, copied)
    }
}
