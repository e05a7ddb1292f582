//! Calls that the array's own library runs, on real arrays. Fusion resumes with their results.

use std::rc::Rc;

use einfuse::Buffer;
use numpy::npyffi::NPY_ARRAY_OWNDATA;
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple, PyType};
use smallvec::SmallVec;

use super::Deferred;
use super::array::{Array, Library, is_atom, overlap};
use super::containers::{self, Mode};
use super::record::find_trace;
use super::storage::{Access, Storage};
use super::trace::Trace;
use crate::Object;
use crate::call::{Objects, push_items};
use crate::interop::{allocator, numpy as ndarray};

/// What a call may do to the arrays that it is given.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// It looks at no element of the first: it takes a view, or allocates a similar array.
    Layout,
    Reads,
    Writes,
    /// It writes a slice of the first, which is the best that the engine could do too.
    Fills,
}

/// Calls `function` on real arrays. Unless it `writes`, it leaves its arguments as they are.
#[pyfunction]
pub fn fall_back<'py>(
    function: &Object<'py>,
    args: &Bound<'py, PyTuple>,
    keywords: &Bound<'py, PyDict>,
    writes: bool,
) -> PyResult<Object<'py>> {
    if let Some((trace, real)) = small_arguments(args, keywords, writes) {
        let result = function.call(PyTuple::new(args.py(), real)?, Some(keywords))?;
        if is_atom(&result) || (is_unshared(&result) && has_private_memory(&result)) {
            return Ok(result);
        }
        let deferred = args.iter().filter_map(|it| it.cast_into_exact().ok()).collect();
        return Given { deferred, has_others: false }.resume(&trace, result, 0);
    }
    let effect = if writes { Effect::Writes } else { Effect::Reads };
    call_with(function, args, Some(keywords), effect, |args, keywords| {
        function.call(args, keywords)
    })
}

/// The real positional arguments of a [small](super::small) call, whose others have no array.
fn small_arguments<'py>(
    args: &Bound<'py, PyTuple>,
    keywords: &Bound<'py, PyDict>,
    writes: bool,
) -> Option<(Rc<Trace>, Objects<'py>)> {
    let mut operands = Objects::new();
    push_items(&mut operands, args);
    let trace = find_trace(&operands).filter(|trace| trace.is_open.get())?;
    let real = trace.small.operands(&operands, writes)?;
    keywords.iter().all(|(_, value)| is_inert(&value)).then(|| (trace.clone(), real))
}

/// Calls `function`, which looks at no element of its first argument, without evaluating that.
#[pyfunction]
#[pyo3(signature = (function, /, *args, **keywords))]
pub fn on_layouts<'py>(
    function: &Object<'py>,
    args: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    call_with(function, args, keywords, Effect::Layout, |args, keywords| {
        function.call(args, keywords)
    })
}

pub fn call<'py>(
    function: &Object<'py>,
    args: &[Object<'py>],
    effect: Effect,
) -> PyResult<Object<'py>> {
    let args = PyTuple::new(function.py(), args)?;
    call_with(function, &args, None, effect, |args, _| function.call1(args))
}

/// `name` is what `explain` calls it.
pub fn call_with<'py>(
    name: &Object<'py>,
    args: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
    effect: Effect,
    run: impl FnOnce(&Bound<'py, PyTuple>, Option<&Bound<'py, PyDict>>) -> PyResult<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (py, mut given) = (name.py(), Given::default());
    for part in [args.as_any()].into_iter().chain(keywords.map(Bound::as_any)) {
        containers::replace(part, Mode::Copy, &mut |item| given.add(item).map(|()| None))?;
    }
    given.prepare(py, effect)?;
    let trace =
        given.deferred.iter().map(|it| it.get().trace()).find(|it| it.is_open.get()).cloned();
    if let (Some(trace), Effect::Reads | Effect::Writes) = (&trace, effect) {
        trace.note(name)?;
    }
    // An array of rank 0 has no views but its element.
    let unread = args.iter().next().filter(|_| effect == Effect::Layout);
    let unread = unread.filter(|it| {
        it.getattr(intern!(py, "ndim")).is_ok_and(|it| it.is_truthy().is_ok_and(|it| it))
    });
    let mut unwrap = |item: &Object<'py>| match item.cast_exact::<Deferred>().map(Bound::get) {
        Ok(it) if unread.as_ref().is_some_and(|unread| unread.is(item)) => {
            it.memory(py).cloned().map(Some)
        }
        Ok(it) => it.value(py).map(Some),
        Err(_) => Ok(None),
    };
    let args = containers::replace(args, Mode::Copy, &mut unwrap)?.cast_into()?;
    let keywords =
        keywords.map(|it| containers::replace(it, Mode::Copy, &mut unwrap)).transpose()?;
    let run = || run(&args, keywords.as_ref().map(|it| it.cast()).transpose()?);
    // Between the engine's results, `malloc` would give NumPy's back to the system at every turn.
    let result = if given.is_large(py) { allocator::with_buffers(py, run) } else { run() }?;
    match trace {
        Some(trace) => given.resume(&trace, result, 0),
        None => Ok(result),
    }
}

/// The arrays among the arguments of a call.
#[derive(Default)]
struct Given<'py> {
    deferred: SmallVec<[Bound<'py, Deferred>; 4]>,
    has_others: bool,
}

impl<'py> Given<'py> {
    fn add(&mut self, item: &Object<'py>) -> PyResult<()> {
        match item.cast_exact::<Deferred>() {
            Ok(deferred) => self.deferred.push(deferred.clone()),
            Err(_) if is_inert(item) => {}
            Err(_) => self.has_others |= item.hasattr(intern!(item.py(), "__dlpack__"))?,
        }
        Ok(())
    }

