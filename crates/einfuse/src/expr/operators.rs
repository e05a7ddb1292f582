//! Rust's operators, between every pairing of tensors, views, expressions and numbers.

use std::ops;

use super::{Action, Args, Expr};
use crate::{Complex32, Complex64, Operator, Scalar, Tensor, View, bf16, f16};

pub(super) fn operate<'a>(operator: Operator, left: Expr<'a>, right: Expr<'a>) -> Expr<'a> {
    Expr::new(Action::Operator(operator), Args::Two([left, right]))
}

macro_rules! binary {
    ($($trait:ident $method:ident $operator:ident,)*) => {$(
        binary!(@tensors $trait $method $operator: Expr<'a>, &Expr<'a>, View<'a>, &View<'a>, &'a Tensor);
    )*};
    (@tensors $trait:ident $method:ident $operator:ident: $($tensor:ty),*) => {$(
        impl<'a, R: Into<Expr<'a>>> ops::$trait<R> for $tensor {
            type Output = Expr<'a>;

            fn $method(self, right: R) -> Expr<'a> {
                operate(Operator::$operator, self.into(), right.into())
            }
        }

        // With a second integer or float type here, `(5 - &x).abs()` would not infer its type.
        binary!(@numbers $trait $method $operator $tensor: bool, i64, f64, f16, bf16, Complex32, Complex64, Scalar);
    )*};
    (@numbers $trait:ident $method:ident $operator:ident $tensor:ty: $($number:ty),*) => {$(
        impl<'a> ops::$trait<$tensor> for $number {
            type Output = Expr<'a>;

            #[inline]
            fn $method(self, right: $tensor) -> Expr<'a> {
                operate(Operator::$operator, self.into(), right.into())
            }
        }
    )*};
}

binary! {
    Add add Add,
    Sub sub Subtract,
    Mul mul Multiply,
    Div div Divide,
    Rem rem Remainder,
    BitAnd bitand BitAnd,
    BitOr bitor BitOr,
    BitXor bitxor BitXor,
    Shl shl ShiftLeft,
    Shr shr ShiftRight,
}

macro_rules! unary {
    ($trait:ident $method:ident $operator:ident) => {
        unary!($trait $method $operator: Expr<'a>, &Expr<'a>, View<'a>, &View<'a>, &'a Tensor);
    };
    ($trait:ident $method:ident $operator:ident: $($tensor:ty),*) => {$(
        impl<'a> ops::$trait for $tensor {
            type Output = Expr<'a>;

            fn $method(self) -> Expr<'a> {
                Expr::from(self).then(Action::Operator(Operator::$operator))
            }
        }
    )*};
}

unary!(Neg neg Negative);
unary!(Not not Invert);
