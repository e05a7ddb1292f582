"""Every reduction against NumPy or SciPy, for value, dtype and shape, on every engine."""

import itertools

import numpy as np
import pytest
from op_samples import assert_matches
from scipy import special
from support import BFLOAT16, FLOATS, NUMPY_DTYPES, assert_close, assert_same, whole_numbers

import einfuse as ef

pytestmark = [
    pytest.mark.usefixtures("engine"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Casting complex"),
]

PICKS = ["min", "max", "argmin", "argmax"]
SPREADS = ["var", "std", "nanvar", "nanstd"]
WITH_NAN_FORMS = ["sum", "prod", "mean", "var", "std", *PICKS]
NAMES = [*WITH_NAN_FORMS, *(f"nan{name}" for name in WITH_NAN_FORMS)]
NAMES += ["all", "any", "count_nonzero", "logsumexp"]


def reduce(name, x, **options):
    listed = "".join(f", {key}={value}" for key, value in options.items())
    return ef.evaluate(f"{name}(x{listed})", x=x)


def oracle(name):
    return special.logsumexp if name == "logsumexp" else getattr(np, name)


def operand(name, dtype, shape, nans=False):
    """Seeded values with ties and zeros. Those for a product stay near 1."""
    rng = np.random.default_rng(0)
    if dtype.kind in "biu":
        return rng.integers(1 if "prod" in name else -3, 4, shape).astype(dtype)
    parts = rng.normal(0, 2, (2, *shape)).round(1)
    x = parts[0] + 0.2j * parts[1] if dtype.kind == "c" else parts[0]
    x = np.exp(x / 100) if "prod" in name else x
    return np.where(rng.random(shape) < 0.05 * nans, np.nan, x).astype(dtype)


def check(name, x, **options):
    note = f"{name} of {x.dtype} {x.shape} {x.strides} with {options}"
    expected = np.asarray(oracle(name)(x, **options))
    ulps = 0
    if expected.dtype.kind in "fc" and name.removeprefix("nan") not in PICKS:
        # NumPy adds columns row by row, so in `float` its own error could exceed the bound.
        wide = x.astype(np.result_type(x, np.longdouble if name.endswith("sum") else float))
        expected = oracle(name)(wide, **options).astype(expected.dtype)
        count = x.size // max(expected.size, 1)
        ulps = 1 if x.dtype == "f2" else 8 + (count if "prod" in name else 4 * count**0.5)
    assert_matches(reduce(name, x, **options), expected, note, ulps, zero_signs=False, scale=1)


@pytest.mark.parametrize("name", NAMES)
def test_every_dtype_and_set_of_axes(name):
    for dtype, nans in itertools.product(NUMPY_DTYPES, [False, True]):
        x = operand(name, dtype, (5, 4, 19), nans)
        for axis in [None, 0, 1, -1] + ([] if "arg" in name else [(0, 2), (1, 2), ()]):
            check(name, x, axis=axis, keepdims=nans)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_long_and_short_folds_in_any_layout(name, dtype):
    for shape in [(2500, 7), (70, 131)]:
        x = operand(name, np.dtype(dtype), shape, nans=name.startswith("nan"))
        for view, axis in itertools.product([x, x.T, x[::-2, 1:]], [None, 0, 1]):
            check(name, view, axis=axis)


@pytest.mark.parametrize("name", NAMES)
def test_bfloat16_accumulates_in_float32(name):
    x = operand(name, BFLOAT16, (3, 700), nans=name.startswith("nan"))
    expected = reduce(name, x.astype("f4"), axis=1)
    expected = expected.astype(BFLOAT16) if expected.dtype == "f4" else expected
    assert_matches(reduce(name, x, axis=1), expected, ulps=1)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["?", "i4", "f4"])
