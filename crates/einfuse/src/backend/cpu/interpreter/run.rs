//! Walks the loops of a nest.

use std::ptr::with_exposed_provenance_mut;

use fearless_simd::dispatch;
use smallvec::SmallVec;

use super::{Decoded, Formula, Interpreter, Op};
use crate::backend::cpu::call::{Call, MOST_ARGS};
use crate::backend::cpu::nest::{Access, AxisId, Pace, Shuffle, Source, Width};
use crate::backend::cpu::poll::Poll;
use crate::lower::{CHUNK_BYTES, Inst, Lanes, ValId, polynomial};

impl Interpreter {
    /// # Safety
    /// As [`Kernel::run`](crate::backend::cpu::kernel::Kernel::run).
    pub unsafe fn run(&self, words: &mut [u64], scratch: *mut u8) {
        let place = |value: &Decoded| Lanes {
            start: scratch.wrapping_add(value.offset),
            moves: if value.is_uniform { 0 } else { usize::MAX },
        };
        let mut places: SmallVec<[_; 128]> = self.values.iter().map(place).collect();
        let mut run = Run { code: self, words, scratch, places: &mut places, stopped: false };
        // SAFETY: the caller's promise.
        unsafe {
            for &(id, bits) in &self.constants {
                run.fill(id, self.values[id].lanes, |_| bits);
            }
            run.block(&self.body, self.nest.lanes);
        }
    }
}

struct Run<'a> {
    code: &'a Interpreter,
    words: &'a mut [u64],
    scratch: *mut u8,
    /// Where each value is now: in the scratch memory, or still in its operand.
    places: &'a mut [Lanes],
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
        self.places[id].start = own;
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
    #[inline]
    fn locate(&self, access: &Access, count: usize) -> (*mut u8, usize) {
        let steps = access.steps.iter().map(|&(axis, steps)| {
            self.words[self.code.words.stride(axis, access.operand)].wrapping_mul(steps as u64)
        });
        let address = steps.fold(self.words[access.operand], u64::wrapping_add) as usize;
        let lanes = if access.width == Width::Scalar { 1 } else { count };
        (with_exposed_provenance_mut(address.wrapping_add_signed(access.bytes)), lanes)
    }

    unsafe fn block(&mut self, block: &[Op], count: usize) {
        for op in block {
            match *op {
                Op::Compute { id, offset, lanes, ref formula, ref target } => {
                    let (count, level) = (count.min(lanes), self.code.level);
                    let args = match *formula {
                        Formula::Primitive(_, [a, b, c]) => {
                            [self.places[a], self.places[b], self.places[c]]
                        }
                        Formula::Polynomial(x, _) => [self.places[x]; 3],
                    };
                    let mut out = self.scratch.add(offset);
                    if let Some(access) = target {
                        out = self.target(access, id, &args, count).unwrap_or(out);
                        self.places[id].start = out;
                    }
                    match formula {
                        Formula::Primitive(run, _) => run(level, out, &args, count),
                        Formula::Polynomial(_, terms) => polynomial(
                            level,
                            self.code.nest.defs[id].lane,
                            out,
                            args[0],
                            terms,
                            count,
                        ),
                    }
                }
                Op::Share(id, from, skipped) => {
                    self.places[id].start = self.places[from].start.add(skipped)
                }
                Op::Define(id) => self.define(id, count.min(self.code.values[id].lanes)),
                Op::Store(ref access, id) => {
                    let (address, lanes) = self.locate(access, count);
                    let (from, size) = (self.places[id].start, self.size(id));
                    match access.width {
                        Width::Strided(stride) => {
                            sized!(size, T, scatter::<T>(from, address, stride, lanes))
                        }
                        _ if from == address => {}
                        _ => address.copy_from(from, lanes * size),
                    }
                }
                Op::Set(variable, id) => {
                    self.variable(variable).copy_from(self.places[id].start, count * self.size(id))
                }
                Op::Walk(axis, ref phases) => {
                    self.walk(axis, phases, count);
                    if self.stopped {
                        return;
                    }
                }
            }
        }
    }

    unsafe fn walk(&mut self, axis: AxisId, phases: &[(Pace, Vec<Op>)], count: usize) {
        let extent = self.words[self.code.words.extent(axis)] as usize;
        if self.code.polls {
            let poll = self.words[self.code.words.poll()] as usize;
            self.stopped = !(*with_exposed_provenance_mut::<Poll>(poll)).spend(extent);
        }
        let (mut remaining, lanes) = (extent, self.code.nest.lanes);
        for (pace, body) in phases {
            let (least, most) =
                if let Pace::Whole(step) = *pace { (step, step) } else { (1, lanes) };
            while remaining >= least && !self.stopped {
                let step = remaining.min(most);
                self.block(body, if self.code.vector_axes[axis] { step.min(lanes) } else { count });
                self.advance(axis, step as u64);
                remaining -= step;
            }
        }
        self.advance(axis, ((extent - remaining) as u64).wrapping_neg());
    }

    /// Where a store would put `id`, if a loop over `args` can write it there itself.
    fn target(
        &self,
        access: &Access,
        id: ValId,
        args: &[Lanes; 3],
        count: usize,
    ) -> Option<*mut u8> {
        let (address, _) = self.locate(access, count);
        let is_apart = args.iter().all(|arg| arg.start != address);
        (is_apart && self.has_chunks(address, id, count)).then_some(address)
    }

    fn has_chunks(&self, address: *mut u8, id: ValId, count: usize) -> bool {
        address.addr() & (self.size(id) - 1) == 0 && count * self.size(id) >= CHUNK_BYTES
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
        let arg = |at: usize| self.places[def.inst.args()[at.min(def.inst.args().len() - 1)]].start;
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

                Source::Iota => self.fill(id, count, |lane| lane as u64),
                Source::Variable(variable) => self.places[id].start = self.variable(variable),
                Source::Shuffle(Shuffle::First, ref args) => {
                    self.broadcast(id, self.places[args[0]].start, count)
                }
                Source::Active | Source::Shuffle(..) => {
                    unreachable!("decoded, or only for registers")
                }
                Source::Load(ref access) => match (self.locate(access, count).0, &access.width) {
                    (address, Width::Scalar) => self.broadcast(id, address, count),
                    (address, &Width::Strided(stride)) => {
                        dispatch!(code.level, _ => sized!(size, T, gather::<T>(address, stride, out, count)))
                    }
                    (address, _)
                        if self.has_chunks(address, id, count) && !code.values[id].copied =>
                    {
                        self.places[id].start = address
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
