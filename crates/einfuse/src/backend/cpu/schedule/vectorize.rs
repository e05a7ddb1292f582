//! Picks the modes that fill the vectors, and those that are unrolled, by a rough count of cycles.

use super::reach::Reach;
use super::traffic::FROM_MEMORY_BYTES;
use super::{PAGE, folds};
use crate::backend::cpu::kernel::{compiles, vector_bytes};
use crate::backend::cpu::nest::AxisKind;
use crate::graph::Fold;
use crate::plan::{Folded, Job, LoopId, Mode, OperandId, ROOT, Reducer, ValueKind};
use crate::{Engine, Kind};

/// The cycles of an instruction.
const COMPILED: f64 = 0.4;
const INTERPRETED: f64 = 5.0;
/// The interpreter's cycles to start on an instruction.
const DISPATCH: f64 = 15.0;
/// The cycles to enter and leave a loop.
const ENTRY: f64 = 6.0;
/// A run of this many vectors hides [`ENTRY`], so no more modes join it.
pub(super) const LONG_RUN: usize = 8;
/// Bounds the instructions that unrolling a mode makes.
const UNROLLED_COST: f64 = 700.0;

/// The vectors of a row up to which its loop costs more to start and end than to run.
const SHORT_ROW: usize = 16;
/// The instructions of a fold's step up to which its loads are what bounds it.
pub(super) const CHEAP_FOLD: f64 = 24.0;

/// Modes that the kernel walks as one, innermost first.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub modes: Vec<Mode>,
    pub kind: AxisKind,
}

#[derive(Clone, Debug)]
pub(crate) struct Vectorized {
    /// The runs of each loop. One that is a vector comes first.
    pub loops: Vec<Vec<Run>>,
    /// For each operand that is staged, the loop whose vector run it is staged along.
    staged: Vec<Option<LoopId>>,
    pub lanes: usize,
    pub cycles: f64,
}

impl Vectorized {
    pub fn new(job: &Job, engine: Engine) -> Self {
        let vector_bytes = vector_bytes(engine);
        let sizes = job.body.values.iter().map(|value| value.dtype.real().arithmetic().size());
        let lanes = vector_bytes / sizes.max().unwrap_or(1);
        let model = Model {
            job,
            lanes,
            vector_bytes,
            compiles: compiles(engine),
            costs: (0..job.modes.len()).map(|id| cost(job, id)).collect(),
        };
        let (cycles, groups) = model.best(ROOT, 1.0);
        let mut loops = vec![Vec::new(); job.modes.len()];
        let (mut staged, mut interleaved) = (vec![None; job.places.len()], Vec::new());
        for (id, modes, reach) in groups {
            loops[id].push(Run { modes, kind: AxisKind::Vector });
            reach.staged.iter().for_each(|&operand| staged[operand] = Some(id));
            interleaved.extend(reach.interleaved);
        }
        model.add_serial_runs(ROOT, &interleaved, &mut loops);
        model.block_in_registers(&mut loops, if vector_bytes == 64 { 6 } else { 4 });
        Self { loops, staged, lanes, cycles }
    }

    pub fn vectors(&self) -> impl Iterator<Item = &[Mode]> {
        self.loops
            .iter()
            .flatten()
            .filter(|run| run.kind == AxisKind::Vector)
            .map(|run| &run.modes[..])
    }

    /// The vector run along which `operand` must be made contiguous in scratch memory, if any.
    pub fn staged(&self, operand: OperandId) -> Option<&[Mode]> {
        Some(&self.loops[(*self.staged.get(operand)?)?][0].modes)
    }
}

/// The instructions of one iteration of a loop, without those of the loops inside it.
pub(super) fn cost(job: &Job, id: LoopId) -> f64 {
    let body = &job.body;
    let mut needed = vec![false; body.values.len()];
    let mut cost = 0;
    for store in body.stores.iter().filter(|_| id == body.store_loop) {
        needed[store.value()] = true;
        cost += 2;
    }
    for (value, about) in body.values.iter().enumerate().rev() {
        let own = match about.kind {
            ValueKind::Fold(Reducer { fold: Fold::Sum, long: false, .. }, within, _)
                if within == id =>
            {
                1
            }
            ValueKind::Fold(_, within, Folded::Elements(_, Some(_))) if within == id => 8,
            ValueKind::Fold(_, within, _) if within == id => 3,
            ValueKind::Apply(op, _) if needed[value] => op.cost(),
            ValueKind::Load(_) | ValueKind::Cast(_) if needed[value] => 1,
            _ => continue,
        };
        about.kind.args().iter().for_each(|&arg| needed[arg] = true);
        cost += if about.dtype == about.dtype.real() { own } else { 3 * own };
    }
    cost as f64
}

