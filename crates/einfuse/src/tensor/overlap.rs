//! Whether two tensors share memory, and whether one tensor's elements do.
//!
//! Both ask if a sum of bounded multiples of strides can reach a target. That is hard in general,
//! so the search has a budget and answers "maybe" as "yes".

use std::ops::Range;

use smallvec::SmallVec;

use super::Layout;

/// Keeps a contrived layout from costing more than the copy that a "yes" leads to.
const SEARCH_STEPS: usize = 20_000;

/// Pairs for each tensor that [`Suspects`] looks into. The columns of one matrix make many more.
const PAIRS: usize = 64;

/// The tensors of a call that must not overlap, since one is written no later than another is used.
pub(crate) struct Suspects(Vec<Suspect>);

struct Suspect {
    position: usize,
    span: Range<isize>,
    first_write: Option<usize>,
    last_use: usize,
}

impl Suspects {
    /// `tensors` has each one's layout, and the times at which it is first written and last used.
    pub fn new<'a>(
        tensors: impl Iterator<Item = Option<(&'a Layout, (Option<usize>, usize))>>,
    ) -> Self {
        let suspects = tensors.enumerate().filter_map(|(position, tensor)| {
            let (layout, (first_write, last_use)) = tensor?;
            Some(Suspect { position, span: layout.byte_span(), first_write, last_use })
        });
        let mut suspects: Vec<_> = suspects.filter(|it| !it.span.is_empty()).collect();
        let first = suspects.iter().filter_map(|it| it.first_write).min();
        suspects.retain(|it| first.is_some_and(|first| first <= it.last_use));
        Self(suspects)
    }

    /// Whether two may overlap, of which the first is written in time and `matters` to the second.
    #[inline]
    pub fn collide<'a>(
        &self,
        pointers: &[*mut u8],
        layout: impl Fn(usize) -> &'a Layout,
        matters: impl Fn(usize, usize) -> bool,
    ) -> bool {
        if self.0.len() < 2 {
            return false;
        }
        let bound = |it: &Suspect, offset| pointers[it.position].addr().wrapping_add_signed(offset);
        let mut order = SmallVec::<[(usize, &Suspect); 8]>::new();
        self.0.iter().for_each(|it| order.push((bound(it, it.span.start), it)));
        order.sort_unstable_by_key(|it| it.0);
        let threatens = |a: &Suspect, b: &Suspect| {
            a.first_write.is_some_and(|first| first <= b.last_use)
                && matters(a.position, b.position)
        };
        let place = |it: &Suspect| (pointers[it.position].cast_const(), layout(it.position));
        let mut budget = PAIRS * order.len();
        order.iter().enumerate().any(|(at, &(_, a))| {
            let end = bound(a, a.span.end);
            order[at + 1..].iter().take_while(|it| it.0 < end).any(|&(_, b)| {
                budget -= 1;
                budget == 0
                    || (threatens(a, b) || threatens(b, a)) && may_overlap(place(a), place(b))
            })
        })
    }
}

/// Any of `0, stride, ..., most * stride`.
#[derive(Clone, Copy)]
struct Term {
    stride: i128,
    most: i128,
}

type Terms = SmallVec<[Term; 8]>;

fn terms(layout: &Layout) -> impl Iterator<Item = Term> {
    let axes = layout.shape().iter().zip(layout.byte_strides()).filter(|axis| *axis.0 > 1);
    axes.map(|(&n, &stride)| Term { stride: (stride as i128).abs(), most: n as i128 - 1 })
}

/// Whether two tensors, each a first element and a layout, may have a byte in common.
fn may_overlap(a: (*const u8, &Layout), b: (*const u8, &Layout)) -> bool {
    let [first, second] = [a, b].map(|(pointer, layout)| {
        let (address, span) = (pointer.addr() as i128, layout.byte_span());
        address + span.start as i128..address + span.end as i128
    });
    if first.start.max(second.start) >= first.end.min(second.end) {
        return false;
    }
    // Count up from the start of one and down from the end of the other, until they meet.
    let within = Term { stride: 1, most: (a.1.dtype().size() + b.1.dtype().size()) as i128 - 2 };
    let all = terms(a.1).chain(terms(b.1)).chain([within]);
    reaches(all.collect(), second.end - 1 - first.start)
}

/// Whether two elements of `layout` may have a byte in common.
pub(crate) fn may_overlap_itself(layout: &Layout) -> bool {
    let slack = layout.dtype().size() as i128 - 1;
    let mut axes: Terms = terms(layout).collect();
    axes.sort_by_key(|axis| axis.stride);
    // Go forward along the axis of largest stride on which the two differ, either way on the rest.
    let mut either_way = Terms::from_slice(&[Term { stride: 1, most: 2 * slack }]);
    let mut reach = slack;
    !layout.is_empty()
        && axes.into_iter().any(|Term { stride, most }| {
            let forward = Term { stride, most: most - 1 };
            let collides = stride <= reach
                && reaches(either_way.iter().copied().chain([forward]).collect(), reach - stride);
            either_way.push(Term { stride, most: 2 * most });
            reach += stride * most;
            collides
        })
}

fn reaches(mut terms: Terms, target: i128) -> bool {
    terms.retain(|term| term.stride > 0 && term.most > 0);
    terms.sort_by_key(|term| term.stride);
    // A term joins a finer one that already covers the gaps between its multiples.
    terms.dedup_by(|coarse, fine| {
        let ratio = coarse.stride / fine.stride;
        let joins = coarse.stride % fine.stride == 0 && ratio <= fine.most + 1;
        if joins {
            fine.most += coarse.most * ratio;
        }
        joins
    });
    search(&terms, target, &mut { SEARCH_STEPS })
}

fn search(terms: &[Term], target: i128, steps: &mut usize) -> bool {
    let Some((&Term { stride, most }, finer)) = terms.split_last() else { return target == 0 };
    let reach: i128 = finer.iter().map(|term| term.stride * term.most).sum();
    let least = ((target - reach).max(0) + stride - 1) / stride;
    (least..=most.min(target / stride)).any(|count| {
        *steps = steps.saturating_sub(1);
        *steps == 0 || search(finer, target - count * stride, steps)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::DType;

    fn layouts() -> impl Strategy<Value = Layout> {
        let dtypes = prop::sample::select(vec![DType::U8, DType::I16, DType::F32]);
        (dtypes, prop::collection::vec((0..5usize, -24..24isize), 0..4)).prop_map(
            |(dtype, axes)| {
                let (shape, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
                Layout::new(dtype, &shape, &strides).unwrap()
            },
        )
    }

    fn bytes(start: isize, layout: &Layout) -> Vec<isize> {
        let element = (start..).take(layout.dtype().size()).collect();
        layout.shape().iter().zip(layout.byte_strides()).fold(element, |bytes, (&n, stride)| {
            (0..n as isize).flat_map(|i| bytes.iter().map(move |byte| byte + i * stride)).collect()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn small_layouts_get_exact_answers(a in layouts(), b in layouts(), start in 960..1040usize) {
            let (mut first, second) = (bytes(1000, &a), bytes(start as isize, &b));
            let at = std::ptr::without_provenance;
            let shared = first.iter().any(|byte| second.contains(byte));
            prop_assert_eq!(may_overlap((at(1000), &a), (at(start), &b)), shared);
            first.sort();
            prop_assert_eq!(may_overlap_itself(&a), first.windows(2).any(|pair| pair[0] == pair[1]));
        }
    }
}
