"""The methods of `Deferred` that look a call up in a library's table, or else fall back."""

import copy
import dis
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from .._einfuse import Deferred, dispatch, expose, fall_back, library_of, on_layouts
from . import bfloat16_table, numpy_table, tensor_table, torch_table

Function = Callable[..., Any]

#: For each library: from one of its functions, or a method's name, to what defers it.
_TABLES: dict[str | None, dict[Any, Function]] = {
    "numpy": numpy_table.TABLE,
    "cupy": numpy_table.TABLE,
    "einfuse": tensor_table.TABLE,
    "torch": torch_table.TABLE,
    "bfloat16": bfloat16_table.TABLE,
    None: {},
}
_KEYS = {key for table in _TABLES.values() for key in table}
#: These raise before they write, and the array's own library then has the last word.
_REFUSALS = (TypeError, ValueError, IndexError, ArithmeticError)
_SPELLINGS = (
    "add:add subtract:sub multiply:mul divide:truediv floor_divide:floordiv remainder:mod power:pow"
    " matmul:matmul bitwise_and:and_ bitwise_or:or_ bitwise_xor:xor left_shift:lshift"
    " right_shift:rshift less:lt less_equal:le greater:gt greater_equal:ge equal:eq not_equal:ne"
)
#: The operator that NumPy turns into each ufunc.
_OPERATORS = {
    getattr(np, ufunc): getattr(operator, name)
    for ufunc, name in (pair.split(":") for pair in _SPELLINGS.split())
}
_VIEWS = {"mT", "real", "imag"}
#: Attributes and methods that depend on no element, and lead to no memory.
_DESCRIPTIONS = {"itemsize", "nbytes", "device", "is_cuda", "requires_grad", "layout"}
_DESCRIPTIONS |= {"dim", "numel", "stride", "is_contiguous", "is_floating_point", "element_size"}
#: Methods that neither write to an argument nor keep one.
_READING_METHODS = {"tolist", "tobytes", "nonzero", "argsort", "repeat", "searchsorted"}


def call(function: Function, key: Any, args: Any, options: Any, writes: bool = True) -> Any:
    if key in _KEYS and (defer := _TABLES[library_of(args, options)].get(key)):
        try:
            return defer(*args, **options)
        except _REFUSALS:
            pass
    return fall_back(function, args, options, writes)


def power(base: Any, exponent: Any, modulus: Any) -> Any:
    return fall_back(pow, (base, exponent, modulus), {}, False)


def _is_in_operator(frame: FrameType) -> bool:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("BINARY_OP", "COMPARE_OP")


def call_ufunc(ufunc: np.ufunc, method: str, args: Any, options: Any) -> Any:
    is_torch = type(args[-1]) is Deferred and args[-1]._library == "torch"
    if is_torch and ufunc in _OPERATORS and not options and _is_in_operator(sys._getframe(1)):
        # NumPy leaves `np.sqrt(2) * x` to a real tensor, but not to one that has this hook.
        left = args[0][()] if type(args[0]) is np.ndarray else args[0]
        return fall_back(_OPERATORS[ufunc], (left, args[1]), {}, False)
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    key = (numpy_table.special(ufunc, args) or ufunc, method)
    return call(function, key, args, options, "out" in options or method == "at")


def _install(function: Any, name: str | None = None) -> None:
    setattr(Deferred, name or function.__name__, function)


def _special(function: Function) -> None:
    """Installs `_name` as `__name__`."""
    _install(function, f"_{function.__name__}__")


def _torch_function(
    _: type, function: Any, _types: Any, args: Any = (), options: Any = None
) -> Any:
    return call(function, torch_table.functions().get(function), tuple(args), options or {})


def _cupy_kernel(_: Any, kernel: Any, /, *args: Any, **options: Any) -> Any:
    """CuPy's hook for its ufuncs and element-wise kernels."""
    key = None
    if type(kernel) is sys.modules["cupy"].ufunc and kernel.name.startswith("cupy_"):
        theirs = getattr(np, kernel.name.removeprefix("cupy_"), None)
        key = theirs if theirs is np.where else (theirs, "__call__")
    return call(kernel, key, args, options)


