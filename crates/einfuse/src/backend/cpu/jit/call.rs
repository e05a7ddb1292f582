//! Calls from a kernel to a routine or a poll. One stub saves every register, so the allocator need not know.

use iced_x86::Code::*;
use iced_x86::Mnemonic::{Kmovq, Kortestw, Vptest, Vptestmd};
use iced_x86::Register::{AL, K0, K1, RAX, RBP, RCX, RDI, RDX, RSI};

use super::assembler::Arg::Reg;
use super::assembler::{CONSTANT_BYTES, Label, mem, vector};
use super::loops::ADDRESS_REGISTERS;
use super::{Emitter, Isa};
use crate::backend::cpu::call::{Call, MOST_ARGS};
use crate::backend::cpu::poll::Poll;
use crate::lower::{Routine, ValId};

/// The calls of one kernel.
pub(super) struct Calls {
    /// Machine code points to each, so they are boxed to stay in place.
    #[allow(clippy::vec_box)]
    pub sites: Vec<Box<Call>>,
    stub: Label,
    /// The frame offset of a vector for the result, and one for each argument.
    vectors: isize,
}

/// # Safety
/// `vectors` has a result and then `call`'s arguments, each [`CONSTANT_BYTES`] from the last.
unsafe extern "sysv64" fn enter(call: &Call, vectors: *mut u8) {
    let args =
        std::array::from_fn(|arg| vectors.wrapping_add((1 + arg) * CONSTANT_BYTES).cast_const());
    // SAFETY: the caller's promise.
    unsafe { call.run(vectors, &args) };
}

extern "sysv64" fn ask(poll: &mut Poll) -> bool {
    poll.ask()
}

impl Emitter<'_> {
    fn take_calls(&mut self) -> Calls {
        self.calls.take().unwrap_or_else(|| Calls {
            sites: Vec::new(),
            stub: self.asm.label(),
            vectors: self.registers.reserve((1 + MOST_ARGS) * CONSTANT_BYTES),
        })
    }

    /// As [`Poll::spend`] for the extent in RCX. The kernel returns if it is to stop.
    pub(super) fn poll(&mut self) {
        let (calls, go_on) = (self.take_calls(), self.asm.label());
        self.asm.scalar(Mov_r64_rm64, &[Reg(RAX), self.word(self.spec.words().poll())]);
        self.asm.scalar(Sub_rm64_r64, &[mem(RAX, 0), Reg(RCX)]);
        self.asm.jump(Jns_rel32_64, go_on);
        self.asm.load_address(RDX, (ask as *const ()).expose_provenance());
        self.asm.jump(Call_rel32_64, calls.stub);
        self.asm.scalar(Test_rm8_r8, &[Reg(AL), Reg(AL)]);
        self.asm.jump(Je_rel32_64, self.exit);
        self.asm.bind(go_on);
        self.calls = Some(calls);
    }

    pub(super) fn call(&mut self, id: ValId, routine: Routine, args: &[ValId], masked: bool) {
        let mut calls = self.take_calls();
        let (bytes, skip) = (self.bytes(id), self.asm.label());
        let slot = |number: usize| mem(RBP, calls.vectors + (number * CONSTANT_BYTES) as isize);
        let mask = masked.then(|| self.in_register(args[0]));
        let places: Vec<_> = args.iter().map(|&arg| self.anywhere(arg)).collect();
        // The result is written last, so it may displace any of them.
        self.registers.busy = 0;
        let result = self.result(id);
        let done = self.asm.label();
        if let Some(mask) = mask {
            // Lanes beyond a narrow value's own may hold anything, which only costs a call.
            if self.isa == Isa::Avx512 {
                self.asm.vector(Vptestmd, &[Reg(K0), mask, mask]);
                self.asm.vector(Kortestw, &[Reg(K0), Reg(K0)]);
            } else {
                self.asm.vector(Vptest, &[mask, mask]);
            }
            self.asm.jump(Je_rel32_64, skip);
        }
        for (number, &place) in (1..).zip(&places) {
            self.copy(self.scratch(bytes), place);
            self.copy(slot(number), self.scratch(bytes));
        }
        let site = Box::new(Call {
            routine,
            lane: self.nest.defs[id].lane,
            masked,
            lanes: self.nest.lanes,
        });
        self.asm.load_address(RAX, (&raw const *site).expose_provenance());
        self.asm.load_address(RDX, (enter as *const ()).expose_provenance());
        calls.sites.push(site);
        self.asm.jump(Call_rel32_64, calls.stub);
        self.copy(result, slot(0));
        if masked && result != places[1] {
            self.asm.jump(Jmp_rel32_64, done);
        }
        self.asm.bind(skip);
        if masked {
            self.copy(result, places[1]);
        }
        self.asm.bind(done);
        self.calls = Some(calls);
    }

    /// Emits the code that calls the function in RDX on RAX and the vectors.
    pub(super) fn call_stub(&mut self) {
        let Some(Calls { stub, vectors, .. }) = self.calls else { return };
        let (count, bytes) = (self.isa.registers(), self.isa.bytes());
        let mut saved: Vec<_> =
            (0..count).map(|number| (iced_x86::Mnemonic::Vmovups, vector(number, bytes))).collect();
        if self.isa == Isa::Avx512 {
            saved.extend((0..7u32).map(|mask| (Kmovq, Reg(K1 + mask))));
        }
        let area = self.registers.reserve(saved.len() * CONSTANT_BYTES);
        let slots = || (area..).step_by(CONSTANT_BYTES).map(|offset| mem(RBP, offset));
        // With the return address these are an even number of words, which keeps the stack aligned.
        let pushed = [&ADDRESS_REGISTERS[..6], &[RCX]].concat();
        self.asm.bind(stub);
        saved
            .iter()
            .zip(slots())
            .for_each(|(&(form, register), slot)| self.asm.vector(form, &[slot, register]));
        pushed.iter().for_each(|&register| self.asm.scalar(Push_r64, &[Reg(register)]));
        self.asm.scalar(VEX_Vzeroupper, &[]);
        self.asm.scalar(Mov_r64_rm64, &[Reg(RDI), Reg(RAX)]);
        self.asm.scalar(Lea_r64_m, &[Reg(RSI), mem(RBP, vectors)]);
        self.asm.scalar(Call_rm64, &[Reg(RDX)]);
        pushed.iter().rev().for_each(|&register| self.asm.scalar(Pop_r64, &[Reg(register)]));
        saved
            .iter()
            .zip(slots())
            .for_each(|(&(form, register), slot)| self.asm.vector(form, &[register, slot]));
        self.asm.scalar(Retnq, &[]);
    }
}
