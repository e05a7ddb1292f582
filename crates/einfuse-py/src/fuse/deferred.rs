//! The object that a fused function sees in place of an array. Its methods that only consult a
//! table are in `einfuse/_fuse/protocols.py`.

use std::cell::RefCell;
use std::ffi::c_int;
use std::rc::{Rc, Weak};

use einfuse::Layout;
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyFloat, PyInt, PySlice, PyTuple};
use pyo3::{ffi, intern};

use super::array::{Array, Library, is_atom};
use super::fallback::{self, Effect, expose};
use super::node::Node;
use super::storage::Storage;
use super::trace::Trace;
use super::{hooks, write};
use crate::Object;
use crate::error::raise;
use crate::interop::{dtype, numpy};

/// An array whose elements may not be computed yet.
#[pyclass(module = "einfuse", frozen, weakref)]
pub struct Deferred {
    pub storage: Rc<Storage>,
    /// A real view of the storage's memory, unless it is that memory itself.
    pub view: Option<Py<PyAny>>,
    /// Lets the ops of a batch that read it share one operand.
    pub last_read: RefCell<Weak<Node>>,
}

// SAFETY: the tracer's `Rc`s and cells are touched only while the GIL is held, which the module
// requires, and no cell stays borrowed while Python code runs.
unsafe impl Send for Deferred {}
// SAFETY: as above.
unsafe impl Sync for Deferred {}

impl Drop for Deferred {
    fn drop(&mut self) {
        self.trace().stand_ins.update(|count| count - 1);
    }
}

/// The library and layout of a deferred tensor or a plain array.
#[inline]
pub fn describe(object: &Object<'_>) -> Option<(Library, Rc<Layout>)> {
    match object.cast_exact::<Deferred>().map(Bound::get) {
        Ok(it) => Some((it.storage.library, it.layout(object.py()).ok()?)),
        Err(_) => Array::read(object).map(|it| (it.library, it.layout)),
    }
}

/// What a subscript asks for.
enum Key {
    /// Only this many integers.
    Integers(usize),
    Basic,
    Advanced,
}

impl Key {
    #[inline]
    fn of(key: &Object<'_>) -> Self {
        let Ok(items) = key.cast_exact::<PyTuple>() else { return Self::of_item(key) };
        items.iter_borrowed().fold(Self::Integers(0), |all, item| {
            match (all, Self::of_item(&item)) {
                (Self::Integers(count), Self::Integers(_)) => Self::Integers(count + 1),
                (Self::Advanced, _) | (_, Self::Advanced) => Self::Advanced,
                _ => Self::Basic,
            }
        })
    }

    #[inline]
    fn of_item(item: &Object<'_>) -> Self {
        if item.is_exact_instance_of::<PyInt>() {
            Self::Integers(1)
        } else if item.is_instance_of::<PySlice>()
            || item.is_none()
            || item.is_instance_of::<PyEllipsis>()
        {
            Self::Basic
        } else if numpy::is_integer(item) {
            Self::Integers(1)
        } else {
            Self::Advanced
        }
    }
}

impl Deferred {
    #[inline]
    pub fn create<'py>(
        py: Python<'py>,
        storage: Rc<Storage>,
        view: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (view, last_read) = (view.map(Bound::unbind), RefCell::default());
        storage.trace.stand_ins.update(|count| count + 1);
        Ok(Bound::new(py, Self { storage, view, last_read })?.into_any())
    }

    #[inline]
    pub fn trace(&self) -> &Rc<Trace> {
        &self.storage.trace
    }

    /// Its array, whose elements may be stale.
    #[inline]
    pub fn memory<'py>(&self, py: Python<'py>) -> PyResult<&Object<'py>> {
        self.view.as_ref().map_or_else(|| self.storage.memory(py), |view| Ok(view.bind(py)))
    }

    /// What it stands for.
    pub fn value<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.storage.settle(py)?;
        self.memory(py).cloned()
    }

    pub fn layout(&self, py: Python<'_>) -> PyResult<Rc<Layout>> {
        match self.storage.pending().filter(|_| self.view.is_none()) {
            Some(node) => Ok(node.layout.clone()),
            None => Ok(Array::expect(self.memory(py)?)?.layout),
        }
    }

    /// An attribute that the layout decides. A pending array of NumPy's or CuPy's answers without memory.
    fn attribute<'py>(
        &self,
        name: &Bound<'py, pyo3::types::PyString>,
        answer: impl FnOnce(&Layout) -> PyResult<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let knows = self.view.is_none()
            && matches!(self.storage.library, Library::NumPy | Library::CuPy(_));
        match self.storage.pending().filter(|_| knows) {
            Some(node) => answer(&node.layout),
            None => self.memory(name.py())?.getattr(name),
        }
    }

    /// Whether `key` picks one element, for which NumPy gives a scalar and not a view.
    fn picks_element(&self, py: Python<'_>, key: &Key) -> PyResult<bool> {
        Ok(matches!(*key, Key::Integers(count) if count == self.layout(py)?.shape().len()))
    }
}

