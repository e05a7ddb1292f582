//! Python's binary operators.

// PyO3's own code for a reflected pair trips this lint when it comes from a macro.
#![allow(unsafe_op_in_unsafe_fn)]

use einfuse::DType;
use pyo3::basic::CompareOp;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};

use super::recipe::Recipe;
use super::record::find_trace;
use super::routes::apply;

use super::shortcuts::consult;
use super::{Deferred, hooks};
use crate::{Object, arguments};

/// `operands[0] <op> operands[1]`, where `$name` is the op's and `$function` is in `operator`.
macro_rules! operate {
    ($name:literal, $function:literal, $operands:expr, $out:expr) => {{
        static OPERATOR: PyOnceLock<Operator> = PyOnceLock::new();
        let operands: [Object; 2] = $operands;
        let py = operands[0].py();
        OPERATOR.get_or_try_init(py, || Operator::new(py, $name, $function))?.call(operands, $out)
    }};
}

struct Operator {
    recipe: Recipe,
    function: Py<PyAny>,
}

impl Operator {
    fn new(py: Python<'_>, name: &str, function: &str) -> PyResult<Self> {
        let function = py.import("operator")?.getattr(function)?.unbind();
        Ok(Self { recipe: Recipe::of_op(arguments::op(name)?)?, function })
    }

    #[inline(never)]
    fn call<'py>(&self, operands: [Object<'py>; 2], in_place: bool) -> PyResult<Object<'py>> {
        let (py, [left, _]) = (operands[0].py(), &operands);
        if let Some(trace) = find_trace(&operands) {
            if let Some(real) = trace.small.operands(&operands, in_place) {
                let result = self.function.bind(py).call1((&real[0], &real[1]))?;
                return Ok(if result.is(&real[0]) { left.clone() } else { result });
            }
            if let Some(result) = apply(trace, &self.recipe, &operands, in_place.then_some(left))? {
                return Ok(result);
            }
        }
        let (function, args) = (self.function.bind(py), PyTuple::new(py, &operands)?);
        consult((function, ""), &args, None, || {
            hooks(py)?.call_method1(
                intern!(py, "call"),
                (function, function, &args, PyDict::new(py), in_place),
            )
        })
    }
}

macro_rules! arithmetic {
    ($($plain:ident $reflected:ident $updating:ident: $name:literal $function:literal $in_place:literal;)*) => {$(
        #[pymethods]
        impl Deferred {
            fn $plain<'py>(slf: Bound<'py, Self>, other: Object<'py>) -> PyResult<Object<'py>> {
                operate!($name, $function, [slf.into_any(), other], false)
            }

            fn $reflected<'py>(slf: Bound<'py, Self>, other: Object<'py>) -> PyResult<Object<'py>> {
                operate!($name, $function, [other, slf.into_any()], false)
            }

            /// `protocols.py` makes it the in-place operator. PyO3's would drop a new result.
            fn $updating<'py>(slf: Bound<'py, Self>, other: Object<'py>) -> PyResult<Object<'py>> {
                operate!($name, $in_place, [slf.into_any(), other], true)
            }
        }
    )*};
}

arithmetic! {
    __add__ __radd__ _iadd: "add" "add" "iadd";
    __sub__ __rsub__ _isub: "subtract" "sub" "isub";
    __mul__ __rmul__ _imul: "multiply" "mul" "imul";
    __truediv__ __rtruediv__ _itruediv: "divide" "truediv" "itruediv";
    __floordiv__ __rfloordiv__ _ifloordiv: "floor_divide" "floordiv" "ifloordiv";
    __mod__ __rmod__ _imod: "remainder" "mod" "imod";
    __and__ __rand__ _iand: "bitwise_and" "and_" "iand";
    __or__ __ror__ _ior: "bitwise_or" "or_" "ior";
    __xor__ __rxor__ _ixor: "bitwise_xor" "xor" "ixor";
    __lshift__ __rlshift__ _ilshift: "left_shift" "lshift" "ilshift";
    __rshift__ __rrshift__ _irshift: "right_shift" "rshift" "irshift";
}

#[pymethods]
impl Deferred {
    fn __pow__<'py>(
        slf: Bound<'py, Self>,
        other: Object<'py>,
        modulus: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (py, this) = (slf.py(), slf.get());
        // NumPy takes `x**2` as `square`, which has another dtype for bools.
        if modulus.is_some() || !this.layout(py).is_ok_and(|it| it.dtype() != DType::Bool) {
            return hooks(py)?.call_method1("power", (slf, other, modulus));
        }
        operate!("power", "pow", [slf.into_any(), other], false)
    }

    fn __rpow__<'py>(
        slf: Bound<'py, Self>,
        other: Object<'py>,
        _modulus: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        operate!("power", "pow", [other, slf.into_any()], false)
    }

    fn __richcmp__<'py>(
        slf: Bound<'py, Self>,
        other: Object<'py>,
        comparison: CompareOp,
    ) -> PyResult<Object<'py>> {
        let operands = [slf.into_any(), other];
        match comparison {
            CompareOp::Lt => operate!("less", "lt", operands, false),
            CompareOp::Le => operate!("less_equal", "le", operands, false),
            CompareOp::Eq => operate!("equal", "eq", operands, false),
            CompareOp::Ne => operate!("not_equal", "ne", operands, false),
            CompareOp::Gt => operate!("greater", "gt", operands, false),
            CompareOp::Ge => operate!("greater_equal", "ge", operands, false),
        }
    }
}
