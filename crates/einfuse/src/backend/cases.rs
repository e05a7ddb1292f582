//! Random graphs of views, folds, scans, gathers, joins and broadcasts. The data are small
//! integers, so results are exact in any order of summation.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::reference::{cast, encode};
use crate::*;

pub(super) struct Dice(TestRng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        let bytes: Vec<u8> = (0..4).flat_map(|_| seed.to_le_bytes()).collect();
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &bytes))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    fn permutation(&mut self, len: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..len).collect();
        (1..len).for_each(|last| order.swap(last, self.below(last + 1)));
        order
    }

    fn shape(&mut self, most: usize) -> Vec<usize> {
        let mut room = most;
        let mut extent = |dice: &mut Self| {
            let extent = dice
                .pick(&[1, 2, 2, 3, 3, 4, 5, 8, 13, 16, 17, 33, 64, 70, 130, 513, 3000, 70_000]);
            let extent = if extent > room { room } else { extent };
            room /= extent;
            extent
        };
        let shape: Vec<usize> =
            (0..self.pick(&[1, 2, 2, 2, 3, 3, 4, 7])).map(|_| extent(self)).collect();
        self.permutation(shape.len()).into_iter().map(|axis| shape[axis]).collect()
    }
}

const DTYPES: [DType; 10] = {
    use DType::*;
    [Bool, U8, I16, I32, I64, F32, F32, F64, C64, C128]
};

#[derive(Clone)]
pub(super) struct Memory {
    pub layout: Layout,
    pub bytes: Vec<u8>,
}

impl Memory {
    fn new(dice: &mut Dice, dtype: DType, shape: &[usize]) -> Self {
        let mut order = dice.permutation(shape.len());
        if dice.below(2) == 0 {
            order.sort_by(|a, b| b.cmp(a));
        }
        let (mut strides, mut stride) = (vec![0; shape.len()], dtype.size() as isize);
        for axis in order {
            let step =
                if dice.below(6) == 0 { dice.pick(&[-1, -1, 2, 2, 3, -2, 4, -3, 6]) } else { 1 };
            strides[axis] = stride * step;
            stride *= step.abs() * shape[axis] as isize;
        }
        Self::filled(dice, Layout::new(dtype, shape, &strides).unwrap())
    }

    pub fn filled(dice: &mut Dice, layout: Layout) -> Self {
        let part = layout.dtype().real();
        let number = |_| Scalar::Int(dice.below(if part == DType::Bool { 2 } else { 4 }) as i128);
        let numbers = (0..layout.byte_span().len() / part.size()).map(number);
        let bytes = numbers.flat_map(|n| {
            encode(part, cast(n, part)).re.to_le_bytes().into_iter().take(part.size())
        });
        Self { bytes: bytes.collect(), layout }
    }

    pub fn first(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_offset(-self.layout.byte_span().start)
    }
}

pub(super) struct Case {
    dice: Dice,
    pub builder: Builder,
    pub operands: Vec<Memory>,
    pub outputs: Vec<Memory>,
    most: usize,
    pub seed: u64,
}

impl Case {
    fn apply(&mut self, name: &str, args: &[Term]) -> Term {
        self.builder.apply(Op::named(name).unwrap(), args, None)
    }

    fn reduce(&mut self, term: Term, axes: Vec<isize>, keep_dims: bool) -> Term {
        let name = self.dice.pick(&["sum", "sum", "max", "min", "any", "all", "argmax", "argmin"]);
        let options =
            ReduceOptions { axes: Axes::Positions(axes), keep_dims, ..Default::default() };
        let folded = self.builder.reduce(Reduction::named(name).unwrap(), term, options);
        self.small(folded)
    }

    /// Keeps what follows exact in f32.
    fn small(&mut self, folded: Term) -> Term {
        let (whole, seven) =
            (self.builder.cast(folded, DType::I32), self.builder.literal(Scalar::Int(7)));
        self.apply("remainder", &[whole, seven])
    }

