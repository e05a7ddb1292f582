//! Work on scalars alone, which runs once a call, and the facts about them that a graph relies on.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::NodeKind;
use crate::tensor::Bits;
use crate::{DType, Result, Scalar};

pub(crate) type ScalarId = usize;

/// One of Python's operators on numbers. A unary one ignores its second argument.
pub(crate) type ScalarFn = fn(Scalar, Scalar) -> Result<Scalar>;

/// A question whose answer picks between graphs: the class of a scalar.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ScalarTest {
    /// It is real and has this value.
    Equals(f64),
    /// It is real and below zero.
    Negative,
    /// It converts to this dtype without an error.
    Fits(DType),
}

impl ScalarTest {
    fn holds(self, scalar: Scalar) -> bool {
        let real = match scalar {
            Scalar::Complex(_) => f64::NAN,
            real => real.round_to(DType::F64),
        };
        match self {
            Self::Equals(value) => real == value,
            Self::Negative => real < 0.0,
            Self::Fits(dtype) => scalar.to_bits(dtype).is_ok(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Source {
    Literal,
    Input(usize),
    Computed(ScalarFn, [ScalarId; 2]),
}

#[derive(Clone, Debug)]
struct Entry {
    source: Source,
    /// Its value in the call that the graph was built for.
    sample: Scalar,
    /// `None` for a weak scalar.
    dtype: Option<DType>,
}

/// Turns a call's scalars into the graph's parameters.
#[derive(Clone, Debug, Default)]
pub(crate) struct ScalarTape {
    entries: Vec<Entry>,
    answers: Vec<(ScalarId, ScalarTest, bool)>,
    params: Vec<(ScalarId, DType)>,
    positions: FxHashMap<(ScalarId, DType), usize>,
}

pub(crate) type Params = SmallVec<[Bits; 8]>;

impl ScalarTape {
    fn add(&mut self, source: Source, sample: Scalar, dtype: Option<DType>) -> ScalarId {
        self.entries.push(Entry { source, sample, dtype });
        self.entries.len() - 1
    }

    pub fn literal(&mut self, value: Scalar) -> ScalarId {
        self.add(Source::Literal, value, None)
    }

    /// The scalar at `position` among a call's scalars. With a dtype it is strong, like NumPy's.
    pub fn input(&mut self, position: usize, sample: Scalar, dtype: Option<DType>) -> ScalarId {
        self.add(Source::Input(position), sample, dtype)
    }

    /// A weak scalar computed from two others.
    pub fn compute(&mut self, function: ScalarFn, args: [ScalarId; 2]) -> Result<ScalarId> {
        let sample = function(self.entries[args[0]].sample, self.entries[args[1]].sample)?;
        Ok(match args.iter().all(|&arg| self.is_literal(arg)) {
            true => self.literal(sample),
            false => self.add(Source::Computed(function, args), sample, None),
        })
    }

    fn is_literal(&self, scalar: ScalarId) -> bool {
        matches!(self.entries[scalar].source, Source::Literal)
    }

    /// The dtype of a strong scalar.
    pub fn dtype(&self, scalar: ScalarId) -> Option<DType> {
        self.entries[scalar].dtype
    }

    /// Which of bool, integer, float and complex it is, as that kind's default dtype.
    pub fn default_dtype(&self, scalar: ScalarId) -> DType {
        self.entries[scalar].sample.default_dtype()
    }

    /// Answers `test`, and ties the graph to calls that have the same answer.
    pub fn test(&mut self, scalar: ScalarId, test: ScalarTest) -> bool {
        let answer = test.holds(self.entries[scalar].sample);
        if !self.is_literal(scalar) {
            self.answers.push((scalar, test, answer));
        }
        answer
    }

    pub(super) fn convert(&mut self, scalar: ScalarId, dtype: DType) -> Result<NodeKind> {
        let bits = self.entries[scalar].sample.to_bits(dtype)?;
        if self.is_literal(scalar) {
            return Ok(NodeKind::Const(bits));
        }
        Ok(NodeKind::Param(*self.positions.entry((scalar, dtype)).or_insert_with(|| {
            self.params.push((scalar, dtype));
            self.params.len() - 1
        })))
    }

    /// Appends the parameters for a call. False if its scalars are of a class that needs another
    /// graph.
    pub fn evaluate(&self, inputs: &[Scalar], params: &mut Params) -> Result<bool> {
        let mut values = SmallVec::<[Scalar; 16]>::new();
        for entry in &self.entries {
            let value = match entry.source {
                Source::Literal => entry.sample,
                Source::Input(position) => inputs[position],
                Source::Computed(function, [left, right]) => function(values[left], values[right])?,
            };
            if value.default_dtype() != entry.sample.default_dtype() {
                return Ok(false);
            }
            values.push(value);
        }
        if self.answers.iter().any(|&(scalar, test, answer)| test.holds(values[scalar]) != answer) {
            return Ok(false);
        }
        for &(scalar, dtype) in &self.params {
            // Building the graph anew gives the error with the name of its op.
            let Ok(bits) = values[scalar].to_bits(dtype) else { return Ok(false) };
            params.push(bits);
        }
        Ok(true)
    }
}
