//! Recognises a sum of products as a matrix product, however it was written.
//!
//! The planner asks of a node, to give a large product a job of its own. A back end asks of that
//! job, to find its matrices.

use super::order::Orders;
use super::*;
use crate::Kind;
use crate::graph::{Fold, NodeId};
use crate::ops::CoreOp;

/// Bounds the search through a tree of multiplications.
const MOST_FACTORS: usize = 16;

/// `out[batch, rows, columns] = sum over depth of left[batch, rows, depth] * right[batch, depth, columns]`.
#[derive(Clone, Debug)]
pub(crate) struct Matrices {
    /// The factors of the left side and of the right.
    pub factors: [Vec<usize>; 2],
    pub batch: Vec<Mode>,
    /// The modes that only the left side has, and those that only the right has.
    pub own: [Vec<Mode>; 2],
    pub depth: Vec<Mode>,
}

impl Matrices {
    /// `split` gives the two factors of a multiplication, and `varies` says if a factor has a mode.
    fn new(
        term: usize,
        split: impl Fn(usize) -> Option<[usize; 2]>,
        varies: impl Fn(usize, Mode) -> bool,
        extents: &[usize],
        kept: &[Mode],
        depth: &[Mode],
    ) -> Option<Self> {
        let (mut pending, mut factors) = (vec![term], Vec::new());
        while let Some(next) = pending.pop() {
            match split(next).filter(|_| pending.len() + factors.len() < MOST_FACTORS) {
                Some([first, second]) => pending.extend([second, first]),
                None => factors.push(next),
            }
        }
        let size = |&factor: &usize| {
            let modes = kept.iter().chain(depth).filter(|&&mode| varies(factor, mode));
            modes.fold(1usize, |size, &mode| size.saturating_mul(extents[mode]))
        };
        let largest = factors.iter().copied().max_by_key(size)?;
        let (shared, columns): (Vec<_>, Vec<_>) =
            kept.iter().partition(|&&mode| varies(largest, mode));
        let (right, left): (Vec<_>, Vec<_>) =
            factors.iter().partition(|&&factor| columns.iter().any(|&mode| varies(factor, mode)));
        let (batch, rows) =
            shared.iter().partition(|&&mode| right.iter().any(|&factor| varies(factor, mode)));
        (!right.is_empty()).then(|| Self {
            factors: [left, right],
            batch,
            own: [rows, columns],
            depth: depth.to_vec(),
        })
    }

    /// Makes the left side the one that has the output's fastest mode.
    pub fn orient(&mut self, job: &Job) {
        let (Store::Element(_, output) | Store::State(_, output)) = job.body.stores[0];
        let step = |modes: &[Mode]| {
            modes.iter().map(|&mode| job.places[output].strides[mode].unsigned_abs()).min()
        };
        if step(&self.own[1]) < step(&self.own[0]) {
            self.own.reverse();
            self.factors.reverse();
        }
    }

    /// The rows, columns and depth for the given extents of the modes.
    pub fn sides(&self, extents: &[usize]) -> [usize; 3] {
        let count = |modes: &Vec<Mode>| {
            modes.iter().fold(1usize, |n, &mode| n.saturating_mul(extents[mode]))
        };
        [&self.own[0], &self.own[1], &self.depth].map(count)
    }

    /// Whether arithmetic bounds it, not memory.
    fn is_large(&self, extents: &[usize], limits: &Limits) -> bool {
        let [rows, columns, depth] = self.sides(extents).map(|side| side as f64);
        rows.min(columns) >= limits.matrix_side
            && depth >= limits.matrix_depth
            && rows * columns * depth >= limits.matrix_terms
    }
}

/// Whether `node` is a product that a matrix library should run.
pub(super) fn is_large(graph: &Graph, orders: &Orders, node: NodeId, limits: &Limits) -> bool {
    let NodeKind::Reduce(Fold::Sum, term, axes) = graph[node].kind else { return false };
    let shape = &graph[term].shape;
    let split = |node: NodeId| match graph[node].kind {
        NodeKind::Apply(CoreOp::Multiply, ref args) => Some([args[0], args[1]]),
        _ => None,
    };
    let varies = |factor: NodeId, axis: usize| {
        (axis + graph[factor].shape.len())
            .checked_sub(shape.len())
            .is_some_and(|own| orders.varies(factor, own))
    };
    let (depth, kept): (Vec<_>, Vec<_>) =
        (0..shape.len()).filter(|&axis| shape[axis] > 1).partition(|axis| axes >> axis & 1 == 1);
    graph[node].dtype.kind() >= Kind::Float
        && Matrices::new(term, split, varies, shape, &kept, &depth)
            .is_some_and(|matrices| matrices.is_large(shape, limits))
}

