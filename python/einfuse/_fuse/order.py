"""The memory order of results for which NumPy has no simple rule. It is asked, on tiny operands."""

import functools
from bisect import bisect_left
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._einfuse import Deferred, laid_out


class _Sketch(NamedTuple):
    """All that the order of a result depends on in an operand."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def miniature(self) -> np.ndarray:
        """It has at most 2 elements along an axis, and its strides compare as these do."""
        pairs = zip(self.shape, map(abs, self.strides), strict=True)
        ranks = sorted({stride for n, stride in pairs if n > 1 and stride})
        strides = [4 << bisect_left(ranks, abs(it)) if it else 0 for it in self.strides]
        shape = [min(n, 2) for n in self.shape]
        return as_strided(np.zeros(sum(strides) // 4 + 1, "f4"), shape, strides)


def _slowest_first(x: Any) -> list[int]:
    return sorted(range(len(x.shape)), key=lambda axis: -abs(x.strides[axis]))


def _sketch(value: Any) -> Any:
    if type(value) in (list, tuple):
        return tuple(map(_sketch, value))
    if type(value) is Deferred:
        return _Sketch(*value._layout[:2])
    return _Sketch(value.shape, value.strides) if isinstance(value, np.ndarray) else value


def _long_axes(x: Any) -> list[int]:
    return [axis for axis in _slowest_first(x) if x.shape[axis] > 1]


def is_row_major(x: Any) -> bool:
    """Whether its axes are in that order, with or without gaps."""
    axes = _long_axes(_sketch(x))
    return axes == sorted(axes)


def _miniature(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_miniature, value))
    return value.miniature() if isinstance(value, _Sketch) else value


@functools.lru_cache(maxsize=256)
def _probe(function: Callable[..., Any], args: Any, options: Any) -> tuple[list[int], bool]:
    """The long axes of the result, slowest first, and whether it is a view of the last operand."""
    args = _miniature(args)
    result = function(*args, **dict(options))
    is_view = type(args[-1]) is np.ndarray and np.may_share_memory(result, args[-1])
    return _long_axes(result), is_view


def numpy_gives_view(subscripts: str, x: Any) -> bool:
    return _probe(np.einsum, (subscripts, _sketch(x)), ())[1]


def like_numpy(
    theirs: Callable[..., Any], ours: Callable[..., Any], *args: Any, **options: Any
) -> Any:
    """What `ours` gives for these arguments, in the order in which `theirs` would give it."""
    call = functools.partial(ours, *args, **options)
    arrays = [x for arg in args for x in (arg if type(arg) in (list, tuple) else [arg])]
    if any(type(x) is Deferred and x._library == "einfuse" for x in arrays):
        return call()
    return laid_out(_probe(theirs, _sketch(args), _sketch([*options.items()]))[0], call)
