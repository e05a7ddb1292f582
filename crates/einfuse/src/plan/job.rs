//! One pass over memory: a tree of loops that hold values, folds and stores.

use smallvec::SmallVec;

use crate::graph::Fold;
use crate::ops::CoreOp;
use crate::tensor::Bits;
use crate::{DType, Layout, Result};

/// One index of a job. Its extent is at least 2.
pub(crate) type Mode = usize;
pub(crate) type LoopId = usize;
pub(crate) type OperandId = usize;
pub(crate) type ValueId = usize;

/// The loop whose iterations are independent of each other.
pub(crate) const ROOT: LoopId = 0;

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub extents: Vec<usize>,
    /// The modes of each loop, innermost first.
    pub modes: Vec<Vec<Mode>>,
    /// Where each of the body's operands lies.
    pub places: Vec<Place>,
    pub body: Body,
}

/// Where an operand's elements lie.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    /// A buffer of the graph, or after those a temporary. `None` is a [`Kept`] row, or else not
    /// memory: the "address" is a position that `argmin` and `argmax` report.
    pub buffer: Option<usize>,
    pub offset: isize,
    /// In bytes, for each mode.
    pub strides: Vec<isize>,
}

impl Place {
    /// A new temporary, which is dense over `modes`, fastest first.
    pub fn temporary(
        job: &Job,
        dtype: DType,
        modes: &[Mode],
        layouts: &mut Vec<Layout>,
    ) -> Result<Self> {
        layouts.push(Layout::contiguous(dtype, &[job.count(modes)])?);
        let strides = job.dense_strides(dtype, modes);
        Ok(Self { buffer: Some(layouts.len() - 1), offset: 0, strides })
    }
}

/// What a job computes, free of extents and strides, so that one kernel serves every size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Body {
    pub loops: Vec<Loop>,
    pub operands: Vec<Operand>,
    /// Each comes after its arguments.
    pub values: Vec<Value>,
    pub stores: Vec<Store>,
    /// The loop that holds the stores: the root, or its last child.
    pub store_loop: LoopId,
    pub kept: Option<Kept>,
}

/// A value that an earlier loop leaves in a back end's scratch memory for the store loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kept {
    pub within: LoopId,
    pub value: ValueId,
    /// That memory as it is written, and as it is read.
    pub operands: [OperandId; 2],
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Loop {
    /// The loops inside it, in the order in which they run.
    pub children: Vec<LoopId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operand {
    pub dtype: DType,
    pub swapped: bool,
    pub written: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Value {
    pub dtype: DType,
    pub kind: ValueKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ValueKind {
    Load(OperandId),
    Const(Bits),
    Param(usize),
    Apply(CoreOp, SmallVec<[ValueId; 3]>),
    Cast(ValueId),
    /// Known once its loop has ended.
    Fold(Reducer, LoopId, Folded),
}

impl ValueKind {
    pub fn args(&self) -> &[ValueId] {
        match self {
            Self::Apply(_, args) => args,
            Self::Cast(arg) | Self::Fold(_, _, Folded::Elements(arg, _)) => {
                std::slice::from_ref(arg)
            }
            _ => &[],
        }
    }
}

/// A fold over elements of one dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reducer {
    pub fold: Fold,
    pub dtype: DType,
    /// Whether there are too many elements for a plain running sum or for 32-bit positions, or enough
    /// to pay for the longer finish of a float's `min` and `max` by their bits.
    pub long: bool,
    /// Whether a back end takes the elements by rising position, so that a tie keeps the earlier.
    pub ascending: bool,
}

/// What each iteration adds to a fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Folded {
    /// A value, and its position if the fold reports one.
    Elements(ValueId, Option<OperandId>),
    /// The state of a partial fold, whose parts are this operand and those after it.
    States(OperandId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Store {
    Element(ValueId, OperandId),
    /// Merges an unfinished fold into the state in this operand and those after it.
    State(ValueId, OperandId),
}

impl Store {
    pub fn value(self) -> ValueId {
        let (Self::Element(value, _) | Self::State(value, _)) = self;
        value
    }
}

impl Job {
    /// The strides of elements that lie side by side over `modes`, fastest first.
    pub fn dense_strides(&self, dtype: DType, modes: &[Mode]) -> Vec<isize> {
        let mut strides = vec![0; self.extents.len()];
        for (at, &mode) in modes.iter().enumerate() {
            strides[mode] = (self.count(&modes[..at]) * dtype.size()) as isize;
        }
        strides
    }

    /// The iterations of one loop.
    pub fn trips(&self, id: LoopId) -> usize {
        self.count(&self.modes[id])
    }

    /// The iterations of the busiest loop in one run of a loop, which may be that loop itself.
    pub fn innermost_trips(&self, id: LoopId) -> usize {
        let inner = self.body.loops[id].children.iter().map(|&child| self.innermost_trips(child));
        self.trips(id).saturating_mul(inner.max().unwrap_or(1))
    }

    /// The product of the extents of `modes`.
    pub fn count(&self, modes: &[Mode]) -> usize {
        modes.iter().fold(1, |count, &mode| count.saturating_mul(self.extents[mode]))
    }

    /// How many tiles of `blocks` cover `modes`.
    pub fn tiles(&self, blocks: &[usize], modes: &[Mode]) -> usize {
        let along = |&mode: &Mode| self.extents[mode].div_ceil(blocks[mode]);
        modes.iter().map(along).fold(1, usize::saturating_mul)
    }

    /// The part of `modes` that one tile of `blocks` covers.
    pub fn share(&self, blocks: &[usize], modes: impl IntoIterator<Item = Mode>) -> f64 {
        modes.into_iter().map(|mode| blocks[mode] as f64 / self.extents[mode] as f64).product()
    }

    /// The bytes of an operand's distinct elements.
    pub fn bytes(&self, operand: OperandId) -> usize {
        let Place { buffer, strides, .. } = &self.places[operand];
        let varying = self.extents.iter().zip(strides).filter(|(_, stride)| **stride != 0);
        let size = buffer.map_or(0, |_| self.body.operands[operand].dtype.size());
        varying.fold(size, |bytes, (&extent, _)| bytes.saturating_mul(extent))
    }

    /// The bytes that the job moves, counting once what it reads or writes in several loops.
    pub fn total_bytes(&self) -> usize {
        let key =
            |operand: OperandId| (self.places[operand].buffer, self.body.operands[operand].written);
        let mut operands: Vec<_> =
            self.memory_operands().map(|operand| (key(operand), self.bytes(operand))).collect();
        operands.sort_unstable_by(|a, b| b.cmp(a));
        operands.dedup_by_key(|operand| operand.0);
        operands.iter().fold(0, |sum, operand| sum.saturating_add(operand.1))
    }

    /// The operands that are in memory.
    pub fn memory_operands(&self) -> impl Iterator<Item = OperandId> + Clone {
        (0..self.places.len()).filter(|&operand| self.places[operand].buffer.is_some())
    }
}
