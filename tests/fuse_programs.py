"""Random NumPy programs, and their comparison with and without `fuse`.

Run this file with a range of seeds, and maybe one of `KINDS`, to try more than the suite does.

Values stay small whole numbers, so that sums are exact in any order and every difference counts.
A program is grown by running it: a statement that fails, or leaves that range, is dropped.
"""

import functools
import random
import sys
import warnings

import numpy as np

import einfuse as ef
from einfuse._fuse import Fused

DTYPES = ["f8", "f8", "f8", "f4", "f4", "i8", "i4", "i2", "u1", "?", "c16"]
LARGEST = 2000
MOST_ELEMENTS = 150_000

#: `{a}` and `{b}` are arrays, `{x}` is an array or a number, and the rest are drawn for `{a}`.
EXPRESSIONS = """
{a} {operator} {x}; {x} {operator} {a}; {a} {operator} {b}; {a} {operator} {x} {operator} {b}
-{a}; abs({a}); ~{a}; +{a}; {a} ** 2; {a} / 2 * 2; {a} + [1]; np.{unary}({a})
np.{binary}({a}, {x}); np.add({a}, {x}, dtype='f8'); np.{binary}.outer({a}[{index}], {b}[..., :2])
np.where({a} > 0, {b}, {x}); np.where({a}, {x}, {x}); np.clip({a}, {x}, 3); {a}.clip(-1, {x})
{a}.clip(max=1); {a}.round(); np.isclose({a}, {b}); np.diff({a}, axis={axis}); {a}.conj()
{a}[{index}]; {a}[{index}]; {a}[{index}]; {a}[{index}] {operator} {a}[{index}]; {a}[{element}]
{a}.T; {a}.transpose({permutation}); np.moveaxis({a}, {axis}, 0); np.flip({a}, {axis})
{a}.reshape({shape}); {a}.reshape(-1); {a}.ravel(); {a}.flatten(); {a}.squeeze(); {a}.diagonal()
np.expand_dims({a}, {axis}); np.broadcast_to({a}, (2, *{a}.shape)); {a}.real; {a}.imag
np.lib.stride_tricks.sliding_window_view({a}, 2, {axis}); np.split({a}, [1], {axis})[1]
{a}.copy(); {a}.copy('{order}'); np.copy({a}); ({a} > 0).astype('{dtype}'); {a}.astype('f8')
{a}.astype('f4', order='{order}'); {a}.astype({a}.dtype, copy=False); {a}.view('u1') & 1
np.zeros_like({a}); np.ones_like({a}, '{dtype}'); np.full_like({a}, {number}); np.ones({a}.shape)
{a}.{reduction}({axes}); np.{reduction}({a}, axis={axes}, keepdims=True); {a}.{reduction}()
{a} - {a}.{reduction}({axes}, keepdims=True); np.{binary}.reduce({a}, {axes})
np.nansum({a}, {axes}); np.count_nonzero({a}, {axes}); {a}.sum({axes}, 'f8')
np.linalg.norm({a}, 1, {axis})
({a} * 0 + 2).mean({axes}); ({a} * 0).std({axes}); np.linalg.norm({a} * 0, axis={axes})
{a} @ {b}; {a} @ {a}.mT; np.dot({a}, {b}.T); np.outer({a}[{index}], {b}[..., :2])
np.vecdot({a}, {b}); ef.evaluate('p*q - p', p={a}, q={x})
np.einsum('...i,...i->...', {a}, {b}); np.einsum('ij...->ji...', {a}); np.einsum('i...->...', {a})
np.einsum('ij,kj->ki', {a}, {b}); np.einsum('...j,...k->k...j', {a}, {b}, optimize=True)
np.tensordot({a}, {b}, ([0], [0])); ef.add({a}, {x}); ef.sum({a}, {axes})
ef.flip({a}); ef.reshape({a}, {shape}); ef.astype({a} > 0, '{dtype}'); ef.diff({a}, axis={axis})
ef.concat([{a}, {b}]); ef.cumsum({a}, {axis}); ef.take({a}, [0], axis=0); ef.ones_like({a})
np.sort({a}, {axis}); {a}[{a} > 0]; {a}[[0, -1]]; {a}.cumsum({axis}); np.concatenate([{a}, {b}])
np.cumprod({a} > 0, {axis}); np.concatenate(({a}, {b}, {a}), {axis}); np.nan_to_num({a})
np.roll({a}, 1); np.stack(({a}, {b}), -1); np.nonzero({a})[0]; np.divmod({a}, 2)[1]; np.unique({a})
np.asarray({a}); np.asarray({a}[{index}]); np.array({a}); np.from_dlpack({a}); list({a})[0]
{a} if {a}.max() > 1 else {b}; np.ma.masked_less({a}, 0).filled(1); inner({a}, {x})
"""
STATEMENTS = """
{a} {update}= {x}; {a} {update}= {b}; {a}[{index}] {update}= {x}; {a}[{index}] = {x}; {a}[...] = {b}
{a}[{index}] = {a}[{index}]; {a}[{index}] += {a}[{index}]; {a}[:] = {b} * 2; {a} += {a}.T
{a}[1:] = {a}[:-1] + 1; {a}[::-1] -= {a}; {a}[{element}] = {number}; {a}[{a} > 1] = {number}
np.{binary}({b}, {x}, out={a}); np.{masked}({a}, {x}, out={a}, where={b} > 0); {a}.fill({number})
{a}.sort(); np.copyto({a}, {b}); np.add.at({a}, [0], 1); {a}.flat[0] = 1; ef.add({b}, 1, out={a})
np.asarray({a})[{index}] = {number}; ef.assign({a}, {b}); {a} **= 1; G[...] = 1; G[::2] *= 2
seen.append(repr({a}.sum() + 0)); kept.append({a}); kept.append({a} * 2); del {a}; del {a}; del {a}
seen.append(({a}.shape, str({a}.dtype), isinstance({a}, np.ndarray)))
for _ in range(50): {a} = ({a} + {x}) % 3; for _ in range(50): {a}[...] = {a}[::-1] > {x}
for row in {a}[:40]: row {update}= {x}; for n in range(1, 40): seen.append(int(({a}[:n] > 0).sum()))
for n in range(1, 40): {a}[:n] = {a}[-n:] * {number} > 1; seen.append(repr({a}.item(0) + 0))
"""
CHOICES = {
    "operator": ["+", "+", "-", "*", "*", "//", "%", "<", ">=", "==", "&", "|", "^"],
    "update": ["+", "+", "-", "*", "//", "&"],
    "unary": ["negative", "square", "sign", "floor", "isnan", "logical_not", "conjugate"],
    "binary": ["add", "add", "subtract", "multiply", "maximum", "minimum", "less", "logical_or"],
    # With `where`, NumPy takes an `out` that overlaps an input through the result's dtype.
    "masked": ["add", "subtract", "multiply", "maximum"],
    "reduction": ["sum", "sum", "max", "min", "any", "all", "argmax", "argmin"],
    "number": ["2", "-1", "0", "3.0", "True", "np.float32(2)", "np.int64(1)", "300"],
    "order": ["C", "F", "K", "A"],
    "dtype": DTYPES,
}
REFUSALS = (TypeError, ValueError, IndexError, ArithmeticError, AttributeError, BufferError)
REFUSALS += (RuntimeError,)
INNER = "@decorate\ndef inner(p, q):\n    return p * q + 1\n"


