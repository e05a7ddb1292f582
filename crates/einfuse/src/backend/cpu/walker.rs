//! Walks a pass tile by tile: stages the inputs, runs the kernel, and writes staged outputs back.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::pass::Pass;
use super::poll::Poll;
use super::schedule::Division;
use super::scratch;
use super::threads::{self, Tasks};
use crate::graph::Fold;
use crate::plan::{Job, LoopId, Mode, OperandId, Place, ROOT};
use crate::tensor::Bits;
use crate::{Context, Result};

type Words = SmallVec<[u64; 64]>;

impl Pass {
    fn tiles(&self, id: LoopId) -> usize {
        self.schedule.job.tiles(&self.schedule.blocks, &self.schedule.job.modes[id])
    }

    pub fn tasks(&self) -> usize {
        self.tiles(ROOT) * self.schedule.division.map_or(1, |division| division.parts)
    }

    pub fn threads(&self, context: &Context) -> usize {
        threads::worthwhile(context, self.schedule.cycles, self.tasks())
    }

    fn streams(&self) -> bool {
        self.schedule.routes.iter().any(|route| route.traffic.is_streamed())
    }

    pub fn scratch_bytes(&self) -> usize {
        self.kernel_scratch + self.kernel.scratch_bytes()
    }

    /// Runs on the calling thread alone if there is no context. It prefetches for another run, on
    /// the buffers `next`.
    ///
    /// # Safety
    /// `buffers` has a valid address for each buffer of the job. What the job writes overlaps
    /// nothing that it reads, except where an element is read and then written.
    #[inline]
    pub unsafe fn run(
        &self,
        buffers: &[*mut u8],
        next: &[*mut u8],
        params: &[Bits],
        context: Option<&Context>,
    ) -> Result<()> {
        let mut words = Words::from_slice(&self.words);
        let places = &self.schedule.job.places;
        words.iter_mut().zip(places).for_each(|(word, place)| *word = origin(place, buffers));
        if !std::ptr::eq(buffers, next) {
            for (operand, place) in places.iter().enumerate() {
                words[self.layout.prefetch_distance(operand)] =
                    origin(place, next).wrapping_sub(words[operand]);
            }
        }
        self.kernel.prelude.run(params, &mut words);
        let is_whole = self.cut.is_empty() && self.schedule.division.is_none() && !self.polls;
        if is_whole && self.scratch_bytes() == 0 {
            // SAFETY: the caller's promise.
            unsafe { self.kernel.run(&mut words, std::ptr::null_mut()) };
            publish(self.streams());
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.run_tiles(&words, context) }
    }

    #[inline(never)]
    unsafe fn run_tiles(&self, words: &[u64], context: Option<&Context>) -> Result<()> {
        let needless = AtomicUsize::new(usize::MAX);
        let work = |mut tasks: Tasks| {
            scratch::with(scratch::TILE, self.scratch_bytes(), |scratch| {
                let mut walker = Walker::new(self, words, scratch, &needless);
                while let Some(task) = tasks.next() {
                    // SAFETY: the caller's promise, and tasks write to different elements.
                    unsafe { walker.task(task, tasks.proceed) };
                }
                publish(self.streams());
                Ok(())
            })
        };
        let work = scratch::reserving([self.scratch_bytes(), 0], work)?;
        threads::share(context, self.schedule.cycles, self.tasks(), &work)
    }
}

/// One part of the state of a fold that stops early.
struct State {
    start: *mut u8,
    size: usize,
    /// Each byte of a state that changes no result.
    neutral: u8,
    /// Each byte of a state that no later element changes, if this part shows that.
    settled: Option<u8>,
}

struct Walker<'a> {
    pass: &'a Pass,
    /// The address of each operand's first element.
    origins: &'a [u64],
    /// From there to the next run's.
    onward: &'a [u64],
    words: Words,
    scratch: *mut u8,
    /// The current tile's extent along each mode.
    extents: SmallVec<[usize; 16]>,
    /// The address of each operand in the current tile, and in the one after it.
    addresses: [SmallVec<[u64; 16]>; 2],
    /// What each staged input holds: its source, and whether that was a full tile.
    held: SmallVec<[Option<u64>; 8]>,
    /// If the outputs are one tile, the parts from this one on are needless.
    needless: &'a AtomicUsize,
}

