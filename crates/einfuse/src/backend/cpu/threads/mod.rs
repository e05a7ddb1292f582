//! Shares numbered tasks between the calling thread and a rayon pool.
//!
//! A rayon scope would make the caller wait for every helper to wake up. Here the caller starts at
//! once, and a helper that arrives when the work is done just leaves.

mod cores;
mod crew;
mod team;

use std::time::{Duration, Instant};

use self::team::Work;
use crate::{Context, Result};

/// Work below this many cycles is over before even a waiting thread could help.
pub(super) const THREADED_CYCLES: f64 = 16_000.0;
const INTERRUPT_PERIOD: Duration = Duration::from_millis(50);
/// Work below this many cycles is over before anyone could want it stopped.
const INTERRUPTIBLE_CYCLES: f64 = 200_000.0;

/// The threads that a pass of so many cycles and tasks runs on.
pub(super) fn worthwhile(context: &Context, cycles: f64, tasks: usize) -> usize {
    if cycles < THREADED_CYCLES {
        return 1;
    }
    let available = context
        .pool
        .map_or_else(rayon::current_num_threads, rayon::ThreadPool::current_num_threads);
    ((2.0 * cycles / THREADED_CYCLES) as usize).min(tasks).min(available)
}

/// Cuts rows of `len` into `parts` stretches each, and returns the one numbered `number`.
pub(super) fn stretch(number: usize, parts: usize, len: usize) -> std::ops::Range<usize> {
    let bound = |number: usize| len / parts * number + len % parts * number / parts;
    bound(number)..bound(number + 1)
}

/// One thread's source of tasks.
pub(super) struct Tasks<'a> {
    next: &'a mut dyn FnMut() -> Option<usize>,
    /// Says whether to go on. A long task asks it now and then, and may end early.
    pub proceed: &'a mut dyn FnMut() -> bool,
}

impl Iterator for Tasks<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        (self.proceed)().then(&mut self.next)?
    }
}

type Worker<'a> = dyn Fn(Tasks) -> Result<()> + Sync + 'a;

/// Has some threads each call `worker` once, and between them take every task. Without a context,
/// that is the calling thread alone.
pub(super) fn share(
    context: Option<&Context>,
    cycles: f64,
    tasks: usize,
    worker: &Worker,
) -> Result<()> {
    let threads = context.map_or(1, |context| worthwhile(context, cycles, tasks));
    let watched = context.filter(|it| it.interrupt.is_some() && cycles >= INTERRUPTIBLE_CYCLES);
    let (mut watch, mut outcome) = (watched.map(|context| (context, Instant::now())), Ok(()));
    let mut proceed = || {
        if let Some((context, asked)) = &mut watch
            && outcome.is_ok()
            && asked.elapsed() > INTERRUPT_PERIOD
        {
            outcome = context.check_interrupt();
            *asked = Instant::now();
        }
        outcome.is_ok()
    };
    match context {
        Some(context) if threads > 1 => {
            crew::lead(context.pool, Work { worker, threads, tasks }, cycles, proceed)?
        }
        _ => {
            let mut tasks = 0..tasks;
            worker(Tasks { next: &mut || tasks.next(), proceed: &mut proceed })?
        }
    }
    outcome
}
