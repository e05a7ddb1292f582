//! Describes a pass to a person.

use std::fmt::{self, Write};

use super::Step;
use super::nest::AxisKind;
use super::pass::Pass;
use super::schedule::Schedule;
use super::stage::Method;
use crate::Context;
use crate::backend::explain::{self, product};
use crate::graph::Graph;
use crate::plan::{LoopId, Mode, OperandId, ROOT};

impl Step {
    pub fn explain(&self, out: &mut String, graph: &Graph, context: &Context) -> fmt::Result {
        let job = self.job();
        let (engine, threads) = match self {
            Self::Loops(pass) => (pass.kernel.name(), pass.threads(context)),
            Self::Copy(copy) => ("copy", copy.threads(context)),
            Self::Product(product) => ("gemm", product.threads(context)),
            Self::Sweep(sweep) => (sweep.name, sweep.threads(context)),
        };
        let plural = if threads == 1 { "" } else { "s" };
        writeln!(out, "{engine}, {threads} thread{plural}, {} bytes moved", job.total_bytes())?;
        match self {
            Self::Loops(pass) => pass.explain(out)?,
            Self::Copy(copy) => writeln!(
                out,
                "  tiles of {}{}",
                product(&job.modes[ROOT], &copy.blocks),
                copy.transfer.method.treatment()
            )?,
            Self::Product(product) => product.explain(out)?,
            Self::Sweep(_) => out.write_str(&explain::sweep(job))?,
        }
        let treatment =
            |operand| if let Self::Loops(pass) = self { pass.treatment(operand) } else { "" };
        out.write_str(&explain::operands(graph, job, treatment))
    }
}

impl Method {
    fn treatment(self) -> &'static str {
        match self {
            Self::Transpose(_) => ", transposed a tile at a time",
            Self::Stream => ", transposed and streamed past the cache",
            Self::Deinterleave => ", deinterleaved a tile at a time",
            Self::Interleave => ", interleaved a tile at a time",
            Self::Whole => "",
            Self::Swizzle(_) | Self::Gather => ", gathered a tile at a time",
        }
    }
}

impl Pass {
    fn treatment(&self, operand: OperandId) -> &'static str {
        let staged = self.staged.iter().find(|staged| staged.operand == operand);
        match staged.map(|staged| staged.transfer.method) {
            Some(method) => method.treatment(),
            None if self.schedule.routes[operand].traffic.is_streamed() => {
                ", streamed past the cache"
            }
            None if self.shuffled[operand] => ", shuffled in registers",
            None => "",
        }
    }

    fn explain(&self, out: &mut String) -> fmt::Result {
        let Schedule { blocks, division, .. } = &self.schedule;
        out.write_str(&explain::loops(&self.schedule.job, ROOT, 1, &|id| self.runs(id)))?;
        if self.kept.is_some() {
            writeln!(out, "  keeps a row between its loops")?;
        }
        if !self.cut.is_empty() {
            let modes: Vec<Mode> = division
                .iter()
                .map(|d| d.within)
                .chain([ROOT])
                .flat_map(|id| self.order(id))
                .collect();
            write!(out, "  tiles of {}", product(&modes, blocks))?;
            match division {
                Some(division) => writeln!(out, ", folded in {} parts", division.parts)?,
                None => writeln!(out)?,
            }
        }
        Ok(())
    }

    fn order(&self, id: LoopId) -> Vec<Mode> {
        self.schedule.vectorized.loops[id].iter().flat_map(|run| run.modes.clone()).collect()
    }

    fn runs(&self, id: LoopId) -> String {
        let Schedule { job, vectorized, .. } = &self.schedule;
        let runs = vectorized.loops[id].iter().rev().map(|run| {
            let extents = product(&run.modes, &job.extents);
            match run.kind {
                AxisKind::Vector => format!("vector({extents})"),
                AxisKind::Unrolled(_) => format!("unrolled({extents})"),
                AxisKind::Serial(1) => extents,
                AxisKind::Serial(count) => format!("{extents} by {count}"),
            }
        });
        runs.reduce(|outer, inner| format!("{outer} x {inner}")).unwrap_or_else(|| "1".into())
    }
}
