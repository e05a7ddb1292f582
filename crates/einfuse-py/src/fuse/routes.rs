//! NumPy's functions and methods. Plain calls of ops and `copyto` are recorded here, and the rest go
//! to the tables in Python.

use std::rc::Rc;

use einfuse::Op;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};

use super::array::{Library, is_atom};
use super::deferred::describe;
use super::recipe::Recipe;
use super::record::{find_trace, record};
use super::shortcuts::consult;
use super::trace::Trace;
use super::{Deferred, hooks, small, write};
use crate::call::{Objects, push_items};
use crate::interop::numpy;
use crate::{Object, arguments};

const UNARY_OPERATORS: [&str; 3] = ["neg", "abs", "invert"];

enum Route {
    /// With the number of its operands.
    Op(Recipe, usize),
    CopyTo,
}

#[pyclass(frozen)]
struct Known(Route);

/// The route of one of NumPy's functions, or of a function of `operator`.
fn route<'py>(key: &Object<'py>) -> PyResult<Option<Bound<'py, Known>>> {
    static ROUTES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let py = key.py();
    let routes = ROUTES.get_or_try_init(py, || {
        let (routes, numpy, operator) =
            (PyDict::new(py), py.import("numpy")?, py.import("operator")?);
        let of_op = |op: Op| PyResult::Ok(Known(Route::Op(Recipe::of_op(op)?, op.arity())));
        let ufunc = numpy.getattr("ufunc")?;
        for op in Op::all() {
            let is_same = |it: &Object| it.get_type().is(&ufunc) || op.name() == "where";
            if let Some(function) = numpy.getattr_opt(op.name())?.filter(is_same) {
                routes.set_item(function, of_op(op)?)?;
            }
        }
        for name in UNARY_OPERATORS {
            routes.set_item(operator.getattr(name)?, of_op(arguments::op(name)?)?)?;
        }
        routes.set_item(numpy.getattr("copyto")?, Known(Route::CopyTo))?;
        PyResult::Ok(routes.unbind())
    })?;
    Ok(routes.bind(py).get_item(key)?.map(Bound::cast_into_exact).transpose()?)
}

/// Defers an op under NumPy's rules. `None` leaves it to the tables in Python.
#[inline]
pub fn apply<'py>(
    trace: &Rc<Trace>,
    recipe: &Recipe,
    operands: &[Object<'py>],
    out: Option<&Object<'py>>,
) -> PyResult<Option<Object<'py>>> {
    let is_ordinary = |operand: &Object| match operand.cast_exact::<Deferred>() {
        Ok(it) => !matches!(it.get().storage.library, Library::Torch(_)),
        Err(_) => is_atom(operand) || numpy::exact(operand).is_some(),
    };
    match operands.iter().chain(out).all(is_ordinary) {
        true => record(trace, recipe, operands, out),
        false => Ok(None),
    }
}

/// Calls `function`, which the tables know as `key`. Unless it `writes`, it leaves its arguments
/// as they are.
#[pyfunction]
pub fn dispatch<'py>(
    function: &Object<'py>,
    key: &Object<'py>,
    args: &Bound<'py, PyTuple>,
    keywords: &Bound<'py, PyDict>,
    writes: bool,
) -> PyResult<Object<'py>> {
    let (py, mut operands) = (function.py(), Objects::new());
    push_items(&mut operands, args);
    if keywords.is_empty()
        && let Some(known) = route(key)?
        && let Some(trace) = find_trace(&operands)
    {
        let result = match &known.get().0 {
            Route::Op(recipe, arity) => {
                let applies = operands.len() == *arity
                    && trace.small.operands(&operands, false).is_none()
                    && (*arity < 3 || where_is_the_engines(&operands));
                applies.then(|| apply(trace, recipe, &operands, None)).transpose()?.flatten()
            }
            Route::CopyTo => copy_to(trace, function, &operands)?,
        };
        if let Some(result) = result {
            return Ok(result);
        }
    }
    consult((key, ""), args, Some(keywords), || {
        hooks(py)?.call_method1(intern!(py, "call"), (function, key, args, keywords, writes))
    })
}

/// NumPy's `where` gives one of its own arrays also for tensors, and for nothing but rank 0.
fn where_is_the_engines(operands: &[Object<'_>]) -> bool {
    let deferred = || operands.iter().filter_map(|it| it.cast_exact::<Deferred>().ok());
    let has_axes =
        |it: &Bound<Deferred>| it.get().layout(it.py()).is_ok_and(|it| !it.shape().is_empty());
    deferred().any(has_axes)
        && !deferred().any(|it| matches!(it.get().storage.library, Library::Einfuse(_)))
}

/// `np.copyto` between two of NumPy's arrays.
fn copy_to<'py>(
    trace: &Rc<Trace>,
    function: &Object<'py>,
    operands: &[Object<'py>],
) -> PyResult<Option<Object<'py>>> {
    let (py, [target, value]) = (function.py(), operands) else { return Ok(None) };
    if trace.is_idle()
        && let Some(real) = small::in_memory_up_to(write::BRIEF_COPY, operands, true)
    {
        return function.call1((&real[0], &real[1])).map(Some);
    }
    let dtype = |object: &Object| {
        let (library, layout) = describe(object)?;
        Some(layout.dtype()).filter(|&it| library == Library::NumPy && !library.is_extended_by(it))
    };
    let casts = dtype(value).zip(dtype(target)).is_some_and(|(it, to)| it.casts_same_kind_to(to));
    let is_done = casts && write::assign(trace, Library::NumPy, target, value)?;
    Ok(is_done.then(|| py.None().into_bound(py)))
}

#[pymethods]
impl Deferred {
    fn __array_function__<'py>(
        &self,
        function: &Object<'py>,
        _types: &Object<'py>,
        args: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Object<'py>> {
        dispatch(function, function, args, keywords, true)
    }

    #[pyo3(signature = (ufunc, method, *args, **keywords))]
    fn __array_ufunc__<'py>(
        &self,
        ufunc: &Object<'py>,
        method: &str,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let py = ufunc.py();
        let mut operands = Objects::new();
        push_items(&mut operands, args);
        let outs = keywords.and_then(|it| it.get_item(intern!(py, "out")).ok().flatten());
        outs.iter().try_for_each(|it| it.cast().map(|it| push_items(&mut operands, it)))?;
        let (inputs, out) = operands.split_at(args.len());
        if method == "__call__"
            && keywords.map_or(0, |it| it.len()) == out.len()
            && let Some(known) = route(ufunc)?
            && let Route::Op(recipe, _) = &known.get().0
            && let Some(trace) = find_trace(&operands)
        {
            if let Some(real) = trace.small.operands(&operands, !out.is_empty()) {
                let inputs = PyTuple::new(py, &real[..args.len()])?;
                let [out] = out else { return ufunc.call1(inputs) };
                let keywords = [(intern!(py, "out"), real.last())].into_py_dict(py)?;
                return ufunc.call(inputs, Some(&keywords)).map(|_| out.clone());
            }
            if let Some(result) = apply(trace, recipe, inputs, out.first())? {
                return Ok(result);
            }
        }
        consult((ufunc, method), args, keywords, || {
            let keywords = keywords.cloned().unwrap_or_else(|| PyDict::new(py));
            hooks(py)?.call_method1(intern!(py, "call_ufunc"), (ufunc, method, args, keywords))
        })
    }
}