    fn is_large(&self, py: Python<'py>) -> bool {
        let mut arrays =
            self.deferred.iter().filter_map(|it| ndarray::exact(it.get().memory(py).ok()?));
        arrays.any(|it| it.len() * it.dtype().itemsize() >= Buffer::CACHED_FROM)
    }

    /// Evaluates the arguments, and whatever reads one that the call may write, in one batch.
    fn prepare(&self, py: Python<'py>, effect: Effect) -> PyResult<()> {
        let written = match effect {
            Effect::Layout => return Ok(()),
            Effect::Reads => 0,
            Effect::Fills => 1,
            Effect::Writes => self.deferred.len(),
        };
        let all = || self.deferred.iter().map(Bound::get);
        for trace in all().map(Deferred::trace) {
            if !trace.is_idle() && all().any(|it| it.storage.pending().is_some()) {
                let own = all().filter(|it| Rc::ptr_eq(it.trace(), trace));
                trace.evaluate(
                    py,
                    &own.filter_map(|it| it.storage.pending()).collect::<Vec<_>>(),
                    &[],
                )?;
            }
        }
        for it in all().take(written).filter(|it| !it.trace().is_idle()) {
            it.trace().evaluate(
                py,
                &[],
                Array::read(it.memory(py)?).map(|it| it.span()).as_slice(),
            )?;
        }
        Ok(())
    }

    /// `result`, with deferred tensors for the arrays in it that only the function can reach. It
    /// holds the only reference to a new object.
    fn resume(
        &self,
        trace: &Rc<Trace>,
        result: Object<'py>,
        depth: usize,
    ) -> PyResult<Object<'py>> {
        let py = result.py();
        if is_inert(&result) {
            return Ok(result);
        }
        let is_new = is_unshared(&result);
        let is_named =
            result.is_instance_of::<PyTuple>() && result.hasattr(intern!(py, "_make"))?;
        if (containers::is_sequence(&result) || is_named) && is_new && depth <= einfuse::MAX_RANK {
            let items = result.try_iter()?.collect::<PyResult<Vec<_>>>()?;
            let class = result.get_type();
            drop(result);
            let items = items.into_iter().map(|item| self.resume(trace, item, depth + 1));
            let items = PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?;
            return if is_named {
                class.call_method1("_make", (items,))
            } else {
                class.call1((items,))
            };
        }
        let Some(array) = Array::read(&result) else {
            // It may hold on to any argument's memory.
            self.deferred.iter().try_for_each(|it| expose(it).map(drop))?;
            return Ok(result);
        };
        for deferred in &self.deferred {
            let storage = &deferred.get().storage;
            if deferred.get().memory(py)?.is(&result) {
                return Ok(deferred.clone().into_any());
            }
            let whole = Array::read(storage.memory(py)?);
            if whole.is_none_or(|whole| overlap(&whole.span(), &array.span())) {
                if storage.library == array.library {
                    return Deferred::create(py, storage.clone(), Some(result));
                }
                return expose(deferred).map(|_| result);
            }
        }
        let is_private = match array.library {
            Library::NumPy => has_private_memory(&result),
            _ => !self.has_others,
        };

        if !(is_new && is_private && array.is_dense() && array.writable) {
            return Ok(result);
        }
        trace.retain(array.nbytes());
        Deferred::create(py, Storage::of_array(trace, array, Access::Own), None)
    }
}

fn is_unshared(object: &Object<'_>) -> bool {
    // SAFETY: the object is alive.
    unsafe { pyo3::ffi::Py_REFCNT(object.as_ptr()) == 1 }
}

/// Whether nothing but this NumPy array leads to its memory.
fn has_private_memory(array: &Object<'_>) -> bool {
    let Some(array) = ndarray::exact(array) else { return false };
    match ndarray::base(array) {
        Some(base) => is_unshared(&base) && has_private_memory(&base),
        // SAFETY: the array is alive.
        None => unsafe { (*array.as_array_ptr()).fields.flags & NPY_ARRAY_OWNDATA != 0 },
    }
}

/// Whether it is known to lead to no array's memory.
fn is_inert(object: &Object<'_>) -> bool {
    is_atom(object)
        || object.is_instance_of::<PyString>()
        || object.is_instance_of::<PyBytes>()
        || object.is_instance_of::<PyType>()
        || object.is_instance_of::<PyArrayDescr>()
}

/// The real array, for code that the tracer does not see. From now on nothing waits on its memory.
#[pyfunction]
pub fn expose<'py>(deferred: &Bound<'py, Deferred>) -> PyResult<Object<'py>> {
    let (py, this) = (deferred.py(), deferred.get());
    let (trace, value) = (this.trace(), this.value(py)?);
    if !trace.is_open.get() {
        return Ok(value);
    }
    // A view leads to its base, and an argument may overlap others.
    let spans = [this.storage.memory(py)?, &value].map(|it| Some(Array::read(it)?.span()));
    let mut spans: Vec<_> = spans.into_iter().flatten().collect();
    let mut storages = vec![this.storage.clone()];
    for (storage, span) in trace.arguments.borrow().iter() {
        if spans.iter().any(|known| overlap(known, span)) {
            storages.extend(storage.upgrade());
            spans.push(span.clone());
        }
    }
    if storages.iter().any(|storage| storage.access.get() != Access::Shared) {
        trace.note(&PyString::new(py, "handed out raw memory, as np.asarray does"))?;
        trace.evaluate(py, &[], &spans)?;
        storages.iter().for_each(|storage| storage.access.set(Access::Shared));
    }
    Ok(value)
}