    /// Each axis of the result belongs to the left side (0), the right (1) or both.
    fn product(
        &mut self,
        shape: &[usize],
        owners: &[usize],
        depths: &[usize],
        dtypes: &[DType],
    ) -> Term {
        let dtype = self.dice.pick(dtypes);
        let factors = [1, 0].map(|other| {
            let own =
                shape.iter().zip(owners).map(|(&n, &owner)| if owner == other { 1 } else { n });
            let own: Vec<_> = own.chain(depths.iter().copied()).collect();
            let stored = if self.dice.below(3) == 0 { self.dice.pick(&DTYPES) } else { dtype };
            let term = self.operand(stored, &own);
            self.builder.cast(term, dtype)
        });
        let (term, sum) = (self.apply("multiply", &factors), Reduction::named("sum").unwrap());
        let axes = Axes::Positions((shape.len() as isize..).take(depths.len()).collect());
        let dtype = Some(dtype);
        self.builder.reduce(sum, term, ReduceOptions { axes, dtype, ..Default::default() })
    }

    fn operand(&mut self, dtype: DType, shape: &[usize]) -> Term {
        self.operands.push(Memory::new(&mut self.dice, dtype, shape));
        self.builder.operand(&format!("x{}", self.operands.len()))
    }

    fn term(&mut self, shape: &[usize], depth: usize) -> Term {
        let (rank, len) = (shape.len(), shape.iter().product::<usize>());
        let axis = self.dice.below(rank.max(1));
        let inner = |case: &mut Self, shape: &[usize]| case.term(shape, depth - 1);
        match if depth == 0 || rank == 0 { 99 } else { self.dice.below(16) } {
            0..3 => {
                let narrow: Vec<_> =
                    shape.iter().map(|&n| if self.dice.below(4) == 0 { 1 } else { n }).collect();
                let args = [inner(self, shape), inner(self, &narrow)];
                let name = self.dice.pick(&["add", "multiply", "maximum", "less"]);
                self.apply(name, &args)
            }
            3 => {
                let (term, dtype) = (inner(self, shape), self.dice.pick(&DTYPES));
                self.builder.cast(term, dtype)
            }
            4 => {
                let order = self.dice.permutation(rank);
                let mut source = vec![0; rank];
                order.iter().zip(shape).for_each(|(&from, &extent)| source[from] = extent);
                let term = inner(self, &source);
                self.builder.transform(
                    term,
                    Transform::Permute(order.into_iter().map(|a| a as isize).collect()),
                )
            }
            5 => {
                let mut source = shape.to_vec();
                source[axis] += 1;
                let term = inner(self, &source);
                let args = [(Some(1), None, 1), (Some(-2), None, -1)].map(|(start, stop, step)| {
                    let mut index = vec![Index::Slice { start: None, stop: None, step: 1 }; axis];
                    index.push(Index::Slice { start, stop, step });
                    self.builder.transform(term, Transform::Index(index))
                });
                self.apply("add", &args)
            }
            6 => {
                let source: Vec<usize> = match self.dice.below(2) {
                    0 => self.dice.permutation(rank).into_iter().map(|axis| shape[axis]).collect(),
                    _ => (2..9).rfind(|&n| len % n == 0).map_or(vec![len], |n| vec![len / n, n]),
                };
                let term = inner(self, &source);
                self.builder.transform(
                    term,
                    Transform::Reshape(shape.iter().map(|&n| n as isize).collect()),
                )
            }
            7..9 => {
                let mut source = shape.to_vec();
                let mut axes = Vec::new();
                for (at, extent) in
                    self.dice.shape((self.most / len).max(3)).into_iter().take(2).enumerate()
                {
                    let place = at + self.dice.below(rank + 1);
                    axes.iter_mut().for_each(|axis| *axis += isize::from(*axis >= place as isize));
                    source.insert(place, extent);
                    axes.push(place as isize);
                }
                let term = inner(self, &source);
                self.reduce(term, axes, false)
            }
            9..11 => {
                let term = inner(self, shape);
                let axes = (0..rank).filter(|&other| other == axis || self.dice.below(4) == 0);
                let axes = axes.map(|axis| axis as isize).collect();
                let folded = self.reduce(term, axes, true);
                self.apply("add", &[term, folded])
            }
            11 => {
                let depths = self.dice.shape((4 * self.most / len).clamp(2, 3000));
                let owners: Vec<usize> =
                    shape.iter().map(|_| self.dice.pick(&[0, 0, 1, 1, 2])).collect();
                let product = self.product(shape, &owners, &depths, &DTYPES[3..]);
                self.small(product)
            }
            12 => {
                let (mut source, include_initial) =
                    (shape.to_vec(), shape[axis] > 1 && self.dice.below(3) == 0);
                source[axis] -= usize::from(include_initial);
                let op = AxisOp::CumulativeSum(ScanOptions { dtype: None, include_initial });
                let term = inner(self, &source);
                let scanned = self.builder.along(op, &[term], Some(axis as isize));
                self.small(scanned)
            }
            13 if shape[axis] > 1 => {
                let cut = 1 + self.dice.below(shape[axis] - 1);
                let pieces = [cut, shape[axis] - cut].map(|extent| {
                    inner(self, &[&shape[..axis], &[extent], &shape[axis + 1..]].concat())
                });
                self.builder.along(AxisOp::Concat, &pieces, Some(axis as isize))
            }
            14 => {
                let (mut source, paired) = (shape.to_vec(), self.dice.below(2) == 0);
                source[axis] = 7;
                let (term, picks) = (
                    inner(self, &source),
                    inner(self, if paired { shape } else { &shape[axis..=axis] }),
                );
                let (op, indices) =
                    (if paired { AxisOp::TakeAlongAxis } else { AxisOp::Take }, self.small(picks));
                self.builder.along(op, &[term, indices], Some(axis as isize))
            }
            _ => {
                let dtype = self.dice.pick(&DTYPES);
                self.operand(dtype, shape)
            }
        }
    }