impl Job {
    /// The job's only fold, if that is a sum of products of floats with nothing nested in it.
    pub fn matrices(&self) -> Option<(ValueId, Matrices)> {
        let values = &self.body.values;
        let within = self.divisible_loop().filter(|&id| self.body.loops[id].children.is_empty())?;
        let [(fold, reducer)] = self.folds(within).collect::<Vec<_>>()[..] else { return None };
        if reducer.fold != Fold::Sum || reducer.dtype.kind() < Kind::Float {
            return None;
        }
        let split = |value: ValueId| match values[value].kind {
            ValueKind::Apply(CoreOp::Multiply, ref args) => Some([args[0], args[1]]),
            _ => None,
        };
        let mut varying: Vec<Vec<bool>> = Vec::new();
        for value in values {
            let varies = |mode: Mode| match value.kind {
                ValueKind::Load(operand) => self.places[operand].strides[mode] != 0,
                _ => value.kind.args().iter().any(|&arg| varying[arg][mode]),
            };
            varying.push((0..self.extents.len()).map(varies).collect());
        }
        let (term, varies) =
            (*values[fold].kind.args().first()?, |value: ValueId, mode: Mode| varying[value][mode]);
        Some((
            fold,
            Matrices::new(
                term,
                split,
                varies,
                &self.extents,
                &self.modes[ROOT],
                &self.modes[within],
            )?,
        ))
    }

    /// As [`matrices`](Self::matrices), if a matrix library should run it.
    pub fn large_product(&self, limits: &Limits) -> Option<(ValueId, Matrices)> {
        self.matrices().filter(|(_, matrices)| matrices.is_large(&self.extents, limits))
    }

    fn push_value(&mut self, dtype: crate::DType, kind: ValueKind) -> ValueId {
        self.body.values.push(Value { dtype, kind });
        self.body.values.len() - 1
    }

    /// Adds an operand that holds values of `dtype` as they are during a pass.
    pub fn push_operand(&mut self, place: Place, dtype: crate::DType, written: bool) -> OperandId {
        self.places.push(place);
        self.body.operands.push(Operand { dtype: dtype.arithmetic(), swapped: false, written });
        self.places.len() - 1
    }

    /// The job that stores the product of `factors` to `place`, over `modes`.
    pub fn packing(&self, factors: &[ValueId], modes: Vec<Mode>, place: Place) -> Job {
        let (mut job, dtype) = (self.clone(), self.body.values[factors[0]].dtype);
        let times =
            |a, b| job.push_value(dtype, ValueKind::Apply(CoreOp::Multiply, [a, b][..].into()));
        let value = factors.iter().copied().reduce(times).expect("a side has a factor");
        job.body.stores = vec![Store::Element(value, job.push_operand(place, dtype, true))];
        job.into_map(modes)
    }

    /// The rest of this job, once the result of `fold` is at `place`.
    pub fn epilogue(&self, fold: ValueId, place: Place) -> Job {
        let mut job = self.clone();
        job.body.values[fold].kind =
            ValueKind::Load(job.push_operand(place, self.body.values[fold].dtype, false));
        job.into_map(self.modes[ROOT].clone())
    }

    /// The rest of this job, once `place` has parts of the result of `fold` along `mode`.
    pub fn sum_of_parts(&self, fold: ValueId, place: Place, mode: Mode, parts: usize) -> Job {
        let mut job = self.clone();
        let Value { dtype, kind: ValueKind::Fold(reducer, within, Folded::Elements(term, _)) } =
            self.body.values[fold]
        else {
            unreachable!("a product is a fold");
        };
        job.body.values[term].kind = ValueKind::Load(job.push_operand(place, dtype, false));
        job.body.values[fold].kind = ValueKind::Fold(
            Reducer { long: false, ..reducer },
            within,
            Folded::Elements(term, None),
        );
        (job.modes[within], job.extents[mode]) = (vec![mode], parts);
        job.forget_unused();
        modes::simplify(&mut job);
        job
    }

    /// With its modes flipped, sorted and merged for its own operands.
    pub fn simplified(mut self) -> Job {
        modes::simplify(&mut self);
        self
    }

    fn into_map(mut self, modes: Vec<Mode>) -> Job {
        (self.modes, self.body.loops) = (vec![modes], vec![Loop::default()]);
        self.forget_unused();
        self
    }

    /// A job without folds over the first `extents` of each mode. Each operand gets the buffer of
    /// its own number, so that its first element can be anywhere.
    pub fn tile(&self, extents: &[usize]) -> Job {
        let mut job = Job { extents: extents.into(), ..self.clone() };
        job.modes[ROOT].retain(|&mode| extents[mode] > 1);
        for (operand, place) in job.places.iter_mut().enumerate() {
            (place.buffer, place.offset) = (place.buffer.and(Some(operand)), 0);
        }
        modes::simplify(&mut job);
        job
    }
}
