//! Control flow: loops, the addresses that they advance, and the function around them.

use iced_x86::Code::*;
use iced_x86::Mnemonic;
use iced_x86::Register::{self, *};

use super::assembler::Arg::{Imm8, Imm32, Reg};
use super::assembler::{Arg, mem};
use super::{Emitter, Isa};
use crate::backend::cpu::nest::{AxisId, AxisKind, Pace, Phase, Source, Stmt};
use crate::plan::OperandId;

/// These hold addresses. RBX points to the arguments and RBP to the frame, RCX counts the innermost
/// loop, and RAX and RDX are scratch.
pub(super) const ADDRESS_REGISTERS: [Register; 10] =
    [RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15];
const CALLEE_SAVED: [Register; 6] = [RBX, RBP, R12, R13, R14, R15];
const PAGE: isize = 4096;

impl Emitter<'_> {
    pub(super) fn word(&self, word: usize) -> Arg {
        mem(RBX, 8 * word as isize)
    }

    /// Where an operand's current address is.
    pub(super) fn cursor(&self, operand: OperandId) -> Arg {
        ADDRESS_REGISTERS.get(operand).map_or(self.word(operand), |&register| Reg(register))
    }

    /// Emits the kernel and returns where it is entered.
    pub(super) fn function(&mut self) -> usize {
        let stack = mem(RBP, self.registers.reserve(8));
        let (start, operands) = (self.asm.label(), self.spec.body.operands.len());
        let saved = &CALLEE_SAVED[..operands.saturating_sub(4).clamp(2, 6)];
        self.asm.bind(start);
        self.block(&self.nest.body);
        self.asm.bind(self.exit);
        self.asm.scalar(VEX_Vzeroupper, &[]);
        self.asm.scalar(Mov_r64_rm64, &[Reg(RSP), stack]);
        saved.iter().rev().for_each(|&register| self.asm.scalar(Pop_r64, &[Reg(register)]));
        self.asm.scalar(Retnq, &[]);
        self.unaligned_stores();
        self.call_stub();

        // The entry comes last, when the size of the frame is known.
        let entry = self.asm.position();
        saved.iter().for_each(|&register| self.asm.scalar(Push_r64, &[Reg(register)]));
        self.asm.scalar(Mov_r64_rm64, &[Reg(RBX), Reg(RDI)]);
        self.asm.scalar(Mov_r64_rm64, &[Reg(RAX), Reg(RSP)]);
        self.asm.scalar(And_rm64_imm32, &[Reg(RSP), Imm32(-64)]);
        for grown in (0..self.registers.frame_bytes).step_by(PAGE as usize) {
            // Touch each page in turn, so that the stack's guard page is not stepped over.
            let step = (self.registers.frame_bytes - grown).min(PAGE);
            self.asm.scalar(Sub_rm64_imm32, &[Reg(RSP), Imm32(step as i32)]);
            self.asm.scalar(Mov_rm64_r64, &[mem(RSP, 0), Reg(RAX)]);
        }
        self.asm.scalar(Mov_r64_rm64, &[Reg(RBP), Reg(RSP)]);
        self.asm.scalar(Mov_rm64_r64, &[stack, Reg(RAX)]);
        for (operand, register) in (0..operands).zip(ADDRESS_REGISTERS) {
            self.asm.scalar(Mov_r64_rm64, &[Reg(register), self.word(operand)]);
        }
        self.asm.jump(Jmp_rel32_64, start);
        entry
    }

    fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            self.tick();
            match *stmt {
                Stmt::Let(id) => match self.nest.source(id) {
                    Some(Source::Word(word)) => self.broadcast_word(id, *word),
                    Some(Source::Load(access)) => self.load(id, access),
                    Some(Source::Variable(variable)) => self.get_variable(id, *variable),
                    Some(Source::Active) => self.active(id),
                    Some(Source::Iota) => self.iota(id),
                    Some(Source::Shuffle(shuffle, args)) => self.shuffle(id, shuffle, args),
                    Option::None => self.compute(id),
                },
                Stmt::Store(ref access, id) => self.store(access, id),
                Stmt::Set(variable, id) => self.set_variable(variable, id),
                Stmt::Walk(axis, ref phases) => self.walk(axis, phases),
            }
        }
    }

    fn walk(&mut self, axis: AxisId, phases: &[Phase]) {
        self.spill_all();
        let innermost = !phases[0].body.iter().any(|stmt| matches!(stmt, Stmt::Walk(..)));
        let remaining =
            if innermost { Reg(RCX) } else { mem(RBP, self.counters + 8 * axis as isize) };
        let extent = self.word(self.spec.words().extent(axis));
        self.asm.scalar(Mov_r64_rm64, &[Reg(RCX), extent]);
        if !innermost {
            self.asm.scalar(Mov_rm64_r64, &[remaining, Reg(RCX)]);
        } else if self.spec.polls {
            self.poll();
        }
        let is_vector = self.spec.axes[axis].kind == AxisKind::Vector;
        let longest =
            phases.iter().map(|phase| phase.pace).find(|pace| matches!(pace, Pace::Whole(_)));
        for Phase { pace, body } in phases {
            let (again, done) = (self.asm.label(), self.asm.label());
            let around = self.partial;
            match *pace {
                Pace::Whole(count) => {
                    self.asm.scalar(Cmp_rm64_imm32, &[remaining, Imm32(count as i32)]);
                    self.asm.jump(Jb_rel32_64, done);
                }
                Pace::Rest => self.asm.scalar(Mov_r64_rm64, &[Reg(RAX), remaining]),
                Pace::Align(operand) => {
                    self.asm.bind(again);
                    self.lanes_to_line(operand, remaining);
                }
            }
            if !matches!(pace, Pace::Whole(_)) {
                self.asm.scalar(Test_rm64_r64, &[Reg(RAX), Reg(RAX)]);
                self.asm.jump(Je_rel32_64, done);
                self.begin_partial();
            }
            let outer_streams = self.streams;
            if is_vector {
                // Half a line that is streamed and half that is not would be slower than either.
                self.streams = self.isa == Isa::Avx512 || Some(*pace) == longest;
            }
            if innermost {
                self.pin(body);
            }
            if let Pace::Whole(count) = *pace {
                self.asm.bind(again);
                self.block(body);
                self.advance(axis, Imm32(count as i32), Add_rm64_r64);
                self.asm.scalar(Sub_rm64_imm32, &[remaining, Imm32(count as i32)]);
                if count > 1 {
                    self.asm.scalar(Cmp_rm64_imm32, &[remaining, Imm32(count as i32)]);
                }
                self.asm.jump(if count > 1 { Jae_rel32_64 } else { Jne_rel32_64 }, again);
                self.unpin();
            } else {
                self.block(body);
                self.unpin();
                self.advance(axis, self.active_count(), Add_rm64_r64);
                if let Pace::Align(_) = pace {
                    self.asm.scalar(Mov_r64_rm64, &[Reg(RAX), self.active_count()]);
                    self.asm.scalar(Sub_rm64_r64, &[remaining, Reg(RAX)]);
                    self.asm.jump(Jmp_rel32_64, again);
                }
            }
            self.asm.bind(done);
            (self.partial, self.streams) = (around, outer_streams);
            self.tick();
        }
        if is_vector {
            self.prefetch_row_ends(axis);
        }
        self.advance(axis, extent, Sub_rm64_r64);
    }

    /// Sets RAX to the lanes of the next step toward a cache line, which is 0 on arrival.
    fn lanes_to_line(&mut self, operand: OperandId, remaining: Arg) {
        let size = self.spec.body.operands[operand].dtype.size();
        self.asm.scalar(Mov_r64_rm64, &[Reg(RAX), self.cursor(operand)]);
        self.asm.scalar(Neg_rm64, &[Reg(RAX)]);
        self.asm.scalar(And_rm64_imm32, &[Reg(RAX), Imm32(63)]);
        self.asm.scalar(Shr_rm64_imm8, &[Reg(RAX), Imm8(size.ilog2() as u8)]);
        self.asm.scalar(Mov_rm64_imm32, &[Reg(RDX), Imm32(self.nest.lanes as i32)]);
        for limit in [Reg(RDX), remaining] {
            self.asm.scalar(Cmp_r64_rm64, &[Reg(RAX), limit]);
            self.asm.scalar(Cmova_r64_rm64, &[Reg(RAX), limit]);
        }
    }

    /// Where the number of lanes of a partial step is.
    pub(super) fn active_count(&self) -> Arg {
        mem(RBP, self.counters + 8 * self.spec.axes.len() as isize)
    }

    /// Starts a step of RAX lanes. With AVX-512, K2 masks them.
    fn begin_partial(&mut self) {
        self.partial = true;
        self.asm.scalar(Mov_rm64_r64, &[self.active_count(), Reg(RAX)]);
        if self.isa == Isa::Avx512 {
            self.asm.scalar(Mov_rm64_imm32, &[Reg(RDX), Imm32(-1)]);
            self.asm.scalar(VEX_Bzhi_r64_rm64_r64, &[Reg(RDX), Reg(RDX), Reg(RAX)]);
            self.asm.vector(Mnemonic::Kmovq, &[Reg(K2), Reg(RDX)]);
        }
    }

    /// Adds or subtracts `count` steps along `axis` to every address.
    fn advance(&mut self, axis: AxisId, count: Arg, operation: iced_x86::Code) {
        let mut in_rax = Option::None;
        for (operand, &stride) in self.spec.axes[axis].strides.iter().enumerate() {
            let (cursor, word) =
                (self.cursor(operand), self.word(self.spec.words().stride(axis, operand)));
            match (stride, count) {
                (Some(0), _) => continue,
                (Some(stride), Imm32(count)) => {
                    self.asm.scalar(Add_rm64_imm32, &[cursor, Imm32(stride * count)]);
                    continue;
                }
                (Some(_), _) if in_rax == stride => {}
                (Some(stride), _) => {
                    self.asm.scalar(Imul_r64_rm64_imm32, &[Reg(RAX), count, Imm32(stride)])
                }
                (_, Imm32(1)) => self.asm.scalar(Mov_r64_rm64, &[Reg(RAX), word]),
                (_, Imm32(_)) => self.asm.scalar(Imul_r64_rm64_imm32, &[Reg(RAX), word, count]),
                _ => {
                    self.asm.scalar(Mov_r64_rm64, &[Reg(RAX), word]);
                    self.asm.scalar(Imul_r64_rm64, &[Reg(RAX), count]);
                }
            }
            in_rax = stride;
            self.asm.scalar(operation, &[cursor, Reg(RAX)]);
        }
    }
}
