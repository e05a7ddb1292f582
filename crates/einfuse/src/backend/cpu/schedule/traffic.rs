//! Decides which operands are prefetched, and which bypass the cache.

use super::columns::Columns;
use super::tiles::Tiling;
use super::vectorize::{Run, Vectorized, cost};
use super::{PAGE, UNCACHED_BYTES};
use crate::backend::cpu::LINE;
use crate::backend::cpu::nest::{AxisKind, Traffic};
use crate::plan::{Job, OperandId, ROOT};

/// A pass that moves this much finds little of it in the last-level cache.
pub(super) const FROM_MEMORY_BYTES: usize = 24 << 20;
/// From these sizes a pass would push its own results out of that cache: one in order, and one that
/// stages tiles, whose scattered writes are slower since each waits for its line.
const STREAMED_BYTES: [usize; 2] = [36 << 20, 22 << 20];
/// How far ahead of a long run to prefetch: memory's latency times its bandwidth.
pub(crate) const LOOKAHEAD_BYTES: usize = 8 << 10;
/// Runs below this end before the hardware's prefetcher has caught on.
pub(super) const SHORT_RUN: usize = 2048;
/// Below this, too much of a run is partial lines, which cannot be streamed.
const STREAMED_RUN: usize = 512;

/// Operands are compared in pairs, and a cache cannot follow so many streams anyway.
const MOST_ROUTED: usize = 128;

#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub traffic: Traffic,
    /// How far ahead it is prefetched, if not by a tile.
    pub lookahead: Option<isize>,
}

impl Route {
    pub const PLAIN: Self = Self { traffic: Traffic::Plain, lookahead: None };
}

/// `whole_bytes` is what the pass moves, of which `job` may be one tile.
pub(super) fn routes(
    job: &Job,
    vectorized: &Vectorized,
    tiling: &Tiling,
    whole_bytes: usize,
) -> Vec<Route> {
    if job.places.len() > MOST_ROUTED {
        return vec![Route::PLAIN; job.places.len()];
    }
    let tiles = whole_bytes / job.total_bytes().max(1);
    let mut storing =
        [job.body.store_loop, ROOT].into_iter().flat_map(|id| vectorized.loops[id].first());
    let vector = storing.find(|run| run.kind == AxisKind::Vector);
    let row: usize =
        vector.map_or(1, |run| run.modes.iter().map(|&mode| tiling.blocks[mode]).product());
    let choose = |operand: OperandId| {
        let (written, (run, _)) = (job.body.operands[operand].written, tiling.run(operand));
        let in_place = job
            .memory_operands()
            .any(|other| other != operand && job.places[other] == job.places[operand]);
        let least = STREAMED_BYTES[usize::from(tiling.stages())];
        let cached = job.bytes(operand).saturating_mul(tiles) <= UNCACHED_BYTES;
        // Each row of a vector loop starts and ends with partial lines, even if the next adjoins it.
        let stored =
            if written { run.min(row * job.body.operands[operand].dtype.size()) } else { 0 };
        let may_stream = written && !cached && !in_place && whole_bytes >= least;
        let streams = may_stream && stored >= STREAMED_RUN;
        let in_lines = stored.is_multiple_of(LINE)
            && (job.places[operand].strides.iter().map(|stride| stride.unsigned_abs()))
                .all(|stride| stride < stored || stride.is_multiple_of(LINE));

        let (traffic, lookahead) = match vectorized.staged(operand) {
            None if job.places[operand].buffer.is_none() => (Traffic::Plain, None),
            None if !streams && stored >= 2 * SHORT_RUN => (Traffic::Aligned, None),
            _ if cached => (Traffic::Plain, None),
            Some(_) => (Traffic::Prefetched, None),
            None if streams && run < 2 * SHORT_RUN => (Traffic::StreamedRows, None),
            None if streams => (Traffic::Streamed, None),
            None if may_stream && in_lines => (Traffic::StreamedLines, None),
            None if written && in_place || !leads(job, operand) => (Traffic::Plain, None),
            None if run < SHORT_RUN => (Traffic::Prefetched, None),
            None if whole_bytes >= FROM_MEMORY_BYTES / 2
                && in_slabs(job, vectorized, operand, run) =>
            {
                (Traffic::Prefetched, None)
            }
            None if run >= LOOKAHEAD_BYTES && whole_bytes >= FROM_MEMORY_BYTES => {
                let strides = &job.places[operand].strides;
                let along = vectorized.vectors().map(|run| strides[run[0]]).find(|&it| it != 0);
                let bytes = lookahead(job, vectorized, tiling, operand) as isize;
                (Traffic::Prefetched, Some(along.map_or(1, isize::signum) * bytes))
            }
            None => (Traffic::Plain, None),
        };
        Route { traffic, lookahead }
    };
    (0..job.places.len()).map(choose).collect()
}

