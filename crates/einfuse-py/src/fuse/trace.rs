//! The state of one call of a fused function.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyList;
use smallvec::SmallVec;

use super::array::Span;
use super::batch::{Batch, Nodes};
use super::node::Node;
use super::storage::Storage;
use super::{hooks, small};
use crate::Object;
use crate::cache::UnderGil;
use crate::error::raise;

/// After this many ops, pending values are evaluated. It bounds the time to plan a batch, and the
/// memory of a loop that never looks at its results.
const MAX_BACKLOG: usize = 128;
/// An array that only pending nodes may keep alive counts as one op for each of this many bytes.
const BYTES_PER_OP: usize = 1 << 20;

type Argument = (Weak<Storage>, Span);

pub struct Trace {
    pub thread: ThreadId,
    /// False once the call has returned. Its tensors then pass everything to their arrays.
    pub is_open: Cell<bool>,
    pub arguments: RefCell<SmallVec<[Argument; 4]>>,
    pub small: small::Limit,
    /// How many of its deferred tensors are alive.
    pub stand_ins: Cell<usize>,
    /// The values that storages wait for, among others that they no longer do.
    awaited: RefCell<SmallVec<[Weak<Node>; 16]>>,
    backlog: Cell<usize>,
    /// The thread that is running a batch, which may have released the GIL.
    runner: Cell<Option<ThreadId>>,
    /// Whether the engine has run anything.
    pub has_fused: Cell<bool>,
    /// Lines for a person: every plan and fallback to explain, or else the first fallback.
    pub log: Option<Py<PyList>>,
    pub explains: bool,
}

/// The right to run a batch.
struct Turn<'a>(&'a Trace);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.runner.set(None);
    }
}

impl Trace {
    pub fn new(log: Option<Py<PyList>>, explains: bool, small: usize) -> Rc<Self> {
        Rc::new(Self {
            thread: thread::current().id(),
            is_open: Cell::new(true),
            arguments: RefCell::default(),
            small: small::Limit::new(small),
            stand_ins: Cell::new(0),
            awaited: RefCell::default(),
            backlog: Cell::new(0),
            runner: Cell::new(None),
            has_fused: Cell::new(false),
            explains,
            log,
        })
    }

    /// Whether an op may be recorded now.
    #[inline]
    pub fn records(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.is_open.get() && !traps_float_errors(py)?)
    }

    #[inline]
    pub fn await_node(&self, node: &Rc<Node>) {
        self.awaited.borrow_mut().push(Rc::downgrade(node));
        self.backlog.set(self.backlog.get() + 1);
    }

    /// Counts an array that the tracer has made or taken over.
    pub fn retain(&self, nbytes: usize) {
        self.backlog.set(self.backlog.get() + nbytes / BYTES_PER_OP);
    }

    /// True only if nothing is pending.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.awaited.borrow().is_empty()
    }

    /// The pending values that the function can still name.
    pub fn awaited(&self) -> Nodes {
        let mut nodes = Nodes::new();
        self.awaited.borrow_mut().retain(|node| {
            let node = node.upgrade().filter(|node| node.awaiting().is_some());
            node.map(|node| nodes.push(node)).is_some()
        });
        if nodes.is_empty() {
            self.backlog.set(0);
        }
        nodes
    }

    /// Called between statements, when the temporaries of the last one are gone.
    #[inline]
    pub fn limit_backlog(&self, py: Python<'_>) -> PyResult<()> {
        if self.backlog.get() < MAX_BACKLOG { Ok(()) } else { self.evaluate_all(py) }
    }

    pub fn evaluate_all(&self, py: Python<'_>) -> PyResult<()> {
        let (_turn, mut batch) = (self.take_turn(py)?, Batch::new(py, self));
        batch.store_all(self.awaited());
        batch.run(None)
    }

    /// Stores `nodes`, and every awaited value that reads memory which is about to be `overwritten`.
    pub fn evaluate(
        &self,
        py: Python<'_>,
        nodes: &[Rc<Node>],
        overwritten: &[Span],
    ) -> PyResult<()> {
        let (_turn, mut batch) = (self.take_turn(py)?, Batch::new(py, self));
        batch.choose(nodes, overwritten);
        batch.run(None)
    }

    /// Writes `node` to `target`, which no awaited value reads.
    pub fn evaluate_into(&self, node: Rc<Node>, target: &Object<'_>) -> PyResult<()> {
        let (_turn, mut batch) = (self.take_turn(target.py())?, Batch::new(target.py(), self));
        batch.choose(&[node], &[]);
        batch.run(Some(target))
    }

    fn take_turn(&self, py: Python<'_>) -> PyResult<Turn<'_>> {
        let thread = thread::current().id();
        while let Some(runner) = self.runner.get() {
            if runner == thread {
                raise!(PyRuntimeError, "a deferred array was used while it was being computed");
            }
            py.detach(|| thread::sleep(Duration::from_micros(50)));
        }
        self.runner.set(Some(thread));
        Ok(Turn(self))
    }

    /// Logs that `what`, a function or a reason, has kept work from being fused.
    pub fn note(&self, what: &Object<'_>) -> PyResult<()> {
        match self.log.as_ref().map(|log| log.bind(what.py())) {
            Some(log) if self.is_open.get() && (self.explains || log.is_empty()) => {
                log.append(hooks(what.py())?.call_method1("describe", (what,))?)
            }
            _ => Ok(()),
        }
    }
}

/// Whether `np.errstate` asks for more than a warning.
#[inline]
fn traps_float_errors(py: Python<'_>) -> PyResult<bool> {
    static CURRENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    /// The last state that did not.
    static QUIET: UnderGil<Option<Py<PyAny>>> = UnderGil::new(None);
    let current = || hooks(py)?.getattr("current_errstate").map(Bound::unbind);
    let state = CURRENT.get_or_try_init(py, current)?.bind(py).call0()?;
    if QUIET.get(py).as_ref().is_some_and(|quiet| quiet.is(&state)) {
        return Ok(false);
    }
    let traps = hooks(py)?.call_method0(intern!(py, "traps_float_errors"))?.is_truthy()?;
    if !traps {
        let _former = QUIET.get(py).replace(state.unbind());
    }
    Ok(traps)
}
