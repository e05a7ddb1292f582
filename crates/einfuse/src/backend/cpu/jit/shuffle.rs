//! Moves between lanes.

use iced_x86::Mnemonic::*;

use super::assembler::Arg::Imm8;
use super::assembler::vector;
use super::memory::by_size;
use super::{Emitter, Isa};
use crate::backend::cpu::nest::Shuffle;
use crate::lower::ValId;

impl Emitter<'_> {
    pub(super) fn shuffle(&mut self, id: ValId, shuffle: &Shuffle, args: &[ValId]) {
        let size = self.nest.defs[id].lane.size();
        let first = self.number(args[0]);
        match shuffle {
            Shuffle::First => self.broadcast(id, vector(first, 16)),
            Shuffle::Down(count) => {
                let (result, distance) = (self.result_number(id), count * size);
                let (form, from, immediate) = match (distance, self.isa) {
                    (32, _) => (Vextractf64x4, 64, 1),
                    (16, Isa::Avx512) => (Vextractf32x4, 32, 1),
                    (16, Isa::Avx2) => (Vextractf128, 32, 1),
                    _ => (Vpsrldq, 16, distance as u8),
                };
                self.asm.vector(
                    form,
                    &[vector(result, distance), vector(first, from), Imm8(immediate)],
                );
            }
            Shuffle::Pick(picks) => self.pick(id, picks, args),
        }
    }

    fn pick(&mut self, id: ValId, picks: &[Option<u8>], args: &[ValId]) {
        let (size, lanes, bytes) =
            (self.nest.defs[id].lane.size(), self.nest.lanes, self.bytes(id));
        let (sources, scratch) = ([0, 1].map(|at| self.in_register(args[at])), self.scratch(bytes));
        let result = self.result(id);
        // Which source a `unit` of bytes of the result comes from, and which of its units it is.
        let origin = |at: usize, unit: usize| {
            let pick = usize::from((*picks.get(at * unit / size)?)?);
            Some((pick / lanes, (pick % lanes * size + at * unit % size) / unit))
        };
        if self.isa == Isa::Avx512 {
            let second = bytes.max(16) / size;
            let table = self.asm.constant_lanes(size, |at| {
                origin(at, size).map_or(0, |(source, lane)| source * second + lane) as u64
            });
            let form = by_size(size, [Vpermi2b, Vpermi2w, Vpermi2d, Vpermi2q]);
            let work = if sources.contains(&result) { scratch } else { result };
            self.copy(work, table);
            self.asm.vector(form, &[work, sources[0], sources[1]]);
            return self.copy(result, work);
        }
        if bytes <= 16 {
            for (source, target) in [scratch, result].into_iter().enumerate() {
                let own = |byte| origin(byte, 1).filter(|from| from.0 == source);
                let table = self.asm.constant(|byte| own(byte).map_or(0x80, |from| from.1 as u8));
                self.asm.vector(Vpshufb, &[target, sources[source], table]);
            }
            return self.asm.vector(Vpor, &[result, result, scratch]);
        }
        let table = self.asm.constant_lanes(4, |at| origin(at, 4).map_or(0, |from| from.1 as u64));
        self.copy(scratch, table);
        if args[0] == args[1] {
            return self.asm.vector(Vpermd, &[result, scratch, sources[0]]);
        }
        // The source that shares the result's register goes first.
        let first = usize::from(result == sources[1]);
        self.asm.vector(Vpermd, &[scratch, scratch, sources[first]]);
        self.copy(result, table);
        self.asm.vector(Vpermd, &[result, result, sources[1 - first]]);
        let of_first = (0..8).filter(|&at| origin(at, 4).is_some_and(|from| from.0 == first));
        self.asm
            .vector(Vpblendd, &[result, result, scratch, Imm8(of_first.map(|at| 1 << at).sum())]);
    }
}