/// Whether a fold walks down columns whose rows are so short in a tile, `run` bytes, that only the
/// next tile is far enough ahead.
fn in_slabs(job: &Job, vectorized: &Vectorized, operand: OperandId, run: usize) -> bool {
    let is_walked = |run: &Run| matches!(run.kind, AxisKind::Serial(_));
    let within = job.divisible_loop().filter(|&id| vectorized.loops[id].iter().any(is_walked));
    let columns = within.and_then(|id| Columns::of(job, vectorized, id, operand));
    columns.is_some_and(|columns| columns.pitch <= PAGE || run < LOOKAHEAD_BYTES)
}

/// Whether `operand` is the one to prefetch of those that cover much the same memory: the one that
/// is furthest ahead in a stencil, or in the loop with the most arithmetic to hide the wait behind.
fn leads(job: &Job, operand: OperandId) -> bool {
    let place = &job.places[operand];
    let twins = job.memory_operands().filter(|&other| {
        job.places[other].buffer == place.buffer
            && job.body.operands[other].written == job.body.operands[operand].written
            && job.places[other].offset.abs_diff(place.offset) < UNCACHED_BYTES / 4
            && job.modes[ROOT]
                .iter()
                .all(|&mode| job.places[other].strides[mode] == place.strides[mode])
    });
    let work = |other: OperandId| {
        let moves =
            |&id: &usize| job.modes[id].iter().any(|&mode| job.places[other].strides[mode] != 0);
        (0..job.modes.len()).rfind(moves).map_or(0, |id| cost(job, id) as usize)
    };
    twins.max_by_key(|&other| (work(other), job.places[other].offset)) == Some(operand)
}

fn lookahead(job: &Job, vectorized: &Vectorized, tiling: &Tiling, operand: OperandId) -> usize {
    let stride = |mode: usize| job.places[operand].strides[mode].unsigned_abs();
    if job.body.loops[ROOT].children.len() > 1 {
        // An earlier loop has fetched this row already.
        let row =
            job.modes[ROOT].iter().map(|&mode| stride(mode)).filter(|&stride| stride > 0).min();
        return row.map_or(LOOKAHEAD_BYTES, |row| LOOKAHEAD_BYTES.next_multiple_of(row));
    }
    // Rows that are read side by side share the distance.
    let across = vectorized.loops[ROOT].first().is_some_and(|run| run.kind == AxisKind::Vector);
    let runs = vectorized
        .loops
        .iter()
        .enumerate()
        .flat_map(|(id, runs)| runs.iter().map(move |run| (id, run)));
    let rows =
        runs.filter(|(_, run)| stride(run.modes[0]) >= SHORT_RUN).map(|(id, run)| match run.kind {
            AxisKind::Serial(_) if across && id != ROOT => tiling.blocks[run.modes[0]],
            AxisKind::Serial(count) | AxisKind::Unrolled(count) => count,
            AxisKind::Vector => 1,
        });
    (LOOKAHEAD_BYTES / rows.fold(1, usize::saturating_mul).max(2)).max(512)
}
