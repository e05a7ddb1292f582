//! Arguments other than operands.

use einfuse::{Axes, Builder, Indexed, Labels, Op, Program, Term};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyString};

use crate::Object;
use crate::error::{OrRaise, raise};

/// One integer, or a sequence of them.
pub fn integers(object: &Object<'_>) -> PyResult<Vec<isize>> {
    let integer = |object: &Object<'_>| match object.is_instance_of::<PyBool>() {
        true => raise!(PyTypeError, "expected an integer, not {object}"),
        false => object.extract(),
    };
    if object.is_instance_of::<pyo3::types::PyInt>() {
        return Ok(vec![integer(object)?]);
    }
    match object.try_iter() {
        Ok(items) => items.map(|item| integer(&item?)).collect(),
        Err(_) => Ok(vec![integer(object)?]),
    }
}

/// `out=`, and how many other keywords there are. This is quicker than PyO3's own parser.
#[inline]
pub fn out<'py>(keywords: Option<&Bound<'py, PyDict>>) -> PyResult<(Option<Object<'py>>, usize)> {
    let Some(keywords) = keywords else { return Ok((None, 0)) };
    let out = keywords.get_item(intern!(keywords.py(), "out"))?;
    let others = keywords.len() - usize::from(out.is_some());
    Ok((out.filter(|out| !out.is_none()), others))
}

/// An `axis=` argument, for which `None` is every axis.
pub fn axes(axis: Option<&Object<'_>>) -> PyResult<Axes> {
    axis.map_or(Ok(Axes::All), |axis| integers(axis).map(Axes::Positions))
}

/// Modes: a string, or a sequence of strings or integers.
pub fn labels(modes: &Object<'_>) -> PyResult<Labels> {
    if let Ok(text) = modes.cast::<PyString>() {
        return Ok(text.to_str()?.into());
    }
    let label = |item: PyResult<Object>| {
        let item = item?;
        item.extract::<String>().or_else(|_| Ok(item.extract::<i64>()?.to_string()))
    };
    modes.try_iter()?.map(label).collect()
}

pub fn op(name: &str) -> PyResult<Op> {
    Op::named(name).or_raise()
}

pub fn indexed(modes: &Object<'_>, op_name: &str) -> PyResult<Indexed> {
    Ok(Indexed { labels: labels(modes)?, op: op(op_name)? })
}

/// The program whose one result is the term that `define` returns.
pub fn program(define: impl FnOnce(&mut Builder) -> Term) -> PyResult<Program> {
    let mut builder = Builder::new();
    let term = define(&mut builder);
    builder.result(term);
    builder.build().or_raise()
}
