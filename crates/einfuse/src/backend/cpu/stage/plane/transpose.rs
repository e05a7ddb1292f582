//! Copies a plane in square blocks, through registers.

use fearless_simd::{u8x16, u16x8, u16x16, u32x4, u32x8, u32x16, u64x2, u64x4, u64x8};

use super::*;

/// How far along its rows a streamed transposition prefetches. Hardware follows too few at once.
const STREAM_AHEAD_BYTES: usize = 256;

/// The largest side, up to `most`, of a square of `unit`s that fits the registers.
pub(crate) fn widest_block(unit: usize, most: usize) -> Option<usize> {
    let widest = vector_bytes();
    let sides = [64, 32, 16].into_iter().filter(|&bytes| bytes <= widest).map(|bytes| bytes / unit);
    sides.into_iter().find(|&side| side <= most.min(16))
}

/// Whether a plane has whole blocks of the widest vectors, whose lines are all aligned if one is.
pub(crate) fn can_stream(unit: usize, rows: usize, columns: &[isize]) -> bool {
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

impl Plane<'_> {
    #[inline(always)]
    pub(super) unsafe fn transpose_any<S: Simd>(&self, simd: S, unit: usize, side: usize) {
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
            Self { to, rows, far: None, ..*self }.copy(simd.level(), &Method::Transpose(N), unit);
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

    #[inline(always)]
    pub(super) unsafe fn stream_any<S: Simd>(&self, simd: S, unit: usize) {
        match (unit, S::u8s::LEN) {
            (2, 32) => self.stream::<_, u16x16<_>, 16>(simd),
            (4, 32) => self.stream::<_, u32x8<_>, 8>(simd),
            (4, 64) => self.stream::<_, u32x16<_>, 16>(simd),
            (8, 32) => self.stream::<_, u64x4<_>, 4>(simd),
            (8, 64) => self.stream::<_, u64x8<_>, 8>(simd),
            _ => unreachable!("no such block"),
        }
    }
}
