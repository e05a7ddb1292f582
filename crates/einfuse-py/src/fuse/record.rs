//! Records a program on Python objects as nodes.

use std::rc::Rc;

use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use smallvec::SmallVec;

use super::array::{Array, Library, is_atom};
use super::batch::Nodes;

use super::fallback;
use super::node::{Input, Inputs, Node, Pending, State};
use super::recipe::{Recipe, reordered};
use super::storage::{Access, Storage};
use super::trace::Trace;
use super::{Deferred, shortcuts, view, write};
use crate::Object;
use crate::call::Objects;
use crate::interop::numpy::into_scalar;

/// Up to this size, copying an array that others can write costs less than a pass of its own.
const COPIED_BYTES: usize = 256 << 10;

/// Turns the operands of one op into inputs.
pub struct Reader<'a> {
    pub trace: &'a Rc<Trace>,
    /// Whether an input is memory that may change once the op returns.
    pub is_urgent: bool,
    /// Whether the call may come from a table, so that it is worth a note to [`shortcuts`].
    pub notes: bool,
    /// The long axes of the result, slowest first, unless the engine is to choose.
    pub order: Option<Vec<usize>>,
}

impl<'a> Reader<'a> {
    pub fn new(trace: &'a Rc<Trace>) -> Self {
        Self { trace, is_urgent: false, notes: false, order: None }
    }

    /// `None` unless `object` is an array with elements.
    #[inline]
    pub fn node(&mut self, object: &Object<'_>) -> PyResult<Option<Rc<Node>>> {
        match object.cast_exact::<Deferred>() {
            Ok(it) if Rc::ptr_eq(it.get().trace(), self.trace) => self.deferred(it.py(), it.get()),
            Ok(other) => self.node(&fallback::expose(other)?),
            Err(_) => match Array::read(object).filter(|array| !array.layout.is_empty()) {
                Some(array) => self.leaf(object.py(), array, Access::Shared).map(Some),
                None => Ok(None),
            },
        }
    }

    #[inline]
    fn deferred(&mut self, py: Python<'_>, deferred: &Deferred) -> PyResult<Option<Rc<Node>>> {
        let storage = &deferred.storage;
        if let Some(value) = storage.pending() {
            let Some(view) = &deferred.view else { return Ok(Some(value)) };
            let (memory, view) = (Array::expect(storage.memory(py)?)?, Array::read(view.bind(py)));
            let Some(view) = view.filter(|view| !view.layout.is_empty()) else { return Ok(None) };
            match view::of_pending(py, value, &memory, &view)? {
                Some(node) => return Ok(Some(node)),
                None => storage.settle(py)?,
            }
        }
        let (known, access) = (deferred.last_read.borrow().upgrade(), storage.access.get());
        if known.is_some() && access != Access::Shared {
            return Ok(known);
        }
        let array = Array::read(deferred.memory(py)?).filter(|array| !array.layout.is_empty());
        let Some(array) = array else { return Ok(None) };
        if let Some(known) = known
            && matches!(&*known.state.borrow(), State::Ready(copy, _)
                if copy.first != array.first && copy.is_same_as(&array))
        {
            return Ok(Some(known));
        }
        let node = self.leaf(py, array, access)?;
        deferred.last_read.replace(Rc::downgrade(&node));
        Ok(Some(node))
    }

    fn leaf(&mut self, py: Python<'_>, array: Array, access: Access) -> PyResult<Rc<Node>> {
        let (layout, library) = (array.layout.clone(), array.library);
        let state = match (access, library) {
            (Access::Shared, Library::NumPy) if array.nbytes() <= COPIED_BYTES => {
                State::Ready(array.snapshot(py)?, None)
            }
            (Access::Argument, Library::NumPy) => {
                let fingerprint = array.fingerprint();
                State::Ready(array, Some(fingerprint))
            }
            _ => {
                self.is_urgent |= access == Access::Shared;
                State::Ready(array, None)
            }
        };
        Ok(Node::new(layout, library, state))
    }