    fn new(seed: u64, most: usize) -> Self {
        Self {
            dice: Dice::new(seed),
            builder: Builder::new(),
            operands: Vec::new(),
            outputs: Vec::new(),
            most,
            seed,
        }
    }

    fn output(&mut self, term: Term, dtype: DType, shape: &[usize]) {
        let term = self.builder.cast(term, dtype);
        self.builder.result(term);
        self.outputs.push(Memory::new(&mut self.dice, dtype, shape));
    }
}

pub(super) fn random_graph(seed: u64, most: usize) -> Case {
    let mut case = Case::new(seed, most);
    let room = most / case.dice.pick(&[1, 1, 30, most]);
    let shape = case.dice.shape(room.max(1));
    for _ in 0..case.dice.pick(&[1, 1, 2]) {
        let depth = case.dice.below(4);
        let (term, dtype) = (case.term(&shape, depth), case.dice.pick(&DTYPES));
        case.output(term, dtype, &shape);
    }
    case
}

pub(super) fn matrix_product(seed: u64) -> Case {
    let mut case = Case::new(seed, 0);
    let [rows, columns, depths]: [&[usize]; 3] = case.dice.pick(&[
        [&[67][..], &[70], &[90]],
        [&[11, 7], &[3, 4, 6], &[9, 9]],
        [&[190], &[34], &[65]],
        [&[3, 62], &[33], &[2, 33]],
        [&[16], &[16], &[4200]],
        [&[300], &[7], &[20]],
    ]);
    let batch = [(case.dice.pick(&[1, 1, 2]), 2)];
    let axes: Vec<_> =
        rows.iter().map(|&n| (n, 0)).chain(columns.iter().map(|&n| (n, 1))).chain(batch).collect();
    let (shape, owners): (Vec<_>, Vec<_>) =
        case.dice.permutation(axes.len()).into_iter().map(|at| axes[at]).unzip();
    let dtype = case.dice.pick(&DTYPES[3..]);
    let product = case.product(&shape, &owners, depths, &[dtype]);
    let stored = case.dice.pick(&[dtype, dtype, DType::F64]);
    // As in BLAS, a sum that cancels may be -0.
    let zero = case.builder.literal(Scalar::Int(0));
    let product =
        if dtype.kind() == Kind::Complex { case.apply("add", &[product, zero]) } else { product };
    case.output(product, stored, &shape);
    case
}