def traced(function, small=0):
    """`ef.fuse`, which leaves only ops of up to `small` elements to NumPy."""
    return Fused(function, small=small)


def templates(text):
    return [item.strip() for line in text.strip().splitlines() for item in line.split(";")]


def to_torch(array):
    import torch

    return torch.from_numpy(array.copy() if min(array.strides) < 0 else array)


#: What a program's arguments are. It is the same program with and without `fuse`.
KINDS = {"numpy": lambda array: array, "einfuse": ef.asarray, "torch": to_torch}


def is_array(value):
    return hasattr(value, "__dlpack__") and not isinstance(value, np.generic)


def make_arrays(seed, kind):
    """The arguments, some of which share memory, and a global that may be one of them."""
    draw, values = random.Random(seed), np.random.default_rng(seed)
    side = draw.choice([2, 3, 4, 4, 9, 33, 40, 200])
    shape = [draw.choice([side, side, side, 1, 3]) for _ in range(draw.choice([1, 2, 2, 2, 3]))]
    shape = shape[: 2 if side == 200 else 3]
    arrays = []
    for _ in range(3):
        if arrays and draw.random() < 0.25:
            other = draw.choice(arrays)
            arrays.append(draw.choice([other, other.T, other[::-1], other[...]]))
            continue
        own = shape[draw.choice([0, 0, 0, 1]) :] or shape
        dtype = draw.choice(DTYPES)
        array = values.integers(0 if dtype == "u1" else -3, 4, own).astype(dtype)
        stepped = np.repeat(array, 2, -1)[..., ::2]
        arrays.append(draw.choice([array, array, np.asfortranarray(array), stepped, array[::-1]]))
    alias = draw.choice([arrays[0], arrays[1][::-1], *[np.ones(shape)] * 4])
    return [*map(KINDS[kind], arrays)], alias


