//! Vector registers and the stack frame.
//!
//! In straight code, the value that is needed last gives up its register. Between loops every value
//! is in memory. An innermost loop pins its accumulators, and the outer values that it reads most,
//! to the registers that its own values leave free.

use iced_x86::{Mnemonic, Register};
use rustc_hash::FxHashMap;

use super::Emitter;
use super::assembler::{Arg, CONSTANT_BYTES, mem, vector};
use crate::backend::cpu::nest::{Lifetime, Nest, Slots, Source, Stmt};
use crate::lower::{Inst, ValId};

/// What an instruction's operands and result need at the least.
const WORKING_REGISTERS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holder {
    Free,
    Value(ValId),
    Pinned,
}

pub(super) struct Registers {
    holders: Vec<Holder>,
    register: Vec<Option<usize>>,
    /// The frame offset of each value that has been spilled.
    home: Vec<Option<isize>>,
    slots: Slots,
    /// The frame offset of each slot.
    slot_homes: Vec<isize>,
    variable_homes: Vec<isize>,
    variable_registers: Vec<Option<usize>>,
    /// For a value that ends up in a pinned accumulator: its register, and the old value there.
    destined: FxHashMap<ValId, (usize, Option<ValId>)>,
    lifetimes: Vec<Lifetime>,
    /// The registers of the current statement's operands.
    pub busy: u32,
    pub now: usize,
    pub frame_bytes: isize,
}

impl Registers {
    pub fn new(nest: &Nest, count: usize) -> Self {
        let mut registers = Self {
            holders: vec![Holder::Free; count],
            register: vec![None; nest.defs.len()],
            home: vec![None; nest.defs.len()],
            slots: Slots::default(),
            slot_homes: Vec::new(),
            variable_homes: Vec::new(),
            variable_registers: vec![None; nest.variables.len()],
            destined: FxHashMap::default(),
            lifetimes: nest.lifetimes(),
            busy: 0,
            now: 0,
            frame_bytes: 0,
        };
        registers.variable_homes =
            nest.variables.iter().map(|_| registers.reserve(CONSTANT_BYTES)).collect();
        registers
    }

    /// The offset of `bytes` new bytes of the frame, aligned for any vector.
    pub fn reserve(&mut self, bytes: usize) -> isize {
        let offset = self.frame_bytes;
        self.frame_bytes += bytes.next_multiple_of(CONSTANT_BYTES) as isize;
        offset
    }

    /// Whether nothing reads a value after the current statement.
    pub fn has_ended(&self, id: ValId) -> bool {
        self.lifetimes[id].end <= self.now
    }

    fn next_read(&self, id: ValId) -> Option<usize> {
        let reads = &self.lifetimes[id].reads[..];
        reads.last().filter(|&&last| last > self.now)?;
        reads.get(reads.partition_point(|&tick| tick <= self.now)).copied()
    }

    fn release(&mut self, number: usize) {
        if let Holder::Value(id) = std::mem::replace(&mut self.holders[number], Holder::Free) {
            self.register[id] = None;
        }
    }

    fn new_home(&mut self, id: ValId) -> isize {
        let slot = self.slots.take(self.now, self.lifetimes[id].end);
        if slot == self.slot_homes.len() {
            let offset = self.reserve(CONSTANT_BYTES);
            self.slot_homes.push(offset);
        }
        let offset = self.slot_homes[slot];
        self.home[id] = Some(offset);
        offset
    }
}

fn frame(offset: isize) -> Arg {
    mem(Register::RBP, offset)
}

