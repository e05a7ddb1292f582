//! The loops that copy one plane.

// Each function here is unsafe for one reason: the plane must describe valid memory.
#![allow(unsafe_op_in_unsafe_fn)]
#![allow(clippy::needless_range_loop, reason = "iterators here defeat unrolling and vectorisation")]

use fearless_simd::prelude::*;
use fearless_simd::{
    Level, dispatch, u8x16, u16x8, u16x16, u32x4, u32x8, u32x16, u64x2, u64x4, u64x8,
};

use super::{Far, Method, Swizzle};
use crate::backend::cpu::interpreter::sized;
use crate::backend::cpu::schedule::LOOKAHEAD_BYTES;

const LINE: usize = 64;
/// The fewest rows ahead of a copy to prefetch.
const ROWS_AHEAD: usize = 16;
/// How far along its rows a streamed transposition prefetches. Hardware follows too few at once.
const STREAM_AHEAD_BYTES: usize = 256;
/// The 32-bit words that a shuffling copy moves between prefetches.
const STRETCH: usize = 512;

/// Element `c` of row `r` goes to element `r` of column `c`.
pub(super) struct Plane<'a> {
    pub from: *const u8,
    pub to: *mut u8,
    pub far: Option<Far>,
    /// The far side of the plane that is copied next.
    pub next: *const u8,
    pub rows: &'a [isize],
    pub columns: &'a [isize],
    /// The spacing of `rows`, if it is even.
    pub row_step: Option<isize>,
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

/// The largest side, up to `most`, of a square of `unit`s that fits the registers.
pub(super) fn widest_block(unit: usize, most: usize) -> Option<usize> {
    let widest = vector_bytes();
    let sides = [64, 32, 16].into_iter().filter(|&bytes| bytes <= widest).map(|bytes| bytes / unit);
    sides.into_iter().find(|&side| side <= most.min(16))
}

/// Whether a plane has whole blocks of the widest vectors, whose lines are all aligned if one is.
pub(super) fn can_stream(unit: usize, rows: usize, columns: &[isize]) -> bool {
    let side = vector_bytes() / unit;
    cfg!(target_arch = "x86_64")
        && vector_bytes() >= 32
        && side <= columns.len().min(16)
        && rows * unit >= 4 * LINE
        && columns.iter().all(|start| start.unsigned_abs().is_multiple_of(LINE))
}

