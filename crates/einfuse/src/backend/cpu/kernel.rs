//! A compiled or interpreted nest, and the cache that shares it between plans.

use std::num::NonZero;
use std::sync::{Arc, Mutex};

use lru::LruCache;
use rustc_hash::FxBuildHasher;

use super::interpreter::{BLOCK_BYTES, Interpreter};
#[cfg(target_arch = "x86_64")]
use super::jit::{Isa, MachineCode};
use super::nest::{self, Spec, Target};
use crate::Engine;
use crate::lower::Prelude;

/// Each compiled kernel takes a mapping of at least a page, and processes may have only so many.
const CACHED_KERNELS: NonZero<usize> = NonZero::new(1024).unwrap();

/// The interpreter pays for each step as if its vectors were this long.
const INTERPRETED_BYTES: usize = 256;

pub(super) struct Kernel {
    pub prelude: Prelude,
    code: Code,
}

enum Code {
    #[cfg(target_arch = "x86_64")]
    Compiled(MachineCode, Isa),
    Interpreted(Interpreter),
}

type Key = (Spec, Engine, usize);

static CACHE: Mutex<Option<LruCache<Key, Arc<Kernel>, FxBuildHasher>>> = Mutex::new(None);

/// The bytes of the vectors that `engine` works with.
pub(super) fn vector_bytes(engine: Engine) -> usize {
    #[cfg(target_arch = "x86_64")]
    if let Some(isa) = Isa::detect(engine) {
        return isa.bytes();
    }

    let _ = engine;
    INTERPRETED_BYTES
}

pub(super) fn compiles(engine: Engine) -> bool {
    vector_bytes(engine) != INTERPRETED_BYTES
}

impl Kernel {
    /// `run` is the longest that a vector axis will be.
    pub fn get(spec: &Spec, engine: Engine, run: usize) -> Arc<Self> {
        let lanes = run.clamp(2, BLOCK_BYTES).next_power_of_two();
        let key = (spec.clone(), engine, if compiles(engine) { BLOCK_BYTES } else { lanes });
        // Never wait: after a fork, the lock's holder may not exist.
        let cached = CACHE.try_lock().ok().and_then(|mut cache| cache.as_mut()?.get(&key).cloned());
        cached.unwrap_or_else(|| {
            let kernel = Arc::new(Self::new(spec, engine, key.2));
            if let Ok(mut cache) = CACHE.try_lock() {
                let empty = || LruCache::with_hasher(CACHED_KERNELS, FxBuildHasher);
                cache.get_or_insert_with(empty).put(key, kernel.clone());
            }
            kernel
        })
    }

    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    fn new(spec: &Spec, engine: Engine, lanes: usize) -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(isa) = Isa::detect(engine) {
            let (nest, prelude) = nest::build(spec, isa.target());
            if let Some(code) = MachineCode::new(spec, &nest, isa) {
                return Self { prelude, code: Code::Compiled(code, isa) };
            }
        }
        let (nest, prelude) = nest::build(spec, Target::Blocks(lanes));
        Self { prelude, code: Code::Interpreted(Interpreter::new(spec, nest)) }
    }

    pub fn name(&self) -> &'static str {
        match &self.code {
            #[cfg(target_arch = "x86_64")]
            Code::Compiled(_, isa) => isa.name(),
            Code::Interpreted(_) => "interpreter",
        }
    }

    pub fn scratch_bytes(&self) -> usize {
        match &self.code {
            #[cfg(target_arch = "x86_64")]
            Code::Compiled(..) => 0,
            Code::Interpreted(interpreter) => interpreter.scratch_bytes,
        }
    }

    /// Runs one tile, and leaves `words` as they were unless a poll stops it.
    ///
    /// # Safety
    /// `words` are laid out as [`Words`](nest::Words) says, agree with the spec, have no extent of 0
    /// and describe valid memory. `scratch` has [`scratch_bytes`](Self::scratch_bytes) aligned bytes.
    #[inline]
    pub unsafe fn run(&self, words: &mut [u64], scratch: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.code {
                #[cfg(target_arch = "x86_64")]
                Code::Compiled(code, _) => code.run(words),
                Code::Interpreted(interpreter) => interpreter.run(words, scratch),
            }
        }
    }
}
