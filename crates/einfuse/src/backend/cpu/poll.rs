//! Lets a kernel be stopped midway, where nested folds make even the smallest tile take seconds.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// The iterations of innermost loops between two questions.
const PERIOD: i64 = 1 << 18;

/// What the kernel's [`poll`](super::nest::Words::poll) word points to.
#[repr(C)]
pub(super) struct Poll<'a> {
    /// Each innermost loop takes off its extent, and asks once this is negative. Machine code
    /// expects it first.
    budget: i64,
    proceed: &'a mut dyn FnMut() -> bool,
    stopped: bool,
    /// A panic cannot unwind through machine code.
    panic: Option<Box<dyn Any + Send>>,
}

impl<'a> Poll<'a> {
    /// Gives `kernel` the word. False if it was told to stop.
    #[inline]
    pub fn during(proceed: &'a mut dyn FnMut() -> bool, kernel: impl FnOnce(u64)) -> bool {
        let mut poll = Self { budget: PERIOD, proceed, stopped: false, panic: None };
        kernel((&raw mut poll).expose_provenance() as u64);
        poll.panic.map_or(!poll.stopped, |panic| resume_unwind(panic))
    }

    /// Whether to go on into a loop of this extent.
    pub fn spend(&mut self, extent: usize) -> bool {
        self.budget -= extent as i64;
        self.budget >= 0 || self.ask()
    }

    pub fn ask(&mut self) -> bool {
        let answer = catch_unwind(AssertUnwindSafe(&mut self.proceed));
        (self.budget, self.stopped) = (PERIOD, !matches!(answer, Ok(true)));
        self.panic = answer.err();
        !self.stopped
    }
}
