//! Writing expressions to tensors in place.

use super::operators::operate;
use super::{Expr, Expression, Translation, Value};
use crate::{Casting, Context, Labels, Operator, Result, Tensor, ViewMut};

/// A tensor to write to, whose axes may have labels. See [`Update::at_mut`].
#[derive(Debug)]
pub struct Target<'a> {
    view: ViewMut<'a>,
    labels: Option<Labels>,
}

macro_rules! in_place {
    ($($name:ident $operator:ident $symbol:literal,)*) => {$(
        #[doc = concat!("`self ", $symbol, " value`, where `value` broadcasts.")]
        fn $name<'v>(&mut self, value: impl Into<Expr<'v>>) -> Result<()> {
            self.update(|old| operate(Operator::$operator, old, value.into()))
        }
    )*};
}

/// In-place operations on tensors and mutable views. They are methods rather than operators so
/// that they can fail, in which case nothing is written.
///
/// ```
/// use einfuse::{DType, Expression, Tensor, Update};
///
/// let a = Tensor::from_vec(vec![1.0, 2.0, 3.0, 4.0], &[2, 2])?;
/// let mut c = Tensor::zeros(DType::F64, &[2, 2])?;
/// c.at_mut("ij").add_assign((a.at("ik") * a.at("kj")).sum("k"))?;
/// c.update(|c| c.clone().transpose() - c)?;
/// assert_eq!(c.to_vec::<f64>()?, [0.0, 5.0, -5.0, 0.0]);
/// # Ok::<(), einfuse::Error>(())
/// ```
pub trait Update {
    /// What is written to.
    fn target(&mut self) -> Target<'_>;

    /// Labels the axes, so that a labelled value can be written to them.
    fn at_mut(&mut self, labels: impl Into<Labels>) -> Target<'_> {
        Target { labels: Some(labels.into()), ..self.target() }
    }

    /// Writes `value`, broadcast and cast freely. It may be on another device.
    fn assign<'v>(&mut self, value: impl Into<Expr<'v>>) -> Result<()> {
        let Target { mut view, labels } = self.target();
        assign(&mut view, arranged(value.into(), labels))
    }

    /// Writes a function of the old value, cast `same_kind`, as if all of that were read first.
    fn update<'v>(&mut self, function: impl FnOnce(Expr<'v>) -> Expr<'v>) -> Result<()> {
        let Target { mut view, labels } = self.target();
        let old = labels.iter().cloned().fold(Expr(Value::Old), Expr::at);
        let value = arranged(function(old), labels);
        Translation::default()
            .add_update(&mut view, &value)?
            .run(&mut [], &Context::default())
            .map(drop)
    }

    in_place! {
        add_assign Add "+=",
        sub_assign Subtract "-=",
        mul_assign Multiply "*=",
        div_assign Divide "/=",
        rem_assign Remainder "%=",
    }
}

fn arranged(value: Expr, labels: Option<Labels>) -> Expr {
    labels.into_iter().fold(value, Expr::arrange)
}

fn assign(view: &mut ViewMut, value: Expr) -> Result<()> {
    let mut translation = Translation::default();
    translation.add_results(std::slice::from_ref(&value), Casting::Free)?;
    let context = &Context::default();
    if !translation.reads_beyond(view.device()) {
        return translation.run(std::slice::from_mut(view), context).map(drop);
    }
    match &value.0 {
        Value::Tensor(source) => view.transfer(&source.view(), context),
        Value::View(source) => view.transfer(source, context),
        _ => view.transfer(&translation.run(&mut [], context)?[0].view(), context),
    }
}

impl Update for Target<'_> {
    fn target(&mut self) -> Target<'_> {
        Target { view: self.view.view_mut(), labels: self.labels.clone() }
    }
}

impl Update for Tensor {
    fn target(&mut self) -> Target<'_> {
        Target { view: self.view_mut(), labels: None }
    }
}

impl Update for ViewMut<'_> {
    fn target(&mut self) -> Target<'_> {
        Target { view: self.view_mut(), labels: None }
    }

    // Through this view and not a shorter borrow, so that it counts as initialised afterwards.
    fn assign<'v>(&mut self, value: impl Into<Expr<'v>>) -> Result<()> {
        assign(self, value.into())
    }
}
