//! Spares each fold the care that its order of iteration makes needless.

use super::vectorize::{CHEAP_FOLD, Vectorized, cost};
use crate::backend::cpu::nest::AxisKind;
use crate::graph::Fold;
use crate::plan::{Folded, Job, LoopId, ValueId, ValueKind};
use crate::{DType, Kind};

/// As many as NumPy's pairwise sum adds in a row.
const PLAIN_LANE_TERMS: usize = 16;

/// The job's only fold, if it is a product in which each side has modes of its own.
pub(super) fn matrix_product(job: &Job) -> Option<ValueId> {
    job.matrices().filter(|(_, matrices)| !matrices.own[0].is_empty()).map(|(fold, _)| fold)
}

/// A matrix product has BLAS's accuracy, and needs its registers for more sums at once.
pub(super) fn relax_product(job: &mut Job) {
    if let Some(fold) = matrix_product(job)
        && let ValueKind::Fold(reducer, ..) = &mut job.body.values[fold].kind
    {
        reducer.long = false;
    }
}

pub(super) fn simplify(job: &mut Job, vectorized: &Vectorized) {
    for value in 0..job.body.values.len() {
        let ValueKind::Fold(mut reducer, within, folded) = job.body.values[value].kind else {
            continue;
        };
        match (&vectorized.loops[within][..], folded) {
            ([run], Folded::Elements(_, Some(position))) => {
                reducer.ascending = job.places[position].strides[run.modes[0]] > 0
                    && reducer.dtype.kind() != Kind::Complex;
            }
            // Lanes split a sum, and so few terms in each need no compensation.
            ([run, ..], _) if run.kind == AxisKind::Vector && reducer.fold == Fold::Sum => {
                let lanes = vectorized.lanes.min(16).min(job.count(&run.modes));
                reducer.long &= job.trips(within) > PLAIN_LANE_TERMS * lanes;
            }
            _ => {}
        }
        job.body.values[value].kind = ValueKind::Fold(reducer, within, folded);
    }
}

/// Whether memory bounds the folds of a loop, and their states cost little to merge.
pub(super) fn are_cheap(job: &Job, id: LoopId) -> bool {
    let is_plain = |fold| matches!(fold, Fold::Sum | Fold::Prod | Fold::Min | Fold::Max);
    cost(job, id) <= CHEAP_FOLD && job.folds(id).all(|(_, reducer)| is_plain(reducer.fold))
}

/// Whether one element can decide the folds of a loop: `all`, `any`, or the first true or false.
pub(super) fn settles(job: &Job, id: LoopId) -> bool {
    job.stops_early(id) || job.folds(id).all(|(_, it)| it.dtype == DType::Bool && it.ascending)
}
