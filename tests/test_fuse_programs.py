"""`fuse` against plain NumPy, on random programs and on every op and dtype."""

import itertools
import operator
import warnings

import fuse_programs
import numpy as np
import pytest
from fuse_programs import traced
from support import BFLOAT16, NUMPY_DTYPES, assert_close, assert_same, whole_numbers

import einfuse as ef

UFUNCS = sorted(
    {x for x in vars(np).values() if isinstance(x, np.ufunc) and x.__name__ in ef.ops()},
    key=repr,
)
OPERATORS = (
    "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt eq iadd itruediv ipow"
)
NUMBERS = [True, 2, 300, -1, 0.5, 1j, np.float32(2), np.int8(2)]


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_random_programs(first):
    for seed in range(first, first + 100):
        fuse_programs.check(seed)


def test_random_programs_on_tensors():
    for seed in range(100):
        fuse_programs.check(seed, "einfuse")


def outcome(function, args):
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*(x.copy() if isinstance(x, np.ndarray) else x for x in args))
    except (TypeError, ValueError, OverflowError) as error:
        return type(error)


def assert_agrees(function, *args):
    got, want = outcome(traced(function), args), outcome(function, args)
    assert type(got) is type(want), (function, args)
    if isinstance(want, type):
        assert got is want, (function, args)
    else:
        (assert_close if want.dtype.kind in "fcV" else assert_same)(got, want)


@pytest.mark.parametrize(
    "function",
    [*UFUNCS, *(getattr(operator, x) for x in OPERATORS.split())],
    ids=lambda x: x.__name__,
)
def test_every_op_has_numpys_dtypes_and_errors(function):
    arrays = [np.array([2, 3]).astype(dtype) for dtype in NUMPY_DTYPES]
    with ef.reference_mode():
        if getattr(function, "nin", 2) == 1:
            for array in arrays:
                assert_agrees(function, array)
            return
        for x, y in itertools.product(arrays, arrays + NUMBERS):
            if function not in (np.power, np.float_power, operator.pow, operator.ipow) or np.all(
                y != 300
            ):
                assert_agrees(function, x, y)
                assert_agrees(function, y, x)


@pytest.mark.parametrize("function", [np.clip, np.where], ids=lambda x: x.__name__)
def test_ops_on_three_operands_have_numpys_dtypes_and_errors(function):
    arrays = [np.array([2, 3]).astype(dtype) for dtype in ("?", "u1", "i1", "i8", "f4", "f8")]
    with ef.reference_mode():
        for x, *others in itertools.product(arrays, *[arrays + NUMBERS] * 2):
            assert_agrees(function, x, *others)


@pytest.mark.parametrize("function", [np.isnan, np.isfinite, lambda x: x > -5, lambda x: x**0])
def test_a_result_that_ignores_its_operand_still_has_its_order(function):
    x = np.ones((3, 4), "u1", order="F")
    assert traced(function)(x).strides == function(x).strides


REDUCTIONS = (
    "sum prod mean var std min max all any argmin argmax count_nonzero nansum nanmax nanmean nanstd"
)


@pytest.mark.parametrize(
    "function",
    [*(getattr(np, x) for x in REDUCTIONS.split()), np.linalg.norm],
    ids=lambda x: x.__name__,
)
def test_every_reduction_has_numpys_dtypes(function, rng):
    for dtype, axis in itertools.product(NUMPY_DTYPES, [None, 0, (0, 1), 2]):
        assert_agrees(
            lambda x, axis=axis: function(x, axis=axis), whole_numbers(rng, (2, 3), dtype)
        )


def test_bfloat16_has_the_dtypes_and_errors_of_ml_dtypes():
    x = np.array([[0.5, 2], [3, 1]], BFLOAT16)
    others = [x, x.astype("f4"), x.astype("f2"), x.astype("i1"), x > 1, 2, 0.5, x[0, 0]]
    operators = [getattr(operator, name) for name in OPERATORS.split()]
    with ef.reference_mode():
        for function in [*UFUNCS, *operators, np.dot, np.matmul]:
            for args in [(x,)] if getattr(function, "nin", 2) == 1 else [(x, y) for y in others]:
                assert_agrees(function, *args)
                assert_agrees(function, *args[::-1])
        for name in REDUCTIONS.split():
            assert_agrees(lambda x, name=name: getattr(np, name)(x, axis=0), x)
        for y in others:
            assert_agrees(lambda x, y: np.where(x > 1, x, y), x, y)
            assert_agrees(lambda x, y: np.clip(x, y, y), x, y)
            assert_agrees(lambda x, y: (np.copyto(x, y), x)[1], x, y)
            assert_agrees(lambda x, y: np.add(x, y, out=x), x, y)


def test_bfloat16_is_fused():
    f = ef.fuse(lambda x: (np.exp(x.T * 0) + x**2).astype("f4").astype(x.dtype).sum(0))
    x = np.ones((400, 400), BFLOAT16)
    assert "fallback" not in f.explain(x)
    assert_same(f(x), np.full(400, 800, BFLOAT16))
