"""Keywords of NumPy's that the engine has no use for, in terms of einfuse's other functions."""

from typing import Any

import numpy as np

from . import _einfuse
from ._array_api.kinds import described, like
from ._array_api.manipulation import broadcast_to
from ._einfuse import as_tensor, assign
from ._interop import stand_in
from ._tables import FUNCTIONS, TAKE_INITIAL, TAKE_WHERE

_OPS: dict[str, Any] = FUNCTIONS
#: What takes in `initial`.
_STEPS = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}
_STEPS |= {"nansum": "add", "nanprod": "multiply", "nanmin": "fmin", "nanmax": "fmax"}


def reduce(
    name: str,
    x: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: bool,
    ddof: Any,
    initial: Any,
    where: Any,
) -> Any:
    """A reduction with `initial` or `where`."""
    for keyword, value, takers in (
        ("initial", initial, TAKE_INITIAL),
        ("where", where, TAKE_WHERE),
    ):
        if value is not None and name not in takers:
            raise TypeError(f"{name}() takes no `{keyword}`: only {', '.join(sorted(takers))} do")
    function, picks = _OPS[name], name.endswith(("min", "max"))
    own = described(stand_in(x))
    if initial is not None and dtype is None and out is not None:
        # As in NumPy, a wider `out` then holds an `initial` that the dtype of `x` could not.
        wider = described(stand_in(out)).dtype
        dtype = wider if np.can_cast(own.dtype, wider) else None
    options = {"axis": axis, "keepdims": keepdims, "dtype": dtype, "ddof": ddof}
    kind = function(np.ones(1, own.dtype), dtype=dtype).dtype
    if initial is not None:
        initial = np.array(initial, kind).reshape(())[()]
    if where is not None and where is not True:
        mask = described(stand_in(where))
        if mask.dtype != bool:
            raise TypeError(f"{name}: `where` has dtype {mask.dtype}, not bool")
        if np.broadcast_shapes(mask.shape, own.shape) != own.shape:
            raise ValueError(f"{name}: `where` has shape {mask.shape}, but `x` has {own.shape}")
        if picks and initial is None:
            raise ValueError(f"{name}() needs `initial` to take `where`")
        x = _OPS["where"](where, x, initial if picks else name in ("prod", "nanprod", "all"))
        if name == "mean":
            count = _OPS["sum"](broadcast_to(where, own.shape), axis, keepdims=keepdims)
            total = _OPS["sum"](x, **options | {"dtype": np.promote_types(kind, "f4")})
            return _OPS["identity"](_OPS["divide"](total, count), dtype=kind, out=out)
    if initial is None:
        return function(x, out=out, **options)
    if picks and own.size == 0:
        # Each line is empty, or there is none.
        return _OPS["second"](_OPS["sum"](x, **options | {"dtype": kind}), initial, out=out)
    return _OPS[_STEPS[name]](function(x, **options), initial, out=out)


def einsum(args: tuple[Any, ...], out: Any, dtype: Any, order: Any, casting: Any) -> Any:
    """`einsum` with `order` or `casting`."""
    order = order and order.upper()
    if order not in (None, "C", "F", "A", "K"):
        raise ValueError(f"einsum: `order` is 'C', 'F', 'A' or 'K', not {order!r}")
    is_lettered = not args or isinstance(args[0], str)
    operands = args[1:] if is_lettered else args[:-1:2]
    tensors = [described(stand_in(x)) for x in operands]
    if casting is not None:
        dtypes = [x.dtype for x in tensors]
        common = np.result_type(*dtypes) if dtype is None else as_tensor(False).astype(dtype).dtype
        casts = [(own, common) for own in dtypes]
        for source, target in casts + ([] if out is None else [(common, described(out).dtype)]):
            if not np.can_cast(source, target, casting):
                raise TypeError(f"einsum: the cast of {source} to {target} is not {casting!r}")
        if casting == "unsafe":
            cast = {id(x): like(as_tensor(x).astype(common, copy=False), x) for x in operands}
            args = tuple(cast.get(id(x), x) for x in args)
    if out is not None and casting != "unsafe":
        return _einfuse.einsum(*args, dtype=dtype, out=out)
    result = _einfuse.einsum(*args, dtype=dtype)
    if out is not None:
        if (shape := described(out).shape) != result.shape:
            raise ValueError(f"einsum: `out` has shape {shape}, but the result {result.shape}")
        return assign(out, result)
    if order in (None, "K") or result.ndim < 2:
        return result
    is_f = order == "F" or (order == "A" and all(_is_row_major(x.T) for x in tensors))
    rows = as_tensor(result).T if is_f else as_tensor(result)
    return result if _is_row_major(rows) else like(rows.copy().T if is_f else rows.copy(), result)


def _is_row_major(x: _einfuse.Tensor) -> bool:
    step = x.dtype.itemsize
    for extent, stride in zip(x.shape[::-1], x.strides[::-1], strict=True):
        if extent > 1 and stride != step:
            return False
        step *= extent
    return True
