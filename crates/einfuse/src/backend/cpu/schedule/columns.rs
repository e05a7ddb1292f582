//! Folds down the columns of a large operand. One that ran whole would read a narrow strip of each
//! row, which memory serves badly, so tiles take a slab of rows instead.

use super::traffic::SHORT_RUN;
use super::vectorize::Vectorized;
use super::{PAGE, SHORT_FOLD, UNCACHED_BYTES, folds};
use crate::backend::cpu::LINE;
use crate::plan::{Job, LoopId, Mode, OperandId, ROOT};

/// The rows that a kernel walks down at once. Many hide the cost of their states, but a fold that
/// memory bounds takes few if they share the cache's sets.
const ROWS: [usize; 2] = [8, 64];
/// Rows that are close together are walked down as long as they all stay near the L1 cache.
const SLAB_BYTES: usize = 64 << 10;

pub(super) struct Columns {
    /// The bytes from row to row.
    pub pitch: usize,
    /// The fold's iterations within one row.
    width: usize,
}

impl Columns {
    /// `None` unless the outputs lie side by side within the rows, in short pieces.
    pub fn of(
        job: &Job,
        vectorized: &Vectorized,
        within: LoopId,
        operand: OperandId,
    ) -> Option<Self> {
        let stride = |mode: &Mode| job.places[operand].strides[*mode].unsigned_abs();
        let piece = job.modes[ROOT].iter().map(stride).filter(|&it| it > 0).min()?;
        let pitch = job.modes[within].iter().map(stride).max()?;
        let inner = job.modes[within].iter().filter(|mode| (1..piece).contains(&stride(mode)));
        let width = inner.map(|&mode| job.extents[mode]).product();
        let is_direct = vectorized.staged(operand).is_none();
        (is_direct && piece < pitch.min(SHORT_RUN)).then_some(Self { pitch, width })
    }
}

/// The iterations of a fold that a tile takes, if it has columns, and reads enough more than it
/// writes to pay for a state in memory.
pub(super) fn slab(job: &Job, vectorized: &Vectorized, within: LoopId) -> Option<usize> {
    let columns = |operand: OperandId| {
        let columns @ Columns { pitch, width } = Columns::of(job, vectorized, within, operand)?;
        let (bytes, size) = (job.bytes(operand), job.body.operands[operand].dtype.size());
        let is_large = bytes > UNCACHED_BYTES && bytes / size / SHORT_FOLD > job.trips(ROOT);
        let is_tall = pitch.saturating_mul(job.trips(within) / width) > SLAB_BYTES;
        (is_large && is_tall && pitch > LINE).then_some(columns)
    };
    let Columns { pitch, width } =
        job.memory_operands().filter_map(columns).max_by_key(|it| it.pitch)?;
    let rows = match folds::are_cheap(job, within) && pitch.is_multiple_of(PAGE) {
        true => ROWS[0],
        false => ROWS[1].max(SLAB_BYTES / pitch),
    };
    Some(rows * width)
}
