//! Programs by a key that is quicker to make than the program.

use std::borrow::Borrow;
use std::cell::{RefCell, RefMut};
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::rc::Rc;

use einfuse::Program;
use lru::LruCache;
use pyo3::prelude::*;
use rustc_hash::FxBuildHasher;

/// Bounds the memory of a process that makes new programs for ever.
const ENTRIES: NonZeroUsize = NonZeroUsize::new(512).unwrap();

/// A static that only the holder of the GIL touches.
pub struct UnderGil<T>(RefCell<T>);

// SAFETY: access takes the GIL's token, and no Python code runs while the cell is borrowed.
unsafe impl<T> Sync for UnderGil<T> {}

impl<T> UnderGil<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    #[inline]
    pub fn get(&self, _: Python<'_>) -> RefMut<'_, T> {
        self.0.borrow_mut()
    }
}

/// The values that were used last.
pub struct Cache<K, V = Program>(UnderGil<Option<LruCache<K, Rc<V>, FxBuildHasher>>>);

impl<K: Hash + Eq, V> Cache<K, V> {
    pub const fn new() -> Self {
        Self(UnderGil::new(None))
    }

    #[inline]
    pub fn find<Q: Hash + Eq + ?Sized>(&self, py: Python<'_>, key: &Q) -> Option<Rc<V>>
    where
        K: Borrow<Q>,
    {
        self.0.get(py).as_mut()?.get(key).cloned()
    }

    #[cold]
    pub fn insert(&self, py: Python<'_>, key: K, value: V) -> Rc<V> {
        let (value, new) = (Rc::new(value), || LruCache::with_hasher(ENTRIES, FxBuildHasher));
        // Dropped after the borrow has ended, since that may run Python code.
        let _evicted = self.0.get(py).get_or_insert_with(new).push(key, value.clone());
        value
    }

    #[inline]
    pub fn get<Q: Hash + Eq + ToOwned<Owned = K> + ?Sized>(
        &self,
        py: Python<'_>,
        key: &Q,
        build: impl FnOnce() -> PyResult<V>,
    ) -> PyResult<Rc<V>>
    where
        K: Borrow<Q>,
    {
        match self.find(py, key) {
            Some(value) => Ok(value),
            None => Ok(self.insert(py, key.to_owned(), build()?)),
        }
    }
}

/// The program that `$build` makes from these variables, and from nothing else that varies.
macro_rules! cached {
    ($py:expr, ($($name:ident: $type:ty),*) => $build:expr) => {{
        static PROGRAMS: $crate::cache::Cache<($($type,)*)> = $crate::cache::Cache::new();
        let key = ($($name,)*);
        PROGRAMS.get($py, &key, || {
            let ($($name,)*) = key.clone();
            $build
        })?
    }};
}
pub(crate) use cached;
