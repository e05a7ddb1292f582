//! Lays a program out over the axes of a kernel.
//!
//! Unrolling makes *copies* of a loop's body, each at its own steps from the current addresses.
//! Equal values of different copies are shared, which is what blocks a product in registers.

mod lattice;
mod sources;
mod unroll;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::blocks::Blocks;
use super::*;
use crate::backend::cpu::interpreter::BLOCK_BYTES;
use crate::lower::{Builder, Prelude, Program, Rewrite, State, Val};
use crate::plan::{LoopId, ROOT};

/// The machine that a nest is for.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only the JIT uses it"))]
    Registers { count: usize, bytes: usize, rewrite: Rewrite },
    /// The interpreter's blocks, of at most so many lanes.
    Blocks(usize),
}

pub(crate) fn build(spec: &Spec, target: Target) -> (Nest, Prelude) {
    let program = Program::new(&spec.body);
    let scalar = program.scalars();
    let loops = 0..spec.loops.len();
    let needed: Vec<_> = loops.map(|id| program.needed(program.roots(id), &scalar)).collect();
    let mut widest =
        needed.iter().flatten().map(|&id| program.defs[id].lane.size()).max().unwrap_or(1);
    if let Target::Registers { bytes: ..64, .. } = target {
        // AVX2 moves narrow lanes only within half a register.
        let sizes = spec.body.operands.iter().map(|operand| operand.dtype.size()).enumerate();
        let shuffled = sizes.filter(|&(operand, size)| size < 4 && spec.is_shuffled(operand));
        widest = shuffled.fold(widest, |widest, (_, size)| widest.max(2 * size));
    }
    loop {
        let (builder, lanes) = match target {
            Target::Registers { bytes, rewrite, .. } => {
                (Builder::with_rewrite(rewrite), bytes / widest)
            }
            Target::Blocks(lanes) => (Builder::default(), lanes.min(BLOCK_BYTES / widest)),
        };
        let layout = Unrolling {
            spec,
            program: &program,
            scalar: &scalar,
            needed: &needed,
            target,
            lanes,
            builder: &builder,
            blocks: Blocks::new(&builder),
            variables: Vec::new(),
            folds: program.folds.iter().map(|_| Accumulator::default()).collect(),
            exported: Vec::new(),
            export_numbers: FxHashMap::default(),
            vector: None,
        };
        let (body, sources, variables, exported) = layout.finish();
        let mut nest = Nest { lanes, defs: builder.finish(), sources, variables, body };
        // A rewrite or a fold's state can be wider than anything in the program.
        let found = nest.prune();
        if found <= widest {
            return (nest, Prelude::new(&program, &exported));
        }
        widest = found;
    }
}

/// Steps along axes.
type Copy = SmallVec<[(AxisId, usize); 4]>;

/// A fold, with an entry for each copy of the body around its loop.
#[derive(Default)]
struct Accumulator<'b> {
    states: Vec<State<'b>>,
    /// The first of the variables that hold each state while a loop runs.
    variables: Vec<usize>,
}

struct Unrolling<'b> {
    spec: &'b Spec,
    program: &'b Program,
    scalar: &'b [bool],
    /// For each loop, the values that its folds and stores need.
    needed: &'b [Vec<ValId>],
    target: Target,
    lanes: usize,
    builder: &'b Builder,
    blocks: Blocks<'b>,
    variables: Vec<Lane>,
    folds: Vec<Accumulator<'b>>,
    /// The program's values that the prelude computes.
    exported: Vec<ValId>,
    export_numbers: FxHashMap<ValId, usize>,
    /// The open vector axis.
    vector: Option<AxisId>,
}

fn repeat(copies: &[Copy], axis: AxisId, count: usize, step: usize) -> Vec<Copy> {
    let at =
        |copy: &Copy, index: usize| copy.iter().copied().chain([(axis, index * step)]).collect();
    copies.iter().flat_map(|copy| (0..count).map(move |index| at(copy, index))).collect()
}

impl<'b> Unrolling<'b> {
    fn finish(mut self) -> (Vec<Stmt>, Vec<Source>, Vec<Lane>, Vec<ValId>) {
        self.enter(ROOT, &[Copy::new()]);
        (self.blocks.close(), self.blocks.into_sources(), self.variables, self.exported)
    }

    fn folds_of(&self, id: LoopId) -> Vec<usize> {
        (0..self.folds.len()).filter(|&fold| self.program.folds[fold].within == id).collect()
    }

