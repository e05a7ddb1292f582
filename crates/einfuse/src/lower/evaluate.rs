//! The meaning of each primitive, as loops that the compiler vectorises. The interpreter runs them
//! over blocks, and constant folding over one lane.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use fearless_simd::{Level, dispatch};
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::{Inst, Lane, Prim};

/// A loop takes this many bytes of its widest lanes at a time, and never fewer.
pub(crate) const CHUNK_BYTES: usize = 256;

/// The bits of `inst` for the given lanes and bits of its arguments.
pub(crate) fn evaluate(lane: Lane, inst: &Inst, args: &[(Lane, u64)]) -> u64 {
    const { assert!(cfg!(target_endian = "little"), "a lane is read as the low bytes of a u64") };
    let pointer = |position: usize| (&raw const args[position.min(args.len() - 1)].1).cast::<u8>();
    let pointers = |first: usize| std::array::from_fn(|position| pointer(first + position));
    let mut result = 0u64;
    let out = (&raw mut result).cast();
    // SAFETY: each pointer is to a chunk, or to a `u64`, which holds one lane of any type.
    unsafe {
        match *inst {
            Inst::Const(bits) => return bits,
            Inst::Input(_) => unreachable!("an input has no formula"),
            Inst::Prim(prim, _) => {
                let mut chunks = [[0u64; CHUNK_BYTES / 8]; 4];
                chunks.iter_mut().zip(args).for_each(|(chunk, arg)| chunk[0] = arg.1);
                let [a, b, c, out] = chunks.each_mut().map(|chunk| chunk.as_mut_ptr().cast::<u8>());
                let lanes = [a, b, c].map(|start| Lanes { start, moves: 0 });
                lane_loop(prim, args[0].0, lane)(Level::new(), out, &lanes, 1);
                return chunks[3][0] & lane.ones();
            }
            Inst::CallWhere(..) if args[0].1 == 0 => return args[1].1,
            Inst::CallWhere(routine, _) => routine.run(lane, out, &pointers(2), 1),
            Inst::Call(routine, _) => routine.run(lane, out, &pointers(0), 1),
        }
    }
    result
}

