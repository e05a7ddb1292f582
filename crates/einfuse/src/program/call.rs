//! One call of a program: finding its plan, and running that on raw memory.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Program;
use super::bind::Binding;
use crate::error::bail;
use crate::graph::Params;

use crate::{Context, DType, Layout, LayoutRef, Result, Scalar};

/// What a plan knows of an operand.
#[derive(Clone, Copy, Debug)]
pub enum Arg<'a> {
    /// A tensor with this layout.
    Tensor(LayoutRef<'a>),
    /// A weak scalar, which takes the dtype of the tensor that it meets.
    Scalar(Scalar),
    /// A scalar with a dtype of its own, like NumPy's.
    Typed(Scalar, DType),
}

impl<'a> From<&'a Layout> for Arg<'a> {
    fn from(layout: &'a Layout) -> Self {
        Self::Tensor(layout.into())
    }
}

/// Where a result goes.
#[derive(Clone, Copy, Debug)]
pub enum Destination<'a> {
    /// To memory that the caller allocates. The layout is dense, with positive strides.
    New(&'a Layout),
    /// To the `out` that the caller gave.
    Out,
    /// Nowhere: it is the updated operand at this position.
    Operand(usize),
}

pub(super) type Scalars = SmallVec<[Scalar; 4]>;
pub(super) type Pointers = SmallVec<[*mut u8; 12]>;

/// A program that is ready to run with given layouts and scalars. See [`Program::prepare`].
///
/// ```
/// use einfuse::{Context, DType, Layout, Program};
///
/// let program = Program::parse("x * x")?;
/// let layout = Layout::contiguous(DType::I32, &[3])?;
/// let call = program.prepare(&[(&layout).into()], &[Some((&layout).into())])?;
/// let mut data = [1, 2, 3];
/// let pointer = data.as_mut_ptr().cast();
/// // SAFETY: both pointers are to three `i32`, which nothing else uses meanwhile.
/// unsafe { call.run(&[pointer, pointer], &Context::default()) }?;
/// assert_eq!(data, [1, 4, 9]);
/// # Ok::<(), einfuse::Error>(())
/// ```
pub struct Call<'p> {
    pub(super) program: &'p Program,
    pub(super) binding: Arc<Binding>,
    pub(super) scalars: Scalars,
    pub(super) params: Params,
}

impl Program {
    /// Finds or makes the plan for `args`, one for each operand. `outs` is empty, or has for each
    /// result the layout of its `out`, if any. A known plan is found without allocating.
    #[inline]
    pub fn prepare(&self, args: &[Arg], outs: &[Option<LayoutRef>]) -> Result<Call<'_>> {
        let (mut scalars, mut params) = (Scalars::new(), Params::new());
        for arg in args {
            if let Arg::Scalar(value) | Arg::Typed(value, _) = arg {
                scalars.push(*value);
            }
        }
        let fits = |binding: &Binding| {
            Ok(binding.matches(args, outs) && binding.stage.parameters(&scalars, &mut params)?)
        };
        let binding = match self.0.bindings.find(fits)? {
            Some(binding) => binding,
            None => self.bind(args, outs, &scalars, &mut params)?,
        };
        Ok(Call { program: self, binding, scalars, params })
    }

    #[cold]
    fn bind(
        &self,
        args: &[Arg],
        outs: &[Option<LayoutRef>],
        scalars: &[Scalar],
        params: &mut Params,
    ) -> Result<Arc<Binding>> {
        let (names, results) = (self.operands(), self.result_count());
        if args.len() != names.len() {
            bail!(
                Type,
                "expected {} operands ({}), not {}",
                names.len(),
                names.join(", "),
                args.len()
            );
        }
        if !outs.is_empty() && outs.len() != results {
            bail!(Value, "`out` has {} tensors for {results} results", outs.len());
        }
        let binding = Arc::new(Binding::new(&self.0.definition, args, outs)?);
        binding.stage.parameters(scalars, params)?;
        self.0.bindings.insert(binding.clone());
        Ok(binding)
    }
}

impl<'p> Call<'p> {
    /// A call of a known binding, unless `scalars` are of a class that needs another.
    pub(super) fn of(
        program: &'p Program,
        binding: &Arc<Binding>,
        scalars: &[Scalar],
    ) -> Result<Option<Self>> {
        let mut params = Params::new();
        let fits = binding.stage.parameters(scalars, &mut params)?;
        Ok(fits.then(|| Self {
            program,
            binding: binding.clone(),
            scalars: scalars.into(),
            params,
        }))
    }

    /// Where the result at this position goes.
    ///
    /// # Panics
    /// If the program has no such result.
    #[inline]
    pub fn destination(&self, result: usize) -> Destination<'_> {
        self.binding.destination(result)
    }

    /// The graph of a call whose operands do not overlap, the slot of each buffer, and its scalars.
    #[cfg(test)]
    pub(crate) fn parts(&self) -> (&crate::backend::Executable, &[usize], &Params) {
        (&self.binding.stage.executable, &self.binding.stage.slots, &self.params)
    }

    /// Whether a run is over within a few microseconds, on the calling thread.
    #[inline]
    pub fn is_brief(&self) -> bool {
        self.binding.stage.executable.is_brief()
    }

    /// The passes, loop order, tiles, threads, back end and bytes moved.
    pub fn explain(&self, context: &Context) -> String {
        self.binding.stage.executable.explain(context)
    }

    /// Runs the call. `pointers` has the first element of each operand and then of each result.
    /// Those of scalars, and of results that are operands, are ignored. Tensors may overlap.
    /// They are on the device of the context's stream if it has one, and this only queues the run.
    ///
    /// # Safety
    /// Each pointer is valid for its layout, and nothing else writes through it during the run.
    /// Those of results and updated operands are writable, and nothing else reads through them.
    #[inline]
    pub unsafe fn run(&self, pointers: &[*mut u8], context: &Context) -> Result<()> {
        let Binding { slots, stage, suspects, .. } = &*self.binding;
        if pointers.len() != slots.len() {
            bail!(Value, "expected {} pointers, not {}", slots.len(), pointers.len());
        }
        if context.needs_mirror() {
            // SAFETY: the caller's promise.
            return unsafe { self.run_mirrored(pointers, context) };
        }
        let layout = |slot: usize| slots[slot].layout().expect("a suspect is a tensor");
        // SAFETY: the caller's promise.
        unsafe {
            match suspects.collide(pointers, layout, |_, _| true) {
                true => self.run_in_stages(pointers, context),
                false => stage.run(pointers, &self.params, context),
            }
        }
    }

    /// Whether the pointer at this position is a result's or an updated operand's.
    pub(super) fn writes(&self, slot: usize) -> bool {
        slot >= self.binding.operand_count || self.program.updates(slot)
    }
}
