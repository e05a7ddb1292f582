"""The table, and what its functions share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._einfuse import Deferred
from ..._tables import FUNCTIONS

Function = Callable[..., Any]

#: From a function, a method's name, or a ufunc and the name of its method.
TABLE: dict[Any, Function] = {}
OPS: dict[str, Any] = FUNCTIONS
ARRAYS = {Deferred, np.ndarray}


def require(condition: Any) -> None:
    if not condition:
        raise TypeError("left to the array's own library")


def defers(*keys: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        TABLE.update(dict.fromkeys(keys, function))
        return function

    return register


def are_arrays(*values: Any) -> bool:
    return ARRAYS.issuperset(map(type, values))
