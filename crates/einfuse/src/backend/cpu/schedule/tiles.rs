//! Cuts a job into tiles in which every operand has long contiguous runs.

use super::super::nest::AxisKind;
use super::super::threads::THREADED_CYCLES;
use super::reach::MOST_STAGED_BYTES;
use super::vectorize::{Run, Vectorized};
use crate::plan::{Job, LoopId, Mode, OperandId, ROOT};

/// A stage of a tile's growth: the runs that it aims at, and what the tile may then hold and cost.
#[derive(Clone, Copy)]
struct Stage {
    staged_run: usize,
    direct_run: usize,
    staged_bytes: usize,
    bytes: usize,
    cycles: f64,
}

/// Runs of a few cache lines matter more than the L2 cache does: memory serves shorter ones badly.
const USABLE: Stage =
    Stage { staged_run: 512, direct_run: 2048, staged_bytes: 2 << 20, bytes: 8 << 20, cycles: 2e6 };
/// Longer runs spare page walks and restarts of the prefetcher, as long as the tile stays in L2.
const LONG: Stage = Stage {
    staged_run: 4096,
    direct_run: 64 << 10,
    staged_bytes: 256 << 10,
    bytes: 1 << 20,
    cycles: 2e6,
};
/// A tile this large hides the cost of starting it, and what it stages stays in L1.
const FILLED: Stage = Stage { staged_bytes: 32 << 10, bytes: 256 << 10, cycles: 1e5, ..LONG };
/// So many indices of a mode that is blocked in registers make the operand they share cheap to fetch.
const SHARING: usize = 48;

/// The extent of a tile along each mode.
pub(super) struct Tiling<'a> {
    job: &'a Job,
    vectorized: &'a Vectorized,
    pub blocks: Vec<usize>,
    /// The modes that tiles may cut, in the order in which they grow.
    free: Vec<Mode>,
    /// The fold that tiles cut, and the most of its iterations that one may hold.
    divided: Option<(LoopId, usize)>,
    /// Leaves tiles for other threads.
    most_share: f64,
}

impl<'a> Tiling<'a> {
    /// Cuts the root's modes, and those of the fold `divided`. Threads share `cycles` of work.
    pub fn new(
        job: &'a Job,
        vectorized: &'a Vectorized,
        divided: Option<LoopId>,
        most_folded: usize,
        cycles: f64,
    ) -> Self {
        let mut tiling = Self {
            job,
            vectorized,
            blocks: job.extents.clone(),
            free: Vec::new(),
            divided: divided.map(|id| (id, most_folded)),
            most_share: if cycles < THREADED_CYCLES {
                1.0
            } else {
                (0.5 * THREADED_CYCLES / cycles).max(0.125)
            },
        };
        for run in divided.into_iter().chain([ROOT]).flat_map(|id| &vectorized.loops[id]) {
            // A vector run stays contiguous only if it is cut along its outermost mode.
            let (&mode, inner) = run.modes.split_last().expect("a run has a mode");
            tiling.blocks[mode] = match run.kind {
                AxisKind::Unrolled(_) => continue,
                AxisKind::Serial(count) => count.min(job.extents[mode]),
                AxisKind::Vector => {
                    let least =
                        (2 * vectorized.lanes).div_ceil(job.count(inner)).next_power_of_two();
                    least.min(job.extents[mode])
                }
            };
            tiling.free.push(mode);
        }
        tiling.share_loads();
        tiling.lengthen_runs(USABLE);
        tiling.deepen();
        tiling.lengthen_runs(LONG);
        tiling.fill();
        tiling.even_out();
        tiling
    }

    /// The bytes of `operand` that one tile touches, or holds in scratch memory.
    fn bytes(&self, operand: OperandId) -> usize {
        let staged = self.vectorized.staged(operand).unwrap_or(&[]);
        let held =
            |&mode: &Mode| self.job.places[operand].strides[mode] != 0 || staged.contains(&mode);
        let size = self.job.body.operands[operand].dtype.size();
        (0..self.blocks.len())
            .filter(held)
            .fold(size, |bytes, mode| bytes.saturating_mul(self.blocks[mode]))
    }

    fn total_bytes(&self, only_staged: bool) -> usize {
        let counted =
            |&operand: &OperandId| !only_staged || self.vectorized.staged(operand).is_some();
        self.job
            .memory_operands()
            .filter(counted)
            .fold(0, |sum, operand| sum.saturating_add(self.bytes(operand)))
    }

    pub fn stages(&self) -> bool {
        self.total_bytes(true) > 0
    }

    pub fn fits_scratch(&self) -> bool {
        self.total_bytes(true) <= MOST_STAGED_BYTES
    }

    pub fn cycles(&self) -> f64 {
        self.vectorized.cycles * self.share()
    }

    /// The part of the job that one tile is.
    fn share(&self) -> f64 {
        self.job.share(&self.blocks, self.free.iter().copied())
    }

