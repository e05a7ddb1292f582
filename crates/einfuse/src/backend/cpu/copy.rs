//! A job that only moves bytes, and so needs no kernel: a transposed copy, or one of long runs.

use smallvec::SmallVec;

use super::nest::Traffic;
use super::schedule::{Schedule, moving_cycles};
use super::stage::{Dimension, Far, Method, Transfer};
use super::threads::{self, Tasks};
use super::walker::{locate, origin, pointer, publish};
use crate::plan::{Job, Mode, Operand, OperandId, ROOT, Store, ValueKind};

use crate::{Context, DType, Result};

/// The runs of a tile that goes straight from memory to memory, at its source and its target.
const STREAMED_RUNS: [usize; 2] = [8192, 1024];

/// A copy up to this size needs no tiles, if it has so few runs or they are so long.
const BRIEF_BYTES: usize = 64 << 10;
const FEW_RUNS: usize = 8;
const LONG_RUN_BYTES: usize = 1024;

pub(super) struct Copy {
    pub job: Job,
    pub cycles: f64,
    /// The source and the target.
    operands: [OperandId; 2],
    pub blocks: Vec<usize>,
    /// The modes that tiles cut, fastest first.
    cut: Vec<Mode>,
    pub transfer: Transfer,
}

/// The source and the target, if the job only moves bytes.
fn plain_copy(job: &Job) -> Option<[OperandId; 2]> {
    let &[Store::Element(value, to)] = &job.body.stores[..] else { return None };
    let ValueKind::Load(from) = job.body.values[value].kind else { return None };
    let [source, target] = [from, to].map(|operand| job.body.operands[operand]);
    // Only a kernel writes each bool as 0 or 1.
    (Operand { written: true, ..source } == target && target.dtype != DType::Bool)
        .then_some([from, to])
}

/// Those of `modes` along which a tile of `blocks` has several indices.
fn dimensions(
    job: &Job,
    blocks: &[usize],
    operands: [OperandId; 2],
    modes: &[Mode],
) -> Vec<Dimension> {
    let [from, to] = operands.map(|operand| &job.places[operand].strides);
    modes
        .iter()
        .filter_map(|&mode| Dimension::new(job, blocks, mode, from[mode], to[mode]))
        .collect()
}

impl Copy {
    /// A small copy of whole runs, such as a piece of a join. A schedule would cost far more than
    /// it does. Any other job comes back.
    #[allow(clippy::result_large_err, reason = "a clone would cost more than the move")]
    pub fn brief(job: Job) -> Result<Self, Job> {
        let Some(operands @ [_, to]) = plain_copy(&job) else { return Err(job) };
        let strides = |mode: Mode| operands.map(|operand| job.places[operand].strides[mode]);
        let size = job.body.operands[to].dtype.size();
        let (run, rest) = match &job.modes[ROOT][..] {
            [first, rest @ ..] if strides(*first) == [size as isize; 2] => {
                (size * job.extents[*first], rest)
            }
            all => (size, all),
        };
        let bytes = job.bytes(to);
        if bytes > BRIEF_BYTES || (bytes > FEW_RUNS * run && run < LONG_RUN_BYTES) {
            return Err(job);
        }
        let transfer = Transfer::whole(run, dimensions(&job, &job.extents, operands, rest), None);
        let (cycles, blocks) = (moving_cycles(2 * bytes), job.extents.clone());
        Ok(Self { job, cycles, operands, blocks, cut: Vec::new(), transfer })
    }

