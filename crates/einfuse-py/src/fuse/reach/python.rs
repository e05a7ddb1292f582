//! What the search asks of Python.

use std::rc::Rc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple, PyType};
use rustc_hash::FxHashSet;

use crate::Object;
use crate::cache::Cache;

/// From `einfuse._fuse.reach`, which says what each is.
#[derive(FromPyObject)]
pub struct Known {
    pub function: Py<PyType>,
    pub cell: Py<PyType>,
    pub partial: Py<PyType>,
    pub deque: Py<PyType>,
    pub modules: Py<PyDict>,
    pub inert: FxHashSet<usize>,
    names_in: Py<PyAny>,
    pub is_library: Py<PyAny>,
    pub classes_of: Py<PyAny>,
    pub get_referents: Py<PyAny>,
    pub set_attribute: Py<PyAny>,
}

impl Known {
    pub fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static KNOWN: PyOnceLock<Known> = PyOnceLock::new();
        KNOWN.get_or_try_init(py, || py.import("einfuse._fuse.reach")?.extract())
    }
}

/// The names in a function's code. `None` stands for any.
#[derive(FromPyObject)]
pub struct Code {
    /// Keeps its address to itself.
    #[pyo3(attribute("code"))]
    _code: Py<PyAny>,
    pub variables: Option<Py<PyTuple>>,
    pub attributes: Option<Py<PyTuple>>,
    pub modules: Py<PyTuple>,
    pub escapes: bool,
}

impl Code {
    /// `None` for a library's function.
    pub fn of(
        function: &Object<'_>,
        globals: &Bound<'_, PyDict>,
        is_thorough: bool,
    ) -> PyResult<Option<Rc<Self>>> {
        static KNOWN: Cache<(usize, bool), Code> = Cache::new();
        let (py, code) = (function.py(), function.getattr(intern!(function.py(), "__code__"))?);
        let key = (code.as_ptr().addr(), is_thorough);
        if let Some(known) = KNOWN.find(py, &key) {
            return Ok(Some(known));
        }
        let module = globals.get_item(intern!(py, "__name__"))?;
        let found = Known::get(py)?.names_in.bind(py).call1((code, module, is_thorough))?;
        Ok(found.extract::<Option<Self>>()?.map(|found| KNOWN.insert(py, key, found)))
    }
}

/// An object's own `__dict__`.
pub fn attributes<'py>(object: &Object<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
    let py = object.py();
    // Asking spares most objects an exception.
    if !object.get_type().getattr(intern!(py, "__dictoffset__"))?.is_truthy()? {
        return Ok(None);
    }
    // SAFETY: the thread is attached, and the call returns a new reference.
    let found = unsafe {
        let name = intern!(py, "__dict__").as_ptr();
        Bound::from_owned_ptr_or_err(py, pyo3::ffi::PyObject_GenericGetAttr(object.as_ptr(), name))
    };
    Ok(found.ok().and_then(|found| found.cast_into().ok()))
}
