//! Walks the loops of a nest.

use std::ptr::with_exposed_provenance_mut;

use fearless_simd::dispatch;

use super::Interpreter;
use crate::backend::cpu::call::{Call, MOST_ARGS};
use crate::backend::cpu::nest::{Access, AxisId, Shuffle, Source, Stmt, Width};
use crate::backend::cpu::poll::Poll;
use crate::lower::{Inst, ValId};

impl Interpreter {
    /// # Safety
    /// As [`Kernel::run`](crate::backend::cpu::kernel::Kernel::run).
    pub unsafe fn run(&self, words: &mut [u64], scratch: *mut u8) {
        let places = self
            .values
            .iter()
            .map(|value| scratch.wrapping_add(value.offset).cast_const())
            .collect();
        let mut run = Run { code: self, words, scratch, places, stopped: false };
        // SAFETY: the caller's promise.
        unsafe {
            for &(id, bits) in &self.constants {
                run.fill(id, self.values[id].lanes, |_| bits);
            }
            run.block(&self.nest.body, self.nest.lanes);
        }
    }
}

struct Run<'a> {
    code: &'a Interpreter,
    words: &'a mut [u64],
    scratch: *mut u8,
    /// Where each value is now: in the scratch memory, or still in its operand.
    places: smallvec::SmallVec<[*const u8; 64]>,
    stopped: bool,
}

/// Runs `$body` with `$T` as the unsigned integer of `$size` bytes.
macro_rules! sized {
    ($size:expr, $T:ident, $body:expr) => {
        match $size {
            1 => {
                type $T = u8;
                $body
            }
            2 => {
                type $T = u16;
                $body
            }
            4 => {
                type $T = u32;
                $body
            }
            _ => {
                type $T = u64;
                $body
            }
        }
    };
}
pub(crate) use sized;

