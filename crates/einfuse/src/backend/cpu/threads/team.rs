//! Where one caller's helpers find its work, and take their shares of it.
//!
//! A team outlives each call, so that handing work over allocates nothing and moves few cache lines.

use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use super::{Tasks, Worker, stretch};
use crate::{Error, Result};

/// Set in [`Team::present`] while no helper may join.
const CLOSED: usize = 1 << (usize::BITS - 1);

#[derive(Clone, Copy)]
pub(super) struct Work<'a> {
    pub worker: &'a Worker<'a>,
    pub threads: usize,
    pub tasks: usize,
}

/// The next task of a thread's own stretch, on its own cache line.
#[derive(Default)]
#[repr(align(64))]
struct Share(AtomicUsize);

#[repr(C, align(64))]
pub(super) struct Team {
    /// How many calls there have been.
    pub posted: AtomicUsize,
    present: AtomicUsize,
    /// Written only while the team is closed, and valid while a helper is counted in `present`.
    work: UnsafeCell<Option<Work<'static>>>,
    stopped: AtomicBool,
    /// A thread takes the same stretch each call, so its cache may still hold it. Then it helps
    /// with the others.
    shares: Box<[Share]>,
    /// A helper's error, or its panic. Only the helper that sets `stopped` writes it.
    failure: UnsafeCell<Option<Option<Error>>>,
}

// SAFETY: the cells are used as their comments say, and a worker is `Sync`.
unsafe impl Sync for Team {}

/// A call in progress. It stops the helpers if the caller leaves by an error or a panic.
pub(super) struct Open<'a>(&'a Team, Work<'a>);

impl Team {
    pub fn new(threads: usize) -> Self {
        Self {
            posted: 0.into(),
            present: CLOSED.into(),
            work: None.into(),
            stopped: false.into(),
            shares: (0..threads).map(|_| Share::default()).collect(),
            failure: None.into(),
        }
    }

    pub fn len(&self) -> usize {
        self.shares.len()
    }

    /// # Safety
    /// No other call is open, and the result is not forgotten.
    pub unsafe fn open<'a>(&'a self, work: Work<'a>) -> Open<'a> {
        for (own, Share(next)) in self.shares[..work.threads].iter().enumerate() {
            next.store(stretch(own, work.threads, work.tasks).start, Relaxed);
        }
        // SAFETY: no helper is present, and `Open` waits for those that join.
        unsafe { *self.work.get() = Some(std::mem::transmute::<Work<'_>, Work<'static>>(work)) };
        self.stopped.store(false, Relaxed);
        self.present.store(0, Release);
        self.posted.fetch_add(1, SeqCst);
        Open(self, work)
    }

    fn tasks(&self, work: Work, own: usize) -> impl FnMut() -> Option<usize> {
        let Work { threads, tasks, .. } = work;
        let shares = (own..threads).chain(0..own);
        let mut shares = shares.map(move |at| (at, stretch(at, threads, tasks).end)).peekable();
        move || {
            while let Some(&(at, end)) = shares.peek() {
                // A plain read leaves a finished share's cache line where it is.
                let Share(next) = &self.shares[at];
                if at == own || next.load(Relaxed) < end {
                    let task = next.fetch_add(1, Relaxed);
                    if task < end {
                        return Some(task);
                    }
                }
                shares.next();
            }
            None
        }
    }

    /// Joins the open call, if there is one, as the thread numbered `own`. False if that has no
    /// share for it.
    pub fn help(&self, own: usize) -> bool {
        let join = |present: usize| (present & CLOSED == 0).then_some(present + 1);
        if self.present.fetch_update(Acquire, Relaxed, join).is_err() {
            return true;
        }
        // SAFETY: this helper is counted in `present`.
        let work = unsafe { *self.work.get() }.filter(|work| own < work.threads);
        if let Some(work) = work {
            let (next, proceed) = (&mut self.tasks(work, own), &mut || !self.stopped.load(Relaxed));
            let outcome = catch_unwind(AssertUnwindSafe(|| (work.worker)(Tasks { next, proceed })));
            if !matches!(outcome, Ok(Ok(()))) && !self.stopped.swap(true, Relaxed) {
                // SAFETY: this helper has set `stopped`, and the caller reads only once it has left.
                unsafe { *self.failure.get() = Some(outcome.ok().and_then(Result::err)) };
            }
        }
        self.present.fetch_sub(1, Release);
        work.is_some()
    }

    /// Lets no more helpers join, waits for those that have, and returns their failure.
    fn close(&self, mut meanwhile: impl FnMut()) -> Option<Option<Error>> {
        self.present.fetch_or(CLOSED, Relaxed);
        for spins in (0usize..).take_while(|_| self.present.load(Acquire) != CLOSED) {
            match spins {
                ..1000 => std::hint::spin_loop(),
                1000..5000 => std::thread::yield_now(),
                _ => {
                    std::thread::sleep(Duration::from_micros(50));
                    meanwhile();
                }
            }
        }
        // SAFETY: no helper is present.
        let failure = unsafe { &mut *self.failure.get() };
        // A needless write would take the cache line from the helpers.
        failure.is_some().then(|| failure.take())?
    }
}

impl Open<'_> {
    /// Does the caller's share, and waits for the others. `wanted` says whether to go on.
    pub fn finish(self, mut wanted: impl FnMut() -> bool) -> Result<()> {
        let Self(team, work) = self;
        let mut proceed = || {
            if !wanted() {
                team.stopped.store(true, Relaxed);
            }
            !team.stopped.load(Relaxed)
        };
        (work.worker)(Tasks { next: &mut team.tasks(work, 0), proceed: &mut proceed })?;
        let failure = team.close(|| _ = proceed());
        std::mem::forget(self);
        failure.map_or(Ok(()), |failure| Err(failure.expect("a helper thread panicked")))
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.stopped.store(true, Relaxed);
        self.0.close(|| ());
    }
}
