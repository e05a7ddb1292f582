//! Builds the jobs that fusion has decided on.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::draft::{Draft, Site};
use super::fusion::{Fusion, Need, Source};
use super::index::{self, Index};
use super::*;
use crate::graph::{Fold, NodeId, NodeKind};
use crate::tensor::{Affine, Bits};
use crate::{DType, Kind, Layout, Scalar};

/// The most terms that are summed without compensation. Lanes and unrolling split them further, to
/// about the 16 in a row of NumPy's pairwise sum.
const PLAIN_SUM_TERMS: usize = 64;

type Values = SmallVec<[ValueId; 2]>;

/// One job for each draft.
pub(super) fn jobs(fusion: &Fusion) -> Result<Vec<Task>> {
    let mut jobs: Vec<_> = fusion.drafts.iter().map(Assembly::new).collect();
    // The value of each need of each node.
    let mut values: Vec<Values> = Vec::new();
    for (node, needs) in fusion.needs.iter().enumerate() {
        let assemble = |need: &Need| jobs[need.job].node(fusion, node, need, &values);
        let own = needs.iter().map(assemble).collect::<Result<_>>()?;
        values.push(own);
    }
    let finish = |(id, (mut assembly, draft)): (usize, (Assembly, &Draft))| {
        if let Some(sweep) = &draft.sweep {
            return sweep.clone();
        }
        let (index, piece) =
            (index::identity(&draft.shape), index::piece(&draft.shape, &draft.origin));
        for &(node, buffer) in &draft.outputs {
            let own = fusion.find_need(node, id, &index);
            let operand = assembly.access(buffer, &fusion.layouts[buffer], &piece, true);
            let value = values[node][own.expect("a job needs its outputs")];
            assembly.job.body.stores.push(Store::Element(value, operand));
        }
        Task::Loops(assembly.finish(draft))
    };
    Ok(jobs.into_iter().zip(&fusion.drafts).enumerate().map(finish).collect())
}

/// The job that copies one buffer to another of its shape and dtype.
pub(super) fn copy(layouts: &[Layout], from: usize, to: usize) -> Task {
    let draft = Draft::new(&layouts[to].shape().into(), None);
    let (mut assembly, index) = (Assembly::new(&draft), index::identity(&draft.shape));
    let source = assembly.access(from, &layouts[from], &index, false);
    let target = assembly.access(to, &layouts[to], &index, true);
    let body = &mut assembly.job.body;
    body.values.push(Value { dtype: layouts[from].dtype(), kind: ValueKind::Load(source) });
    body.stores.push(Store::Element(0, target));
    Task::Loops(assembly.finish(&draft))
}

struct Assembly {
    job: Job,
    values: FxHashMap<Value, ValueId>,
    operands: FxHashMap<(Place, bool), OperandId>,
    /// The loop of each scope that a fold has asked for.
    loops: Vec<Option<LoopId>>,
}

impl Assembly {
    fn new(draft: &Draft) -> Self {
        let mut modes = vec![draft.output_modes().to_vec()];
        let mut body = Body::default();
        if let Some(row) = &draft.row {
            let rest = modes[ROOT].extract_if(.., |mode| !row.contains(mode)).collect();
            modes.push(rest);
            body.store_loop = 1;
        }
        let job = Job { extents: draft.extents.clone(), modes, places: Vec::new(), body };
        let (values, operands) = Default::default();
        Self { job, values, operands, loops: vec![None; draft.scopes.len()] }
    }

