//! The instructions of a lowered program.

use smallvec::SmallVec;

use super::Routine;

pub(crate) type ValId = usize;

/// The type of a value. A mask is a signed lane that is all ones or all zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Lane {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
}

impl Lane {
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub const fn bits(self) -> u32 {
        8 * self.size() as u32
    }

    /// The bit pattern with every bit of the lane set.
    pub const fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    pub const fn integer(size: usize, signed: bool) -> Self {
        use Lane::*;
        (if signed { [I8, I16, I32, I64] } else { [U8, U16, U32, U64] })[size.ilog2() as usize]
    }

    /// The signed integer of the same size, which is also the lane of its masks.
    pub const fn signed(self) -> Self {
        Self::integer(self.size(), true)
    }

    /// The unsigned integer of the same size.
    pub const fn unsigned(self) -> Self {
        Self::integer(self.size(), false)
    }
}

/// An operation on each lane. Arguments and result share one lane type unless noted.
/// Integers wrap; floats round to nearest and never fuse by themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Prim {
    Add,
    Sub,
    Mul,
    /// The upper half of the full product of two `U32` or two `U64`.
    MulHigh,
    /// The full product of the low 32 bits of two `U64`.
    MulLowHalves,
    /// Floats only.
    Div,
    Sqrt,
    /// `a * b + c`, rounded once.
    MulAdd,
    /// `a * b - c`, rounded once.
    MulSub,
    /// `c - a * b`, rounded once.
    NegMulAdd,
    /// `if a < b { a } else { b }`, so `b` when either is NaN.
    Min,
    /// `if a > b { a } else { b }`, so `b` when either is NaN.
    Max,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    /// On the bits, of floats too, as are the next three.
    And,
    Or,
    Xor,
    /// `a & !b`.
    AndNot,
    /// An amount outside `0..bits` gives an unspecified value.
    Shl,
    /// As `Shl`. Arithmetic if the lane is signed.
    Shr,
    /// Gives a mask, as do the next three.
    Eq,
    Ne,
    Lt,
    Le,
    /// A mask, then the values for true and for false, all of one size.
    Select,
    /// To the result's lane. Integers extend or wrap. A float truncates to an integer, and gives an
    /// unspecified value if that is out of range.
    Convert,
    /// To the result's lane, which has the same size.
    Bitcast,
    /// The `F32` value of the IEEE half in a `U16`.
    FromHalf,
    /// An `F32` rounded to an IEEE half, in a `U16`.
    ToHalf,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum Inst {
    /// A bit pattern, zero-extended.
    Const(u64),
    /// A value from outside, such as a load, numbered by the builder's user.
    Input(usize),
    Prim(Prim, SmallVec<[ValId; 3]>),
    Call(Routine, SmallVec<[ValId; 3]>),
    /// A mask, a value, then the routine's arguments: the value, with the routine's result in the
    /// lanes of the mask. Costs next to nothing when no lane is set.
    CallWhere(Routine, SmallVec<[ValId; 3]>),
}

impl Inst {
    pub fn args(&self) -> &[ValId] {
        match self {
            Self::Const(_) | Self::Input(_) => &[],
            Self::Prim(_, args) | Self::Call(_, args) | Self::CallWhere(_, args) => args,
        }
    }

    /// The same instruction over other values.
    pub fn map_args(&self, replace: impl Fn(ValId) -> ValId) -> Self {
        let mapped = |args: &[ValId]| {
            let mut args = SmallVec::from_slice(args);
            args.iter_mut().for_each(|arg| *arg = replace(*arg));
            args
        };
        match *self {
            Self::Const(bits) => Self::Const(bits),
            Self::Input(number) => Self::Input(number),
            Self::Prim(prim, ref args) => Self::Prim(prim, mapped(args)),
            Self::Call(routine, ref args) => Self::Call(routine, mapped(args)),
            Self::CallWhere(routine, ref args) => Self::CallWhere(routine, mapped(args)),
        }
    }
}

impl Clone for Inst {
    // A `SmallVec`'s own clone goes an element at a time, which shows in a first call.
    fn clone(&self) -> Self {
        self.map_args(|arg| arg)
    }
}

/// The definition of a value. It comes after those of its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Def {
    pub lane: Lane,
    pub inst: Inst,
}
