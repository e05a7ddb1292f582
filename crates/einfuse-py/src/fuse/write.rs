//! Writes: slice assignment, in-place operators and `out=`.
//!
//! One that replaces all of a temporary is deferred. Any other runs at its statement, after the
//! pending values that read its target, and fused with those that it reads.

use std::rc::Rc;

use einfuse::{Builder, Kind, Layout, Transform};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyEllipsis;
use smallvec::{SmallVec, smallvec};

use super::array::{Array, Library, is_atom};
use super::node::{Node, Pending, State};
use super::record::Reader;
use super::storage::{Access, Storage};
use super::trace::Trace;
use super::{Deferred, shortcuts};
use crate::Object;
use crate::cache::Cache;
use crate::error::OrRaise;

/// NumPy copies up to this many elements sooner than a batch is set up.
pub const BRIEF_COPY: usize = 2048;

enum Target {
    /// All of a temporary, with its layout.
    Whole(Rc<Storage>, Rc<Layout>),
    Memory(Array, Option<Rc<Storage>>),
}

impl Target {
    fn of(trace: &Rc<Trace>, object: &Object<'_>) -> PyResult<Option<Self>> {
        let py = object.py();
        let writable = |it| Array::read(it).filter(|it| it.writable && !it.layout.is_empty());
        let deferred = match object.cast_exact::<Deferred>().map(Bound::get) {
            Ok(it) if !Rc::ptr_eq(it.trace(), trace) => return Ok(None),
            Ok(deferred) => deferred,
            Err(_) => return Ok(writable(object).map(|array| Self::Memory(array, None))),
        };
        let storage = deferred.storage.clone();
        if let Some(node) = storage.pending().filter(|_| deferred.view.is_none()) {
            return Ok(Some(Self::Whole(storage, node.layout.clone())));
        }
        let Some(array) = writable(deferred.memory(py)?) else { return Ok(None) };
        if storage.access.get() == Access::Own {
            let memory = Array::expect(storage.memory(py)?)?;
            if (memory.first, &memory.layout) == (array.first, &array.layout) {
                return Ok(Some(Self::Whole(storage, array.layout)));
            }
        }
        Ok(Some(Self::Memory(array, Some(storage))))
    }

    fn layout(&self) -> &Rc<Layout> {
        match self {
            Self::Whole(_, layout) | Self::Memory(Array { layout, .. }, _) => layout,
        }
    }

    /// Writes the node that `value` reads, cast freely. False if there is none or it does not fit.
    fn write(
        self,
        py: Python<'_>,
        trace: &Rc<Trace>,
        value: impl FnOnce(&mut Reader) -> PyResult<Option<Rc<Node>>>,
    ) -> PyResult<bool> {
        if let Self::Memory(array, storage) = &self {
            // Before the value is read, which may depend on what this stores.
            storage.as_ref().map_or(Ok(()), |storage| storage.settle(py))?;
            if !trace.is_idle() {
                trace.evaluate(py, &[], &[array.span()])?;
            }
        }
        let mut reader = Reader::new(trace);
        let Some(value) = value(&mut reader)? else { return Ok(false) };
        let library = match &self {
            Self::Whole(storage, _) => storage.library,
            Self::Memory(array, _) => array.library,
        };
        if library.with(value.library).is_none() {
            return Ok(false);
        }
        let Some(node) = conform(py, value, self.layout(), library)? else { return Ok(false) };
        match self {
            Self::Whole(storage, _) => {
                storage.defer(node);
                if reader.is_urgent {
                    storage.settle(py)?;
                }
            }
            Self::Memory(array, _) if overlaps_itself(&array.layout) => return Ok(false),
            Self::Memory(array, _) => trace.evaluate_into(node, array.object.bind(py))?,
        }
        Ok(true)
    }
}

/// Whether, by order of stride, some axis does not step over all of the axes inside it.
fn overlaps_itself(layout: &Layout) -> bool {
    let strides = layout.byte_strides().iter().map(|stride| stride.unsigned_abs());
    let mut axes: SmallVec<[_; 4]> = strides.zip(layout.shape()).filter(|it| *it.1 > 1).collect();
    axes.sort_unstable();
    let reach =
        |inner, (stride, n): (usize, &usize)| (stride >= inner).then(|| inner + stride * (n - 1));
    axes.into_iter().try_fold(layout.dtype().size(), reach).is_none()
}

