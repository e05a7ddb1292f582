//! Replaces the arrays in tuples, lists and dicts.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use rustc_hash::FxHashSet;

use super::array::is_atom;
use crate::Object;
use crate::interop::numpy;

/// Deeper than any array's nested list, and far from the end of the stack.
const MAX_DEPTH: usize = 80;
/// Keeps a long table of numbers or strings from being read on every call.
const LONG: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// A list or dict with a replaced item is copied.
    Copy,
    /// It is changed, so that every name for it sees what the function does to it.
    InPlace,
}

pub type Convert<'a, 'py> = &'a mut dyn FnMut(&Object<'py>) -> PyResult<Option<Object<'py>>>;

pub fn is_sequence(object: &Object<'_>) -> bool {
    object.is_exact_instance_of::<PyList>() || object.is_exact_instance_of::<PyTuple>()
}

/// Whether a container of this length, with this first item, is taken to hold no arrays.
pub fn is_taken_for_atoms<'py>(length: usize, first: impl FnOnce() -> Option<Object<'py>>) -> bool {
    length > LONG && first().is_some_and(|it| is_atom(&it))
}

/// `object`, with each item that is not a container replaced by what `convert` gives, if anything.
pub fn replace<'py>(
    object: &Object<'py>,
    mode: Mode,
    convert: Convert<'_, 'py>,
) -> PyResult<Object<'py>> {
    let mut walk = Replacer { mode, convert, seen: FxHashSet::default() };
    Ok(walk.visit(object, 0)?.unwrap_or_else(|| object.clone()))
}

struct Replacer<'a, 'py> {
    mode: Mode,
    convert: Convert<'a, 'py>,
    /// The lists and dicts that have been changed in place, or are being copied.
    seen: FxHashSet<usize>,
}

impl<'py> Replacer<'_, 'py> {
    /// `None` if `object` stays.
    fn visit(&mut self, object: &Object<'py>, depth: usize) -> PyResult<Option<Object<'py>>> {
        if depth > MAX_DEPTH {
            return Ok(None);
        }
        if object.is_exact_instance_of::<super::Deferred>() || numpy::exact(object).is_some() {
            return (self.convert)(object);
        }
        if let Ok(tuple) = object.cast::<PyTuple>() {
            return self.tuple(tuple, depth + 1);
        }
        // A subclass may have other ideas about its items.
        if object.is_exact_instance_of::<PyList>() || object.is_exact_instance_of::<PyDict>() {
            return self.mutable(object, depth + 1);
        }
        (self.convert)(object)
    }

    fn tuple(
        &mut self,
        tuple: &Bound<'py, PyTuple>,
        depth: usize,
    ) -> PyResult<Option<Object<'py>>> {
        let (py, mut items) = (tuple.py(), crate::call::Objects::new());
        let is_named = !tuple.is_exact_instance_of::<PyTuple>();
        if is_named && !tuple.hasattr(intern!(py, "_make"))? {
            return (self.convert)(tuple);
        }
        for (at, item) in tuple.iter_borrowed().enumerate() {
            if let Some(new) = self.visit(&item, depth)? {
                if items.is_empty() {
                    crate::call::push_items(&mut items, tuple);
                }
                items[at] = new;
            }
        }
        if items.is_empty() {
            return Ok(None);
        }
        let items = PyTuple::new(py, items.drain(..))?.into_any();
        Ok(Some(if is_named { tuple.call_method1(intern!(py, "_make"), (items,))? } else { items }))
    }

    fn mutable(&mut self, object: &Object<'py>, depth: usize) -> PyResult<Option<Object<'py>>> {
        let (py, address, length) = (object.py(), object.as_ptr().addr(), object.len()?);
        if length == 0 || !self.seen.insert(address) {
            return Ok(None);
        }
        let dict = object.cast::<PyDict>().ok();
        let first =
            || dict.map_or_else(|| object.get_item(0).ok(), |it| it.iter().next().map(|it| it.1));
        if self.mode != Mode::Copy && is_taken_for_atoms(length, first) {
            return Ok(None);
        }
        let entries: Vec<_> = match dict {
            Some(dict) => dict.iter().map(|(key, value)| (Some(key), value)).collect(),
            None => object.cast::<PyList>()?.iter().map(|value| (None, value)).collect(),
        };
        let mut copy = None;
        for (at, (key, value)) in entries.into_iter().enumerate() {
            let Some(new) = self.visit(&value, depth)? else { continue };
            if self.mode == Mode::Copy && copy.is_none() {
                copy = Some(object.call_method0(intern!(py, "copy"))?);
            }
            let target = copy.as_ref().unwrap_or(object);
            match key {
                Some(key) => target.cast::<PyDict>()?.set_item(key, new)?,
                None => target.cast::<PyList>()?.set_item(at, new)?,
            }
        }
        if self.mode == Mode::Copy {
            self.seen.remove(&address);
        }
        Ok(copy)
    }
}
