//! Runs scans and gathers. Threads take tiles of the root, and a kernel takes a tile's planes.

mod gather;
mod scan;

use smallvec::SmallVec;

pub(super) use self::gather::gather;
pub(super) use self::scan::scans;
use super::threads::{self, Tasks};
use super::walker::{locate, origin, pointer};
use crate::plan::{ALONG, Job, Mode, ROOT, SOURCE};
use crate::{Context, Result};

/// Something for each operand.
type Each<T> = [T; 3];

/// The two fastest modes of a tile.
#[derive(Clone, Copy)]
struct Plane {
    first: Each<*mut u8>,
    /// The bytes of one element of the source.
    size: usize,
    extents: [usize; 2],
    strides: [Each<isize>; 2],
    /// The extent of the mode that the job works along, and the strides of that.
    length: usize,
    along: Each<isize>,
}

/// Its second argument says whether to go on.
type Kernel = unsafe fn(&Plane, &mut dyn FnMut() -> bool) -> Result<()>;

pub(super) struct Sweep {
    pub job: Job,
    pub name: &'static str,
    pub cycles: f64,
    kernel: Kernel,
    /// How many of the fastest modes the kernel takes as one large element: none, or one.
    joined: usize,
    /// The extent of a tile along each mode.
    blocks: Vec<usize>,
}

#[inline(always)]
fn advance(addresses: Each<*mut u8>, strides: Each<isize>, steps: usize) -> Each<*mut u8> {
    let ([a, b, c], [x, y, z], steps) = (addresses, strides, steps as isize);
    [a.wrapping_offset(x * steps), b.wrapping_offset(y * steps), c.wrapping_offset(z * steps)]
}

/// Tiles with `width` positions of the root's fastest mode, and about `positions` in all.
fn blocks(job: &Job, width: usize, positions: usize) -> Vec<usize> {
    let (mut blocks, mut room) = (job.extents.clone(), positions);
    for &mode in &job.modes[ROOT] {
        blocks[mode] = job.extents[mode].min(if mode == 0 { width } else { room }).max(1);
        room /= blocks[mode];
    }
    blocks
}

impl Sweep {
    pub fn threads(&self, context: &Context) -> usize {
        threads::worthwhile(
            context,
            self.cycles,
            self.job.tiles(&self.blocks, &self.job.modes[ROOT]),
        )
    }

    fn strides(&self, mode: Mode) -> Each<isize> {
        std::array::from_fn(|at| self.job.places.get(at).map_or(0, |place| place.strides[mode]))
    }

    /// # Safety
    /// As [`Pass::run`](super::pass::Pass::run).
    pub unsafe fn run(&self, buffers: &[*mut u8], context: Option<&Context>) -> Result<()> {
        let (job, modes) = (&self.job, &self.job.modes[ROOT]);
        let origins: Each<u64> =
            std::array::from_fn(|at| job.places.get(at).map_or(0, |place| origin(place, buffers)));
        let work = |mut tasks: Tasks| {
            let mut extents = SmallVec::<[usize; 8]>::from_slice(&self.blocks);
            while let Some(tile) = tasks.next() {
                let mut addresses = origins;
                locate(job, &self.blocks, modes, tile, &mut extents, &mut addresses);
                let (joined, rest) = extents[..modes.len()].split_at(self.joined);
                let plane = Plane {
                    first: addresses.map(pointer),
                    size: joined.iter().product::<usize>() * job.body.operands[SOURCE].dtype.size(),
                    extents: [0, 1].map(|at| rest.get(at).map_or(1, |&extent| extent)),
                    strides: [0, 1].map(|at| {
                        modes.get(self.joined + at).map_or([0; 3], |&it| self.strides(it))
                    }),
                    length: job.trips(ALONG),
                    along: self.strides(job.modes[ALONG][0]),
                };
                // SAFETY: the caller's promise, and tiles write to different elements.
                unsafe { self.planes(plane, rest, tasks.proceed)? };
            }
            Ok(())
        };
        threads::share(context, self.cycles, job.tiles(&self.blocks, modes), &work)
    }

    /// Runs the kernel on each plane of a tile with these extents, of which `plane` is the first.
    unsafe fn planes(
        &self,
        plane: Plane,
        extents: &[usize],
        proceed: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        let Some((&outer, inner @ [_, _, ..])) = extents.split_last() else {
            // SAFETY: as for `run`.
            return unsafe { (self.kernel)(&plane, proceed) };
        };
        let strides = self.strides(self.joined + inner.len());
        (0..outer).try_for_each(|at| {
            let plane = Plane { first: advance(plane.first, strides, at), ..plane };
            // SAFETY: as for `run`.
            unsafe { self.planes(plane, inner, proceed) }
        })
    }
}
