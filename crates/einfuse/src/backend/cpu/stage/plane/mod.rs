//! Copies one plane, by the method that suits it.

// Each function here is unsafe for one reason: the plane must describe valid memory.
#![allow(unsafe_op_in_unsafe_fn)]
#![allow(clippy::needless_range_loop, reason = "iterators here defeat unrolling and vectorisation")]

mod gather;
mod interleave;
mod transpose;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

pub(super) use self::transpose::{can_stream, widest_block};
use super::{Far, Method};
use crate::backend::cpu::LINE;
use crate::backend::cpu::interpreter::sized;
use crate::backend::cpu::schedule::LOOKAHEAD_BYTES;

/// The fewest rows ahead of a copy to prefetch.
const ROWS_AHEAD: usize = 16;

/// Element `c` of row `r` goes to element `r` of column `c`.
pub(crate) struct Plane<'a> {
    pub from: *const u8,
    pub to: *mut u8,
    pub far: Option<Far>,
    /// The far side of the plane that is copied next.
    pub next: *const u8,
    pub rows: &'a [isize],
    pub columns: &'a [isize],
    /// The spacing of `rows`, if it is even.
    pub row_step: Option<isize>,
    /// Where each row lies in a column, if that is not by `to_step`.
    pub row_targets: &'a [isize],
    pub from_step: isize,
    pub to_step: isize,
}

#[inline(always)]
fn native_bytes<S: Simd>(_: S) -> usize {
    S::u8s::LEN
}

pub(super) fn vector_bytes() -> usize {
    dispatch!(Level::new(), simd => native_bytes(simd))
}

#[inline(always)]
fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

/// Runs `$body` with `$N` as a constant that equals `$value`, which is one of those listed.
macro_rules! constant {
    ($value:expr, $N:ident in [$($case:literal),*], $body:expr) => {
        match $value {
            $($case => { const $N: usize = $case; Some($body) })*
            _ => None,
        }
    };
}

impl Plane<'_> {
    pub unsafe fn copy(&self, level: Level, method: &Method, unit: usize) {
        let (rows, columns) = (self.rows.len(), self.columns.len());
        // A tile at the edge can be too small for the method.
        let done = match *method {
            Method::Transpose(side) if side <= rows.min(columns) => {
                dispatch!(level, simd => self.transpose_any(simd, unit, side));
                Some(())
            }
            Method::Stream if vector_bytes() / unit <= rows.min(columns) => {
                dispatch!(level, simd => self.stream_any(simd, unit));
                Some(())
            }
            Method::Transpose(_) | Method::Stream => widest_block(unit, rows.min(columns))
                .map(|side| self.copy(level, &Method::Transpose(side), unit)),
            Method::Deinterleave if rows < 2 || self.rows[1] == (columns * unit) as isize => {
                dispatch!(level, _ => {
                    sized!(unit, T, constant!(columns, N in [2, 3, 4], self.deinterleave::<T, N>()))
                })
            }
            Method::Interleave if columns < 2 || self.columns[1] == (rows * unit) as isize => {
                dispatch!(level, _ => {
                    sized!(unit, T, constant!(rows, N in [2, 3, 4], self.interleave::<T, N>()))
                })
            }
            Method::Swizzle(ref swizzle) => {
                dispatch!(level, simd => self.swizzle(simd, swizzle, unit));
                Some(())
            }
            _ => None,
        };
        if done.is_none() {
            self.gather_any(unit);
        }
    }

    fn rows_ahead(&self) -> usize {
        let row_bytes = self.from_step.unsigned_abs() * self.columns.len();
        (LOOKAHEAD_BYTES / row_bytes.max(1)).min(self.rows.len()).max(ROWS_AHEAD)
    }

    /// Where to prefetch for the row that comes `ahead` rows after `row`.
    #[inline(always)]
    fn upcoming(&self, row: usize, ahead: usize) -> *const u8 {
        match self.rows.get(row + ahead) {
            Some(&start) => self.from.wrapping_offset(start),
            None => self.next.wrapping_offset(
                self.rows[(row + ahead - self.rows.len()).min(self.rows.len() - 1)],
            ),
        }
    }
}