class Blanks(dict):
    """Fills a template. A blank has one value for an array, and a new one each time otherwise."""

    def __init__(self, draw, variables):
        self.draw, self.variables = draw, variables
        self.arrays = [name for name, x in variables.items() if is_array(x)]
        self["a"], self["b"] = (draw.choice(self.arrays[-draw.choice([3, 99]) :]) for _ in "ab")
        self.shape = tuple(variables[self["a"]].shape)

    def __missing__(self, blank):
        draw, shape = self.draw, self.shape
        if blank in CHOICES:
            return draw.choice(CHOICES[blank])
        if blank == "x":
            return draw.choice([self["number"], draw.choice(list(self.variables))])
        if blank == "axis":
            return draw.randint(-1, max(len(shape) - 1, 0))
        if blank == "axes":
            some = tuple(axis for axis in range(len(shape)) if draw.random() < 0.5)
            return draw.choice([self["axis"], self["axis"], None, some])
        if blank == "permutation":
            return draw.sample(range(len(shape)), len(shape))
        if blank == "shape":
            return draw.choice([shape[::-1], (*shape[:1], -1), (-1, *shape[-1:]), (-1, 2), (1, -1)])
        if blank == "element":
            return ", ".join(str(draw.randint(-1, 0)) for _ in shape) or "()"
        items = [":", ":", "1:", ":-1", "::-1", "::2", "1::2", "0", "-1", "None", "..."]
        return ", ".join(draw.choice(items) for _ in range(draw.randint(1, len(shape) + 1)))


def is_tame(value):
    array = np.asarray(value)
    is_exact = array.dtype != "f2" and array.size <= MOST_ELEMENTS and np.isfinite(array).all()
    return is_exact and (abs(array.astype(complex)) <= LARGEST).all()


