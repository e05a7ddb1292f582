//! Binds a program to the layouts and scalars of a call, which gives a graph for a back end.

mod along;
mod binding;
mod contract;
mod labelled;
mod pair_order;
mod stages;
mod steps;

pub(super) use binding::{Binding, Slot, Stage};
#[cfg(feature = "chunks")]
pub(super) use contract::distinct;
use labelled::Bound;
use rustc_hash::FxHashMap;
pub(super) use stages::Stages;

use super::{Casting, Definition, Step, Term};
use crate::backend::Executable;
use crate::error::bail;
use crate::graph::{BufferId, Graph, Placement, Value};
use crate::tensor::{IndexMap, Tuple, mask_of};
use crate::{Error, Result, Scalar};

/// Keeps the error of a long expression readable.
const DESCRIBED_OPERANDS: usize = 6;

struct Binder<'a> {
    definition: &'a Definition,
    slots: &'a mut Vec<Slot>,
    graph: Graph,
    /// The value of each step so far.
    values: Vec<Bound<'a>>,
    /// The value of each of the call's scalars.
    scalars: Vec<Value>,
    /// The slot of each of the graph's buffers.
    buffers: Vec<usize>,
    buffer_of: FxHashMap<usize, BufferId>,
    next_result: usize,
}

impl<'a> Binder<'a> {
    fn new(definition: &'a Definition, slots: &'a mut Vec<Slot>, scalars: &[Scalar]) -> Self {
        let mut graph = Graph::default();
        let scalars = slots.iter().filter_map(|slot| match *slot {
            Slot::Scalar(at, dtype) => {
                Some(Value::Scalar(graph.scalars.input(at, scalars[at], dtype)))
            }
            _ => None,
        });
        let (scalars, next_result) = (scalars.collect(), definition.operands.len());
        let (values, buffers, buffer_of) = Default::default();
        Self { definition, slots, graph, values, scalars, buffers, buffer_of, next_result }
    }

    fn bind(&mut self, at: usize) -> Result<()> {
        let value =
            self.step(&self.definition.steps[at]).map_err(|error| self.describe(error, at))?;
        self.values.push(value);
        Ok(())
    }

    /// Plans the graph so far, and starts another.
    fn finish(&mut self) -> Result<Stage> {
        let (graph, slots) = (std::mem::take(&mut self.graph), std::mem::take(&mut self.buffers));
        self.buffer_of = FxHashMap::default();
        let given: Vec<_> =
            slots.iter().filter_map(|&slot| self.slots[slot].layout().cloned()).collect();
        let executable = Executable::new(graph.finished(), &given)?;
        for (&slot, layout) in slots.iter().zip(executable.layouts()) {
            if let Slot::New(unknown) = &mut self.slots[slot] {
                *unknown = Some(layout.clone());
            }
        }
        Ok(Stage { executable, slots })
    }

    fn name(&self, slot: usize) -> &'a str {
        self.definition.operands.get(slot).map_or("out", |name| name)
    }

    fn buffer(&mut self, slot: usize) -> Result<BufferId> {
        if let Some(&buffer) = self.buffer_of.get(&slot) {
            return Ok(buffer);
        }
        let name = self.name(slot);
        let Some(layout) = self.slots[slot].layout() else {
            bail!(Type, "`{name}` is a scalar, and only a tensor can be updated in place");
        };
        self.buffer_of.insert(slot, self.buffers.len());
        self.buffers.push(slot);
        Ok(self.graph.add_buffer(name, layout.dtype(), layout.shape(), Placement::Given))
    }

    fn read(&mut self, slot: usize) -> Result<Value> {
        if let Slot::Scalar(position, _) = self.slots[slot] {
            return Ok(self.scalars[position]);
        }
        let buffer = self.buffer(slot)?;
        Ok(Value::Node(self.graph.read(buffer)))
    }

    fn write(&mut self, slot: usize, value: Value, casting: Casting) -> Result<Value> {
        let buffer = self.buffer(slot)?;
        let target = &self.graph.buffers()[buffer];
        let (dtype, rank) = (target.dtype, target.shape.len());
        let node = self.meet(value, dtype)?;
        let (from, shape) = (self.graph[node].dtype, &self.graph[node].shape);
        if casting == Casting::SameKind && !from.casts_same_kind_to(dtype) {
            let name = self.name(slot);
            bail!(Type, "cannot write {from} to `{name}` of {dtype} without an explicit cast");
        }
        // As in NumPy, an assignment drops leading axes of extent 1.
        let extra = if casting == Casting::Free { shape.len().saturating_sub(rank) } else { 0 };
        let map =
            IndexMap::without(shape, mask_of((0..extra).take_while(|&axis| shape[axis] == 1)));
        let node = self.view(node, map);
        self.graph.write(buffer, node)?;
        self.read(slot)
    }

    fn result(&mut self, term: Term, casting: Casting) -> Result<Value> {
        let (slot, value) = (self.next_result, self.unlabelled(term)?);
        self.next_result += 1;
        let (mut made_by, steps) = (&self.definition.steps[term.0], &self.definition.steps);
        if let Step::Conform(inner, _) = made_by {
            made_by = &steps[inner.0];
        }
        let row_major = matches!(made_by, Step::Arrange(..) | Step::Product(..));
        let broadcasts = match made_by {
            Step::Arrange(..) => false,
            Step::Product(..) | Step::Reduce(..) | Step::Along(..) => casting == Casting::Free,
            _ => true,
        };
        match &self.slots[slot] {
            Slot::Operand(_) => Ok(value),
            Slot::Given(out) if !broadcasts && out.shape() != self.shape(value) => {
                let (out, result) = (Tuple(out.shape()), Tuple(self.shape(value)));
                bail!(Value, "`out` has shape {out}, but the result has shape {result}")
            }
            Slot::New(None) => {
                let node = self.node(value)?;
                let (dtype, shape) = (self.graph[node].dtype, self.graph[node].shape.clone());
                let placement =
                    if row_major { Placement::RowMajor } else { Placement::LikeOperands };
                let buffer = self.graph.add_buffer("result", dtype, &shape, placement);
                self.buffers.push(slot);
                self.graph.write(buffer, node).map(|()| value)
            }
            _ => self.write(slot, value, casting),
        }
    }

    /// Adds the operands that a failed step depends on, and its place in the text.
    #[cold]
    fn describe(&self, error: Error, at: usize) -> Error {
        let Definition { steps, source, .. } = self.definition;
        let (mut needed, mut slots) = (vec![false; at + 1], Vec::new());
        needed[at] = true;
        for (term, step) in steps[..=at].iter().enumerate().rev() {
            if needed[term] {
                step.args().into_iter().for_each(|Term(arg)| needed[arg] = true);
                slots.extend(if let Step::Operand(slot) = step { Some(*slot) } else { None });
            }
        }
        slots.sort_unstable();
        slots.dedup();
        let operands = slots.iter().filter_map(|&slot| {
            let layout = self.slots[slot].layout()?;
            Some(format!("`{}` is {} {}", self.name(slot), layout.dtype(), Tuple(layout.shape())))
        });
        let operands: Vec<_> = operands.collect();
        let error = match operands.len() {
            1..=DESCRIBED_OPERANDS => {
                Error::new(error.kind(), format!("{error}; {}", operands.join(", ")))
            }
            _ => error,
        };
        match source.offsets.get(at) {
            Some(&offset) => crate::text::point_at(&source.text, offset, &error),
            None => error,
        }
    }
}