    /// A node for one result of a program. `None` if that does not take these operands.
    #[inline(always)]
    pub fn apply(
        &mut self,
        recipe: &Recipe,
        result: usize,
        operands: &[Object<'_>],
    ) -> PyResult<Option<Rc<Node>>> {
        let (mut inputs, mut library) = (Inputs::new(), None::<Library>);
        for object in operands {
            if !object.is_exact_instance_of::<Deferred>() && is_atom(object) {
                inputs.push(Input::Number(object.clone().unbind()));
                continue;
            }
            let Some(node) = self.node(object)? else { return Ok(None) };
            library = library.unwrap_or(node.library).with(node.library);
            if library.is_none() {
                return Ok(None);
            }
            inputs.push(Input::Node(node));
        }
        let mut layout = recipe.layout(operands[0].py(), &inputs, result);
        if let Some(order) = &self.order {
            layout = layout.and_then(|layout| reordered(layout, order));
        }
        let Some((layout, library)) = layout.zip(library) else { return Ok(None) };
        let first = inputs.iter().find_map(Input::node);
        first.inspect(|first| self.trace.small.count(first.layout.len()));
        let program = recipe.program.clone();
        let pending = Pending { program, result, inputs, is_view: false, was_computed: false };
        Ok(Some(Node::new(layout, library, State::Pending(pending))))
    }
}

/// Defers a program, as far as it can. `None` if it cannot, and then nothing is written.
#[inline]
pub fn record<'py>(
    trace: &Rc<Trace>,
    recipe: &Recipe,
    operands: &[Object<'py>],
    out: Option<&Object<'py>>,
) -> PyResult<Option<Object<'py>>> {
    record_with(Reader::new(trace), recipe, operands, out)
}

#[inline]
pub fn record_with<'py>(
    mut reader: Reader,
    recipe: &Recipe,
    operands: &[Object<'py>],
    out: Option<&Object<'py>>,
) -> PyResult<Option<Object<'py>>> {
    let (py, trace) = (operands[0].py(), reader.trace);
    if !trace.records(py)? {
        return Ok(None);
    }
    trace.limit_backlog(py)?;
    if let Some(out) = out {
        let value = |reader: &mut Reader| reader.apply(recipe, 0, operands);
        return Ok(write::output(trace, out, value)?.then(|| out.clone()));
    }
    let Some(node) = reader.apply(recipe, 0, operands)? else { return Ok(None) };
    if !reader.is_urgent && !recipe.program.returns_tuple() && !is_scalar(&node) {
        let layout = reader.notes.then(|| node.layout.clone());
        let result = Deferred::create(py, Storage::of_node(trace, node), None)?;
        layout.inspect(|it| shortcuts::note(&recipe.program, it, operands, &result));
        return Ok(Some(result));
    }
    let mut nodes = Nodes::new();
    nodes.push(node);
    for result in 1..recipe.program.result_count() {
        let Some(node) = reader.apply(recipe, result, operands)? else { return Ok(None) };
        nodes.push(node);
    }
    let mut results = finish(py, &reader, &nodes)?;
    if recipe.program.returns_tuple() {
        return Ok(Some(PyTuple::new(py, results)?.into_any()));
    }
    shortcuts::note(&recipe.program, &nodes[0].layout, operands, &results[0]);
    Ok(results.pop())
}

/// Whether NumPy would give a scalar. That is computed at once: what uses a full reduction waits
/// for it anyway, and only a real scalar is quick in a Python loop.
fn is_scalar(node: &Node) -> bool {
    node.layout.shape().is_empty() && node.library == Library::NumPy
}

/// The results of an op that may have to run now.
fn finish<'py>(py: Python<'py>, reader: &Reader, nodes: &[Rc<Node>]) -> PyResult<Objects<'py>> {
    let trace = reader.trace;
    let storages: SmallVec<[_; 2]> =
        nodes.iter().map(|node| Storage::of_node(trace, node.clone())).collect();
    if reader.is_urgent && trace.explains {
        let reason = "ran at once: an operand is an array that other code can write";
        trace.note(&PyString::new(py, reason))?;
    }
    if reader.is_urgent || nodes.iter().any(|node| is_scalar(node)) {
        trace.evaluate(py, nodes, &[])?;
    }
    let results = nodes.iter().zip(storages).map(|(node, storage)| match is_scalar(node) {
        true => into_scalar(storage.memory(py)?.clone()),
        false => Deferred::create(py, storage, None),
    });
    results.collect()
}

/// The trace of the first deferred tensor whose call has not returned, or else of the last.
pub fn find_trace<'a, 'py: 'a>(
    objects: impl IntoIterator<Item = &'a Object<'py>>,
) -> Option<&'a Rc<Trace>> {
    let traces =
        objects.into_iter().filter_map(|it| Some(it.cast_exact::<Deferred>().ok()?.get().trace()));
    traces.reduce(|first, next| if first.is_open.get() { first } else { next })
}