/// Runs `$body` with `$T` as the type of `$lane`, which is one of those listed.
macro_rules! typed {
    ($lane:expr, $T:ident in [$($($variant:ident)|+ $type:ty),*], $body:expr) => {
        match $lane {
            $($(Lane::$variant)|+ => {
                type $T = $type;
                $body
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("no such primitive for {other:?}"),
        }
    };
    ($lane:expr, $T:ident in floats, $body:expr) => {
        typed!($lane, $T in [F32 f32, F64 f64], $body)
    };
    ($lane:expr, $T:ident in bits, $body:expr) => {
        typed!($lane, $T in [I8|U8 u8, I16|U16 u16, I32|U32|F32 u32, I64|U64|F64 u64], $body)
    };
    ($lane:expr, $T:ident in integers, $body:expr) => {
        typed!($lane, $T in [I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64], $body)
    };
    ($lane:expr, $T:ident in all, $body:expr) => {
        if $lane.is_float() {
            typed!($lane, $T in floats, $body)
        } else {
            typed!($lane, $T in integers, $body)
        }
    };
}

/// An argument of a loop.
#[derive(Clone, Copy)]
pub(crate) struct Lanes {
    pub start: *const u8,
    /// All ones, or 0 if one chunk stands for all.
    pub moves: usize,
}

/// Takes the result, three arguments and a count of lanes.
///
/// Each must have so many aligned lanes and a whole chunk, an unused argument must repeat a used
/// one, and the result must overlap none of them.
pub(crate) type LaneLoop = unsafe fn(Level, *mut u8, &[Lanes; 3], usize);

/// The loop that gives lanes of type `to`. `from` is the lane of the first argument.
#[allow(clippy::unnecessary_cast, reason = "one body serves every pair of lanes")]
pub(crate) fn lane_loop(prim: Prim, from: Lane, to: Lane) -> LaneLoop {
    macro_rules! each {
        ($lanes:tt, $T:ident, |$a:pat_param, $b:pat_param, $c:pat_param| $body:expr) => {
            typed!(from, $T in $lanes, |level, out, args, count| {
                // SAFETY: as `LaneLoop` says.
                dispatch!(level, _ => unsafe {
                    by_chunks::<$T, _>(out, args, count, #[inline(always)] |out, first, second, third| {
                        map(out, first, second, third, #[inline(always)] |$a, $b, $c| $body)
                    })
                })
            })
        };
    }
    macro_rules! arithmetic {
        ($operator:tt, $wrapping:ident) => {
            if from.is_float() {
                each!(floats, T, |a, b, _| a $operator b)
            } else {
                each!(bits, T, |a, b, _| a.$wrapping(b))
            }
        };
    }
    match prim {
        Prim::Add => arithmetic!(+, wrapping_add),
        Prim::Sub => arithmetic!(-, wrapping_sub),
        Prim::Mul => arithmetic!(*, wrapping_mul),
        Prim::MulHigh => {
            each!([U32 u32, U64 u64], T, |a, b, _| ((a as u128 * b as u128) >> T::BITS) as T)
        }
        Prim::MulLowHalves => each!([U64 u64], T, |a, b, _| (a as u32 as T) * (b as u32 as T)),
        Prim::Div => each!(floats, T, |a, b, _| a / b),
        Prim::Sqrt => each!(floats, T, |a, _, _| a.sqrt()),
        Prim::MulAdd => each!(floats, T, |a, b, c| a.mul_add(b, c)),
        Prim::MulSub => each!(floats, T, |a, b, c| a.mul_add(b, -c)),
        Prim::NegMulAdd => each!(floats, T, |a, b, c| (-a).mul_add(b, c)),
        Prim::Min => each!(all, T, |a, b, _| if a < b { a } else { b }),
        Prim::Max => each!(all, T, |a, b, _| if a > b { a } else { b }),
        Prim::Floor => each!(floats, T, |a, _, _| a.floor()),
        Prim::Ceil => each!(floats, T, |a, _, _| a.ceil()),
        Prim::Trunc => each!(floats, T, |a, _, _| a.trunc()),
        Prim::RoundEven => each!(floats, T, |a, _, _| a.round_ties_even()),
        Prim::And => each!(bits, T, |a, b, _| a & b),
        Prim::Or => each!(bits, T, |a, b, _| a | b),
        Prim::Xor => each!(bits, T, |a, b, _| a ^ b),
        Prim::AndNot => each!(bits, T, |a, b, _| a & !b),
        Prim::Shl => each!(bits, T, |a, b, _| a.wrapping_shl(b as u32)),
        Prim::Shr => each!(integers, T, |a, b, _| a.wrapping_shr(b as u32)),
        Prim::Eq => each!(all, T, |a, b, _| mask::<T>(a == b)),
        Prim::Ne => each!(all, T, |a, b, _| mask::<T>(a != b)),
        Prim::Lt => each!(all, T, |a, b, _| mask::<T>(a < b)),
        Prim::Le => each!(all, T, |a, b, _| mask::<T>(a <= b)),
        Prim::Select => each!(bits, T, |mask, a, b| (mask & a) | (!mask & b)),
        Prim::Convert if to.is_float() => typed!(to, U in floats, each!(all, T, |a, _, _| a as U)),
        Prim::Convert if from.is_float() => {
            typed!(to, U in integers, each!(floats, T, |a, _, _| {
                // `as` would saturate too, but one lane at a time.
                let within = (a > U::MIN as T) & (a < (U::MAX as u128 + 1) as T);
                let truncated: U = (if within { a } else { 0.0 }).to_int_unchecked();
                if within { truncated } else { U::MIN }
            }))
        }
        Prim::Convert => typed!(to, U in bits, each!(integers, T, |a, _, _| a as U)),
        Prim::Bitcast => each!(bits, T, |a, _, _| a),
        // SAFETY: as `LaneLoop` says.
        Prim::FromHalf => |_, out, args, count| unsafe {
            by_chunks(out, args, count, |out, a: &[f16], _, _| a.convert_to_f32_slice(out));
        },
        // SAFETY: as `LaneLoop` says.
        Prim::ToHalf => |_, out, args, count| unsafe {
            by_chunks(out, args, count, |out: &mut [f16], a, _, _| out.convert_from_f32_slice(a));
        },
    }
}

/// A chain of [`Prim::MulAdd`] by Horner's rule, in one loop. `terms` are bits, highest power first.
///
/// # Safety
/// As [`LaneLoop`] says.
pub(crate) unsafe fn polynomial(
    level: Level,
    lane: Lane,
    out: *mut u8,
    x: Lanes,
    terms: &[u64],
    count: usize,
) {
    // SAFETY: the caller's promise.
    typed!(lane, T in floats, dispatch!(level, _ => unsafe {
        by_chunks::<T, T>(out, &[x; 3], count, #[inline(always)] |out, x, _, _| {
            let mut sums = [T::from_bits(terms[0] as _); CHUNK_BYTES / size_of::<T>()];
            for &term in &terms[1..] {
                for lane in 0..sums.len() {
                    sums[lane] = sums[lane].mul_add(x[lane], T::from_bits(term as _));
                }
            }
            out.copy_from_slice(&sums);
        })
    }))
}

/// The last chunk overlaps its neighbour, so that the compiler needs no loop for a remainder.
///
/// # Safety
/// As [`LaneLoop`] says.
#[inline(always)]
unsafe fn by_chunks<T, U>(
    out: *mut u8,
    &[a, b, c]: &[Lanes; 3],
    count: usize,
    run: impl Fn(&mut [U], &[T], &[T], &[T]),
) {
    let lanes = const {
        CHUNK_BYTES / if size_of::<T>() > size_of::<U>() { size_of::<T>() } else { size_of::<U>() }
    };
    let (mut at, last) = (0, count.saturating_sub(lanes));
    loop {
        // SAFETY: the caller's promise.
        unsafe {
            let read =
                |arg: Lanes| from_raw_parts(arg.start.cast::<T>().add(at & arg.moves), lanes);
            run(from_raw_parts_mut(out.cast::<U>().add(at), lanes), read(a), read(b), read(c));
        }
        if at == last {
            return;
        }
        at = last.min(at + lanes);
    }
}

/// Slices as arguments tell the compiler that the result overlaps nothing.
#[inline(always)]
fn map<T: Copy, U>(out: &mut [U], a: &[T], b: &[T], c: &[T], f: impl Fn(T, T, T) -> U) {
    for lane in 0..out.len() {
        out[lane] = f(a[lane], b[lane], c[lane]);
    }
}

trait Masked {
    type Mask: From<bool> + std::ops::Neg<Output = Self::Mask>;
}

macro_rules! masks {
    ($($mask:ty: $($type:ty),*;)*) => {$($(impl Masked for $type { type Mask = $mask; })*)*};
}
masks! { i8: i8, u8; i16: i16, u16; i32: i32, u32, f32; i64: i64, u64, f64; }

#[inline(always)]
fn mask<T: Masked>(condition: bool) -> T::Mask {
    -T::Mask::from(condition)
}
