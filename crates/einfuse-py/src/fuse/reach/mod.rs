//! Finds the objects that a function can name.
//!
//! No hook sees a write through such a name, and it is where a deferred array escapes to. The search
//! follows globals, captured variables, defaults, containers and attributes, by the names in the code
//! of the functions that it meets. It runs none of the program's code.

mod python;

use ::numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{
    IntoPyDict, PyDict, PyFrozenSet, PyList, PyModule, PySet, PyTuple, PyType, PyWeakref,
};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use self::python::{Code, Known, attributes};
use super::array::is_atom;
use super::containers::is_taken_for_atoms;
use crate::Object;
use crate::interop::numpy;

/// A function counts as this many objects, since its code takes long to read for the first time.
const FUNCTION: usize = 8;
/// This many numbers or strings in a long container count as one object.
const ATOMS: usize = 8;
/// Keeps one long container from using up the search before the rest has been seen.
const FIRST_ITEMS: usize = 64;

/// Where an object was found.
pub enum Slot<'a, 'py> {
    Key(&'a Bound<'py, PyDict>, &'a Object<'py>),
    Index(&'a Object<'py>, usize),
    Attribute(&'a Object<'py>, &'a Object<'py>),
    Fixed,
}

impl<'py> Slot<'_, 'py> {
    pub fn set(&self, value: &Object<'py>) -> PyResult<()> {
        match *self {
            Self::Key(dict, key) => dict.set_item(key, value),
            Self::Index(items, at) => items.set_item(at, value),
            Self::Attribute(owner, name) => {
                Known::get(value.py())?.set_attribute.call1(value.py(), (owner, name, value))?;
                Ok(())
            }
            Self::Fixed => Ok(()),
        }
    }
}

/// What the search does after it has shown an object.
pub enum Next {
    Enter,
    Skip,
    Stop,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Names {
    /// Those that the code reads.
    Read,
    /// Also the globals that it assigns, and every attribute.
    Written,
}

pub type Show<'a, 'py> = &'a mut dyn FnMut(Slot<'_, 'py>, &Object<'py>) -> PyResult<Next>;

/// The attributes of an instance, a class or a module.
struct Namespace<'py> {
    /// The class, whose `entries` must not be set directly.
    class: Option<Object<'py>>,
    entries: Bound<'py, PyDict>,
    /// How many tuples of names have been looked up in it, or `usize::MAX` once all of it is shown.
    done: usize,
}

