//! One matrix of a tile: where it is if it has the shape of one, and else packed in scratch memory.

use std::sync::OnceLock;

use crate::backend::cpu::Step;
use crate::backend::cpu::schedule::Schedule;
use crate::plan::{Job, Mode, OperandId, Place};
use crate::tensor::Bits;
use crate::{Engine, Result};

/// A matrix in memory. Its strides are in elements.
#[derive(Clone, Copy)]
pub(super) struct Matrix {
    pub start: *mut u8,
    pub strides: [isize; 2],
}

pub(super) struct Panel {
    /// The operand that is this very matrix, if `gemm` can take it as it is, and its strides.
    direct: Option<(OperandId, [isize; 2])>,
    /// Between the operands and the packed panel, which is its last operand.
    job: Job,
    /// The modes that the tiles at an edge have less of, and a pass for each set of them.
    ragged: Vec<Mode>,
    passes: Vec<OnceLock<Step>>,
    /// The modes that number the rows, and the columns.
    classes: [Vec<Mode>; 2],
    size: usize,
    pitch: usize,
    /// What the whole product moves.
    whole_bytes: usize,
    pub bytes: usize,
}

impl Panel {
    /// `plain` is the operand that holds the matrix with nothing to compute, and `job` makes the job
    /// that reads or writes the packed panel at a place.
    pub fn new(
        whole: &Job,
        blocks: &[usize],
        classes: [&[Mode]; 2],
        size: usize,
        plain: Option<OperandId>,
        job: impl FnOnce(Place) -> Job,
    ) -> Self {
        let classes = classes.map(|modes| {
            modes.iter().copied().filter(|&mode| blocks[mode] > 1).collect::<Vec<_>>()
        });
        let stride = |operand: OperandId, modes: &[Mode]| {
            let strides = &whole.places[operand].strides;
            let continues = |pair: &[Mode]| {
                blocks[pair[0]] == whole.extents[pair[0]]
                    && strides[pair[0]] * blocks[pair[0]] as isize == strides[pair[1]]
            };
            let bytes = strides[*modes.first()?];
            (modes.windows(2).all(continues) && bytes > 0 && bytes % size as isize == 0)
                .then(|| bytes / size as isize)
        };
        // Then every tile is as aligned as the first.
        let is_even = |&operand: &OperandId| {
            whole.places[operand].strides.iter().all(|stride| stride % size.min(8) as isize == 0)
        };
        let direct = plain.filter(is_even).and_then(|operand| {
            Some((operand, [stride(operand, &classes[0])?, stride(operand, &classes[1])?]))
        });
        let [rows, columns] =
            [0, 1].map(|class| classes[class].iter().map(|&mode| blocks[mode]).product::<usize>());
        // An odd number of lines between columns spreads them over the cache's sets.
        let pitch = ((rows * size).div_ceil(64) | 1) * 64;
        let place = Place { buffer: Some(0), offset: 0, strides: vec![0; blocks.len()] };
        let ragged: Vec<Mode> = classes
            .concat()
            .into_iter()
            .filter(|&mode| !whole.extents[mode].is_multiple_of(blocks[mode]))
            .collect();
        let passes = (0..1 << ragged.len()).map(|_| OnceLock::new()).collect();
        let job = job(place);
        let whole_bytes = whole.total_bytes();
        Self {
            direct,
            job,
            whole_bytes,
            ragged,
            passes,
            classes,
            size,
            pitch,
            bytes: pitch * columns,
        }
    }

    /// Keeps the operand in place only if its strides pass `test`.
    pub fn direct_if(self, test: fn([isize; 2]) -> bool) -> Self {
        Self { direct: self.direct.filter(|direct| test(direct.1)), ..self }
    }

    pub fn is_direct(&self) -> bool {
        self.direct.is_some()
    }

    /// The matrix in place, for a tile that has each operand at its `address`.
    pub fn in_place(&self, address: impl Fn(OperandId) -> *mut u8) -> Option<Matrix> {
        let (start, strides) = self.direct.map(|(operand, strides)| (address(operand), strides))?;
        start.addr().is_multiple_of(self.size.min(8)).then_some(Matrix { start, strides })
    }

    pub fn packed(&self, scratch: *mut u8) -> Matrix {
        Matrix { start: scratch, strides: [1, (self.pitch / self.size) as isize] }
    }

    /// What tells this panel of a tile from that of another.
    pub fn identity(&self, tile: super::Tile) -> Vec<usize> {
        let addresses =
            self.job.memory_operands().filter_map(|operand| tile.addresses.get(operand));
        addresses
            .map(|address| address.addr())
            .chain(self.ragged.iter().map(|&mode| tile.extents[mode]))
            .collect()
    }

    /// The pass for the tiles that are short along the ragged modes with a bit in `set`.
    fn pass(&self, set: usize, blocks: &[usize], engine: Engine) -> &Step {
        self.passes[set].get().unwrap_or_else(|| {
            let (mut job, mut extents) = (self.job.clone(), blocks.to_vec());
            for (_, &mode) in self.ragged.iter().enumerate().filter(|(bit, _)| set >> bit & 1 == 1)
            {
                extents[mode] = job.extents[mode] % blocks[mode];
            }
            let strides = &mut job.places.last_mut().expect("the panel").strides;
            for (modes, mut stride) in self.classes.iter().zip([self.size, self.pitch]) {
                for &mode in modes {
                    strides[mode] = stride as isize;
                    stride *= extents[mode];
                }
            }
            // Built outside the lock, which a fork could leave held for ever.
            let pass =
                Step::new(Schedule::whole(job.tile(&extents), engine, self.whole_bytes), engine);
            self.passes[set].get_or_init(|| pass)
        })
    }

    /// The most scratch memory that a [`transfer`](Self::transfer) needs for itself.
    pub fn tile_bytes(&self, blocks: &[usize], engine: Engine) -> usize {
        let bytes = |set| self.pass(set, blocks, engine).scratch_bytes(&[])[0];
        (0..self.passes.len()).map(bytes).max().unwrap_or(0)
    }

    /// Runs the job between a tile's operands and the packed panel.
    ///
    /// # Safety
    /// `addresses` are valid for a tile of `extents`, and `scratch` for [`bytes`](Self::bytes).
    pub unsafe fn transfer(
        &self,
        tile: super::Tile,
        scratch: *mut u8,
        params: &[Bits],
        engine: Engine,
    ) -> Result<()> {
        let short = |&mode: &Mode| tile.extents[mode] < tile.blocks[mode];
        let set = self.ragged.iter().rfold(0, |set, mode| set << 1 | usize::from(short(mode)));
        let pass = self.pass(set, tile.blocks, engine);
        let [buffers, next] =
            [tile.addresses, tile.next].map(|addresses| [addresses, &[scratch]].concat());
        // SAFETY: the caller's promise.
        unsafe { pass.run(&buffers, &next, params, None) }
    }
}
