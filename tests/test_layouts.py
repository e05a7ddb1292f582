"""Layouts that have a mechanism of their own, at sizes that reach it."""

import numpy as np
import pytest

import einfuse as ef

ENGINES = ["fastest", "avx2", "interpreter"]


def numbered(shape, dtype):
    return np.resize(np.arange(1, 1010).astype(dtype), shape)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c8"])
def test_elements_a_few_apart_are_read_and_written_and_their_gaps_are_not(engine, dtype):
    with ef.engine(engine):
        for step in [-4, -1, 2, 3, 5, 8, 16]:
            for columns in {1, 2, abs(step)}:
                memory = numbered((1003, max(2, abs(step))), dtype)
                view = (slice(None, None, np.sign(step)), slice(columns))
                dense = np.empty(memory[view].shape, dtype, order="F")
                ef.negative(memory[view], out=dense)
                np.testing.assert_array_equal(dense, -memory[view])
                expected = memory.copy()
                expected[view] = dense + dense
                ef.add(dense, dense, out=memory[view])
                np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize("skipped", [0, 3, 16, 56])
@pytest.mark.parametrize(
    "dtype, shape, axes",
    [
        ("f4", (2080, 1701), (1, 0)),
        ("f8", (1048, 1531), (1, 0)),
        ("f8", (12, 15, 16, 37, 17), (4, 3, 1, 0, 2)),
    ],
)
def test_a_transposition_past_the_cache_is_right_at_any_address(dtype, shape, axes, skipped):
    source = numbered(shape, dtype).transpose(axes)
    memory = np.zeros(source.nbytes + 192, "u1")
    start = -memory.ctypes.data % 64 + 64 + skipped
    out = memory[start : start + source.nbytes].view(dtype).reshape(source.shape)
    ef.assign(out, source)
    assert np.array_equal(out, source)
    assert not memory[:start].any() and not memory[start + source.nbytes :].any()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "shape, axis",
    [((9001, 50), 0), ((700, 1024), 0), ((3, 3001, 37), 1), ((131, 67, 49), (0, 2))],
)
def test_folds_down_the_columns_of_a_large_array(engine, shape, axis):
    x = np.random.default_rng(0).integers(-9, 9, shape).astype("f4")
    with ef.engine(engine):
        np.testing.assert_array_equal(ef.sum(x, axis), x.sum(axis))
        np.testing.assert_allclose(ef.var(x, axis), x.var(axis, dtype="f8"), rtol=1e-6)
        if isinstance(axis, int):
            np.testing.assert_array_equal(ef.argmax(x, axis), x.argmax(axis))
