"""Each way to run a piece of work: a function from the work to a call, or to `None`."""

import subprocess
import timeit
from functools import cache, partial
from pathlib import Path

import numpy as np

import einfuse as ef


def as_function(work, namespace):
    return eval(f"lambda {', '.join(work.operands)}: {work.text}", dict(namespace))


def numpy_function(work):
    if work.out is not None:
        return partial(np.copyto, work.out)
    einsum = partial(np.einsum, optimize=work.flops > 2e4)
    # NumPy's are views, and einfuse's are new arrays.
    parts = {name: lambda a, name=name: getattr(a, name).copy("K") for name in ("real", "imag")}
    return as_function(work, vars(np) | parts | {"einsum": einsum})


def numpy(work):
    return partial(numpy_function(work), *work.operands.values())


def torch(work):
    import torch

    operands = [torch.from_numpy(array) for array in work.operands.values()]
    if work.out is not None:
        return partial(torch.from_numpy(work.out).copy_, *operands)
    names = {"max": torch.amax, "min": torch.amin}
    return partial(as_function(work, vars(torch.special) | vars(torch) | names), *operands)


def functions(work):
    # With NumPy's arrays, an operator would be NumPy's.
    if work.out is None and not any(operator in work.text for operator in "*+"):
        return partial(as_function(work, vars(ef)), *work.operands.values())


def tensor(work):
    if work.out is None:
        return partial(as_function(work, vars(ef)), *map(ef.asarray, work.operands.values()))


def evaluate(work):
    if work.is_text:
        return partial(ef.evaluate, work.text, work.operands, out=work.out)


def compiled(work):
    if work.is_text:
        call = partial(ef.compile(work.text), *work.operands.values())
        return call if work.out is None else partial(call, out=work.out)


def fuse(work):
    numpy(work)()
    return partial(ef.fuse(numpy_function(work)), *work.operands.values())


def primitive(work):
    return work.primitive and partial(work.primitive, *work.operands.values())


@cache
def rust_timer():
    command = ["cargo", "bench", "--quiet", "--package", "einfuse", "--bench", "time_text"]
    pipe, folder = subprocess.PIPE, Path(__file__).parent
    return subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, text=True)


class Rust:
    """The same text and layouts, timed in a Rust process."""

    def __init__(self, work):
        def layout(array):
            lists = (" ".join(map(str, numbers)) for numbers in (array.shape, array.strides))
            return "\t".join([str(array.dtype), *lists])

        if work.out is not None or not work.is_text:
            raise TypeError("the timer takes text, and allocates its result")
        self.line = "\t".join([work.text, *map(layout, work.operands.values())])

    def __call__(self):
        print(self.line, file=rust_timer().stdin, flush=True)
        return float(rust_timer().stdout.readline())


def seconds(call):
    """The least time of a warm call."""
    if isinstance(call, Rust):
        return call()
    call()
    number = max(1, int(2e-4 / timeit.timeit(call, number=1)))
    return min(timeit.repeat(call, number=number, repeat=3)) / number


def prepared(interface, work):
    """The call, unless the interface has no such function or does not take that dtype or layout."""
    try:
        call = interface(work)
        return call and (call(), call)[1]
    except (NameError, TypeError, ValueError, RuntimeError):
        return None


INTERFACES = {
    "rust": Rust,
    "functions": functions,
    "tensor": tensor,
    "evaluate": evaluate,
    "compile": compiled,
    "fuse": fuse,
    "primitive": primitive,
}
