//! Copies a tile between an operand and scratch memory, in which the kernel finds it contiguous.
//!
//! Any copy is a stack of planes. A *row* of a plane is evenly spaced at the source and a *column*
//! at the destination, and a table says where each starts, so that many tiny modes act as one.

mod plane;
mod swizzle;

use fearless_simd::Level;
use smallvec::SmallVec;

use self::swizzle::Swizzle;
use crate::plan::{Job, Mode};

/// From this length `memmove` beats a loop of vectors.
const LONG_RUN_BYTES: usize = 16 << 10;

/// A streamed column this long has few partial lines, so further modes may lengthen the rows.
const STREAMED_COLUMN_BYTES: usize = 1024;

/// Starting a plane costs as much as moving this many units one by one.
const TINY_PLANE: usize = 48;

/// Lines this far apart share two sets of the L1 cache, and few of the L2.
const CROWDED_PITCH: isize = 2048;

/// Keeps the tables of a listed plane in the L1 cache.
const LISTED_ROWS: usize = 256;

/// One mode of a tile.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dimension {
    pub mode: Mode,
    pub block: usize,
    /// Whether tiles at the edge have less than `block`.
    pub cut: bool,
    pub from: isize,
    pub to: isize,
}

impl Dimension {
    /// `None` if tiles have a single index of `mode`.
    pub fn new(job: &Job, blocks: &[usize], mode: Mode, from: isize, to: isize) -> Option<Self> {
        let (block, cut) = (blocks[mode], !job.extents[mode].is_multiple_of(blocks[mode]));
        (block > 1).then_some(Self { mode, block, cut, from, to })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// Long runs that are contiguous on both sides, by `memmove`, which need not read what it overwrites.
    Whole,
    /// Square blocks of this side, through registers: `a.T`.
    Transpose(usize),
    /// As `Transpose`, with whole cache lines that go straight to memory.
    Stream,
    /// Rows of 2 to 4 that touch, into long columns: pixels to colour planes.
    Deinterleave,
    /// Long rows into columns of 2 to 4 that touch: colour planes to pixels.
    Interleave,
    /// A column from elements that lie close together.
    Swizzle(Swizzle),
    /// An element at a time.
    Gather,
}

/// The side of a copy that is not in cache, and so is prefetched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Far {
    Source,
    Destination,
    /// The source is prefetched, and the destination streamed if it can be.
    Both,
}

pub(super) struct Transfer {
    far: Option<Far>,
    /// The bytes that move together: an element, or a short run that is contiguous on both sides.
    unit: usize,
    pub method: Method,
    /// The modes that number the rows, and those that number the columns.
    rows: Vec<Mode>,
    columns: Vec<Mode>,
    /// Where each row starts at the source, and each column at the destination.
    row_starts: Vec<isize>,
    column_starts: Vec<isize>,
    /// The spacing of the rows at the source, if it is even.
    row_step: Option<isize>,
    /// Where each row lies in a column, if modes too short to make a plane are listed as rows.
    row_targets: Vec<isize>,
    /// The spacing within a row, and within a column.
    from_step: isize,
    to_step: isize,
    planes: Vec<Dimension>,
    level: Level,
}

/// The dimension with the least stride that is not 0.
fn fastest(all: &[Dimension], stride: fn(&Dimension) -> isize) -> Option<usize> {
    (0..all.len()).min_by_key(|&at| stride(&all[at]).unsigned_abs().wrapping_sub(1))
}

/// Takes the dimensions that continue `first` evenly by `stride`, as far as `stop`.
fn take_run(
    all: &mut Vec<Dimension>,
    first: Option<usize>,
    stop: Option<Mode>,
    stride: impl Fn(&Dimension) -> isize,
) -> Vec<Dimension> {
    let (mut run, mut next) = (Vec::new(), first);
    while let Some(last) = next.map(|at| all.remove(at)) {
        run.push(last);
        let continues = |other: &Dimension| {
            Some(stride(other)) == stride(&last).checked_mul(last.block as isize)
                && Some(other.mode) != stop
        };
        next = all.iter().position(continues).filter(|_| !last.cut);
    }
    run
}