    /// `None` where a kernel does better, or is needed.
    pub fn new(
        Schedule { job, vectorized, blocks, routes, cycles, .. }: &Schedule,
    ) -> Option<Self> {
        let [from, to] = plain_copy(job)?;
        let streams = routes[to].traffic.is_streamed();
        let blocks = if streams { streamed_blocks(job, [from, to]) } else { blocks.clone() };
        let far = match routes[from].traffic {
            _ if streams => Some(Far::Both),
            Traffic::Prefetched => Some(Far::Source),
            _ => None,
        };
        let dimensions = dimensions(job, &blocks, [from, to], &job.modes[ROOT]);
        let transfer = Transfer::new(job.body.operands[to].dtype.size(), dimensions, far);
        let spares_staging = vectorized.staged(from).or(vectorized.staged(to)).is_some();
        let wins = match transfer.method {
            Method::Stream => spares_staging,
            Method::Whole => !streams,
            _ => !streams && spares_staging && !transfer.crowds_sets(),
        };
        let mut cut = job.modes[ROOT].clone();
        cut.retain(|&mode| blocks[mode] < job.extents[mode]);
        // The source's rows go on where they left off.
        cut.sort_by_key(|&mode| job.places[from].strides[mode].unsigned_abs());
        let (operands, cycles) = ([from, to], *cycles);
        wins.then(|| Self { job: job.clone(), cycles, operands, blocks, cut, transfer })
    }

    fn tiles(&self) -> usize {
        self.job.tiles(&self.blocks, &self.cut)
    }

    pub fn threads(&self, context: &Context) -> usize {
        threads::worthwhile(context, self.cycles, self.tiles())
    }

    /// # Safety
    /// As [`Pass::run`](super::pass::Pass::run).
    #[inline]
    pub unsafe fn run(
        &self,
        buffers: &[*mut u8],
        next: &[*mut u8],
        context: Option<&Context>,
    ) -> Result<()> {
        let [from, to] = self.operands;
        let address = |operand: OperandId, buffers| origin(&self.job.places[operand], buffers);
        let onward = address(from, next);
        if self.cut.is_empty() {
            let [from, to] = self.operands.map(|operand| pointer(address(operand, buffers)));
            // SAFETY: the caller's promise.
            unsafe { self.transfer.run(from, to, &self.blocks, pointer(onward)) };
            publish(self.transfer.method == Method::Stream);
            return Ok(());
        }
        let origins: SmallVec<[u64; 2]> =
            self.job.places.iter().map(|place| origin(place, buffers)).collect();
        let work = |tasks: Tasks| {
            let mut extents = SmallVec::<[usize; 16]>::from_slice(&self.blocks);
            for tile in tasks {
                let [after, here] = [tile + 1, tile].map(|tile| {
                    let mut addresses = origins.clone();
                    locate(&self.job, &self.blocks, &self.cut, tile, &mut extents, &mut addresses);
                    addresses
                });
                let after = pointer(if after == origins { onward } else { after[from] });
                // SAFETY: the caller's promise, and tiles write to different elements.
                unsafe {
                    self.transfer.run(pointer(here[from]), pointer(here[to]), &extents, after)
                };
            }
            publish(self.transfer.method == Method::Stream);
            Ok(())
        };
        threads::share(context, self.cycles, self.tiles(), &work)
    }
}

/// With no scratch memory to fit, a tile need only be large enough for long runs on both sides.
fn streamed_blocks(job: &Job, operands: [OperandId; 2]) -> Vec<usize> {
    let mut blocks = vec![1; job.extents.len()];
    for (operand, wanted) in operands.into_iter().zip(STREAMED_RUNS) {
        let stride = |mode: Mode| job.places[operand].strides[mode].unsigned_abs();
        let mut modes = job.modes[ROOT].clone();
        modes.sort_by_key(|&mode| stride(mode).wrapping_sub(1));
        let mut run = job.body.operands[operand].dtype.size();
        for mode in modes {
            let (extent, least) = (job.extents[mode], wanted.div_ceil(run));
            let even = extent.div_ceil((extent / least).max(1));
            let block = if least >= 16 { even.next_multiple_of(16) } else { even };
            blocks[mode] = blocks[mode].max(block.min(extent));
            run = run.saturating_mul(extent);
        }
    }
    blocks
}
