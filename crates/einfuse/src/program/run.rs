//! Runs programs on tensors and views, allocating their results.

use smallvec::SmallVec;

use super::call::Pointers;
use super::placement::Placement;
use super::{Arg, Call, Destination, Program};
use crate::error::bail;
use crate::tensor::Raw;
use crate::{Context, Element, LayoutRef, Result, Scalar, Tensor, View, ViewMut};

/// An operand of a [`Program`]. References to tensors, views and numbers convert to it, and
/// [`operands!`](crate::operands) converts a list of them.
#[derive(Debug)]
pub enum Operand<'a> {
    /// A tensor that is only read.
    View(View<'a>),
    /// A tensor that the program may update.
    Mut(ViewMut<'a>),
    /// A weak scalar.
    Scalar(Scalar),
}

macro_rules! operand_from {
    ($($from:ty: $value:ident => $operand:expr;)*) => {$(
        impl<'a> From<$from> for Operand<'a> {
            fn from($value: $from) -> Self {
                $operand
            }
        }
    )*};
}

operand_from! {
    View<'a>: view => Self::View(view);
    &View<'a>: view => Self::View(view.clone());
    &'a Tensor: tensor => Self::View(tensor.view());
    ViewMut<'a>: view => Self::Mut(view);
    &'a mut ViewMut<'_>: view => Self::Mut(view.view_mut());
    &'a mut Tensor: tensor => Self::Mut(tensor.view_mut());
    Scalar: scalar => Self::Scalar(scalar);
}

impl<T: Element> From<T> for Operand<'_> {
    fn from(value: T) -> Self {
        Self::Scalar(value.into())
    }
}

/// An array of [`Operand`]s: `operands![2.0, &a]` by position, `operands![x = 2.0, y = &a]` by name.
#[macro_export]
macro_rules! operands {
    ($($name:ident = $value:expr),* $(,)?) => {
        [$((stringify!($name), $crate::Operand::from($value))),*]
    };
    ($($value:expr),* $(,)?) => {
        [$($crate::Operand::from($value)),*]
    };
}

type Operands<'a> = SmallVec<[Operand<'a>; 4]>;
pub(crate) type Results = SmallVec<[Tensor; 1]>;

/// An [`Operand`] that is only borrowed for a call.
#[derive(Clone, Copy)]
pub(crate) enum Lent<'a> {
    Shared(&'a Raw),
    Exclusive(&'a Raw),
    Scalar(Scalar),
}

impl<'a> Lent<'a> {
    pub fn exclusive(view: &'a mut ViewMut) -> Result<Self> {
        view.expect_initialised().map(|()| Self::Exclusive(view.raw()))
    }

    #[inline]
    fn all(operands: &'a mut [Operand]) -> Result<SmallVec<[Self; 8]>> {
        let mut lent = SmallVec::new();
        for operand in operands {
            lent.push(match operand {
                Operand::View(view) => Self::Shared(view.raw()),
                Operand::Mut(view) => Self::exclusive(view)?,
                Operand::Scalar(scalar) => Self::Scalar(*scalar),
            });
        }
        Ok(lent)
    }
}

impl Program {
    /// Runs on `operands`, in the order of [`operands`](Self::operands), and returns the results
    /// that are not updated operands.
    ///
    /// ```
    /// use einfuse::{Program, Tensor, operands};
    ///
    /// let a = Tensor::from_vec(vec![1.0, 2.0, 3.0, 4.0], &[2, 2])?;
    /// let mut c = Tensor::from_vec(vec![10.0, 20.0], &[2])?;
    /// Program::add_assign()?.run(operands![&mut c, &a])?;
    /// assert_eq!(c.to_vec::<f64>()?, [14.0, 26.0]);
    /// # Ok::<(), einfuse::Error>(())
    /// ```
    pub fn run<'a>(&self, operands: impl IntoIterator<Item = Operand<'a>>) -> Result<Vec<Tensor>> {
        self.run_with(operands, &mut [], &Context::default())
    }

    /// As [`run`](Self::run). Unless `outs` is empty, it has a view for each result to go to.
    pub fn run_with<'a>(
        &self,
        operands: impl IntoIterator<Item = Operand<'a>>,
        outs: &mut [ViewMut],
        context: &Context,
    ) -> Result<Vec<Tensor>> {
        let mut operands: Operands = operands.into_iter().collect();
        if let ([Operand::Mut(target), source], []) = (&mut operands[..], &outs[..])
            && let Some(outcome) = self.assign_across(target, source, context)
        {
            return outcome.map(|()| Vec::new());
        }
        self.run_lent(&Lent::all(&mut operands)?, outs, context).map(Results::into_vec)
    }

    pub(crate) fn run_lent(
        &self,
        operands: &[Lent],
        outs: &mut [ViewMut],
        context: &Context,
    ) -> Result<Results> {
        let placement = self.place(operands, outs)?;
        let context = &placement.context(context)?;
        let call = self.call(operands, outs);
        let call = call.as_ref().map_err(Clone::clone)?;
        let mut pointers = Pointers::new();
        for (position, operand) in operands.iter().enumerate() {
            pointers.push(match operand {
                Lent::Shared(_) if self.updates(position) => {
                    let name = &self.operands()[position];
                    bail!(Value, "`{name}` is updated, so it needs a mutable tensor or view")
                }
                Lent::Shared(raw) | Lent::Exclusive(raw) => raw.start,
                Lent::Scalar(_) => std::ptr::null_mut(),
            });
        }
        let mut results = Results::new();
        for result in 0..self.result_count() {
            let out = outs.get_mut(result).map_or(std::ptr::null_mut(), ViewMut::as_mut_ptr);
            pointers.push(match call.destination(result) {
                Destination::New(layout) => {
                    // SAFETY: the layout is dense, and the tensor is returned only once written.
                    let mut tensor = unsafe { Tensor::uninit(layout, context.stream) }?;
                    let start = tensor.as_mut_ptr();
                    results.push(tensor);
                    start
                }
                Destination::Out | Destination::Operand(_) => out,
            });
        }
        // SAFETY: each view has the layout that was planned for, those that are written are
        // exclusive, and a run that succeeds has written every element of every result.
        unsafe {
            placement.in_order(context, || call.run(&pointers, context))?;
            outs.iter_mut().for_each(|out| out.assume_init());
        }
        Ok(results)
    }

    /// The passes, loop order, tiles, threads, back end and bytes moved of a run on `operands`.
    pub fn explain<'a>(&self, operands: impl IntoIterator<Item = Operand<'a>>) -> Result<String> {
        self.explain_lent(&Lent::all(&mut operands.into_iter().collect::<Operands>())?)
    }

    pub(crate) fn explain_lent(&self, operands: &[Lent]) -> Result<String> {
        let context = self.place(operands, &[])?.context(&Context::default())?;
        Ok(self.call(operands, &[])?.explain(&context))
    }

    #[inline]
    fn place(&self, operands: &[Lent], outs: &[ViewMut]) -> Result<Placement<'_>> {
        let mut placement = Placement::default();
        for (operand, name) in operands.iter().zip(self.operands()) {
            if let Lent::Shared(raw) | Lent::Exclusive(raw) = operand {
                placement.add(name, raw.stream)?;
            }
        }
        outs.iter().try_for_each(|out| placement.add("out", out.stream()))?;
        Ok(placement)
    }

    /// Runs the one program whose tensors may be on different devices, if this is it and they are.
    fn assign_across(
        &self,
        target: &mut ViewMut,
        source: &Operand,
        context: &Context,
    ) -> Option<Result<()>> {
        let source = match source {
            Operand::View(view) if view.device() != target.device() => Ok(view.clone()),
            Operand::Mut(view) if view.device() != target.device() => view.view(),
            _ => return None,
        };
        let transfer = || target.transfer(&source?, context);
        Self::assign().is_ok_and(|assign| assign == *self).then(transfer)
    }

    #[inline]
    fn call(&self, operands: &[Lent], outs: &[ViewMut]) -> Result<Call<'_>> {
        let (mut args, mut layouts) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 2]>::new());
        for operand in operands {
            args.push(match *operand {
                Lent::Shared(raw) | Lent::Exclusive(raw) => Arg::from(&raw.layout),
                Lent::Scalar(scalar) => Arg::Scalar(scalar),
            });
        }
        outs.iter().for_each(|out| layouts.push(Some(LayoutRef::from(out.layout()))));
        self.prepare(&args, &layouts)
    }
}

