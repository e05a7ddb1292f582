//! How a kernel gets vectors of an operand, and a rough count of the cycles for that.

use super::UNCACHED_BYTES;
use super::vectorize::{LONG_RUN, Model};
use crate::plan::{Job, LoopId, Mode, OperandId, ROOT};

/// The cycles to stage a vector's bytes by shuffles, in cache. From memory it takes longer, since
/// the kernel then asks for nothing while it runs.
const STAGED: [f64; 2] = [6.0, 8.0];
/// The cycles to stage an element by itself.
const GATHERED: f64 = 1.2;
const L1_BYTES: f64 = 32_768.0;
/// Bounds a thread's scratch memory.
pub(super) const MOST_STAGED_BYTES: usize = 3 << 20;
/// The most lanes from one element to the next that shuffles bridge.
const WIDEST_LATTICE: usize = 16;

/// What a vector run needs done for the operands that are not contiguous along it.
#[derive(Clone, Default)]
pub(super) struct Reach {
    pub cycles: f64,
    /// Those that are copied to or from scratch memory. The kernel shuffles the others.
    pub staged: Vec<OperandId>,
    /// The modes that must be unrolled, so that their indices share those shuffles.
    pub interleaved: Vec<Mode>,
}

/// The stride of `operand` along `group`, if it has a single one.
fn even_stride(job: &Job, operand: OperandId, group: &[Mode]) -> Option<isize> {
    let strides = &job.places[operand].strides;
    let continues = |pair: &[Mode]| {
        strides[pair[0]].checked_mul(job.extents[pair[0]] as isize) == Some(strides[pair[1]])
    };
    group.windows(2).all(continues).then_some(strides[group[0]])
}

/// The mode along which the elements of `operand` touch, and how many do so outside `group`.
fn dense_run(job: &Job, operand: OperandId, group: &[Mode]) -> (Option<Mode>, usize) {
    let (strides, size) = (&job.places[operand].strides, job.body.operands[operand].dtype.size());
    let after = |run: usize| strides.iter().position(|stride| stride.unsigned_abs() == run * size);
    let mut run = 1;
    while let Some(mode) = after(run).filter(|mode| !group.contains(mode) && job.extents[*mode] > 1)
    {
        run *= job.extents[mode];
    }
    (after(1), run)
}

