//! Python bindings. Each function picks a `Program` of the `einfuse` crate and hands it to
//! [`call`] with its operands; none has semantics of its own.

mod along;
mod arguments;
mod cache;
mod call;
mod chunks;
mod device;
mod elementwise;
mod error;

mod fuse;
mod interop;
mod operand;
mod primitives;
mod products;
mod reductions;
mod runtime;
mod tensor;
mod text;

use pyo3::prelude::*;

/// Any Python object.
type Object<'py> = Bound<'py, PyAny>;

// Operands' shapes are borrowed from NumPy's arrays, which only the GIL keeps still.
#[pymodule(gil_used = true)]
mod _einfuse {
    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use crate::{
        along::{gather, join, scan},
        chunks::run_kernel,
        device::{add_cuda_library_folder, devices},
        elementwise::{Elementwise, elementwise_functions},
        fuse::{
            Deferred, Tracer, assign_to, dispatch, expose, fall_back, laid_out, library_of,
            on_layouts,
        },
        interop::dlpack::import_dlpack,
        primitives::{
            add_assign, add_product, assign, contraction, elementwise_binary, elementwise_trinary,
            pairwise, permute, reduction,
        },
        products::{dot, einsum, matmul, tensordot, vecdot},
        reductions::{Reduction, reduction_functions},
        runtime::{
            after_fork, engine_names, get_num_threads, on_one_thread, release_memory,
            set_cache_limit, set_num_threads, watch_engine,
        },
        tensor::{Tensor, as_tensor, empty_tensor},
        text::{Compiled, compile, evaluate, explain},
    };
}
