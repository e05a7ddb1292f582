//! Cuts a program into graphs that each end with one of its writes.

use super::{Binder, Definition, Slot, Stage, Step, Term};
use crate::graph::{ScalarTape, Value};
use crate::{Layout, Result, Scalar};

pub(in crate::program) struct Stages {
    pub stages: Vec<Stage>,
    /// A slot, after the call's own, for each value that is used after the end of its stage.
    pub carried: Vec<Layout>,
    /// Makes the parameters of all stages.
    pub scalars: ScalarTape,
}

impl Stages {
    pub fn new(definition: &Definition, given: &[Slot], scalars: &[Scalar]) -> Result<Self> {
        let mut last_use = vec![0; definition.steps.len()];
        for (at, step) in definition.steps.iter().enumerate() {
            step.args().into_iter().for_each(|Term(arg)| last_use[arg] = at);
        }
        let (mut slots, mut carriers) = (given.to_vec(), vec![None; last_use.len()]);
        let mut binder = Binder::new(definition, &mut slots, scalars);
        let (mut stages, mut first) = (Vec::new(), 0);
        for (at, step) in definition.steps.iter().enumerate() {
            for Term(arg) in step.args() {
                if let Some(slot) = carriers[arg] {
                    binder.values[arg].value = binder.read(slot)?;
                }
            }
            binder.bind(at)?;
            if !matches!(step, Step::Update(..) | Step::Result(..)) {
                continue;
            }
            for term in (first..=at).filter(|&term| last_use[term] > at) {
                let Value::Node(node) = binder.values[term].value else { continue };
                let layout =
                    Layout::contiguous(binder.graph[node].dtype, &binder.graph[node].shape);
                carriers[term] = Some(binder.slots.len());
                binder.slots.push(Slot::Given(layout?));
                let buffer = binder.buffer(binder.slots.len() - 1)?;
                binder.graph.write(buffer, node)?;
            }
            let tape = std::mem::take(&mut binder.graph.scalars);
            stages.extend(Some(binder.finish()?).filter(|stage| stage.written().next().is_some()));
            (binder.graph.scalars, first) = (tape, at + 1);
        }
        let scalars = binder.graph.scalars;
        let carried = slots[given.len()..].iter().filter_map(Slot::layout).cloned().collect();
        Ok(Self { stages, carried, scalars })
    }
}
