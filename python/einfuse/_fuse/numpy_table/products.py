"""Products. NumPy's scalars are not weak in these, so they take only arrays."""

import operator
from typing import Any

import numpy as np

from ..._einfuse import dot, einsum, matmul, on_layouts, tensordot, vecdot
from ..order import like_numpy, numpy_gives_view
from .registry import Function, are_arrays, defers, require


def _product(theirs: Function, ours: Function) -> Function:
    def call(x: Any, y: Any, /, **options: Any) -> Any:
        require(are_arrays(x, y) and x.ndim and y.ndim and options.keys() <= {"axes", "axis"})
        return like_numpy(theirs, ours, x, y, **options)

    return call


defers(operator.matmul, (np.matmul, "__call__"), np.linalg.matmul)(_product(np.matmul, matmul))
defers((np.vecdot, "__call__"), np.linalg.vecdot)(_product(np.vecdot, vecdot))
defers("dot", np.dot)(_product(np.dot, dot))


@defers(np.tensordot)
def _tensordot(x: Any, y: Any, axes: Any = 2) -> Any:
    result = _product(np.tensordot, tensordot)(x, y, axes=axes)
    return result if result.ndim else np.asarray(result)


@defers(np.outer)
def _np_outer(x: Any, y: Any) -> Any:
    require(are_arrays(x, y))
    return x.ravel()[:, None] * y.ravel()


@defers(np.einsum)
def _einsum(subscripts: str, *operands: Any, optimize: bool | str = False) -> Any:
    require(type(subscripts) is str and subscripts.isascii() and are_arrays(*operands))
    if len(operands) == 1 and numpy_gives_view(subscripts, *operands):
        return on_layouts(lambda x: np.einsum(subscripts, x), *operands)
    # With `optimize`, NumPy works in pairs, each in its own dtype.
    require(not optimize or len({x.dtype for x in operands}) == 1)
    return like_numpy(np.einsum, einsum, subscripts, *operands, optimize=optimize)
