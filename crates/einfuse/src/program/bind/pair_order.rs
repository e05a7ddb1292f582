//! The order in which to multiply many factors, two at a time.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::contract::distinct;
use crate::MAX_RANK;

/// The exact search takes three to the power of this many steps, which must not show in a first call.
const EXACT_FACTORS: usize = 8;

/// The smallest owner of a mode is tried with so many others, which keeps a greedy step short.
const PARTNERS: usize = 8;

/// Pairs of positions in a list that starts as `factors` and gains each pair's product.
///
/// A factor is a set of modes. `holders` counts the factors, and the output, that have each mode.
pub(super) fn pair_order(
    factors: Vec<Vec<usize>>,
    holders: &[usize],
    extents: &[usize],
) -> Vec<[usize; 2]> {
    match factors.len() {
        ..=EXACT_FACTORS => cheapest(&factors, holders, extents),
        // Freeing elements suits networks, and saving work suits chains with a thin end.
        _ => {
            let [freeing, saving] = [Greed::Elements, Greed::Work]
                .map(|greed| Network::new(&factors, holders, extents).greedy(greed));
            if saving.0 < freeing.0 { saving.1 } else { freeing.1 }
        }
    }
}

/// The order with the fewest multiplications, built up over subsets of the factors.
fn cheapest(factors: &[Vec<usize>], holders: &[usize], extents: &[usize]) -> Vec<[usize; 2]> {
    // For each mode, a bit for each factor that has it, and one more if the output does.
    let mut owners = vec![0usize; extents.len()];
    for (at, factor) in factors.iter().enumerate() {
        factor.iter().for_each(|&mode| owners[mode] |= 1 << at);
    }
    for (owners, &holders) in owners.iter_mut().zip(holders) {
        *owners |= usize::from(holders > owners.count_ones() as usize) << factors.len();
    }
    let all = (1 << factors.len()) - 1;
    let mut best = vec![(0.0, 0); all + 1];
    for set in (1..=all).filter(|set| !set.is_power_of_two()) {
        let cost = |left: usize| {
            let survives = |owners: usize, part: usize| owners & part != 0 && owners & !part != 0;
            let modes = owners.iter().zip(extents);
            let walked = modes.filter(|(it, _)| survives(**it, left) || survives(**it, set ^ left));
            best[left].0 + best[set ^ left].0 + walked.map(|(_, &n)| n as f64).product::<f64>()
        };
        let subsets =
            std::iter::successors(Some(set), |part| Some((part - 1) & set).filter(|&it| it != 0));
        let splits = subsets.filter(|&left| left < set ^ left).map(|left| (cost(left), left));
        best[set] = splits.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    }
    let mut order = Vec::new();
    emit(all, &best, factors.len(), &mut order);
    order
}

/// Lists the products that make `set`, and returns the position of the last.
fn emit(set: usize, best: &[(f64, usize)], factors: usize, order: &mut Vec<[usize; 2]>) -> usize {
    if set.is_power_of_two() {
        return set.trailing_zeros() as usize;
    }
    let pair = [best[set].1, set ^ best[set].1].map(|part| emit(part, best, factors, order));
    order.push(pair);
    factors + order.len() - 1
}

#[derive(Clone, Copy)]
enum Greed {
    /// For the product that frees the most elements.
    Elements,
    /// For the product with the fewest multiplications.
    Work,
}

/// Factors, of which pairs are replaced by their products.
struct Network<'a> {
    /// The modes of each factor that has not been multiplied yet.
    factors: Vec<Option<Vec<usize>>>,
    holders: Vec<usize>,
    extents: &'a [usize],
    /// The size and position of those factors: for each mode its owners, and lastly all of them.
    owners: Vec<BTreeSet<(i128, usize)>>,
}

impl<'a> Network<'a> {
    fn new(factors: &[Vec<usize>], holders: &[usize], extents: &'a [usize]) -> Self {
        let owners = vec![BTreeSet::new(); extents.len() + 1];
        let mut network = Self { factors: Vec::new(), holders: holders.into(), extents, owners };
        factors.iter().for_each(|modes| network.add(modes.clone()));
        network
    }

