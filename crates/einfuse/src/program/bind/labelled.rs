//! Resolves labels to positions, with views.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{Binder, Term};
use crate::error::bail;
use crate::graph::{NodeId, NodeKind, Value};
use crate::tensor::{IndexMap, Tuple, first_repeat};
use crate::{Error, ErrorKind, Labels, MAX_RANK, Result};

/// The value of a step.
#[derive(Clone, Debug)]
pub(super) struct Bound<'a> {
    pub value: Value,
    /// A distinct label for each axis, if the value is matched by label.
    pub labels: Option<Vec<&'a str>>,
}

impl From<Value> for Bound<'_> {
    fn from(value: Value) -> Self {
        Self { value, labels: None }
    }
}

/// Each mode once, in order of first appearance, with its extent.
pub(super) struct Extents<M> {
    pub modes: Vec<M>,
    pub extents: Vec<usize>,
    pub positions: FxHashMap<M, usize>,
}

impl<M: Copy + Eq + Hash> Extents<M> {
    /// Fails with a mode and two extents that it has, unless one is 1 and the mode `stretches`.
    pub fn of<'s>(
        tensors: impl IntoIterator<Item = (&'s [M], &'s [usize])>,
        stretches: impl Fn(M) -> bool,
    ) -> Result<Self, (M, [usize; 2])>
    where
        M: 's,
    {
        let (mut modes, mut extents, mut positions) =
            (Vec::new(), Vec::new(), FxHashMap::default());
        for (&mode, &extent) in
            tensors.into_iter().flat_map(|(modes, shape)| modes.iter().zip(shape))
        {
            match positions.get(&mode).map(|&at: &usize| &mut extents[at]) {
                None => {
                    positions.insert(mode, modes.len());
                    modes.push(mode);
                    extents.push(extent);
                }
                Some(known) if *known == extent || (extent == 1 && stretches(mode)) => {}
                Some(known @ 1) if stretches(mode) => *known = extent,
                Some(known) => return Err((mode, [*known, extent])),
            }
        }
        Ok(Self { modes, extents, positions })
    }
}

pub(super) fn unequal((label, [first, second]): (&str, [usize; 2])) -> Error {
    Error::new(ErrorKind::Value, format!("label `{label}` has extents {first} and {second}"))
}

pub(super) fn names(labels: &Labels) -> Vec<&str> {
    labels.iter().map(|label| &**label).collect()
}

impl<'a> Binder<'a> {
    pub(super) fn shape(&self, value: Value) -> &[usize] {
        match value {
            Value::Node(node) => &self.graph[node].shape,
            Value::Scalar(_) => &[],
        }
    }

    /// Joins a view of a view into one, so that labels which cancel leave nothing behind.
    pub(super) fn view(&mut self, node: NodeId, map: IndexMap) -> NodeId {
        match &self.graph[node].kind {
            NodeKind::View(source, inner) => self.graph.view(*source, inner.then(&map)),
            _ => self.graph.view(node, map),
        }
    }

    fn relabel(&mut self, value: Value, labels: &[&str], target: &[&str]) -> Value {
        match value {
            Value::Node(node) if !labels.is_empty() => {
                let map = IndexMap::relabel(&self.graph[node].shape, labels, target);
                Value::Node(self.view(node, map))
            }
            scalar => scalar,
        }
    }

    pub(super) fn unlabelled(&self, term: Term) -> Result<Value> {
        match &self.values[term.0] {
            Bound { labels: Some(labels), .. } if !labels.is_empty() => {
                bail!(
                    Value,
                    "the labels [{}] are neither reduced nor put in order",
                    labels.join(",")
                )
            }
            bound => Ok(bound.value),
        }
    }

    /// The labels of a value that meets labelled ones.
    pub(super) fn labels(&self, term: Term) -> Result<&[&'a str]> {
        let Bound { value, labels } = &self.values[term.0];
        match (labels, self.shape(*value)) {
            (Some(labels), _) => Ok(labels),
            (None, []) => Ok(&[]),
            (None, shape) => {
                let shape = Tuple(shape);
                bail!(Value, "an operand of shape {shape} needs labels in a labelled expression")
            }
        }
    }

    /// The labels that `terms` have between them, each with one extent.
    pub(super) fn all_labels(&self, terms: &[Term]) -> Result<Extents<&'a str>> {
        let tensors = terms
            .iter()
            .map(|&term| Ok((self.labels(term)?, self.shape(self.values[term.0].value))));
        Extents::of(tensors.collect::<Result<Vec<_>>>()?, |_| false).map_err(unequal)
    }

    /// Views of `terms` that broadcast by position as they would by label, and their labels.
    pub(super) fn align(&mut self, terms: &[Term]) -> Result<(Vec<Value>, Option<Vec<&'a str>>)> {
        if terms.iter().all(|term| self.values[term.0].labels.is_none()) {
            return Ok((terms.iter().map(|term| self.values[term.0].value).collect(), None));
        }
        // The term with most labels sets the order, and so needs no view.
        let mut by_rank = terms.to_vec();
        by_rank.sort_by_key(|term| std::cmp::Reverse(self.shape(self.values[term.0].value).len()));
        let target = self.all_labels(&by_rank)?.modes;
        if target.len() > MAX_RANK {
            bail!(
                Value,
                "an expression has at most {MAX_RANK} labels at once, not {}",
                target.len()
            );
        }
        let values = terms.iter().map(|term| {
            let Bound { value, labels } = self.values[term.0].clone();
            self.relabel(value, &labels.unwrap_or_default(), &target)
        });
        Ok((values.collect(), Some(target)))
    }

    pub(super) fn label(&mut self, term: Term, labels: &'a Labels) -> Result<Bound<'a>> {
        let value = self.unlabelled(term)?;
        let (shape, names) = (self.shape(value), names(labels));
        if shape.len() != names.len() {
            bail!(Value, "the labels {labels} do not fit shape {}", Tuple(shape));
        }
        let distinct = Extents::of([(&names[..], shape)], |_| false).map_err(unequal)?.modes;
        Ok(Bound { value: self.relabel(value, &names, &distinct), labels: Some(distinct) })
    }

    /// Checks that `wanted` are distinct labels of `term`, and finds their axes.
    pub(super) fn axes_of(&self, term: Term, wanted: &Labels) -> Result<Vec<usize>> {
        if let Some(label) = first_repeat(wanted) {
            bail!(Value, "label `{label}` is bound twice in {wanted}");
        }
        let labels = self.labels(term)?;
        let axis = |label: &str| match labels.iter().position(|&known| known == label) {
            Some(axis) => Ok(axis),
            None => bail!(Value, "no operand has the label `{label}`"),
        };
        wanted.iter().map(|label| axis(label)).collect()
    }

    pub(super) fn arrange(&mut self, term: Term, order: &Labels) -> Result<Value> {
        let (labels, target) = (self.labels(term)?.to_vec(), names(order));
        if let Some(label) = labels.iter().find(|label| !target.contains(label)) {
            bail!(Value, "label `{label}` is neither in the result's {order} nor reduced");
        }
        self.axes_of(term, order)?;
        Ok(self.relabel(self.values[term.0].value, &labels, &target))
    }
}