// Each method here is unsafe for one reason: the words must describe memory that is valid.
#[allow(unsafe_op_in_unsafe_fn, clippy::unnecessary_cast)]
impl Run<'_> {
    fn size(&self, id: ValId) -> usize {
        self.code.nest.defs[id].lane.size()
    }

    fn own(&mut self, id: ValId) -> *mut u8 {
        let own = self.scratch.wrapping_add(self.code.values[id].offset);
        self.places[id] = own;
        own
    }

    fn variable(&self, variable: usize) -> *mut u8 {
        self.scratch.wrapping_add(variable * self.code.pitch)
    }

    #[inline(always)]
    unsafe fn fill(&mut self, id: ValId, count: usize, lane: impl Fn(usize) -> u64) {
        let out = self.own(id);
        sized!(
            self.size(id),
            T,
            (0..count).for_each(|at| out.cast::<T>().add(at).write(lane(at) as T))
        );
    }

    /// The address of an access, and how many lanes it covers in a step of `count`.
    fn locate(&self, access: &Access, count: usize) -> (*mut u8, usize) {
        let steps = access.steps.iter().map(|&(axis, steps)| {
            self.words[self.code.words.stride(axis, access.operand)].wrapping_mul(steps as u64)
        });
        let address = steps.fold(self.words[access.operand], u64::wrapping_add) as usize;
        let lanes = if access.width == Width::Scalar { 1 } else { count };
        (with_exposed_provenance_mut(address.wrapping_add_signed(access.bytes)), lanes)
    }

    unsafe fn block(&mut self, block: &[Stmt], count: usize) {
        for stmt in block {
            match *stmt {
                Stmt::Let(id) => {
                    let value = &self.code.values[id];
                    let count = count.min(value.lanes);
                    match (value.primitive, value.original) {
                        (Some((run, [a, b, c])), _) => {
                            let (out, places) = (self.scratch.add(value.offset), &self.places[..]);
                            run(self.code.level, out, places[a], places[b], places[c], count);
                        }
                        (_, Some(original)) => self.places[id] = self.places[original],
                        _ => self.define(id, count),
                    }
                }
                Stmt::Store(ref access, id) => {
                    let (address, lanes) = self.locate(access, count);
                    let (from, size) = (self.places[id], self.size(id));
                    match access.width {
                        Width::Strided(stride) => {
                            sized!(size, T, scatter::<T>(from, address, stride, lanes))
                        }
                        _ => address.copy_from(from, lanes * size),
                    }
                }
                Stmt::Set(variable, id) => {
                    self.variable(variable).copy_from(self.places[id], count * self.size(id))
                }
                Stmt::Walk(axis, ref phases) => {
                    let extent = self.words[self.code.words.extent(axis)] as usize;
                    let vector = self.code.vector_axes[axis];
                    if self.code.polls && !self.stopped {
                        let poll = self.words[self.code.words.poll()] as usize;
                        self.stopped = !(*with_exposed_provenance_mut::<Poll>(poll)).spend(extent);
                    }
                    let mut remaining = extent;
                    while remaining > 0 && !self.stopped {
                        let step = if vector { remaining.min(self.code.nest.lanes) } else { 1 };
                        self.block(&phases[0].body, if vector { step } else { count });
                        self.advance(axis, step as u64);
                        remaining -= step;
                    }
                    if self.stopped {
                        return;
                    }
                    self.advance(axis, (extent as u64).wrapping_neg());
                }
            }
        }
    }

    fn advance(&mut self, axis: AxisId, steps: u64) {
        for operand in 0..self.code.words.operands {
            let distance = self.words[self.code.words.stride(axis, operand)].wrapping_mul(steps);
            self.words[operand] = self.words[operand].wrapping_add(distance);
        }
    }

    unsafe fn define(&mut self, id: ValId, count: usize) {
        let (code, out, size) = (self.code, self.own(id), self.size(id));
        let def = &code.nest.defs[id];
        let arg = |at: usize| self.places[def.inst.args()[at.min(def.inst.args().len() - 1)]];
        match def.inst {
            Inst::Call(routine, _) | Inst::CallWhere(routine, _) => {
                let masked = matches!(def.inst, Inst::CallWhere(..));
                let args: [_; MOST_ARGS] = std::array::from_fn(arg);
                Call { routine, lane: def.lane, masked, lanes: count }.run(out, &args);
            }
            Inst::Const(_) | Inst::Prim(..) => unreachable!("decoded"),
            Inst::Input(source) => match code.nest.sources[source] {
                Source::Word(word) => {
                    let bits = self.words[word];
                    self.fill(id, count, |_| bits);
                }
                Source::Active => self.fill(id, count, |_| u64::MAX),
                Source::Iota => self.fill(id, count, |lane| lane as u64),
                Source::Variable(variable) => self.places[id] = self.variable(variable),
                Source::Shuffle(Shuffle::First, ref args) => {
                    self.broadcast(id, self.places[args[0]], count)
                }
                Source::Shuffle(Shuffle::Down(by), ref args) => {
                    out.copy_from_nonoverlapping(self.places[args[0]].add(by * size), count * size)
                }
                Source::Shuffle(Shuffle::Pick(_), _) => unreachable!("only registers need it"),
                Source::Load(ref access) => match (self.locate(access, count).0, &access.width) {
                    (address, Width::Scalar) => self.broadcast(id, address, count),
                    (address, &Width::Strided(stride)) => {
                        dispatch!(code.level, _ => sized!(size, T, gather::<T>(address, stride, out, count)))
                    }
                    (address, _) if address.addr() % size == 0 && !code.values[id].copied => {
                        self.places[id] = address
                    }
                    (address, _) => out.copy_from_nonoverlapping(address, count * size),
                },
            },
        }
    }

    unsafe fn broadcast(&mut self, id: ValId, from: *const u8, count: usize) {
        let bits = sized!(self.size(id), T, from.cast::<T>().read_unaligned() as u64);
        self.fill(id, count, |_| bits);
    }
}

/// # Safety
/// `from` has `count` lanes that are `stride` bytes apart, and `to` has room for them.
#[inline(always)]
unsafe fn gather<T>(from: *const u8, stride: isize, to: *mut u8, count: usize) {
    let (from, to) = (from.cast::<T>(), to.cast::<T>());
    // SAFETY: the caller's promise.
    let copy = |step: isize| unsafe {
        (0..count).for_each(|at| to.add(at).write(from.offset(at as isize * step).read_unaligned()))
    };
    // The compiler makes shuffles of a constant step.
    match stride / size_of::<T>() as isize {
        -1 => copy(-1),
        2 => copy(2),
        3 => copy(3),
        4 => copy(4),
        step => copy(step),
    }
}

/// # Safety
/// As [`gather`], the other way.
unsafe fn scatter<T>(from: *const u8, to: *mut u8, stride: isize, count: usize) {
    for at in 0..count {
        // SAFETY: the caller's promise.
        unsafe {
            to.offset(at as isize * stride)
                .cast::<T>()
                .write_unaligned(from.cast::<T>().add(at).read())
        };
    }
}
