//! A program to record, and the layout of its results.

use std::borrow::Cow;
use std::rc::Rc;

use einfuse::{Arg, DType, Destination, Layout, Op, Program};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt};
use smallvec::SmallVec;

use super::array::shared;
use super::node::Input;
use crate::arguments;
use crate::error::OrRaise;
use crate::operand::Operand;

const FLOATS: [DType; 2] = [DType::F32, DType::F64];

pub struct Recipe {
    pub program: Cow<'static, Program>,
    rule: Rule,
}

/// How to find the layout of a result.
enum Rule {
    Bind,
    /// It is element-wise, and gives the dtype of its operands if that is in [`FLOATS`].
    KeepsFloats,
    /// The layouts of its operands are always the same.
    Known(Rc<Layout>),
}

// SAFETY: a recipe is touched only while the GIL is held, which the module requires.
unsafe impl Send for Recipe {}
// SAFETY: as above.
unsafe impl Sync for Recipe {}

impl Recipe {
    pub fn new(program: &Program) -> Self {
        Self { program: Cow::Owned(program.clone()), rule: Rule::Bind }
    }

    pub fn with_layout(program: &Program, layout: &Rc<Layout>) -> Self {
        Self { rule: Rule::Known(layout.clone()), ..Self::new(program) }
    }

    /// One op. Its program is never freed, so that nodes need not count their references to it.
    pub fn of_op(op: Op) -> PyResult<Self> {
        let program = arguments::program(|builder| {
            let args = ["x1", "x2", "x3"][..op.arity()].iter().map(|name| builder.operand(name));
            let args: Vec<_> = args.collect();
            builder.apply(op, &args, None)
        })?;
        // The dtype of a condition has no say.
        let mut keeps_floats = op.arity() <= 2;
        for dtype in FLOATS {
            let layout = Layout::contiguous(dtype, &[2]).or_raise()?;
            let call = program.prepare(&vec![Arg::from(&layout); op.arity()], &[]);
            keeps_floats &= call
                .is_ok_and(|it| matches!(it.destination(0), Destination::New(it) if *it == layout));
        }
        let rule = if keeps_floats { Rule::KeepsFloats } else { Rule::Bind };
        Ok(Self { program: Cow::Borrowed(Box::leak(Box::new(program))), rule })
    }

    /// `None` if the program does not take `inputs`, or this result has no elements.
    #[inline(always)]
    pub fn layout(&self, py: Python<'_>, inputs: &[Input], result: usize) -> Option<Rc<Layout>> {
        let known = match &self.rule {
            Rule::Bind => None,
            Rule::KeepsFloats => common_layout(py, inputs),
            Rule::Known(layout) => Some(layout),
        };
        known.cloned().or_else(|| self.bind(py, inputs, result))
    }

    fn bind(&self, py: Python<'_>, inputs: &[Input], result: usize) -> Option<Rc<Layout>> {
        let (mut args, is_op) =
            (SmallVec::<[Arg; 4]>::new(), matches!(self.program, Cow::Borrowed(_)));
        for input in inputs {
            args.push(match input {
                // An op leaves that to the table for `bfloat16`.
                Input::Node(node) if is_op && node.library.is_extended_by(node.layout.dtype()) => {
                    return None;
                }
                Input::Node(node) => Arg::from(&*node.layout),
                Input::Number(number) => match Operand::read(number.bind(py)).ok()? {
                    Operand::Scalar(value, None) => Arg::Scalar(value),
                    Operand::Scalar(value, Some(it)) if it != DType::BF16 => Arg::Typed(value, it),
                    _ => return None,
                },
            });
        }
        match self.program.prepare(&args, &[]).as_ref().ok()?.destination(result) {
            Destination::New(layout) if !layout.is_empty() => shared(py, layout.into()),
            _ => None,
        }
    }
}

/// The common case, in which the engine need not be asked: row-major floats that all have this one
/// layout, and Python's real numbers.
#[inline(always)]
fn common_layout<'a>(py: Python<'_>, inputs: &'a [Input]) -> Option<&'a Rc<Layout>> {
    let layout = &inputs.iter().find_map(Input::node)?.layout;
    let agrees = |input: &Input| match input {
        Input::Node(node) => node.layout == *layout,
        Input::Number(number) => {
            let number = number.bind(py);
            number.is_exact_instance_of::<PyFloat>()
                || (number.is_exact_instance_of::<PyInt>() && number.extract::<i64>().is_ok())
        }
    };
    let mut axes = layout.shape().iter().zip(layout.byte_strides()).rev();
    let follows = |bytes: usize, (n, &stride)| (stride == bytes as isize).then(|| bytes * n);
    let is_dense = axes.try_fold(layout.dtype().size(), follows).is_some();
    (is_dense && FLOATS.contains(&layout.dtype()) && inputs.iter().all(agrees)).then_some(layout)
}

/// The dense layout like `own` whose long axes are in this order, slowest first.
pub fn reordered(own: Rc<Layout>, order: &[usize]) -> Option<Rc<Layout>> {
    let (shape, mut step) = (own.shape(), own.dtype().size() as isize);
    let long = || (0..shape.len()).filter(|&axis| shape[axis] > 1);
    (long().count() == order.len() && long().all(|axis| order.contains(&axis))).then_some(())?;
    let mut strides = vec![own.len() as isize * step; shape.len()];
    for &axis in order.iter().rev() {
        strides[axis] = step;
        step *= shape[axis] as isize;
    }
    if long().all(|axis| strides[axis] == own.byte_strides()[axis]) {
        return Some(own);
    }
    Layout::new(own.dtype(), shape, &strides).ok().map(Rc::new)
}
