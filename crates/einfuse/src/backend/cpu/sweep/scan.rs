//! The kernel of a scan. It takes several lines at once, each strictly in order.

#![allow(unsafe_op_in_unsafe_fn)]
#![allow(clippy::needless_range_loop, reason = "plain loops are sure to be unrolled or vectorised")]

use std::mem::MaybeUninit;
use std::num::Wrapping;

use fearless_simd::{Level, dispatch};
use num_complex::{Complex32, Complex64};

use super::{Each, Kernel, Plane, Sweep, advance, blocks};
use crate::graph::Fold;
use crate::plan::{ALONG, Job, ROOT, SOURCE, Scan, TARGET};
use crate::{DType, Layout, Result};

const CARRY: usize = Scan::CARRY;
/// Lines that lie apart go this many at a time, which hides the latency of each step.
const INTERLEAVED: usize = 4;
/// Lines that lie side by side go in strips of this range: wide enough for the prefetchers, with
/// running values that stay in the nearest cache.
const STRIP: [usize; 2] = [512, 2048];
/// Enough work to hide the start of a tile.
const TILE_ELEMENTS: usize = 8192;
/// A scan of so many elements is cut into parts if it has fewer tiles than this. That does not
/// depend on the number of threads, or sums would.
const DIVIDED_ELEMENTS: usize = 1 << 17;
const FEWEST_TILES: usize = 4;
/// The first part and the last run by themselves, and the rest fill whole tiles.
const PARTS: usize = 32 * INTERLEAVED + 2;
/// Keeps the totals a small share of the traffic.
const SHORTEST_PART: usize = 64;
/// Keeps Ctrl-C prompt.
const STEPS_PER_LOOK: usize = 1 << 14;
const CYCLES_PER_ELEMENT: f64 = 1.5;

/// The passes of a scan. The totals of its parts are added to `layouts`.
pub(in crate::backend::cpu) fn scans(
    scan: Scan,
    layouts: &mut Vec<Layout>,
) -> Result<impl Iterator<Item = Sweep> + use<>> {
    let part = |Scan { job, .. }: &Scan| {
        let (length, starved) =
            (job.trips(ALONG), job.tiles(&tiles(job), &job.modes[ROOT]) < FEWEST_TILES);
        (starved
            && length >= FEWEST_TILES * SHORTEST_PART
            && job.trips(ROOT) * length >= DIVIDED_ELEMENTS)
            .then(|| length.div_ceil(PARTS).max(SHORTEST_PART))
    };
    Ok(scan.divide(&part, layouts)?.into_iter().map(|scan| {
        let (kernel, job) = (choose(&scan), scan.job);
        let cycles = (job.trips(ROOT) * job.trips(ALONG)) as f64 * CYCLES_PER_ELEMENT;
        Sweep { blocks: tiles(&job), job, name: "scan", cycles, kernel, joined: 0 }
    }))
}

/// Whether `width` lines, whose source has these strides, go in strips.
fn in_strips(width: usize, across: isize, along: isize) -> bool {
    width > INTERLEAVED && across.unsigned_abs() < along.unsigned_abs()
}

fn tiles(job: &Job) -> Vec<usize> {
    let lines = (TILE_ELEMENTS / job.trips(ALONG)).max(1);
    let width =
        match in_strips(job.extents[0], job.places[SOURCE].strides[0], job.stride_along(SOURCE)) {
            true => (job.trips(ROOT) / FEWEST_TILES)
                .next_multiple_of(STRIP[0])
                .clamp(STRIP[0], STRIP[1]),
            false => lines.next_multiple_of(INTERLEAVED),
        };
    blocks(job, width, lines)
}

/// The arithmetic of one scan.
trait Running {
    type Element: Copy;
    /// Of [`Scan::state_dtype`].
    type State: Copy;

    fn widen(element: Self::Element) -> Self::State;
    fn narrow(state: Self::State) -> Self::Element;
    fn combine(before: Self::State, after: Self::State) -> Self::State;
}

fn choose(scan: &Scan) -> Kernel {
    macro_rules! kernel {
        ($element:ty, $op:tt) => { kernel!($element, $op, $element, |x| x, |x| x) };
        ($element:ty, $op:tt, $state:ty, $widen:expr, $narrow:expr) => {{
            struct Arithmetic;
            #[allow(clippy::redundant_closure_call)]
            impl Running for Arithmetic {
                type Element = $element;
                type State = $state;

                #[inline(always)]
                fn widen(element: $element) -> $state { ($widen)(element) }
                #[inline(always)]
                fn narrow(state: $state) -> $element { ($narrow)(state) }
                #[inline(always)]
                fn combine(before: $state, after: $state) -> $state { before $op after }
            }
            kernel::<Arithmetic>
        }};
    }
    match (scan.fold, scan.dtype()) {
        (Fold::Sum, DType::F32) => kernel!(f32, +, f64, f64::from, |x| x as f32),
        (Fold::Sum, DType::F64) => kernel!(f64, +),
        (Fold::Sum, DType::C64) => kernel!(
            Complex32, +, Complex64,
            |z: Complex32| Complex64::new(z.re.into(), z.im.into()),
            |z: Complex64| Complex32::new(z.re as f32, z.im as f32)
        ),
        (Fold::Sum, DType::C128) => kernel!(Complex64, +),
        (Fold::Sum, DType::I32 | DType::U32) => kernel!(Wrapping<u32>, +),
        (Fold::Sum, _) => kernel!(Wrapping<u64>, +),
        (_, DType::F32) => kernel!(f32, *),
        (_, DType::F64) => kernel!(f64, *),
        (_, DType::C64) => kernel!(Complex32, *),
        (_, DType::C128) => kernel!(Complex64, *),
        (_, DType::I32 | DType::U32) => kernel!(Wrapping<u32>, *),
        _ => kernel!(Wrapping<u64>, *),
    }
}

