//! The kinds of pass.

use super::copy::Copy;
use super::pass::Pass;
use super::product::Product;
use super::schedule::Schedule;
use super::scratch;
use super::sweep::Sweep;
use crate::plan::Job;
use crate::tensor::Bits;
use crate::{Context, Engine, Result};

/// One pass over memory.
#[allow(clippy::large_enum_variant, reason = "a box would slow the smallest calls")]
pub(super) enum Step {
    Loops(Pass),
    Copy(Copy),
    Product(Box<Product>),
    Sweep(Box<Sweep>),
}

impl Step {
    pub fn new(schedule: Schedule, engine: Engine) -> Self {
        Copy::new(&schedule).map_or_else(|| Self::Loops(Pass::new(schedule, engine)), Self::Copy)
    }

    pub fn job(&self) -> &Job {
        match self {
            Self::Loops(pass) => &pass.schedule.job,
            Self::Copy(copy) => &copy.job,
            Self::Product(product) => &product.job,
            Self::Sweep(sweep) => &sweep.job,
        }
    }

    pub fn cycles(&self) -> f64 {
        match self {
            Self::Loops(pass) => pass.schedule.cycles,
            Self::Copy(copy) => copy.cycles,
            Self::Product(product) => product.cycles,
            Self::Sweep(sweep) => sweep.cycles,
        }
    }

    pub fn scratch_bytes(&self, buffers: &[*mut u8]) -> scratch::Bytes {
        match self {
            Self::Loops(pass) => [pass.scratch_bytes(), 0],
            Self::Product(product) => product.scratch_bytes(buffers),
            Self::Copy(_) | Self::Sweep(_) => [0, 0],
        }
    }

    /// # Safety
    /// As [`Pass::run`].
    #[inline]
    pub unsafe fn run(
        &self,
        buffers: &[*mut u8],
        next: &[*mut u8],
        params: &[Bits],
        context: Option<&Context>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Loops(pass) => pass.run(buffers, next, params, context),
                Self::Copy(copy) => copy.run(buffers, next, context),
                Self::Product(product) => product.run(buffers, params, context),
                Self::Sweep(sweep) => sweep.run(buffers, context),
            }
        }
    }
}
