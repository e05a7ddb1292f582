"""Between tensors and the kinds of array that callers have."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from .._einfuse import Deferred, Tensor, as_tensor, on_layouts
from .._interop import is_a, result_converter, unlabelled

_F = TypeVar("_F", bound=Callable[..., Any])


def is_view(function: _F) -> _F:
    """Marks a function that takes a view of its first argument, so that `fuse` can defer it."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if args and is_deferred(args[0]):
            return on_layouts(function, *args, **options)
        return function(*args, **options)

    return cast(_F, call)


def is_deferred(x: Any) -> bool:
    """Whether it is deferred by `fuse`, and has the views and methods of NumPy's arrays."""
    return type(x) is Deferred and x._library in ("numpy", "einfuse")


def described(x: Any) -> Tensor:
    """A tensor with the shape, dtype and device of `x`. Under `fuse`, it computes nothing."""
    return as_tensor(_undeferred(x))


def _undeferred(x: Any) -> Any:
    return x._unfilled if type(x) is Deferred else x


def on_host(x: Any) -> np.ndarray:
    return as_tensor(x).to_device("cpu").numpy()


def like(result: Tensor, *operands: Any) -> Any:
    """`result` as the kind of the first operand that is not NumPy's."""
    operands = tuple(map(_undeferred, operands))
    libraries = (("torch", "Tensor"), ("cupy", "ndarray"))
    # Not every reader of DLPack takes negative strides.
    backwards = min(result.strides, default=0) < 0
    if backwards and any(is_a(x, *library) for x in operands for library in libraries):
        result = result.copy()
    if operands and is_a(operands[0], "cupy", "ndarray"):
        return sys.modules["cupy"].from_dlpack(result)
    convert = result_converter(*map(unlabelled, operands))
    return result.numpy() if convert is None else convert(result)


def from_host(result: Any, *operands: Any) -> Any:
    """What NumPy made from `operands`, on their device and of their kind."""
    devices = (as_tensor(x).device for x in operands if hasattr(x, "__dlpack__"))
    device = next((device for device in devices if device != "cpu"), "cpu")
    return like(as_tensor(result).to_device(device), *operands)
