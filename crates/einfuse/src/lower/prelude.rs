//! The part of a program that depends on scalars alone, and so runs once a call.

use smallvec::SmallVec;

use super::{Def, Inst, Leaf, Part, Program, ValId, evaluate};
use crate::tensor::Bits;

pub(crate) struct Prelude {
    /// Arguments are positions in this list. An input is twice a parameter's number, plus one for
    /// its imaginary part.
    defs: Vec<Def>,
    results: Vec<usize>,
}

impl Prelude {
    /// The prelude that computes `results`.
    pub fn new(program: &Program, results: &[ValId]) -> Self {
        let needed = program.needed(results.iter().copied(), &[]);
        let position = |id: &ValId| needed.partition_point(|earlier| earlier < id);
        let renumbered = |&id: &ValId| {
            let Def { lane, inst } = &program.defs[id];
            let inst = match *inst {
                Inst::Input(leaf) => match program.leaves[leaf] {
                    Leaf::Param(param, part) => {
                        Inst::Input(2 * param + usize::from(part == Part::Imaginary))
                    }
                    other => unreachable!("{other:?} is no scalar"),
                },
                _ => inst.map_args(|arg| position(&arg)),
            };
            Def { lane: *lane, inst }
        };
        Self {
            defs: needed.iter().map(renumbered).collect(),
            results: results.iter().map(position).collect(),
        }
    }

    /// Appends the bits of each result.
    #[inline]
    pub fn run(&self, params: &[Bits], results: &mut impl Extend<u64>) {
        if self.results.is_empty() {
            return;
        }
        let mut values = SmallVec::<[u64; 32]>::new();
        for Def { lane, inst } in &self.defs {
            values.push(match *inst {
                Inst::Input(input) if input % 2 == 0 => params[input / 2].re,
                Inst::Input(input) => params[input / 2].im,
                _ => {
                    let args = inst.args().iter().map(|&arg| (self.defs[arg].lane, values[arg]));
                    evaluate(*lane, inst, &args.collect::<SmallVec<[_; 6]>>())
                }
            });
        }
        results.extend(self.results.iter().map(|&result| values[result]));
    }
}
