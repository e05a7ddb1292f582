//! A program as it is bound to one signature: its slots, and its planned graph.

use std::sync::OnceLock;

use super::{Binder, Definition, Stages, Step, Term};
use crate::backend::Executable;
use crate::graph::Params;
use crate::program::call::Pointers;
use crate::tensor::overlap::Suspects;
use crate::{Arg, Context, DType, Destination, Layout, LayoutRef, Result, Scalar};

/// An operand or a result, as a binding knows it.
#[derive(Clone, Debug)]
pub(in crate::program) enum Slot {
    /// Memory that the caller has laid out.
    Given(Layout),
    /// The scalar at this position among the call's scalars, weak unless it has a dtype.
    Scalar(usize, Option<DType>),
    /// A result whose layout the planner picks.
    New(Option<Layout>),
    /// A result that is this operand.
    Operand(usize),
}

impl Slot {
    #[inline]
    pub fn layout(&self) -> Option<&Layout> {
        match self {
            Self::Given(layout) | Self::New(Some(layout)) => Some(layout),
            _ => None,
        }
    }
}

/// A planned graph.
pub(in crate::program) struct Stage {
    pub executable: Executable,
    /// The slot of each of the graph's buffers.
    pub slots: Vec<usize>,
}

impl Stage {
    /// Fills `params` for a call. False if its scalars are of a class that needs another graph.
    #[inline]
    pub fn parameters(&self, scalars: &[Scalar], params: &mut Params) -> Result<bool> {
        Ok(scalars.is_empty() || self.executable.graph().scalars.evaluate(scalars, params)?)
    }

    pub fn written(&self) -> impl Iterator<Item = usize> {
        let buffers = self.executable.graph().buffers().iter().zip(&self.slots);
        buffers.filter_map(|(buffer, &slot)| buffer.written.map(|_| slot))
    }

    /// # Safety
    /// As [`Call::run`](crate::Call::run), with a pointer for each slot.
    #[inline]
    pub unsafe fn run(
        &self,
        pointers: &[*mut u8],
        params: &Params,
        context: &Context,
    ) -> Result<()> {
        let mut buffers = Pointers::new();
        self.slots.iter().for_each(|&slot| buffers.push(pointers[slot]));
        // SAFETY: the caller's promise, and each buffer has the layout of its slot.
        unsafe { self.executable.run(&buffers, params, context) }
    }
}

/// A whole program as one graph, for one signature and class of scalars.
pub(in crate::program) struct Binding {
    /// The operands, and then the results.
    pub slots: Vec<Slot>,
    pub operand_count: usize,
    pub stage: Stage,
    /// Slots of which one is written before the other is used. The graph reads all memory first,
    /// so it is right only if they do not overlap.
    pub suspects: Suspects,
    /// What runs if they do.
    pub stages: OnceLock<Stages>,
}

impl Binding {
    pub fn new(definition: &Definition, args: &[Arg], outs: &[Option<LayoutRef>]) -> Result<Self> {
        let (mut slots, mut scalars) = (Vec::new(), Vec::new());
        for &arg in args {
            let mut scalar = |value, dtype| {
                scalars.push(value);
                Slot::Scalar(scalars.len() - 1, dtype)
            };
            slots.push(match arg {
                Arg::Tensor(layout) => Slot::Given(layout.to_layout()?),
                Arg::Scalar(value) => scalar(value, None),
                Arg::Typed(value, dtype) => scalar(value, Some(dtype)),
            });
        }
        // The steps that first and last write each slot, and that last use it.
        let mut writes = vec![None::<(usize, usize)>; args.len()];
        let mut last_use = vec![0; args.len()];
        for (at, step) in definition.steps.iter().enumerate() {
            match *step {
                Step::Operand(slot) => last_use[slot] = at,
                Step::Update(slot, ..) => {
                    writes[slot] = Some((writes[slot].map_or(at, |(first, _)| first), at));
                    last_use[slot] = at;
                }
                Step::Result(Term(value), _) => {
                    let out = outs.get(slots.len() - args.len()).copied().flatten();
                    slots.push(match (out, &definition.steps[value]) {
                        (Some(out), _) => Slot::Given(out.to_layout()?),
                        (None, &(Step::Operand(slot) | Step::Update(slot, ..)))
                            if writes[slot].is_some_and(|(_, last)| last <= value) =>
                        {
                            Slot::Operand(slot)
                        }
                        _ => Slot::New(None),
                    });
                    writes.push(Some((at, at)));
                    last_use.push(at);
                }
                _ => {}
            }
        }
        let suspects = Suspects::new(slots.iter().enumerate().map(|(at, slot)| match slot {
            Slot::Given(layout) => Some((layout, (writes[at].map(|it| it.0), last_use[at]))),
            _ => None,
        }));
        let mut binder = Binder::new(definition, &mut slots, &scalars);
        (0..definition.steps.len()).try_for_each(|at| binder.bind(at))?;
        let stage = binder.finish()?;
        Ok(Self { slots, operand_count: args.len(), stage, suspects, stages: OnceLock::new() })
    }

    #[inline]
    pub fn matches(&self, args: &[Arg], outs: &[Option<LayoutRef>]) -> bool {
        let (operands, results) = self.slots.split_at(self.operand_count);
        let same_operand = |pair: (&Arg, &Slot)| match pair {
            (Arg::Tensor(layout), Slot::Given(known)) => layout.matches(known),
            (Arg::Scalar(_), Slot::Scalar(_, known)) => known.is_none(),
            (Arg::Typed(_, dtype), Slot::Scalar(_, known)) => *known == Some(*dtype),
            _ => false,
        };
        let same_result = |(result, slot): (usize, &Slot)| match (outs.get(result), slot) {
            (Some(Some(out)), Slot::Given(known)) => out.matches(known),
            (Some(Some(_)), _) | (_, Slot::Given(_)) => false,
            _ => true,
        };
        args.len() == operands.len()
            && (outs.is_empty() || outs.len() == results.len())
            && args.iter().zip(operands).all(same_operand)
            && results.iter().enumerate().all(same_result)
    }

    #[inline]
    pub fn destination(&self, result: usize) -> Destination<'_> {
        match &self.slots[self.operand_count + result] {
            Slot::New(Some(layout)) => Destination::New(layout),
            Slot::Operand(operand) => Destination::Operand(*operand),
            _ => Destination::Out,
        }
    }
}
