"""Reductions."""

from typing import Any

import numpy as np

from ..._tables import FUNCTIONS
from ..order import like_numpy
from .registry import ARRAYS, OPS, TABLE, Function, defers, require

PARAMETERS = {"dtype out keepdims": "sum prod mean", "dtype out ddof keepdims": "var std"}
PARAMETERS |= {"out keepdims": "min max all any", "out": "argmin argmax"}


def _reduction(name: str, parameters: list[str], default_axis: int | None = None) -> Function:
    reduce, picks_position = OPS[name], name.startswith("arg")
    allowed = {*parameters, "keepdims"}

    def call(x: Any, axis: Any = default_axis, *args: Any, **options: Any) -> Any:
        if args:
            require(
                len(args) <= len(parameters) and options.keys().isdisjoint(parameters[: len(args)])
            )
            options.update(zip(parameters, args, strict=False))
        is_known = options.keys() <= allowed and options.get("out") is None
        has_axes = axis is None or type(axis) is int or (type(axis) is tuple and not picks_position)
        require(is_known and has_axes and type(x) in ARRAYS)
        if options.get("dtype") is not None:
            dtype = np.dtype(options["dtype"])
            kinds = "iuf" if name in ("sum", "prod") else "f"
            require(dtype.kind in kinds and dtype != "f2" and np.can_cast(x.dtype, dtype))
        if picks_position:
            return like_numpy(getattr(np, name), reduce, x, axis, **options)
        return reduce(x, axis, **options)

    return call


for _parameters, _names in PARAMETERS.items():
    for _name in _names.split():
        defers(_name, getattr(np, _name))(_reduction(_name, _parameters.split()))
        # Where all are NaN, NumPy refuses to give a position.
        if f"nan{_name}" in FUNCTIONS and not _name.startswith("arg"):
            TABLE[getattr(np, f"nan{_name}")] = _reduction(f"nan{_name}", _parameters.split())
TABLE |= {np.amin: TABLE["min"], np.amax: TABLE["max"]}

_REPEATS = {np.add: "sum", np.multiply: "prod", np.minimum: "min", np.maximum: "max"}
_REPEATS |= {np.logical_and: "all", np.logical_or: "any"}
for _repeated, _name in _REPEATS.items():
    TABLE[_repeated, "reduce"] = _reduction(_name, ["dtype"] * (_name in ("sum", "prod")), 0)

_COUNT, _COUNT_TYPE = _reduction("count_nonzero", []), type(np.count_nonzero([1]))


@defers(np.count_nonzero)
def _count_nonzero(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if axis is None and not keepdims:
        return _COUNT_TYPE(_COUNT(x))
    # NumPy's own cast decides the order of the result.
    return _COUNT(x.astype(bool, copy=False), axis, keepdims=keepdims)


@defers(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    is_vector = type(axis) is int or (axis is None and x.ndim == 1)
    require(is_vector or (ord is None and (axis is None or len(axis) == 2)))
    require(ord in (None, 1, 2, np.inf) and x.ndim > 0)
    x = x if x.dtype.kind in "fc" else x.astype(float)
    if ord in (1, np.inf):
        return (np.sum if ord == 1 else np.max)(abs(x), axis, keepdims=keepdims)
    squares = x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x
    return np.sqrt(squares.sum(axis, keepdims=keepdims))