impl Emitter<'_> {
    /// The bytes of a value's lanes.
    pub(super) fn bytes(&self, id: ValId) -> usize {
        self.nest.lanes * self.nest.defs[id].lane.size()
    }

    pub(super) fn copy(&mut self, to: Arg, from: Arg) {
        if to != from {
            self.asm.vector(Mnemonic::Vmovups, &[to, from]);
        }
    }

    /// Starts the next statement.
    pub(super) fn tick(&mut self) {
        self.registers.now += 1;
        self.registers.busy = 0;
    }

    pub(super) fn is_in_register(&self, id: ValId) -> bool {
        self.registers.register[id].is_some()
    }

    /// A value where it is, in a register or in memory.
    pub(super) fn anywhere(&mut self, id: ValId) -> Arg {
        let def = &self.nest.defs[id];
        match (self.registers.register[id], &def.inst) {
            (Some(number), _) => {
                self.registers.busy |= 1 << number;
                vector(number, self.bytes(id))
            }
            (None, &Inst::Const(bits)) => self.asm.constant_lanes(def.lane.size(), |_| bits),
            (None, _) => frame(self.registers.home[id].expect("a live value has a place")),
        }
    }

    /// The number of the register that holds a value, which is loaded if need be.
    pub(super) fn number(&mut self, id: ValId) -> usize {
        let place = self.anywhere(id);
        self.registers.register[id].unwrap_or_else(|| {
            let number = self.claim(Holder::Value(id));
            self.registers.register[id] = Some(number);
            self.copy(vector(number, self.bytes(id)), place);
            number
        })
    }

    pub(super) fn in_register(&mut self, id: ValId) -> Arg {
        vector(self.number(id), self.bytes(id))
    }

    /// The number of the register for a new value. Ask for the operands first: it may be theirs.
    pub(super) fn result_number(&mut self, id: ValId) -> usize {
        let registers = &mut self.registers;
        let mut freed = None;
        for &arg in self.nest.args(id) {
            if let Some(number) = registers.register[arg]
                && registers.holders[number] == Holder::Value(arg)
                && registers.has_ended(arg)
            {
                registers.release(number);
                freed = freed.or(Some(number));
            }
        }
        let destined = registers.destined.get(&id).copied();
        let vacated =
            destined.filter(|(_, old)| old.is_none_or(|old| registers.next_read(old).is_none()));
        let number = match (vacated, freed) {
            (Some((number, _)), _) => number,
            (None, Some(number)) => {
                registers.holders[number] = Holder::Value(id);
                number
            }
            (None, None) => self.claim(Holder::Value(id)),
        };
        self.registers.register[id] = Some(number);
        number
    }

    pub(super) fn result(&mut self, id: ValId) -> Arg {
        vector(self.result_number(id), self.bytes(id))
    }

    fn claim(&mut self, holder: Holder) -> usize {
        let registers = &self.registers;
        let distance = |&number: &usize| match registers.holders[number] {
            Holder::Value(id) => registers.next_read(id).unwrap_or(usize::MAX - 1),
            _ => usize::MAX,
        };
        let available = (0..registers.holders.len())
            .filter(|&n| registers.holders[n] != Holder::Pinned && registers.busy >> n & 1 == 0);
        // Low registers have shorter encodings.
        let free = available.clone().find(|&number| registers.holders[number] == Holder::Free);
        let number = free
            .or_else(|| available.rev().max_by_key(distance))
            .expect("working registers are never pinned");
        self.spill(number);
        self.registers.holders[number] = holder;
        self.registers.busy |= 1 << number;
        number
    }

    fn spill(&mut self, number: usize) {
        if let Holder::Value(id) = self.registers.holders[number]
            && self.registers.home[id].is_none()
            && self.registers.lifetimes[id].end >= self.registers.now
            && !matches!(self.nest.defs[id].inst, Inst::Const(_))
        {
            let home = self.registers.new_home(id);
            self.copy(frame(home), vector(number, self.bytes(id)));
        }
        self.registers.release(number);
    }

    /// Leaves every live value in memory and every register free.
    pub(super) fn spill_all(&mut self) {
        (0..self.registers.holders.len()).for_each(|number| self.spill(number));
    }

    fn variable(&self, variable: usize) -> (Option<Arg>, Arg) {
        let bytes = self.nest.lanes * self.nest.variables[variable].size();
        let pinned =
            self.registers.variable_registers[variable].map(|number| vector(number, bytes));
        (pinned, frame(self.registers.variable_homes[variable]))
    }

    pub(super) fn get_variable(&mut self, id: ValId, variable: usize) {
        match self.registers.variable_registers[variable] {
            Some(number) => self.registers.register[id] = Some(number),
            None => {
                let result = self.result(id);
                self.copy(result, self.variable(variable).1);
            }
        }
    }

    pub(super) fn set_variable(&mut self, variable: usize, id: ValId) {
        let (value, (pinned, home)) = (self.in_register(id), self.variable(variable));
        self.copy(pinned.unwrap_or(home), value);
    }

    /// Fills the registers that the innermost loop `body` keeps throughout.
    pub(super) fn pin(&mut self, body: &[Stmt]) {
        let (nest, began) = (self.nest, self.registers.now);
        let mut free = self.registers.holders.len();
        let mut pin = |emitter: &mut Self, spare: usize| {
            (free > spare).then(|| {
                free -= 1;
                emitter.registers.holders[free] = Holder::Pinned;
                free
            })
        };
        let mut old_values = FxHashMap::default();
        let mut reads = FxHashMap::<ValId, usize>::default();
        for stmt in body {
            let outer = nest.reads(stmt).iter().filter(|&&id| {
                self.registers.lifetimes[id].start <= began && self.masks.register(id).is_none()
            });
            let first = nest.reads(stmt).first().copied();
            // A first operand cannot be read from memory, so its register saves more.
            outer.for_each(|&id| {
                *reads.entry(id).or_default() += 1 + usize::from(Some(id) == first)
            });
            match *stmt {
                Stmt::Let(id) => {
                    if let Some(&Source::Variable(variable)) = nest.source(id) {
                        old_values.insert(variable, id);
                    }
                }
                Stmt::Set(variable, id) => {
                    let Some(number) = pin(self, WORKING_REGISTERS) else { continue };
                    self.registers.variable_registers[variable] = Some(number);
                    self.registers
                        .destined
                        .insert(id, (number, old_values.get(&variable).copied()));
                    let (pinned, home) = self.variable(variable);
                    self.copy(pinned.unwrap_or(home), home);
                }
                _ => {}
            }
        }
        let spare = (self.pressure(body) + 1).max(WORKING_REGISTERS);
        let mut reads: Vec<_> = reads.into_iter().collect();
        reads.sort_unstable_by_key(|&(id, count)| (std::cmp::Reverse(count), id));
        for (id, _) in reads {
            let Some(number) = pin(self, spare) else { break };
            let place = self.anywhere(id);
            self.copy(vector(number, self.bytes(id)), place);
            self.registers.register[id] = Some(number);
        }
    }

    /// The most values of its own, outside accumulators, that `body` holds at once.
    fn pressure(&self, body: &[Stmt]) -> usize {
        let mut held = Slots::default();
        for (stmt, tick) in body.iter().zip(self.registers.now + 1..) {
            if let Stmt::Let(id) = *stmt
                && !self.registers.destined.contains_key(&id)
                && !matches!(self.nest.source(id), Some(Source::Variable(_)))
            {
                held.take(tick + 1, self.registers.lifetimes[id].end);
            }
        }
        held.count()
    }

    /// Ends a loop: accumulators go back to memory, and all else that was in a register is dead or
    /// is in memory too.
    pub(super) fn unpin(&mut self) {
        for variable in 0..self.nest.variables.len() {
            if let (Some(pinned), home) = self.variable(variable) {
                self.copy(home, pinned);
            }
        }
        let registers = &mut self.registers;
        registers.variable_registers.fill(None);
        registers.destined.clear();
        registers.holders.fill(Holder::Free);
        registers.register.fill(None);
    }
}
