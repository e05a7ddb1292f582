"""Element-wise functions."""

import operator
import sys
from typing import Any

import numpy as np

from ..._einfuse import Elementwise, compile
from ..._tables import FUNCTIONS
from ..order import is_row_major, like_numpy
from .registry import OPS, TABLE, Function, are_arrays, defers, require


def _ufunc(ufunc: np.ufunc, op: Elementwise) -> Function:
    def call(*args: Any, out: Any = (None,), where: Any = True, dtype: Any = None) -> Any:
        out = out if type(out) is tuple else (out,)
        if dtype is not None:
            code = np.dtype(dtype).char
            require(code in "fd" and f"{code * ufunc.nin}->{code}" in ufunc.types)
        if where is True:
            return op(*args, out=out[0], dtype=dtype)
        require(are_arrays(out[0], where) and where.dtype == bool)
        value = op(*args, dtype=dtype)
        require(np.can_cast(value.dtype, out[0].dtype, "same_kind"))
        value = value.astype(out[0].dtype, copy=False)
        return OPS["where"](where, value, out[0], out=out[0])

    return call


def _outer(op: Function) -> Function:
    def outer(x: Any, y: Any) -> Any:
        require(are_arrays(x, y))
        return op(x[(..., *[None] * y.ndim)], y)

    return outer


def _in_place(op: Function) -> Function:
    def update(x: Any, y: Any) -> Any:
        require(x.dtype != bool)
        return op(x, y, out=x)

    return update


UFUNCS = {
    getattr(np, name): op
    for name, op in FUNCTIONS.items()
    if isinstance(getattr(np, name, None), np.ufunc) and isinstance(op, Elementwise)
}
TABLE |= {(ufunc, "__call__"): _ufunc(ufunc, op) for ufunc, op in UFUNCS.items()}
TABLE |= {(ufunc, "outer"): _outer(op) for ufunc, op in UFUNCS.items() if ufunc.nin == 2}

_OPERATORS = "add sub mul truediv:divide lt le gt ge eq ne neg pos abs invert"
OPERATORS = {
    getattr(operator, name): OPS[spelling or name]
    for name, _, spelling in (pair.partition(":") for pair in _OPERATORS.split())
}
TABLE |= OPERATORS
TABLE[operator.ipow] = _in_place(OPS["power"])

_SPECIAL: dict[str, Function] = {name: OPS[name] for name in ("erf", "erfc", "expit")}
_SPECIAL["ndtr"] = compile("0.5 * erfc(x * -0.7071067811865476)")
TABLE |= {(name, "__call__"): (lambda x, /, op=op: op(x)) for name, op in _SPECIAL.items()}


def special(ufunc: np.ufunc, args: Any) -> str | None:
    """The name of a function of SciPy's that the engine has, for operands such as these."""
    name = ufunc.__name__
    is_known = name in _SPECIAL and ufunc is getattr(sys.modules.get("scipy.special"), name, None)
    return name if is_known and getattr(args[0], "dtype", "") in (np.float32, np.float64) else None


_CLIP = compile("clip(x, low, high)", args=("x", "low", "high"))


@defers("clip")
def _clip(x: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    require(are_arrays(x) and x.dtype.kind not in "bc" and (min is not None or max is not None))
    if min is None or max is None:
        return OPS["minimum"](x, max, out=out) if min is None else OPS["maximum"](x, min, out=out)
    return _CLIP(x, min, max, out=out)


@defers(np.clip)
def _np_clip(x: Any, a_min: Any, a_max: Any, out: Any = None) -> Any:
    return _clip(x, a_min, a_max, out)


@defers(np.where)
def _where(condition: Any, x: Any, y: Any, /) -> Any:
    require(any(getattr(value, "ndim", 0) for value in (condition, x, y)))
    return OPS["where"](condition, x, y)


@defers("round", np.round, np.around)
def _round(x: Any, decimals: int = 0) -> Any:
    require(x.dtype in (np.float32, np.float64) and is_row_major(x) and type(decimals) is int)
    return OPS["round"](x, decimals)


@defers(np.isclose)
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    require(are_arrays(a, b) and a.dtype == b.dtype and a.dtype in (np.float32, np.float64))
    require(type(rtol) in (int, float) and type(atol) in (int, float))
    return OPS["isclose"](a, b, rtol, atol)


@defers(np.nan_to_num)
def _nan_to_num(x: Any, **options: Any) -> Any:
    require(x.ndim and options.keys() <= {"nan", "posinf", "neginf"})
    require(
        not options or (x.dtype.char in "fd" and {*map(type, options.values())} <= {int, float})
    )
    return like_numpy(np.nan_to_num, OPS["nan_to_num"], x, **options)


@defers(np.diff)
def _diff(x: Any, *, axis: int = -1) -> Any:
    before = [slice(None)] * np.lib.array_utils.normalize_axis_index(axis, x.ndim)
    op = np.not_equal if x.dtype == bool else np.subtract
    return op(x[(*before, slice(1, None))], x[(*before, slice(-1))])


TABLE |= {
    np.allclose: lambda *args, **options: bool(_isclose(*args, **options).all()),
    "conj": lambda x: OPS["conj"](x) if x.dtype.kind == "c" else x,
}
TABLE["conjugate"] = TABLE["conj"]
