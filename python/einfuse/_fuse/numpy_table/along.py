"""Scans, joins and gathers."""

import math
from typing import Any

import numpy as np

from ..._einfuse import fall_back, gather, join, scan
from ..order import like_numpy
from .registry import TABLE, Function, are_arrays, defers, require

#: A join of more would take long to plan.
_MOST_PIECES = 16
#: NumPy is done with fewer moves before the engine could start.
_FEWEST_MOVES = 2048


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


def _is_plain_gather(x: Any, indices: Any, axis: Any) -> bool:
    are_plain = type(x) is type(indices) is np.ndarray and indices.dtype == np.intp
    return are_plain and type(axis) is int and -x.ndim <= axis < x.ndim


def take(x: Any, indices: Any, axis: Any) -> Any:
    """`np.take` of real arrays. Fusion resumes only with a result that NumPy has allocated."""
    if _is_plain_gather(x, indices, axis):
        before, after = x.shape[:axis], x.shape[axis:][1:]
        if math.prod(before) * indices.size >= _FEWEST_MOVES:
            return gather(
                False, x, indices, axis, np.empty(before + indices.shape + after, x.dtype)
            )
    return np.take(x, indices, axis)


def take_along_axis(x: Any, indices: Any, axis: Any) -> Any:
    """As `take`. NumPy's result has the order of the indices."""
    if _is_plain_gather(x, indices, axis) and indices.size >= _FEWEST_MOVES:
        others = [it.shape[:axis] + it.shape[axis:][1:] for it in (x, indices)]
        if indices.flags.c_contiguous and indices.ndim == x.ndim and others[0] == others[1]:
            return gather(True, x, indices, axis, np.empty(indices.shape, x.dtype))
    return np.take_along_axis(x, indices, axis)


# These run at once, since a bad index must raise at its own line.
@defers("take", np.take)
def _take(x: Any, indices: Any, axis: Any = None) -> Any:
    return fall_back(take, (x, indices, 0 if axis is None and x.ndim == 1 else axis), {}, False)


@defers(np.take_along_axis)
def _take_along_axis(x: Any, indices: Any, axis: Any) -> Any:
    return fall_back(take_along_axis, (x, indices, axis), {}, False)


defers("cumsum", np.cumsum)(_scan(np.cumsum))
defers("cumprod", np.cumprod)(_scan(np.cumprod))
TABLE |= {function: _join(function) for function in (np.concatenate, np.stack)}
