//! Remembers what the tables in Python make of a call, since they take longer than an op on
//! thousands of elements.
//!
//! A table's function depends only on the layouts of its arrays and the values of its other
//! arguments. If it records one program on all of those arrays and returns the result, a call that
//! is alike records that program straight away.

use std::cell::RefCell;
use std::rc::Rc;

use einfuse::{Layout, Program};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyString, PyTuple, PyType};
use smallvec::SmallVec;

use super::array::{Library, is_atom, push_layout};
use super::deferred::describe;
use super::recipe::Recipe;
use super::record::{find_trace, record};
use super::{Deferred, containers};
use crate::Object;
use crate::cache::Cache;
use crate::call::Objects;

/// Longer lists of arrays, and longer strings, are not worth a shortcut.
const MAX_WORDS: usize = 256;

/// A program that was recorded, with the objects that went in and came out.
struct Recorded {
    recipe: Recipe,
    operands: Vec<Py<PyAny>>,
    result: Py<PyAny>,
}

enum Watch {
    Off,
    On,
    One(Recorded),
}

thread_local! {
    /// What the table's function that this thread is in has recorded.
    static WATCH: RefCell<Watch> = const { RefCell::new(Watch::Off) };
}

/// Notes that `result` is `program` of `operands`, with this layout.
#[inline]
pub fn note(program: &Program, layout: &Rc<Layout>, operands: &[Object<'_>], result: &Object<'_>) {
    if let Watch::On = WATCH.replace(Watch::Off) {
        let operands = operands.iter().map(|it| it.clone().unbind()).collect();
        let (recipe, result) = (Recipe::with_layout(program, layout), result.clone().unbind());
        WATCH.set(Watch::One(Recorded { recipe, operands, result }));
    }
}

enum Source {
    /// Its position among the arrays of the call.
    Array(usize),
    Number(Py<PyAny>),
}

struct Shortcut {
    recipe: Recipe,
    sources: Vec<Source>,
    /// Keeps the addresses in the signature to themselves.
    _named: Vec<Py<PyAny>>,
}

/// All that a table's function can see of its arguments.
#[derive(Default)]
struct Signature<'py> {
    words: SmallVec<[usize; 64]>,
    arrays: Objects<'py>,
    named: SmallVec<[Object<'py>; 2]>,
}

impl<'py> Signature<'py> {
    /// `None` for an object that may change, or that is seldom met twice.
    fn add(&mut self, object: &Object<'py>) -> Option<()> {
        if self.words.len() > MAX_WORDS {
            return None;
        }
        self.words.push(object.get_type_ptr().addr());
        if object.is_exact_instance_of::<Deferred>() {
            return self.add_array(object);
        } else if let Ok(text) = object.cast_exact::<PyString>() {
            self.add_text(text.to_str().ok()?)?;
        } else if object.is_exact_instance_of::<PyInt>() {
            self.words.push(object.extract::<isize>().ok()? as usize);
        } else if let Ok(float) = object.cast_exact::<PyFloat>() {
            self.words.push(float.value().to_bits() as usize);
        } else if object.is_none() || object.is_exact_instance_of::<PyBool>() {
            self.words.push(object.as_ptr().addr());
        } else if let Ok(items) = object.cast_exact::<PyTuple>() {
            self.words.push(items.len());
            items.iter_borrowed().try_for_each(|item| self.add(&item))?;
        } else if containers::is_sequence(object) {
            self.words.push(object.len().ok()?);
            object.try_iter().ok()?.try_for_each(|item| self.add(&item.ok()?))?;
        } else if object.is_instance_of::<PyType>()
            || object.is_instance_of::<numpy::PyArrayDescr>()
        {
            self.add_name(object);
        } else {
            return self.add_array(object);
        }
        Some(())
    }

    fn add_array(&mut self, object: &Object<'py>) -> Option<()> {
        let (library, layout) = describe(object)?;
        let first_use = self.arrays.iter().position(|known| known.is(object));
        self.words.push(library.name().as_ptr().addr());
        self.words.push(first_use.unwrap_or(self.arrays.len()));
        push_layout(&mut self.words, &layout);
        self.arrays.push(object.clone());
        // PyTorch's rules depend on its settings.
        (!matches!(library, Library::Torch(_))).then_some(())
    }

    fn add_text(&mut self, text: &str) -> Option<()> {
        let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &it| word << 8 | usize::from(it));
        self.words.push(Some(text.len()).filter(|&length| length <= MAX_WORDS)?);
        text.as_bytes().chunks(size_of::<usize>()).for_each(|it| self.words.push(word(it)));
        Some(())
    }

    fn add_name(&mut self, object: &Object<'py>) {
        self.words.push(object.as_ptr().addr());
        self.named.push(object.clone());
    }

    fn shortcut(
        &self,
        py: Python<'py>,
        Recorded { recipe, operands, .. }: Recorded,
    ) -> Option<Shortcut> {
        // The function may have read the elements of any other array, as it does for an axis.
        let is_operand = |array: &Object| operands.iter().any(|operand| array.is(operand));
        self.arrays.iter().all(is_operand).then_some(())?;
        let source = |operand: Py<PyAny>| match self.arrays.iter().position(|it| it.is(&operand)) {
            Some(at) => Some(Source::Array(at)),
            None => is_atom(operand.bind(py)).then(|| Source::Number(operand)),
        };
        let sources = operands.into_iter().map(source).collect::<Option<_>>()?;
        let _named = self.named.iter().map(|it| it.clone().unbind()).collect();
        Some(Shortcut { recipe, sources, _named })
    }
}

/// What `ask` would give. It looks up `key` and `method` in a table, and calls that on the rest.
pub fn consult<'py>(
    (key, method): (&Object<'py>, &str),
    args: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
    ask: impl FnOnce() -> PyResult<Object<'py>>,
) -> PyResult<Object<'py>> {
    static KNOWN: Cache<Vec<usize>, Shortcut> = Cache::new();
    let (py, mut signature) = (key.py(), Signature::default());
    // A function that consults another in turn gets no shortcut.
    WATCH.set(Watch::Off);
    signature.add_name(key);
    let is_plain = signature.add_text(method).and_then(|()| signature.add(args)).is_some()
        && keywords.into_iter().flatten().all(|(name, value)| {
            signature.add(&name).and_then(|()| signature.add(&value)).is_some()
        });
    let arrays = &signature.arrays;
    let trace =
        find_trace(arrays).filter(|it| is_plain && it.small.operands(arrays, false).is_none());
    let Some(trace) = trace else { return ask() };
    if let Some(known) = KNOWN.find(py, &signature.words[..]) {
        let mut operands = Objects::new();
        for source in &known.sources {
            operands.push(match source {
                Source::Array(at) => arrays[*at].clone(),
                Source::Number(number) => number.bind(py).clone(),
            });
        }
        return record(trace, &known.recipe, &operands, None)?.map_or_else(ask, Ok);
    }

    WATCH.set(Watch::On);
    let result = ask();
    if let (Watch::One(recorded), Ok(result)) = (WATCH.replace(Watch::Off), &result)
        && result.is(&recorded.result)
        && !arrays.iter().any(|array| array.is(result))
        && let Some(shortcut) = signature.shortcut(py, recorded)
    {
        KNOWN.insert(py, signature.words.to_vec(), shortcut);
    }
    result
}