def grow(seed, kind):
    """The lines of a function of `v0`, `v1` and `v2`. The last but one may raise an error."""
    draw, lines = random.Random(seed), []

    def replay():
        arrays, alias = make_arrays(seed, kind)
        scope = {"np": np, "ef": ef, "G": alias, "seen": [], "kept": [], "decorate": lambda f: f}
        exec(INNER, scope)
        variables = {f"v{n}": array for n, array in enumerate(arrays)}
        exec("\n".join(lines), scope, variables)
        return scope, variables

    scope, variables = replay()
    for count in range(3, draw.randint(8, 40)):
        is_statement = draw.random() < 0.3
        line = draw.choice(templates(STATEMENTS if is_statement else EXPRESSIONS))
        line = ("" if is_statement else f"v{count} = ") + line.format_map(Blanks(draw, variables))
        arrays = [x for x in variables.values() if is_array(x)]
        is_outer = any(word in line for word in ("outer", "dot", "einsum", "None", "@"))
        if wraps(line, variables):
            continue
        if (line.startswith("del") and len(arrays) < 3) or (
            is_outer and too_large(line, variables)
        ):
            continue
        try:
            exec(line, scope, variables)
            if all(map(is_tame, variables.values())):
                lines.append(line)
                continue
        except REFUSALS:
            if draw.random() < 0.03:
                lines.append(line)
                break
        except MemoryError:
            pass
        scope, variables = replay()
    names = [name for name in variables if draw.random() < 0.4] + list(variables)[-1:]
    return [*lines, f"return [{', '.join(names)}]"]


def wraps(line, variables):
    """Whether it may assign a float to an unsigned integer, which the engine saturates."""
    kinds = {np.asarray(x).dtype.kind for name, x in variables.items() if name in line}
    return "] = " in line and "u" in kinds and kinds & {"f", "c"}


def too_large(line, variables):
    sizes = [np.asarray(x).size for name, x in variables.items() if name in line]
    return max(sizes, default=0) > 3000 and "@" not in line


def run(seed, kind, lines, decorate):
    """All that can be observed of a call."""
    arrays, alias = make_arrays(seed, kind)
    scope = {"np": np, "ef": ef, "G": alias, "seen": [], "kept": [], "decorate": decorate}
    exec(INNER + "@decorate\ndef program(v0, v1, v2):\n    " + "\n    ".join(lines), scope)
    try:
        results = scope["program"](*arrays)
    except Exception as error:
        results = [type(error).__name__]
    return [*results, *arrays, alias, *scope["kept"]], scope["seen"]


def facts(originals):
    values = [np.asarray(x) if is_array(x) else x for x in originals]
    for original, value in zip(originals, values, strict=True):
        yield "type", type(original)
        if isinstance(value, np.ndarray | np.generic):
            yield "dtype and shape", (value.dtype, value.shape)
            yield "elements", (value + value.dtype.type(0)).tobytes()
            long = [
                (n > 1 and value.size > 0) * s
                for n, s in zip(value.shape, value.strides, strict=True)
            ]
            yield "strides", long
            yield "writable", value.flags.writeable
            yield "aliases", [np.may_share_memory(value, other) for other in values]
        else:
            yield "value", value


def difference(seed, kind, lines):
    decorate = functools.partial(traced, small=[0, 0, 4, 64][seed % 4])
    (want, wanted), (got, seen) = (
        run(seed, kind, lines, lambda f: f),
        run(seed, kind, lines, decorate),
    )
    for (name, theirs), (_, ours) in zip(facts(want), facts(got), strict=False):
        if theirs != ours:
            return f"{name}: {str(ours)[:80]}, not {str(theirs)[:80]}"
    return None if (len(got), seen) == (len(want), wanted) else f"saw {seen}, not {wanted}"


def check(seed, kind="numpy"):
    """Fails with the fewest lines of this seed's program that still show a difference."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        lines = grow(seed, kind)
        if not difference(seed, kind, lines):
            return
        names = lines[-1][len("return [") : -1].split(", ")
        singles = ([*lines[:-1], f"return [{name}]"] for name in ["", *names])
        lines = next((single for single in singles if difference(seed, kind, single)), lines)
        for at in reversed(range(len(lines) - 1)):
            shorter = lines[:at] + lines[at + 1 :]
            lines = shorter if difference(seed, kind, shorter) else lines
        operands = [(x.dtype.name, x.shape, x.strides) for x in make_arrays(seed, "numpy")[0]]
        raise AssertionError(
            "\n  ".join([f"seed {seed}: {difference(seed, kind, lines)}", str(operands), *lines])
        )


if __name__ == "__main__":
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            check(number, *sys.argv[3:])
        except AssertionError as failure:
            print(failure, flush=True)