/// The address of an operand's first element.
#[inline]
pub(super) fn origin(place: &Place, buffers: &[*mut u8]) -> u64 {
    let base = place.buffer.map_or(0, |buffer| buffers[buffer].expose_provenance());
    base.wrapping_add_signed(place.offset) as u64
}

/// Moves `addresses` from the first tile to another, and sets its `extents`. Tiles are numbered
/// along the modes in `order`, fastest first.
pub(super) fn locate(
    job: &Job,
    blocks: &[usize],
    order: &[Mode],
    mut tile: usize,
    extents: &mut [usize],
    addresses: &mut [u64],
) {
    for &mode in order {
        let count = job.extents[mode].div_ceil(blocks[mode]);
        let start = tile % count * blocks[mode];
        tile /= count;
        extents[mode] = blocks[mode].min(job.extents[mode] - start);
        for (address, place) in addresses.iter_mut().zip(&job.places) {
            *address = address.wrapping_add_signed(start as i64 * place.strides[mode] as i64);
        }
    }
}

/// Orders this thread's stores before its later ones, if it has `streamed` any. That is too slow
/// for each tile.
#[inline]
pub(super) fn publish(streamed: bool) {
    #[cfg(target_arch = "x86_64")]
    if streamed {
        // SAFETY: SSE is part of x86-64.
        unsafe { std::arch::x86_64::_mm_sfence() };
    }
    let _ = streamed;
}

