"""Random work: an op, a fused chain, a copy, a reduction, a product, a scan, a gather or a join."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from arrays import describe, draw_array, draw_broadcast, draw_dtype, draw_shape

import einfuse as ef

CHAINS = ["a*b + a", "(a - b) * (a + b) * 3", "maximum(a*a, b) + 1", "where(a > b, a, b*2)"]
CHAINS += ["exp(a - b) * b", "sqrt(a*a + b*b)"]
COMMON_OPS = ["add", "multiply", "maximum", "less", "divide", "abs", "exp", "sqrt", "tanh"]
COMMON_REDUCTIONS = ["sum", "mean", "max", "var"]
REDUCTIONS = [name for name in dir(ef) if type(getattr(ef, name)) is type(ef.sum)]


@dataclass
class Work:
    #: Valid as einfuse's text, and as Python in a namespace of NumPy's or einfuse's functions.
    text: str
    operands: dict[str, np.ndarray]
    #: The same work by a named primitive, from the operands.
    primitive: Callable | None = None
    out: np.ndarray | None = None
    flops: int = 0
    #: False for Python that the notation has no words for.
    is_text: bool = True

    def __str__(self):
        arrays = self.operands | ({} if self.out is None else {"out": self.out})
        return " ".join([self.text, *(f"{k}={describe(v)}" for k, v in arrays.items())])


def op(rng, size, dtype):
    name, shape = (
        str(rng.choice(COMMON_OPS if rng.random() < 0.4 else ef.ops())),
        draw_shape(rng, size),
    )
    a, b = draw_array(rng, shape, dtype), draw_broadcast(rng, shape, dtype)
    for names in ["a", "ab", "aba"]:
        try:
            getattr(ef, name)(*(np.ones(1, dtype) for _ in names))
        except TypeError:
            continue
        operands = {key: {"a": a, "b": b}[key] for key in names}
        primitive = (lambda a, b: ef.pairwise(name, a, b)) if names == "ab" else None
        return Work(f"{name}({', '.join(names)})", operands, primitive)


def chain(rng, size, dtype):
    shape = draw_shape(rng, size)
    operands = {"a": draw_array(rng, shape, dtype), "b": draw_broadcast(rng, shape, dtype)}
    return Work(str(rng.choice(CHAINS)), operands)


def copy(rng, size, dtype):
    shape = draw_shape(rng, size)
    target = dtype if rng.random() < 0.7 else np.result_type(dtype, np.float32)
    out = draw_array(rng, shape, target, plain=0.3)
    return Work("a", {"a": draw_array(rng, shape, dtype)}, lambda a: ef.assign(out, a), out)


def reduction(rng, size, dtype):
    name = str(rng.choice(COMMON_REDUCTIONS if rng.random() < 0.5 else REDUCTIONS))
    a = draw_array(rng, draw_shape(rng, size), dtype)
    axes = tuple(sorted(int(axis) for axis in rng.permutation(a.ndim)[: 1 + rng.integers(a.ndim)]))
    return Work(f"{name}(a, axis={axes[0] if 'arg' in name else axes})", {"a": a})


def product(rng, size, dtype):
    # Each label belongs to the left, the right, both (summed), or both and the result.
    shape = draw_shape(rng, min(size * int(rng.choice([1, 10, 100])), 1 << 30), (2, 3, 3, 4, 5, 6))
    extents = dict(zip("ijklmn", shape, strict=False))
    roles = {label: rng.choice(["lo", "ro", "lr", "lr", "lro"]) for label in extents}
    left, right, result = (
        "".join(label for label in rng.permutation(list(roles)) if side in roles[label])
        for side in "lro"
    )
    shapes = [[extents[label] for label in labels] for labels in (left, right, result)]
    if left and right and max(map(math.prod, shapes)) <= size:
        a, b = (draw_array(rng, shape, dtype, plain=1) for shape in shapes[:2])
        text = f'einsum("{left},{right}->{result}", a, b)'
        return Work(text, {"a": a, "b": b}, flops=2 * math.prod(shape))


def scan(rng, size, dtype):
    a = draw_array(rng, draw_shape(rng, size), dtype)
    name = "cumsum" if rng.random() < 0.8 else "cumprod"
    return Work(f"{name}(a, axis={rng.integers(a.ndim)})", {"a": a})


def gather(rng, size, dtype):
    a = draw_array(rng, draw_shape(rng, max(size, 2)), dtype)
    axis, is_paired = int(rng.integers(a.ndim)), rng.random() < 0.3
    count = max(1, int(a.shape[axis] * rng.choice([0.5, 1, 2])))
    shape = (*a.shape[:axis], count, *a.shape[axis + 1 :]) if is_paired else count
    operands = {"a": a, "b": rng.integers(a.shape[axis], size=shape)}
    # The timer in Rust takes every index to be 1.
    if a.shape[axis] > 1:
        return Work(f"{'take_along_axis' if is_paired else 'take'}(a, b, axis={axis})", operands)


def join(rng, size, dtype):
    shape = draw_shape(rng, size)
    operands = {name: draw_array(rng, shape, dtype) for name in "abc"[: rng.integers(2, 4)]}
    name = str(rng.choice(["concat", "stack"]))
    text = f"{name}([{', '.join(operands)}], axis={rng.integers(len(shape) + (name == 'stack'))})"
    return Work(text, operands, is_text=False)


def along(rng, size, dtype):
    return rng.choice([scan, gather, join])(rng, size, dtype)


def draw_work(seed, number, sizes):
    """The work with this number, and the size that it was drawn for."""
    rng = np.random.default_rng([seed, number])
    size = int(math.exp(rng.uniform(*np.log(sizes))))
    draw = rng.choice([op, op, op, chain, copy, reduction, reduction, product, along])
    while True:
        try:
            work = draw(rng, size, draw_dtype(rng))
            if work and work.is_text:
                ef.explain(work.text, work.operands)
            if work:
                return work, size
        except TypeError:  # The op does not take that dtype.
            continue
