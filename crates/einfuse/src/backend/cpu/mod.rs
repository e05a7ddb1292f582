//! The CPU back end.
//!
//! A job gets a [`schedule`]. The [`walker`] then takes it a tile at a time, [`stage`]s what is not
//! contiguous, and runs a [`kernel`]: the job's [`nest`] of inner loops, compiled or interpreted.

mod call;
mod copy;
mod explain;
mod interpreter;
#[cfg(target_arch = "x86_64")]
mod jit;
mod kernel;
mod nest;
mod pass;
mod pieces;
mod poll;
mod product;
mod schedule;
mod scratch;
mod stage;
mod step;
mod sweep;
mod threads;
mod walker;

use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;

use self::copy::Copy;

use self::product::Product;
use self::step::Step;
use super::hazards::Hazards;
use crate::graph::Graph;
use crate::plan::{self, Jobs, Limits, Task};
use crate::tensor::Bits;
use crate::{Buffer, Context, Engine, Layout, Result};

/// The bytes of a cache line.
const LINE: usize = 64;

/// Rows are to stay in a core's L2 cache, or in L1 if they are strided and so share few sets.
const LIMITS: Limits = Limits {
    row_elements: 131_072.0,
    strided_row_elements: 32.0,
    rows: 8.0,
    small_elements: 65_536.0,
    loops: 32,
    nested_trips: 0.0,
    nested_length: 1_048_576.0,
    matrix_side: 8.0,
    matrix_depth: 12.0,
    matrix_terms: 400_000.0,
};

/// The passes that run a graph.
pub(super) struct Passes {
    passes: Vec<Step>,
    /// The passes that may run at once.
    groups: Vec<Range<usize>>,
    /// Each temporary's bytes, the passes that it lives for, and its buffer, earliest first.
    temporaries: Vec<((usize, RangeInclusive<usize>), usize)>,
    /// The last pass of each of those, and its position among them, earliest first.
    deaths: Vec<(usize, usize)>,
    pub hazards: Hazards,
}

impl Passes {
    pub fn new(graph: &Graph, layouts: &[Layout], engine: Engine, buffered: bool) -> Result<Self> {
        let Jobs { jobs, layouts: mut all } = Jobs::new(graph, layouts, &LIMITS, buffered)?;
        let mut passes = Vec::new();
        for task in jobs {
            let mut job = match task {
                Task::Loops(job) => match Copy::brief(job) {
                    Ok(copy) => {
                        passes.push(Step::Copy(copy));
                        continue;
                    }
                    Err(job) => job,
                },
                Task::Scan(scan) => {
                    passes.extend(sweep::scans(scan, &mut all)?.map(Box::new).map(Step::Sweep));
                    continue;
                }
                Task::Gather(gather) => {
                    passes.push(Step::Sweep(Box::new(sweep::gather(gather))));
                    continue;
                }
            };
            if let Some((fold, matrices)) = job.large_product(&LIMITS)
                && let Some((product, rest)) =
                    Product::new(job.clone(), fold, matrices, &mut all, engine)?
            {
                passes.push(Step::Product(Box::new(product)));
                let Some(rest) = rest else { continue };
                job = rest;
            }
            let schedules = schedule::schedule(job, &mut all, engine)?;
            passes.extend(schedules.into_iter().map(|schedule| Step::new(schedule, engine)));
        }
        let lives = plan::temporaries(graph, &all, passes.iter().map(Step::job));
        let mut temporaries: Vec<_> = lives.into_iter().zip(layouts.len()..).collect();
        temporaries.sort_by_key(|((_, life), _)| *life.start());
        let mut deaths: Vec<_> = temporaries.iter().map(|it| *it.0.1.end()).zip(0..).collect();
        deaths.sort_unstable();
        let hazards = Hazards::new(graph, layouts, passes.iter().map(Step::job));
        Ok(Self { groups: pieces::groups(&passes), passes, temporaries, deaths, hazards })
    }

    pub fn is_brief(&self) -> bool {
        self.passes.iter().map(Step::cycles).sum::<f64>() < threads::THREADED_CYCLES
    }

    pub fn explain(&self, graph: &Graph, context: &Context) -> String {
        let passes = self.passes.iter().map(|pass| {
            let mut out = String::new();
            pass.explain(&mut out, graph, context).expect("a string takes any text");
            out
        });
        super::explain::passes("the CPU", passes)
    }

    /// # Safety
    /// As [`Executable::run`](super::Executable::run), and [`hazards`](Self::hazards) finds none.
    #[inline]
    pub unsafe fn run(
        &self,
        pointers: &[*mut u8],
        params: &[Bits],
        context: &Context,
    ) -> Result<()> {
        match &self.passes[..] {
            // SAFETY: the caller's promise.
            [only] => unsafe { only.run(pointers, pointers, params, Some(context)) },
            // SAFETY: the caller's promise.
            _ => unsafe { self.run_several(pointers, params, context) },
        }
    }

    #[inline(never)]
    unsafe fn run_several(
        &self,
        pointers: &[*mut u8],
        params: &[Bits],
        context: &Context,
    ) -> Result<()> {
        let mut buffers = SmallVec::<[*mut u8; 16]>::from_slice(pointers);
        buffers.resize(pointers.len() + self.temporaries.len(), std::ptr::null_mut());
        scratch::reserve(scratch::most(self.passes.iter().map(|it| it.scratch_bytes(&buffers))))?;
        let mut live = SmallVec::<[Option<Buffer>; 8]>::new();
        let mut dying = self.deaths.iter().peekable();
        for (at, group) in self.groups.iter().enumerate() {
            while let Some(((bytes, _), buffer)) =
                self.temporaries.get(live.len()).filter(|((_, life), _)| *life.start() < group.end)
            {
                let memory = Buffer::new(*bytes)?;
                buffers[*buffer] = memory.as_ptr();
                live.push(Some(memory));
            }
            // SAFETY: the caller's promise, and each temporary is written before it is read.
            unsafe { pieces::run(&self.passes[group.clone()], &buffers, params, context)? };
            while let Some(&(_, dead)) = dying.next_if(|(last, _)| *last < group.end) {
                live[dead] = None;
            }
            if at % 64 == 63 {
                context.check_interrupt()?;
            }
        }
        Ok(())
    }
}
