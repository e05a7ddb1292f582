//! The rows of the op table as Python functions, such as `ef.add`.

use einfuse::{DType, Op, Program};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};

use crate::cache::cached;
use crate::call::{self, Objects};
use crate::error::raise;
use crate::fuse::Deferred;
use crate::interop::{dtype, hooks};
use crate::operand::Operand;
use crate::{Object, arguments};

/// An element-wise function.
#[pyclass(module = "einfuse", frozen, dict, weakref)]
pub struct Elementwise {
    op: Op,
    /// For calls without parameters or `dtype=`.
    plain: PyOnceLock<Program>,
}

#[pyfunction]
pub fn elementwise_functions() -> Vec<Elementwise> {
    Op::all().map(|op| Elementwise { op, plain: PyOnceLock::new() }).collect()
}

impl Elementwise {
    /// `given` says which of the parameters the call has. The result is then cast to `cast`.
    fn program(
        op: Op,
        given: &[bool],
        dtype: Option<DType>,
        cast: Option<DType>,
    ) -> PyResult<Program> {
        arguments::program(|builder| {
            let operands = operand_names(op).iter().map(|&name| Some(name));
            let parameters = op.parameters().into_iter().zip(given);
            let names = operands.chain(parameters.map(|(name, given)| given.then_some(name)));
            let args: Vec<_> = names.map(|name| name.map(|name| builder.operand(name))).collect();
            let result = builder.apply_with(op, &args, dtype);
            cast.map_or(result, |dtype| builder.cast(result, dtype))
        })
    }

    /// The value of each parameter, from the arguments that follow the operands.
    fn bind_parameters<'py>(
        &self,
        positional: Objects<'py>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Vec<Option<Object<'py>>>> {
        let (function, names) = (self.op.name(), self.op.parameters());
        let mut values: Vec<_> = positional.into_iter().map(Some).collect();
        values.resize(names.len(), None);
        for (keyword, value) in keywords.into_iter().flatten() {
            let keyword: &str = keyword.extract()?;
            if matches!(keyword, "out" | "dtype") {
                continue;
            }
            let Some(position) = names.iter().position(|&name| name == keyword) else {
                raise!(PyTypeError, "{function}() got an unexpected keyword argument '{keyword}'");
            };
            if values[position].replace(value).is_some() {
                raise!(PyTypeError, "{function}() got multiple values for argument '{keyword}'");
            }
        }
        Ok(values.into_iter().map(|value| value.filter(|value| !value.is_none())).collect())
    }
}

fn operand_names(op: Op) -> &'static [&'static str] {
    match op.arity() {
        1 => &["x"],
        3 if op.name() == "where" => &["condition", "x1", "x2"],
        arity => &["x1", "x2", "x3", "x4"][..arity],
    }
}

/// The array API's `clip` keeps the dtype of `x`, unless a bound is of a higher kind.
fn clipped_dtype(operands: &[Object<'_>]) -> PyResult<Option<DType>> {
    let dtypes =
        operands.iter().map(|x| match (x.cast_exact::<Deferred>(), Operand::read(x)?.dtype()) {
            (Ok(deferred), _) => Ok(Some(deferred.get().layout(x.py())?.dtype())),
            (_, None) => {
                let x = hooks(x.py())?.call_method1("stand_in", (x,))?;
                Ok(Operand::read(&call::adopt(&x, false)?)?.dtype())
            }
            (_, dtype) => Ok(dtype),
        });
    let dtypes = dtypes.collect::<PyResult<Vec<_>>>()?;
    Ok(dtypes[0].filter(|&own| {
        let fits =
            |bound: &DType| bound.kind() <= own.kind() || bound.is_integer() && own.is_integer();
        dtypes.iter().flatten().all(fits)
    }))
}

#[pymethods]
impl Elementwise {
    #[pyo3(signature = (*args, **keywords))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (py, arity) = (args.py(), self.op.arity());
        let mut operands = Objects::new();
        call::push_items(&mut operands, args);
        let (out, others) = arguments::out(keywords)?;
        let out = out.as_ref();
        if operands.len() == arity && others == 0 {
            let program =
                self.plain.get_or_try_init(py, || Self::program(self.op, &[], None, None))?;
            return call::run(py, program, &operands, out);
        }
        let names = [self.operands(), &self.op.parameters()].concat();
        if !(arity..=names.len()).contains(&operands.len()) {
            let (function, names, count) = (self.op.name(), names.join(", "), operands.len());
            raise!(PyTypeError, "{function}({names}) got {count} positional arguments");
        }
        let values = self.bind_parameters(operands.drain(arity..).collect(), keywords)?;
        let given: Vec<_> = values.iter().map(Option::is_some).collect();
        operands.extend(values.into_iter().flatten());
        let dtype = keywords.map(|it| it.get_item(intern!(py, "dtype"))).transpose()?.flatten();
        let (op, dtype) = (self.op, dtype::argument(dtype.as_ref())?);
        let clips = dtype.is_none() && self.name() == "clip";
        let cast = if clips { clipped_dtype(&operands)? } else { None };
        let program = cached!(py, (
            op: Op, given: Vec<bool>, dtype: Option<DType>, cast: Option<DType>
        ) => Self::program(op, &given, dtype, cast));
        call::run(py, &program, &operands, out)
    }

    #[getter(__name__)]
    fn name(&self) -> &'static str {
        self.op.name()
    }

    /// Its other spellings.
    #[getter]
    fn aliases(&self) -> &'static [&'static str] {
        self.op.aliases()
    }

    /// What it computes, in one line.
    #[getter]
    fn summary(&self) -> &'static str {
        self.op.doc()
    }

    /// The names of its operands, as the array API standard has them.
    #[getter]
    fn operands(&self) -> &'static [&'static str] {
        operand_names(self.op)
    }

    /// The names of the parameters that follow the operands.
    #[getter]
    fn parameters(&self) -> Vec<&'static str> {
        self.op.parameters()
    }

    fn __repr__(&self) -> String {
        format!("<function einfuse.{}>", self.name())
    }

    fn __reduce__(&self) -> &'static str {
        self.name()
    }
}