    fn walked_axes(&self, id: LoopId) -> Vec<AxisId> {
        let walked = |&axis: &AxisId| !matches!(self.spec.axes[axis].kind, AxisKind::Unrolled(_));
        self.spec.loops[id].iter().copied().filter(walked).collect()
    }

    /// One of the job's loops, from the start of its folds to their merge across lanes.
    fn enter(&mut self, id: LoopId, copies: &[Copy]) {
        let axes = self.walked_axes(id);
        for fold in self.folds_of(id) {
            let step = &self.program.folds[fold];
            let identity = step.reducer.identity(self.builder, &step.lanes);
            let states = vec![identity; copies.len()];
            self.folds[fold] = Accumulator { states, variables: Vec::new() };
            for _ in copies.iter().filter(|_| !axes.is_empty()) {
                self.folds[fold].variables.push(self.variables.len());
                self.variables.extend(step.lanes.iter().copied());
            }
            self.set_variables(fold);
        }
        self.walk(id, &axes, copies, false);
        for fold in self.folds_of(id) {
            self.get_variables(fold);
            if axes.first().is_some_and(|&axis| self.spec.axes[axis].kind == AxisKind::Vector) {
                self.merge_lanes(fold);
            }
        }
    }

    fn set_variables(&mut self, fold: usize) {
        let Accumulator { states, variables } = &self.folds[fold];
        for (state, &first) in states.iter().zip(variables) {
            for (part, variable) in state.iter().zip(first..) {
                self.blocks.push(Stmt::Set(variable, part.id));
            }
        }
    }

    fn get_variables(&mut self, fold: usize) {
        let Accumulator { states, variables } = &mut self.folds[fold];
        for (state, &first) in states.iter_mut().zip(&*variables) {
            for (part, variable) in state.iter_mut().zip(first..) {
                *part = self.blocks.source(part.lane, Source::Variable(variable), |_| true);
            }
        }
    }

    #[inline(never)]
    fn merge_lanes(&mut self, fold: usize) {
        let reducer = self.program.folds[fold].reducer;
        for state in &mut self.folds[fold].states {
            let mut shuffled = |shuffle: Shuffle, state: &State<'b>| -> State<'b> {
                state.iter().map(|&part| self.blocks.shuffle(shuffle.clone(), &[part])).collect()
            };
            let (reducer, mut merged) = reducer.for_tree(state);
            for level in (0..self.lanes.ilog2()).rev() {
                merged = reducer.merge(&merged, &shuffled(Shuffle::Down(1 << level), &merged));
            }
            let zeros = state[merged.len()..].iter().map(|part| part.like(0.0));
            *state = shuffled(Shuffle::First, &merged).into_iter().chain(zeros).collect();
        }
    }

    fn walk(&mut self, id: LoopId, axes: &[AxisId], copies: &[Copy], partial: bool) {
        let Some((&axis, inner)) = axes.split_last() else { return self.body(id, copies, partial) };
        let vector = self.spec.axes[axis].kind == AxisKind::Vector;
        let step = if vector { self.lanes } else { 1 };
        let unroll = match self.spec.axes[axis].kind {
            AxisKind::Serial(count @ 2..) => count,
            _ if inner.is_empty() => self.unroll(id, vector, copies.len()),
            _ => 1,
        };
        let aligned = (0..self.spec.traffic.len()).find(|&operand| {
            self.spec.traffic[operand].is_aligned()
                && self.moves(operand, axis)
                && !self.spec.is_shuffled(operand)
        });
        let mut paces = Vec::new();
        if let Target::Registers { .. } = self.target {
            paces.extend(
                aligned.filter(|_| vector && id == self.spec.body.store_loop).map(Pace::Align),
            );
        }
        // The interpreter's steps cover only their own lanes, so a partial one is like any other.
        let masks = matches!(self.target, Target::Registers { .. });
        paces.extend((unroll > 1).then_some(Pace::Whole(unroll * step)));
        paces.extend((vector && masks).then_some(Pace::Whole(step)));
        paces.push(if vector { Pace::Rest } else { Pace::Whole(1) });
        let around = self.vector;
        self.vector = around.or(vector.then_some(axis));
        let phase = |pace| {
            self.blocks.open(axis);
            match pace {
                Pace::Whole(count) => {
                    self.walk(id, inner, &repeat(copies, axis, count / step, step), false)
                }
                _ => self.walk(id, inner, copies, masks),
            }
            Phase { pace, body: self.blocks.close() }
        };
        let phases = paces.into_iter().map(phase).collect();
        self.vector = around;
        self.blocks.push(Stmt::Walk(axis, phases));
    }