struct Search<'a, 'py> {
    known: &'static Known,
    show: Show<'a, 'py>,
    names: Names,
    /// How many more objects may be shown. `None` once the search is told to stop.
    budget: Option<usize>,
    /// In the order of discovery, so that the nearest come first.
    objects: SmallVec<[Object<'py>; 16]>,
    /// The containers with more than [`FIRST_ITEMS`].
    long: Vec<Object<'py>>,
    /// The addresses of `objects` and the members of classes.
    seen: FxHashSet<usize>,
    attributes: SmallVec<[Bound<'py, PyTuple>; 8]>,
    /// Whether some code computes the name of an attribute.
    takes_any_attribute: bool,
    namespaces: Vec<Namespace<'py>>,
}

/// Shows what can be reached from `roots`. False if that is more than `budget` objects.
pub fn search<'py>(
    roots: &[&Object<'py>],
    names: Names,
    budget: usize,
    show: Show<'_, 'py>,
) -> PyResult<bool> {
    let mut search = Search {
        known: Known::get(roots[0].py())?,
        show,
        names,
        budget: Some(budget),
        objects: SmallVec::new(),
        long: Vec::new(),
        seen: FxHashSet::with_capacity_and_hasher(28, Default::default()),
        attributes: SmallVec::new(),
        takes_any_attribute: names == Names::Written,
        namespaces: Vec::new(),
    };
    roots.iter().try_for_each(|root| search.add(Slot::Fixed, root))?;
    let mut next = 0;
    while search.goes_on() {
        if let Some(object) = search.objects.get(next).cloned() {
            search.enter(&object)?;
            next += 1;
        } else if let Some(container) = search.long.pop() {
            search.add_items(&container, search.budget.unwrap_or(0))?;
        } else {
            break;
        }
        if next == search.objects.len() || search.takes_any_attribute {
            search.look_up_attributes()?;
        }
    }
    Ok(search.budget != Some(0))
}

impl<'py> Search<'_, 'py> {
    fn goes_on(&self) -> bool {
        self.budget > Some(0)
    }

    fn spend(&mut self, objects: usize) {
        self.budget = self.budget.map(|left| left.saturating_sub(objects));
    }

    /// Whether it must find every name, or else give up. Otherwise it looks in the likely places.
    fn is_thorough(&self) -> bool {
        self.names == Names::Read
    }

    fn is_new(&mut self, object: &Object<'py>) -> bool {
        self.seen.insert(object.as_ptr().addr())
    }

    fn add(&mut self, slot: Slot<'_, 'py>, object: &Object<'py>) -> PyResult<()> {
        if !self.goes_on() {
            return Ok(());
        }
        self.spend(1);
        if !is_atom(object) && !self.known.inert.contains(&object.as_ptr().addr()) {
            match (self.show)(slot, object)? {
                Next::Enter if self.is_new(object) => self.objects.push(object.clone()),
                Next::Enter | Next::Skip => {}
                Next::Stop => self.budget = None,
            }
        }
        Ok(())
    }

    fn add_entry(&mut self, dict: &Bound<'py, PyDict>, key: &Object<'py>) -> PyResult<()> {
        dict.get_item(key)?.map_or(Ok(()), |value| self.add(Slot::Key(dict, key), &value))
    }

    fn add_namespace(&mut self, class: Option<Object<'py>>, entries: Bound<'py, PyDict>) {
        self.namespaces.push(Namespace { class, entries, done: 0 });
    }

    fn look_up_attributes(&mut self) -> PyResult<()> {
        let count = if self.takes_any_attribute { usize::MAX } else { self.attributes.len() };
        for at in (0..self.namespaces.len()).rev() {
            let done = std::mem::replace(&mut self.namespaces[at].done, count);
            if done == count {
                // Those before it were added no later.
                break;
            }
            let (class, entries) =
                (self.namespaces[at].class.clone(), &self.namespaces[at].entries);
            let entries = entries.clone();
            let names: SmallVec<[_; 32]> = match self.takes_any_attribute {
                true => entries.keys().iter().collect(),
                false => self.attributes[done..].iter().flatten().collect(),
            };
            for name in &names {
                match (&class, entries.get_item(name)?) {
                    (Some(class), Some(value)) => self.add(Slot::Attribute(class, name), &value)?,
                    (None, Some(value)) => self.add(Slot::Key(&entries, name), &value)?,
                    (_, None) => {}
                }
            }
        }
        Ok(())
    }

    fn enter(&mut self, object: &Object<'py>) -> PyResult<()> {
        let (py, class) = (object.py(), object.get_type());
        if class.is(&self.known.function) {
            self.enter_function(object)
        } else if let Some(array) = numpy::exact(object) {
            self.enter_array(array)
        } else if class.is(&self.known.partial) {
            let parts = [
                intern!(py, "__dict__"),
                intern!(py, "func"),
                intern!(py, "args"),
                intern!(py, "keywords"),
            ];
            parts.into_iter().try_for_each(|name| self.add(Slot::Fixed, &object.getattr(name)?))
        } else if class.is(&self.known.cell) {
            let name = intern!(py, "cell_contents");
            object.getattr(name).map_or(Ok(()), |it| self.add(Slot::Attribute(object, name), &it))
        } else if let Ok(module) = object.cast::<PyModule>() {
            let name = module.dict().get_item(intern!(py, "__name__"))?;
            if !self.known.is_library.call1(py, (name, self.is_thorough()))?.is_truthy(py)? {
                self.add_namespace(None, module.dict());
            }
            Ok(())
        } else if let Ok(class) = object.cast::<PyType>() {
            self.enter_class(class, None).map(drop)
        } else {
            if let Ok(array) = object.cast::<PyUntypedArray>() {
                self.enter_array(array)?;
            } else if let Some(target) = object.cast::<PyWeakref>().ok().and_then(|it| it.upgrade())
            {
                self.add(Slot::Fixed, &target)?;
            }
            let has_more = self.add_items(object, FIRST_ITEMS)?;
            self.long.extend((has_more == Some(true)).then(|| object.clone()));
            let is_container = has_more.is_some();
            // SAFETY: the type is alive.
            let flags = unsafe { pyo3::ffi::PyType_GetFlags(class.as_type_ptr()) };
            let is_builtin = flags & pyo3::ffi::Py_TPFLAGS_IMMUTABLETYPE != 0;
            if is_container && is_builtin {
                return Ok(());
            }
            let own = attributes(object)?;
            if let Some(own) = &own {
                self.add_entry(own, intern!(py, "__wrapped__"))?;
                self.add_namespace(None, own.clone());
            }
            let is_all_seen = !is_builtin && self.enter_class(&class, Some(object))?;
            if let Some(own) = own.as_ref().filter(|_| !is_builtin && !is_all_seen) {
                // A library's methods may use any attribute.
                self.add(Slot::Fixed, own)?;
            }
            if !is_container && !is_all_seen {
                // What a method, a partial, a property or a generator holds.
                for held in self.known.get_referents.bind(py).call1((object,))?.cast::<PyList>()? {
                    if !held.is(&class) && own.as_ref().is_none_or(|own| !own.is(&held)) {
                        self.add(Slot::Fixed, &held)?;
                    }
                }
            }
            Ok(())
        }
    }

    /// An array leads to its base, and to its elements if they are objects.
    fn enter_array(&mut self, array: &Bound<'py, PyUntypedArray>) -> PyResult<()> {
        let (py, name) = (array.py(), intern!(array.py(), "base"));
        if let Some(base) = numpy::base(array) {
            self.add_namespace(None, [(name, base)].into_py_dict(py)?);
        }
        if array.dtype().has_object() {
            self.spend(array.len() / ATOMS);
            if self.goes_on() {
                let ndarray = py.get_type::<PyUntypedArray>();
                self.add(Slot::Fixed, &ndarray.call_method1(intern!(py, "tolist"), (array,))?)?;
            }
        }
        Ok(())
    }

    fn enter_function(&mut self, function: &Object<'py>) -> PyResult<()> {
        let py = function.py();
        self.add(Slot::Fixed, &function.getattr(intern!(py, "__closure__"))?)?;
        let globals = function.getattr(intern!(py, "__globals__"))?.cast_into::<PyDict>()?;
        let Some(code) = Code::of(function, &globals, self.is_thorough())? else { return Ok(()) };
        self.spend(if code.escapes && self.is_thorough() { usize::MAX } else { FUNCTION });
        match &code.variables {
            Some(names) => {
                names.bind(py).iter().try_for_each(|it| self.add_entry(&globals, &it))?
            }
            None => self.add(Slot::Fixed, &globals)?,
        }
        match &code.attributes {
            Some(names) => self.attributes.push(names.bind(py).clone()),
            None => self.takes_any_attribute = true,
        }
        for name in code.modules.bind(py) {
            self.add_entry(self.known.modules.bind(py), &name)?;
        }
        self.add(Slot::Fixed, &function.getattr(intern!(py, "__defaults__"))?)?;
        self.add(Slot::Fixed, &function.getattr(intern!(py, "__kwdefaults__"))?)
    }

    /// The class of `instance`, or without one, a class that may be called. False if it has a base
    /// that is a library's.
    fn enter_class(
        &mut self,
        class: &Bound<'py, PyType>,
        instance: Option<&Object<'py>>,
    ) -> PyResult<bool> {
        type Dict<'py> = Bound<'py, PyDict>;
        let py = class.py();
        let (bases, is_own): (Bound<PyList>, bool) =
            self.known.classes_of.bind(py).call1((class, self.is_thorough()))?.extract()?;
        for base in bases {
            let (base, members, implicit, slots): (Object, Dict, Bound<PyList>, Dict) =
                base.extract()?;
            if self.is_new(&members) {
                implicit.iter().try_for_each(|name| self.add_entry(&members, &name))?;
                self.add_namespace(Some(base), members.clone());
            }
            let Some(instance) = instance else {
                self.add_entry(&members, intern!(py, "__init__"))?;
                continue;
            };
            for (name, slot) in slots {
                if let Ok(value) = slot.call_method1(intern!(py, "__get__"), (instance,)) {
                    self.add(Slot::Attribute(instance, &name), &value)?;
                }
            }
        }
        Ok(is_own)
    }

    /// `most`, or none for a long container of numbers and strings.
    fn room(
        &mut self,
        most: usize,
        length: usize,
        mut items: impl Iterator<Item = Object<'py>>,
    ) -> usize {
        if !is_taken_for_atoms(length, || items.next()) {
            return most;
        }
        if !self.is_thorough() {
            return 0;
        }
        self.spend(length / ATOMS);
        if self.goes_on() && !items.all(|it| is_atom(&it)) { most } else { 0 }
    }

    /// Adds the last `most` items of a container, the latest first. If it is one, gives whether it
    /// has more.
    fn add_items(&mut self, object: &Object<'py>, most: usize) -> PyResult<Option<bool>> {
        let is_set =
            object.is_exact_instance_of::<PySet>() || object.is_exact_instance_of::<PyFrozenSet>();
        Ok(Some(if let Ok(dict) = object.cast::<PyDict>() {
            let room = self.room(most, dict.len(), dict.iter().map(|it| it.1));
            if room > 0 && !dict.is_empty() {
                dict.keys().iter().rev().take(room).try_for_each(|it| self.add_entry(dict, &it))?;
            }
            room > 0 && dict.len() > room
        } else if let Ok(list) = object.cast::<PyList>() {
            let room = self.room(most, list.len(), list.iter());
            let mut items = list.iter().enumerate().rev().take(room);
            items.try_for_each(|(at, it)| self.add(Slot::Index(object, at), &it))?;
            room > 0 && list.len() > room
        } else if let Ok(tuple) = object.cast::<PyTuple>() {
            let room = self.room(most, tuple.len(), tuple.iter());
            tuple.iter().take(room).try_for_each(|item| self.add(Slot::Fixed, &item))?;
            room > 0 && tuple.len() > room
        } else if object.get_type().is(&self.known.deque) {
            let length = object.len()?;
            let room = self.room(most, length, object.try_iter()?.flatten());
            for at in (0..length).rev().take(room) {
                self.add(Slot::Index(object, at), &object.get_item(at)?)?;
            }
            room > 0 && length > room
        } else if is_set {
            let room = self.room(most, object.len()?, object.try_iter()?.flatten());
            object.try_iter()?.take(room).try_for_each(|item| self.add(Slot::Fixed, &item?))?;
            room > 0 && object.len()? > room
        } else {
            return Ok(None);
        }))
    }
}