/// Parses text once, to run many times. It is [`Program::parse`].
pub fn compile(text: &str) -> Result<Program> {
    Program::parse(text)
}

/// Runs text that has one result. Operands that it does not name are ignored.
///
/// ```
/// use einfuse::{Tensor, evaluate, operands};
///
/// let x = Tensor::from_vec(vec![1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
/// let y = evaluate("y[j] = scale * sum[i](x[i,j]**2)", operands![x = &x, scale = 0.5])?;
/// assert_eq!(y.to_vec::<f32>()?, [5.0, 10.0]);
/// # Ok::<(), einfuse::Error>(())
/// ```
pub fn evaluate<'a, 'n>(
    text: &str,
    operands: impl IntoIterator<Item = (&'n str, Operand<'a>)>,
) -> Result<Tensor> {
    let (program, operands) = by_name(text, operands)?;
    if program.result_count() > 1 || (0..operands.len()).any(|operand| program.updates(operand)) {
        bail!(Value, "text with updates or several results needs `evaluate_all`");
    }
    Ok(program.run(operands)?.remove(0))
}

/// Runs text with any updates and results, and returns the results that are not updated operands.
///
/// ```
/// use einfuse::{Tensor, evaluate_all, operands};
///
/// let mut x = Tensor::from_vec(vec![1, 2, 3], &[3])?;
/// let results = evaluate_all("x *= 2; return min(x), max(x)", operands![x = &mut x])?;
/// assert_eq!((results[1].item::<i32>()?, x.to_vec::<i32>()?), (6, vec![2, 4, 6]));
/// # Ok::<(), einfuse::Error>(())
/// ```
pub fn evaluate_all<'a, 'n>(
    text: &str,
    operands: impl IntoIterator<Item = (&'n str, Operand<'a>)>,
) -> Result<Vec<Tensor>> {
    let (program, operands) = by_name(text, operands)?;
    program.run(operands)
}

fn by_name<'a, 'n>(
    text: &str,
    named: impl IntoIterator<Item = (&'n str, Operand<'a>)>,
) -> Result<(Program, Operands<'a>)> {
    let mut given: Vec<_> = named.into_iter().map(|(name, it)| (name, Some(it))).collect();
    given.sort_unstable_by_key(|it| it.0);
    if let Some(pair) = given.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        bail!(Value, "the operand `{}` is given twice", pair[0].0);
    }
    let find = |given: &[(&str, _)], name: &str| given.binary_search_by(|it| it.0.cmp(name)).ok();
    let program = Program::parse_among(text, |name| find(&given, name).is_some())?;
    let mut take = |name: &str| find(&given, name).and_then(|at| given[at].1.take());
    match program.operands().iter().map(|name| take(name)).collect() {
        Some(operands) => Ok((program, operands)),
        None => {
            let names: Vec<_> = given.iter().map(|it| it.0).collect();
            Err(Program::parse_with(text, &names)
                .expect_err("the text uses a name that is not given"))
        }
    }
}
