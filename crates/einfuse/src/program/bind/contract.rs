//! Sums of products, as folds of two factors at a time.

use std::hash::Hash;

use super::labelled::Extents;
use super::pair_order::pair_order;
use super::{Binder, Bound, Term};
use crate::error::bail;
use crate::graph::{Fold, NodeId, Value};
use crate::program::product::{Mode, Modes, batch};
use crate::tensor::{IndexMap, Shape, Tuple, check_shape, mask_of};
use crate::{DType, Op, Product, Result};

/// A node with a distinct mode for each axis. A mode is a position in a list of extents.
struct Factor {
    node: NodeId,
    modes: Vec<usize>,
}

impl<'a> Binder<'a> {
    pub(super) fn product(
        &mut self,
        product: &Product,
        args: &[Term],
        dtype: Option<DType>,
    ) -> Result<NodeId> {
        let values = args.iter().map(|&arg| self.node(self.unlabelled(arg)?).map(Value::Node));
        let mut values = values.collect::<Result<Vec<_>>>()?;
        let shapes: Vec<_> = values.iter().map(|&value| self.shape(value)).collect();
        let Modes { inputs, output } = product.modes(&shapes)?;
        let mismatch = |(mode, extents)| product.mismatch(mode, extents, &shapes);
        let tensors = || inputs.iter().map(Vec::as_slice).zip(shapes.iter().copied());
        // A diagonal never stretches.
        tensors()
            .try_for_each(|tensor| Extents::of([tensor], |_| false).map(drop))
            .map_err(mismatch)?;
        let stretches =
            |mode| matches!((product, mode), (Product::Einsum(_), _) | (_, Mode::Batch(_)));
        let extents = Extents::of(tensors(), stretches).map_err(mismatch)?;
        let dtype = dtype.unwrap_or_else(|| self.dtype(&values));
        if matches!(product, Product::Vecdot { .. }) && dtype != dtype.real() {
            values[0] = Value::Node(self.apply(Op::named("conj")?, &values[..1])?);
        }
        self.contract(&values, &inputs, &output, &extents, dtype)
    }

