//! Compiles a nest to x86-64 machine code, for AVX2 or AVX-512.

mod arithmetic;
mod assembler;
mod call;
mod legalize;
mod loops;
mod masks;
mod memory;
mod registers;
mod shuffle;

use memmap2::{Mmap, MmapMut};

use self::assembler::{Arg, Assembler, CONSTANT_BYTES, Label, vector};
use self::call::Calls;
use self::masks::Masks;
use self::registers::Registers;
use super::nest::{Nest, Spec, Target};
use crate::Engine;

/// A kernel that needs more stack than this is left to the interpreter.
const MOST_FRAME_BYTES: isize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Isa {
    Avx2,
    Avx512,
}

impl Isa {
    /// The instruction set that `engine` means on this CPU, if any.
    pub fn detect(engine: Engine) -> Option<Self> {
        let level = fearless_simd::Level::new();
        match engine {
            Engine::Fastest if level.as_avx512().is_some() => Some(Self::Avx512),
            Engine::Fastest | Engine::Avx2 => level.as_avx2().map(|_| Self::Avx2),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        if self == Self::Avx2 { "AVX2 JIT" } else { "AVX-512 JIT" }
    }

    pub fn bytes(self) -> usize {
        if self == Self::Avx2 { 32 } else { 64 }
    }

    /// The vector registers that hold values. The next one is scratch.
    fn registers(self) -> usize {
        if self == Self::Avx2 { 15 } else { 31 }
    }

    pub fn target(self) -> Target {
        let rewrite = if self == Self::Avx2 { legalize::avx2 } else { legalize::avx512 };
        Target::Registers { count: self.registers(), bytes: self.bytes(), rewrite }
    }
}

/// A compiled nest. Its memory is never writable and executable at once, and is freed with it.
pub(super) struct MachineCode {
    entry: unsafe extern "sysv64" fn(*mut u64),
    _memory: Mmap,
    _calls: Option<Calls>,
}

struct Emitter<'a> {
    spec: &'a Spec,
    nest: &'a Nest,
    isa: Isa,
    asm: Assembler,
    registers: Registers,
    masks: Masks,
    /// The frame offset of a counter for each axis, and then of the lanes of a partial step.
    counters: isize,
    /// The frame offset of a vector that narrow partial moves pass through.
    staging: isize,
    /// Whether the open vector loop is in a partial step.
    partial: bool,
    /// Whether its steps are long enough for streaming stores.
    streams: bool,
    unaligned_stores: Vec<(Label, [Arg; 2], Label)>,
    calls: Option<Calls>,
    /// Where the kernel returns.
    exit: Label,
}

impl Emitter<'_> {
    fn scratch(&self, bytes: usize) -> Arg {
        vector(self.isa.registers(), bytes)
    }
}

impl MachineCode {
    /// `None` if the system refuses executable memory, or the nest needs too much stack.
    pub fn new(spec: &Spec, nest: &Nest, isa: Isa) -> Option<Self> {
        let mut registers = Registers::new(nest, isa.registers());
        let mut asm = Assembler::new(isa == Isa::Avx512);
        let mut emitter = Emitter {
            spec,
            nest,
            isa,
            exit: asm.label(),
            asm,
            counters: registers.reserve(8 * (spec.axes.len() + 1)),
            staging: registers.reserve(CONSTANT_BYTES),
            registers,
            masks: Masks::new(nest),
            partial: false,
            streams: false,
            unaligned_stores: Vec::new(),
            calls: None,
        };
        let entry = emitter.function();
        if emitter.registers.frame_bytes > MOST_FRAME_BYTES {
            return None;
        }
        let (image, code) = emitter.asm.finish();
        let mut memory = MmapMut::map_anon(image.len()).ok()?;
        memory.copy_from_slice(&image);
        let memory = memory.make_exec().ok()?;
        // SAFETY: `function` emitted a function of this type there.
        let entry = unsafe {
            std::mem::transmute::<*const u8, unsafe extern "sysv64" fn(*mut u64)>(
                &raw const memory[code + entry],
            )
        };
        Some(Self { entry, _memory: memory, _calls: emitter.calls })
    }

    /// # Safety
    /// As [`Kernel::run`](super::kernel::Kernel::run).
    #[inline]
    pub unsafe fn run(&self, words: &mut [u64]) {
        // SAFETY: the caller's promise.
        unsafe { (self.entry)(words.as_mut_ptr()) }
    }
}
