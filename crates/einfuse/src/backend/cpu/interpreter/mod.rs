//! Runs a nest a block of lanes at a time, on any CPU. What can be decided once is decided here.

mod run;

use fearless_simd::Level;

pub(super) use self::run::sized;
use super::nest::{AxisKind, Nest, Shuffle, Slots, Source, Spec, Stmt, Width, Words};
use crate::lower::{Inst, LaneLoop, Prim, ValId, lane_loop};

/// The bytes of a block's widest lanes: enough to hide the cost of dispatch, with a dozen blocks
/// still within the L1 cache.
pub(super) const BLOCK_BYTES: usize = 2048;
/// Keeps blocks from sharing the cache's sets.
const PADDING: usize = 64;

pub(super) struct Interpreter {
    nest: Nest,
    words: Words,
    polls: bool,
    vector_axes: Vec<bool>,
    values: Vec<Decoded>,
    constants: Vec<(ValId, u64)>,
    /// The distance between blocks in the scratch memory. The variables come first.
    pitch: usize,
    pub scratch_bytes: usize,
    level: Level,
}

#[derive(Clone, Copy, Default)]
struct Decoded {
    /// Where it is in the scratch memory.
    offset: usize,
    /// How many of its first lanes are ever read.
    lanes: usize,
    /// Whether a load is copied, not read where it is: a store might overwrite it first.
    copied: bool,
    /// The value whose bits a bitcast shares.
    original: Option<ValId>,
    primitive: Option<(LaneLoop, [ValId; 3])>,
}

impl Interpreter {
    pub fn new(spec: &Spec, nest: Nest) -> Self {
        let mut values = vec![Decoded::default(); nest.defs.len()];
        let mut lifetimes = nest.lifetimes();
        mark_roots(&nest, &nest.body, spec.body.stores.len() > 1, &mut values);
        for (id, def) in nest.defs.iter().enumerate().rev() {
            let (args, Decoded { lanes, copied, .. }) = (nest.args(id), values[id]);
            let read = match nest.source(id) {
                _ if lanes == 0 => continue,
                Some(Source::Shuffle(Shuffle::First, _)) => 1,
                Some(&Source::Shuffle(Shuffle::Down(by), _)) => by + lanes,
                _ => lanes,
            };
            args.iter().for_each(|&arg| values[arg].lanes = values[arg].lanes.max(read));
            match def.inst {
                Inst::Prim(Prim::Bitcast, _)
                    if !matches!(nest.source(args[0]), Some(Source::Variable(_))) =>
                {
                    values[id].original = Some(args[0]);
                    values[args[0]].copied |= copied;
                    lifetimes[args[0]].end = lifetimes[args[0]].end.max(lifetimes[id].end);
                }
                Inst::Prim(prim, _) => {
                    let run = lane_loop(prim, nest.defs[args[0]].lane, def.lane);
                    values[id].primitive =
                        Some((run, [0, 1, 2].map(|at| args[at.min(args.len() - 1)])));
                }
                _ => {}
            }
        }

        let mut held: Vec<ValId> = (0..values.len())
            .filter(|&id| values[id].lanes > 0 && values[id].original.is_none())
            .collect();
        held.sort_by_key(|&id| lifetimes[id].start);
        let sizes = held.iter().map(|&id| nest.defs[id].lane).chain(nest.variables.iter().copied());
        let widest = sizes.map(|lane| lane.size()).max().unwrap_or(1);
        let pitch = (widest * nest.lanes).next_multiple_of(PADDING) + PADDING;
        let (mut slots, mut constants) = (Slots::default(), Vec::new());
        for id in held {
            let slot = slots.take(lifetimes[id].start, lifetimes[id].end);
            values[id].offset = (nest.variables.len() + slot) * pitch;
            if let Inst::Const(bits) = nest.defs[id].inst {
                constants.push((id, bits));
            }
        }
        let vector_axes = spec.axes.iter().map(|axis| axis.kind == AxisKind::Vector).collect();
        let scratch_bytes = (nest.variables.len() + slots.count()) * pitch;
        let (words, polls, level) = (spec.words(), spec.polls, Level::new());
        Self { nest, words, polls, vector_axes, values, constants, pitch, scratch_bytes, level }
    }
}

/// Notes what stores and variables take.
fn mark_roots(nest: &Nest, block: &[Stmt], copies: bool, values: &mut [Decoded]) {
    for stmt in block {
        match *stmt {
            Stmt::Store(ref access, id) => {
                let lanes = if access.width == Width::Scalar { 1 } else { nest.lanes };
                (values[id].lanes, values[id].copied) = (values[id].lanes.max(lanes), copies);
            }
            Stmt::Set(_, id) => values[id].lanes = nest.lanes,
            Stmt::Walk(_, ref phases) => {
                phases.iter().for_each(|phase| mark_roots(nest, &phase.body, copies, values));
            }
            Stmt::Let(_) => {}
        }
    }
}
