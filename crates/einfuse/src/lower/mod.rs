//! Turns a job's ops into one SSA program over real lanes, which every back end runs.

mod builder;
mod element;
mod evaluate;
mod extremes;
mod ir;
mod math;
mod prelude;
mod program;
mod reducer;
mod routine;
mod val;

pub(crate) use builder::{Builder, Rewrite};
pub(crate) use element::Element;
#[cfg(test)]
pub(crate) use element::tests::samples;
pub(crate) use evaluate::{CHUNK_BYTES, LaneLoop, Lanes, evaluate, lane_loop, polynomial};
pub(crate) use ir::{Def, Inst, Lane, Prim, ValId};
pub(crate) use prelude::Prelude;
pub(crate) use program::{Leaf, Part, Program};
pub(crate) use reducer::State;
pub(crate) use routine::integer::IntegerFn;
pub(crate) use routine::{Routine, gamma};
pub(crate) use val::Val;
