//! The inner nest of loops: a job's program at one vector width, unrolled, with each value in the
//! outermost loop that can hold it. The JIT compiles it and the interpreter runs it.

mod blocks;
mod build;
mod slots;

use smallvec::SmallVec;

pub(super) use build::{Target, build};
pub(super) use slots::Slots;

use crate::lower::{Def, Inst, Lane, ValId};
use crate::plan::{Body, OperandId};

pub(super) type AxisId = usize;

/// The index of a gap. It is above any other, also as a signed byte.
pub(super) const GAP: u8 = 127;

/// All that a kernel depends on. Extents and most strides are its run-time arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Spec {
    pub body: Body,
    pub axes: Vec<Axis>,
    /// The axes of each of the body's loops, innermost first.
    pub loops: Vec<Vec<AxisId>>,
    pub traffic: Vec<Traffic>,
    /// Whether a tile takes so long that innermost loops ask [`Words::poll`] whether to go on.
    pub polls: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Axis {
    pub kind: AxisKind,
    /// For each operand, its stride in bytes if the kernel may rely on it. Along a vector axis
    /// memory has one, of a few elements at most.
    pub strides: Vec<Option<i32>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum AxisKind {
    Vector,
    /// So many indices run side by side.
    Serial(usize),
    /// So short that the code is repeated for each index.
    Unrolled(usize),
}

/// How an operand gets to or from the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Traffic {
    Plain,
    /// Stores start at a cache line, so that none straddles two.
    Aligned,
    /// As `Aligned`, and stores bypass the cache.
    Streamed,
    /// As `Streamed`, in rows so short that the partial lines at their ends are worth prefetching.
    StreamedRows,
    /// Short rows of whole lines, which bypass the cache if they happen to start at one.
    StreamedLines,
    /// Each access also asks for its line of the next tile, which hardware would not foresee.
    Prefetched,
}

impl Traffic {
    pub fn is_streamed(self) -> bool {
        matches!(self, Self::Streamed | Self::StreamedRows | Self::StreamedLines)
    }

    pub fn is_aligned(self) -> bool {
        matches!(self, Self::Aligned | Self::Streamed | Self::StreamedRows)
    }
}

/// The positions of a kernel's arguments, each 64 bits. The operands' addresses come first.
#[derive(Clone, Copy, Debug)]
pub(super) struct Words {
    pub operands: usize,
    pub axes: usize,
}

impl Words {
    pub fn prefetch_distance(self, operand: OperandId) -> usize {
        self.operands + operand
    }

    pub fn is_first(self) -> usize {
        2 * self.operands
    }

    /// The address of a [`Poll`](super::poll::Poll).
    pub fn poll(self) -> usize {
        self.is_first() + 1
    }

    pub fn extent(self, axis: AxisId) -> usize {
        self.poll() + 1 + axis * (self.operands + 1)
    }

    pub fn stride(self, axis: AxisId, operand: OperandId) -> usize {
        self.extent(axis) + 1 + operand
    }

    /// The results of the prelude come last.
    pub fn scalar(self, number: usize) -> usize {
        self.extent(self.axes) + number
    }
}

impl Spec {
    pub fn words(&self) -> Words {
        Words { operands: self.body.operands.len(), axes: self.axes.len() }
    }

    /// Whether an operand's elements are apart, or in reverse, along a vector axis.
    pub fn is_shuffled(&self, operand: OperandId) -> bool {
        let size = self.body.operands[operand].dtype.size() as i32;
        let vectors = self.axes.iter().filter(|axis| axis.kind == AxisKind::Vector);
        vectors.filter_map(|axis| axis.strides[operand]).any(|stride| stride != 0 && stride != size)
    }
}

