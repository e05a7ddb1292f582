"""NumPy's functions on `bfloat16`. `ml_dtypes` has dtype rules of its own, so it is asked."""

import operator
from typing import Any

import numpy as np

from . import numpy_table
from .numpy_table.elementwise import OPERATORS, UFUNCS
from .numpy_table.reductions import PARAMETERS
from .numpy_table.registry import ARRAYS, Function, require
from .numpy_table.views import VIEWS


def _checked(theirs: Function, ours: Function) -> Function:
    def call(*args: Any, **options: Any) -> Any:
        require(options.keys() <= {"axis", "keepdims"})
        ones = [np.ones((1,) * x.ndim, x.dtype) if type(x) in ARRAYS else x for x in args]
        arrays = [x for x in ones if type(x) is np.ndarray]
        require({x.dtype.name for x in arrays} <= {"bfloat16", "float32", "bool"})
        with np.errstate(all="ignore"):
            dtype = theirs(*ones, **options).dtype
        result = ours(*args, **options)
        require(result.dtype == dtype)
        return result

    return call


TABLE: dict[Any, Function] = {
    key: numpy_table.TABLE[key] for key in (*VIEWS, "reshape", "astype", "copy")
}
TABLE |= {(ufunc, "__call__"): _checked(ufunc, op) for ufunc, op in UFUNCS.items()}
TABLE[np.where] = _checked(np.where, numpy_table.TABLE[np.where])
TABLE |= {function: _checked(function, op) for function, op in OPERATORS.items()}
TABLE[operator.pow] = _checked(operator.pow, UFUNCS[np.power])
for _name in " ".join(PARAMETERS.values()).split():
    TABLE[_name] = TABLE[getattr(np, _name)] = _checked(
        getattr(np, _name), numpy_table.TABLE[_name]
    )
