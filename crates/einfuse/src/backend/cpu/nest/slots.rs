//! Shares places in memory between values whose lifetimes do not meet.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Default)]
pub(crate) struct Slots {
    /// The last tick of each slot in use, and its number.
    leases: BinaryHeap<Reverse<(usize, usize)>>,
    free: Vec<usize>,
}

impl Slots {
    /// The number of a slot for the ticks from `start` to `end`. No earlier call had a later start.
    pub fn take(&mut self, start: usize, end: usize) -> usize {
        while let Some(&Reverse((_, slot))) = self.leases.peek().filter(|it| it.0.0 < start) {
            self.leases.pop();
            self.free.push(slot);
        }
        let slot = self.free.pop().unwrap_or(self.leases.len());
        self.leases.push(Reverse((end, slot)));
        slot
    }

    pub fn count(&self) -> usize {
        self.leases.len() + self.free.len()
    }
}
