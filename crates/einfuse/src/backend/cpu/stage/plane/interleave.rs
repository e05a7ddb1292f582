//! Copies a plane whose rows or columns are so short that a vector holds several.

use super::*;
use crate::backend::cpu::stage::Swizzle;

/// The 32-bit words that a shuffling copy moves between prefetches.
const STRETCH: usize = 512;

impl Plane<'_> {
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
    pub(super) unsafe fn deinterleave<T: Copy, const N: usize>(&self) {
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
    pub(super) unsafe fn interleave<T: Copy, const N: usize>(&self) {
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
    pub(super) unsafe fn swizzle<S: Simd>(&self, simd: S, swizzle: &Swizzle, unit: usize) {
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
}
