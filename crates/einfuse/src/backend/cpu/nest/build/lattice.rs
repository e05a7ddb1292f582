//! Vectors of elements that lie close together but not side by side: `a[::2]`, `a[::-1]`, the
//! channels of pixels, the parts of complex numbers. Whole vectors move, and shuffles sort them out.

use rustc_hash::FxHashMap;

use super::*;

/// What one step of the vector axis covers of an operand. A *place* counts lanes from its first.
pub(super) struct Lattice {
    lane: Lane,
    lanes: usize,
    /// From one index to the next.
    stride: isize,
    /// The place of the first index's first element.
    origin: isize,
    /// For each place, the first index that has an element there.
    owners: Vec<u8>,
    /// The spacings of the vectors between memory and values. Columns share those, so that `n`
    /// of them take `n log n` shuffles.
    stages: Vec<usize>,
}

/// A vector, and one of its lanes.
type Held<'b> = (Val<'b>, usize);

impl Lattice {
    /// Each index has an element at each of `offsets`. They and `stride` are in lanes.
    pub fn new(lane: Lane, lanes: usize, stride: isize, offsets: &[isize]) -> Self {
        let reach = stride * (lanes as isize - 1);
        let (least, most) = offsets.iter().fold((0, 0), |(a, b), &at| (at.min(a), at.max(b)));
        let origin = -least - reach.min(0);
        let mut owners = vec![GAP; (most - least + reach.abs()) as usize + 1];
        for (index, offset) in (0..lanes).rev().flat_map(|i| offsets.iter().map(move |o| (i, o))) {
            owners[(origin + offset + stride * index as isize) as usize] = index as u8;
        }
        let stages = (1..=stride.trailing_zeros()).map(|halvings| 1 << halvings);
        let stages = stages.filter(|&spacing| spacing < stride.unsigned_abs()).collect();
        Self { lane, lanes, stride, origin, owners, stages }
    }

    fn place(&self, offset: isize, index: usize) -> usize {
        (self.origin + offset + self.stride * index as isize) as usize
    }

    /// The first place of the vector in memory that holds `place`. The last overlaps its neighbour.
    fn window(&self, place: usize) -> usize {
        (place - place % self.lanes).min(self.owners.len() - self.lanes)
    }

    fn access(&self, base: &Access, window: usize) -> Access {
        let bytes = base.bytes + (window as isize - self.origin) * self.lane.size() as isize;
        let width = Width::Window(self.owners[window..][..self.lanes].into());
        Access { bytes, width, ..base.clone() }
    }

    /// Evenly spaced places, of which those without an element may hold anything.
    fn places(&self, first: usize, spacing: usize) -> Vec<Option<usize>> {
        let is_owned = |&place: &usize| self.owners.get(place).is_some_and(|&it| it != GAP);
        (0..self.lanes).map(|lane| Some(first + lane * spacing).filter(is_owned)).collect()
    }
}

impl<'b> Unrolling<'b> {
    /// The elements at `offset` of each index.
    pub(super) fn load_column(
        &mut self,
        lattice: &Lattice,
        base: &Access,
        offset: isize,
    ) -> Val<'b> {
        let mut windows = FxHashMap::default();
        let mut find = |this: &mut Self, place: usize| {
            let window = lattice.window(place);
            let load = || {
                let source = Source::Load(lattice.access(base, window));
                this.of_operand(lattice.lane, source, base.operand)
            };
            (*windows.entry(window).or_insert_with(load), place - window)
        };
        let places: Vec<_> = (0..lattice.lanes).map(|at| Some(lattice.place(offset, at))).collect();
        self.collect(lattice, &places, &lattice.stages, &mut find)
    }

    /// Stores each value at its offset of each index.
    pub(super) fn store_columns(
        &mut self,
        lattice: &Lattice,
        base: &Access,
        columns: &[(isize, Val<'b>)],
    ) {
        let mut held = FxHashMap::default();
        for &(offset, value) in columns {
            held.extend((0..lattice.lanes).map(|at| (lattice.place(offset, at), (value, at))));
        }
        let stages: Vec<usize> = lattice.stages.iter().copied().rev().collect();
        for start in (0..lattice.owners.len()).step_by(lattice.lanes) {
            let window = lattice.window(start);
            let places = lattice.places(window, 1);
            if places.iter().any(Option::is_some) {
                let value = self.collect(lattice, &places, &stages, &mut |_, place| held[&place]);
                self.blocks.push(Stmt::Store(lattice.access(base, window), value.id));
            }
        }
    }

    /// The vector of `places`, by way of vectors with the spacings of `stages`, the last first.
    fn collect(
        &mut self,
        lattice: &Lattice,
        places: &[Option<usize>],
        stages: &[usize],
        find: &mut dyn FnMut(&mut Self, usize) -> Held<'b>,
    ) -> Val<'b> {
        let mut known = FxHashMap::default();
        let mut source = |place: usize| {
            let Some((&spacing, earlier)) = stages.split_last() else { return find(self, place) };
            let lane = place / spacing % lattice.lanes;
            let first = place - lane * spacing;
            let make = || self.collect(lattice, &lattice.places(first, spacing), earlier, find);
            (*known.entry(first).or_insert_with(make), lane)
        };
        let sources = places.iter().map(|place| place.map(&mut source)).collect();
        self.pick(sources)
    }

    /// The vector of the given lanes of others, which it takes two at a time.
    fn pick(&mut self, mut lanes: Vec<Option<Held<'b>>>) -> Val<'b> {
        let mut so_far = lanes.iter().flatten().next().expect("some lane is wanted").0;
        loop {
            let other = lanes.iter().flatten().map(|held| held.0).find(|it| it.id != so_far.id);
            let pair = [so_far, other.unwrap_or(so_far)];
            let number = |held: &Option<Held>| {
                let (value, lane) = (*held)?;
                Some((pair.iter().position(|it| it.id == value.id)? * self.lanes + lane) as u8)
            };
            let picks: Box<[_]> = lanes.iter().map(number).collect();
            if other.is_none() && picks.iter().zip(0..).all(|(pick, at)| pick.unwrap_or(at) == at) {
                return so_far;
            }
            so_far = self.blocks.shuffle(Shuffle::Pick(picks.clone()), &pair);
            for (at, _) in picks.iter().enumerate().filter(|(_, pick)| pick.is_some()) {
                lanes[at] = Some((so_far, at));
            }
        }
    }
}
