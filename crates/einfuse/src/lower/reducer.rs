//! Each fold as a state, a step, a merge and a finish.
//!
//! A step takes a batch of items: [`Reducer::absorb`] for each, then [`Reducer::commit`]. Only the
//! commit waits for the previous step, and only the commit pays for accuracy.

use smallvec::{SmallVec, smallvec};

use super::extremes::Extreme;
use super::{Builder, Element, Inst, Lane, Prim, Val};
use crate::graph::Fold;
use crate::ops::CoreOp;
use crate::plan::Reducer;
use crate::{DType, Kind};

pub(crate) type State<'b> = SmallVec<[Val<'b>; 4]>;

impl Reducer {
    /// The lane of each part of the state. That of a bool may be a mask of any size instead.
    pub fn lanes(self) -> SmallVec<[Lane; 4]> {
        let lane = match self.dtype {
            DType::Bool => Lane::I8,
            dtype => Element::stored_lane(dtype.arithmetic()),
        };
        if let Some(extreme) = self.extreme() {
            return extreme.lanes()[..].into();
        }
        let parts = if self.dtype.kind() == Kind::Complex { 2 } else { 1 };
        match self.fold {
            Fold::Sum if self.is_compensated() => smallvec![lane; 2 * parts],
            Fold::ArgMin | Fold::ArgMax => {
                let keys = std::iter::repeat_n(key_lane(lane), parts);
                keys.chain([self.position_lane()]).collect()
            }
            // A count, a value near the mean, and the sums of distances from it and their squares.
            // Where these are no wider than the elements, the squares' rounding error follows.
            Fold::SquaredDeviations => smallvec![Lane::F64; 4 + usize::from(lane == Lane::F64)],
            _ => smallvec![lane; parts],
        }
    }

    /// Whether the state is a sum and then the rounding error that it has shed.
    fn is_compensated(self) -> bool {
        self.fold == Fold::Sum && self.long && self.dtype.kind() >= Kind::Float
    }

    fn extreme(self) -> Option<Extreme> {
        let applies = matches!(self.fold, Fold::Min | Fold::Max)
            && self.long
            && self.dtype.kind() == Kind::Float;
        applies.then(|| Extreme {
            float: Element::stored_lane(self.dtype.arithmetic()),
            greatest: self.fold == Fold::Max,
        })
    }

    pub fn position_lane(self) -> Lane {
        if self.long || self.dtype.real().size() == 8 { Lane::I64 } else { Lane::I32 }
    }