fn starts(run: &[Dimension], stride: impl Fn(&Dimension) -> isize) -> Vec<isize> {
    run.iter().fold(vec![0], |inner, outer| {
        let at = |index: usize| inner.iter().map(move |start| (start, index as isize));
        (0..outer.block).flat_map(at).map(|(start, index)| start + index * stride(outer)).collect()
    })
}

/// The spacing of `starts`, if it is even.
fn spacing(starts: &[isize]) -> Option<isize> {
    let step = *starts.get(1)?;
    starts.windows(2).all(|pair| pair[1] - pair[0] == step).then_some(step)
}

impl Transfer {
    pub fn new(size: usize, mut all: Vec<Dimension>, far: Option<Far>) -> Self {
        let mut unit = size;
        let is_whole_run =
            |d: &Dimension, unit: usize| !d.cut && d.from == unit as isize && d.to == d.from;
        while let Some(at) = all.iter().position(|d| is_whole_run(d, unit)) {
            unit *= all.remove(at).block;
        }
        let first = fastest(&all, |d| d.to);
        let run = first.filter(|&at| all[at].from == unit as isize && all[at].to == all[at].from);
        if unit * run.map_or(1, |at| all[at].block) >= LONG_RUN_BYTES {
            let rows = run.map(|at| all.remove(at).mode).into_iter().collect();
            return Self { rows, ..Self::whole(unit, all, far) };
        }
        let arranged = |mut all: Vec<Dimension>, stop| {
            let mut rows = take_run(&mut all, first, stop, |d| d.to);
            if far == Some(Far::Both) {
                let needed =
                    rows.iter().take_while(|d| d.to.unsigned_abs() < STREAMED_COLUMN_BYTES);
                all.extend(rows.split_off(needed.count()));
            }
            let first = fastest(&all, |d| d.from);
            let columns = take_run(&mut all, first, None, |d| d.from);
            Self::planes(unit, all, rows, columns, far)
        };
        // The source's own fastest mode is left for the columns.
        let mut transfer = arranged(all.clone(), fastest(&all, |d| d.from).map(|at| all[at].mode));
        transfer.method = transfer.best_method();
        let is_tiny = transfer.plane_units() < TINY_PLANE;
        if transfer.method != Method::Gather && !is_tiny {
            return transfer;
        }
        let longest = arranged(all.clone(), None);
        let contiguous = longest.to_step == unit as isize;
        match contiguous.then(|| Swizzle::find(&longest.row_starts, unit, plane::vector_bytes())) {
            Some(Some(swizzle)) => Self { method: Method::Swizzle(swizzle), ..longest },
            _ if !is_tiny || transfer.planes.is_empty() => transfer,
            _ if longest.plane_units() >= 2 * TINY_PLANE => longest,
            _ => Self::listed(unit, all, far),
        }
    }

    /// Moves a run of `unit` bytes for each index of `planes`.
    pub fn whole(unit: usize, planes: Vec<Dimension>, far: Option<Far>) -> Self {
        Self { method: Method::Whole, ..Self::planes(unit, planes, Vec::new(), Vec::new(), far) }
    }

    fn listed(unit: usize, mut all: Vec<Dimension>, far: Option<Far>) -> Self {
        all.sort_by_key(|d| d.from.unsigned_abs().wrapping_sub(1).min(d.to.unsigned_abs()));
        let mut count = 1;
        let fits = |d: &mut Dimension| {
            let fits = !d.cut && count * d.block <= LISTED_ROWS;
            count *= if fits { d.block } else { 1 };
            fits
        };
        let mut rows: Vec<_> = all.extract_if(.., fits).collect();
        rows.sort_by_key(|d| d.to.unsigned_abs());
        let row_targets = starts(&rows, |d| d.to);
        let columns = all.drain(..all.len().min(1)).collect();
        Self { row_targets, ..Self::planes(unit, all, rows, columns, far) }
    }

