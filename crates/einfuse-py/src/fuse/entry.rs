//! The start and end of a call of a fused function.

use std::rc::Rc;
use std::thread;

use ::numpy::PyUntypedArrayMethods;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use smallvec::SmallVec;

use super::array::{Array, Library, is_atom, overlap, span_of};
use super::containers::{self, Mode};
use super::reach::{self, Names, Next, Slot};
use super::storage::{Access, Storage};
use super::trace::Trace;
use super::{Deferred, expose, hooks, small};
use crate::Object;
use crate::interop::numpy;

/// Up to this size, an argument is copied when it is read, which costs less than a search for its
/// other names and leaves no doubt.
const COPIED_BYTES: usize = 4 << 10;
/// From this many elements, a call that fuses nothing is worth a warning.
const LARGE: usize = 1 << 16;
/// A search for other names may look at this many objects, and one more for each of so many bytes
/// of the arguments. That keeps it short beside the work.
const SEARCHED: (usize, usize) = (2048, 8 << 10);

/// The deferred tensors that stand for the arrays among the arguments.
struct Arguments<'a, 'py> {
    trace: &'a Rc<Trace>,
    stand_ins: SmallVec<[(Object<'py>, Object<'py>); 4]>,
    /// The other arguments, which may lead to arrays too.
    others: Vec<Object<'py>>,
    /// The size of those that are too large to copy, so that their other names matter.
    uncopied_bytes: usize,
}

impl<'py> Arguments<'_, 'py> {
    fn wrap(&mut self, item: &Object<'py>) -> PyResult<Option<Object<'py>>> {
        let py = item.py();
        if let Ok(escaped) = item.cast_exact::<Deferred>() {
            if escaped.get().trace().is_open.get() {
                // Another thread's call has put it in a shared container, and records its ops.
                self.trace.has_fused.set(true);
                return Ok(None);
            }
            let value = escaped.get().value(py)?;
            return Ok(self.wrap(&value)?.or(Some(value)));
        }
        if let Some((_, known)) = self.stand_ins.iter().rev().take(64).find(|it| it.0.is(item)) {
            return Ok(Some(known.clone()));
        }
        let Some(array) = Array::read(item) else {
            self.others.extend((!is_atom(item)).then(|| item.clone()));
            return Ok(None);
        };
        let is_copied = array.library == Library::NumPy && array.nbytes() <= COPIED_BYTES;
        self.uncopied_bytes += if is_copied { 0 } else { array.nbytes() };
        let (span, access) =
            (array.span(), if is_copied { Access::Shared } else { Access::Argument });
        let storage = Storage::of_array(self.trace, array, access);
        self.trace.arguments.borrow_mut().push((Rc::downgrade(&storage), span));
        let deferred = Deferred::create(py, storage, None)?;
        self.stand_ins.push((item.clone(), deferred.clone()));
        Ok(Some(deferred))
    }

    /// Marks the arguments that `function` could also write through another name.
    fn find_aliases(&self, function: &Object<'py>) -> PyResult<()> {
        let mut spans = SmallVec::<[_; 4]>::new();
        let mut show = |_: Slot, object: &Object<'py>| {
            if object.is_exact_instance_of::<Deferred>() {
                return Ok(Next::Skip);
            }
            spans.extend(span_of(object));
            Ok(Next::Enter)
        };
        let roots: SmallVec<[_; 4]> = self.others.iter().chain([function]).collect();
        let budget = SEARCHED.0 + self.uncopied_bytes / SEARCHED.1;
        let is_complete = reach::search(&roots, Names::Read, budget, &mut show)?;
        let mut found = false;
        for (storage, span) in self.trace.arguments.borrow().iter() {
            if !is_complete || spans.iter().any(|it| overlap(it, span)) {
                storage.upgrade().inspect(|storage| storage.access.set(Access::Shared));
                found = true;
            }
        }
        let reason = match is_complete {
            true => "an argument is also a global, a captured variable or an attribute",
            false => "the function can reach too much to tell if an argument has another name",
        };
        if found { self.trace.note(&PyString::new(function.py(), reason)) } else { Ok(()) }
    }
}

/// The most elements in an array among the arguments. `None` if one belongs to a fused call that
/// this thread is in, which then takes in this call's work too.
fn largest<'py>(parts: &[&Object<'py>]) -> PyResult<Option<usize>> {
    let (mut largest, mut is_nested) = (0, false);
    for part in parts {
        containers::replace(part, Mode::InPlace, &mut |item| {
            let size = if let Some(array) = numpy::exact(item) {
                array.len()
            } else if let Ok(deferred) = item.cast_exact::<Deferred>().map(Bound::get) {
                let outer = deferred.trace();
                is_nested |= outer.is_open.get() && outer.thread == thread::current().id();
                deferred.layout(item.py()).map_or(0, |layout| layout.len())
            } else {
                Array::read(item).map_or(0, |array| array.layout.len())
            };
            largest = largest.max(size);
            Ok(None)
        })?;
    }
    Ok((!is_nested).then_some(largest))
}

/// The base of `Fused`, which has a `_function` to call and a method to `_warn` of a call that may
/// be large but fused nothing.
#[pyclass(module = "einfuse", frozen, subclass)]
pub struct Tracer {
    /// The most elements of a [small] call. Without a larger argument, the function is not traced.
    small: usize,
    /// Nor is it for up to this much [work](small::work), if it has only a few simple ops.
    light: usize,
}

impl Tracer {
    #[inline]
    fn is_light(&self, args: &Bound<'_, PyTuple>, keywords: Option<&Bound<'_, PyDict>>) -> bool {
        self.light > 0
            && keywords.into_iter().flatten().all(|(_, value)| is_atom(&value))
            && small::work(args).is_some_and(|work| work <= self.light)
    }
}

