//! Runs graphs.

#[cfg(test)]
mod cases;
mod context;
mod cpu;
pub(crate) mod cuda;
mod explain;
mod hazards;
pub(crate) mod reference;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

pub use context::{Context, Engine};
pub use cuda::driver::{Event, Stream, add_cuda_library_folder};

use self::cpu::Passes;
use self::cuda::driver::Variants;
use crate::graph::Graph;
use crate::tensor::Bits;
use crate::{Layout, Result, plan};

/// A graph, planned for the layouts of its buffers.
pub(crate) struct Executable {
    graph: Graph,
    layouts: Vec<Layout>,
    /// For each vectorised CPU engine: the usual passes, and those for operands that overlap.
    passes: [[OnceLock<Box<Passes>>; 2]; 3],
    on_devices: Variants,
}

impl Executable {
    /// `given` has the layouts of the buffers that the caller owns, in their order. An output that
    /// overlaps itself is an error.
    pub fn new(graph: Graph, given: &[Layout]) -> Result<Self> {
        let layouts = plan::place_buffers(&graph, given)?;
        Ok(Self { graph, layouts, passes: Default::default(), on_devices: Variants::default() })
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The layout of every buffer. Those of new results are dense, with positive strides.
    pub fn layouts(&self) -> &[Layout] {
        &self.layouts
    }

    #[inline]
    fn passes(&self, engine: Engine, buffered: bool) -> Result<&Passes> {
        let slot = &self.passes[engine as usize][usize::from(buffered)];
        if let Some(passes) = slot.get() {
            return Ok(passes);
        }
        // Built outside the lock, which a fork could leave held for ever.
        let passes = Box::new(Passes::new(&self.graph, &self.layouts, engine, buffered)?);
        Ok(slot.get_or_init(|| passes))
    }

    #[inline(always)]
    fn passes_for(&self, pointers: &[*mut u8], engine: Engine) -> Result<&Passes> {
        let usual = self.passes(engine, false)?;
        match usual.hazards.arise(pointers, &self.layouts) {
            true => self.passes(engine, true),
            false => Ok(usual),
        }
    }

    /// Whether a run is over within a few microseconds, on the calling thread.
    pub fn is_brief(&self) -> bool {
        self.passes(Engine::Fastest, false).is_ok_and(Passes::is_brief)
    }

    /// The passes, loop order, tiles, threads, back end and bytes moved.
    pub fn explain(&self, context: &Context) -> String {
        if context.engine == Engine::Reference {
            return "the reference back end: scalar loops, with nothing fused".into();
        }
        let text = if context.stream.is_some() || context.engine == Engine::Cuda {
            let aligned = vec![cuda::alignment(0); self.layouts.len()];
            let passes = cuda::Passes::new(&self.graph, &self.layouts, &aligned, false);
            passes.map(|passes| passes.explain(&self.graph))
        } else {
            self.passes(context.engine, false).map(|passes| passes.explain(&self.graph, context))
        };
        text.unwrap_or_else(|error| format!("cannot run: {error}"))
    }

    /// Runs as if every buffer were read before any is written.
    ///
    /// # Safety
    /// `pointers` has the first element of each buffer, valid for its layout, and writable and
    /// otherwise unused if the graph writes it. `params` come from the graph's scalar tape.
    /// The memory is on the device of the context's stream, and its engine can reach that.
    #[inline]
    pub unsafe fn run(
        &self,
        pointers: &[*mut u8],
        params: &[Bits],
        context: &Context,
    ) -> Result<()> {
        if let Some(stream) = context.stream {
            let planned = (&self.graph, &self.layouts[..]);
            // SAFETY: the caller's promise.
            return unsafe { self.on_devices.run(planned, pointers, params, stream, context) };
        }
        if context.engine == Engine::Reference {
            // SAFETY: the caller's promise.
            return unsafe {
                reference::run(&self.graph, &self.layouts, pointers, params, context)
            };
        }
        // SAFETY: the caller's promise, and buffered passes write only after they have read.
        unsafe { self.passes_for(pointers, context.engine)?.run(pointers, params, context) }
    }
}
