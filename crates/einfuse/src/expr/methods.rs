//! Element-wise functions, reductions and products, as methods.

use super::{Action, Expr};
use crate::{Axes, AxisOp, DType, Labels, Product, ReduceOptions, Reduction, Tensor, View};

/// A method for each op, with the arguments that follow `self`.
macro_rules! ops {
    ($($name:ident($($arg:ident),*))*) => {$(
        #[doc = concat!("The element-wise op `", stringify!($name), "`.")]
        fn $name(self $(, $arg: impl Into<Expr<'a>>)*) -> Expr<'a> {
            Expr::apply(stringify!($name), [self.into() $(, $arg.into())*])
        }
    )*};
}

macro_rules! reductions {
    ($($name:ident)*) => {$(
        #[doc = concat!("The reduction `", stringify!($name), "` over `axes`.")]
        fn $name(self, axes: impl Into<Axes>) -> Expr<'a> {
            self.reduce(stringify!($name), axes)
        }
    )*};
}

/// The methods of tensors, views and expressions, each of which builds an [`Expr`].
///
/// Ops have NumPy's names and meanings; [`Expr::apply`] takes any op by name. Reductions take
/// `..` for all axes, positions such as `[0, -1]`, or labels such as `"ij"`.
///
/// ```
/// use einfuse::{Expression, Tensor};
///
/// let x = Tensor::from_vec(vec![3.0, -4.0, 5.0, 12.0], &[2, 2])?;
/// assert_eq!(x.square().sum(1).sqrt().eval()?.to_vec::<f64>()?, [5.0, 13.0]);
/// assert_eq!(x.lt(0).select(0, &x).mean(..).eval()?.item::<f64>()?, 5.0);
/// # Ok::<(), einfuse::Error>(())
/// ```
pub trait Expression<'a>: Into<Expr<'a>> {
    /// Labels the axes. Labelled values are matched by label, and a repeat takes the diagonal.
    fn at(self, labels: impl Into<Labels>) -> Expr<'a> {
        self.into().then(Action::Label(labels.into()))
    }

    /// Converts to `dtype`. Floats saturate into integers.
    fn cast(self, dtype: DType) -> Expr<'a> {
        self.into().then(Action::Cast(dtype))
    }

    /// NumPy's `where`: `chosen` where this is true, else `otherwise`.
    fn select(self, chosen: impl Into<Expr<'a>>, otherwise: impl Into<Expr<'a>>) -> Expr<'a> {
        Expr::apply("where", [self.into(), chosen.into(), otherwise.into()])
    }

    ops! {
        eq(y) ne(y) lt(y) le(y) gt(y) ge(y) isclose(y) isnan() isinf() isfinite() signbit()
        logical_and(y) logical_or(y) logical_xor(y) logical_not() rotate_left(bits) rotate_right(bits)
        minimum(y) maximum(y) fmin(y) fmax(y) clip(min, max) nan_to_num()
        abs() sign() copysign(y) square() reciprocal() pow(y) true_divide(y) floor_divide(y) remainder(y)
        floor() ceil() trunc() rint() real() imag() conj() angle()
        sqrt() rsqrt() cbrt() hypot(y) exp() exp2() expm1() log() log2() log10() log1p() logaddexp(y)
        sin() cos() tan() asin() acos() atan() atan2(x) sinh() cosh() tanh() asinh() acosh() atanh()
        erf() erfc() relu() sigmoid() softplus() softsign() swish() mish()
    }

    /// The reduction with this name.
    fn reduce(self, reduction: &str, axes: impl Into<Axes>) -> Expr<'a> {
        let options = ReduceOptions { axes: axes.into(), ..Default::default() };
        match Reduction::named(reduction) {
            Ok(reduction) => self.into().then(Action::Reduce(reduction, options)),
            Err(error) => Expr::failed(error),
        }
    }

    reductions! {
        sum prod min max all any mean var std argmin argmax count_nonzero logsumexp
        nansum nanprod nanmin nanmax nanargmin nanargmax nanmean nanvar nanstd
    }

    /// The running sum along `axis`. Bools and integers widen to 64 bits.
    ///
    /// ```
    /// use einfuse::{Expression, Tensor};
    ///
    /// let x = Tensor::from_vec(vec![1u8, 2, 3, 4], &[2, 2])?;
    /// assert_eq!(x.cumulative_sum(1).eval()?.to_vec::<u64>()?, [1, 3, 3, 7]);
    /// # Ok::<(), einfuse::Error>(())
    /// ```
    fn cumulative_sum(self, axis: isize) -> Expr<'a> {
        Expr::along(AxisOp::CumulativeSum(Default::default()), [self], Some(axis))
    }

    /// The running product along `axis`. Bools and integers widen to 64 bits.
    fn cumulative_prod(self, axis: isize) -> Expr<'a> {
        Expr::along(AxisOp::CumulativeProd(Default::default()), [self], Some(axis))
    }

    /// The slices at `indices` along `axis`. A negative index counts from the end, and one out of
    /// bounds is an error.
    ///
    /// ```
    /// use einfuse::{Expression, Tensor};
    ///
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4, 5, 6], &[3, 2])?;
    /// let rows = Tensor::from_vec(vec![-1, 0], &[2])?;
    /// assert_eq!(x.take(&rows, 0).eval()?.to_vec::<i32>()?, [5, 6, 1, 2]);
    /// # Ok::<(), einfuse::Error>(())
    /// ```
    fn take(self, indices: impl Into<Expr<'a>>, axis: isize) -> Expr<'a> {
        Expr::along(AxisOp::Take, [self.into(), indices.into()], Some(axis))
    }

    /// For each line along `axis`, the elements at the same line of `indices`.
    fn take_along_axis(self, indices: impl Into<Expr<'a>>, axis: isize) -> Expr<'a> {
        Expr::along(AxisOp::TakeAlongAxis, [self.into(), indices.into()], Some(axis))
    }

    /// NumPy's `matmul`: stacks of matrices, or vectors.
    fn matmul(self, other: impl Into<Expr<'a>>) -> Expr<'a> {
        Expr::product(Product::Matmul, [self.into(), other.into()])
    }

    /// The sum over the last axis of this, conjugated, times `other`.
    fn vecdot(self, other: impl Into<Expr<'a>>) -> Expr<'a> {
        Expr::product(Product::Vecdot { axis: -1 }, [self.into(), other.into()])
    }

    /// The product with `other`, summed over `axes` of this and `other_axes` of that, in pairs.
    fn tensordot(
        self,
        other: impl Into<Expr<'a>>,
        axes: &[isize],
        other_axes: &[isize],
    ) -> Expr<'a> {
        Expr::product(
            Product::Tensordot(axes.into(), other_axes.into()),
            [self.into(), other.into()],
        )
    }
}

impl<'a> Expression<'a> for Expr<'a> {}
impl<'a> Expression<'a> for &Expr<'a> {}
impl<'a> Expression<'a> for &View<'a> {}
impl<'a> Expression<'a> for &'a Tensor {}
