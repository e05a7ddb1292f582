//! Reads a view of a pending value.
//!
//! The array's own library takes the view, of memory that is not yet filled, so its rules and
//! errors hold as they are. This works out from the strides which elements the view has.

use std::cmp::Reverse;
use std::rc::Rc;

use einfuse::{Builder, Layout, Op, Program, Transform};
use pyo3::prelude::*;
use smallvec::{SmallVec, smallvec};

use super::array::{Array, push_layout};
use super::node::{Node, Pending, State};
use crate::cache::Cache;
use crate::error::OrRaise;

/// A value is stored if a view has fewer than one in this many of its elements. Such views come
/// in loops, and each offset would need a plan of its own.
const SLIVER: usize = 8;

/// The elements of `view`, once `value` is in `memory`. `None` if `value` is better stored first.
pub fn of_pending(
    py: Python<'_>,
    value: Rc<Node>,
    memory: &Array,
    view: &Array,
) -> PyResult<Option<Rc<Node>>> {
    static PROGRAMS: Cache<Vec<usize>> = Cache::new();
    let (base, layout) = (&value.layout, &view.layout);
    let offset = view.first.addr().wrapping_sub(memory.first.addr());
    if offset == 0 && layout == base {
        return Ok(Some(value));
    }
    let (size, span) = (base.dtype().size(), view.span());
    let is_part = layout.dtype() == base.dtype().real();
    if layout.len() < base.len() / SLIVER
        || span.start < memory.first.addr()
        || span.end > memory.span().end
        || (layout.dtype() != base.dtype() && !is_part)
        || !offset.is_multiple_of(layout.dtype().size())
        || layout.byte_strides().iter().any(|stride| stride.unsigned_abs() % size != 0)
    {
        return Ok(None);
    }
    let mut key: SmallVec<[usize; 24]> = smallvec![offset];
    push_layout(&mut key, base);
    push_layout(&mut key, layout);
    let program = PROGRAMS.get(py, &key[..], || program(base, layout, offset).or_raise())?;
    let library = value.library;
    let pending = Pending { is_view: true, ..Pending::unary(&program, value) };
    Ok(Some(Node::new(layout.clone(), library, State::Pending(pending))))
}

#[cold]
fn program(base: &Layout, view: &Layout, offset: usize) -> einfuse::Result<Program> {
    let (mut builder, size) = (Builder::new(), base.dtype().size());
    let mut value = builder.operand("x");
    if view.dtype() != base.dtype() {
        let part = Op::named(if offset.is_multiple_of(size) { "real" } else { "imag" })?;
        value = builder.apply(part, &[value], None);
    }
    let start = (offset - offset % size) as isize;
    let direct = strided(base, view, start);
    if base.transform(&direct).is_ok() {
        value = builder.transform(value, direct);
        return builder.returning(value);
    }
    // An axis of the view runs across several of the base.
    let mut order: Vec<isize> = (0..base.shape().len() as isize).collect();
    order.sort_by_key(|&axis| Reverse(base.byte_strides()[axis as usize]));
    value = builder.transform(value, Transform::Permute(order));
    let extents = view.shape().iter().map(|&extent| extent as isize);
    let transforms = match view.len() == base.len() && view.is_row_major() {
        true => vec![Transform::Reshape(extents.collect())],
        false => {
            let flat = Layout::contiguous(base.dtype(), &[base.len()])?;
            vec![Transform::Reshape(vec![-1]), strided(&flat, view, start)]
        }
    };
    let value = transforms.into_iter().fold(value, |value, it| builder.transform(value, it));
    builder.returning(value)
}

/// The view whose first step along each axis is that of `view`. `base` is dense, so if this stays
/// within its extents then it is `view`.
fn strided(base: &Layout, view: &Layout, start: isize) -> Transform {
    let index = |offset: isize| {
        let axes = base.shape().iter().zip(base.byte_strides());
        axes.map(move |(&n, &stride)| if n > 1 { offset / stride % n as isize } else { 0 })
    };
    let axes = view.shape().iter().zip(view.byte_strides()).map(|(&extent, &stride)| {
        let next = index(if extent > 1 { start + stride } else { start });
        (extent, next.zip(index(start)).map(|(next, first)| next - first).collect())
    });
    Transform::Strided { origin: index(start).collect(), axes: axes.collect() }
}
