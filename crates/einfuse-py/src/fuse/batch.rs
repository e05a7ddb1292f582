//! Runs pending nodes as one program, after choosing which of them to store.

use std::rc::Rc;

use einfuse::{Builder, Program, Term};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::{SmallVec, smallvec};

use super::array::{Array, Span, overlap};
use super::node::{Input, Node, State, Walk};
use super::trace::Trace;
use crate::Object;
use crate::cache::Cache;
use crate::call::{self, Action, Objects};
use crate::error::{OrRaise, raise};

pub type Nodes = SmallVec<[Rc<Node>; 4]>;

/// A program, and those whose ids are in its key. Held here, they keep the ids to themselves.
type Built = (Program, Vec<Program>);

/// In a key, where a node's position or a program's id would be.
const OPERAND: usize = usize::MAX;

pub struct Batch<'a, 'py> {
    py: Python<'py>,
    trace: &'a Trace,
    stored: Nodes,
    walk: Walk,
}

impl<'a, 'py> Batch<'a, 'py> {
    pub fn new(py: Python<'py>, trace: &'a Trace) -> Self {
        Self { py, trace, stored: Nodes::new(), walk: Walk::default() }
    }

    /// Stores every awaited value, which leaves nothing to choose.
    pub fn store_all(&mut self, awaited: Nodes) {
        self.stored = awaited;
        self.walk.restart(&self.stored);
    }

    /// Stores `nodes`, the readers of `overwritten`, and the values on the way that are worth it.
    pub fn choose(&mut self, nodes: &[Rc<Node>], overwritten: &[Span]) {
        nodes.iter().filter(|node| node.is_pending()).for_each(|node| self.store(node));
        let (mut overwritten, mut checked) = (overwritten.to_vec(), 0);
        // Storing a value may overwrite an older one, whose readers must then be stored too.
        loop {
            if !overwritten.is_empty() {
                self.store_readers(&std::mem::take(&mut overwritten));
            }
            self.walk.restart(&self.stored);
            self.store_costly();
            let homes = self.stored[checked..].iter().filter_map(Node::awaiting);
            overwritten.extend(homes.filter_map(|home| home.filled_span(self.py)));
            checked = self.stored.len();
            if overwritten.is_empty() {
                return;
            }
        }
    }

    fn store(&mut self, node: &Rc<Node>) {
        if !self.stored.iter().any(|stored| Rc::ptr_eq(stored, node)) {
            self.stored.push(node.clone());
        }
    }

    fn store_readers(&mut self, spans: &[Span]) {
        let awaited = self.trace.awaited();
        let mut reads = SmallVec::<[bool; 32]>::new();
        self.walk.restart(&awaited);
        for node in &self.walk.0 {
            reads.push(match &*node.state.borrow() {
                State::Ready(array, _) => spans.iter().any(|span| overlap(span, &array.span())),
                State::Pending(pending) => pending.nodes().any(|input| reads[input.position()]),
            });
        }
        awaited.iter().filter(|node| reads[node.position()]).for_each(|node| self.store(node));
    }

    /// A value that may be needed again is recomputed then, unless it comes from a reduction and is
    /// no larger than the operands, or this is already the second time.
    fn store_costly(&mut self) {
        let nodes = &self.walk.0;
        let (mut uses, mut largest): (SmallVec<[usize; 32]>, _) = (smallvec![1; nodes.len()], 0);
        let mut has_new_use: SmallVec<[bool; 32]> = smallvec![false; nodes.len()];
        for node in nodes {
            match &*node.state.borrow() {
                State::Ready(..) => largest = node.layout.len().max(largest),
                State::Pending(pending) => {
                    for input in pending.nodes() {
                        uses[input.position()] += 1;
                        has_new_use[input.position()] |= !pending.was_computed;
                    }
                }
            }
        }
        // For each node: whether getting it again repeats a reduction, and repeats a repeat.
        let mut costs = SmallVec::<[(bool, bool); 32]>::new();
        for (node, &uses) in nodes.iter().zip(&uses) {
            let State::Pending(pending) = &*node.state.borrow() else {
                costs.push((false, false));
                continue;
            };
            let below = || pending.nodes().map(|input| costs[input.position()]);
            let reduces = below().any(|cost| cost.0) || pending.program.reduces();
            let repeats = below().any(|cost| cost.1)
                || (pending.was_computed && has_new_use[node.position()]);
            let is_held = Rc::strong_count(node) > uses && !pending.is_view;
            let mut is_stored = self.stored.iter().any(|stored| Rc::ptr_eq(stored, node));
            if !is_stored && is_held && (repeats || reduces && node.layout.len() <= largest) {
                self.stored.push(node.clone());
                is_stored = true;
            }
            costs.push((reduces && !is_stored, repeats && !is_stored));
        }
    }

