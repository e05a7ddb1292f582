//! Scans, gathers and joins. Their public signatures are in `einfuse._array_api`.

use einfuse::{AxisOp, ScanOptions};
use pyo3::prelude::*;

use crate::cache::cached;
use crate::interop::{dtype, hooks};
use crate::operand::Operand;
use crate::{Object, arguments, call};

/// `name` gives the name of the operand at a position.
fn run<'py, Name: AsRef<str>>(
    py: Python<'py>,
    op: AxisOp,
    operands: &[Object<'py>],
    name: impl Fn(usize) -> Name,
    axis: Option<isize>,
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let count = operands.len();
    let program = cached!(py, (op: AxisOp, count: usize, axis: Option<isize>) => {
        arguments::program(|builder| {
            let args: Vec<_> = (0..count).map(|at| builder.operand(name(at).as_ref())).collect();
            builder.along(op, &args, axis)
        })
    });
    call::run(py, &program, operands, out)
}

/// Drops the labels of operands whose elements are about to move.
fn unlabel(operands: &mut [Object<'_>]) -> PyResult<()> {
    for operand in operands {
        if let Operand::Foreign = Operand::read(operand)? {
            *operand = hooks(operand.py())?.call_method1("unlabelled", (&*operand,))?;
        }
    }
    Ok(())
}

#[pyfunction]
pub fn scan<'py>(
    multiplies: bool,
    x: Object<'py>,
    axis: Option<isize>,
    dtype: Option<&Object<'py>>,
    include_initial: bool,
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let op = if multiplies { AxisOp::CumulativeProd } else { AxisOp::CumulativeSum };
    let options = ScanOptions { dtype: dtype::argument(dtype)?, include_initial };
    run(x.py(), op(options), &[x], |_| "x", axis, out)
}

#[pyfunction]
pub fn gather<'py>(
    paired: bool,
    x: Object<'py>,
    indices: Object<'py>,
    axis: Option<isize>,
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let op = if paired { AxisOp::TakeAlongAxis } else { AxisOp::Take };
    let (py, mut operands) = (x.py(), [x, indices]);
    unlabel(&mut operands)?;
    run(py, op, &operands, |at| ["x", "indices"][at], axis, out)
}

#[pyfunction]
pub fn join<'py>(
    py: Python<'py>,
    stacked: bool,
    arrays: &Object<'py>,
    axis: Option<isize>,
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let op = if stacked { AxisOp::Stack } else { AxisOp::Concat };
    let mut arrays = arrays.try_iter()?.collect::<PyResult<call::Objects>>()?;
    unlabel(&mut arrays)?;
    run(py, op, &arrays, |at| format!("arrays[{at}]"), axis, out)
}
