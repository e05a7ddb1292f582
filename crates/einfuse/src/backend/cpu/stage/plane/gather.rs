//! Copies a plane an element at a time.

use super::*;

const GATHERED_ROWS: usize = 4;

impl Plane<'_> {
    pub(super) unsafe fn gather_any(&self, unit: usize) {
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
        if !self.row_targets.is_empty() {
            for (column, &start) in (0..).zip(columns) {
                let (from, to) = (from.offset(column * from_step), to.offset(start));
                for (&source, &target) in rows.iter().zip(self.row_targets) {
                    copy(from.offset(source), to.offset(target));
                }
            }
            return;
        }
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
        // Several rows at once fill more of each column's cache line while it is there.
        for row in (0..rows.len()).step_by(GATHERED_ROWS) {
            let last = rows.len() - 1;
            let band: [usize; GATHERED_ROWS] = std::array::from_fn(|r| last.min(row + r));
            if self.far == Some(Far::Source) && from_step.unsigned_abs() <= 4 * LINE {
                for row in band {
                    let back = from_step.min(0) * columns.len() as isize;
                    let upcoming = self.upcoming(row, ahead).wrapping_offset(back);
                    (0..=row_bytes)
                        .step_by(LINE)
                        .for_each(|at| prefetch(upcoming.wrapping_add(at)));
                }
            }
            let band = band.map(|row| (from.offset(rows[row]), to.offset(row as isize * to_step)));
            for (column, &start) in (0..).zip(columns) {
                for (from, to) in band {
                    copy(from.offset(column * from_step), to.offset(start));
                }
            }
        }
    }
}
