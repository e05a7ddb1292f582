//! Expressions that Rust's operators and methods build.

mod methods;
mod node;
mod operators;
mod target;
mod translate;

use std::fmt;
use std::sync::Arc;

pub use methods::Expression;
use node::{Action, Args, Node};
pub use target::{Target, Update};
use translate::Translation;

use crate::program::Results;
use crate::tensor::transform_methods;
use crate::{Axes, Casting, Context, DType, Element, Error, ErrorKind, Index, Labels, Op};
use crate::{AxisOp, Transform, View, ViewMut};
use crate::{Product, ReduceOptions, Result, Scalar, Subscripts, Tensor};

/// A computation that has not run yet. [`eval`](Self::eval) fuses and runs it, and reports any
/// error in it. Most methods come from [`Expression`].
///
/// Numbers are weak: they take the dtype of the tensor that they meet, and a new value needs no new
/// plan. On the left of an operator an integer is an `i64` and a float an `f64`, so that literals
/// need no suffix; `Expr::from` takes the other types. On integers, `/` and `%` truncate as Rust's
/// do. A clone is cheap, and is computed once however often it is used.
///
/// ```
/// use einfuse::{Expression, Tensor};
///
/// let x = Tensor::from_vec(vec![1, 2, 3, 4, 5, 6], &[2, 3])?;
/// assert_eq!(((&x * 31 + 7) % 10).eval()?.to_vec::<i32>()?, [8, 9, 0, 1, 2, 3]);
///
/// let small = (5 - &x).gt(1).all([1]).keep_dims().eval()?;
/// assert_eq!((small.shape(), small.to_vec()?), (&[2, 1][..], vec![true, false]));
///
/// let gram = (x.at("ik") * x.at("jk")).sum("k").eval_as("ij")?;
/// assert_eq!(gram.to_vec::<i64>()?, [14, 32, 32, 77]);
/// # Ok::<(), einfuse::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "an expression does nothing until it is evaluated"]
pub struct Expr<'a>(Value<'a>);

#[derive(Clone)]
enum Value<'a> {
    Scalar(Scalar),
    Tensor(&'a Tensor),
    View(Arc<View<'a>>),
    /// The value that an update replaces.
    Old,
    Failed(Error),
    Node(Arc<Node<'a>>),
}

impl<'a> Expr<'a> {
    #[inline]
    fn new(action: Action, args: Args<'a>) -> Self {
        Self(Value::Node(Arc::new(Node::new(action, args))))
    }

    fn then(self, action: Action) -> Self {
        Self::new(action, Args::One(self))
    }

    pub(crate) fn failed(error: Error) -> Self {
        Self(Value::Failed(error))
    }

    /// The op with this name, on its operands and then its parameters.
    pub fn apply(op: &str, args: impl IntoIterator<Item = Self>) -> Self {
        match Op::named(op) {
            Ok(op) => Self::new(Action::Apply(op), args.into_iter().collect()),
            Err(error) => Self::failed(error),
        }
    }

    /// A sum of products, in the factors' common dtype.
    pub fn product(product: Product, factors: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::new(Action::Product(product), factors.into_iter().map(Into::into).collect())
    }

    /// A scan, gather or join. Without an axis, the values are flattened.
    pub fn along(
        op: AxisOp,
        values: impl IntoIterator<Item = impl Into<Self>>,
        axis: Option<isize>,
    ) -> Self {
        Self::new(Action::Along(op, axis), values.into_iter().map(Into::into).collect())
    }

    /// A view of the value. It is not computed where the view does not look.
    pub fn transform(self, transform: Transform) -> Self {
        self.then(Action::Transform(transform))
    }

    transform_methods!(Self);

    /// Stretches to `shape` by NumPy's rule.
    pub fn broadcast(self, shape: &[usize]) -> Self {
        self.transform(Transform::Broadcast(shape.into()))
    }

    /// Puts the axes of a labelled value in this order, and drops the labels.
    pub fn arrange(self, labels: impl Into<Labels>) -> Self {
        self.then(Action::Arrange(labels.into()))
    }

    /// Keeps the axes of the reduction before it, with extent 1.
    pub fn keep_dims(self) -> Self {
        self.amend("keep_dims", |options, _| options.keep_dims = true)
    }

    /// Sets the dtype that the reduction before it computes in.
    pub fn in_dtype(self, dtype: DType) -> Self {
        self.amend("in_dtype", |options, _| options.dtype = Some(dtype))
    }

    /// Sets what the variance before it subtracts from the count.
    pub fn ddof(self, ddof: impl Into<Scalar>) -> Self {
        self.amend("ddof", |_, args| *args = vec![args[0].clone(), ddof.into().into()])
    }

    fn amend(self, method: &str, change: impl FnOnce(&mut ReduceOptions, &mut Vec<Self>)) -> Self {
        if let Value::Node(node) = &self.0
            && let Action::Reduce(reduction, options) = &node.action
        {
            let (mut options, mut args) = (options.clone(), node.args().to_vec());
            change(&mut options, &mut args);
            return Self::new(Action::Reduce(*reduction, options), Args::Many(args));
        }
        Self::failed(Error::new(ErrorKind::Value, format!("`{method}` must follow a reduction")))
    }

    /// Computes the value. Its axes lie in memory in the order that its operands' do.
    pub fn eval(self) -> Result<Tensor> {
        self.eval_with(&Context::default())
    }

    /// Computes a labelled value, row-major in the order of `labels`.
    pub fn eval_as(self, labels: impl Into<Labels>) -> Result<Tensor> {
        self.arrange(labels).eval()
    }

    /// As [`eval`](Self::eval), with a choice of engine and threads.
    pub fn eval_with(self, context: &Context) -> Result<Tensor> {
        Ok(evaluate(std::slice::from_ref(&self), &mut [], context)?.pop().expect("one result"))
    }

    /// Computes the value into `out`, cast `same_kind`.
    pub fn eval_into(self, out: &mut ViewMut) -> Result<()> {
        eval_all_into(&[self], std::slice::from_mut(out), &Context::default())
    }

    /// The passes, loop order, tiles, threads, back end and bytes moved of an evaluation.
    pub fn explain(&self) -> Result<String> {
        Translation::default().add_results(std::slice::from_ref(self), Casting::SameKind)?.explain()
    }
}

fn evaluate(values: &[Expr], outs: &mut [ViewMut], context: &Context) -> Result<Results> {
    Translation::default().add_results(values, Casting::SameKind)?.run(outs, context)
}

/// Computes several values together, so that they share their reads and their common parts.
///
/// ```
/// use einfuse::{Expression, Tensor, eval_all};
///
/// let x = Tensor::from_vec(vec![3u8, 1, 2], &[3])?;
/// let [low, high] = eval_all([x.min(..), x.max(..)])?;
/// assert_eq!((low.item::<u8>()?, high.item::<u8>()?), (1, 3));
/// # Ok::<(), einfuse::Error>(())
/// ```
pub fn eval_all<const N: usize>(values: [Expr; N]) -> Result<[Tensor; N]> {
    let results = evaluate(&values, &mut [], &Context::default())?.into_vec();
    Ok(results.try_into().expect("a result for each value"))
}

/// Computes several values together, each into its view in `outs`, cast `same_kind`.
pub fn eval_all_into(values: &[Expr], outs: &mut [ViewMut], context: &Context) -> Result<()> {
    if values.len() != outs.len() {
        crate::error::bail!(Value, "{} values cannot go to {} views", values.len(), outs.len());
    }
    evaluate(values, outs, context).map(drop)
}

/// NumPy's `einsum`. Many operands are multiplied in pairs, in an order that suits their extents.
///
/// ```
/// let a = einfuse::Tensor::from_vec(vec![1, 2, 3, 4], &[2, 2])?;
/// assert_eq!(einfuse::einsum("ij,ji", [&a, &a]).eval()?.item::<i32>()?, 29);
/// # Ok::<(), einfuse::Error>(())
/// ```
pub fn einsum<'a>(
    subscripts: &str,
    operands: impl IntoIterator<Item = impl Into<Expr<'a>>>,
) -> Expr<'a> {
    match Subscripts::parse(subscripts) {
        Ok(subscripts) => Expr::product(Product::Einsum(subscripts), operands),
        Err(error) => Expr::failed(error),
    }
}

