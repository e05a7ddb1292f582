//! Decides what is fused and what is stored.
//!
//! It walks from the outputs to the inputs. On reaching a node it knows every index at which a job
//! needs it, and either passes those needs on to the arguments or gives the node a job of its own.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Limits;
use super::draft::{Draft, DraftId, ScopeId, Site};
use super::index::{self, Index};
use super::order::Orders;
use super::stored::{Home, Storage};
use crate::graph::{Graph, NodeId, NodeKind};
use crate::tensor::{Affine, Shape};
use crate::{Layout, Result};

/// So many needs of a node are searched faster than they are hashed.
const FEW_NEEDS: usize = 4;
/// Bounds the search for whether one job waits for another; past it the answer is yes.
const PROBED_JOBS: usize = 256;

/// One index at which a job needs a node.
pub(super) struct Need {
    pub job: DraftId,
    pub index: Index,
    /// The index runs past its axis, below a pushed reshape, so no temporary can serve it.
    overruns: bool,
    pub source: Source,
}

pub(super) enum Source {
    Temporary(usize),
    /// Computed in place, from these needs of its arguments. A fold also has its loop.
    Inline(SmallVec<[usize; 3]>, Option<ScopeId>),
}

pub(super) struct Fusion<'a> {
    pub graph: &'a Graph,
    /// The graph's buffers, then the temporaries.
    pub layouts: Vec<Layout>,
    pub drafts: Vec<Draft>,
    pub needs: Vec<SmallVec<[Need; 1]>>,
    /// The position of each need after the first few of its node.
    later_needs: FxHashMap<(NodeId, DraftId, Index), usize>,
    /// The job for the outputs of each shape.
    output_jobs: FxHashMap<Shape, DraftId>,
    /// The memory that each [stored](NodeKind::is_stored) node is to end up in.
    pub homes: Vec<Vec<Home>>,
    pub orders: &'a Orders,
    pub limits: &'a Limits,
    /// The most elements in a buffer of the caller's.
    pub largest: usize,
    /// The instructions of each node with everything under it, down to loads and folds.
    pub costs: Vec<usize>,
    /// How many reductions deep each node is.
    pub depths: Vec<usize>,
    /// The nodes that a reshape above them needs stored row-major.
    reshaped: Vec<bool>,
}

impl<'a> Fusion<'a> {
    pub fn new(
        graph: &'a Graph,
        layouts: Vec<Layout>,
        orders: &'a Orders,
        limits: &'a Limits,
    ) -> Self {
        let (mut costs, mut depths) = (Vec::new(), Vec::new());
        for node in graph.nodes() {
            let args = || node.kind.args().iter();
            let below = args().fold(0usize, |sum, &arg| sum.saturating_add(costs[arg]));
            let depth = args().map(|&arg| depths[arg]).max().unwrap_or(0);
            let (cost, depth) = match node.kind {
                NodeKind::Reduce(..) => (0, depth + 1),
                _ if node.kind.is_stored() => (0, 0),
                // Work on scalars alone runs before the loop.
                _ if node.shape.is_empty() => (0, depth),
                NodeKind::Apply(op, _) => (below.saturating_add(op.cost()), depth),
                _ => (below, depth),
            };
            costs.push(cost);
            depths.push(depth);
        }
        let sizes = graph.buffers().iter().map(|buffer| buffer.shape.iter().product());
        Self {
            graph,
            layouts,
            drafts: Vec::new(),
            needs: graph.nodes().iter().map(|_| SmallVec::new()).collect(),
            later_needs: FxHashMap::default(),
            output_jobs: FxHashMap::default(),
            homes: vec![Vec::new(); costs.len()],
            orders,
            limits,
            largest: sizes.max().unwrap_or(0),
            reshaped: vec![false; costs.len()],
            costs,
            depths,
        }
    }

    /// Adds an output of the graph. Those of one shape share a job.
    pub fn add_output(&mut self, node: NodeId, buffer: usize) {
        if let Some(stored) = self.stored_node(node, buffer) {
            return self.homes[stored].push(Home::whole(buffer, Vec::new()));
        }
        let shape = &self.graph[node].shape;
        let job = self.add_store(self.output_jobs.get(shape).copied(), node, buffer);
        self.output_jobs.insert(shape.clone(), job);
    }

    pub(super) fn add_store(
        &mut self,
        job: Option<DraftId>,
        node: NodeId,
        buffer: usize,
    ) -> DraftId {
        let shape = &self.graph[node].shape;
        let job = job.unwrap_or_else(|| {
            let distance = |&axis: &usize| self.layouts[buffer].byte_strides()[axis].unsigned_abs();
            let fastest = (0..shape.len()).filter(|&axis| shape[axis] > 1).min_by_key(distance);
            self.drafts.push(Draft::new(shape, fastest));
            self.drafts.len() - 1
        });
        self.drafts[job].outputs.push((node, buffer));
        self.need(node, job, index::identity(shape), false);
        job
    }

    /// The position among the needs of `node` of the one with this job and index.
    pub fn find_need(&self, node: NodeId, job: DraftId, index: &Index) -> Option<usize> {
        let needs = &self.needs[node];
        match needs.iter().take(FEW_NEEDS).position(|it| it.job == job && it.index == *index) {
            None if needs.len() > FEW_NEEDS => {
                self.later_needs.get(&(node, job, index.clone())).copied()
            }
            found => found,
        }
    }

