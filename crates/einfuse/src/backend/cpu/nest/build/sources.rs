//! What a copy of a loop's body reads and writes: operands, positions and scalars.

use super::lattice::Lattice;
use super::*;
use crate::lower::{Leaf, Part};

impl<'b> Unrolling<'b> {
    pub(super) fn export(&mut self, lane: Lane, value: ValId) -> Val<'b> {
        let number = *self.export_numbers.entry(value).or_insert_with(|| {
            self.exported.push(value);
            self.exported.len() - 1
        });
        self.fixed_word(lane, self.spec.words().scalar(number))
    }

    fn fixed_word(&mut self, lane: Lane, word: usize) -> Val<'b> {
        self.blocks.source(lane, Source::Word(word), |_| false)
    }

    pub(super) fn moves(&self, operand: OperandId, axis: AxisId) -> bool {
        self.spec.axes[axis].strides[operand] != Some(0)
    }

    pub(super) fn of_operand(&mut self, lane: Lane, source: Source, operand: OperandId) -> Val<'b> {
        let axes = &self.spec.axes;
        self.blocks.source(lane, source, |axis| axes[axis].strides[operand] != Some(0))
    }

    pub(super) fn leaf(&mut self, lane: Lane, leaf: Leaf, copies: &[Copy], copy: usize) -> Val<'b> {
        match leaf {
            Leaf::Param(..) => unreachable!("the prelude reads parameters"),
            Leaf::IsFirst => self.fixed_word(lane, self.spec.words().is_first()),
            Leaf::State { fold, part } => {
                let states = &self.folds[fold].states;
                states[copy * states.len() / copies.len()][part]
            }
            Leaf::Position(operand) => self.position(lane, operand, &copies[copy]),
            Leaf::Load(operand, part) => {
                let imaginary = isize::from(part == Part::Imaginary);
                let (access, offset) = self.access(lane, operand, &copies[copy]);
                match self.lattice(lane, operand) {
                    Some(lattice) => self.load_column(&lattice, &access, offset + imaginary),
                    None => {
                        let access = access.moved((offset + imaginary) * lane.size() as isize);
                        self.of_operand(lane, Source::Load(access), operand)
                    }
                }
            }
        }
    }

    fn position(&mut self, lane: Lane, operand: OperandId, copy: &Copy) -> Val<'b> {
        let mut offset = self.builder.bits(lane, 0);
        let iota =
            self.vector.map(|axis| (axis, self.blocks.source(lane, Source::Iota, |_| false)));
        let steps = copy.iter().map(|&(axis, count)| (axis, self.builder.bits(lane, count as u64)));
        for (axis, count) in steps.chain(iota) {
            if self.moves(operand, axis) {
                offset =
                    count * self.fixed_word(lane, self.spec.words().stride(axis, operand)) + offset;
            }
        }
        self.of_operand(lane, Source::Word(operand), operand) + offset
    }

    /// The stride of an operand along the open vector axis.
    fn vector_stride(&self, operand: OperandId) -> isize {
        let stride = |axis: AxisId| self.spec.axes[axis].strides[operand];
        self.vector.map_or(0, |axis| stride(axis).expect("a vector's stride is known") as isize)
    }

    /// In lanes, the stride of an unrolled axis that lies within one index of the vector axis.
    fn inner_stride(&self, lane: Lane, operand: OperandId, axis: AxisId) -> Option<isize> {
        let (Axis { kind, strides }, size) = (&self.spec.axes[axis], lane.size() as isize);
        let stride = strides[operand]? as isize;
        let is_inner = stride != 0 && stride.abs() < self.vector_stride(operand).abs();
        (matches!(kind, AxisKind::Unrolled(_)) && is_inner && stride % size == 0)
            .then_some(stride / size)
    }

    /// How registers get at an operand whose lanes are not side by side.
    fn lattice(&self, lane: Lane, operand: OperandId) -> Option<Lattice> {
        let stride = self.vector_stride(operand) / lane.size() as isize;
        if matches!(self.target, Target::Blocks(_)) || matches!(stride, 0 | 1) {
            return None;
        }
        let parts = self.spec.body.operands[operand].dtype.size() / lane.size();
        let mut offsets: Vec<isize> = (0..parts as isize).collect();
        for (axis, about) in self.spec.axes.iter().enumerate() {
            if let (AxisKind::Unrolled(count), Some(step)) =
                (about.kind, self.inner_stride(lane, operand, axis))
            {
                let at = |index: isize| offsets.iter().map(move |offset| offset + index * step);
                offsets = (0..count as isize).flat_map(at).collect();
            }
        }
        Some(Lattice::new(lane, self.lanes, stride, &offsets))
    }

    /// Where a copy finds an operand: an access, and so many lanes on along the inner axes.
    fn access(&self, lane: Lane, operand: OperandId, copy: &Copy) -> (Access, isize) {
        let width = match self.vector_stride(operand) {
            0 => Width::Scalar,
            stride if stride == lane.size() as isize => Width::Vector,
            stride => Width::Strided(stride),
        };
        let (mut access, mut inner) =
            (Access { operand, bytes: 0, steps: SmallVec::new(), width }, 0);
        for &(axis, count) in copy.iter().filter(|step| step.1 > 0) {
            match (self.inner_stride(lane, operand, axis), self.spec.axes[axis].strides[operand]) {
                (Some(stride), _) => inner += stride * count as isize,
                (_, Some(stride)) => access.bytes += stride as isize * count as isize,
                _ => access.steps.push((axis, count)),
            }
        }
        (access, inner)
    }

    /// Stores the parts of one operand's elements: each a copy, which part it is, and its value.
    pub(super) fn store(&mut self, operand: OperandId, parts: &[(&Copy, isize, Val<'b>)]) {
        let lane = parts[0].2.lane;
        let mut groups: Vec<(Access, Vec<(isize, Val<'b>)>)> = Vec::new();
        for &(copy, part, value) in parts {
            let (access, offset) = self.access(lane, operand, copy);
            match groups.iter_mut().rfind(|group| group.0 == access) {
                Some(group) => group.1.push((offset + part, value)),
                None => groups.push((access, vec![(offset + part, value)])),
            }
        }
        let lattice = self.lattice(lane, operand);
        for (access, columns) in groups {
            match &lattice {
                Some(lattice) => self.store_columns(lattice, &access, &columns),
                None => columns.iter().for_each(|&(offset, value)| {
                    let access = access.clone().moved(offset * lane.size() as isize);
                    self.blocks.push(Stmt::Store(access, value.id));
                }),
            }
        }
    }
}