    /// The product of `factors`, summed over the labels that `like` lacks. Without labels, shapes
    /// align on the right, and the sum is over the axes where `like` has extent 1.
    pub(super) fn sum_into(&mut self, factors: &[Term], like: Term) -> Result<Bound<'a>> {
        let terms: Vec<_> = factors.iter().copied().chain([like]).collect();
        let all: Vec<_> = terms.iter().map(|term| self.values[term.0].value).collect();
        let (values, dtype) = (&all[..factors.len()], self.dtype(&all));
        if let Some(kept) = self.values[like.0].labels.clone() {
            let inputs = factors.iter().map(|&factor| Ok(self.labels(factor)?.to_vec()));
            let inputs = inputs.collect::<Result<Vec<_>>>()?;
            let output: Vec<_> = kept
                .into_iter()
                .filter(|label| inputs.iter().any(|had| had.contains(label)))
                .collect();
            let node = self.contract(values, &inputs, &output, &self.all_labels(&terms)?, dtype)?;
            return Ok(Bound { value: Value::Node(node), labels: Some(output) });
        }
        let shapes: Vec<_> = all.iter().map(|&value| self.shape(value)).collect();
        let modes: Vec<Vec<_>> = shapes.iter().map(|shape| batch(shape.len()).collect()).collect();
        let tensors = modes.iter().map(Vec::as_slice).zip(shapes.iter().copied());
        let Ok(extents) = Extents::of(tensors, |_| true) else {
            let shapes: Vec<_> = shapes.iter().map(|shape| Tuple(shape).to_string()).collect();
            bail!(Value, "shapes {} neither broadcast nor sum together", shapes.join(" and "));
        };
        let kept = modes[factors.len()].iter().zip(shapes[factors.len()]);
        let output: Vec<_> =
            kept.map(|(&mode, &n)| if n == 1 { Mode::Label(0) } else { mode }).collect();
        Ok(Value::Node(self.contract(values, &modes, &output, &extents, dtype)?).into())
    }

    /// Multiplies `values`, whose axes have the modes `inputs`, and sums over all modes but
    /// `output`. An output mode that no value has gets extent 1.
    fn contract<M: Copy + Eq + Hash>(
        &mut self,
        values: &[Value],
        inputs: &[Vec<M>],
        output: &[M],
        Extents { modes, extents, positions }: &Extents<M>,
        dtype: DType,
    ) -> Result<NodeId> {
        const ABSENT: usize = usize::MAX;
        let number = |mode: &M| positions.get(mode).map_or(ABSENT, |&at| at);
        let output: Vec<_> = output.iter().map(number).collect();
        let shape: Shape = output.iter().map(|&mode| extents.get(mode).map_or(1, |&n| n)).collect();
        check_shape(dtype, &shape)?;
        // How many factors, and the output, have each mode.
        let mut holders = vec![0usize; modes.len()];
        output.iter().filter(|&&mode| mode != ABSENT).for_each(|&mode| holders[mode] += 1);
        let mut factors = Vec::new();
        for (&value, axes) in values.iter().zip(inputs) {
            let node = self.convert(value, dtype)?;
            // Axes of extent 1 go, which stretches them and leaves room under the limit on rank.
            let shape = &self.graph[node].shape;
            let axes: Vec<_> = axes
                .iter()
                .zip(shape)
                .map(|(mode, &n)| if n == 1 { ABSENT } else { number(mode) })
                .collect();
            let modes = distinct(axes.iter().filter(|&&mode| mode != ABSENT));
            modes.iter().for_each(|&mode| holders[mode] += 1);
            let node = self.view(node, IndexMap::relabel(shape, &axes, &modes));
            factors.push(Factor { node, modes });
        }
        if extents.contains(&0) {
            return Ok(self.zeros(dtype, &shape));
        }
        let mut factors: Vec<_> =
            factors.into_iter().map(|it| self.sum_out(it, &holders)).collect();
        let sets: Vec<_> = factors.iter().map(|factor| factor.modes.clone()).collect();
        for pair in pair_order(sets, &holders, extents) {
            let [left, right] = pair.map(|at| &factors[at]);
            let shared = left.modes.iter().filter(|mode| right.modes.contains(mode));
            shared.for_each(|&mode| holders[mode] -= 1);
            let mut modes = distinct(left.modes.iter().chain(&right.modes));
            let place =
                |mode: &usize| (holders[*mode] == 1, output.iter().position(|kept| kept == mode));
            modes.sort_by_key(place);
            check_shape(DType::Bool, &modes.iter().map(|&mode| extents[mode]).collect::<Shape>())?;
            let sides = [left, right].map(|side| Value::Node(self.spread(side, &modes)));
            let node = self.apply(Op::named("multiply")?, &sides)?;
            factors.push(self.sum_out(Factor { node, modes }, &holders));
        }
        Ok(self.spread(&factors[factors.len() - 1], &output))
    }

    fn spread(&mut self, factor: &Factor, modes: &[usize]) -> NodeId {
        self.view(
            factor.node,
            IndexMap::relabel(&self.graph[factor.node].shape, &factor.modes, modes),
        )
    }

    /// Sums over the modes that nothing else has.
    fn sum_out(&mut self, Factor { mut node, mut modes }: Factor, holders: &[usize]) -> Factor {
        let mask = mask_of((0..modes.len()).filter(|&axis| holders[modes[axis]] == 1));
        if mask != 0 {
            let fold = if self.graph[node].dtype == DType::Bool { Fold::Max } else { Fold::Sum };
            node = self.graph.reduce(fold, node, mask);
            node = self.view(node, IndexMap::without(&self.graph[node].shape, mask));
            modes.retain(|&mode| holders[mode] != 1);
        }
        Factor { node, modes }
    }
}

pub(crate) fn distinct<'m>(modes: impl Iterator<Item = &'m usize>) -> Vec<usize> {
    let mut distinct = Vec::new();
    for mode in modes {
        if !distinct.contains(mode) {
            distinct.push(*mode);
        }
    }
    distinct
}
