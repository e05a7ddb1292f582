"""`Tensor` has the engine's own rules, and takes over only NumPy's ufuncs and reductions."""

import operator
from typing import Any

import numpy as np

from .._einfuse import Reduction, matmul
from . import numpy_table
from .numpy_table.elementwise import UFUNCS
from .numpy_table.reductions import PARAMETERS
from .numpy_table.registry import OPS, Function, require
from .numpy_table.views import view_method


def _clip(x: Any, *args: Any, **options: Any) -> Any:
    # NumPy's own method gives an array, also between bounds that are tensors.
    require(x._library == "einfuse")
    return OPS["clip"](x, *args, **options)


TABLE: dict[Any, Function] = {
    **{name: op for name, op in OPS.items() if isinstance(op, Reduction)},
    **{name: OPS[name] for name in ("conj", "round")},
    "clip": _clip,
    **{getattr(operator, name): OPS[name] for name in ("neg", "pos", "abs", "invert")},
    **{
        getattr(np, name): numpy_table.TABLE[name]
        for names in PARAMETERS.values()
        for name in names.split()
    },
    **{(ufunc, "__call__"): op for ufunc, op in UFUNCS.items()},
    (np.matmul, "__call__"): matmul,
    operator.matmul: matmul,
}
for _name in ("broadcast_to", "diagonal", "flip", "squeeze", "swapaxes", "transpose", "unsqueeze"):
    TABLE[_name] = view_method(_name)
TABLE["reshape"] = lambda x, *shape: view_method("reshape")(x, *shape, copy=False)
