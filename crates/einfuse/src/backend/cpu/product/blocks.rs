//! Cuts a matrix product into tiles whose panels stay in cache.

use crate::plan::{Job, Matrices, Mode};

/// The bytes of a panel's row or column. Three square panels of `f32` then fit in 3 MB.
const SIDE_BYTES: usize = 2048;
/// Smaller tiles would spend over a tenth of their time packing.
const LEAST_SIDE: usize = 128;
/// A long depth is cut into parts, and then tiles shrink, until there are this many tasks. It must not
/// depend on the number of threads, or results would.
const TASKS: usize = 16;
/// Every operand's contiguous mode gets one of these lengths in a tile, as memory serves short runs
/// badly: the first with which the panels fit.
const RUNS: [usize; 4] = [64, 32, 16, 4];
const PANELS_BYTES: usize = 3 << 20;

/// Sorts each class of modes fastest first, and returns the extent of a tile along every mode.
pub(super) fn choose(job: &Job, matrices: &mut Matrices, size: usize) -> Vec<usize> {
    for modes in matrices.own.iter_mut().chain([&mut matrices.depth]) {
        modes.sort_by_cached_key(|&mode| steps(job, mode));
    }
    let fits = |blocks: &Vec<usize>| {
        let [rows, columns, depth] = matrices.sides(blocks);
        (rows * columns + (rows + columns) * depth) * size <= PANELS_BYTES
    };
    let mut choices = RUNS.into_iter().map(|run| with_runs(job, matrices, size, run));
    choices.find(fits).unwrap_or_else(|| with_runs(job, matrices, size, 1))
}

/// The strides along `mode`, in elements and in order.
fn steps(job: &Job, mode: Mode) -> Vec<usize> {
    let in_elements = |operand: usize| {
        job.places[operand].strides[mode].unsigned_abs() / job.body.operands[operand].dtype.size()
    };
    let mut steps: Vec<_> =
        job.memory_operands().map(in_elements).filter(|&step| step > 0).collect();
    steps.sort_unstable();
    steps
}

fn with_runs(job: &Job, matrices: &Matrices, size: usize, run: usize) -> Vec<usize> {
    let mut blocks = vec![1; job.extents.len()];
    let cut = |blocks: &mut [usize], modes: &[Mode], side: usize| {
        for &mode in modes {
            blocks[mode] =
                if steps(job, mode).first() == Some(&1) { job.extents[mode].min(run) } else { 1 };
        }
        for &mode in modes {
            let others: usize =
                modes.iter().filter(|&&other| other != mode).map(|&other| blocks[other]).product();
            let (extent, most) = (job.extents[mode], (side / others).max(blocks[mode]));
            let even = extent.div_ceil(extent.div_ceil(most));
            // Whole vectors, where that leaves the count of tiles as it is.
            blocks[mode] = even
                .next_multiple_of(match even {
                    192.. => 64,
                    _ if most >= 128 => 16,
                    _ => 1,
                })
                .min(most)
                .min(extent);
        }
    };
    let most = (SIDE_BYTES / size).max(256).min(SIDE_BYTES * 2 / size);
    let mut sides = [most, most];
    cut(&mut blocks, &matrices.depth, most);
    loop {
        (0..2).for_each(|side| cut(&mut blocks, &matrices.own[side], sides[side]));
        let longer = usize::from(sides[1] >= sides[0]);
        let tasks =
            job.tiles(&blocks, &job.modes[0]).saturating_mul(most_parts(job, matrices, &blocks));
        if tasks >= TASKS || sides[longer] <= LEAST_SIDE {
            return blocks;
        }
        sides[longer] /= 2;
    }
}

/// How many separate sums the depth is cut into.
pub(super) fn parts(job: &Job, matrices: &Matrices, blocks: &[usize]) -> usize {
    (TASKS / job.tiles(blocks, &job.modes[0])).clamp(1, most_parts(job, matrices, blocks))
}

/// Shorter parts would not pay for their own results.
fn most_parts(job: &Job, matrices: &Matrices, blocks: &[usize]) -> usize {
    (job.tiles(blocks, &matrices.depth) / 4).max(1)
}
