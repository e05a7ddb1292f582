"""What the tracer asks of Python."""

import linecache
import math
import os
import sys
from operator import getitem as getitem, setitem as setitem
from typing import Any

import numpy as np

from .. import _interop
from .protocols import call as call, call_ufunc as call_ufunc, power as power

#: Gives an object that stays the same for as long as `np.errstate` does.
current_errstate = sys.modules["numpy._core.umath"]._extobj_contextvar.get

#: In the messages of Cython's and PyTorch's checks, and of Numba's.
_REFUSALS = ("Deferred", "can't unbox array")
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def traps_float_errors() -> bool:
    return not set(np.geterr().values()) <= {"ignore", "warn"}


def foreign_library(obj: Any) -> str | None:
    """The library of a plain PyTorch or CuPy array."""
    if type(obj) is getattr(sys.modules.get("torch"), "Tensor", None):
        return None if obj.requires_grad or obj.is_conj() or obj.is_neg() else "torch"
    return "cupy" if type(obj) is getattr(sys.modules.get("cupy"), "ndarray", None) else None


def span_of(obj: Any) -> tuple[int, int]:
    """The addresses of a buffer, or of all the storage of any of PyTorch's tensors."""
    if _interop.is_a(obj, "torch", "Tensor"):
        storage = obj.untyped_storage()
        return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
    return np.lib.array_utils.byte_bounds(np.asarray(memoryview(obj)))


def allocator(library: str, device: str) -> Any:
    """Makes arrays of PyTorch's or CuPy's, as `_interop.allocator` does."""
    module = sys.modules[library]
    if library == "torch":
        return _interop.allocator(0, (module.empty(0, device=device),))
    return _interop.allocator(int(device.partition(":")[2]), (module.empty((0,), "u1"),))


def foreign_size(obj: Any) -> int:
    """The number of elements of anything like an array."""
    is_array = hasattr(type(obj), "__array__")
    return math.prod(getattr(obj, "shape", ())) if is_array else 0


def kind_of(obj: Any) -> str:
    return f"{obj.dtype} ndarray" if type(obj) is np.ndarray else type(obj).__name__


def describe(what: Any) -> str:
    """A plan or a fallback, under the line of the program that led to it."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        if frame.f_code.co_name == "explain":
            break
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    source = linecache.getline(file, line).strip()
    place = "on return" if file.startswith(_PACKAGE) else f"{file}:{line}: {source}"
    if not isinstance(what, str):
        owner = getattr(getattr(what, "__self__", None), "__name__", "")
        prefix = f"{owner}." if isinstance(getattr(what, "__self__", None), np.ufunc) else ""
        what = f"fallback: {prefix}{getattr(what, '__name__', what)}"
    return "\n  ".join([place.rstrip(": "), *what.splitlines()])


def annotate(error: BaseException) -> None:
    """Says what to do, if compiled code has refused a deferred array."""
    if isinstance(error, TypeError) and any(word in str(error) for word in _REFUSALS):
        error.add_note("Inside ef.fuse, give code that takes only a true ndarray np.asarray(x).")