def test_empty_folds_and_empty_results(name, dtype):
    x = np.zeros((0, 3), dtype)
    check(name, x, axis=1)
    if name.removeprefix("nan") in PICKS:
        with pytest.raises(ValueError, match=name):
            reduce(name, x, axis=0)
    else:
        check(name, x, axis=0)


@pytest.mark.parametrize("name", SPREADS)
@pytest.mark.parametrize("ddof", [1, 2.5, 6, 9])
def test_ddof(name, ddof):
    check(name, operand(name, np.dtype("f8"), (40, 6), nans=True), axis=1, ddof=ddof)


@pytest.mark.parametrize("name", ["sum", "prod", "nansum", "nanprod", "mean"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float32", "complex128"])
def test_dtype_sets_the_accumulator(name, dtype):
    x = np.array([[100, 100, 3], [0, 2, 7]], "i2")
    got, expected = (f(x, axis=1, dtype=dtype) for f in (getattr(ef, name), oracle(name)))
    assert_matches(got, expected, ulps=1)


@pytest.mark.parametrize(
    "name", ["nanmin", "nanmax", "nanmean", "nanvar", "nanargmin", "nanargmax"]
)
def test_only_nans(name):
    got = reduce(name, np.array([[np.nan, np.nan], [np.nan, 1]]), axis=1)
    expected = [-1, 1] if "arg" in name else [np.nan, float(name != "nanvar")]
    assert_matches(got, expected)


@pytest.mark.parametrize("function", [ef.nanargmin, ef.nanargmax])
def test_the_functions_find_no_position_among_only_nans(function):
    x, out = np.array([[np.nan, np.nan], [np.nan, 1]]), np.full(2, 7)
    with pytest.raises(ValueError, match="no element that is not NaN"):
        function(x, axis=1, out=out)
    assert out.tolist() == [7, 7]
    assert function(x) == 3
    assert function(x[:0], axis=1).shape == (0,)


@pytest.mark.parametrize("dtype", FLOATS)
def test_ties_nans_and_zeros_in_logical_order(dtype):
    x = np.zeros((90, 70), dtype).T[::-1]
    x[3, 50] = x[4, 2] = x[60, 1] = 1
    x[0, 0] = -0.0
    assert (reduce("argmax", x), reduce("argmin", x)) == (3 * 90 + 50, 0)
    assert np.signbit(reduce("min", x))
    assert not np.signbit(reduce("max", -x))
    x[9, 80] = x[10, 3] = np.nan
    assert reduce("argmax", x) == reduce("argmin", x) == 9 * 90 + 80
    assert np.isnan(reduce("max", x))


def test_infinities():
    x = np.array([[1, np.inf], [-np.inf, -np.inf], [np.inf, -np.inf], [1000, 1000]])
    for name in ["sum", "mean", "var", "logsumexp", "max", "argmin", "nanmax"]:
        check(name, x, axis=1)
        check(name, np.repeat(x, 1500, axis=1), axis=1)


def test_narrow_sums_widen():
    assert reduce("sum", np.ones(300, bool)) == 300
    assert reduce("sum", np.full(4, 2**30, "i4")) == 2**32
    assert reduce("count_nonzero", np.array([0, 2, 255], "u1").view(bool)) == 2


def test_sums_are_accurate_on_an_outer_axis():
    ones = np.broadcast_to(np.ones(2, "f4"), (20_000_000, 2))
    assert reduce("sum", ones, axis=0).tolist() == [2e7, 2e7]


@pytest.mark.parametrize("repeats", [3, 1000, 1024, 20_000])
def test_variance_neither_cancels_nor_overflows(repeats):
    assert reduce("var", np.tile(np.array([2, -2], "f2"), repeats)) == 4
    x = np.tile(np.array([30000, 30001], "f4"), repeats)
    assert reduce("var", x) == 0.25
    assert reduce("var", np.stack([x] * 9, axis=1), axis=0).tolist() == [0.25] * 9


@pytest.mark.parametrize("axis", [None, 0, 1, 2])
def test_all_and_any_see_the_last_element(axis):
    x = np.ones((2, 3, 400), "u1")
    for last in [1, 0]:
        x[-1, -1, -1] = last
        check("all", x, axis=axis, keepdims=True)
        check("any", 1 - x, axis=axis, keepdims=True)
        out = np.full(np.shape(x.all(axis)), 7, "i4")
        assert_matches(ef.all(x, axis=axis, out=out), x.all(axis).astype("i4"))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", [0, 1])
def test_long_extremes_see_every_sign_of_nan_zero_and_infinity(engine, rng, dtype, axis):
    special = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 2, -2], dtype)
    x = np.empty((len(special), len(special), 150), dtype)
    x[...] = special[:, None, None]
    x[..., rng.integers(150)] = special
    x = x.reshape(-1, 150) if axis else x.reshape(-1, 150).T.copy()
    for fold, pair in [(ef.max, ef.maximum), (ef.min, ef.minimum)]:
        assert_same(fold(x, axis), pair(special[:, None], special).ravel())


