//! Runs a program on Python objects.
//!
//! On NumPy arrays, tensors and numbers, a repeated call allocates nothing but its result and runs
//! no Python code. Other operands, and those on a GPU, take a detour through `einfuse._interop`.

mod foreign;
mod memory;
mod results;

use std::ptr::null_mut;

use einfuse::{Call, Destination, Program};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};
use smallvec::SmallVec;

pub use self::foreign::adopt;
use self::memory::Memory;
use self::results::ResultKind;
use crate::error::{OrRaise, exception, raise};
use crate::interop::hooks;
use crate::tensor::Tensor;
use crate::{Object, runtime};

/// As many operands as most calls have.
pub type Objects<'py> = SmallVec<[Object<'py>; 8]>;

/// The items of a tuple. On the path of a small call, pushing beats `collect`, which moves them.
#[inline(always)]
pub fn push_items<'py>(objects: &mut Objects<'py>, tuple: &Bound<'py, PyTuple>) {
    tuple.iter_borrowed().for_each(|item| objects.push(item.to_owned()));
}

/// Runs `program`, and returns its result or a tuple of them.
#[inline]
pub fn run<'py>(
    py: Python<'py>,
    program: &Program,
    operands: &[Object<'py>],
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    perform(py, Action::Run, program, operands, out)
}

#[derive(Clone, Copy)]
pub enum Action {
    Run,
    /// Returns the plan's description, and writes nothing.
    Explain,
}

pub fn perform<'py>(
    py: Python<'py>,
    action: Action,
    program: &Program,
    operands: &[Object<'py>],
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let several;
    let outs = match out {
        None => &[],
        Some(out)
            if out.is_instance_of::<PyTuple>()
                || program.result_count() > 1 && out.is_instance_of::<PyList>() =>
        {
            several = out.try_iter()?.collect::<PyResult<Vec<_>>>()?;
            &several[..]
        }
        Some(out) => std::slice::from_ref(out),
    };
    if out.is_some() && outs.len() != program.result_count() {
        let (given, needed) = (outs.len(), program.result_count());
        raise!(PyValueError, "`out` takes one array for each result: {needed}, not {given}");
    }
    let request = Request { py, action, program, operands, outs };
    let mut memory = Memory::default();
    if !memory.read(program, operands, outs)? || memory.has_gpu_tensor {
        return request.perform_foreign();
    }
    let kind = if memory.has_tensor { ResultKind::Tensor } else { ResultKind::NumPy };
    request.perform(&mut memory, &kind)
}

/// A call as its caller made it.
struct Request<'a, 'py> {
    py: Python<'py>,
    action: Action,
    program: &'a Program,
    operands: &'a [Object<'py>],
    /// Empty, or for each result an array or `None`.
    outs: &'a [Object<'py>],
}

impl<'py> Request<'_, 'py> {
    fn perform(&self, memory: &mut Memory, kind: &ResultKind<'_, 'py>) -> PyResult<Object<'py>> {
        let py = self.py;
        // Borrowed where it lies, since it is large.
        let prepared = self.program.prepare(&memory.args, &memory.outs);
        let call = prepared.as_ref().map_err(exception)?;
        if let Action::Explain = self.action {
            let placement = kind.placement().cloned().unwrap_or_default();
            let text = runtime::run(py, false, |it| Ok(call.explain(&placement.context(it)?)))?;
            return Ok(PyString::new(py, &text).into_any());
        }

        let (pointers, count) = (&mut memory.pointers, self.program.result_count());
        (self.outs.len()..count).for_each(|_| pointers.0.push(null_mut()));
        let mut results = SmallVec::<[Object; 4]>::new();
        for (index, pointer) in pointers.0[self.operands.len()..].iter_mut().enumerate() {
            results.push(match call.destination(index) {
                Destination::New(layout) => kind.allocate(py, layout, pointer)?,
                Destination::Out => self.outs[index].clone(),
                Destination::Operand(position) => self.operands[position].clone(),
            });
        }

        if !matches!(kind, ResultKind::NumPy) {
            self.announce_writes()?;
        }
        let pointers = &*pointers;
        // SAFETY: each pointer came with the layout that the call was prepared for, from an object
        // that is still held, and the written ones were checked to be writable.
        let run = |context: &einfuse::Context| unsafe { pointers.run(call, context) };
        match kind.placement() {
            None => runtime::run(py, call.is_brief(), run)?,
            Some(placement) => runtime::run(py, false, |context| {
                let context = &placement.context(context)?;
                placement.in_order(context, || run(context))
            })?,
        }

        let finish = |index, result| match call.destination(index) {
            Destination::New(layout) => kind.finish(result, layout),
            _ => Ok(result),
        };
        if !self.program.returns_tuple()
            && let Some(result) = results.pop()
        {
            return finish(0, result);
        }
        let results = results.drain(..).enumerate().map(|(index, result)| finish(index, result));
        Ok(PyTuple::new(py, results.collect::<PyResult<Objects>>()?)?.into_any())
    }

    /// Each operand and output, and whether the call writes to it.
    fn objects(&self) -> impl Iterator<Item = (&Object<'py>, bool)> {
        let operands = self.operands.iter().enumerate();
        let operands = operands.map(|(position, object)| (object, self.program.updates(position)));
        operands.chain(self.outs.iter().map(|out| (out, true)))
    }

    fn announce_writes(&self) -> PyResult<()> {
        for (object, _) in self.objects().filter(|&(_, written)| written) {
            let source = match object.cast::<Tensor>() {
                Ok(tensor) => tensor.get().source.as_ref().and_then(|held| held.object()),
                Err(_) => Some(object.as_unbound()),
            };
            if let Some(source) = source {
                hooks(self.py)?.call_method1("mark_written", (source,))?;
            }
        }
        Ok(())
    }
}

/// Inspects the call of `program` on `operands`, none of which is foreign, without running it.
pub fn with_prepared<T>(
    program: &Program,
    operands: &[Object<'_>],
    inspect: impl FnOnce(&Call) -> einfuse::Result<T>,
) -> PyResult<T> {
    let memory = Memory::of(program, operands, &[])?;
    program.prepare(&memory.args, &[]).and_then(|call| inspect(&call)).or_raise()
}