#[pymethods]
impl Deferred {
    /// Makes `isinstance` answer as for the real thing. PyTorch's C++ would trust it and crash.
    #[getter(__class__)]
    fn class<'py>(slf: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        let (py, this) = (slf.py(), slf.get());
        Ok(match this.storage.library {
            Library::NumPy => py.get_type::<::numpy::PyUntypedArray>().into_any(),
            Library::Einfuse(_) => py.get_type::<crate::tensor::Tensor>().into_any(),
            _ => slf.get_type().into_any(),
        })
    }

    /// The name of the library whose array it stands for.
    #[getter]
    fn _library(&self) -> &'static str {
        self.storage.library.name()
    }

    /// Its shape, byte strides and dtype's name, alike for every library.
    #[getter]
    fn _layout<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let layout = self.layout(py)?;
        let (shape, strides) = (layout.shape(), layout.byte_strides());
        (PyTuple::new(py, shape)?, PyTuple::new(py, strides)?, layout.dtype().name())
            .into_pyobject(py)
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.attribute(intern!(py, "shape"), |it| Ok(PyTuple::new(py, it.shape())?.into_any()))
    }

    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let strides = |it: &Layout| Ok(PyTuple::new(py, it.byte_strides())?.into_any());
        self.attribute(intern!(py, "strides"), strides)
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let dtype = |it: &Layout| Ok(dtype::to_numpy(py, it.dtype())?.clone().into_any());
        self.attribute(intern!(py, "dtype"), dtype)
    }

    #[getter]
    fn ndim<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.attribute(intern!(py, "ndim"), |it| Ok(PyInt::new(py, it.shape().len()).into_any()))
    }

    #[getter]
    fn size<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.attribute(intern!(py, "size"), |it| Ok(PyInt::new(py, it.len()).into_any()))
    }

    #[getter(T)]
    fn transposed<'py>(slf: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        let (py, this) = (slf.py(), slf.get());
        match this.trace().is_open.get() {
            true => {
                let view = this.memory(py)?.getattr(intern!(py, "T"))?;
                Self::create(py, this.storage.clone(), Some(view))
            }
            false => this.value(py)?.getattr(intern!(py, "T")),
        }
    }

    /// The real array, for what needs none of its elements and keeps none of its memory.
    #[getter]
    fn _unfilled<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.memory(py).cloned()
    }

    #[pyo3(signature = (*index))]
    fn item<'py>(&self, index: &Bound<'py, PyTuple>) -> PyResult<Object<'py>> {
        self.value(index.py())?.call_method1(intern!(index.py(), "item"), index)
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        match self.shape(py)?.cast::<PyTuple>()?.iter().next() {
            Some(extent) => extent.extract(),
            None => raise!(PyTypeError, "len() of unsized object"),
        }
    }

    fn __getitem__<'py>(slf: &Bound<'py, Self>, key: &Object<'py>) -> PyResult<Object<'py>> {
        let (py, this, kind) = (slf.py(), slf.get(), Key::of(key));
        if matches!(kind, Key::Advanced) {
            let function = hooks(py)?.getattr(intern!(py, "getitem"))?;
            return fallback::call(&function, &[slf.as_any().clone(), key.clone()], Effect::Reads);
        }
        if this.storage.is_pending() && this.picks_element(py, &kind)? {
            this.storage.settle(py)?;
        }
        let item = this.memory(py)?.get_item(key)?;
        let is_view = this.storage.library != Library::NumPy || numpy::exact(&item).is_some();
        match is_view && this.trace().is_open.get() {
            true => Self::create(py, this.storage.clone(), Some(item)),
            false => Ok(item),
        }
    }

    fn __setitem__(slf: &Bound<'_, Self>, key: &Object<'_>, value: &Object<'_>) -> PyResult<()> {
        let (py, this, kind) = (slf.py(), slf.get(), Key::of(key));
        let is_basic = !matches!(kind, Key::Advanced);
        if is_basic && this.trace().is_idle() {
            if value.is_instance_of::<PyFloat>() || is_atom(value) {
                return this.memory(py)?.set_item(key, value);
            }
            if let Some(real) = this.trace().small.operands(std::slice::from_ref(value), false) {
                return this.memory(py)?.set_item(key, &real[0]);
            }
        }
        if this.picks_element(py, &kind)? {
            // Such writes come in loops, which are quick once nothing is pending.
            this.trace().evaluate_all(py)?;
        } else if is_basic {
            let target = Self::__getitem__(slf, key)?;
            if target.cast_exact().map_or(Ok(false), |target| write::assign_to(target, value))? {
                return Ok(());
            }
        }
        let function = hooks(py)?.getattr(intern!(py, "setitem"))?;
        let args = [slf.as_any().clone(), key.clone(), value.clone()];
        let effect = if is_basic { Effect::Fills } else { Effect::Writes };
        fallback::call(&function, &args, effect).map(drop)
    }

    fn __delitem__(&self, key: &Object<'_>) -> PyResult<()> {
        self.memory(key.py())?.del_item(key)
    }

    /// The buffer belongs to the real array, which also releases it.
    unsafe fn __getbuffer__(
        slf: Bound<'_, Self>,
        buffer: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        // SAFETY: Python passes a buffer to fill.
        match unsafe { ffi::PyObject_GetBuffer(expose(&slf)?.as_ptr(), buffer, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(slf.py())),
        }
    }
}