    /// With a `target`, the first node goes there and stays pending.
    pub fn run(&self, target: Option<&Object<'py>>) -> PyResult<()> {
        let Self { py, trace, stored, .. } = self;
        if stored.is_empty() {
            return Ok(());
        }
        let (mut operands, mut outs) = (Objects::new(), Objects::new());
        let (program, _) = &*self.program(&mut operands)?;
        let kept = &stored[usize::from(target.is_some())..];
        target.into_iter().for_each(|target| outs.push(target.clone()));
        for node in kept {
            outs.push(match node.awaiting() {
                Some(home) => home.memory(*py)?.clone(),
                None => node.library.allocate(*py, &node.layout)?,
            });
        }
        let out = match &outs[..] {
            [only] => only.clone(),
            several => PyTuple::new(*py, several)?.into_any(),
        };
        if trace.explains {
            trace.note(&call::perform(*py, Action::Explain, program, &operands, Some(&out))?)?;
        }
        call::run(*py, program, &operands, Some(&out))?;
        trace.has_fused.set(true);

        for node in &self.walk.0 {
            if let State::Pending(pending) = &mut *node.state.borrow_mut() {
                pending.was_computed = true;
            }
        }
        for (node, out) in kept.iter().zip(&outs[outs.len() - kept.len()..]) {
            node.state.replace(State::Ready(Array::expect(out)?, None));
            node.home.borrow().upgrade().inspect(|home| home.fill(node));
        }
        trace.awaited();
        Ok(())
    }

    /// The program, found by the structure of the graph alone. This also lists its operands.
    fn program(&self, operands: &mut Objects<'py>) -> PyResult<Rc<Built>> {
        static PROGRAMS: Cache<Vec<usize>, Built> = Cache::new();
        let mut key = SmallVec::<[usize; 64]>::new();
        key.push(self.walk.0.len());
        for node in &self.walk.0 {
            match &*node.state.borrow() {
                State::Ready(array, Some(known)) if array.fingerprint() != *known => raise!(
                    PyRuntimeError,
                    "an argument of a fused function was written through another name while a \
                     value computed from it was pending: write through the argument itself"
                ),
                State::Ready(array, _) => {
                    key.push(OPERAND);
                    operands.push(array.object.bind(self.py).clone());
                }
                State::Pending(pending) => {
                    key.push(pending.program.id());
                    key.push(pending.result);
                    for input in &pending.inputs {
                        key.push(input.node().map_or(OPERAND, |node| node.position()));
                        if let Input::Number(number) = input {
                            operands.push(number.bind(self.py).clone());
                        }
                    }
                }
            }
        }
        self.stored.iter().for_each(|node| key.push(node.position()));
        PROGRAMS.get(self.py, &key[..], || self.build().or_raise())
    }

    #[cold]
    fn build(&self) -> einfuse::Result<Built> {
        let (mut builder, mut parts, mut terms) = (Builder::new(), Vec::new(), Vec::<Term>::new());
        let mut names = (0..).map(|position| format!("x{position}"));
        let mut operand =
            |builder: &mut Builder| builder.operand(&names.next().unwrap_or_default());
        for node in &self.walk.0 {
            let State::Pending(pending) = &*node.state.borrow() else {
                terms.push(operand(&mut builder));
                continue;
            };
            let args = pending.inputs.iter().map(|input| match input {
                Input::Node(node) => terms[node.position()],
                Input::Number(_) => operand(&mut builder),
            });
            let args: Vec<_> = args.collect();
            terms.push(builder.inline(&pending.program, &args)?[pending.result]);
            parts.push(Program::clone(&pending.program));
        }
        self.stored.iter().for_each(|node| builder.result(terms[node.position()]));
        Ok((builder.build()?, parts))
    }
}
