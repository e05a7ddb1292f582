//! The order in which to multiply many factors, two at a time.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::contract::distinct;
use crate::MAX_RANK;

/// The exact search takes three to the power of this many steps, which must not show in a first call.
const EXACT_FACTORS: usize = 8;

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
                .map(|greed| greedy(factors.clone(), holders.to_vec(), extents, greed));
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

/// Takes each time the best pair with a mode in common. Also returns all the multiplications.
fn greedy(
    mut factors: Vec<Vec<usize>>,
    mut holders: Vec<usize>,
    extents: &[usize],
    greed: Greed,
) -> (i128, Vec<[usize; 2]>) {
    let size = |modes: &[usize]| {
        modes.iter().fold(1i128, |size, &mode| size.saturating_mul(extents[mode] as i128))
    };
    let union = |factors: &[Vec<usize>], [left, right]: [usize; 2]| {
        distinct(factors[left].iter().chain(&factors[right]))
    };
    let product = |factors: &[Vec<usize>], holders: &[usize], pair: [usize; 2]| {
        let summed =
            |mode: &usize| holders[*mode] == 2 && pair.iter().all(|&at| factors[at].contains(mode));
        union(factors, pair).into_iter().filter(|mode| !summed(mode)).collect::<Vec<_>>()
    };
    // The factors that are left, smallest first: those with each mode, and then all of them.
    let (mut owners, all) = (vec![BTreeSet::new(); extents.len() + 1], extents.len());
    let smallest = |owners: &BTreeSet<(i128, usize)>| {
        let mut owners = owners.iter().map(|owner| owner.1);
        Some([owners.next()?, owners.next()?])
    };
    let (mut total, mut order, mut candidates) = (0i128, Vec::new(), BinaryHeap::new());
    let (mut left, mut changed) = (Vec::new(), (0..all).collect::<Vec<_>>());
    loop {
        for (at, modes) in factors.iter().enumerate().skip(left.len()) {
            modes.iter().chain([&all]).for_each(|&mode| _ = owners[mode].insert((size(modes), at)));
        }
        left.resize(factors.len(), true);
        // Only the two smallest owners of a mode are tried, which keeps a step short.
        candidates.extend(changed.iter().filter_map(|&mode| smallest(&owners[mode])).map(|pair| {
            let cost = match greed {
                Greed::Elements => {
                    pair.iter().fold(size(&product(&factors, &holders, pair)), |cost, &at| {
                        cost.saturating_sub(size(&factors[at]))
                    })
                }
                Greed::Work => size(&union(&factors, pair)),
            };
            Reverse((cost, pair))
        }));
        let mut best = std::iter::from_fn(|| candidates.pop()).map(|Reverse((_, pair))| pair);
        let best = best.find(|pair| pair.iter().all(|&at| left[at]));
        let Some(pair) = best.or_else(|| smallest(&owners[all])) else { return (total, order) };
        order.push(pair);
        changed = union(&factors, pair);
        if changed.len() > MAX_RANK {
            // This product is refused, so no more of the order is read.
            return (i128::MAX, order);
        }
        total = total.saturating_add(size(&changed)).min(i128::MAX - 1);
        let modes = product(&factors, &holders, pair);
        let shared = factors[pair[0]].iter().filter(|mode| factors[pair[1]].contains(mode));
        shared.for_each(|&mode| holders[mode] -= 1);
        for at in pair {
            let owner = (size(&factors[at]), at);
            factors[at].iter().chain([&all]).for_each(|&mode| _ = owners[mode].remove(&owner));
            left[at] = false;
        }
        factors.push(modes);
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
