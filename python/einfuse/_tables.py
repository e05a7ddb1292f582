"""A function for each row of the engine's tables of ops and reductions."""

from inspect import Parameter, Signature

from ._einfuse import Elementwise, Reduction, elementwise_functions, reduction_functions

#: The reductions that have NumPy's keywords of these names.
TAKE_INITIAL = {"sum", "prod", "min", "max", "nansum", "nanprod", "nanmin", "nanmax"}
TAKE_WHERE = {*TAKE_INITIAL, "all", "any", "mean"}

_OUT = "`out` is an array to write the result into, and `dtype` the type to compute in."


def _signature(operands: list[str], optional: list[str], **keywords: object) -> Signature:
    return Signature(
        [
            *(Parameter(name, Parameter.POSITIONAL_ONLY) for name in operands),
            *(Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None) for name in optional),
            *(Parameter(name, Parameter.KEYWORD_ONLY, default=v) for name, v in keywords.items()),
        ]
    )


def _describe_elementwise(function: Elementwise) -> None:
    function.__doc__ = f"{function.summary}\n\nElement-wise, with broadcasting. {_OUT}"
    vars(function)["__signature__"] = _signature(
        function.operands, function.parameters, out=None, dtype=None
    )


def _describe_reduction(function: Reduction) -> None:
    function.__doc__ = f"{function.summary}\n\nOver `axis`: one axis, several, or all. {_OUT}"
    function.__doc__ += f"\n\n>>> ef.{function.__name__}(np.ones((2, 3)), axis=0).shape\n(3,)"
    options = ["correction", "ddof"] if function.takes_ddof else []
    options += ["initial"] * (function.__name__ in TAKE_INITIAL)
    options += ["where"] * (function.__name__ in TAKE_WHERE)
    vars(function)["__signature__"] = _signature(
        ["x"], ["axis"], dtype=None, out=None, keepdims=False, **dict.fromkeys(options)
    )


#: By name and by alias. A reduction takes a name that both have, such as `max`.
FUNCTIONS: dict[str, Elementwise | Reduction] = {}
_ELEMENTWISE = elementwise_functions()

for _function in _ELEMENTWISE:
    _describe_elementwise(_function)
    FUNCTIONS |= dict.fromkeys([_function.__name__, *_function.aliases], _function)
for _reduction in reduction_functions():
    _describe_reduction(_reduction)
    FUNCTIONS[_reduction.__name__] = _reduction


def ops() -> list[str]:
    """The names of the element-wise ops, with their aliases, as the named primitives take them.

    >>> {"add", "mul", "gammainc"} <= set(ef.ops())
    True
    """
    return sorted(name for op in _ELEMENTWISE for name in (op.__name__, *op.aliases))