    pub fn count(&self, id: LoopId) -> usize {
        self.job.tiles(&self.blocks, &self.job.modes[id])
    }

    /// The bytes that `operand` has in a row within a tile, and the mode that would lengthen them.
    pub fn run(&self, operand: OperandId) -> (usize, Option<Mode>) {
        let stride = |mode: Mode| self.job.places[operand].strides[mode].unsigned_abs();
        let mut modes: Vec<Mode> =
            (0..self.blocks.len()).filter(|&mode| stride(mode) != 0).collect();
        modes.sort_by_key(|&mode| stride(mode));
        let mut bytes = self.job.body.operands[operand].dtype.size();
        for mode in modes {
            // A gap of less than a cache line is fetched all the same.
            if stride(mode) >= bytes + 64 {
                break;
            }
            bytes += stride(mode) * (self.blocks[mode] - 1);
            if self.blocks[mode] < self.job.extents[mode] {
                return (bytes, Some(mode));
            }
        }
        (bytes, None)
    }

    /// Doubles a block, unless the tile then passes a limit.
    fn grow(&mut self, mode: Mode, stage: Stage) -> bool {
        let Stage { staged_bytes, bytes, cycles, .. } = stage;
        let (block, before) =
            (self.blocks[mode], [true, false].map(|staged| self.total_bytes(staged)));
        self.blocks[mode] = block.saturating_mul(2).min(self.job.extents[mode]);
        // What is over a limit whatever the tile, such as a table that every tile reads, does not count.
        let within = |staged, limit: usize| {
            self.total_bytes(staged) - before[usize::from(!staged)] <= limit / 2
        };
        let grown = self.blocks[mode] > block
            && within(true, staged_bytes)
            && within(false, bytes)
            && self.total_bytes(true) <= MOST_STAGED_BYTES.max(before[0])
            && self.cycles() <= cycles
            && self.share() <= self.most_share
            && self.divided.is_none_or(|(id, most)| {
                let modes = &self.job.modes[id];
                !modes.contains(&mode)
                    || modes.iter().map(|&mode| self.blocks[mode]).product::<usize>() <= most
            });
        if !grown {
            self.blocks[mode] = block;
        }
        grown
    }

    /// Each tile of a column fold reads and writes its states, so it takes all the rows that it may.
    fn deepen(&mut self) {
        let Some((id, ..usize::MAX)) = self.divided else { return };
        for &mode in &self.job.modes[id] {
            while self.free.contains(&mode) && self.grow(mode, USABLE) {}
        }
    }

    /// A mode that is blocked in registers reuses what it loads, so more of it saves traffic too.
    fn share_loads(&mut self) {
        for run in &self.vectorized.loops[ROOT] {
            if let AxisKind::Serial(2..) = run.kind {
                while self.blocks[run.modes[0]] < SHARING && self.grow(run.modes[0], LONG) {}
            }
        }
    }

    /// Serves the operand with the shortest run, until all are long or the tile is full.
    fn lengthen_runs(&mut self, stage: Stage) {
        let largest =
            self.job.memory_operands().map(|operand| self.job.bytes(operand)).max().unwrap_or(0);
        let mut stuck = Vec::new();
        loop {
            // An operand that is far smaller than the largest is read again and again, from cache.
            let matters = |&operand: &OperandId| {
                self.job.bytes(operand) >= largest / 64 || self.vectorized.staged(operand).is_some()
            };
            let runs = self.job.memory_operands().filter(matters).filter_map(|operand| {
                let (length, mode) = self.run(operand);
                let wanted =
                    self.vectorized.staged(operand).map_or(stage.direct_run, |_| stage.staged_run);
                // A short run costs most in an output, whose partial lines are read and then written.
                let weight = if self.job.body.operands[operand].written { 1 } else { 4 };
                Some((
                    length * weight,
                    mode.filter(|mode| length < wanted && !stuck.contains(mode))?,
                ))
            });
            let Some((_, mode)) = runs.min() else { return };
            if !self.grow(mode, stage) {
                stuck.push(mode);
            }
        }
    }

    /// Grows a small tile until it hides the cost of starting it.
    fn fill(&mut self) {
        for mode in self.free.clone() {
            while self.grow(mode, FILLED) {}
        }
    }

    /// Avoids a sliver at the end of a mode, and keeps whole cache lines.
    fn even_out(&mut self) {
        for &mode in &self.free {
            let (extent, block) = (self.job.extents[mode], self.blocks[mode]);
            let even = extent.div_ceil(extent.div_ceil(block));
            let grain = match self.vectorized.loops[ROOT].iter().find(|run| run.modes == [mode]) {
                Some(&Run { kind: AxisKind::Serial(count @ 2..), .. }) => count,
                _ => (block / 4).clamp(1, 64).next_power_of_two(),
            };
            self.blocks[mode] = even.next_multiple_of(grain).min(block);
        }
    }
}
