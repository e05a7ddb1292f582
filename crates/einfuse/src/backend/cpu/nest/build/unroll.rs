//! Decides how far to unroll a loop.

use super::*;

/// Keeps an unrolled body within the cache of decoded instructions.
const UNROLLED_INSTRUCTIONS: usize = 1200;

impl Unrolling<'_> {
    /// How many iterations of a loop's innermost axis to run side by side: enough to hide latency,
    /// as far as registers and code size allow.
    pub(super) fn unroll(&self, id: LoopId, vector: bool, copies: usize) -> usize {
        let is_leaf = self.spec.body.loops[id].children.is_empty();
        let folds = self.folds_of(id);
        let size = UNROLLED_INSTRUCTIONS / (copies * self.instructions(id)).max(1);
        let Target::Registers { count: registers, .. } = self.target else {
            // A batch shares the cost of updating a state.
            return if is_leaf && !folds.is_empty() { 1 << size.clamp(1, 8).ilog2() } else { 1 };
        };
        let most = if vector {
            let (pressure, accumulators) = self.pressure(id);
            // Spilling a few values costs less than waiting on a long chain of them.
            let fitting = match accumulators {
                0 if !folds.is_empty() => (registers - 2) / pressure.max(1) / copies,
                0 => (registers - 2) / pressure.max(1),
                _ => (registers - 2) / (pressure.max(2) - 1 + copies * accumulators),
            };
            let most = if is_leaf && !folds.is_empty() && pressure <= 2 { 8 } else { 4 };
            fitting.clamp(if accumulators == 0 && copies == 1 { registers / 7 } else { 1 }, most)
        } else if is_leaf && folds.iter().any(|&fold| self.program.folds[fold].reducer.long) {
            4
        } else {
            1
        };
        1 << most.min(size).max(1).ilog2()
    }

    fn unrolled_copies(&self, id: LoopId) -> usize {
        let count = |&axis: &AxisId| match self.spec.axes[axis].kind {
            AxisKind::Unrolled(count) => count,
            _ => 1,
        };
        self.spec.loops[id].iter().map(count).product()
    }

    fn varying(&self, id: LoopId) -> impl DoubleEndedIterator<Item = ValId> {
        self.needed[id].iter().copied().filter(|&value| !self.scalar[value])
    }

    fn instructions(&self, id: LoopId) -> usize {
        let inner = self.spec.body.loops[id].children.iter().map(|&child| self.instructions(child));
        self.unrolled_copies(id) * (self.varying(id).count() + 2 + inner.sum::<usize>())
    }

    /// The most values that one copy of a loop's body holds at once, and the most accumulators that
    /// it keeps for the loops inside it.
    fn pressure(&self, id: LoopId) -> (usize, usize) {
        let mut live = vec![false; self.scalar.len()];
        let mut count = 0;
        let mut mark = |values: &[ValId], count: &mut usize| {
            for &value in values.iter().filter(|&&value| !self.scalar[value]) {
                *count += usize::from(!std::mem::replace(&mut live[value], true));
            }
        };
        mark(&self.program.roots(id), &mut count);
        let (mut most, mut accumulators) = (count, 0);
        for value in self.varying(id).rev() {
            count -= 1;
            mark(self.program.defs[value].inst.args(), &mut count);
            most = most.max(count);
        }
        for &child in &self.spec.body.loops[id].children {
            let (inner, nested) = self.pressure(child);
            let own =
                self.folds_of(child).into_iter().map(|fold| self.program.folds[fold].lanes.len());
            let own = if self.walked_axes(child).is_empty() { 0 } else { own.sum() };
            most = most.max(inner);
            accumulators = accumulators.max(self.unrolled_copies(id) * (own + nested));
        }
        (most, accumulators)
    }
}