#[pymethods]
impl Tracer {
    #[new]
    #[pyo3(signature = (small=small::ELEMENTS, light=0))]
    fn new(small: usize, light: usize) -> Self {
        Self { small, light }
    }

    #[pyo3(signature = (*args, **keywords))]
    fn __call__<'py>(
        slf: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (py, function) = (slf.py(), slf.getattr(intern!(slf.py(), "_function"))?);
        if slf.get().is_light(args, keywords) {
            return function.call(args, keywords);
        }
        let Some(largest) = largest(&parts(args, keywords))? else {
            return function.call(args, keywords);
        };
        let (result, log) = if largest > slf.get().small {
            let log = (largest >= LARGE).then(|| PyList::empty(py).unbind());
            let trace = Trace::new(log, false, slf.get().small);
            let result = call(&trace, &function, args, keywords)?;
            if trace.has_fused.get() {
                return Ok(result);
            }
            (result, trace.log.as_ref().map(|log| log.clone_ref(py)))
        } else {
            (function.call(args, keywords)?, None)
        };
        let is_large = numpy::exact(&result).is_some_and(|array| array.len() >= LARGE);
        if largest == 0 || log.is_some() || is_large {
            slf.call_method1(intern!(py, "_warn"), (args, keywords, &result, LARGE, log))?;
        }
        Ok(result)
    }

    /// Calls the function, and gives a line for each plan and each fallback.
    fn _trace<'py>(
        slf: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyList>> {
        let (log, mut small) = (PyList::empty(slf.py()), slf.get().small);
        if largest(&parts(args, Some(keywords)))?.is_some_and(|it| (1..=small).contains(&it)) {
            log.append(format!(
                "(arrays of up to {small} elements are left to their library; larger ones run so)"
            ))?;
            small = 0;
        } else if slf.get().is_light(args, Some(keywords)) {
            log.append(
                "(so few ops on arrays of this size are left to NumPy; larger ones run so)",
            )?;
        }
        let trace = Trace::new(Some(log.clone().unbind()), true, small);
        call(&trace, &slf.getattr("_function")?, args, Some(keywords)).map(|_| log)
    }
}

fn parts<'a, 'py>(
    args: &'a Object<'py>,
    keywords: Option<&'a Bound<'py, PyDict>>,
) -> SmallVec<[&'a Object<'py>; 2]> {
    SmallVec::from_buf_and_len(
        [args, keywords.map_or(args, Bound::as_any)],
        1 + usize::from(keywords.is_some()),
    )
}

/// Calls `function` on deferred tensors.
fn call<'py>(
    trace: &Rc<Trace>,
    function: &Object<'py>,
    args: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    let result = (|| {
        let (stand_ins, others) = Default::default();
        let mut arguments = Arguments { trace, stand_ins, others, uncopied_bytes: 0 };
        let mut wrap = |item: &Object<'py>| arguments.wrap(item);
        let args = containers::replace(args, Mode::InPlace, &mut wrap)?;
        keywords.map(|it| containers::replace(it, Mode::InPlace, &mut wrap)).transpose()?;
        if arguments.uncopied_bytes > 0 {
            arguments.find_aliases(function)?;
        }
        function.call(args.cast::<PyTuple>()?, keywords)
    })();
    // What is still named has escaped or is the result. Even an error leaves none of it pending.
    let evaluated = trace.evaluate_all(function.py());
    trace.is_open.set(false);
    let (py, result) = (function.py(), result.and_then(|it| evaluated.map(|()| it)));
    release(trace, function, &parts(args, keywords), result).or_else(|error| {
        hooks(py)?.call_method1("annotate", (error.value(py),))?;
        Err(error)
    })
}

/// Puts real arrays in the result, and wherever else the function can have put deferred ones.
fn release<'py>(
    trace: &Rc<Trace>,
    function: &Object<'py>,
    arguments: &[&Object<'py>],
    mut result: PyResult<Object<'py>>,
) -> PyResult<Object<'py>> {
    let mut unwrap = |item: &Object<'py>| item.cast_exact().ok().map(expose).transpose();
    let mut unwrap_own = |item: &Object<'py>| {
        let own =
            item.cast_exact::<Deferred>().ok().filter(|it| Rc::ptr_eq(it.get().trace(), trace));
        // A value that failed to evaluate stays deferred, and fails again where it is used.
        own.filter(|it| it.get().storage.pending().is_none()).map(expose).transpose()
    };
    result = result.and_then(|it| containers::replace(&it, Mode::InPlace, &mut unwrap));
    for part in arguments.iter().filter(|_| trace.stand_ins.get() > 0) {
        containers::replace(part, Mode::InPlace, &mut unwrap_own)?;
    }
    if trace.stand_ins.get() == 0 {
        return result;
    }
    let budget = SEARCHED.0 + 8 * trace.stand_ins.get();
    let mut show = |slot: Slot<'_, 'py>, object: &Object<'py>| {
        let is_deferred = object.is_exact_instance_of::<Deferred>();
        if trace.stand_ins.get() == 0 {
            return Ok(Next::Stop);
        }
        if is_deferred || object.is_instance_of::<PyTuple>() {
            let real = containers::replace(object, Mode::InPlace, &mut unwrap_own)?;
            if !real.is(object) {
                slot.set(&real)?;
            }
        }
        Ok(if is_deferred || numpy::exact(object).is_some() { Next::Skip } else { Next::Enter })
    };
    let error = result.as_ref().err().map(|it| it.value(function.py()).as_any());
    let roots = result.iter().chain(error).chain(arguments.iter().copied()).chain([function]);
    reach::search(&roots.collect::<Vec<_>>(), Names::Written, budget, &mut show)?;
    result
}
