"""Finds the functions that NumPy is done with sooner than they could be traced.

Those have a few simple ops and nothing else. The verdict rests on the code and not on earlier
calls, so that every run rounds alike, and a wrong one costs only time.
"""

import dis
import functools
import inspect
from types import FunctionType
from typing import Any

import numpy as np

#: By the weight of a function's ops, the bytes of the largest operand that is left to NumPy.
_BYTES = {1: 1 << 20, 2: 32 << 10, 3: 8 << 10, 4: 4 << 10, 5: 2 << 10}
#: An op weighs 1 if it runs at the speed of memory, and otherwise this much.
_COSTLY = 3
_TOO_MUCH = max(_BYTES) + 1

_OPERATORS = dict.fromkeys(["+", "-", "*", "/", "&", "|", "^", "<<", ">>"], 1)
_OPERATORS |= dict.fromkeys(["**", "//", "%"], _COSTLY)
_QUICK_NAMES = """
    add subtract multiply divide negative positive absolute fabs sign square reciprocal conjugate
    maximum minimum fmax fmin ceil floor trunc rint isnan isinf isfinite signbit
    less less_equal greater greater_equal equal not_equal logical_and logical_or logical_xor
    logical_not bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
    copy copyto concatenate stack take real imag
"""
_QUICK = {id(abs), *(id(getattr(np, name)) for name in _QUICK_NAMES.split())}
#: These, like the other ufuncs, do work in proportion to their operands.
_COSTLY_NAMES = """
    where clip round around sum min max all any argmin argmax count_nonzero take_along_axis
"""
_LINEAR = {id(getattr(np, name)) for name in _COSTLY_NAMES.split()}
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_WEIGHTLESS = (
    "LOAD_FAST",
    "STORE_FAST",
    "LOAD_CONST",
    "LOAD_SMALL_INT",
    "RETURN",
    "RESUME",
    "NOP",
    "PRECALL",
    "PUSH_NULL",
    "KW_NAMES",
    "POP_TOP",
    "COPY_FREE_VARS",
    "BUILD_TUPLE",
    "BUILD_LIST",
)


def light_bytes(function: Any) -> int:
    """Up to this size of operand, `function` is not worth tracing."""
    while type(function) is functools.partial:
        function = function.func
    is_python = type(function) is FunctionType
    return _BYTES.get(_weigh_code(function) if is_python else _weigh(function), 0)


def _weigh(value: Any) -> int:
    if value is np or type(value) in (int, float):
        return 0
    if id(value) in _QUICK:
        return 1
    is_linear = id(value) in _LINEAR or (type(value) is np.ufunc and not value.signature)
    return _COSTLY if is_linear else _TOO_MUCH


def _weigh_code(function: FunctionType) -> int:
    try:
        captured = inspect.getclosurevars(function)
    except ValueError:  # A captured variable has no value yet.
        return _TOO_MUCH
    scope = {**captured.builtins, **captured.globals, **captured.nonlocals}
    weight, unknown_calls, value = 0, 0, None
    for step in dis.get_instructions(function):
        kind, owner, value = step.opname, value, None
        if kind in ("LOAD_GLOBAL", "LOAD_DEREF") or (kind in _ATTRIBUTES and owner is np):
            value = (vars(np) if kind in _ATTRIBUTES else scope).get(step.argval)
            weight += _weigh(value)
            unknown_calls -= callable(value)
        elif kind in _ATTRIBUTES and step.argval in ("real", "imag", "T", "copy"):
            weight += 1
            unknown_calls -= step.argval == "copy"
        elif kind in ("CALL", "CALL_KW"):
            unknown_calls += 1
        elif kind == "BINARY_OP":
            weight += _OPERATORS.get(step.argrepr.rstrip("="), _TOO_MUCH)
        elif kind in ("COMPARE_OP", "UNARY_NEGATIVE", "UNARY_INVERT"):
            weight += 1
        elif not kind.startswith(_WEIGHTLESS):
            return _TOO_MUCH
    return _TOO_MUCH if unknown_calls else weight
