//! Weighs computing a value wherever it is needed against storing it once.

use smallvec::SmallVec;

use super::draft::{DraftId, Request, Site};
use super::fusion::{Fusion, Need, Source};
use crate::graph::{NodeId, NodeKind};
use crate::tensor::Shape;

/// Vector instructions from which a broadcast value is worth computing only once.
const COSTLY: usize = 5;
/// Vector instructions that a pass through memory is worth.
const PASS_COST: usize = 40;
/// Element instructions that the start of another job is worth.
const JOB_COST: f64 = 50_000.0;
/// Bounds the memory that is spent on values which could also be recomputed.
const SPARE_BYTES: f64 = (1 << 20) as f64;
/// A fold may be repeated this often for free: back ends unroll so short a mode and share the work.
const UNROLLED_REPEATS: f64 = 4.0;
/// A fold is repeated up to this often rather than stored, if it is larger than every operand.
const TOLERATED_REPEATS: f64 = 16.0;

/// A product with more elements than this, and than every operand, runs fused rather than be stored.
const HUGE_PRODUCT: f64 = (1 << 26) as f64;

impl Fusion<'_> {
    fn len(&self, node: NodeId) -> f64 {
        self.graph[node].shape.iter().map(|&extent| extent as f64).product()
    }

    /// Whether `node` has more elements than `least`, and than any buffer of the caller's.
    fn is_huge(&self, node: NodeId, least: f64) -> bool {
        self.len(node) > (self.largest as f64).max(least)
    }

    pub(super) fn is_cheap_to_repeat(&mut self, node: NodeId) -> bool {
        let (cost, len) = (self.costs[node], self.len(node));
        if cost < COSTLY {
            return true;
        }
        let small = len * self.graph[node].dtype.size() as f64 <= SPARE_BYTES;
        let (needs, fits) = (&self.needs[node], !self.is_huge(node, 0.0));
        let mut sites = SmallVec::<[_; 8]>::new();
        for Need { job, index, .. } in needs {
            let draft = &mut self.drafts[*job];
            if self.depths[node] > 0 {
                draft.hoist(index, self.limits);
            }
            let site = draft.site(index);
            let trips = draft.trips(site);
            // A large temporary is written and read back, which is two passes.
            let pays =
                small || (fits && (trips / len - 1.0) * cost as f64 >= 2.0 * PASS_COST as f64);
            if pays && trips >= 3.0 * len && trips * cost as f64 >= JOB_COST {
                return false;
            }
            sites.push((*job, site));
        }
        // Reads in different loops of one job recompute from cache, which a temporary would not beat.
        let repeats = |(at, site): (usize, &(DraftId, Site))| {
            site.0 != sites[0].0 || sites[..at].contains(site)
        };
        sites
            .iter()
            .enumerate()
            .filter(|&site| repeats(site))
            .take(PASS_COST)
            .count()
            .saturating_mul(cost)
            < PASS_COST
            && (sites.len() <= 4 || cost < PASS_COST)
    }

    pub(super) fn request(&self, node: NodeId) -> Option<Request> {
        let NodeKind::Reduce(_, arg, axes) = self.graph[node].kind else { return None };
        let shape = &self.graph[arg].shape;
        let folded = |axis: &usize| axes >> axis & 1 == 1 && shape[*axis] != 1;
        let extents: Shape = (0..shape.len()).filter(folded).map(|axis| shape[axis]).collect();
        let fastest = self.orders.of(arg).into_iter().find(|&axis| shape[axis] > 1);
        let contiguous = fastest.as_ref().is_some_and(folded);
        let is_product = !self.is_huge(node, HUGE_PRODUCT)
            && super::product::is_large(self.graph, self.orders, node, self.limits);
        (!extents.contains(&0)).then_some(Request {
            depth: self.depths[node],
            extents,
            contiguous,
            is_product,
        })
    }

    /// Finds a loop for each need of a fold. False if it is better stored.
    pub(super) fn place_folds(&mut self, node: NodeId) -> bool {
        let Some(request) = self.request(node) else { return true };
        let huge = self.is_huge(node, SPARE_BYTES) && !request.is_product;
        let repeats = match huge {
            true => TOLERATED_REPEATS,
            false if request.is_product => 1.0,
            false => UNROLLED_REPEATS,
        };
        let (mut trips, mut reach) = (0.0, 0.0f64);
        for Need { job, index, .. } in &self.needs[node] {
            let draft = &mut self.drafts[*job];
            if !request.is_product {
                draft.hoist(index, self.limits);
            }
            trips += draft.trips(draft.site(index));
            reach = reach.max(draft.reach(index));
        }
        let short = request.extents.iter().map(|&n| n as f64).product::<f64>() <= UNROLLED_REPEATS;
        if trips > reach * repeats || (self.needs[node].len() > 1 && !short && !huge) {
            return false;
        }
        self.needs[node].iter_mut().all(|need| {
            let draft = &mut self.drafts[need.job];
            let scope = draft.scope(draft.site(&need.index), &request, self.limits);
            need.source = Source::Inline(SmallVec::new(), scope);
            scope.is_some()
        })
    }
}
