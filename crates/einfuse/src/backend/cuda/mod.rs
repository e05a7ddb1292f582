//! The CUDA back end.
//!
//! [`Passes`] describes what to run as plain data, and needs no device: a job gets a [`schedule`]
//! and from that its [`source`], or is a [`product`] for cuBLAS. The [`driver`] runs that.

pub(crate) mod driver;
mod explain;
mod product;
mod schedule;
mod source;
mod step;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use self::product::Product;
use self::schedule::Schedule;
pub(crate) use self::step::{Gemm, Kernel, Launch, Matrix, Step};
use super::hazards::Hazards;
use crate::graph::Graph;
use crate::plan::{self, ALONG, Gather, Job, Jobs, Limits, Place, ROOT, Scan, Task};
use crate::{DType, Layout, Result};

/// The bytes of the widest load or store.
const VECTOR_BYTES: usize = 16;

/// The rows in flight are to stay in the L2 cache, and be enough for a block on each
/// multiprocessor. One thread runs a nested fold alone, so its results are stored unless that takes
/// much memory.
const LIMITS: Limits = Limits {
    row_elements: 65_536.0,
    strided_row_elements: 256.0,
    rows: 128.0,
    small_elements: 65_536.0,
    loops: 32,
    nested_trips: 4_194_304.0,
    nested_length: f64::INFINITY,
    matrix_side: 8.0,
    matrix_depth: 16.0,
    matrix_terms: 0.0,
};

/// A thread scans at least so many elements, which fill whole cache lines.
const SCANNED: usize = 32;

/// The sizes at which schedules change. Tests lower them, to reach every kernel with little data.
struct Target {
    /// The threads that keep a device busy.
    threads: usize,
    /// Indices and offsets below this take 32 bits.
    narrow_reach: usize,
}

/// About what an H100 holds at once. Smaller devices take the same grids in more waves.
const TARGET: Target = Target { threads: 1 << 18, narrow_reach: 1 << 31 };

/// The alignment of a buffer's first element, as far as it matters to a plan.
pub(crate) fn alignment(address: u64) -> u8 {
    1 << (address | VECTOR_BYTES as u64).trailing_zeros()
}

/// Device memory that lives during some of the steps. It must be aligned to 16 bytes.
pub(crate) struct Temporary {
    /// Never 0.
    pub bytes: usize,
    /// The first step that uses it and the last.
    pub steps: RangeInclusive<usize>,
    /// Whether it must hold zeros when its first step starts.
    pub zeroed: bool,
}

/// The steps that run a graph, in order on one stream.
pub(crate) struct Passes {
    pub steps: Vec<Step>,
    /// A step numbers its buffers as the graph does, and after those come these.
    pub temporaries: Vec<Temporary>,
    pub(super) hazards: Hazards,
    /// What each step came from.
    origins: Vec<Origin>,
}

enum Origin {
    Kernel(Schedule),
    Product(Job, Gemm),
    Scan(Scan),
    /// Its last operand is where a thread leaves an index that is out of bounds.
    Gather(Gather),
}

impl Origin {
    fn job(&self) -> &Job {
        match self {
            Self::Kernel(Schedule { job, .. }) | Self::Product(job, _) => job,
            Self::Scan(Scan { job, .. }) | Self::Gather(Gather { job }) => job,
        }
    }

    /// The temporary that must hold zeros when the step starts.
    fn flags(&self) -> Option<usize> {
        match self {
            Self::Kernel(schedule) => schedule.flags(),
            Self::Gather(Gather { job }) => job.places.last()?.buffer,
            _ => None,
        }
    }
}

impl Passes {
    /// Serves the calls in which each buffer has the given [`alignment`]. If `buffered`, the
    /// caller's memory is written only after all of it has been read.
    pub fn new(
        graph: &Graph,
        layouts: &[Layout],
        alignments: &[u8],
        buffered: bool,
    ) -> Result<Self> {
        Self::for_target(graph, layouts, alignments, buffered, &TARGET)
    }

    fn for_target(
        graph: &Graph,
        layouts: &[Layout],
        alignments: &[u8],
        buffered: bool,
        target: &Target,
    ) -> Result<Self> {
        let Jobs { jobs, layouts: mut all } = Jobs::new(graph, layouts, &LIMITS, buffered)?;
        let mut origins = Vec::new();
        for task in jobs {
            let job = match task {
                Task::Loops(job) => job,
                Task::Scan(scan) => {
                    let part = |Scan { job, .. }: &Scan| {
                        let parts = target.threads / job.trips(ROOT);
                        (parts > 2)
                            .then(|| job.trips(ALONG).div_ceil(parts).next_multiple_of(SCANNED))
                    };
                    origins.extend(scan.divide(&part, &mut all)?.into_iter().map(Origin::Scan));
                    continue;
                }
                Task::Gather(Gather { mut job }) => {
                    let flag = Place::temporary(&job, DType::I64, &[], &mut all)?;
                    job.push_operand(flag, DType::I64, true);
                    origins.push(Origin::Gather(Gather { job }));
                    continue;
                }
            };
            let product = job
                .large_product(&LIMITS)
                .map(|(fold, matrices)| Product::new(&job, fold, matrices, &mut all, alignments));
            let mut kernels = |job| -> Result<_> {
                Ok(schedule::schedule(job, &mut all, alignments, target)?
                    .into_iter()
                    .map(Origin::Kernel))
            };
            let Some(Product { packings, gemm, job, epilogue }) = product.transpose()?.flatten()
            else {
                origins.extend(kernels(job)?);
                continue;
            };
            for packing in packings {
                origins.extend(kernels(packing)?);
            }
            origins.push(Origin::Product(job, gemm));
            origins.extend(epilogue.map(kernels).transpose()?.into_iter().flatten());
        }
        let step = |origin: &Origin| match origin {
            Origin::Kernel(schedule) => {
                source::launch(schedule, alignments, target).map(Step::Launch)
            }
            Origin::Product(_, gemm) => Ok(Step::Gemm(gemm.clone())),
            Origin::Scan(scan) => source::scan(scan, alignments, target).map(Step::Launch),
            Origin::Gather(gather) => source::gather(gather, alignments, target).map(Step::Launch),
        };
        let is_flag = |buffer| origins.iter().any(|origin| origin.flags() == Some(buffer));
        let lives = plan::temporaries(graph, &all, origins.iter().map(Origin::job));
        let temporaries = (layouts.len()..).zip(lives).map(|(buffer, (bytes, steps))| Temporary {
            bytes: bytes.max(1),
            steps,
            zeroed: is_flag(buffer),
        });
        Ok(Self {
            steps: origins.iter().map(step).collect::<Result<_>>()?,
            temporaries: temporaries.collect(),
            hazards: Hazards::new(graph, layouts, origins.iter().map(Origin::job)),
            origins,
        })
    }
}