/// Joins values end to end along `axis`, in their common dtype. Each is computed in its place.
///
/// ```
/// use einfuse::{Tensor, concat};
///
/// let x = Tensor::from_vec(vec![1, 2], &[2])?;
/// assert_eq!(concat([-&x, &x * 10], 0).eval()?.to_vec::<i32>()?, [-1, -2, 10, 20]);
/// # Ok::<(), einfuse::Error>(())
/// ```
pub fn concat<'a>(values: impl IntoIterator<Item = impl Into<Expr<'a>>>, axis: isize) -> Expr<'a> {
    Expr::along(AxisOp::Concat, values, Some(axis))
}

/// Joins values of one shape along a new axis, which is `axis` of the result.
///
/// ```
/// let x = einfuse::Tensor::from_vec(vec![1, 2], &[2])?;
/// assert_eq!(einfuse::stack([&x, &x], -1).eval()?.to_vec::<i32>()?, [1, 1, 2, 2]);
/// # Ok::<(), einfuse::Error>(())
/// ```
pub fn stack<'a>(values: impl IntoIterator<Item = impl Into<Expr<'a>>>, axis: isize) -> Expr<'a> {
    Expr::along(AxisOp::Stack, values, Some(axis))
}

macro_rules! expr_from {
    ($($from:ty: $value:ident => $expr:expr;)*) => {$(
        impl<'a> From<$from> for Expr<'a> {
            #[inline]
            fn from($value: $from) -> Self {
                $expr
            }
        }
    )*};
}

expr_from! {
    View<'a>: view => Self(Value::View(Arc::new(view)));
    Scalar: scalar => Self(Value::Scalar(scalar));
    &View<'a>: view => view.clone().into();
    &'a Tensor: tensor => Self(Value::Tensor(tensor));
    &Expr<'a>: expr => expr.clone();
}

impl<T: Element> From<T> for Expr<'_> {
    fn from(value: T) -> Self {
        value.to_scalar().into()
    }
}

impl fmt::Debug for Expr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Expr").finish_non_exhaustive()
    }
}
