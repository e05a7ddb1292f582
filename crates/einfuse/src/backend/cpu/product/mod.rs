//! Products that arithmetic bounds, through `gemm`, a tile at a time.
//!
//! Whatever stands before the multiplication runs as a tile's panels are packed, and whatever stands
//! after the sum as its result is written out. Threads take whole tiles, so results do not depend on
//! how many there are.

mod blocks;
mod panel;

use std::fmt::{self, Write};

use num_complex::{Complex32, Complex64};

use self::panel::{Matrix, Panel};
use super::kernel;
use super::scratch;
use super::threads::{self, Tasks};
use super::walker::{locate, origin, pointer};
use crate::plan::{Job, Matrices, Mode, Place, ROOT, Store, ValueId, ValueKind};
use crate::tensor::Bits;
use crate::{Context, DType, Engine, Layout, Result};

/// The bytes of products that a core adds up in a cycle.
const BYTES_PER_CYCLE: f64 = 100.0;

/// With a sum no longer than this, a result that goes through scratch memory costs more than `gemm` saves.
const SHALLOW: usize = 32;

pub(super) struct Product {
    pub job: Job,
    pub cycles: f64,
    matrices: Matrices,
    dtype: DType,
    blocks: Vec<usize>,
    /// The depth's modes and then the root's, fastest first.
    order: Vec<Mode>,
    /// How many separate sums the depth is cut into. Each lies the size of the result after the last.
    parts: usize,
    /// The left side, the right side and the result.
    panels: [Panel; 3],
    engine: Engine,
}

#[derive(Clone, Copy)]
struct Tile<'a> {
    addresses: &'a [*mut u8],
    /// Those of the tile after it.
    next: &'a [*mut u8],
    extents: &'a [usize],
    blocks: &'a [usize],
}

impl Product {
    /// Also returns the job that must follow, if the sum is cut into parts in a new temporary.
    /// `None` if compiled loops are faster.
    pub fn new(
        mut job: Job,
        fold: ValueId,
        mut matrices: Matrices,
        layouts: &mut Vec<Layout>,
        engine: Engine,
    ) -> Result<Option<(Self, Option<Job>)>> {
        let dtype = job.body.values[fold].dtype.arithmetic();
        // `gemm` has its vectors along the rows of the left side, so those get the output's fastest mode.
        matrices.orient(&job);
        let blocks = blocks::choose(&job, &mut matrices, dtype.size());
        let kept = [&matrices.own[0][..], &matrices.own[1], &matrices.batch].concat();
        let parts = blocks::parts(&job, &matrices, &blocks);
        let mut follower = None;
        if parts > 1 {
            layouts.push(Layout::dense(dtype, &[job.count(&kept), parts], 0..2)?);
            let strides = job.dense_strides(dtype, &kept);
            let place = Place { buffer: Some(layouts.len() - 1), offset: 0, strides };
            let mut by_part = place.clone();
            by_part.strides[matrices.depth[0]] = (job.count(&kept) * dtype.size()) as isize;
            follower = Some(job.sum_of_parts(fold, by_part, matrices.depth[0], parts));
            job.body.stores = vec![Store::Element(fold, job.push_operand(place, dtype, true))];
            job.forget_unused();
        }

        let is_plain = |&operand: &usize| {
            job.body.operands[operand].dtype == dtype && !job.body.operands[operand].swapped
        };
        let side = |side: usize| {
            let (factors, classes) =
                (&matrices.factors[side], [&matrices.own[side][..], &matrices.depth]);
            let plain = match (&factors[..], &job.body.values[factors[0]].kind) {
                ([_], &ValueKind::Load(operand)) => Some(operand).filter(is_plain),
                _ => None,
            };
            Panel::new(&job, &blocks, classes, dtype.size(), plain, |place| {
                job.packing(factors, classes.concat(), place)
            })
        };
        let plain = match job.body.stores[..] {
            [Store::Element(value, operand)] if value == fold => Some(operand).filter(is_plain),
            _ => None,
        };
        let classes = [&matrices.own[0][..], &matrices.own[1]];
        let result = Panel::new(&job, &blocks, classes, dtype.size(), plain, |place| {
            job.epilogue(fold, place)
        });
        // `gemm` packs any other strides an element at a time.
        let panels = [
            side(0).direct_if(|s| s[0] == 1),
            side(1).direct_if(|s| s.contains(&1)),
            result.direct_if(|s| s[0] == 1),
        ];
        let is_shallow = job.count(&matrices.depth) <= SHALLOW && parts == 1;
        if is_shallow && !panels[2].is_direct() && dtype == dtype.real() && kernel::compiles(engine)
        {
            return Ok(None);
        }
        let terms: f64 = job.modes.iter().flatten().map(|&mode| job.extents[mode] as f64).product();
        let cycles = terms * (dtype.size().pow(2) / dtype.real().size()) as f64 / BYTES_PER_CYCLE;
        let cycles = cycles.max(super::schedule::moving_cycles(job.total_bytes()));
        let order = [&matrices.depth[..], &kept].concat();
        let product = Self { job, cycles, matrices, dtype, blocks, order, parts, panels, engine };
        Ok(Some((product, follower)))
    }

    fn tasks(&self) -> usize {
        self.job.tiles(&self.blocks, &self.job.modes[ROOT]) * self.parts
    }

    pub fn threads(&self, context: &Context) -> usize {
        threads::worthwhile(context, self.cycles, self.tasks())
    }