/// Stores a vector of 32 or 64 bytes past the cache. `to` is aligned for it.
#[inline(always)]
unsafe fn stream<T>(to: *mut u8, vector: T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_mm256_stream_si256, _mm512_stream_si512};
        match size_of::<T>() {
            32 => _mm256_stream_si256(to.cast(), std::mem::transmute_copy(&vector)),
            64 => _mm512_stream_si512(to.cast(), std::mem::transmute_copy(&vector)),
            _ => to.cast::<T>().write_unaligned(vector),
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    to.cast::<T>().write_unaligned(vector);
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
                dispatch!(level, simd => match (unit, native_bytes(simd)) {
                    (2, 32) => self.stream::<_, u16x16<_>, 16>(simd),
                    (4, 32) => self.stream::<_, u32x8<_>, 8>(simd),
                    (4, 64) => self.stream::<_, u32x16<_>, 16>(simd),
                    (8, 32) => self.stream::<_, u64x4<_>, 4>(simd),
                    (8, 64) => self.stream::<_, u64x8<_>, 8>(simd),
                    _ => unreachable!("no such block"), });
                Some(())
            }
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

    #[inline(always)]
    unsafe fn transpose_any<S: Simd>(&self, simd: S, unit: usize, side: usize) {
        match (unit, side) {
            (1, _) => self.transpose::<S, u8x16<S>, 16>(simd),
            (2, 8) => self.transpose::<S, u16x8<S>, 8>(simd),
            (2, _) if S::u8s::LEN >= 32 => self.transpose::<S, u16x16<S>, 16>(simd),
            (4, 4) => self.transpose::<S, u32x4<S>, 4>(simd),
            (4, 8) if S::u8s::LEN >= 32 => self.transpose::<S, u32x8<S>, 8>(simd),
            (4, _) if S::u8s::LEN >= 64 => self.transpose::<S, u32x16<S>, 16>(simd),
            (8, 2) => self.transpose::<S, u64x2<S>, 2>(simd),
            (8, 4) if S::u8s::LEN >= 32 => self.transpose::<S, u64x4<S>, 4>(simd),
            (8, _) if S::u8s::LEN >= 64 => self.transpose::<S, u64x8<S>, 8>(simd),
            _ => unreachable!("wider than the registers"),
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

    /// The columns of the block that starts at `row` and `column`.
    #[inline(always)]
    unsafe fn block<S: Simd, V: SimdBase<S>, const N: usize>(
        &self,
        simd: S,
        row: usize,
        column: usize,
    ) -> [V; N] {
        let from = self.from.add(column * size_of::<V::Element>());
        let mut block = [V::load_array(simd, std::mem::zeroed()); N];
        for r in 0..N {
            let source = from.offset(*self.rows.get_unchecked(row + r));
            block[r] = V::load_array(simd, source.cast::<V::Array>().read_unaligned());
        }
        macro_rules! interleave_halves {
            ($($least:literal)*) => {$(if N >= $least {
                let before = block;
                for pair in 0..N / 2 {
                    (block[2 * pair], block[2 * pair + 1]) = before[pair].interleave(before[pair + N / 2]);
                }
            })*};
        }
        // Written out, since the block stays in registers only if no loop is left.
        interleave_halves!(2 4 8 16);
        block
    }

    /// Follows a few rows at a time to their ends, and writes a line or two of each column. The rows
    /// before the first whole line and after the last take plain stores.
    #[inline(always)]
    unsafe fn stream<S: Simd, V: SimdBase<S>, const N: usize>(&self, simd: S) {
        let (unit, &Self { from, to, rows, columns, .. }) = (size_of::<V::Element>(), self);
        let (line, ahead) = (LINE / unit, STREAM_AHEAD_BYTES / unit);
        let first = to.align_offset(LINE);
        let first = if first % unit == 0 { rows.len().min(first / unit) } else { rows.len() };
        let end = rows.len() - (rows.len() - first) % line;
        let height = 2 * line;
        for top in (first..end).step_by(height) {
            for step in 0..columns.len().div_ceil(N) {
                let column = (step * N).min(columns.len() - N);
                for row in (top..end.min(top + height)).step_by(N) {
                    for r in row..if (step * N).is_multiple_of(line) { row + N } else { 0 } {
                        prefetch(match (column + ahead).checked_sub(columns.len()) {
                            None => {
                                from.offset(*rows.get_unchecked(r)).add((column + ahead) * unit)
                            }
                            Some(wrapped) => self.upcoming(r, height).wrapping_add(wrapped * unit),
                        });
                    }
                    let block = self.block::<S, V, N>(simd, row, column);
                    for c in 0..N {
                        let target = to.offset(*columns.get_unchecked(column + c)).add(row * unit);
                        stream(target, block[c].to_array());
                    }
                }
            }
        }
        for edge in [0..first, end..rows.len()] {
            let (to, rows) = (to.add(edge.start * unit), &rows[edge]);
            Self { to, rows, far: None, ..*self }.copy(
                simd.level(),
                &widest_block(unit, rows.len()).map_or(Method::Gather, Method::Transpose),
                unit,
            );
        }
    }

    /// Blocks at the edges overlap their neighbours.
    #[inline(always)]
    unsafe fn transpose<S: Simd, V: SimdBase<S>, const N: usize>(&self, simd: S) {
        let (unit, &Self { from, to, rows, columns, .. }) = (size_of::<V::Element>(), self);
        let (far_source, far_destination) =
            (self.far == Some(Far::Source), self.far == Some(Far::Destination));
        let ahead = self.rows_ahead();
        for strip in 0..rows.len().div_ceil(N) {
            let row = (strip * N).min(rows.len() - N);
            let mut upcoming = [from; N];
            for r in 0..if far_source { N } else { 0 } {
                upcoming[r] = self.upcoming(row + r, ahead);
                prefetch(upcoming[r].wrapping_add(columns.len() * unit - 1));
            }
            for step in 0..columns.len().div_ceil(N) {
                let column = (step * N).min(columns.len() - N);
                if far_source && (step * N * unit).is_multiple_of(LINE) {
                    for r in 0..N {
                        prefetch(upcoming[r].wrapping_add(column * unit));
                    }
                }
                let (block, to) = (self.block::<S, V, N>(simd, row, column), to.add(row * unit));
                for c in 0..N {
                    let target = to.offset(*columns.get_unchecked(column + c));
                    target.cast::<V::Array>().write_unaligned(block[c].to_array());
                    if far_destination {
                        prefetch(self.next.wrapping_offset(target.offset_from(self.to)));
                    }
                }
            }
        }
    }

    /// Calls `copy` for each index below `count`, in loops that the compiler can vectorise, and
    /// between them prefetches the far side's runs: each a start and the bytes of an index.
    #[inline(always)]
    fn in_stretches(
        &self,
        count: usize,
        sources: &[(*const u8, usize)],
        destinations: &[(*const u8, usize)],
        copy: impl Fn(usize),
    ) {
        let (runs, stretch) = match self.far {
            None | Some(Far::Both) => (&[][..], count),
            Some(Far::Source) => (sources, STRETCH / sources[0].1.div_ceil(4)),
            Some(Far::Destination) => (destinations, STRETCH / destinations[0].1.div_ceil(4)),
        };
        let mut first = 0;
        while first < count {
            let end = count.min(first + stretch.next_multiple_of(64));
            for &(start, step) in runs {
                let ahead = start.wrapping_add(first * step + LOOKAHEAD_BYTES / runs.len());
                for line in 0..((end - first) * step).div_ceil(LINE) {
                    prefetch(ahead.wrapping_add(line * LINE));
                }
            }
            for index in first..end {
                copy(index);
            }
            first = end;
        }
    }

    #[inline(always)]
    unsafe fn deinterleave<T: Copy, const N: usize>(&self) {
        let (from, mut columns) = (self.from.cast::<T>(), [self.to.cast::<T>(); N]);
        for c in 0..N {
            columns[c] = self.to.offset(self.columns[c]).cast();
        }
        self.in_stretches(
            self.rows.len(),
            &[(from.cast(), N * size_of::<T>())],
            &columns.map(|column| (column.cast_const().cast(), size_of::<T>())),
            #[inline(always)]
            |row| {
                let mut values = [from.add(row * N).read_unaligned(); N];
                for c in 1..N {
                    values[c] = from.add(row * N + c).read_unaligned();
                }
                for c in 0..N {
                    columns[c].add(row).write_unaligned(values[c]);
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn interleave<T: Copy, const N: usize>(&self) {
        let (to, mut rows) = (self.to.cast::<T>(), [self.from.cast::<T>(); N]);
        for r in 0..N {
            rows[r] = self.from.offset(self.rows[r]).cast();
        }
        self.in_stretches(
            self.columns.len(),
            &rows.map(|row| (row.cast(), size_of::<T>())),
            &[(to.cast_const().cast(), N * size_of::<T>())],
            #[inline(always)]
            |column| {
                let mut values = [rows[0].add(column).read_unaligned(); N];
                for r in 1..N {
                    values[r] = rows[r].add(column).read_unaligned();
                }
                for r in 0..N {
                    to.add(column * N + r).write_unaligned(values[r]);
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn swizzle<S: Simd>(&self, simd: S, swizzle: &Swizzle, unit: usize) {
        let picks = S::u8s::from_slice(simd, &swizzle.picks[..S::u8s::LEN]);
        let steps = self.rows.len().saturating_sub(swizzle.margin) / swizzle.units;
        let (advance, gathered) = (swizzle.advance, swizzle.units * unit);
        for (column, &start) in (0..).zip(self.columns) {
            let (from, to) = (self.from.offset(column * self.from_step), self.to.offset(start));
            for step in 0..steps {
                let source = from.offset(swizzle.window + step as isize * advance);
                if self.far == Some(Far::Source) {
                    prefetch(source.wrapping_offset(advance.signum() * LOOKAHEAD_BYTES as isize));
                }
                let bytes = S::u8s::load_array(
                    simd,
                    source.cast::<<S::u8s as SimdBase<S>>::Array>().read_unaligned(),
                );
                let target = to.add(step * gathered).cast::<<S::u8s as SimdBase<S>>::Array>();
                target.write_unaligned(bytes.swizzle_dyn(picks).to_array());
            }
        }
        let (done, to) = (steps * swizzle.units, self.to.add(steps * gathered));
        Self { to, rows: &self.rows[done..], far: None, ..*self }.gather_any(unit);
    }

    unsafe fn gather_any(&self, unit: usize) {
        /// Any size from `T`'s to twice that, as two moves that overlap.
        #[inline(always)]
        unsafe fn ends<T>(from: *const u8, to: *mut u8, unit: usize) {
            for at in [0, unit - size_of::<T>()] {
                to.add(at).cast::<T>().write_unaligned(from.add(at).cast::<T>().read_unaligned());
            }
        }
        match unit {
            1 | 2 | 4 | 8 => {
                sized!(unit, T, self.gather(|from, to| ends::<T>(from, to, size_of::<T>())))
            }
            16 => self.gather(|from, to| ends::<[u8; 16]>(from, to, 16)),
            3 => self.gather(|from, to| ends::<u16>(from, to, 3)),
            5..8 => self.gather(|from, to| ends::<u32>(from, to, unit)),
            9..16 => self.gather(|from, to| ends::<u64>(from, to, unit)),
            17..=32 => self.gather(|from, to| ends::<[u8; 16]>(from, to, unit)),
            33..=64 => self.gather(|from, to| ends::<[u8; 32]>(from, to, unit)),
            _ => self.gather(|from, to| to.copy_from(from, unit)),
        }
    }

    #[inline(always)]
    unsafe fn gather(&self, copy: impl Fn(*const u8, *mut u8)) {
        let &Self { from, to, from_step, to_step, rows, columns, .. } = self;
        let row_bytes = from_step.unsigned_abs() * columns.len();
        let along_rows = columns.len() >= 8
            && from_step.unsigned_abs()
                < rows.get(1).map_or(usize::MAX, |next| next.unsigned_abs());
        if !along_rows {
            for (column, &start) in (0..).zip(columns) {
                let (from, to) = (from.offset(column * from_step), to.offset(start));
                let place = |row: isize, start| copy(from.offset(start), to.offset(row * to_step));
                match (self.row_step, rows.first()) {
                    (Some(step), Some(first)) => {
                        (0..rows.len() as isize).for_each(|row| place(row, first + row * step))
                    }
                    _ => (0..).zip(rows).for_each(|(row, &start)| place(row, start)),
                }
            }
            return;
        }
        let ahead = self.rows_ahead();
        for (row, &start) in rows.iter().enumerate() {
            if self.far == Some(Far::Source) && from_step.unsigned_abs() <= 4 * LINE {
                let upcoming = self
                    .upcoming(row, ahead)
                    .wrapping_offset(from_step.min(0) * columns.len() as isize);
                (0..=row_bytes).step_by(LINE).for_each(|at| prefetch(upcoming.wrapping_add(at)));
            }
            let (from, to) = (from.offset(start), to.offset(row as isize * to_step));
            (0..).zip(columns).for_each(|(column, &start)| {
                copy(from.offset(column * from_step), to.offset(start))
            });
        }
    }
}