unsafe fn kernel<R: Running>(plane: &Plane, proceed: &mut dyn FnMut() -> bool) -> Result<()> {
    let (width, across) = (plane.extents[0], plane.strides[0]);
    if in_strips(width, across[SOURCE], plane.along[SOURCE]) {
        let mut states = [MaybeUninit::uninit(); STRIP[1]];
        let (size, state) = (size_of::<R::Element>() as isize, size_of::<R::State>() as isize);
        let dense = [size, size, state];
        let is_dense = across[SOURCE] == size
            && (across[TARGET] == size || plane.along[TARGET] == 0)
            && (across[CARRY] == state || plane.first[CARRY].is_null());
        match is_dense {
            true => {
                dispatch!(Level::new(), _ => groups::<R>(plane, dense, &mut states[..width], proceed))
            }
            false => groups::<R>(plane, across, &mut states[..width], proceed),
        }
        return Ok(());
    }
    // With a width that is known here, the running values are in registers.
    let (rest, mut states) = (width % INTERLEAVED, [MaybeUninit::uninit(); INTERLEAVED]);
    groups::<R>(plane, across, &mut states, proceed);
    let (first, extents) = (advance(plane.first, across, width - rest), [rest, plane.extents[1]]);
    let plane = &Plane { first, extents, ..*plane };
    match rest {
        1 => groups::<R>(plane, across, &mut [MaybeUninit::uninit(); 1], proceed),
        2 => groups::<R>(plane, across, &mut [MaybeUninit::uninit(); 2], proceed),
        3 => groups::<R>(plane, across, &mut [MaybeUninit::uninit(); 3], proceed),
        _ => {}
    }
    Ok(())
}

#[inline(always)]
unsafe fn read<R: Running>(at: Each<*mut u8>) -> R::State {
    R::widen(at[SOURCE].cast::<R::Element>().read_unaligned())
}

/// Stores one step of the lines from `first` on.
#[inline(always)]
unsafe fn write<R: Running>(
    first: Each<*mut u8>,
    across: Each<isize>,
    states: &[MaybeUninit<R::State>],
    has_carry: bool,
) {
    for line in 0..states.len() {
        let (at, mut state) = (advance(first, across, line), states[line].assume_init());
        if has_carry {
            state = R::combine(at[CARRY].cast::<R::State>().read(), state);
        }
        at[TARGET].cast::<R::Element>().write_unaligned(R::narrow(state));
    }
}

/// Scans as many lines at a time as there are `states`, for as long as there are so many.
/// `across` has the strides between lines, for all but the totals.
#[inline(always)]
unsafe fn groups<R: Running>(
    plane: &Plane,
    across: Each<isize>,
    states: &mut [MaybeUninit<R::State>],
    proceed: &mut dyn FnMut() -> bool,
) {
    let &Plane { first, extents: [width, rows], strides, length, along, .. } = plane;
    let (keeps_totals, has_carry) = (along[TARGET] == 0 && length > 1, !first[CARRY].is_null());
    let (lines, along) = (states.len(), [along[SOURCE], along[TARGET], 0]);
    for row in 0..rows {
        for group in 0..width / lines {
            let first = advance(advance(first, strides[1], row), strides[0], group * lines);
            for line in 0..lines {
                states[line].write(read::<R>(advance(first, across, line)));
            }
            if !keeps_totals {
                write::<R>(first, across, states, has_carry);
            }
            let (mut at, mut done) = (first, 1);
            while done < length && (done == 1 || proceed()) {
                let steps = STEPS_PER_LOOK.min(length - done);
                for _ in 0..steps {
                    at = advance(at, along, 1);
                    for line in 0..lines {
                        let element = read::<R>(advance(at, across, line));
                        states[line].write(R::combine(states[line].assume_init(), element));
                    }
                    if !keeps_totals {
                        write::<R>(at, across, states, has_carry);
                    }
                }
                done += steps;
            }
            for line in 0..if keeps_totals { lines } else { 0 } {
                let total = advance(first, strides[0], line)[TARGET];
                total.cast::<R::State>().write(states[line].assume_init());
            }
        }
    }
}
