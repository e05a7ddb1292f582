//! Turns a nest's statements into operations that hold all they need, so that a step looks up little.

use super::{Decoded, Formula};
use crate::backend::cpu::nest::{Access, AxisId, Pace, Stmt, Width};
use crate::lower::ValId;

pub(super) enum Op {
    Compute {
        id: ValId,
        /// As [`Decoded`] has them.
        offset: usize,
        lanes: usize,
        formula: Formula,
        /// The store that comes next, which it may be able to do by itself.
        target: Option<Access>,
    },
    /// The first value is the second, from so many bytes on.
    Share(ValId, ValId, usize),
    /// A load, a word, a variable or a call.
    Define(ValId),
    Store(Access, ValId),
    Set(usize, ValId),
    Walk(AxisId, Vec<(Pace, Vec<Op>)>),
}

pub(super) fn decode(block: &[Stmt], values: &[Decoded]) -> Vec<Op> {
    let op = |(at, stmt): (usize, &Stmt)| {
        Some(match *stmt {
            Stmt::Let(id) => match values[id] {
                Decoded { lanes: 0, .. } => return None,
                Decoded { original: Some((from, skipped)), .. } => Op::Share(id, from, skipped),
                Decoded { formula: Some(ref formula), offset, lanes, .. } => {
                    let target = match block.get(at + 1) {
                        Some(Stmt::Store(access, stored)) if *stored == id => Some(access.clone()),
                        _ => None,
                    };
                    let target = target.filter(|access| access.width == Width::Vector);
                    Op::Compute { id, offset, lanes, formula: formula.clone(), target }
                }
                _ => Op::Define(id),
            },
            Stmt::Store(ref access, id) => Op::Store(access.clone(), id),
            Stmt::Set(variable, id) => Op::Set(variable, id),
            Stmt::Walk(axis, ref phases) => {
                let phases = phases.iter().map(|it| (it.pace, decode(&it.body, values)));
                Op::Walk(axis, phases.collect())
            }
        })
    };
    block.iter().enumerate().filter_map(op).collect()
}
