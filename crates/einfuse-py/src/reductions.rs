//! The rows of the table of reductions as Python functions, such as `ef.sum`.

use einfuse::{Axes, ReduceOptions};
use pyo3::prelude::*;

use crate::cache::cached;
use crate::call::{self, Objects};
use crate::error::{OrRaise, raise};
use crate::interop::{dtype, numpy_options};
use crate::operand::Operand;
use crate::{Object, arguments, chunks};

/// A reduction over any set of axes.
#[pyclass(module = "einfuse", frozen, dict, weakref)]
pub struct Reduction(einfuse::Reduction);

#[pyfunction]
pub fn reduction_functions() -> Vec<Reduction> {
    einfuse::Reduction::all().map(Reduction).collect()
}

/// Cheap, as `all` stops at the first number.
fn has_slice_of_nans(x: &Object<'_>, axes: Axes) -> PyResult<bool> {
    let program = cached!(x.py(), (axes: Axes) => {
        let is_nan = arguments::op("isnan")?;
        let [all, any] = ["all", "any"].map(|name| einfuse::Reduction::named(name).or_raise());
        let (all, any) = (all?, any?);
        arguments::program(|builder| {
            let x = builder.operand("x");
            let nans = builder.apply(is_nan, &[x], None);
            let slices = builder.reduce(all, nans, ReduceOptions { axes, ..Default::default() });
            builder.reduce(any, slices, ReduceOptions::default())
        })
    });
    call::run(x.py(), &program, std::slice::from_ref(x), None)?.is_truthy()
}

#[pymethods]
impl Reduction {
    #[pyo3(signature = (
        x, /, axis=None, *, dtype=None, out=None, keepdims=false, correction=None, ddof=None,
        initial=None, r#where=None
    ))]
    #[allow(clippy::too_many_arguments)]
    fn __call__<'py>(
        &self,
        x: &Object<'py>,
        axis: Option<&Object<'py>>,
        dtype: Option<&Object<'py>>,
        out: Option<&Object<'py>>,
        keepdims: bool,
        correction: Option<&Object<'py>>,
        ddof: Option<&Object<'py>>,
        initial: Option<&Object<'py>>,
        r#where: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        if correction.is_some() && ddof.is_some() {
            raise!(PyValueError, "{}() takes `correction` or `ddof`, not both", self.name());
        }
        let ddof = correction.or(ddof);
        if initial.is_some() || r#where.is_some() {
            let args = (self.name(), x, axis, dtype, out, keepdims, ddof, initial, r#where);
            return numpy_options(x.py())?.call_method1("reduce", args);
        }
        let (axes, dtype) = (arguments::axes(axis)?, dtype::argument(dtype)?);
        let needs_number = self.name().starts_with("nanarg");
        let checks_later = needs_number
            && matches!(Operand::read(x)?, Operand::Foreign)
            && chunks::has_dask(x.py(), std::slice::from_ref(x))?;
        let refusal = || format!("{}: a slice of `x` has no element that is not NaN", self.name());
        if needs_number && !checks_later && has_slice_of_nans(x, axes.clone())? {
            raise!(PyValueError, "{}", refusal());
        }
        let (dtype, later_dtype) = if checks_later { (None, dtype) } else { (dtype, None) };
        let (fold, has_ddof) = (self.0, ddof.is_some());
        let options = ReduceOptions { axes, keep_dims: keepdims, dtype, ddof: None };
        let program = cached!(x.py(), (
            fold: einfuse::Reduction, options: ReduceOptions, has_ddof: bool
        ) => arguments::program(|builder| {
            let x = builder.operand("x");
            let ddof = has_ddof.then(|| builder.operand("ddof"));
            builder.reduce(fold, x, ReduceOptions { ddof, ..options })
        }));
        let mut operands = Objects::new();
        [x].into_iter().chain(ddof).for_each(|operand| operands.push(operand.clone()));
        let result = call::run(x.py(), &program, &operands, out)?;
        if checks_later {
            chunks::refuse_negative(&result, &refusal(), later_dtype)
        } else {
            Ok(result)
        }
    }

    #[getter(__name__)]
    fn name(&self) -> &'static str {
        self.0.name()
    }

    /// What it computes, in one line.
    #[getter]
    fn summary(&self) -> &'static str {
        self.0.doc()
    }

    /// Whether it has `correction` and `ddof`.
    #[getter]
    fn takes_ddof(&self) -> bool {
        self.0.takes_ddof()
    }

    fn __repr__(&self) -> String {
        format!("<function einfuse.{}>", self.name())
    }

    fn __reduce__(&self) -> &'static str {
        self.name()
    }
}
