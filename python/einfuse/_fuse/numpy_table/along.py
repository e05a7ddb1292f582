"""Scans and joins."""

from typing import Any

import numpy as np

from ..._einfuse import join, scan
from ..order import like_numpy
from .registry import TABLE, Function, are_arrays, defers, require

#: A join of more would take long to plan.
_MOST_PIECES = 16


def _scan(theirs: Function) -> Function:
    def ours(x: Any, axis: Any) -> Any:
        return scan(theirs is np.cumprod, x, axis, None, False, None)

    def call(x: Any, axis: Any = None) -> Any:
        require(x.ndim and (axis is None or type(axis) is int))
        return like_numpy(theirs, ours, x, axis)

    return call


def _join(theirs: Function) -> Function:
    def ours(arrays: Any, axis: int) -> Any:
        return join(theirs is np.stack, arrays, axis, None)

    def call(arrays: Any, axis: Any = 0) -> Any:
        require(type(arrays) in (list, tuple) and len(arrays) <= _MOST_PIECES)
        require(are_arrays(*arrays) and type(axis) is int)
        return like_numpy(theirs, ours, arrays, axis)

    return call


defers("cumsum", np.cumsum)(_scan(np.cumsum))
defers("cumprod", np.cumprod)(_scan(np.cumprod))
TABLE |= {function: _join(function) for function in (np.concatenate, np.stack)}