    /// The state of no elements.
    pub fn identity<'b>(self, builder: &'b Builder, lanes: &[Lane]) -> State<'b> {
        let part = |(at, &lane): (usize, &Lane)| {
            let zero = builder.bits(lane, 0);
            let greatest = match lane {
                _ if self.dtype == DType::Bool
                    && self.fold != Fold::ArgMin
                    && self.fold != Fold::ArgMax =>
                {
                    !zero
                }
                Lane::F32 | Lane::F64 => zero.like(f64::INFINITY),
                _ if lane.is_signed() => !zero.sign_bit(),
                _ => !zero,
            };
            match self.fold {
                _ if self.extreme().is_some() => {
                    if at == 0 {
                        !greatest
                    } else {
                        greatest
                    }
                }
                // If no key is ever less than the greatest, the first element wins.
                Fold::ArgMin | Fold::ArgMax if self.ascending && at == 1 => zero,
                Fold::Prod if at == 0 => zero.like(1),
                Fold::Sum | Fold::Prod | Fold::SquaredDeviations => zero,
                Fold::Min | Fold::ArgMin | Fold::ArgMax => greatest,
                Fold::Max if lane.is_float() => -greatest,
                Fold::Max => !greatest,
            }
        };
        lanes.iter().enumerate().map(part).collect()
    }

    /// An element as [`absorb`](Self::absorb) takes it.
    pub fn item<'b>(self, element: Element<'b>, position: Option<Val<'b>>) -> State<'b> {
        if let Some(extreme) = self.extreme() {
            return extreme.item(element.re);
        }
        let parts = parts(element);
        match self.fold {
            Fold::ArgMin | Fold::ArgMax => {
                let floats = parts.iter().filter(|part| part.lane.is_float());
                let nan = floats.map(|part| part.is_nan()).reduce(|a, b| a | b);
                let key = |&part: &Val<'b>| {
                    let key = match element.dtype {
                        DType::Bool => !part.convert(Lane::I32),
                        _ if part.lane.size() < 4 => part.convert(Lane::I32),
                        _ => sort_key(part),
                    };
                    let key = if self.fold == Fold::ArgMax { !key } else { key };
                    nan.map_or(key, |nan| nan.select(key.sign_bit(), key))
                };
                parts.iter().map(key).chain(position).collect()
            }
            Fold::SquaredDeviations => smallvec![element.re.convert(Lane::F64)],
            _ => parts,
        }
    }

    /// Adds an item to the batch that is bound for `state`.
    pub fn absorb<'b>(
        self,
        state: &[Val<'b>],
        batch: Option<State<'b>>,
        item: &[Val<'b>],
    ) -> State<'b> {
        match (self.fold, batch) {
            (Fold::SquaredDeviations, batch) => {
                let shift = match &batch {
                    Some(batch) => batch[1],
                    None => state[0].eq(0.0).select(item[0], state[1]),
                };
                let distance = item[0] - shift;
                match batch.as_deref() {
                    Some(&[count, _, sum, squares]) => {
                        smallvec![
                            count + 1.0,
                            shift,
                            sum + distance,
                            distance.mul_add(distance, squares)
                        ]
                    }
                    _ => smallvec![shift.like(1.0), shift, distance, distance * distance],
                }
            }
            (Fold::Sum, batch) if batch.is_some() || !self.is_compensated() => {
                let sums = batch.as_deref().unwrap_or(state);
                sums.iter().zip(item).map(|(&sum, &term)| add_fusing(sum, term)).collect()
            }
            (_, Some(batch)) => self.extend(&batch, item),
            (_, None) => item.into(),
        }
    }

    /// The state after a batch.
    pub fn commit<'b>(self, state: &[Val<'b>], batch: State<'b>) -> State<'b> {
        match self.fold {
            Fold::Sum if self.is_compensated() => {
                let no_errors = batch.iter().map(|part| part.like(0.0));
                self.merge(state, &batch.iter().copied().chain(no_errors).collect::<State>())
            }
            Fold::Sum => batch,
            Fold::SquaredDeviations => {
                let (count, shift, sum) = (state[0] + batch[0], batch[1], state[2] + batch[2]);
                if state.len() == 4 {
                    return smallvec![count, shift, sum, state[3] + batch[3]];
                }
                // With no bits to spare, a shift that stayed at an outlier would cancel many.
                let mean = sum.mul_add(count.like(1.0) / count, shift);
                let (sum, squares) = recentre(&[count, shift, sum, batch[3]], mean);
                let (squares, shed) = two_sum(state[3], squares);
                smallvec![count, mean, sum, squares, state[4] + shed]
            }
            _ => self.extend(state, &batch),
        }
    }

    /// As [`merge`](Self::merge), for elements that were taken after those of `state`.
    fn extend<'b>(self, state: &[Val<'b>], later: &[Val<'b>]) -> State<'b> {
        match self.ascending {
            true => {
                smallvec![state[0].min(later[0]), later[0].lt(state[0]).select(later[1], state[1])]
            }
            false => self.merge(state, later),
        }
    }

    /// The state of the elements of both.
    pub fn merge<'b>(self, a: &[Val<'b>], b: &[Val<'b>]) -> State<'b> {
        let by = |op| {
            let merged = parts(Element::apply(op, &[self.element(a), self.element(b)]));
            merged.iter().zip(a).map(|(part, like)| part.convert(like.lane)).collect()
        };
        match self.fold {
            Fold::Sum if self.is_compensated() => {
                let (mut merged, parts) = (State::from(a), a.len() / 2);
                for (sum, error) in (0..parts).zip(parts..) {
                    let (total, shed) = two_sum(a[sum], b[sum]);
                    let shed = if b[error].constant() == Some(0) { shed } else { shed + b[error] };
                    (merged[sum], merged[error]) = (total, a[error] + shed);
                }
                merged
            }
            _ if self.extreme().is_some() => smallvec![a[0].max(b[0]), a[1].min(b[1])],
            Fold::Sum => by(CoreOp::Add),
            Fold::Prod => by(CoreOp::Multiply),
            Fold::Min => by(CoreOp::Minimum),
            Fold::Max => by(CoreOp::Maximum),
            Fold::ArgMin | Fold::ArgMax => {
                // The least in dictionary order, of which the position is the last word.
                let mut merged: State = a.iter().zip(b).map(|(&a, &b)| a.min(b)).collect();
                for key in (0..a.len() - 1).rev() {
                    let (less, tied) = (b[key].lt(a[key]), b[key].eq(a[key]));
                    for later in key + 1..a.len() {
                        merged[later] = less.select(b[later], tied.select(merged[later], a[later]));
                    }
                }
                merged
            }
            Fold::SquaredDeviations => merge_deviations(a, b),
        }
    }

    /// A cheaper fold and state that serve for merging in a tree, which is accurate by itself. The
    /// parts that it drops are zero afterwards.
    pub fn for_tree<'b>(self, state: &[Val<'b>]) -> (Self, State<'b>) {
        match self.is_compensated() {
            true => (Self { long: false, ..self }, parts(self.finish(state))),
            false => (self, state.into()),
        }
    }

    pub fn finish<'b>(self, state: &[Val<'b>]) -> Element<'b> {
        if let Some(extreme) = self.extreme() {
            return self.element(&[extreme.finish(state)]);
        }
        match self.fold {
            Fold::Sum if self.is_compensated() => {
                let (sums, errors) = state.split_at(state.len() / 2);
                let totals = sums.iter().zip(errors).map(|(&sum, &error)| corrected(sum, error));
                self.element(&totals.collect::<State>())
            }
            Fold::ArgMin | Fold::ArgMax => Element {
                dtype: DType::I64,
                re: state[state.len() - 1].convert(Lane::I64),
                im: None,
            },
            Fold::SquaredDeviations => {
                let (count, sum) = (state[0], state[2]);
                let squares = state.get(4).map_or(state[3], |&error| corrected(state[3], error));
                let about_mean = count.like(0.0).max((sum / count).neg_mul_add(sum, squares));
                self.element(&[about_mean.convert(Element::stored_lane(self.dtype.arithmetic()))])
            }
            _ => self.element(state),
        }
    }

    fn element<'b>(self, parts: &[Val<'b>]) -> Element<'b> {
        Element { dtype: self.dtype, re: parts[0], im: parts.get(1).copied() }
    }
}

