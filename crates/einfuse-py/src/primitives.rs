//! The named primitives. Their arguments keep the names that cuTENSOR's users know.

#![allow(non_snake_case, clippy::too_many_arguments)]

use einfuse::{DType, Indexed, Labels, Op, Program, Reduction};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::Object;
use crate::arguments::{indexed, labels, op};
use crate::cache::cached;
use crate::call::{self, Objects};
use crate::error::OrRaise;
use crate::interop::dtype;

/// `D[mode_C] = op_ABC(op_AB(alpha*op_A(A), beta*op_B(B)), gamma*op_C(C))`.
///
/// Modes are a string, or a sequence of strings or integers. An operand that lacks a label is
/// broadcast, and one whose scalar is 0 is not read. `D` has `C`'s dtype and shape; `out` may be `C`.
///
/// >>> A, B, C = np.array([[1, 2], [3, 4]]), np.array([10, 20]), np.ones((2, 2), int)
/// >>> ef.elementwise_trinary(1, A, "ji", 1, B, "j", 2, C, "ij", op_ABC="mul")
/// array([[22, 46],
///        [24, 48]])
#[pyfunction]
#[pyo3(signature = (
    alpha, A, mode_A, beta, B, mode_B, gamma, C, mode_C, out=None, *, op_A="identity",
    op_B="identity", op_C="identity", op_AB="add", op_ABC="add", compute_dtype=None
))]
pub fn elementwise_trinary<'py>(
    py: Python<'py>,
    alpha: Object<'py>,
    A: Object<'py>,
    mode_A: &Object<'py>,
    beta: Object<'py>,
    B: Object<'py>,
    mode_B: &Object<'py>,
    gamma: Object<'py>,
    C: Object<'py>,
    mode_C: &Object<'py>,
    out: Option<&Object<'py>>,
    op_A: &str,
    op_B: &str,
    op_C: &str,
    op_AB: &str,
    op_ABC: &str,
    compute_dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let (a, b, c) = (indexed(mode_A, op_A)?, indexed(mode_B, op_B)?, indexed(mode_C, op_C)?);
    let compute = dtype::argument(compute_dtype)?;
    let (ab, abc) = (op(op_AB)?, op(op_ABC)?);
    let program = cached!(py, (
        a: Indexed, b: Indexed, c: Indexed, ab: Op, abc: Op, compute: Option<DType>
    ) => Program::elementwise_trinary(a, b, c, ab, abc, compute).or_raise());
    call::run(py, &program, &[alpha, A, beta, B, gamma, C], out)
}

/// `D[mode_C] = op_AC(alpha*op_A(A), gamma*op_C(C))`, as in `elementwise_trinary`.
///
/// >>> ef.elementwise_binary(1, np.array([-3, 1]), "i", 2, np.ones(2), "i", op_A="abs", op_AC="max")
/// array([3., 2.])
#[pyfunction]
#[pyo3(signature = (
    alpha, A, mode_A, gamma, C, mode_C, out=None, *,
    op_A="identity", op_C="identity", op_AC="add", compute_dtype=None
))]
pub fn elementwise_binary<'py>(
    py: Python<'py>,
    alpha: Object<'py>,
    A: Object<'py>,
    mode_A: &Object<'py>,
    gamma: Object<'py>,
    C: Object<'py>,
    mode_C: &Object<'py>,
    out: Option<&Object<'py>>,
    op_A: &str,
    op_C: &str,
    op_AC: &str,
    compute_dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let (a, c) = (indexed(mode_A, op_A)?, indexed(mode_C, op_C)?);
    let (ac, compute) = (op(op_AC)?, dtype::argument(compute_dtype)?);
    let program = cached!(py, (a: Indexed, c: Indexed, ac: Op, compute: Option<DType>) => {
        Program::elementwise_binary(a, c, ac, compute).or_raise()
    });
    call::run(py, &program, &[alpha, A, gamma, C], out)
}

/// `C = alpha * op_reduce(op_A(A)) + beta * op_C(C)`, over the labels that `C` lacks. Returns `C`.
///
/// >>> ef.reduction(1, np.array([[1, 5], [3, 2]]), "ij", 0, np.empty(2), "i", op_reduce="max")
/// array([5., 3.])
#[pyfunction]
#[pyo3(signature = (
    alpha, A, mode_A, beta, C, mode_C, *,
    op_A="identity", op_C="identity", op_reduce="add", compute_dtype=None
))]
pub fn reduction<'py>(
    py: Python<'py>,
    alpha: Object<'py>,
    A: Object<'py>,
    mode_A: &Object<'py>,
    beta: Object<'py>,
    C: Object<'py>,
    mode_C: &Object<'py>,
    op_A: &str,
    op_C: &str,
    op_reduce: &str,
    compute_dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let (a, c) = (indexed(mode_A, op_A)?, indexed(mode_C, op_C)?);
    let (fold, compute) =
        (Reduction::named(op_reduce).or_raise()?, dtype::argument(compute_dtype)?);
    let program = cached!(py, (a: Indexed, c: Indexed, fold: Reduction, compute: Option<DType>) => {
        Program::reduction(a, c, fold, compute).or_raise()
    });
    call::run(py, &program, &[alpha, A, beta, C], None)
}