impl Model<'_> {
    /// For `group` as the vector run of the loop `id`, which then takes so many `steps` in all.
    pub(super) fn reach(&self, id: LoopId, group: &[Mode], steps: f64) -> Reach {
        let job = self.job;
        let (mut reach, mut least_bytes) = (Reach::default(), 0.0);
        for (operand, place) in job.places.iter().enumerate() {
            let size = job.body.operands[operand].dtype.size() as isize;
            let stride = even_stride(job, operand, group);
            if stride.is_some_and(|stride| stride == 0 || stride == size || place.buffer.is_none())
            {
                continue;
            }
            let (staging, bytes) = self.staging(operand, group);
            let shuffling = stride.and_then(|stride| self.shuffling(id, operand, stride));
            let shuffling = shuffling.filter(|(each, modes)| {
                let mut all = [&modes[..], &reach.interleaved].concat();
                all.sort_unstable();
                all.dedup();
                steps * each < staging && self.can_unroll(&all)
            });
            match shuffling {
                Some((each, modes)) => {
                    reach.cycles += steps * each;
                    reach.interleaved.extend(modes);
                }
                None => {
                    (reach.cycles, least_bytes) = (reach.cycles + staging, least_bytes + bytes);
                    reach.staged.push(operand);
                }
            }
        }
        if least_bytes > MOST_STAGED_BYTES as f64 {
            reach.cycles = f64::INFINITY;
        }
        reach
    }

    /// The cycles of a step of the loop `id` that go to shuffling `operand`, and the modes that lie
    /// within its `stride`.
    fn shuffling(&self, id: LoopId, operand: OperandId, stride: isize) -> Option<(f64, Vec<Mode>)> {
        let (job, about) = (self.job, self.job.body.operands[operand]);
        let (strides, size) = (&job.places[operand].strides, about.dtype.size());
        let parts = size / about.dtype.real().size();
        let apart = stride.unsigned_abs() / size * parts;
        let is_inner =
            |&mode: &Mode| (1..stride.unsigned_abs()).contains(&strides[mode].unsigned_abs());
        let inner: Vec<Mode> = (0..strides.len()).filter(is_inner).collect();
        let columns = job.count(&inner).saturating_mul(parts);
        let in_elements = |stride: isize| stride.unsigned_abs().is_multiple_of(size);
        let leaves_gaps = about.written && columns < apart;
        let pick = match self.vector_bytes {
            64 => 0.7,
            // AVX2 has no shuffle of two registers, and its masked stores are slow.
            32 if !leaves_gaps => 2.0,
            _ => return None,
        };
        let fits = apart <= WIDEST_LATTICE && columns <= 2 * apart;
        if !(fits && in_elements(stride) && inner.iter().all(|&mode| in_elements(strides[mode]))) {
            return None;
        }
        let halvings = apart.trailing_zeros() as usize;
        let shared = apart * (halvings + (apart >> halvings) - 1);
        let picks = shared.min(columns * (apart - 1)).max(columns);
        let moves = apart as f64 * if leaves_gaps { 2.0 } else { 0.5 };
        let deeper = self.modes_inside(id).into_iter().filter(|&mode| strides[mode] != 0);
        let each = (picks as f64 * pick + moves) / job.count(&inner) as f64;
        Some((each * self.count(&deeper.collect::<Vec<_>>()), inner))
    }

    fn modes_inside(&self, id: LoopId) -> Vec<Mode> {
        let all = |child: LoopId| [&self.job.modes[child][..], &self.modes_inside(child)].concat();
        self.children(id).flat_map(all).collect()
    }

    /// The cycles to make `operand` contiguous along `group`, and the least bytes that this takes.
    fn staging(&self, operand: OperandId, group: &[Mode]) -> (f64, f64) {
        let (job, about) = (self.job, self.job.body.operands[operand]);
        let place = &job.places[operand];
        if place.buffer.is_none() {
            return (f64::INFINITY, 0.0);
        }
        let tiled = |mode: &Mode| {
            let mut loops = [Some(ROOT), job.divisible_loop()].into_iter().flatten();
            loops.any(|id| job.modes[id].contains(mode))
        };
        let varies = |mode: &Mode| place.strides[*mode] != 0;
        let held = (0..job.extents.len()).filter(|mode| varies(mode) || group.contains(mode));
        let (outer, whole): (Vec<_>, Vec<_>) = held.partition(tiled);
        let size = about.dtype.size() as f64;
        let least_rows = if outer.is_empty() { 1 } else { 2 * LONG_RUN * self.lanes };
        // A row that repeats is staged once, for every tile.
        let mut elements = self.count(&outer) * self.count(&whole);
        if !varies(&group[group.len() - 1]) {
            elements = elements.min(job.bytes(operand) as f64 / size * 1024.0);
        }
        // What a vector's worth of indices reads again and again may come from L2, at a cycle a load.
        let slab = elements / self.count(group) * size * self.lanes as f64;
        let uses: f64 = job.extents.iter().map(|&extent| extent as f64).product();
        let spills = job.divisible_loop().is_some() && slab > L1_BYTES && uses > 2.0 * elements;
        let rereading = if spills { uses / self.lanes as f64 } else { 0.0 };
        let vector = STAGED[usize::from(job.bytes(operand) > 4 * UNCACHED_BYTES)];
        let in_vectors = 0.05 + vector * size / self.vector_bytes.min(64) as f64;
        let each = match dense_run(job, operand, group) {
            (Some(first), _) if first == group[0] => {
                in_vectors.max(GATHERED / self.count(&[first]))
            }
            (Some(_), ..=4) => in_vectors,
            // The last square block of a run overlaps its neighbour.
            (Some(_), run) if run * about.dtype.size() >= 16 => {
                let side = (1 << run.ilog2()).min(16);
                in_vectors * (run.next_multiple_of(side) as f64 / run as f64)
            }
            _ => GATHERED,
        };
        let copying = 80.0 + elements * each * if about.written { 1.5 } else { 1.0 };
        (rereading + copying, size * self.count(&whole) * least_rows as f64)
    }
}