fn parts(element: Element<'_>) -> State<'_> {
    [element.re].into_iter().chain(element.im).collect()
}

/// No narrower than a position, whose masks it makes.
fn key_lane(lane: Lane) -> Lane {
    Lane::integer(lane.size().max(4), true)
}

/// A signed integer that sorts as `value` does, with -0 equal to +0.
fn sort_key(value: Val<'_>) -> Val<'_> {
    let bits = value.bitcast(value.lane.signed());
    match value.lane {
        Lane::F32 | Lane::F64 => bits.lt(0).select(bits.sign_bit() - bits, bits),
        lane if lane.is_signed() => bits,
        _ => bits ^ bits.sign_bit(),
    }
}

/// A sum of products may use FMA, as BLAS does.
fn add_fusing<'b>(sum: Val<'b>, term: Val<'b>) -> Val<'b> {
    match term.builder.inst(term.id) {
        Inst::Prim(Prim::Mul, factors) if term.lane.is_float() => {
            term.builder.val(factors[0]).mul_add(term.builder.val(factors[1]), sum)
        }
        _ => sum + term,
    }
}

/// The rounded sum, and exactly what rounding took from it.
fn two_sum<'b>(a: Val<'b>, b: Val<'b>) -> (Val<'b>, Val<'b>) {
    let sum = a + b;
    let b_kept = sum - a;
    (sum, (a - (sum - b_kept)) + (b - b_kept))
}

/// A sum with the error that it has shed, which is NaN if the sum is infinite.
fn corrected<'b>(sum: Val<'b>, error: Val<'b>) -> Val<'b> {
    if error.constant() == Some(0) { sum } else { error.is_nan().select(sum, sum + error) }
}

/// The sums of distances and of their squares, measured from `mean` instead of the state's shift.
fn recentre<'b>(state: &[Val<'b>], mean: Val<'b>) -> (Val<'b>, Val<'b>) {
    let step = mean - state[1];
    let sum = state[0].neg_mul_add(step, state[2]);
    (sum, step.neg_mul_add(state[2] + sum, state[3]))
}

/// Moves both states to their joint mean before adding, so that nothing cancels later.
fn merge_deviations<'b>(a: &[Val<'b>], b: &[Val<'b>]) -> State<'b> {
    let shifts = [a[0].eq(0.0).select(b[1], a[1]), b[0].eq(0.0).select(a[1], b[1])];
    let count = a[0] + b[0];
    let mean = shifts[0] + b[0].mul_add(shifts[1] - shifts[0], a[2] + b[2]) / count.max(1.0);
    let [(sum_a, squares_a), (sum_b, squares_b)] = [(a, shifts[0]), (b, shifts[1])]
        .map(|(state, shift)| recentre(&[state[0], shift, state[2], state[3]], mean));
    let mut merged: State = smallvec![count, mean, sum_a + sum_b, squares_a + squares_b];
    merged.extend(a.get(4).map(|&error| error + b[4] + two_sum(squares_a, squares_b).1));
    merged
}
