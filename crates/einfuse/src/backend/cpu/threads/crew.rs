//! Keeps a caller's helpers awake between calls that follow one another closely.
//!
//! Waking a thread costs the caller as much as 100,000 cycles of work, and handing work to one
//! that is watching costs next to nothing. So helpers are woken only once enough work has come in a
//! row, and go back to their pool soon after it stops.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rayon::{ThreadPool, Yield};

use super::cores;
use super::team::{Team, Work};
use crate::Result;

/// The work in a row that pays for waking one more helper.
const WAKING_CYCLES: f64 = 200_000.0;
/// A helper waits for the next call half as long as it worked for the last, within these bounds. That
/// outlasts the caller's last tile, and a thread that slept often wakes on the caller's core.
const PATIENCE: [Duration; 2] = [Duration::from_micros(100), Duration::from_millis(2)];
/// How often a busy helper lets the pool's other jobs have their turn.
const SHIFT: Duration = Duration::from_millis(20);

struct Crew {
    /// The address of the helpers' pool.
    pool: usize,
    team: Arc<Team>,
    /// Whether each helper is on its way or watching.
    on_duty: Vec<Arc<AtomicBool>>,
    /// When the last call ended, and the cycles of the calls in a row until then.
    streak: Option<(Instant, f64)>,
}

thread_local! {
    /// Empty during a call, so that one from a signal handler gets a crew of its own.
    static CREW: Cell<Option<Crew>> = const { Cell::new(None) };
}

/// Offers `work` to a helper for each share but the first, and does that one while `wanted` holds.
pub(super) fn lead(
    pool: Option<&ThreadPool>,
    work: Work,
    cycles: f64,
    wanted: impl FnMut() -> bool,
) -> Result<()> {
    let address = pool.map_or(0, |pool| std::ptr::from_ref(pool).addr());
    // A thread-local's destructor may find none.
    let kept = CREW.try_with(Cell::take).ok().flatten();
    let kept = kept.filter(|crew| crew.pool == address && crew.team.len() >= work.threads);
    let mut crew = kept.unwrap_or_else(|| {
        let threads = pool.map_or_else(rayon::current_num_threads, ThreadPool::current_num_threads);
        let on_duty = (1..threads).map(|_| Arc::default()).collect();
        Crew { pool: address, team: Arc::new(Team::new(threads)), on_duty, streak: None }
    });
    // SAFETY: this call has the crew to itself.
    let open = unsafe { crew.team.open(work) };
    let earlier = crew.streak.filter(|(ended, _)| ended.elapsed() < PATIENCE[0]);
    let streak = cycles + earlier.map_or(0.0, |(_, cycles)| cycles);
    let helpers = (work.threads - 1).min((streak / WAKING_CYCLES) as usize);
    let mut woke = false;
    for (own, on_duty) in (1..=helpers).zip(&crew.on_duty) {
        if !on_duty.swap(true, SeqCst) {
            let (team, on_duty) = (crew.team.clone(), on_duty.clone());
            let core = cores::current();
            let serve = move || {
                cores::leave(core);
                serve(&team, own, &on_duty)
            };
            woke = true;
            match pool {
                Some(pool) => pool.spawn(serve),
                None => rayon::spawn(serve),
            }
        }
    }
    if woke {
        // A helper that woke on this core must run before it can leave.
        std::thread::yield_now();
    }
    let outcome = open.finish(wanted);
    crew.streak = Some((Instant::now(), streak));
    let _ = CREW.try_with(|slot| slot.set(Some(crew)));
    outcome
}

/// Runs another of the pool's jobs, if one waits. False if this helper should then leave.
///
/// It does not simply leave: the thread that replaced it would often wake on the caller's core.
fn give_way() -> bool {
    thread_local!(static GIVING_WAY: Cell<bool> = const { Cell::new(false) });
    // That job may be a helper too, which must not deepen the stack in turn.
    if GIVING_WAY.replace(true) {
        return false;
    }
    let found = rayon::yield_now();
    GIVING_WAY.set(false);
    found == Some(Yield::Idle)
}

fn serve(team: &Team, own: usize, on_duty: &AtomicBool) {
    let mut began = Instant::now();
    let (mut seen, mut deadline) = (0, began + PATIENCE[0]);
    loop {
        let posted = team.posted.load(SeqCst);
        if posted != seen {
            seen = posted;
            let joined = Instant::now();
            if team.help(own) {
                let now = Instant::now();
                deadline = deadline.max(now + ((now - joined) / 2).clamp(PATIENCE[0], PATIENCE[1]));
            }
            continue;
        }
        let is_wanted = Instant::now() < deadline;
        if is_wanted && began.elapsed() < SHIFT {
            std::hint::spin_loop();
            continue;
        }
        on_duty.store(false, SeqCst);
        // A caller that posted just now took this helper to be watching.
        let stays = team.posted.load(SeqCst) != seen || is_wanted && give_way();
        if !stays || on_duty.swap(true, SeqCst) {
            return;
        }
        began = Instant::now();
    }
}
