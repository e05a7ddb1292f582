//! The narrow interface to the instruction encoder: mnemonics, operands, labels and constants.

use std::cell::RefCell;

use iced_x86::{Code, Encoder, EncodingKind, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

/// The address that code is assembled for. Constants lie just below it.
const ORIGIN: u64 = 1 << 30;
/// The bytes of one constant: the widest vector.
pub(super) const CONSTANT_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arg {
    Reg(Register),
    /// A base, an index or `Register::None`, and a displacement.
    Mem(Register, Register, i64),
    Imm8(u8),
    Imm32(i32),
}

pub(super) fn mem(base: Register, displacement: isize) -> Arg {
    Arg::Mem(base, Register::None, displacement as i64)
}

/// Vector register `number`, at the shortest length that holds `bytes`.
pub(super) fn vector(number: usize, bytes: usize) -> Arg {
    let first = match bytes {
        ..=16 => Register::XMM0,
        17..=32 => Register::YMM0,
        _ => Register::ZMM0,
    };
    Arg::Reg(first + number as u32)
}

#[derive(Clone, Copy)]
pub(super) struct Label(usize);

pub(super) struct Assembler {
    encoder: Encoder,
    len: usize,
    evex: bool,
    labels: Vec<usize>,
    /// The end of each jump, and where it goes.
    jumps: Vec<(usize, Label)>,
    /// Each with its number.
    constants: FxHashMap<[u8; CONSTANT_BYTES], usize>,
}

thread_local! {
    /// The encoding for each mnemonic and [`shape`] of operands.
    static FORMS: RefCell<FxHashMap<(Mnemonic, u32), Code>> = RefCell::default();
}

impl Assembler {
    pub fn new(evex: bool) -> Self {
        let (labels, jumps, constants) = Default::default();
        Self { encoder: Encoder::new(64), len: 0, evex, labels, jumps, constants }
    }

    pub fn position(&self) -> usize {
        self.len
    }

    /// A vector instruction, in the first of its encodings that takes these operands.
    pub fn vector(&mut self, mnemonic: Mnemonic, args: &[Arg]) {
        self.masked(mnemonic, Register::None, args);
    }

    /// As [`vector`](Self::vector), for the lanes of `mask`. A load zeroes the others.
    pub fn masked(&mut self, mnemonic: Mnemonic, mask: Register, args: &[Arg]) {
        let key = (
            mnemonic,
            shape(args) << 2 | u32::from(mask != Register::None) << 1 | u32::from(self.evex),
        );
        let search = || {
            let allowed =
                [(EncodingKind::VEX, mask == Register::None), (EncodingKind::EVEX, self.evex)];
            let forms: Vec<Code> =
                Code::values().filter(|code| code.mnemonic() == mnemonic).collect();
            let mut forms = allowed.into_iter().filter(|kind| kind.1).flat_map(|(encoding, _)| {
                forms.iter().copied().filter(move |code| code.encoding() == encoding)
            });
            let fits = |&code: &Code| {
                let trial = instruction(code, mask, args);
                trial.op_count() as usize == args.len()
                    && Encoder::new(64).encode(&trial, ORIGIN).is_ok()
            };
            forms.find(fits).unwrap_or_else(|| unreachable!("no {mnemonic:?} takes {args:?}"))
        };
        let code = FORMS.with_borrow_mut(|forms| *forms.entry(key).or_insert_with(search));
        self.encode(&instruction(code, mask, args));
    }

    /// An instruction in one exact encoding.
    pub fn scalar(&mut self, code: Code, args: &[Arg]) {
        self.encode(&instruction(code, Register::None, args));
    }

    pub fn load_address(&mut self, register: Register, address: usize) {
        let load = Instruction::with2(Code::Mov_r64_imm64, register, address as u64);
        self.encode(&load.expect("a 64-bit register"));
    }

    fn encode(&mut self, instruction: &Instruction) {
        let encoded = self.encoder.encode(instruction, ORIGIN + self.len as u64);
        self.len +=
            encoded.unwrap_or_else(|error| unreachable!("{:?}: {error}", instruction.code()));
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(usize::MAX);
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = self.len;
    }

    /// A jump or call with a 32-bit displacement.
    pub fn jump(&mut self, code: Code, target: Label) {
        self.encode(&Instruction::with_branch(code, ORIGIN).expect("a near branch"));
        self.jumps.push((self.len, target));
    }

    /// A constant vector whose bytes are `byte(0)`, `byte(1)` and so on.
    pub fn constant(&mut self, byte: impl Fn(usize) -> u8) -> Arg {
        self.intern(std::array::from_fn(byte))
    }

    fn intern(&mut self, bytes: [u8; CONSTANT_BYTES]) -> Arg {
        let next = self.constants.len();
        let number = *self.constants.entry(bytes).or_insert(next);
        mem(Register::RIP, ORIGIN as isize - ((number + 1) * CONSTANT_BYTES) as isize)
    }

    /// A constant vector of `size`-byte integers.
    pub fn constant_lanes(&mut self, size: usize, lane: impl Fn(usize) -> u64) -> Arg {
        // Each lane overwrites the high bytes of the one before.
        let mut bytes = [0; CONSTANT_BYTES + 8];
        for at in 0..CONSTANT_BYTES / size {
            bytes[at * size..][..8].copy_from_slice(&lane(at).to_le_bytes());
        }
        self.intern(*bytes.first_chunk().expect("a vector and a spare word"))
    }

    /// The constants and then the code, and where the code starts.
    pub fn finish(mut self) -> (Vec<u8>, usize) {
        let mut code = self.encoder.take_buffer();
        for (end, target) in self.jumps {
            let distance = self.labels[target.0] as i32 - end as i32;
            code[end - 4..end].copy_from_slice(&distance.to_le_bytes());
        }
        let start = self.constants.len() * CONSTANT_BYTES;
        let mut image = vec![0; start];
        for (bytes, number) in self.constants {
            image[start - (number + 1) * CONSTANT_BYTES..][..CONSTANT_BYTES]
                .copy_from_slice(&bytes);
        }
        image.extend(code);
        (image, start)
    }
}

/// What tells the encodings of one mnemonic apart.
fn shape(args: &[Arg]) -> u32 {
    args.iter().fold(1, |shape, arg| {
        let class = match *arg {
            Arg::Reg(register) if register.is_k() => 0,
            Arg::Reg(register) => {
                register.size().ilog2() + if register.number() < 16 { 0 } else { 8 }
            }
            Arg::Mem(..) => 7,
            Arg::Imm8(_) | Arg::Imm32(_) => 8,
        };
        shape << 4 | class
    })
}

fn instruction(code: Code, mask: Register, args: &[Arg]) -> Instruction {
    let mut instruction = Instruction::default();
    instruction.set_code(code);
    instruction.set_op_mask(mask);
    instruction
        .set_zeroing_masking(mask != Register::None && matches!(args, [Arg::Reg(_), Arg::Mem(..)]));
    for (at, &arg) in (0..).zip(args) {
        let kind = match arg {
            Arg::Reg(register) => {
                instruction.set_op_register(at, register);
                OpKind::Register
            }
            Arg::Mem(base, index, displacement) => {
                instruction.set_memory_base(base);
                instruction.set_memory_index(index);
                instruction.set_memory_displacement64(displacement as u64);
                instruction.set_memory_displ_size(u32::from(displacement != 0));
                OpKind::Memory
            }
            Arg::Imm8(value) => {
                instruction.set_immediate8(value);
                OpKind::Immediate8
            }
            Arg::Imm32(value) => {
                instruction.set_immediate32to64(value.into());
                OpKind::Immediate32to64
            }
        };
        instruction.set_op_kind(at, kind);
    }
    instruction
}