    fn planes(
        unit: usize,
        mut planes: Vec<Dimension>,
        rows: Vec<Dimension>,
        columns: Vec<Dimension>,
        far: Option<Far>,
    ) -> Self {
        planes.sort_by_key(|d| d.from.unsigned_abs());
        let row_starts = starts(&rows, |d| d.from);
        Self {
            far,
            unit,
            method: Method::Gather,
            rows: rows.iter().map(|d| d.mode).collect(),
            columns: columns.iter().map(|d| d.mode).collect(),
            row_step: spacing(&row_starts),
            row_starts,
            row_targets: Vec::new(),
            column_starts: starts(&columns, |d| d.to),
            from_step: columns.first().map_or(0, |d| d.from),
            to_step: rows.first().map_or(0, |d| d.to),
            planes,
            level: Level::new(),
        }
    }

    /// Whether so many columns fall into the same few sets of the cache that each loses its line
    /// before the next is written.
    pub fn crowds_sets(&self) -> bool {
        let crowded = self.column_starts.iter().filter(|&start| start % CROWDED_PITCH == 0);
        self.row_targets.is_empty() && crowded.count() > (self.column_starts.len() / 2).max(32)
    }

    fn plane_units(&self) -> usize {
        self.row_starts.len() * self.column_starts.len()
    }

    fn best_method(&self) -> Method {
        let (unit, rows, columns) =
            (self.unit as isize, self.row_starts.len(), self.column_starts.len());
        if ![1, 2, 4, 8].contains(&unit) || self.to_step != unit || self.from_step != unit {
            return Method::Gather;
        }
        if columns <= 4 && self.row_step == Some(columns as isize * unit) {
            Method::Deinterleave
        } else if rows <= 4 && spacing(&self.column_starts) == Some(rows as isize * unit) {
            Method::Interleave
        } else if self.far == Some(Far::Both)
            && plane::can_stream(self.unit, rows, &self.column_starts)
        {
            Method::Stream
        } else {
            plane::widest_block(self.unit, rows.min(columns))
                .map_or(Method::Gather, Method::Transpose)
        }
    }

    /// Copies a tile with `extents` along each mode. `next` is the far side of the next tile.
    ///
    /// # Safety
    /// Both sides are valid for the tile, and are the same elements or do not overlap.
    pub unsafe fn run(
        &self,
        mut from: *const u8,
        mut to: *mut u8,
        extents: &[usize],
        next: *const u8,
    ) {
        // A swizzle writes past what it has read, which would spoil a copy onto itself.
        if from == to {
            return;
        }
        let count = |modes: &[Mode]| modes.iter().map(|&mode| extents[mode]).product::<usize>();
        let (unit, rows) = match self.method {
            Method::Whole => (self.unit * count(&self.rows), &[0][..]),
            _ => (self.unit, &self.row_starts[..count(&self.rows)]),
        };
        let columns = &self.column_starts[..count(&self.columns)];
        let mut index = SmallVec::<[usize; 16]>::from_elem(0, self.planes.len());
        loop {
            let plane = (from, to);
            let more = self.planes.iter().zip(&mut index).any(|(dimension, index)| {
                let more = *index + 1 < extents[dimension.mode];
                let steps = if more { 1 } else { -(*index as isize) };
                *index = index.wrapping_add_signed(steps);
                from = from.wrapping_offset(steps * dimension.from);
                to = to.wrapping_offset(steps * dimension.to);
                more
            });
            let next = match self.far {
                _ if !more => next,
                Some(Far::Destination) => to.cast_const(),
                _ => from,
            };
            let plane = plane::Plane {
                from: plane.0,
                to: plane.1,
                far: self.far,
                next,
                rows,
                columns,
                row_step: self.row_step,
                row_targets: &self.row_targets,
                from_step: self.from_step,
                to_step: self.to_step,
            };
            // SAFETY: the caller's promise, and the method was chosen for these strides.
            unsafe { plane.copy(self.level, &self.method, unit) };
            if !more {
                return;
            }
        }
    }
}