/// The cycles of one level of a merge across lanes.
fn merge_cost(reducer: Reducer) -> f64 {
    let each = match reducer.fold {
        Fold::Min | Fold::Max if reducer.dtype.kind() >= Kind::Float => {
            if reducer.long {
                2.5
            } else {
                5.0
            }
        }
        Fold::ArgMin | Fold::ArgMax => 6.0,
        Fold::SquaredDeviations => 15.0,
        _ => 1.0,
    };
    if reducer.dtype.kind() == Kind::Complex { 2.0 * each } else { each }
}

pub(super) struct Model<'a> {
    pub job: &'a Job,
    pub lanes: usize,
    pub vector_bytes: usize,
    compiles: bool,
    costs: Vec<f64>,
}

impl Model<'_> {
    pub fn children(&self, id: LoopId) -> impl Iterator<Item = LoopId> {
        self.job.body.loops[id].children.iter().copied()
    }

    pub fn count(&self, modes: &[Mode]) -> f64 {
        modes.iter().map(|&mode| self.job.extents[mode] as f64).product()
    }

    /// The instructions of one iteration, with no vector axis inside it.
    fn iteration(&self, id: LoopId) -> f64 {
        let inner = self
            .children(id)
            .map(|child| self.count(&self.job.modes[child]) * self.iteration(child));
        self.costs[id] + inner.sum::<f64>()
    }

    /// The least cycles for a loop that is entered `entries` times, and the vector runs for that.
    fn best(&self, id: LoopId, entries: f64) -> (f64, Vec<(LoopId, Vec<Mode>, Reach)>) {
        let trips = entries * self.count(&self.job.modes[id]);
        let (each, dispatch) =
            if self.compiles { (COMPILED, 0.0) } else { (INTERPRETED, DISPATCH) };
        let mut best = (trips * (self.costs[id] * (each + dispatch) + 1.0), Vec::new());
        for (cycles, groups) in self.children(id).map(|child| self.best(child, trips)) {
            best.0 += cycles;
            best.1.extend(groups);
        }
        let merge = self.job.folds(id).map(|(_, reducer)| merge_cost(reducer)).sum::<f64>();
        for group in self.candidates(id) {
            let length = self.count(&group);
            // A partial step costs a half more.
            let steps = (length / self.lanes as f64).floor()
                + if length % self.lanes as f64 > 0.0 { 1.5 } else { 0.0 };
            let reach = self.reach(id, &group, trips / length * steps);
            let cycles = trips / length * ((steps * each + dispatch) * self.iteration(id) + ENTRY)
                + entries * merge * (1.0 + 3.0 * dispatch) * f64::from(self.lanes.min(16).ilog2())
                + reach.cycles;
            if cycles < best.0 {
                best = (cycles, vec![(id, group, reach)]);
            }
        }
        best
    }

    /// The innermost modes taken together, and each other mode alone.
    fn candidates(&self, id: LoopId) -> Vec<Vec<Mode>> {
        let modes = &self.job.modes[id];
        let short = |&end: &usize| self.job.count(&modes[..end - 1]) < LONG_RUN * self.lanes;
        let mut groups: Vec<_> =
            (1..=modes.len()).take_while(short).map(|end| modes[..end].to_vec()).collect();
        if self.job.modes.len() > 1 || self.job.count(&modes[..modes.len().min(1)]) < self.lanes {
            groups.extend(modes.iter().skip(1).map(|&mode| vec![mode]));
        }
        groups
    }

    /// Whether the code stays short enough with `modes` unrolled.
    pub fn can_unroll(&self, modes: &[Mode]) -> bool {
        self.unrolled_cost(ROOT, modes) <= UNROLLED_COST || modes.is_empty()
    }

    fn unrolled_cost(&self, id: LoopId, modes: &[Mode]) -> f64 {
        let inner = self.children(id).map(|child| self.unrolled_cost(child, modes));
        let own = self.job.modes[id].iter().filter(|mode| modes.contains(mode));
        own.fold(self.costs[id] + inner.sum::<f64>(), |cost, &mode| cost * self.count(&[mode]))
    }

    /// Runs several indices of one of the root's modes side by side, if a cheap fold then loads a
    /// vector once for them all.
    fn block_in_registers(&self, loops: &mut [Vec<Run>], most: usize) {
        let job = self.job;
        let Some(within) = job.divisible_loop().filter(|&id| self.children(id).next().is_none())
        else {
            return;
        };
        let Some(vector) = [ROOT, within]
            .into_iter()
            .find_map(|id| loops[id].first().filter(|run| run.kind == AxisKind::Vector))
        else {
            return;
        };
        let moves = |operand: OperandId, modes: &[Mode]| {
            modes.iter().any(|&mode| job.places[operand].strides[mode] != 0)
        };
        let shared = |run: &Run| {
            let loaded = job.memory_operands().filter(|&operand| {
                moves(operand, &vector.modes) && moves(operand, &job.modes[within])
            });
            loaded.filter(|&operand| !moves(operand, &run.modes)).count()
        };
        // Short rows share the cost of their loop instead, but memory prefers one row at a time.
        let is_short = loops[within].first().is_some_and(|run| run.kind == AxisKind::Vector)
            && job.trips(within) <= SHORT_ROW * self.lanes
            && job.total_bytes() < FROM_MEMORY_BYTES / 2
            && self.compiles;
        let candidates = loops[ROOT]
            .iter()
            .enumerate()
            .filter(|(_, run)| run.kind == AxisKind::Serial(1))
            .filter(|(at, run)| shared(run) > 0 || is_short && *at == 0);
        let best = candidates
            .rev()
            .max_by_key(|(_, run)| (shared(run), job.extents[run.modes[0]].min(2 * most)));
        let unrolled = loops[ROOT]
            .iter()
            .any(|run| matches!(run.kind, AxisKind::Unrolled(_)) && shared(run) > 0);
        let Some((at, run)) = best.filter(|_| !unrolled && self.costs[within] <= CHEAP_FOLD) else {
            return;
        };
        let (extent, beside_vector) =
            (job.extents[run.modes[0]], usize::from(loops[ROOT][0].kind == AxisKind::Vector));
        let most = if beside_vector == 1 { most } else { 4 };
        let count = (4..=most)
            .rev()
            .min_by_key(|count| if extent > 64 { 0 } else { extent % count })
            .unwrap_or(most);
        let run = Run { kind: AxisKind::Serial(count), ..loops[ROOT].remove(at) };
        loops[ROOT].insert(beside_vector, run);
    }

    /// Gives each mode that is not in a vector a run of its own, inner loops first. Returns the
    /// instructions of an iteration after unrolling.
    fn add_serial_runs(&self, id: LoopId, interleaved: &[Mode], loops: &mut [Vec<Run>]) -> f64 {
        let mut cost = self.costs[id]
            + self
                .children(id)
                .map(|child| self.add_serial_runs(child, interleaved, loops))
                .sum::<f64>();
        // Unrolling pays where it removes a whole inner loop, or lets iterations share a fold's work.
        let longest = match (self.children(id).next(), loops[id].is_empty()) {
            // A loop keeps more of a matrix product's sums going at once.
            (None, true) if id != ROOT && folds::matrix_product(self.job).is_some() => 6,
            (None, true) if id != ROOT => 16,
            _ if self.job.modes.len() > 1 => 4,
            _ => 0,
        };
        for &mode in &self.job.modes[id] {
            let extent = self.job.extents[mode];
            if loops[id].first().is_some_and(|run| run.modes.contains(&mode)) {
                continue;
            }
            // Far rows that share nothing would only compete for the cache's sets.
            let is_far = |operand: OperandId| {
                self.job.body.operands[operand].written
                    || self.job.places[operand].strides[mode].unsigned_abs() >= PAGE
            };
            let gains = id != ROOT || !self.job.memory_operands().all(is_far);
            let unrolled = interleaved.contains(&mode)
                || gains && extent <= longest && cost * extent as f64 <= UNROLLED_COST;
            cost *= if unrolled { extent as f64 } else { 1.0 };
            let kind = if unrolled { AxisKind::Unrolled(extent) } else { AxisKind::Serial(1) };
            loops[id].push(Run { modes: vec![mode], kind });
        }
        cost
    }
}