pub(super) struct Nest {
    pub lanes: usize,
    pub defs: Vec<Def>,
    /// What each [`Inst::Input`] stands for.
    pub sources: Vec<Source>,
    /// The accumulators of folds.
    pub variables: Vec<Lane>,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    /// An argument, in every lane. That of an address is its current value.
    Word(usize),
    Load(Access),
    Variable(usize),
    /// The mask of the lanes that a partial step covers.
    Active,
    /// The number of each lane.
    Iota,
    Shuffle(Shuffle, SmallVec<[ValId; 2]>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Shuffle {
    /// For each lane, one of the lanes of two values laid end to end, or any.
    Pick(Box<[Option<u8>]>),
    /// The first so many lanes take the values of the next so many. The rest are unspecified.
    Down(usize),
    /// The first lane, in every lane.
    First,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Access {
    pub operand: OperandId,
    pub bytes: isize,
    /// Further steps along axes whose strides are known only at run time.
    pub steps: SmallVec<[(AxisId, usize); 2]>,
    pub width: Width,
}

impl Access {
    fn moved(self, bytes: isize) -> Self {
        Self { bytes: self.bytes + bytes, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Width {
    /// A load fills every lane, and a store takes the first.
    Scalar,
    Vector,
    /// For the interpreter: lanes that are so many bytes apart.
    Strided(isize),
    /// For the JIT: a vector among such lanes, with the index of the step that each of its own
    /// belongs to. A store leaves each [`GAP`] alone.
    Window(Box<[u8]>),
}

pub(super) enum Stmt {
    Let(ValId),
    Store(Access, ValId),
    /// Comes after every use of the variable's old value in its block.
    Set(usize, ValId),
    /// The phases share one count of the remaining indices. Addresses are back where they began
    /// when the last has ended.
    Walk(AxisId, Vec<Phase>),
}

pub(super) struct Phase {
    pub pace: Pace,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pace {
    /// Partial steps, until this operand is at the start of a cache line.
    Align(OperandId),
    /// This many indices a step, while so many remain.
    Whole(usize),
    /// Steps of at most a vector, until none remain.
    Rest,
}

impl Nest {
    pub fn args(&self, id: ValId) -> &[ValId] {
        match self.source(id) {
            Some(Source::Shuffle(_, args)) => args,
            _ => self.defs[id].inst.args(),
        }
    }

    pub fn source(&self, id: ValId) -> Option<&Source> {
        match self.defs[id].inst {
            Inst::Input(source) => Some(&self.sources[source]),
            _ => None,
        }
    }

    /// The values that a statement reads, not counting those of the statements inside it.
    pub fn reads<'a>(&'a self, stmt: &'a Stmt) -> &'a [ValId] {
        match stmt {
            Stmt::Let(id) => self.args(*id),
            Stmt::Store(_, id) | Stmt::Set(_, id) => std::slice::from_ref(id),
            Stmt::Walk(..) => &[],
        }
    }

    /// For each value, when it is read. Each statement is one tick, and each phase ends with one.
    pub fn lifetimes(&self) -> Vec<Lifetime> {
        let mut lifetimes = vec![Lifetime::default(); self.defs.len()];
        self.trace(&self.body, &mut 0, &mut lifetimes, &mut Vec::new());
        lifetimes
    }

    fn trace(&self, block: &[Stmt], now: &mut usize, all: &mut [Lifetime], read: &mut Vec<ValId>) {
        for stmt in block {
            *now += 1;
            for &id in self.reads(stmt) {
                all[id].reads.push(*now);
                all[id].end = *now;
                read.push(id);
            }
            match stmt {
                Stmt::Let(id) => all[*id].start = *now,
                Stmt::Walk(_, phases) => {
                    let (began, first) = (*now, read.len());
                    for phase in phases {
                        self.trace(&phase.body, now, all, read);
                        *now += 1;
                    }
                    // What a loop takes from outside, its next iteration needs too.
                    for &id in &read[first..] {
                        if all[id].start < began {
                            all[id].end = *now;
                        }
                    }
                }
                _ => {}
            }
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Lifetime {
    /// 0 for a constant.
    pub start: usize,
    pub reads: SmallVec<[usize; 2]>,
    pub end: usize,
}
