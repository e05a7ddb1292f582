//! Python's operators on tensors.

// PyO3's own code for a reflected pair trips this lint when it comes from a macro.
#![allow(unsafe_op_in_unsafe_fn)]

use einfuse::{Builder, Casting, Operator, Product, Program, Term};
use pyo3::basic::CompareOp;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use super::Tensor;
use crate::interop::hooks;
use crate::operand::Operand;
use crate::{Object, arguments, call};

/// The program that `$define` builds, which is built once for each place that asks.
macro_rules! once {
    ($py:expr, $define:expr) => {{
        static PROGRAM: PyOnceLock<Program> = PyOnceLock::new();
        PROGRAM.get_or_try_init($py, || arguments::program($define))?
    }};
}

/// How to make a term from the two operands.
trait Combine: FnOnce(&mut Builder, &[Term]) -> Term {}
impl<F: FnOnce(&mut Builder, &[Term]) -> Term> Combine for F {}

fn operator(operator: Operator) -> impl Combine {
    move |builder: &mut Builder, operands: &[Term]| builder.operator(operator, operands)
}

fn matmul(builder: &mut Builder, operands: &[Term]) -> Term {
    builder.product(Product::Matmul, operands, None)
}

fn unary(combine: impl Combine) -> impl FnOnce(&mut Builder) -> Term {
    |builder| {
        let operands = [builder.operand("x")];
        combine(builder, &operands)
    }
}

fn binary(combine: impl Combine) -> impl FnOnce(&mut Builder) -> Term {
    |builder| {
        let operands = [builder.operand("x1"), builder.operand("x2")];
        combine(builder, &operands)
    }
}

fn in_place(combine: impl Combine) -> impl FnOnce(&mut Builder) -> Term {
    |builder| {
        let value = binary(combine)(builder);
        builder.update("x1", value, Casting::SameKind)
    }
}

/// Gives `NotImplemented` for an object that is nothing like an array, so that it gets its turn.
fn run<'py>(program: &Program, left: Object<'py>, right: Object<'py>) -> PyResult<Object<'py>> {
    let (py, operands) = (left.py(), [left, right]);
    call::run(py, program, &operands, None).or_else(|error| {
        for operand in &operands {
            if let Operand::Foreign = Operand::read(operand)?
                && !hooks(py)?.call_method1("is_array_like", (operand,))?.is_truthy()?
            {
                return Ok(py.NotImplemented().into_bound(py));
            }
        }
        Err(error)
    })
}

macro_rules! arithmetic {
    ($($plain:ident $reflected:ident $in_place:ident $(($modulo:ident))?: $combine:expr;)*) => {$(
        #[pymethods]
        impl Tensor {
            fn $plain<'py>(
                slf: Bound<'py, Self>, other: Object<'py>, $($modulo: Option<Object<'py>>)?
            ) -> PyResult<Object<'py>> {
                $(refuse_modulo($modulo)?;)?
                run(once!(slf.py(), binary($combine)), slf.into_any(), other)
            }

            fn $reflected<'py>(
                slf: Bound<'py, Self>, other: Object<'py>, $($modulo: Option<Object<'py>>)?
            ) -> PyResult<Object<'py>> {
                $(refuse_modulo($modulo)?;)?
                run(once!(slf.py(), binary($combine)), other, slf.into_any())
            }

            fn $in_place<'py>(
                slf: Bound<'py, Self>, other: Object<'py>, $($modulo: Option<Object<'py>>)?
            ) -> PyResult<()> {
                $(refuse_modulo($modulo)?;)?
                let program = once!(slf.py(), in_place($combine));
                call::run(slf.py(), program, &[slf.into_any(), other], None).map(drop)
            }
        }
    )*};
}

fn refuse_modulo(modulo: Option<Object<'_>>) -> PyResult<()> {
    match modulo {
        Some(_) => crate::error::raise!(PyTypeError, "pow() of a tensor takes no modulus"),
        None => Ok(()),
    }
}

arithmetic! {
    __add__ __radd__ __iadd__: operator(Operator::Add);
    __sub__ __rsub__ __isub__: operator(Operator::Subtract);
    __mul__ __rmul__ __imul__: operator(Operator::Multiply);
    __truediv__ __rtruediv__ __itruediv__: operator(Operator::Divide);
    __floordiv__ __rfloordiv__ __ifloordiv__: operator(Operator::FloorDivide);
    __mod__ __rmod__ __imod__: operator(Operator::Remainder);
    __pow__ __rpow__ __ipow__ (modulo): operator(Operator::Power);
    __and__ __rand__ __iand__: operator(Operator::BitAnd);
    __or__ __ror__ __ior__: operator(Operator::BitOr);
    __xor__ __rxor__ __ixor__: operator(Operator::BitXor);
    __lshift__ __rlshift__ __ilshift__: operator(Operator::ShiftLeft);
    __rshift__ __rrshift__ __irshift__: operator(Operator::ShiftRight);
    __matmul__ __rmatmul__ __imatmul__: matmul;
}

#[pymethods]
impl Tensor {
    fn __richcmp__<'py>(
        slf: Bound<'py, Self>,
        other: Object<'py>,
        comparison: CompareOp,
    ) -> PyResult<Object<'py>> {
        let py = slf.py();
        let program = match comparison {
            CompareOp::Lt => once!(py, binary(operator(Operator::Less))),
            CompareOp::Le => once!(py, binary(operator(Operator::LessEqual))),
            CompareOp::Eq => once!(py, binary(operator(Operator::Equal))),
            CompareOp::Ne => once!(py, binary(operator(Operator::NotEqual))),
            CompareOp::Gt => once!(py, binary(operator(Operator::Greater))),
            CompareOp::Ge => once!(py, binary(operator(Operator::GreaterEqual))),
        };
        run(program, slf.into_any(), other)
    }

    fn __neg__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        Self::apply(slf, once!(slf.py(), unary(operator(Operator::Negative))))
    }

    fn __pos__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        Self::apply(slf, once!(slf.py(), unary(operator(Operator::Positive))))
    }

    fn __invert__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        Self::apply(slf, once!(slf.py(), unary(operator(Operator::Invert))))
    }
}
