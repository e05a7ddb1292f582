//! Other libraries' arrays, in and out.

pub mod allocator;
pub mod dlpack;
pub mod dtype;
pub mod numpy;

use einfuse::{Device, LayoutRef};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// The elements of a Python object, for as long as it is borrowed.
pub struct Elements<'a> {
    pub layout: LayoutRef<'a>,
    /// The element whose indices are all zero.
    pub first: *mut u8,
    pub writable: bool,
    pub device: Device,
}

/// `einfuse._interop`, which knows the habits of particular libraries.
pub fn hooks(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static HOOKS: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let hooks = HOOKS.get_or_try_init(py, || py.import("einfuse._interop").map(Bound::unbind))?;
    Ok(hooks.bind(py))
}

/// `einfuse._numpy_options`, which serves the keywords of NumPy's that the engine has no use for.
pub fn numpy_options(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import(pyo3::intern!(py, "einfuse._numpy_options"))
}
