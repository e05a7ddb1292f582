//! AVX-512's mask registers. A comparison stays in one if all its readers can take it from there;
//! any other becomes a vector, as on AVX2.

use iced_x86::Register::{self, K1, K4, K5, K6, K7};

use super::Emitter;
use crate::backend::cpu::nest::{Nest, Stmt};
use crate::lower::{Inst, Prim, ValId};

/// K0 is scratch, and K2 and K3 belong to partial moves.
const REGISTERS: [Register; 5] = [K1, K4, K5, K6, K7];

pub(super) struct Masks {
    /// Whether some reader needs each value as a vector.
    as_vector: Vec<bool>,
    holders: [Option<ValId>; REGISTERS.len()],
}

impl Masks {
    pub fn new(nest: &Nest) -> Self {
        let mut masks =
            Self { as_vector: vec![false; nest.defs.len()], holders: Default::default() };
        masks.find_readers(nest, &nest.body);
        masks
    }

    fn find_readers(&mut self, nest: &Nest, block: &[Stmt]) {
        for stmt in block {
            let takes_mask = match stmt {
                Stmt::Let(id) => match nest.defs[*id].inst {
                    Inst::Prim(Prim::Convert, _) => !nest.defs[*id].lane.is_float(),
                    Inst::Prim(prim, _) => prim == Prim::Select,
                    _ => false,
                },
                Stmt::Walk(_, phases) => {
                    phases.iter().for_each(|phase| self.find_readers(nest, &phase.body));
                    false
                }
                _ => false,
            };
            nest.reads(stmt)
                .iter()
                .skip(takes_mask.into())
                .for_each(|&id| self.as_vector[id] = true);
        }
    }

    pub fn register(&self, id: ValId) -> Option<Register> {
        self.holders.iter().position(|&holder| holder == Some(id)).map(|at| REGISTERS[at])
    }
}

impl Emitter<'_> {
    /// A mask register for the whole life of a comparison, if it can have one.
    pub(super) fn claim_mask(&mut self, id: ValId) -> Option<Register> {
        let is_free =
            |holder: &Option<ValId>| holder.is_none_or(|other| self.registers.has_ended(other));
        let at =
            self.masks.holders.iter().position(is_free).filter(|_| !self.masks.as_vector[id])?;
        self.masks.holders[at] = Some(id);
        Some(REGISTERS[at])
    }
}
