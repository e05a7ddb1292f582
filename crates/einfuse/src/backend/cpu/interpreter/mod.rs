//! Runs a nest a block of lanes at a time, on any CPU. What can be decided once is decided here.

mod decode;
mod run;

use fearless_simd::Level;

use self::decode::{Op, decode};
pub(super) use self::run::sized;
use super::nest::{AxisKind, Nest, Shuffle, Slots, Source, Spec, Stmt, Width, Words};
use crate::lower::{CHUNK_BYTES, Inst, LaneLoop, Prim, ValId, lane_loop};

/// The bytes of a block's widest lanes: enough to hide the cost of dispatch, with eight blocks
/// still within the L1 cache.
pub(super) const BLOCK_BYTES: usize = 4096;
/// A chunk may reach past a block's end, and one more line keeps blocks from sharing the cache's sets.
const PADDING: usize = CHUNK_BYTES + 64;

pub(super) struct Interpreter {
    nest: Nest,
    body: Vec<Op>,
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

#[derive(Clone)]
enum Formula {
    Primitive(LaneLoop, [ValId; 3]),
    /// A variable, and constant terms from the highest power down.
    Polynomial(ValId, Vec<u64>),
}

#[derive(Clone, Default)]
struct Decoded {
    /// Where it is in the scratch memory.
    offset: usize,
    /// How many of its first lanes are ever read.
    lanes: usize,
    /// Whether a load is copied, not read where it is: a store might overwrite it first.
    copied: bool,
    /// Whether something other than a primitive reads it.
    is_read_whole: bool,
    /// Whether its lanes are all equal, and one chunk stands for them. That keeps constants from
    /// filling the L1 cache.
    is_uniform: bool,
    /// The value whose memory it shares, from so many bytes on.
    original: Option<(ValId, usize)>,
    formula: Option<Formula>,
}

impl Interpreter {
    pub fn new(spec: &Spec, nest: Nest) -> Self {
        let mut values = vec![Decoded::default(); nest.defs.len()];
        let mut lifetimes = nest.lifetimes();
        mark_roots(&nest, &nest.body, spec.body.stores.len() > 1, &mut values);
        for (id, def) in nest.defs.iter().enumerate().rev() {
            let (mut args, &Decoded { lanes, copied, is_read_whole, .. }) =
                (nest.args(id), &values[id]);
            let is_variable = |id| matches!(nest.source(id), Some(Source::Variable(_)));
            let (read, whole, skipped) = match (&def.inst, nest.source(id)) {
                _ if lanes == 0 => continue,
                (_, Some(Source::Shuffle(Shuffle::First, _))) => (1, false, None),
                (_, Some(&Source::Shuffle(Shuffle::Down(by), _))) => (by + lanes, true, Some(by)),
                (Inst::Prim(Prim::Bitcast, _), _) if !is_variable(args[0]) => {
                    (lanes, is_read_whole, Some(0))
                }
                (&Inst::Prim(prim, _), _) => {
                    values[id].formula = Some(match terms(&nest, id) {
                        Some(terms) => {
                            args = &args[1..2];
                            Formula::Polynomial(args[0], terms)
                        }
                        None => {
                            let run = lane_loop(prim, nest.defs[args[0]].lane, def.lane);
                            Formula::Primitive(
                                run,
                                [0, 1, 2].map(|at| args[at.min(args.len() - 1)]),
                            )
                        }
                    });
                    (lanes, false, None)
                }
                _ => (lanes, true, None),
            };
            for &arg in args {
                values[arg].lanes = values[arg].lanes.max(read);
                values[arg].is_read_whole |= whole;
            }
            if let Some(skipped) = skipped {
                values[id].original = Some((args[0], skipped * def.lane.size()));
                values[args[0]].copied |= copied;
                lifetimes[args[0]].end = lifetimes[args[0]].end.max(lifetimes[id].end);
            }
        }
        mark_uniform(&nest, &mut values);

        let mut held: Vec<ValId> = (0..values.len())
            .filter(|&id| values[id].lanes > 0 && values[id].original.is_none())
            .collect();
        held.sort_by_key(|&id| lifetimes[id].start);
        let sizes = held.iter().map(|&id| nest.defs[id].lane).chain(nest.variables.iter().copied());
        let widest = sizes.map(|lane| lane.size()).max().unwrap_or(1);
        let pitch = (widest * nest.lanes).next_multiple_of(128) + PADDING;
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
        let body = decode(&nest.body, &values);
        Self {
            nest,
            body,
            words,
            polls,
            vector_axes,
            values,
            constants,
            pitch,
            scratch_bytes,
            level,
        }
    }
}

/// The terms of a value that Horner's rule makes of constants, if there are more than two.
fn terms(nest: &Nest, mut id: ValId) -> Option<Vec<u64>> {
    let (x, mut terms) = (*nest.args(id).get(1)?, Vec::new());
    let constant =
        |id: ValId| if let Inst::Const(bits) = nest.defs[id].inst { Some(bits) } else { None };
    while let Inst::Prim(Prim::MulAdd, args) = &nest.defs[id].inst
        && args[1] == x
    {
        terms.push(constant(args[2])?);
        id = args[0];
    }
    terms.push(constant(id)?);
    terms.reverse();
    (terms.len() > 2).then_some(terms)
}

fn mark_uniform(nest: &Nest, values: &mut [Decoded]) {
    for (id, def) in nest.defs.iter().enumerate() {
        let is_equal = match (&def.inst, nest.source(id)) {
            (Inst::Const(_), _)
            | (_, Some(Source::Word(_) | Source::Shuffle(Shuffle::First, _))) => true,
            (_, Some(Source::Load(access))) => access.width == Width::Scalar,
            (Inst::Prim(_, args), _) => args.iter().all(|&arg| values[arg].is_uniform),
            _ => false,
        };
        if is_equal && !values[id].is_read_whole {
            values[id].is_uniform = true;
            values[id].lanes = values[id].lanes.min(CHUNK_BYTES / def.lane.size());
        }
    }
}

/// Notes what stores and variables take.
fn mark_roots(nest: &Nest, block: &[Stmt], copies: bool, values: &mut [Decoded]) {
    for stmt in block {
        match *stmt {
            Stmt::Store(ref access, id) => {
                let lanes = if access.width == Width::Scalar { 1 } else { nest.lanes };
                (values[id].lanes, values[id].copied) = (values[id].lanes.max(lanes), copies);
                values[id].is_read_whole = true;
            }
            Stmt::Set(_, id) => (values[id].lanes, values[id].is_read_whole) = (nest.lanes, true),
            Stmt::Walk(_, ref phases) => {
                phases.iter().for_each(|phase| mark_roots(nest, &phase.body, copies, values));
            }
            Stmt::Let(_) => {}
        }
    }
}