    fn size(&self, modes: &[usize]) -> i128 {
        modes.iter().fold(1, |size, &mode| size.saturating_mul(self.extents[mode] as i128))
    }

    fn add(&mut self, modes: Vec<usize>) {
        let owner = (self.size(&modes), self.factors.len());
        for &mode in modes.iter().chain([&self.extents.len()]) {
            self.owners[mode].insert(owner);
        }
        self.factors.push(Some(modes));
    }

    fn remove(&mut self, factor: usize) {
        let modes = self.factors[factor].take().unwrap_or_default();
        let owner = (self.size(&modes), factor);
        for &mode in modes.iter().chain([&self.extents.len()]) {
            self.owners[mode].remove(&owner);
        }
    }

    fn pairs(&self, mode: usize) -> impl Iterator<Item = [usize; 2]> {
        let mut owners = self.owners[mode].iter().map(|owner| owner.1);
        let smallest = owners.next();
        owners.take(PARTNERS).filter_map(move |other| Some([smallest?, other]))
    }

    /// The modes that a pair's product walks, those that both have, and those that it keeps.
    fn modes(&self, pair: [usize; 2]) -> [Vec<usize>; 3] {
        let [left, right] = pair.map(|at| self.factors[at].as_deref().unwrap_or_default());
        let walked = distinct(left.iter().chain(right));
        let shared: Vec<_> = left.iter().copied().filter(|mode| right.contains(mode)).collect();
        let is_kept = |mode: &usize| self.holders[*mode] > 2 || !shared.contains(mode);
        let kept = walked.iter().copied().filter(is_kept).collect();
        [walked, shared, kept]
    }

    fn cost(&self, pair: [usize; 2], greed: Greed) -> i128 {
        let [walked, _, kept] = self.modes(pair);
        let freed = pair.iter().flat_map(|&at| &self.factors[at]).map(|modes| self.size(modes));
        match greed {
            Greed::Elements => freed.fold(self.size(&kept), i128::saturating_sub),
            Greed::Work => self.size(&walked),
        }
    }

    /// Takes each time the best pair with a mode in common. Also returns all the multiplications.
    fn greedy(mut self, greed: Greed) -> (f64, Vec<[usize; 2]>) {
        let (mut total, mut order, mut candidates) = (0.0, Vec::new(), BinaryHeap::new());
        let mut changed: Vec<_> = (0..self.extents.len()).collect();
        loop {
            let pairs = changed.iter().flat_map(|&mode| self.pairs(mode));
            candidates.extend(pairs.map(|pair| Reverse((self.cost(pair, greed), pair))));
            let best = std::iter::from_fn(|| candidates.pop()).map(|Reverse((_, pair))| pair);
            let is_left = |pair: &[usize; 2]| pair.iter().all(|&at| self.factors[at].is_some());
            let Some(pair) = best.chain(self.pairs(self.extents.len())).find(is_left) else {
                return (total, order);
            };
            order.push(pair);
            let [walked, shared, kept] = self.modes(pair);
            if walked.len() > MAX_RANK {
                // This product is refused, so no more of the order is read.
                return (f64::INFINITY, order);
            }
            total += self.size(&walked) as f64;
            shared.into_iter().for_each(|mode| self.holders[mode] -= 1);
            pair.into_iter().for_each(|at| self.remove(at));
            self.add(kept);
            changed = walked;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Matrices in a chain, whose first and last modes the output has.
    fn chain(extents: &[usize]) -> Vec<[usize; 2]> {
        let factors = (1..extents.len()).map(|mode| vec![mode - 1, mode]).collect();
        pair_order(factors, &vec![2; extents.len()], extents)
    }

    #[test]
    fn a_short_chain_gets_the_cheapest_order() {
        assert_eq!(chain(&[100, 100, 100, 2]), [[1, 2], [0, 3]]);
        assert_eq!(chain(&[100, 2, 100, 2, 100]), [[1, 2], [0, 4], [5, 3]]);
    }

    #[test]
    fn a_long_chain_starts_from_its_thin_end() {
        let mut extents = [50; 13];
        extents[12] = 2;
        let order = chain(&extents);
        assert_eq!(order.len(), 11);
        assert!(order.iter().zip(11..).all(|(pair, newest)| pair.contains(&newest)), "{order:?}");
    }
}