/// `C = alpha * sum(op_A(A) * op_B(B)) + beta * op_C(C)`, over the labels that `C` lacks.
/// Returns `C`.
///
/// >>> ef.contraction(2, np.eye(2), "ij", np.array([3, 4]), "j", 1, np.ones(2), "i")
/// array([7., 9.])
#[pyfunction]
#[pyo3(signature = (
    alpha, A, mode_A, B, mode_B, beta, C, mode_C, *,
    op_A="identity", op_B="identity", op_C="identity", compute_dtype=None
))]
pub fn contraction<'py>(
    py: Python<'py>,
    alpha: Object<'py>,
    A: Object<'py>,
    mode_A: &Object<'py>,
    B: Object<'py>,
    mode_B: &Object<'py>,
    beta: Object<'py>,
    C: Object<'py>,
    mode_C: &Object<'py>,
    op_A: &str,
    op_B: &str,
    op_C: &str,
    compute_dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let (a, b, c) = (indexed(mode_A, op_A)?, indexed(mode_B, op_B)?, indexed(mode_C, op_C)?);
    let compute = dtype::argument(compute_dtype)?;
    let program = cached!(py, (a: Indexed, b: Indexed, c: Indexed, compute: Option<DType>) => {
        Program::contraction(a, b, c, compute).or_raise()
    });
    call::run(py, &program, &[alpha, A, B, beta, C], None)
}

/// A C-contiguous copy of `A` with its axes in the order `mode_out`, cast to `dtype`.
///
/// >>> ef.permute(np.zeros((2, 3, 4)), "hwc", "chw").shape
/// (4, 2, 3)
#[pyfunction]
#[pyo3(signature = (A, mode_A, mode_out, out=None, dtype=None))]
pub fn permute<'py>(
    A: Object<'py>,
    mode_A: &Object<'py>,
    mode_out: &Object<'py>,
    out: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let (from, to, dtype) = (labels(mode_A)?, labels(mode_out)?, dtype::argument(dtype)?);
    let program = cached!(A.py(), (from: Labels, to: Labels, dtype: Option<DType>) => {
        Program::permute(from, to, dtype).or_raise()
    });
    call::run(A.py(), &program, &[A], out)
}

/// Applies the two-operand op named `op`, with broadcasting. `params` are its parameters.
///
/// >>> ef.pairwise("axpy", np.arange(3), 1, 10)
/// array([ 1, 11, 21])
#[pyfunction]
#[pyo3(signature = (op, x, y, *params, out=None, dtype=None))]
pub fn pairwise<'py>(
    op: &str,
    x: Object<'py>,
    y: Object<'py>,
    params: &Bound<'py, PyTuple>,
    out: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let (op, count, dtype) = (self::op(op)?, params.len(), dtype::argument(dtype)?);
    let program = cached!(x.py(), (op: Op, count: usize, dtype: Option<DType>) => {
        Program::pairwise(op, count, dtype).or_raise()
    });
    let mut operands = Objects::new();
    [x, y].into_iter().for_each(|operand| operands.push(operand));
    call::push_items(&mut operands, params);
    call::run(params.py(), &program, &operands, out)
}

/// `dst[...] = src`, with broadcasting and any cast. Returns `dst`.
///
/// >>> ef.assign(np.empty(3, np.uint8), [-1.0, 2.5, 300.0])
/// array([  0,   2, 255], dtype=uint8)
#[pyfunction]
pub fn assign<'py>(dst: Object<'py>, src: Object<'py>) -> PyResult<Object<'py>> {
    call::run(dst.py(), &Program::assign().or_raise()?, &[dst, src], None)
}

/// `dst += src`. An axis of extent 1 broadcasts in `src`, and is summed over in `dst`.
/// Returns `dst`.
///
/// >>> ef.add_assign(np.zeros(2), np.array([[1, 2], [3, 4]]))
/// array([4., 6.])
#[pyfunction]
pub fn add_assign<'py>(dst: Object<'py>, src: Object<'py>) -> PyResult<Object<'py>> {
    call::run(dst.py(), &Program::add_assign().or_raise()?, &[dst, src], None)
}

/// `c = alpha*a*b + beta*c`. An axis of extent 1 broadcasts in `a` and `b`, and is summed over in
/// `c`. Returns `c`.
///
/// >>> ef.add_product(1, np.array([1, 2]), np.array([3, 4]), 0, np.empty(1))
/// array([11.])
#[pyfunction]
pub fn add_product<'py>(
    alpha: Object<'py>,
    a: Object<'py>,
    b: Object<'py>,
    beta: Object<'py>,
    c: Object<'py>,
) -> PyResult<Object<'py>> {
    call::run(c.py(), &Program::add_product().or_raise()?, &[alpha, a, b, beta, c], None)
}
