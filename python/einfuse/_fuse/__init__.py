"""The `fuse` decorator. The tracer is in Rust; this package holds its tables."""

import functools
import inspect
import sys
import warnings
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar

import numpy as np

from .._einfuse import Tensor, Tracer
from . import hooks, reach
from .light import light_bytes

P = ParamSpec("P")
R = TypeVar("R")

_RESUMES = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)


class Fused(Tracer, Generic[P, R]):
    """A function whose array operations run fused. See `fuse`."""

    def __new__(cls, function: Callable[P, R], small: int | None = None) -> Self:
        if small is None:
            return super().__new__(cls, light=light_bytes(function))
        return super().__new__(cls, small)

    def __init__(self, function: Callable[P, R], small: int | None = None) -> None:
        if not callable(function):
            raise TypeError(f"fuse takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function)
        reach.add_program(getattr(function, "__module__", None))
        self._function = function
        self._has_warned = False

    if TYPE_CHECKING:

        def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        module = sys.modules.get(self.__module__)
        found = functools.reduce(lambda at, part: getattr(at, part, None), name.split("."), module)
        if found is not self:  # type: ignore[comparison-overlap]
            return Fused, (self._function,)
        # A worker cannot import a notebook, so cloudpickle must get a plain function to copy.
        is_local = self.__module__ == "__main__" and isinstance(self._function, FunctionType)
        return (Fused, (self._plain,)) if is_local else name

    @functools.cached_property
    def _plain(self) -> FunctionType:
        """The function, under a name at which `pickle` finds it."""
        old: Any = self._function
        new = FunctionType(old.__code__, old.__globals__, None, old.__defaults__, old.__closure__)
        new.__kwdefaults__, new.__qualname__ = old.__kwdefaults__, f"{old.__qualname__}._plain"
        new.__module__ = self.__module__
        return new

    def __repr__(self) -> str:
        return f"fuse({self._function!r})"

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """Each plan of a call, and each fallback with its source line.

        It calls the function, on copies of the arrays among the arguments.
        """
        log = self._trace(_copied(args), _copied(kwargs))
        return "\n".join(_without_repeats(log)) or "nothing was fused: no array was computed"

    def _warn(self, args: Any, kwargs: Any, result: Any, large: int, log: list[str] | None) -> None:
        if self._has_warned:
            return
        others = [x for x in (*args, *(kwargs or {}).values()) if hooks.foreign_size(x) >= large]
        if log is not None:
            reason = log[0] if log else "it has no operation on a whole array that einfuse can run"
        elif others:
            reason = f"its {hooks.kind_of(others[0])} argument is not a plain array of numbers"
        elif type(result) is np.ndarray and result.size >= large:
            reason = "its large arrays are not arguments, nor computed from them"
        else:
            return
        self._has_warned = True
        name = getattr(self, "__qualname__", repr(self._function))
        warnings.warn(f"{name} fused nothing: {reason}", RuntimeWarning, stacklevel=2)


class _Method(functools.partial[Any]):
    """A bound method whose `explain` is bound too."""

    def explain(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__getattr__("explain")(*self.args, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(MethodType(self.func, *self.args), name)


def _copied(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_copied, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(_copied, value))
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return value.copy("K") if value.flags.writeable else value
    if hooks.foreign_library(value) == "torch":
        return value.clone()
    return value.copy() if isinstance(value, Tensor) or hooks.foreign_library(value) else value


def _without_repeats(log: list[str]) -> list[str]:
    counts = dict.fromkeys(log, 0)
    for entry in log:
        counts[entry] += 1
    return [entry.rstrip() + (f"\n  ({n} times)" if n > 1 else "") for entry, n in counts.items()]


def fuse(function: Callable[P, R]) -> Fused[P, R]:
    """Runs the array operations of a NumPy function fused, with the same answers.

    The body runs on every call. What the engine cannot do runs in NumPy; `explain` says what.

    >>> @ef.fuse
    ... def standardise(x):
    ...     return (x - x.mean(0)) / x.std(0)
    >>> standardise(np.array([[1.0, 5.0], [3.0, 9.0]]))
    array([[-1., -1.],
           [ 1.,  1.]])
    """
    if any(test(function) for test in _RESUMES):
        reason = "the body of a generator or coroutine runs after its call has returned"
        warnings.warn(f"{function!r} will fuse nothing: {reason}", RuntimeWarning, 2)
        return Fused(function, small=sys.maxsize)
    return Fused(function)
