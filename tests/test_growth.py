"""Sizes at which a search through all pairs of operands, steps or values would not end."""

import numpy as np
import pytest

import einfuse as ef

N = 20_000


@pytest.mark.parametrize("term", ["x{0}", "v[1] * s{0}", "v[{0}:{1}]", "sum(v[:2] * {0})"])
def test_a_long_sum(term):
    operands = {f"x{n}": np.full(2, n) for n in range(N)} | {f"s{n}": n for n in range(N)}
    text = "+".join(term.format(n, n + 2) for n in range(N))
    assert ef.evaluate(text, operands, v=np.arange(N + 1)).flat[0] == N * (N - 1) // 2


@pytest.mark.parametrize("axis", [0, 1])
def test_updates_of_many_rows_or_columns(axis):
    matrix = np.zeros((3000, 2) if axis == 0 else (2, 3000))
    lines = {f"x{n}": line for n, line in enumerate(np.moveaxis(matrix, axis, 0))}
    ef.evaluate(";".join(f"x{n} += x{n - 1} + 1" for n in range(1, 3000)), lines)
    assert (np.moveaxis(matrix, axis, 1) == np.arange(3000)).all()


def test_many_updates_that_overlap_while_many_values_wait():
    memory, names = np.zeros(3), [f"t{n}" for n in range(2000)]
    text = "".join(f"{name} = a[0] + 0; a += 1; b += 1;" for name in names) + "+".join(names)
    assert ef.evaluate(text, a=memory[1:], b=memory[:-1]) == 2000 * 1999
    assert memory.tolist() == [2000, 4000, 2000]


@pytest.mark.parametrize(
    "labels",
    [lambda n: [n, n + 1], lambda n: [0, n + 1], lambda n: [0, 1]],
    ids=["chain", "star", "same"],
)
def test_an_einsum_of_many_operands(labels):
    swap = np.array([[0, 1], [1, 0]])
    operands = [item for n in range(N) for item in (swap, labels(n))]
    assert ef.einsum(*operands, [0]).tolist() == [1, 1]


def test_a_ragged_join_of_many_pieces():
    pieces = [np.arange(n % 97) for n in range(N)]
    assert (ef.concat(pieces) == np.concatenate(pieces)).all()
