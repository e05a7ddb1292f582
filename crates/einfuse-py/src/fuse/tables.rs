//! What the tables in Python call: they ask whose table applies, and then call einfuse's own
//! functions, which end here if they have a deferred operand.

use std::cell::Cell;

use einfuse::Program;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyEllipsis, PyString, PyTuple, PyType};

use super::array::{Library, is_atom};
use super::containers::{self, Mode};
use super::deferred::describe;
use super::fallback::{self, Effect};
use super::recipe::Recipe;
use super::record::{Reader, find_trace, record_with};
use crate::Object;
use crate::call::{self, Action, Objects};

thread_local! {
    /// See [`laid_out`].
    static ORDER: Cell<Option<Vec<usize>>> = const { Cell::new(None) };
}

/// Calls one of einfuse's functions, whose deferred result then has its long axes in this `order`,
/// slowest first.
#[pyfunction]
pub fn laid_out<'py>(order: Vec<usize>, function: &Object<'py>) -> PyResult<Object<'py>> {
    ORDER.set(Some(order));
    let result = function.call0();
    ORDER.take();
    result
}

/// Takes over a call of one of einfuse's own functions, if it has a deferred operand.
pub fn intercept<'py>(
    action: Action,
    program: &Program,
    operands: &[Object<'py>],
    outs: &[Object<'py>],
) -> PyResult<Option<Object<'py>>> {
    let Some(trace) = find_trace(operands.iter().chain(outs)) else { return Ok(None) };
    let (py, updates) =
        (operands.first().unwrap_or_else(|| &outs[0]).py(), |at| program.updates(at));
    let updates = (0..operands.len()).any(updates);
    let out = outs.iter().find(|out| !out.is_none());
    let is_single = out.is_none() || !program.returns_tuple();
    // A bad index is to raise at its own line.
    let can_wait = is_single && !updates && !program.gathers();
    if matches!(action, Action::Run) && can_wait && !operands.is_empty() {
        let adopt = |it: &Object<'py>| match containers::is_sequence(it) {
            true => call::adopt(it, false),
            false => Ok(it.clone()),
        };
        let adopted = operands.iter().map(adopt).collect::<PyResult<Objects>>()?;
        let reader = Reader { notes: true, order: ORDER.take(), ..Reader::new(trace) };
        if let Some(result) = record_with(reader, &Recipe::new(program), &adopted, out)? {
            return Ok(Some(result));
        }
    }
    let args = PyTuple::new(py, operands.iter().chain(outs).collect::<Vec<_>>())?;
    let effect = if updates || out.is_some() { Effect::Writes } else { Effect::Reads };
    let name = PyString::new(py, "ran at once: a function of einfuse");
    trace.has_fused.set(true);
    fallback::call_with(&name, &args, None, effect, |args, _| {
        let operands: Objects = args.iter().take(operands.len()).collect();
        let out = (!outs.is_empty()).then(|| args.get_slice(operands.len(), args.len()).into_any());
        call::perform(py, action, program, &operands, out.as_ref())
    })
    .map(Some)
}

/// The library whose table may defer a call with these arguments: none if one of them has
/// behaviour of its own, if they are small, or if nothing may be recorded now.
#[pyfunction]
pub fn library_of<'py>(
    args: &Bound<'py, PyTuple>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Option<&'static str>> {
    let (mut arrays, mut library, mut is_plain) = (Objects::new(), None::<Library>, true);
    let mut has_bfloat16 = false;
    let mut check = |item: &Object<'py>| {
        if is_atom(item)
            || item.is_instance_of::<PyType>()
            || item.is_instance_of::<PyEllipsis>()
            || item.is_instance_of::<numpy::PyArrayDescr>()
        {
            return Ok(None);
        }
        match describe(item) {
            Some((own, layout)) => {
                library = library.unwrap_or(own).with(own);
                is_plain &= library.is_some() && !layout.is_empty();
                has_bfloat16 |= own.is_extended_by(layout.dtype());
                arrays.push(item.clone());
            }
            None => is_plain = false,
        }
        Ok(None)
    };
    containers::replace(args, Mode::Copy, &mut check)?;
    containers::replace(keywords, Mode::Copy, &mut check)?;
    let trace = find_trace(&arrays).filter(|trace| trace.small.operands(&arrays, false).is_none());
    let records = trace.map_or(Ok(false), |trace| trace.records(args.py()))?;
    let name =
        |it: Library| if has_bfloat16 && it == Library::NumPy { "bfloat16" } else { it.name() };
    Ok(library.filter(|_| is_plain && records).map(name))
}
