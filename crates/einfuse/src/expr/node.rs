//! The inner nodes of an expression.

use super::{Expr, Value};
use crate::{AxisOp, Builder, DType, Labels, Op, Operator, Product, ReduceOptions, Reduction};
use crate::{Term, Transform};

/// A tree up to this high is dropped by recursion.
const SHALLOW: usize = 32;

/// What a node does with its arguments.
#[derive(Hash)]
pub(super) enum Action {
    Operator(Operator),
    Apply(Op),
    Cast(DType),
    Label(Labels),
    Arrange(Labels),
    Transform(Transform),
    /// Of the first argument. A second is its `ddof`.
    Reduce(Reduction, ReduceOptions),
    Product(Product),
    Along(AxisOp, Option<isize>),
}

impl Action {
    pub fn emit(&self, builder: &mut Builder, args: &[Term]) -> Term {
        match *self {
            Self::Operator(operator) => builder.rust_operator(operator, args),
            Self::Apply(op) => builder.apply(op, args, None),
            Self::Cast(dtype) => builder.cast(args[0], dtype),
            Self::Label(ref labels) => builder.label(args[0], labels.clone()),
            Self::Arrange(ref labels) => builder.arrange(args[0], labels.clone()),
            Self::Transform(ref transform) => builder.transform(args[0], transform.clone()),
            Self::Reduce(reduction, ref options) => {
                let options = ReduceOptions { ddof: args.get(1).copied(), ..options.clone() };
                builder.reduce(reduction, args[0], options)
            }
            Self::Product(ref product) => builder.product(product.clone(), args, None),
            Self::Along(op, axis) => builder.along(op, args, axis),
        }
    }
}

/// Not a `SmallVec`, which would make an expression invariant in its lifetime.
pub(super) enum Args<'a> {
    One(Expr<'a>),
    Two([Expr<'a>; 2]),
    Many(Vec<Expr<'a>>),
}

impl<'a> FromIterator<Expr<'a>> for Args<'a> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Expr<'a>>>(args: I) -> Self {
        let mut args = args.into_iter().fuse();
        match [args.next(), args.next(), args.next()] {
            [Some(first), None, _] => Self::One(first),
            [Some(first), Some(second), None] => Self::Two([first, second]),
            first => Self::Many(first.into_iter().flatten().chain(args).collect()),
        }
    }
}

pub(super) struct Node<'a> {
    pub action: Action,
    args: Args<'a>,
    height: usize,
}

impl<'a> Node<'a> {
    #[inline]
    pub fn new(action: Action, args: Args<'a>) -> Self {
        let mut node = Self { action, args, height: 0 };
        let height = |arg: &Expr| if let Value::Node(node) = &arg.0 { node.height + 1 } else { 0 };
        node.height = node.args().iter().map(height).fold(0, usize::max);
        node
    }

    #[inline]
    pub fn args(&self) -> &[Expr<'a>] {
        match &self.args {
            Args::One(only) => std::slice::from_ref(only),
            Args::Two(both) => both,
            Args::Many(all) => all,
        }
    }

    fn give_up_args(&mut self, pending: &mut Vec<Expr<'a>>) {
        pending.extend_from_slice(self.args());
        (self.args, self.height) = (Args::Many(Vec::new()), 0);
    }

    /// A loop, because recursion would overflow the stack on a long chain.
    #[cold]
    fn dismantle(&mut self) {
        let mut pending = Vec::new();
        self.give_up_args(&mut pending);
        while let Some(Expr(arg)) = pending.pop() {
            if let Value::Node(node) = arg
                && let Some(mut node) = std::sync::Arc::into_inner(node)
            {
                node.give_up_args(&mut pending);
            }
        }
    }
}

impl Drop for Node<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.height > SHALLOW {
            self.dismantle();
        }
    }
}
