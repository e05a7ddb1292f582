//! `ef.fuse`: runs a Python function on [`Deferred`] tensors, which record their ops.
//!
//! A deferred tensor is a view of a `storage`, whose next contents may be a pending `node`.
//! `record` makes nodes, `write` assigns them and `batch` runs many as one program. Every other
//! call is a `fallback` to the array's own library. `einfuse._fuse` has the tables that take
//! NumPy's and PyTorch's functions to the engine's.

mod array;
mod batch;

mod containers;
mod deferred;
mod entry;
mod fallback;
mod node;
mod operators;
mod reach;
mod recipe;
mod record;
mod routes;
mod shortcuts;
mod small;
mod storage;
mod tables;
mod trace;
mod view;
mod write;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

pub use deferred::Deferred;
pub use entry::Tracer;
pub use fallback::{expose, fall_back, on_layouts};
pub use routes::dispatch;
pub use tables::{intercept, laid_out, library_of};
pub use write::assign_to;

/// The Python half of the tracer.
fn hooks(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static HOOKS: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let import = || py.import("einfuse._fuse.hooks").map(Bound::unbind);
    Ok(HOOKS.get_or_try_init(py, import)?.bind(py))
}