    fn need(&mut self, node: NodeId, job: DraftId, index: Index, overruns: bool) -> usize {
        let at = self.find_need(node, job, &index).unwrap_or_else(|| {
            let (at, source) = (self.needs[node].len(), Source::Inline(SmallVec::new(), None));
            if at >= FEW_NEEDS {
                self.later_needs.insert((node, job, index.clone()), at);
            }
            self.needs[node].push(Need { job, index, overruns, source });
            at
        });
        self.needs[node][at].overruns |= overruns;
        at
    }

    pub fn decide(&mut self) -> Result<()> {
        for node in (0..self.graph.nodes().len()).rev() {
            if self.needs[node].is_empty() && self.homes[node].is_empty() {
                continue;
            }
            if self.graph[node].kind.is_stored() {
                self.place_stored(node)?;
                continue;
            }
            let inline = !self.reshaped[node]
                && match self.graph[node].kind {
                    NodeKind::Reduce(..) => self.place_folds(node),
                    NodeKind::Apply(..) | NodeKind::Cast(_) => self.is_cheap_to_repeat(node),
                    _ => true,
                };
            if !inline {
                self.store(node)?;
            }
            self.pass_needs_down(node);
        }
        Ok(())
    }

    /// Serves the needs of `node` from a new temporary, if any can be.
    pub(super) fn add_temporary(
        &mut self,
        node: NodeId,
        (dtype, swapped): Storage,
    ) -> Result<Option<Home>> {
        let (shape, buffer) = (&self.graph[node].shape, self.layouts.len());
        let mut readers = Vec::new();
        for need in self.needs[node].iter_mut().filter(|need| !need.overruns) {
            need.source = Source::Temporary(buffer);
            readers.push(need.job);
        }
        if readers.is_empty() {
            return Ok(None);
        }
        let layout = match self.reshaped[node] {
            true => Layout::contiguous(dtype, shape)?,
            false => Layout::dense(dtype, shape, self.orders.of(node))?,
        };
        self.layouts.push(layout.with_swapped_bytes(swapped));
        Ok(Some(Home::whole(buffer, readers)))
    }

    /// Gives `node` a temporary, and a job that fills it.
    fn store(&mut self, node: NodeId) -> Result<()> {
        let (dtype, shape) = (self.graph[node].dtype.arithmetic(), &self.graph[node].shape);
        let Some(Home { buffer, readers, .. }) = self.add_temporary(node, (dtype, false))? else {
            return Ok(());
        };
        let request = self.request(node);
        let is_product = request.as_ref().is_some_and(|request| request.is_product);
        let host = self.host(node, &readers).filter(|_| !is_product).filter(|&job| {
            let scope = |request| self.drafts[job].scope(Site::Element, request, self.limits);
            request.as_ref().map(scope) != Some(None)
        });
        let job = self.add_store(host, node, buffer);
        let draft = &mut self.drafts[job];
        draft.readers.extend(readers);
        let scope = request.and_then(|request| draft.scope(Site::Element, &request, self.limits));
        let own = self.need(node, job, index::identity(shape), false);
        self.needs[node][own].source = Source::Inline(SmallVec::new(), scope);
        Ok(())
    }

    /// A job whose pass the folds under `node` could share: of its shape, and not waiting for it.
    fn host(&self, node: NodeId, readers: &[DraftId]) -> Option<DraftId> {
        let recent = (0..self.drafts.len()).rev().take(8);
        recent.filter(|_| self.depths[node] > 0).find(|&job| {
            let Draft { shape, outputs, origin, sweep, .. } = &self.drafts[job];
            *shape == self.graph[node].shape
                && origin.is_empty()
                && sweep.is_none()
                && self.depths[outputs[0].0] == self.depths[node]
                && outputs[0].1 >= self.graph.buffers().len()
                && !self.leads_to(readers, job)
        })
    }

    fn leads_to(&self, from: &[DraftId], job: DraftId) -> bool {
        let (mut pending, mut seen) = (vec![from], FxHashSet::default());
        while let Some(readers) = pending.pop() {
            for &next in readers {
                if next == job || seen.len() > PROBED_JOBS {
                    return true;
                }
                pending.extend(seen.insert(next).then_some(&self.drafts[next].readers[..]));
            }
        }
        false
    }

    fn pass_needs_down(&mut self, node: NodeId) {
        let graph = self.graph;
        let merged = index::merged_axes(graph, node);
        for at in 0..self.needs[node].len() {
            let Need { job, overruns, source: Source::Inline(_, scope), .. } = self.needs[node][at]
            else {
                continue;
            };
            let mut args = SmallVec::new();
            for &arg in graph[node].kind.args().iter().filter(|&&a| !graph[a].shape.contains(&0)) {
                let mut index = index::of_argument(graph, node, arg, &self.needs[node][at].index);
                if let Some(scope) = scope {
                    let extents = graph[arg].shape.iter().zip(&graph[node].shape);
                    let folded = index.iter_mut().zip(extents).filter(|(_, (from, to))| from != to);
                    for ((position, _), &mode) in folded.zip(&self.drafts[job].scopes[scope].modes)
                    {
                        *position = Affine::variable(mode);
                    }
                }
                let pushed = !merged.is_empty()
                    && index::merges_in_place(graph, &self.layouts, arg, &merged);
                self.reshaped[arg] |= !merged.is_empty() && !pushed;
                args.push(self.need(arg, job, index, overruns || pushed));
            }
            self.needs[node][at].source = Source::Inline(args, scope);
        }
    }
}