    pub fn scratch_bytes(&self, buffers: &[*mut u8]) -> scratch::Bytes {
        let origin = |operand: usize| pointer(origin(&self.job.places[operand], buffers));
        let packed = self.panels.iter().filter(|panel| panel.in_place(origin).is_none());
        let tile = packed.map(|panel| panel.tile_bytes(&self.blocks, self.engine)).max();
        [tile.unwrap_or(0), self.panels.iter().map(|panel| panel.bytes).sum()]
    }

    pub fn explain(&self, out: &mut String) -> fmt::Result {
        let ([m, n, k], [rows, columns, depth]) =
            (self.matrices.sides(&self.job.extents), self.matrices.sides(&self.blocks));
        writeln!(out, "  {} of {m} x {n}, summed over {k}", self.job.count(&self.matrices.batch))?;
        let packed = self.panels.iter().filter(|panel| !panel.is_direct()).count();
        writeln!(out, "  tiles of {rows} x {columns} x {depth}, with {packed} of 3 matrices packed")
    }

    /// # Safety
    /// As [`Pass::run`](super::pass::Pass::run).
    pub unsafe fn run(
        &self,
        buffers: &[*mut u8],
        params: &[Bits],
        context: Option<&Context>,
    ) -> Result<()> {
        let origins: Vec<u64> =
            self.job.places.iter().map(|place| origin(place, buffers)).collect();
        let bytes = self.scratch_bytes(buffers);
        let work = |mut tasks: Tasks| {
            scratch::with(scratch::PANELS, bytes[scratch::PANELS], |scratch| {
                let mut held = Default::default();
                while let Some(task) = tasks.next() {
                    // SAFETY: the caller's promise, and tasks write to different elements.
                    unsafe {
                        self.task(task, &origins, scratch, &mut held, params, tasks.proceed)?
                    };
                }
                Ok(())
            })
        };
        let work = scratch::reserving(bytes, work)?;
        threads::share(context, self.cycles, self.tasks(), &work)
    }

    /// `held` says which panel of each side is in the scratch memory.
    unsafe fn task(
        &self,
        task: usize,
        origins: &[u64],
        scratch: *mut u8,
        held: &mut [Vec<usize>; 2],
        params: &[Bits],
        proceed: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        let (job, [left, right, result]) = (&self.job, &self.panels);
        let scratch =
            [0, left.bytes, left.bytes + right.bytes].map(|offset| scratch.wrapping_add(offset));
        let steps =
            threads::stretch(task, self.parts, job.tiles(&self.blocks, &self.matrices.depth));
        let mut extents = self.blocks.clone();
        for step in steps.clone().take_while(|_| proceed()) {
            let [next, addresses] = [step + 1, step].map(|step| {
                let mut addresses = origins.to_vec();
                locate(job, &self.blocks, &self.order, step, &mut extents, &mut addresses);
                let last = addresses.len() - 1;
                addresses[last] += (task % self.parts * job.bytes(last)) as u64;
                addresses.into_iter().map(pointer).collect::<Vec<_>>()
            });
            let tile = Tile {
                addresses: &addresses,
                next: &next,
                extents: &extents,
                blocks: &self.blocks,
            };
            let in_place = self.panels.each_ref().map(|panel| panel.in_place(|it| addresses[it]));
            let [a, b, c] =
                [0, 1, 2].map(|at| in_place[at].unwrap_or(self.panels[at].packed(scratch[at])));
            // SAFETY: the caller's promise, and the scratch memory has room for each panel.
            unsafe {
                for side in (0..2).filter(|&side| in_place[side].is_none()) {
                    let wanted = self.panels[side].identity(tile);
                    if held[side] != wanted || wanted.is_empty() {
                        self.panels[side].transfer(tile, scratch[side], params, self.engine)?;
                        held[side] = wanted;
                    }
                }
                let (sides, adds) = (self.matrices.sides(&extents), step > steps.start);
                match self.dtype {
                    DType::F32 => multiply(1f32, sides, a, b, c, adds),
                    DType::F64 => multiply(1f64, sides, a, b, c, adds),
                    DType::C64 => multiply(Complex32::ONE, sides, a, b, c, adds),
                    _ => multiply(Complex64::ONE, sides, a, b, c, adds),
                }
                if step + 1 == steps.end && in_place[2].is_none() {
                    result.transfer(tile, scratch[2], params, self.engine)?;
                }
            }
        }
        Ok(())
    }
}

/// `c = a * transpose(b)`, plus `c` if `adds`.
///
/// # Safety
/// The matrices are valid for their sides, and `c` overlaps neither of the others.
unsafe fn multiply<T: Copy + 'static>(
    one: T,
    [m, n, k]: [usize; 3],
    a: Matrix,
    b: Matrix,
    c: Matrix,
    adds: bool,
) {
    let (no, serial) = (false, gemm::Parallelism::None);
    let [(a, [a_rows, a_depth]), (b, [b_columns, b_depth]), (c, [c_rows, c_columns])] =
        [a, b, c].map(|matrix| (matrix.start.cast::<T>(), matrix.strides));
    // SAFETY: the caller's promise.
    unsafe {
        gemm::gemm(
            m, n, k, c, c_columns, c_rows, adds, a, a_depth, a_rows, b, b_columns, b_depth, one,
            one, no, no, no, serial,
        );
    }
}
