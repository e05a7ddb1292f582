//! Decides how a job runs on the CPU: its vector axes, its tiles, and what is staged or streamed.

mod columns;
mod folds;
mod keep;
mod reach;
mod tiles;
mod traffic;
mod vectorize;

use self::tiles::Tiling;

pub(super) use self::traffic::LOOKAHEAD_BYTES;
use self::traffic::{Route, routes};
pub(super) use self::vectorize::{Run, Vectorized};

use super::nest::Traffic;
use super::threads::THREADED_CYCLES;

use crate::plan::{Job, LoopId, Mode, OperandId, ROOT};
use crate::{Engine, Layout, Result};

/// Bytes that a core moves in a cycle, from its own caches and from the outer ones.
const BYTES_PER_CYCLE: [f64; 2] = [40.0, 24.0];
/// Keeps Ctrl-C prompt.
pub(super) const LONGEST_TILE_CYCLES: f64 = 5e7;
/// A fold is cut into pieces until there are this many tasks. It must not depend on the number of
/// threads, or sums would.
const TASKS: usize = 64;
/// A fold with no more iterations than this is not cut.
const SHORT_FOLD: usize = 16;
/// A short fold is worth cutting too if the folds inside it run this often.
const LONG_NEST: usize = 1 << 16;
/// Prefetchers follow one stream in a page, and the L1 cache's sets repeat with it.
const PAGE: usize = 4096;
/// From this size an operand does not stay in a core's own cache.
const UNCACHED_BYTES: usize = 1 << 20;

pub(super) struct Schedule {
    pub job: Job,
    pub vectorized: Vectorized,
    /// The extent of a tile along each mode.
    pub blocks: Vec<usize>,
    pub routes: Vec<Route>,
    pub division: Option<Division>,
    pub cycles: f64,
}

/// A fold whose tiles each merge into a state in memory.
#[derive(Clone, Copy)]
pub(super) struct Division {
    pub within: LoopId,
    /// How many states there are for each output, so that threads can share its fold.
    pub parts: usize,
    /// The operands from this one on are the states. Each part lies an operand's size after the last.
    pub first_state: OperandId,
    /// Whether every fold is of bools, and one element can decide it.
    pub stops_early: bool,
}

/// The cycles that a core takes to move so many bytes.
pub(super) fn moving_cycles(bytes: usize) -> f64 {
    let near = bytes.min(UNCACHED_BYTES);
    near as f64 / BYTES_PER_CYCLE[0] + (bytes - near) as f64 / BYTES_PER_CYCLE[1]
}

/// One schedule, or two if the job's fold is divided. The states of that are added to `layouts`.
pub(super) fn schedule(
    mut job: Job,
    layouts: &mut Vec<Layout>,
    engine: Engine,
) -> Result<Vec<Schedule>> {
    folds::relax_product(&mut job);
    let vectorized = Vectorized::new(&job, engine);
    keep::keep_row(&mut job, &vectorized);
    folds::simplify(&mut job, &vectorized);
    let cycles = vectorized.cycles.max(moving_cycles(job.total_bytes()));
    let whole = Tiling::new(&job, &vectorized, None, usize::MAX, cycles);
    let divided = job.divisible_loop().map(|within| {
        (within, columns::slab(&job, &vectorized, within), folds::settles(&job, within))
    });
    let divided = divided.filter(|&(within, slab, stops_early)| {
        let long = job.trips(within) > SHORT_FOLD;
        let starved = cycles > 2.0 * THREADED_CYCLES && whole.count(ROOT) < 4;
        !whole.fits_scratch()
            || (long || job.innermost_trips(within) > LONG_NEST)
                && (starved || whole.cycles() > LONGEST_TILE_CYCLES)
            || long && slab.is_some()
            || stops_early && job.trips(within) > 1 << 16
    });
    let Some((within, slab, stops_early)) = divided else {
        // Tiles serve threads and scratch memory, and a brief job may need neither.
        let in_one_go = cycles < THREADED_CYCLES && job.modes[ROOT].len() == 1 && !whole.stages();
        let routes = routes(&job, &vectorized, &whole, job.total_bytes());
        let blocks = if in_one_go { job.extents.clone() } else { whole.blocks };
        return Ok(vec![Schedule { job, vectorized, blocks, routes, division: None, cycles }]);
    };
    let rows = slab.unwrap_or(usize::MAX);
    let tiling = Tiling::new(&job, &vectorized, Some(within), rows, cycles);
    let kept: Vec<Mode> = vectorized.loops[ROOT].iter().flat_map(|run| run.modes.clone()).collect();
    // More parts than this would make the states a noticeable share of the traffic.
    let worthwhile = (job.innermost_trips(within) / 128).max(2);
    let parts = (TASKS / tiling.count(ROOT)).min(tiling.count(within)).min(worthwhile).max(1);
    // A power of two divides evenly among the usual counts of threads.
    let parts = 1 << parts.ilog2();
    let division = Division { within, parts, first_state: job.places.len(), stops_early };
    let (mut routes, blocks) =
        (routes(&job, &vectorized, &tiling, job.total_bytes()), tiling.blocks);
    let (partial, last) = job.divide(within, &kept, parts, layouts)?;
    // The outputs are the second job's, and the states stay in cache.
    routes
        .iter_mut()
        .filter(|route| route.traffic != Traffic::Prefetched)
        .for_each(|route| *route = Route::PLAIN);
    routes.resize(partial.places.len(), Route::PLAIN);
    let partial =
        Schedule { job: partial, vectorized, blocks, routes, division: Some(division), cycles };
    Ok(vec![partial, Schedule::whole(last, engine, 0)])
}

impl Schedule {
    /// For a job whose folds are short, and whose last operand is in cache. It may be a tile of a pass
    /// that moves `whole_bytes`.
    pub fn whole(job: Job, engine: Engine, whole_bytes: usize) -> Self {
        let vectorized = Vectorized::new(&job, engine);
        let tiling = Tiling::new(&job, &vectorized, None, usize::MAX, 0.0);
        let (mut routes, blocks) = (routes(&job, &vectorized, &tiling, whole_bytes), tiling.blocks);
        routes[job.places.len() - 1] = Route::PLAIN;
        Self { cycles: vectorized.cycles, job, vectorized, blocks, routes, division: None }
    }
}
