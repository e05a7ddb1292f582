//! `einsum`, `matmul` and their relatives.

use einfuse::{DType, Product, Program, Subscripts};
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyList, PyString, PyTuple};

use crate::cache::{Cache, cached};
use crate::call::{self, Objects};
use crate::error::{OrRaise, raise};
use crate::interop::{dtype, numpy_options};
use crate::{Object, arguments};

fn run<'py>(
    product: Product,
    operands: &[Object<'py>],
    out: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let Some(first) = operands.first() else { raise!(PyValueError, "einsum needs an operand") };
    let dtype = dtype::argument(dtype)?;
    let program = cached!(first.py(), (product: Product, dtype: Option<DType>) => {
        Program::product(product, dtype).or_raise()
    });
    run_program(first.py(), &program, operands, out)
}

fn run_program<'py>(
    py: Python<'py>,
    program: &Program,
    operands: &[Object<'py>],
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    if program.operands().len() != operands.len() {
        let (named, given) = (program.operands().len(), operands.len());
        raise!(PyValueError, "the subscripts name {named} operands, but einsum got {given}");
    }
    call::run(py, program, operands, out)
}

/// Einstein summation in NumPy's notation. The interleaved form takes any hashable labels.
///
/// The order of the products is always chosen, so `optimize` has no effect. `order` and `casting`
/// are as in NumPy, except that by default `dtype` and `out` may be any of the same kind.
///
/// >>> ef.einsum("ij,j->i", np.eye(2), np.array([3.0, 4.0]))
/// array([3., 4.])
#[pyfunction]
#[pyo3(signature = (*operands, out=None, dtype=None, order=None, casting=None, optimize=None))]
#[pyo3(
    text_signature = "(*operands, out=None, dtype=None, order=None, casting=None, optimize=True)"
)]
pub fn einsum<'py>(
    operands: &Bound<'py, PyTuple>,
    out: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
    order: Option<&str>,
    casting: Option<&str>,
    optimize: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    static PROGRAMS: Cache<String> = Cache::new();
    let (py, mut args, _) = (operands.py(), Objects::new(), optimize);
    if order.is_some() || casting.is_some() {
        return numpy_options(py)?.call_method1("einsum", (operands, out, dtype, order, casting));
    }
    call::push_items(&mut args, operands);
    if let Some(Ok(text)) = args.first().map(|first| first.cast::<PyString>()) {
        let text = text.to_str()?;
        let product = || Subscripts::parse(text).map(Product::Einsum).or_raise();
        if dtype.is_some() {
            return run(product()?, &args[1..], out, dtype);
        }
        let program = PROGRAMS.get(py, text, || Program::product(product()?, None).or_raise())?;
        return run_program(py, &program, &args[1..], out);
    }
    if args.len() < 2 {
        raise!(PyValueError, "einsum takes subscripts and operands, or operands and their labels");
    }
    let (pairs, output) = args.as_chunks::<2>();
    let lists = pairs.iter().map(|[_, labels]| labels).chain(output);
    let lists = lists.map(|list| list.try_iter()?.collect()).collect::<PyResult<Vec<_>>>()?;
    let numbered = number_labels(py, &lists)?;
    let (inputs, output) = numbered.split_at(pairs.len());
    let subscripts = Subscripts::new(inputs, output.first().map(Vec::as_slice)).or_raise()?;
    let operands: Objects = pairs.iter().map(|[operand, _]| operand.clone()).collect();
    run(Product::Einsum(subscripts), &operands, out, dtype)
}

/// Integers stand for themselves, other labels for their sorted position, and `...` is `None`.
fn number_labels<'py>(
    py: Python<'py>,
    lists: &[Vec<Object<'py>>],
) -> PyResult<Vec<Vec<Option<i64>>>> {
    let is_label = |item: &&Object| !item.is_instance_of::<PyEllipsis>();
    let labels: Vec<_> = lists.iter().flatten().filter(is_label).collect();
    let all_integers = labels.iter().all(|label| label.extract::<i64>().is_ok());
    let mut order = PyList::new(py, &labels)?;
    if order.sort().is_err() {
        // Labels that have no order keep that of their first use.
        order = PyList::new(py, &labels)?;
    }
    let number = |item: &Object<'py>| match (is_label(&item), all_integers) {
        (false, _) => Ok(None),
        (true, true) => item.extract().map(Some),
        (true, false) => Ok(Some(order.index(item)? as i64)),
    };
    lists.iter().map(|list| list.iter().map(number).collect()).collect()
}

/// The matrix product `x1 @ x2`, broadcast over leading axes.
///
/// >>> ef.matmul(np.ones((5, 2, 3)), np.ones((3, 4))).shape
/// (5, 2, 4)
#[pyfunction]
#[pyo3(signature = (x1, x2, /, *, out=None, dtype=None))]
pub fn matmul<'py>(
    x1: Object<'py>,
    x2: Object<'py>,
    out: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    run(Product::Matmul, &[x1, x2], out, dtype)
}

/// NumPy's `dot`: a sum over the last axis of `x1`, and the second to last or only axis of `x2`.
///
/// >>> ef.dot(np.array([[1, 2], [3, 4]]), np.array([1, 10]))
/// array([21, 43])
#[pyfunction]
#[pyo3(signature = (x1, x2, /, *, out=None, dtype=None))]
pub fn dot<'py>(
    x1: Object<'py>,
    x2: Object<'py>,
    out: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    run(Product::Dot, &[x1, x2], out, dtype)
}

/// The sum of `conj(x1) * x2` along `axis`.
///
/// >>> ef.vecdot(np.array([[1j, 2]]), np.array([1j, 3]))
/// array([7.+0.j])
#[pyfunction]
#[pyo3(signature = (x1, x2, /, *, axis=-1, out=None, dtype=None))]
#[pyo3(text_signature = "(x1, x2, /, *, axis=-1, out=None, dtype=None)")]
pub fn vecdot<'py>(
    x1: Object<'py>,
    x2: Object<'py>,
    axis: isize,
    out: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    run(Product::Vecdot { axis }, &[x1, x2], out, dtype)
}

/// A sum of products over the last `axes` axes of `x1` and the first of `x2`, or over the axes
/// that a pair of sequences names.
///
/// >>> ef.tensordot(np.ones((2, 3, 4)), np.ones((4, 5, 2)), axes=([0, 2], [2, 0])).shape
/// (3, 5)
#[pyfunction]
#[pyo3(signature = (x1, x2, /, axes=None, *, out=None, dtype=None))]
#[pyo3(text_signature = "(x1, x2, /, axes=2, *, out=None, dtype=None)")]
pub fn tensordot<'py>(
    x1: Object<'py>,
    x2: Object<'py>,
    axes: Option<&Object<'py>>,
    out: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let product = match axes.map(|axes| (axes, axes.extract::<isize>())) {
        None => Product::Tensordot(vec![-2, -1], vec![0, 1]),
        Some((_, Ok(count))) if (0..=einfuse::MAX_RANK as isize).contains(&count) => {
            Product::Tensordot((-count..0).collect(), (0..count).collect())
        }
        Some((axes, _)) => match axes.extract::<[Object; 2]>() {
            Ok([left, right]) => {
                Product::Tensordot(arguments::integers(&left)?, arguments::integers(&right)?)
            }
            Err(_) => raise!(PyValueError, "`axes` is a count or a pair of sequences, not {axes}"),
        },
    };
    run(product, &[x1, x2], out, dtype)
}
