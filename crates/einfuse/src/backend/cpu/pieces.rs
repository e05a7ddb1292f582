//! Shares out the pieces of a join whole, where each is too small for threads to share.

use std::ops::Range;

use super::threads::{self, THREADED_CYCLES, Tasks};
use super::{Step, scratch};
use crate::plan::Store;
use crate::tensor::Bits;
use crate::{Context, Result};

/// Pieces that interleave in shorter runs would have threads write to the same cache lines.
const SHORTEST_RUN_BYTES: usize = 512;
/// A larger piece keeps all threads busy by itself.
const LARGEST_CYCLES: f64 = 4.0 * THREADED_CYCLES;

impl Step {
    /// The one buffer that it writes, if it could be one of several pieces that run at once.
    fn piece_of(&self) -> Option<usize> {
        let (Self::Loops(_) | Self::Copy(_), job) = (self, self.job()) else { return None };
        let [Store::Element(_, target)] = job.body.stores[..] else { return None };
        let (place, size) = (&job.places[target], job.body.operands[target].dtype.size());
        let along = place.strides.iter().position(|stride| stride.unsigned_abs() == size);
        let run = along.map_or(1, |mode| job.extents[mode]) * size;
        let is_apart = run >= SHORTEST_RUN_BYTES.min(job.bytes(target));
        place.buffer.filter(|_| is_apart && self.cycles() < LARGEST_CYCLES)
    }
}

/// Cuts `steps` into groups that may each run at once. Only a join's loops write the same buffer.
pub(super) fn groups(steps: &[Step]) -> Vec<Range<usize>> {
    let together = |a: &Step, b: &Step| a.piece_of().is_some() && a.piece_of() == b.piece_of();
    let mut end = 0;
    let range = |group: &[Step]| {
        end += group.len();
        end - group.len()..end
    };
    steps.chunk_by(together).map(range).collect()
}

struct Buffers<'a>(&'a [*mut u8]);

// SAFETY: the pieces of a group write different elements, and none reads what another writes.
unsafe impl Sync for Buffers<'_> {}

/// Runs one of [`groups`].
///
/// # Safety
/// As [`Step::run`], for each step.
#[inline]
pub(super) unsafe fn run(
    group: &[Step],
    buffers: &[*mut u8],
    params: &[Bits],
    context: &Context,
) -> Result<()> {
    if let [only] = group {
        // SAFETY: the caller's promise.
        return unsafe { only.run(buffers, buffers, params, Some(context)) };
    }
    let bytes = scratch::most(group.iter().map(|piece| piece.scratch_bytes(buffers)));
    let buffers = &Buffers(buffers);
    let work = move |mut tasks: Tasks| {
        tasks.try_for_each(|piece| {
            // SAFETY: the caller's promise.
            unsafe { group[piece].run(buffers.0, buffers.0, params, None) }
        })
    };
    let work = scratch::reserving(bytes, work)?;
    threads::share(Some(context), group.iter().map(Step::cycles).sum(), group.len(), &work)
}
