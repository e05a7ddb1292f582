//! Turns a graph into jobs. It is pure: it sees layouts, never memory.

mod assemble;
mod divide;
mod draft;
mod fusion;
mod index;
mod job;
mod modes;
mod order;
mod product;
mod repeat;
mod stored;
mod sweep;

use std::ops::RangeInclusive;

pub(crate) use job::*;
pub(crate) use product::Matrices;
pub(crate) use sweep::{ALONG, Gather, SOURCE, Scan, TARGET};

use self::fusion::Fusion;
use self::order::Orders;
use crate::error::bail;
use crate::graph::{Graph, NodeKind, Placement};
use crate::tensor::Tuple;
use crate::tensor::overlap::may_overlap_itself;
use crate::{Layout, Result};

/// What a back end can run well as one job.
pub(crate) struct Limits {
    /// The longest contiguous row that stays in cache between the loops over it.
    pub row_elements: f64,
    /// As `row_elements`, for a row whose elements lie far apart.
    pub strided_row_elements: f64,
    /// The fewest rows that keep the device busy.
    pub rows: f64,
    /// A job of so few elements is fine in any shape.
    pub small_elements: f64,
    /// The most folds' loops in a job.
    pub loops: usize,
    /// The fewest times that a long fold must run to be nested in a loop other than the root.
    pub nested_trips: f64,
    /// The longest fold that may be nested so. Threads cannot share one.
    pub nested_length: f64,
    /// From so many rows and columns, and so long a sum, a matrix library beats a fused loop.
    pub matrix_side: f64,
    pub matrix_depth: f64,
    /// And from so many terms in each product of a batch, which hide the cost of a call.
    pub matrix_terms: f64,
}

impl Limits {
    /// Whether a job can pass several times over each of `rows` rows of `length` elements.
    fn can_revisit(&self, rows: f64, length: f64, contiguous: bool) -> bool {
        let longest = if contiguous { self.row_elements } else { self.strided_row_elements };
        rows * length <= self.small_elements || (rows >= self.rows && length <= longest)
    }
}

/// The layout of every buffer of `graph`, from those of the ones that the caller owns.
pub(crate) fn place_buffers(graph: &Graph, given: &[Layout]) -> Result<Vec<Layout>> {
    let mut given = given.iter();
    let known: Vec<Option<&Layout>> = (graph.buffers().iter())
        .map(|buffer| (buffer.placement == Placement::Given).then(|| given.next()).flatten())
        .collect();
    let orders = Orders::new(graph, |buffer| known[buffer].cloned());
    let layouts =
        graph.buffers().iter().zip(known).map(|(buffer, known)| match (known, buffer.written) {
            (Some(layout), Some(_)) if may_overlap_itself(layout) => bail!(
                Value,
                "cannot write to `{}`: its elements overlap (shape {}, byte strides {})",
                buffer.name,
                Tuple(layout.shape()),
                Tuple(layout.byte_strides())
            ),
            (Some(layout), _) => Ok(layout.clone()),
            (None, Some(node)) if buffer.placement == Placement::LikeOperands => {
                Layout::dense(buffer.dtype, &buffer.shape, orders.of(node))
            }
            (None, _) => Layout::contiguous(buffer.dtype, &buffer.shape),
        });
    layouts.collect()
}

/// A job, and what kind it is.
#[derive(Clone, Debug)]
pub(crate) enum Task {
    Loops(Job),
    Scan(Scan),
    Gather(Gather),
}

/// The jobs of a graph, in the order in which they run.
pub(crate) struct Jobs {
    pub jobs: Vec<Task>,
    /// The graph's buffers, then the temporaries.
    pub layouts: Vec<Layout>,
}

impl Jobs {
    /// If `buffered`, the caller's memory is written only after all of it has been read.
    pub fn new(graph: &Graph, layouts: &[Layout], limits: &Limits, buffered: bool) -> Result<Self> {
        let orders = Orders::new(graph, |buffer| layouts.get(buffer).cloned());
        let mut fusion = Fusion::new(graph, layouts.to_vec(), &orders, limits);
        // A gather may meet a bad index, and a call that fails writes nothing.
        let may_fail = graph.nodes().iter().any(|node| matches!(node.kind, NodeKind::Gather(_)));
        let (buffered, mut copies) = (buffered || may_fail, Vec::new());
        for (buffer, about) in graph.buffers().iter().enumerate() {
            let changed = |&node: &usize| graph[node].kind != NodeKind::Load(buffer);
            let Some(node) = about.written.filter(changed) else { continue };
            if layouts[buffer].is_empty() {
                continue;
            }
            if buffered && about.placement == Placement::Given {
                copies.push((fusion.layouts.len(), buffer));
                fusion.layouts.push(layouts[buffer].packed()?);
                fusion.add_output(node, fusion.layouts.len() - 1);
            } else {
                fusion.add_output(node, buffer);
            }
        }
        fusion.decide()?;
        let mut unordered: Vec<_> = assemble::jobs(&fusion)?.into_iter().map(Some).collect();
        let mut jobs: Vec<Task> =
            run_order(&fusion).into_iter().filter_map(|job| unordered[job].take()).collect();
        let layouts = fusion.layouts;
        jobs.extend(copies.into_iter().map(|(from, to)| assemble::copy(&layouts, from, to)));
        Ok(Self { jobs, layouts })
    }
}

/// For each of `layouts` past the graph's buffers, its bytes and the `jobs` that it must live for.
///
/// None starts later than the first job that writes the caller's memory, so that a call which runs
/// out of memory has written nothing.
pub(crate) fn temporaries<'a>(
    graph: &Graph,
    layouts: &[Layout],
    jobs: impl Iterator<Item = &'a Job>,
) -> Vec<(usize, RangeInclusive<usize>)> {
    let (mut users, mut first_write) = (vec![None; layouts.len()], None);
    for (at, job) in jobs.enumerate() {
        for (place, operand) in job.places.iter().zip(&job.body.operands) {
            let Some(buffer) = place.buffer else { continue };
            if operand.written && graph.is_given(buffer) {
                first_write.get_or_insert(at);
            }
            users[buffer].get_or_insert((first_write.unwrap_or(at), at)).1 = at;
        }
    }
    let describe = |(layout, users): (&Layout, Option<(usize, usize)>)| {
        users.map_or((0, 0..=0), |(from, to)| (layout.len() * layout.dtype().size(), from..=to))
    };
    layouts.iter().zip(users).skip(graph.buffers().len()).map(describe).collect()
}

/// Each job after those it reads from, and otherwise as late as it can, so temporaries live briefly.
fn run_order(fusion: &Fusion) -> Vec<usize> {
    let mut writers = vec![Vec::new(); fusion.drafts.len()];
    for (job, draft) in fusion.drafts.iter().enumerate() {
        draft.readers.iter().for_each(|&reader| writers[reader].push(job));
    }
    let last = (0..writers.len()).rev().filter(|&job| fusion.drafts[job].readers.is_empty());
    let mut pending: Vec<usize> = last.collect();
    let (mut order, mut done) = (Vec::new(), vec![false; writers.len()]);
    while let Some(&job) = pending.last() {
        match writers[job].pop() {
            Some(writer) if !done[writer] => pending.push(writer),
            Some(_) => {}
            None => {
                done[job] = true;
                order.extend(pending.pop());
            }
        }
    }
    order
}