    fn body(&mut self, id: LoopId, copies: &[Copy], partial: bool) {
        let spec = self.spec;
        let mut copies = copies.to_vec();
        for &axis in spec.loops[id].iter().rev() {
            if let AxisKind::Unrolled(count) = spec.axes[axis].kind {
                copies = repeat(&copies, axis, count, 1);
            }
        }
        for &child in &spec.body.loops[id].children {
            self.enter(child, &copies);
        }
        self.iteration(id, copies, partial);
    }

    /// What a loop does after the loops inside it. Its frame stays out of their recursion.
    #[inline(never)]
    fn iteration(&mut self, id: LoopId, copies: Vec<Copy>, partial: bool) {
        let program = self.program;
        let folds = self.folds_of(id);
        folds.iter().for_each(|&fold| self.get_variables(fold));
        let no_batches = |&fold: &usize| vec![None; self.folds[fold].states.len()];
        let mut batches: Vec<Vec<Option<State>>> = folds.iter().map(no_batches).collect();
        let mut stores = BTreeMap::<OperandId, Vec<_>>::new();
        // Copies along the vector axis are interleaved, for the sake of latency. Others follow one
        // another, for the sake of registers.
        let interleaved = self.vector.filter(|_| matches!(self.target, Target::Registers { .. }));
        let others: Vec<Copy> = (copies.iter())
            .map(|copy| copy.iter().copied().filter(|step| Some(step.0) != interleaved).collect())
            .collect();
        let mut order: Vec<usize> = (0..copies.len()).collect();
        order.sort_by_key(|&copy| &others[copy]);
        for group in order.chunk_by(|&a, &b| others[a] == others[b]) {
            for (&copy, values) in group.iter().zip(self.evaluate(id, &copies, group)) {
                let val = |id: ValId| self.builder.val(values[id]);
                for (&fold, batches) in folds.iter().zip(&mut batches) {
                    let (step, owner) = (&program.folds[fold], copy * batches.len() / copies.len());
                    let item: State = step.item.iter().map(|&part| val(part)).collect();
                    let (state, batch) = (&self.folds[fold].states[owner], batches[owner].take());
                    batches[owner] = Some(match step.merges {
                        true => step.reducer.merge(batch.as_ref().unwrap_or(state), &item),
                        false => step.reducer.absorb(state, batch, &item),
                    });
                }
                for store in program.stores.iter().filter(|store| store.within == id) {
                    let parts = [store.re].into_iter().chain(store.im).zip(0..);
                    stores
                        .entry(store.operand)
                        .or_default()
                        .extend(parts.map(|(id, part)| (&copies[copy], part, val(id))));
                }
            }
        }
        for (&fold, batches) in folds.iter().zip(batches) {
            self.commit(fold, batches.into_iter().flatten(), partial);
        }
        folds.iter().for_each(|&fold| self.set_variables(fold));
        // Stores come last, because an output may be an input.
        stores.iter().for_each(|(&operand, parts)| self.store(operand, parts));
    }

    fn commit(&mut self, fold: usize, batches: impl Iterator<Item = State<'b>>, partial: bool) {
        let step = &self.program.folds[fold];
        for (state, batch) in self.folds[fold].states.iter_mut().zip(batches) {
            let next = if step.merges { batch } else { step.reducer.commit(state, batch) };
            for (part, next) in state.iter_mut().zip(next) {
                *part = match partial {
                    true => self
                        .blocks
                        .source(next.lane.signed(), Source::Active, |_| true)
                        .select(next, *part),
                    false => next,
                };
            }
        }
    }

    /// For each copy in `group`, the nest's value for each of the program's that the loop needs.
    fn evaluate(&mut self, id: LoopId, copies: &[Copy], group: &[usize]) -> Vec<Vec<ValId>> {
        let mut all = vec![vec![0; self.scalar.len()]; group.len()];
        for &value in &self.needed[id] {
            let Def { lane, inst } = &self.program.defs[value];
            for (values, &copy) in all.iter_mut().zip(group) {
                values[value] = match *inst {
                    Inst::Const(bits) => self.builder.bits(*lane, bits),
                    _ if self.scalar[value] => self.export(*lane, value),
                    Inst::Input(leaf) => self.leaf(*lane, self.program.leaves[leaf], copies, copy),
                    _ => self.builder.define(*lane, inst.map_args(|arg| values[arg])),
                }
                .id;
            }
        }
        all
    }
}
