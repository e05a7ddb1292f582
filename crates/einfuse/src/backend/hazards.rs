//! Finds the calls in which a write could reach memory that is still to be read.

use crate::Layout;
use crate::graph::Graph;
use crate::plan::{Job, Place};
use crate::tensor::overlap::Suspects;

/// How one job walks a buffer.
#[derive(Clone)]
struct Access {
    job: usize,
    /// With the size of an element. `None` if the job has several walks.
    walk: Option<(Place, usize)>,
}

#[derive(Clone, Default)]
struct Uses {
    first_write: Option<Access>,
    last_write: Option<usize>,
    last_read: Option<Access>,
}

/// What tells whether an overlap of the caller's buffers matters.
pub(super) struct Hazards {
    uses: Vec<Uses>,
    suspects: Suspects,
    /// Whether some buffer is a hazard to itself, as in `x += x.T`.
    always: bool,
}

impl Hazards {
    pub fn new<'a>(graph: &Graph, layouts: &[Layout], jobs: impl Iterator<Item = &'a Job>) -> Self {
        let mut uses = vec![Uses::default(); graph.buffers().len()];
        for (at, job) in jobs.enumerate() {
            for (place, operand) in job.places.iter().zip(&job.body.operands) {
                let Some(buffer) = place.buffer.filter(|&it| graph.is_given(it)) else { continue };
                let Uses { first_write, last_write, last_read } = &mut uses[buffer];
                let walk = Some((place.clone(), operand.dtype.size()));
                if operand.written {
                    *last_write = Some(at);
                }
                match if operand.written { first_write } else { last_read } {
                    Some(known) if known.job == at => _ = known.walk.take_if(|it| it.0 != *place),
                    Some(_) if operand.written => {}
                    access => *access = Some(Access { job: at, walk }),
                }
            }
        }
        let span = |uses: &Uses| {
            let last = uses.last_write.max(uses.last_read.as_ref().map(|read| read.job));
            Some((uses.first_write.as_ref().map(|write| write.job), last?))
        };
        let all = uses.iter().zip(layouts).map(|(uses, layout)| Some((layout, span(uses)?)));
        // The jobs that write one buffer each have their own piece of it.
        let always = uses.iter().any(|uses| uses.spoils_reads(uses, 0));
        Self { suspects: Suspects::new(all), uses, always }
    }

    #[inline]
    pub fn arise(&self, pointers: &[*mut u8], layouts: &[Layout]) -> bool {
        let matters = |written: usize, other: usize| {
            let distance = pointers[written].addr().wrapping_sub(pointers[other].addr()) as isize;
            let (written, other) = (&self.uses[written], &self.uses[other]);
            written.first_write.as_ref().is_some_and(|write| other.last_write >= Some(write.job))
                || written.spoils_reads(other, distance)
        };
        self.always || self.suspects.collide(pointers, |buffer| &layouts[buffer], matters)
    }
}

impl Uses {
    /// Whether its writes come too soon for the reads of a buffer that lies `distance` before it.
    /// An update in place does not: there one job reads each element just before it writes it.
    fn spoils_reads(&self, other: &Self, distance: isize) -> bool {
        let (Some(write), Some(read)) = (&self.first_write, &other.last_read) else { return false };
        let in_place = write.walk.as_ref().zip(read.walk.as_ref()).is_some_and(|(to, from)| {
            (&to.0.strides, to.1) == (&from.0.strides, from.1)
                && from.0.offset - to.0.offset == distance
        });
        write.job < read.job || (write.job == read.job && !in_place)
    }
}
