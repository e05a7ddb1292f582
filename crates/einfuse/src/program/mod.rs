//! Programs: what every front end builds, before shapes and dtypes are known.
//!
//! A [`Builder`] makes a [`Program`]. Binding it to the layouts of a call turns it into a graph,
//! which a back end plans. A [`Call`] or a [`Plan`] runs that.

mod bind;
mod builder;
mod cache;
mod call;
#[cfg(feature = "chunks")]
pub mod chunks;
mod operator;
mod placement;
mod plan;
mod primitives;
mod product;
mod run;
mod staged;
mod term;
mod transfer;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub use builder::Builder;
pub(crate) use cache::Programs;
pub use call::{Arg, Call, Destination};
pub use operator::Operator;
pub use placement::Placement;
pub use plan::Plan;
pub use primitives::Indexed;
pub use product::{Product, Subscripts};
pub(crate) use run::{Lent, Results};
pub use run::{Operand, compile, evaluate, evaluate_all};
use term::Step;
pub use term::{AxisOp, Casting, ReduceOptions, ScanOptions, Term};

/// A computation on named operands of any shapes and dtypes, with the plans of its recent calls.
///
/// It comes from [text](Self::parse), a named primitive or a [`Builder`]. Clones share the plans.
///
/// ```
/// use einfuse::{Program, Tensor, operands};
///
/// let scale = Program::parse_with("k * x", &["x", "k"])?;
/// let x = Tensor::from_vec(vec![1.0f32, 2.0], &[2])?;
/// assert_eq!(scale.run(operands![&x, 0.5])?[0].to_vec::<f32>()?, [0.5, 1.0]);
/// # Ok::<(), einfuse::Error>(())
/// ```
#[derive(Clone)]
pub struct Program(Arc<Shared>);

struct Shared {
    definition: Arc<Definition>,
    updated: Vec<bool>,
    result_count: usize,
    bindings: cache::Bindings,
}

/// Each step comes after its arguments, so that every walk is a plain loop.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
struct Definition {
    operands: Vec<Box<str>>,
    steps: Vec<Step>,
    source: Source,
}

/// What a program remembers of the text that it was parsed from.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub text: Box<str>,
    /// For each step, the byte that its errors point at.
    offsets: Vec<usize>,
    pub constants: Vec<&'static str>,
    pub returns_tuple: bool,
}

impl Program {
    fn intern(definition: Definition) -> Self {
        static BUILT: Programs<Arc<Definition>> = Programs::new();
        BUILT.get(&definition).unwrap_or_else(|| {
            let (mut updated, mut result_count) = (vec![false; definition.operands.len()], 0);
            for step in &definition.steps {
                match step {
                    Step::Update(operand, ..) => updated[*operand] = true,
                    Step::Result(..) => result_count += 1,
                    _ => {}
                }
            }
            let (definition, bindings) = (Arc::new(definition), Default::default());
            let program = Self(Arc::new(Shared { definition, updated, result_count, bindings }));
            BUILT.insert(program.0.definition.clone(), &program);
            program
        })
    }

    /// The names of the operands, in the order that a call gives them.
    #[inline]
    pub fn operands(&self) -> &[Box<str>] {
        &self.0.definition.operands
    }

    /// The names in its text, such as `pi`, that were taken as constants.
    pub fn constants(&self) -> &[&str] {
        &self.0.definition.source.constants
    }

    /// Whether it writes to the operand at this position.
    #[inline]
    pub fn updates(&self, operand: usize) -> bool {
        self.0.updated.get(operand) == Some(&true)
    }

    /// Whether it has a reduction or a product.
    pub fn reduces(&self) -> bool {
        let folds =
            |step: &Step| matches!(step, Step::Reduce(..) | Step::Product(..) | Step::SumInto(..));
        self.0.definition.steps.iter().any(folds)
    }

    /// Whether it picks elements by index, so that a run can fail on the values of an operand.
    pub fn gathers(&self) -> bool {
        let gathers =
            |step: &Step| matches!(step, Step::Along(AxisOp::Take | AxisOp::TakeAlongAxis, ..));
        self.0.definition.steps.iter().any(gathers)
    }

    /// A number that only its clones have, for as long as one of them lives.
    #[inline]
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// How many results it has.
    #[inline]
    pub fn result_count(&self) -> usize {
        self.0.result_count
    }

    /// Whether Python would hold its results in a tuple, as after `return a,`.
    #[inline]
    pub fn returns_tuple(&self) -> bool {
        self.0.result_count != 1 || self.0.definition.source.returns_tuple
    }
}

impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        self.0.definition == other.0.definition
    }
}

impl Eq for Program {}

impl Hash for Program {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.definition.hash(state);
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("operands", &self.operands())
            .field("text", &self.0.definition.source.text)
            .finish_non_exhaustive()
    }
}