    fn node(
        &mut self,
        fusion: &Fusion,
        node: NodeId,
        need: &Need,
        values: &[Values],
    ) -> Result<ValueId> {
        let graph = fusion.graph;
        let mut load = |buffer: usize| {
            ValueKind::Load(self.access(buffer, &fusion.layouts[buffer], &need.index, false))
        };
        let kind = match (&need.source, &graph[node].kind) {
            (&Source::Temporary(buffer), _) | (_, &NodeKind::Load(buffer)) => load(buffer),
            (_, &NodeKind::Const(bits)) => ValueKind::Const(bits),
            (_, &NodeKind::Param(param)) => ValueKind::Param(param),
            (Source::Inline(needs, scope), kind) => {
                let arg = |at: usize| values[kind.args()[at]][needs[at]];
                match (kind, *scope) {
                    (&NodeKind::Apply(op, _), _) => {
                        ValueKind::Apply(op, (0..needs.len()).map(arg).collect())
                    }
                    (NodeKind::Cast(_), _) => ValueKind::Cast(arg(0)),
                    (&NodeKind::Reduce(fold, source, _), Some(scope)) => {
                        let modes = &fusion.drafts[need.job].scopes[scope].modes;
                        self.fold(fold, graph[source].dtype, arg(0), scope, modes)
                    }
                    (&NodeKind::Reduce(fold, ..), None) => {
                        ValueKind::Const(of_nothing(fold, graph[node].dtype)?)
                    }
                    _ => return Ok(arg(0)),
                }
            }
        };
        let values = &mut self.job.body.values;
        Ok(*self.values.entry(Value { dtype: graph[node].dtype, kind }).or_insert_with_key(
            |value| {
                values.push(value.clone());
                values.len() - 1
            },
        ))
    }

    fn fold(
        &mut self,
        fold: Fold,
        dtype: DType,
        arg: ValueId,
        scope: usize,
        modes: &[Mode],
    ) -> ValueKind {
        let id = *self.loops[scope].get_or_insert_with(|| {
            self.job.modes.push(modes.to_vec());
            self.job.modes.len() - 1
        });
        let positional = matches!(fold, Fold::ArgMin | Fold::ArgMax);
        let position = positional.then(|| {
            let (mut position, mut stride) = (Affine::default(), 1isize);
            for &mode in modes.iter().rev() {
                position.add_scaled(&Affine::variable(mode), stride);
                stride = stride.saturating_mul(self.job.extents[mode] as isize);
            }
            let about = Operand { dtype: DType::I64, swapped: false, written: false };
            self.operand(None, &position, about)
        });
        let most = if positional { i32::MAX as usize - 1024 } else { PLAIN_SUM_TERMS };
        let long = (positional || fold == Fold::Sum || dtype.kind() == Kind::Float)
            && self.job.count(modes) > most;
        ValueKind::Fold(
            Reducer { fold, dtype, long, ascending: false },
            id,
            Folded::Elements(arg, position),
        )
    }

    fn access(
        &mut self,
        buffer: usize,
        layout: &Layout,
        index: &Index,
        written: bool,
    ) -> OperandId {
        let about = Operand { dtype: layout.dtype(), swapped: layout.has_swapped_bytes(), written };
        self.operand(Some(buffer), &layout.offset(index), about)
    }

    fn operand(&mut self, buffer: Option<usize>, offset: &Affine, about: Operand) -> OperandId {
        let strides = (0..self.job.extents.len()).map(|mode| offset.step(mode)).collect();
        let place = Place { buffer, offset: offset.start, strides };
        *self.operands.entry((place, about.written)).or_insert_with_key(|(place, _)| {
            self.job.places.push(place.clone());
            self.job.body.operands.push(about);
            self.job.places.len() - 1
        })
    }

    fn finish(self, draft: &Draft) -> Job {
        let Self { mut job, loops, .. } = self;
        let body = &mut job.body;
        body.loops = vec![Loop::default(); job.modes.len()];
        let mut scopes: Vec<_> = draft.scopes.iter().zip(&loops).collect();
        scopes.sort_by_key(|(scope, _)| scope.depth);
        for (scope, id) in scopes {
            let parent = match scope.site {
                Site::Row => Some(ROOT),
                Site::Element => Some(body.store_loop),
                Site::Fold(outer) => loops[outer],
            };
            if let Some(parent) = parent {
                body.loops[parent].children.extend(id);
            }
        }
        if body.store_loop != ROOT {
            if body.loops[ROOT].children.is_empty() {
                // Every fold over the rows was stored after all, so this is a plain map.
                body.loops[ROOT] = std::mem::take(&mut body.loops[body.store_loop]);
                let rest = std::mem::take(&mut job.modes[body.store_loop]);
                job.modes[ROOT].extend(rest);
                body.store_loop = ROOT;
            } else {
                body.loops[ROOT].children.push(body.store_loop);
            }
        }
        modes::simplify(&mut job);
        job
    }
}

/// The result of a fold over no elements.
fn of_nothing(fold: Fold, dtype: DType) -> Result<Bits> {
    Scalar::Bool(matches!(fold, Fold::Prod | Fold::Min)).to_bits(dtype)
}