@pytest.mark.parametrize("at", [None, 0, 70_001, 1_999_999, 2_000_000, 3_999_999])
def test_the_search_for_a_first_true_finds_it_and_no_later_one(at):
    mask = np.zeros(4_000_000, bool)
    if at is not None:
        mask[at::100_003] = True
    assert ef.argmax(mask) == ef.argmin(~mask) == (at or 0)
    assert ef.argmax(mask[::-1]) == np.argmax(mask[::-1])
    assert ef.argmax(mask.reshape(2, -1), axis=1).tolist() == mask.reshape(2, -1).argmax(1).tolist()


@pytest.mark.parametrize(
    "name",
    ["sum", "prod", "min", "max", "nansum", "nanprod", "nanmin", "nanmax", "all", "any", "mean"],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_where_and_initial(name, rng):
    starts = [{}] * (not name.endswith(("min", "max")))
    starts += [{"initial": 1}, {"initial": 2.5}] * (name not in ("all", "any", "mean"))
    for dtype, shape in itertools.product(["?", "u1", "i4", "f2", "f4", "c16"], [(3, 4), (0, 4)]):
        x = whole_numbers(rng, shape, dtype, limit=1)
        if x.dtype.kind == "f":
            x[1:2, 1] = np.nan
        masks = [True, rng.random(shape) < 0.6, np.array([True, False, True, True])]
        for start, where, axis in itertools.product(starts, masks, [None, 0, 1]):
            options = {"axis": axis, "where": where, "keepdims": axis == 1, **start}
            got, want = getattr(ef, name)(x, **options), getattr(np, name)(x, **options)
            (assert_close if name == "mean" else assert_same)(got, want)
            out = np.empty_like(want)
            assert getattr(ef, name)(x, out=out, **options) is out
            assert_same(out, got)


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "nansum", "nanmin"])
@pytest.mark.parametrize("initial", [2.5, -1, np.inf])
def test_initial_takes_the_dtype_of_a_wider_out(name, initial):
    x = np.arange(1, 7, dtype="u1").reshape(2, 3)
    for where in (True, x > 2):
        got, want = (
            getattr(it, name)(x, 0, out=np.empty(3), initial=initial, where=where)
            for it in (ef, np)
        )
        assert_same(got, want)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "needs `initial`", lambda x: ef.max(x, where=x > 0)),
        (ValueError, "has shape", lambda x: ef.sum(x, where=np.ones((2, 3), bool))),
        (TypeError, "not bool", lambda x: ef.sum(x, where=x)),
        (TypeError, "takes no `where`", lambda x: ef.var(x, where=x > 0)),
        (TypeError, "takes no `initial`", lambda x: ef.mean(x, initial=0)),
    ],
)
def test_bad_where_and_initial(error, message, call):
    with pytest.raises(error, match=message):
        call(np.ones(3))