pub(super) fn pointer(address: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

impl<'a> Walker<'a> {
    fn new(pass: &'a Pass, words: &'a [u64], scratch: *mut u8, needless: &'a AtomicUsize) -> Self {
        let origins = &words[..pass.layout.operands];
        let (extents, held) =
            (pass.schedule.blocks[..].into(), SmallVec::from_elem(None, pass.staged.len()));
        Self {
            pass,
            origins,
            onward: &words[pass.layout.prefetch_distance(0)..][..origins.len()],
            words: words.into(),
            scratch,
            extents,
            addresses: [origins.into(), origins.into()],
            held,
            needless,
        }
    }

    unsafe fn task(&mut self, task: usize, proceed: &mut dyn FnMut() -> bool) {
        let Some(division) = self.pass.schedule.division else {
            // SAFETY: as for `Pass::run`.
            return unsafe { self.tile(task, 0, proceed) };
        };
        let (part, tiles) = (
            task % division.parts,
            threads::stretch(task, division.parts, self.pass.tiles(division.within)),
        );
        let alone = self.pass.tasks() == division.parts;
        for tile in tiles.clone() {
            if !proceed() {
                return;
            }
            self.words[self.pass.layout.is_first()] =
                if tile == tiles.start { u64::MAX } else { 0 };
            // SAFETY: as for `Pass::run`.
            unsafe {
                if alone && self.needless.load(Relaxed) <= part {
                    self.locate(tile, part);
                    let blank = |it: State| it.start.write_bytes(it.neutral, it.size);
                    return self.states(division).for_each(blank);
                }
                self.tile(tile, part, proceed);
                let is_settled = |it: State| it.settled.is_none_or(|byte| it.start.read() == byte);
                if division.stops_early && self.states(division).all(is_settled) {
                    // An earlier part may still hold an earlier position.
                    let in_any_order = self.pass.schedule.job.stops_early(division.within);
                    self.needless.fetch_min(if in_any_order { 0 } else { part + 1 }, Relaxed);
                    return;
                }
            }
        }
    }

    /// The states of the current tile, in folds that stop early.
    fn states(&self, division: Division) -> impl Iterator<Item = State> {
        let job = &self.pass.schedule.job;
        let count: usize = job.modes[ROOT].iter().map(|&mode| self.extents[mode]).product();
        let bytes = job.folds(division.within).flat_map(|(_, reducer)| match reducer.fold {
            Fold::Max => &[(0, Some(u8::MAX))][..],
            Fold::Min => &[(u8::MAX, Some(0))],
            _ => &[(0x7F, Some(u8::MAX)), (0x7F, None)],
        });
        bytes.zip(division.first_state..).flat_map(move |(&(neutral, settled), operand)| {
            (0..count).map(move |mut index| {
                let offset = job.modes[ROOT].iter().map(|&mode| {
                    let along = index % self.extents[mode];
                    index /= self.extents[mode];
                    along as isize * job.places[operand].strides[mode]
                });
                let start = pointer(self.addresses[0][operand]).wrapping_offset(offset.sum());
                State { start, size: job.body.operands[operand].dtype.size(), neutral, settled }
            })
        })
    }

    /// Finds the extents and addresses of a tile, and the addresses of the next.
    fn locate(&mut self, tile: usize, part: usize) {
        let super::schedule::Schedule { job, blocks, division, .. } = &self.pass.schedule;
        for (ahead, addresses) in self.addresses.iter_mut().enumerate().rev() {
            addresses.copy_from_slice(self.origins);
            locate(job, blocks, &self.pass.cut, tile + ahead, &mut self.extents, addresses);
        }
        if self.addresses[1][..] == *self.origins {
            self.addresses[1]
                .iter_mut()
                .zip(self.onward)
                .for_each(|(it, by)| *it = it.wrapping_add(*by));
        }
        for operand in division.iter().flat_map(|division| division.first_state..job.places.len()) {
            self.addresses[0][operand] += (part * job.bytes(operand)) as u64;
        }
    }

    unsafe fn tile(&mut self, tile: usize, part: usize, proceed: &mut dyn FnMut() -> bool) {
        self.locate(tile, part);
        let (pass, [addresses, next]) = (self.pass, &self.addresses);
        let is_written = |operand: OperandId| pass.schedule.job.body.operands[operand].written;
        for (operand, (&address, &next)) in addresses.iter().zip(next).enumerate() {
            self.words[operand] = address;
            let lookahead = pass.schedule.routes[operand].lookahead.map(|bytes| bytes as u64);
            self.words[pass.layout.prefetch_distance(operand)] =
                lookahead.unwrap_or(next.wrapping_sub(address));
        }
        for (axis, modes) in pass.axes.iter().enumerate() {
            self.words[pass.layout.extent(axis)] =
                modes.iter().map(|&mode| self.extents[mode] as u64).product();
        }
        let full = self.extents[..] == pass.schedule.blocks[..];
        // SAFETY: as for `Pass::run`, and the scratch memory has room for a full tile.
        unsafe {
            for (staged, held) in pass.staged.iter().zip(&mut self.held) {
                let (address, scratch) =
                    (addresses[staged.operand], self.scratch.add(staged.offset));
                self.words[staged.operand] = scratch.expose_provenance() as u64;
                if !is_written(staged.operand) && *held != Some(address) {
                    staged.transfer.run(
                        pointer(address),
                        scratch,
                        &self.extents,
                        pointer(next[staged.operand]),
                    );
                    *held = full.then_some(address);
                }
            }
            if let Some((operands, offset)) = pass.kept {
                let row = self.scratch.add(offset).expose_provenance() as u64;
                operands.iter().for_each(|&operand| self.words[operand] = row);
            }
            let finished = Poll::during(proceed, |poll| {
                self.words[pass.layout.poll()] = poll;
                pass.kernel.run(&mut self.words, self.scratch.add(pass.kernel_scratch));
            });
            for staged in pass.staged.iter().filter(|staged| finished && is_written(staged.operand))
            {
                let scratch = self.scratch.add(staged.offset);
                staged.transfer.run(
                    scratch,
                    pointer(addresses[staged.operand]),
                    &self.extents,
                    pointer(next[staged.operand]),
                );
            }
        }
    }
}
