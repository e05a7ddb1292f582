//! Makes a schedule ready to run: the kernel, its arguments, and the scratch memory of a tile.

use std::sync::Arc;

use super::LINE;
use super::kernel::Kernel;
use super::nest::{Axis, AxisKind, Spec, Traffic, Words};
use super::schedule::{LONGEST_TILE_CYCLES, Run, Schedule};
use super::stage::{Dimension, Far, Transfer};
use crate::Engine;
use crate::plan::{Job, Kept, Mode, OperandId, ROOT};

/// A kernel is specialised for an unrolled mode's stride up to this. Larger ones vary with shapes.
const BAKED_STRIDE: usize = 256;

pub(super) struct Pass {
    pub schedule: Schedule,
    pub kernel: Arc<Kernel>,
    pub layout: Words,
    /// The kernel's arguments for a full tile, without addresses and scalars.
    pub words: Vec<u64>,
    /// The modes of each of the kernel's axes.
    pub axes: Vec<Vec<Mode>>,
    pub staged: Vec<Staged>,
    /// For each operand, whether the kernel shuffles it.
    pub shuffled: Vec<bool>,
    /// The operands that are a kept row, and where that is in scratch memory.
    pub kept: Option<([OperandId; 2], usize)>,
    /// Staged operands and a kept row come first, and from here the kernel's own.
    pub kernel_scratch: usize,
    /// The modes that tiles cut, fastest first: those of a divided fold, then the root's.
    pub cut: Vec<Mode>,
    /// As [`Spec::polls`].
    pub polls: bool,
}

/// An operand that the kernel sees in scratch memory.
pub(super) struct Staged {
    pub operand: OperandId,
    pub offset: usize,
    pub transfer: Transfer,
}

impl Pass {
    pub fn new(schedule: Schedule, engine: Engine) -> Self {
        let Schedule { job, vectorized, blocks, .. } = &schedule;
        let mut strides: Vec<Vec<isize>> =
            job.places.iter().map(|place| place.strides.clone()).collect();
        let (mut staged, mut scratch) = (Vec::new(), 0);
        for operand in job.memory_operands() {
            if let Some(group) = vectorized.staged(operand) {
                let (dimensions, bytes) = stage(job, blocks, operand, group, &mut strides[operand]);
                let about = job.body.operands[operand];
                let far = (schedule.routes[operand].traffic == Traffic::Prefetched)
                    .then_some(if about.written { Far::Destination } else { Far::Source });
                let transfer = Transfer::new(about.dtype.size(), dimensions, far);
                staged.push(Staged { operand, offset: scratch, transfer });
                scratch += bytes.next_multiple_of(LINE);
            }
        }

        let kept = job.body.kept.map(|Kept { within, operands, .. }| {
            let offset = scratch;
            scratch += (job.trips(within) * job.body.operands[operands[0]].dtype.size())
                .next_multiple_of(LINE);
            (operands, offset)
        });

        let (mut spec_axes, mut axes, mut loops) = (Vec::new(), Vec::new(), Vec::new());
        for runs in &vectorized.loops {
            let first = axes.len();
            for Run { modes, kind } in
                runs.iter().filter(|run| run.kind == AxisKind::Vector || blocks[run.modes[0]] > 1)
            {
                let known = |operand: OperandId| {
                    let stride = strides[operand][modes[0]];
                    let memory = job.places[operand].buffer.is_some()
                        || kept.is_some_and(|kept| kept.0.contains(&operand));
                    let near = stride.unsigned_abs() <= BAKED_STRIDE
                        || vectorized.staged(operand).is_some();
                    (stride == 0 || memory && *kind != AxisKind::Serial(1) && near)
                        .then_some(stride as i32)
                };
                spec_axes
                    .push(Axis { kind: *kind, strides: (0..strides.len()).map(known).collect() });
                axes.push(modes.clone());
            }
            loops.push((first..axes.len()).collect());
        }
        // The kernel finds a staged operand in cache.
        let mut traffic: Vec<_> = schedule.routes.iter().map(|route| route.traffic).collect();
        staged.iter().for_each(|staged| traffic[staged.operand] = Traffic::Plain);
        let polls = schedule.cycles * job.share(blocks, 0..blocks.len()) > LONGEST_TILE_CYCLES;
        let spec = Spec { body: job.body.clone(), axes: spec_axes, loops, traffic, polls };

        let layout = spec.words();
        let mut words = vec![0; layout.scalar(0)];
        for (axis, modes) in axes.iter().enumerate() {
            words[layout.extent(axis)] = modes.iter().map(|&mode| blocks[mode] as u64).product();
            for (operand, strides) in strides.iter().enumerate() {
                words[layout.stride(axis, operand)] = strides[modes[0]] as u64;
            }
        }
        let runs =
            vectorized.vectors().map(|group| group.iter().map(|&mode| blocks[mode]).product());
        let kernel = Kernel::get(&spec, engine, runs.max().unwrap_or(1));
        let cut = tile_order(&schedule, &staged);
        Self {
            shuffled: (0..job.places.len()).map(|operand| spec.is_shuffled(operand)).collect(),
            schedule,
            kernel,
            layout,
            words,
            axes,
            staged,
            kept,
            kernel_scratch: scratch,
            cut,
            polls,
        }
    }
}

/// Lays a tile of `operand` out with `group` contiguous. Returns its dimensions and its bytes.
fn stage(
    job: &Job,
    blocks: &[usize],
    operand: OperandId,
    group: &[Mode],
    strides: &mut [isize],
) -> (Vec<Dimension>, usize) {
    let about = job.body.operands[operand];
    let mut others: Vec<Mode> =
        (0..blocks.len()).filter(|mode| strides[*mode] != 0 && !group.contains(mode)).collect();
    others.sort_by_key(|&mode| strides[mode].unsigned_abs());
    let (mut bytes, mut dimensions) = (about.dtype.size(), Vec::new());
    for (at, &mode) in group.iter().chain(&others).enumerate() {
        if at == group.len() && bytes >= 2 * LINE {
            // An odd number of lines between rows spreads them over the cache's sets.
            bytes = (bytes.div_ceil(LINE) | 1) * LINE;
        }
        let (memory, scratch) = (strides[mode], bytes as isize);
        let (from, to) = if about.written { (scratch, memory) } else { (memory, scratch) };
        dimensions.extend(Dimension::new(job, blocks, mode, from, to));
        strides[mode] = scratch;
        bytes *= blocks[mode];
    }
    (dimensions, bytes)
}

fn tile_order(schedule: &Schedule, staged: &[Staged]) -> Vec<Mode> {
    let Schedule { job, blocks, division, .. } = schedule;
    let mut modes = job.modes[ROOT].clone();
    let inputs: Vec<_> =
        staged.iter().filter(|staged| !job.body.operands[staged.operand].written).collect();
    if let [first] = inputs[..] {
        // Follow a lone staged input: its rows go on where they left off, or it need not be staged again.
        modes.sort_by_key(|&mode| job.places[first.operand].strides[mode].unsigned_abs());
    }
    let folded = division.iter().flat_map(|division| job.modes[division.within].iter().copied());
    folded.chain(modes).filter(|&mode| blocks[mode] < job.extents[mode]).collect()
}