_CUPY_HOOKS: dict[str, Function] = {
    "__cupy_override_elementwise_kernel__": _cupy_kernel,
    "__cupy_get_ndarray__": expose,
}


@functools.lru_cache(maxsize=1024)
def _method(name: str) -> Function:
    def function(array: Any, /, *args: Any, **options: Any) -> Any:
        return getattr(array, name)(*args, **options)

    writes = name not in _READING_METHODS

    def method(*args: Any, **options: Any) -> Any:
        return dispatch(function, name, args, options, writes)

    function.__name__ = method.__name__ = name
    return method


@_special
def _getattr(self: Any, name: str) -> Any:
    if self._library == "cupy" and name in _CUPY_HOOKS:
        return functools.partial(_CUPY_HOOKS[name], self)
    if name in _DESCRIPTIONS:
        return getattr(self._unfilled, name)
    if name in _VIEWS:
        return on_layouts(getattr, self, name)
    kind = np.ndarray if self._library == "numpy" else type(self._unfilled)
    if callable(getattr(kind, name, None)) and name != "data_ptr":
        return _method(name).__get__(self)
    if not hasattr(kind, name):
        raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
    # Such as `flags`, `flat`, `ctypes` and `base`, which all lead to its memory.
    return getattr(expose(self), name)


@_special
def _setattr(self: Any, name: str, value: Any) -> None:
    fall_back(setattr, (expose(self), name, value), {}, True)


@_special
def _iter(self: Any) -> Iterator[Any]:
    return map(self.__getitem__, range(len(self))) if self.ndim > 1 else iter(expose(self))


@_special
def _array(self: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    return np.asarray(expose(self), dtype, copy=copy)


@_special
def _reduce_ex(self: Any, protocol: int) -> Any:
    return expose(self).__reduce_ex__(protocol)


def _operator(function: Function, reflected: bool = False, writes: bool = False) -> Function:
    def method(*args: Any) -> Any:
        return dispatch(function, function, args[::-1] if reflected else args, {}, writes)

    return method


def _reader(function: Function) -> Function:
    return lambda *args: fall_back(function, args, {}, False)


_install(classmethod(_torch_function), "__torch_function__")
_install(_operator(operator.matmul, reflected=True), "__rmatmul__")
_install(_operator(divmod, reflected=True), "__rdivmod__")
_install(_operator(copy.copy), "__copy__")
_install(lambda self, memo: copy.copy(self), "__deepcopy__")
_install(_reader(round), "__round__")
_install(_reader(hash), "__hash__")
_install(lambda self: dir(self._unfilled), "__dir__")
_install(np.empty(0).__array_priority__, "__array_priority__")
# `numpy.ma` would otherwise view its data as a `Deferred`.
_install(np.ndarray, "_baseclass")
# pandas would take a deferred array for a real one. This makes it leave an operator to us.
_install(1 << 20, "__pandas_priority__")
for _function in (
    operator.neg,
    operator.pos,
    operator.abs,
    operator.invert,
    operator.matmul,
    divmod,
):
    _install(_operator(_function), f"__{_function.__name__}__")
_UPDATES = "add sub mul truediv floordiv mod and or xor lshift rshift"
for _name in _UPDATES.split():
    _install(getattr(Deferred, f"_i{_name}"), f"__i{_name}__")
for _function in (operator.ipow, operator.imatmul):
    _install(_operator(_function, writes=True), f"__{_function.__name__}__")
for _reading in (bool, int, float, complex, str, repr, format, operator.index, operator.contains):
    _install(_reader(_reading), f"__{_reading.__name__}__")
for _name in ("__dlpack__", "__dlpack_device__", *numpy_table.METHODS):
    _install(_method(_name))
