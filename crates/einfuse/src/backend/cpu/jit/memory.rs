//! Loads and stores: whole, partial, scalar and streamed.

use iced_x86::Code::*;
use iced_x86::Mnemonic::{self, *};
use iced_x86::Register::{self, DL, K2, K3, RAX, RBP, RDX};

use super::assembler::Arg::{Imm8, Imm32, Mem, Reg};
use super::assembler::{Arg, mem, vector};
use super::{Emitter, Isa};
use crate::backend::cpu::LINE;
use crate::backend::cpu::nest::{Access, AxisId, GAP, Traffic, Width};
use crate::lower::ValId;

const BROADCASTS: [Mnemonic; 4] = [Vpbroadcastb, Vpbroadcastw, Vpbroadcastd, Vpbroadcastq];

/// The form for lanes of `size` bytes.
pub(super) fn by_size<T: Copy>(size: usize, forms: [T; 4]) -> T {
    forms[size.ilog2() as usize]
}

impl Emitter<'_> {
    fn size(&self, id: ValId) -> usize {
        self.nest.defs[id].lane.size()
    }

    /// May use RAX for the result, and clobbers RDX.
    fn address(&mut self, access: &Access) -> (Register, isize) {
        let cursor = self.cursor(access.operand);
        if let (Reg(register), []) = (cursor, &access.steps[..]) {
            return (register, access.bytes);
        }
        self.asm.scalar(Mov_r64_rm64, &[Reg(RAX), cursor]);
        for &(axis, count) in &access.steps {
            let stride = self.word(self.spec.words().stride(axis, access.operand));
            self.asm.scalar(Imul_r64_rm64_imm32, &[Reg(RDX), stride, Imm32(count as i32)]);
            self.asm.scalar(Add_r64_rm64, &[Reg(RAX), Reg(RDX)]);
        }
        (RAX, access.bytes)
    }

    pub(super) fn broadcast(&mut self, id: ValId, from: Arg) {
        let form = by_size(self.size(id), BROADCASTS);
        let result = self.result(id);
        self.asm.vector(form, &[result, from]);
    }

    pub(super) fn broadcast_word(&mut self, id: ValId, word: usize) {
        if word < self.spec.body.operands.len()
            && let Reg(cursor) = self.cursor(word)
        {
            self.asm.vector(Vmovq, &[self.scratch(16), Reg(cursor)]);
            return self.broadcast(id, self.scratch(16));
        }
        self.broadcast(id, self.word(word));
    }

    pub(super) fn iota(&mut self, id: ValId) {
        let (numbers, result) =
            (self.asm.constant_lanes(self.size(id), |lane| lane as u64), self.result(id));
        self.copy(result, numbers);
    }

    pub(super) fn active(&mut self, id: ValId) {
        let result = self.result(id);
        if self.isa == Isa::Avx512 {
            return self.mask_to_lanes(result, self.size(id), K2);
        }
        self.lane_mask(result, self.size(id), &Width::Vector);
    }

    pub(super) fn mask_to_lanes(&mut self, result: Arg, size: usize, mask: Register) {
        self.asm
            .vector(by_size(size, [Vpmovm2b, Vpmovm2w, Vpmovm2d, Vpmovm2q]), &[result, Reg(mask)]);
    }

    /// Compares the indices of the lanes of an access with the count of the current step. `result`
    /// is a vector or a mask register.
    fn lane_mask(&mut self, result: Arg, size: usize, width: &Width) {
        let lanes = self.nest.lanes;
        let indices = self.asm.constant_lanes(size, |lane| match width {
            Width::Window(owners) => owners.get(lane).copied().unwrap_or(GAP).into(),
            _ => lane as u64,
        });
        let count = self.scratch(lanes * size);
        let whole = self.asm.constant_lanes(size, |_| lanes as u64);
        let from = if self.partial { self.active_count() } else { whole };
        self.asm.vector(by_size(size, BROADCASTS), &[count, from]);
        let greater = by_size(size, [Vpcmpgtb, Vpcmpgtw, Vpcmpgtd, Vpcmpgtq]);
        self.asm.vector(greater, &[result, count, indices]);
    }

    /// Asks for the same line of the next tile. Of a streamed output, only partial lines are read.
    fn prefetch(&mut self, access: &Access, id: ValId) {
        let wanted = match self.spec.traffic[access.operand] {
            Traffic::Prefetched => true,
            Traffic::StreamedRows => self.partial,
            Traffic::Plain | Traffic::Aligned | Traffic::Streamed | Traffic::StreamedLines => false,
        };
        let starts_line = access.bytes.rem_euclid(LINE as isize) < self.bytes(id) as isize;
        if wanted && access.width != Width::Scalar && (starts_line || self.partial) {
            let (base, offset) = self.address(access);
            let distance = self.word(self.spec.words().prefetch_distance(access.operand));
            self.asm.scalar(Mov_r64_rm64, &[Reg(RDX), distance]);
            self.asm.scalar(Prefetcht1_m8, &[Mem(base, RDX, offset as i64)]);
        }
    }

    /// At the end of a row, asks for the line that its last vector reaches into.
    pub(super) fn prefetch_row_ends(&mut self, axis: AxisId) {
        for (operand, &traffic) in self.spec.traffic.iter().enumerate() {
            if traffic == Traffic::Prefetched && self.spec.axes[axis].strides[operand] != Some(0) {
                self.asm.scalar(Mov_r64_rm64, &[Reg(RAX), self.cursor(operand)]);
                self.asm.scalar(
                    Add_r64_rm64,
                    &[Reg(RAX), self.word(self.spec.words().prefetch_distance(operand))],
                );
                self.asm.scalar(Prefetcht1_m8, &[mem(RAX, -1)]);
            }
        }
    }

    pub(super) fn load(&mut self, id: ValId, access: &Access) {
        if access.width == Width::Scalar {
            let (base, offset) = self.address(access);
            return self.broadcast(id, mem(base, offset));
        }
        let number = self.result_number(id);
        self.prefetch(access, id);
        if self.partial {
            return self.partial_move(number, id, access, false);
        }
        let ((base, offset), bytes) = (self.address(access), self.bytes(id));
        self.asm.vector(whole_move(bytes), &[vector(number, bytes), mem(base, offset)]);
    }

    pub(super) fn store(&mut self, access: &Access, id: ValId) {
        let number = self.number(id);
        self.prefetch(access, id);
        let has_gaps = matches!(&access.width, Width::Window(owners) if owners.contains(&GAP));
        if has_gaps || self.partial && access.width != Width::Scalar {
            return self.partial_move(number, id, access, true);
        }
        let (base, offset) = self.address(access);
        let bytes = if access.width == Width::Scalar { self.size(id) } else { self.bytes(id) };
        let args = [mem(base, offset), vector(number, bytes)];
        if bytes < 4 {
            return self
                .asm
                .vector(if bytes == 1 { Vpextrb } else { Vpextrw }, &[args[0], args[1], Imm8(0)]);
        }
        if !(self.streams && bytes >= 16 && self.spec.traffic[access.operand].is_streamed()) {
            return self.asm.vector(whole_move(bytes), &args);
        }
        // A streaming store faults unless it is aligned, and only one output can be brought in line.
        let (plain, done) = (self.asm.label(), self.asm.label());
        self.asm.scalar(Lea_r64_m, &[Reg(RDX), args[0]]);
        self.asm.scalar(Test_rm8_imm8, &[Reg(DL), Imm8(bytes as u8 - 1)]);
        self.asm.jump(Jne_rel32_64, plain);
        self.asm.vector(Vmovntps, &args);
        self.asm.bind(done);
        self.unaligned_stores.push((plain, args, done));
    }

    /// Emits the rare side of each streaming store, away from the loops.
    pub(super) fn unaligned_stores(&mut self) {
        for (plain, args, done) in std::mem::take(&mut self.unaligned_stores) {
            self.asm.bind(plain);
            self.asm.vector(Vmovups, &args);
            self.asm.jump(Jmp_rel32_64, done);
        }
    }

    /// Moves the active lanes and touches no other memory.
    fn partial_move(&mut self, number: usize, id: ValId, access: &Access, is_store: bool) {
        let (size, bytes) = (self.size(id), self.bytes(id));
        let register = vector(number, bytes);
        let directed = |memory| if is_store { [memory, register] } else { [register, memory] };
        let is_window = matches!(access.width, Width::Window(_));
        let (mask, scratch) = (if is_window { K3 } else { K2 }, self.scratch(bytes));
        match self.isa {
            Isa::Avx512 if is_window => self.lane_mask(Reg(mask), size, &access.width),
            Isa::Avx512 => {}
            Isa::Avx2 => self.lane_mask(scratch, size, &access.width),
        }
        let (base, offset) = self.address(access);
        let [to, from] = directed(mem(base, offset));
        if self.isa == Isa::Avx512 {
            let form = by_size(size, [Vmovdqu8, Vmovdqu16, Vmovdqu32, Vmovdqu64]);
            return self.asm.masked(form, mask, &[to, from]);
        }
        if size >= 4 {
            return self.asm.vector(Vmaskmovps, &[to, scratch, from]);
        }
        // AVX2 masks nothing narrower than 32 bits, so these go through the frame a byte at a time.
        let (staging, again, skip) = (self.staging, self.asm.label(), self.asm.label());
        let [staged, wanted] = [0, 32].map(|at| Mem(RBP, RDX, staging as i64 + at - 1));
        let memory = Mem(RAX, RDX, -1);
        let [to, from] = if is_store { [memory, staged] } else { [staged, memory] };
        self.copy(mem(RBP, staging + 32), scratch);
        self.asm.scalar(Lea_r64_m, &[Reg(RAX), mem(base, offset)]);
        if is_window {
            self.asm.scalar(Mov_rm64_imm32, &[Reg(RDX), Imm32(bytes as i32)]);
        } else {
            self.asm
                .scalar(Imul_r64_rm64_imm32, &[Reg(RDX), self.active_count(), Imm32(size as i32)]);
        }
        if is_store {
            self.copy(mem(RBP, staging), register);
        }
        self.asm.bind(again);
        self.asm.scalar(Test_rm8_imm8, &[wanted, Imm8(1)]);
        self.asm.jump(Je_rel32_64, skip);
        self.asm.vector(Vpbroadcastb, &[self.scratch(16), from]);
        self.asm.vector(Vpextrb, &[to, self.scratch(16), Imm8(0)]);
        self.asm.bind(skip);
        self.asm.scalar(Dec_rm64, &[Reg(RDX)]);
        self.asm.jump(Jne_rel32_64, again);
        if !is_store {
            self.copy(register, mem(RBP, staging));
        }
    }
}

fn whole_move(bytes: usize) -> Mnemonic {
    match bytes {
        4 => Vmovd,
        8 => Vmovq,
        _ => Vmovups,
    }
}