/// `value`, cast and broadcast to `layout`, if its shape allows that.
fn conform(
    py: Python<'_>,
    value: Rc<Node>,
    layout: &Rc<Layout>,
    library: Library,
) -> PyResult<Option<Rc<Node>>> {
    static PROGRAMS: Cache<Vec<usize>> = Cache::new();
    // The result of an in-place operator is new, and usually fits as it is. A cast rounds halves.
    let is_exact = layout.dtype() == layout.dtype().arithmetic() && value.layout == *layout;
    let is_new = matches!(&*value.state.borrow(), State::Pending(it) if !it.is_view);
    if is_exact && is_new && Rc::strong_count(&value) == 1 && value.library == library {
        return Ok(Some(value));
    }
    let (from, to) = (value.layout.shape(), layout.shape());
    let stretches = |(from, to): (&usize, &usize)| from == to || *from == 1;
    if from.len() > to.len() || !from.iter().rev().zip(to.iter().rev()).all(stretches) {
        return Ok(None);
    }
    let mut key: SmallVec<[usize; 8]> = smallvec![layout.dtype() as usize];
    key.extend_from_slice(if from == to { &[] } else { to });
    let program = PROGRAMS.get(py, &key[..], || {
        let mut builder = Builder::new();
        let mut value = builder.operand("x");
        value = builder.cast(value, layout.dtype());
        if from != to {
            value = builder.transform(value, Transform::Broadcast(to.into()));
        }
        builder.returning(value).or_raise()
    })?;
    let pending = Pending::unary(&program, value);
    Ok(Some(Node::new(layout.clone(), library, State::Pending(pending))))
}

/// Writes the result of an op to its `out`. False if that is left to the op's own library.
pub fn output(
    trace: &Rc<Trace>,
    out: &Object<'_>,
    value: impl FnOnce(&mut Reader) -> PyResult<Option<Rc<Node>>>,
) -> PyResult<bool> {
    let Some(target) = Target::of(trace, out)? else { return Ok(false) };
    let to = target.layout().clone();
    let fits =
        |from: &Layout| from.shape() == to.shape() && from.dtype().casts_same_kind_to(to.dtype());
    target.write(out.py(), trace, |reader| Ok(value(reader)?.filter(|node| fits(&node.layout))))
}

/// `target[...] = value`. False, with nothing written, if that is left to the target's library.
#[pyfunction]
pub fn assign_to(target: &Bound<'_, Deferred>, value: &Object<'_>) -> PyResult<bool> {
    let Deferred { storage, view, .. } = target.get();
    // `x[1:] += y` ends by assigning the slice to itself.
    if let Ok(source) = value.cast_exact::<Deferred>()
        && let (Some(from), Some(to)) = (&source.get().view, view)
        && let [Some(from), Some(to)] = [from, to].map(|it| Array::read(it.bind(target.py())))
        && (from.first, &from.layout) == (to.first, &to.layout)
        && to.writable
        && !matches!(to.library, Library::Torch(_))
    {
        return Ok(true);
    }
    let is_done = assign(&storage.trace, storage.library, target, value)?;
    if let Some(node) = storage.pending().filter(|_| is_done && view.is_none())
        && let State::Pending(copy) = &*node.state.borrow()
        && !node.layout.shape().is_empty()
        && !is_atom(value)
    {
        shortcuts::note(&copy.program, &node.layout, std::slice::from_ref(value), target);
    }
    Ok(is_done)
}

/// As [`assign_to`], for any array of this library.
pub fn assign(
    trace: &Rc<Trace>,
    library: Library,
    target: &Object<'_>,
    value: &Object<'_>,
) -> PyResult<bool> {
    let py = target.py();

    if matches!(library, Library::Torch(_)) || !trace.records(py)? {
        return Ok(false);
    }
    trace.limit_backlog(py)?;
    let Some(place) = Target::of(trace, target)? else { return Ok(false) };
    let (layout, waits) = (place.layout().clone(), matches!(place, Target::Whole(..)));
    let mut value = value.clone();
    if is_atom(&value) {
        if !waits || library != Library::NumPy {
            return Ok(false);
        }
        let element = library.allocate(py, &Layout::contiguous(layout.dtype(), &[]).or_raise()?)?;
        element.call_method1(intern!(py, "__setitem__"), (PyEllipsis::get(py), value))?;
        value = element;
    }
    place.write(py, trace, |reader| {
        let is_left = |node: &Rc<Node>| {
            let (from, to) = (node.layout.dtype(), layout.dtype());
            let is_brief = !waits && !node.is_pending() && from == to && layout.len() <= BRIEF_COPY;
            // NumPy warns when it drops an imaginary part.
            is_brief || (from.kind() == Kind::Complex && to.kind() != Kind::Complex)
        };
        Ok(reader.node(&value)?.filter(|node| !is_left(node)))
    })
}
