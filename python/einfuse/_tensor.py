"""`asarray`, and the methods of `Tensor` that only call other functions."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ._einfuse import Reduction, Tensor, as_tensor, compile, matmul
from ._interop import check_items, is_array_like
from ._tables import FUNCTIONS


def asarray(
    x: Any, /, dtype: Any = None, device: Any = None, *, copy: bool | None = None
) -> Tensor:
    """`x` as a `Tensor`, which shares its memory unless `dtype`, `device` or `copy` need a copy.

    >>> 2 * ef.asarray([1, 2, 3])[::-1]
    Tensor([6, 4, 2], dtype=int64)
    """
    shared = not isinstance(x, list | tuple | range | int | float | complex | np.generic)
    if dtype is not None and not shared:
        # NumPy converts each number straight to the dtype, and refuses one out of range.
        check_items([x])
        x = np.asarray(x, as_tensor(False).astype(dtype).dtype)
    source = as_tensor(x)
    tensor = source if device is None else source.to_device(device)
    tensor = tensor if dtype is None else tensor.astype(dtype, copy=False)
    if shared and tensor is source:
        return tensor.copy() if copy else tensor
    if copy is False:
        raise ValueError("asarray needs a copy here, but copy=False")
    return tensor


def _method(function: Callable[..., Any]) -> None:
    setattr(Tensor, function.__name__, function)


def _on_host(tensor: Tensor) -> np.ndarray:
    return tensor.to_device("cpu").numpy()


@_method
def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    return np.asarray(self.numpy(), dtype, copy=copy)


@_method
def __array_ufunc__(self: Tensor, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
    """Runs `np.exp(t)`, `array + t` and `array += t` here, and the rest in NumPy."""
    ours = matmul if ufunc is np.matmul else FUNCTIONS.get(ufunc.__name__)
    known = ufunc is getattr(np, ufunc.__name__, None) and not isinstance(ours, Reduction | None)
    if ours and known and method == "__call__" and options.keys() <= {"out", "dtype"}:
        return ours(*args, **options)
    options = {name: _in_numpy(value) for name, value in options.items()}
    return getattr(ufunc, method)(*_in_numpy(args), **options)


def _in_numpy(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_in_numpy, value))
    return value.numpy() if isinstance(value, Tensor) else value


_DIVMOD = compile("return x1 // x2, x1 % x2")


@_method
def __divmod__(self: Tensor, other: Any) -> Any:
    return _DIVMOD(self, other) if is_array_like(other) else NotImplemented


@_method
def __rdivmod__(self: Tensor, other: Any) -> Any:
    return _DIVMOD(other, self) if is_array_like(other) else NotImplemented


@_method
def __iter__(self: Tensor) -> Iterator[Tensor]:
    return map(self.__getitem__, range(len(self)))


@_method
def __contains__(self: Tensor, value: Any) -> bool:
    return bool((self == value).any())


@_method
def __repr__(self: Tensor) -> str:
    elements = np.array2string(_on_host(self), separator=", ", prefix="Tensor(")
    whole = 0 < self.size <= np.get_printoptions()["threshold"]
    shape = "" if whole else f"shape={self.shape}, "
    device = "" if self.device == "cpu" else f", device={self.device!r}"
    return f"Tensor({elements}, {shape}dtype={self.dtype}{device})"


@_method
def __reduce__(self: Tensor) -> tuple[Any, ...]:
    return asarray, (_on_host(self), None, self.device)


def _forward(name: str, function: Callable[..., Any], prepare: Callable[[Tensor], Any]) -> None:
    def method(self: Tensor, /, *args: Any, **options: Any) -> Any:
        return function(prepare(self), *args, **options)

    method.__name__, method.__doc__ = name, function.__doc__
    _method(method)


for _name, _function in FUNCTIONS.items():
    if isinstance(_function, Reduction) or _name in ("clip", "conj", "round"):
        _forward(_name, _function, as_tensor)
for _name in ("bool", "complex", "float", "format", "index", "int"):
    _forward(f"__{_name}__", getattr(np.ndarray, f"__{_name}__"), _on_host)
for _name in ("item", "tolist"):
    _forward(_name, getattr(np.ndarray, _name), _on_host)
_forward("__abs__", FUNCTIONS["abs"], as_tensor)
_forward("__copy__", Tensor.copy, as_tensor)
