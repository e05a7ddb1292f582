"""Views and copies. NumPy itself makes the view, or the empty array, so the layout is its own."""

import copy
import functools
from typing import Any

import numpy as np

from ..._einfuse import (
    Deferred,
    assign_to,
    on_layouts,
)
from .registry import TABLE, Function, defers, require


def view_method(name: str) -> Function:
    return functools.partial(on_layouts, lambda x, *args, **kw: getattr(x, name)(*args, **kw))


_VIEWS = (
    "atleast_1d atleast_2d atleast_3d array_split broadcast_to diagonal empty_like expand_dims flip"
    " fliplr flipud hsplit imag iscomplexobj isrealobj matrix_transpose moveaxis ndim real"
    " result_type rollaxis rot90 shape size split squeeze swapaxes transpose vsplit"
)
_FUNCTIONS = [getattr(np, name) for name in _VIEWS.split()]
_FUNCTIONS += [np.lib.stride_tricks.sliding_window_view]
VIEWS: dict[Any, Function] = {it: functools.partial(on_layouts, it) for it in _FUNCTIONS}
VIEWS |= {it: view_method(it) for it in ("diagonal", "squeeze", "swapaxes", "transpose", "view")}
TABLE |= VIEWS


def _filled(x: Any, value: Any, dtype: Any = None, order: Any = "K", shape: Any = None) -> Any:
    out = on_layouts(np.empty_like, x, dtype, order, shape=shape)
    require(type(out) is Deferred and assign_to(out, value))
    return out


@defers("astype", np.astype)
def _astype(x: Any, dtype: Any, *, order: str = "K", copy: bool = True) -> Any:
    dtype = np.dtype(dtype)
    require(copy or order == "K")
    return x if not copy and dtype == x.dtype else _filled(x, x, dtype, order)


@defers("reshape")
def _reshape(x: Any, *shape: Any) -> Any:
    try:
        return on_layouts(lambda real, *shape: real.reshape(*shape, copy=False), x, *shape)
    except ValueError:
        return _reshape(_filled(x, x, order="C"), *shape) if not _is_flat(x) else require(False)


def _is_flat(x: Any) -> Any:
    return on_layouts(lambda real: real.flags.c_contiguous, x)


@defers("ravel", np.ravel)
def _ravel(x: Any) -> Any:
    return _reshape(x if _is_flat(x) else _filled(x, x, order="C"), -1)


def _like(value: Any) -> Function:
    return lambda x, dtype=None, order="K", *, shape=None: _filled(x, value, dtype, order, shape)


TABLE |= {
    "copy": lambda x, order="C": _filled(x, x, order=order or "C"),
    "flatten": lambda x: _reshape(_filled(x, x, order="C"), -1),
    "fill": lambda x, value: require(np.isscalar(value) and assign_to(x, value)),
    copy.copy: lambda x: _filled(x, x),
    np.copy: lambda x, order="K": _filled(x, x, order=order),
    np.reshape: lambda x, shape: _reshape(x, shape),
    np.zeros_like: _like(0),
    np.ones_like: _like(1),
    np.full_like: lambda x, fill_value, dtype=None: _filled(x, fill_value, dtype),
}
