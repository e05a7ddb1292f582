"""`einsum`, `matmul` and their relatives, against NumPy."""

import numpy as np
import pytest
from support import DTYPES, assert_close, assert_same, scrambled, whole_numbers

import einfuse as ef

EINSUMS = [
    ("ij,jk->ik", (3, 4), (4, 5)),
    ("ij,jk", (3, 4), (4, 5)),
    (" b i k, b k j -> b i j ", (9, 4, 4), (9, 4, 4)),
    ("ij,j->i", (3, 1), (4,)),
    ("ij,j->i", (3, 4), (1,)),
    ("ab,cb->c", (3, 4), (5, 4)),
    ("ii->i", (4, 4)),
    ("ii", (4, 4)),
    ("iji->j", (3, 4, 3)),
    ("bA", (3, 4)),
    ("ij->", (3, 4)),
    ("i,j", (3,), (4,)),
    (",i->i", (), (4,)),
    ("...ij,...jk", (2, 1, 3, 4), (5, 4, 2)),
    ("i...,i...->...", (3, 2, 4), (3, 4)),
    ("a...b->b...a", (2, 3, 4, 5)),
    ("ij,jk->ik", (2, 0), (0, 3)),
    ("ab,bc,cd,da", (2, 3), (3, 4), (4, 5), (5, 2)),
    ("ia,ja,ka->ijk", (2, 5), (3, 5), (4, 5)),
    ("aebf,dfce->abcd", (2, 3, 4, 5), (3, 5, 2, 3)),
]


@pytest.mark.parametrize("case", EINSUMS, ids=str)
def test_einsum(engine, rng, case):
    subscripts, *shapes = case
    operands = [whole_numbers(rng, shape) for shape in shapes]
    assert_same(ef.einsum(subscripts, *operands), np.einsum(subscripts, *operands))


def test_einsum_dtype_and_out(engine):
    a, out = np.full(4, 100, "i1"), np.empty((), "f8")
    assert_same(ef.einsum("i,i", a, a), np.einsum("i,i", a, a))
    assert_same(ef.einsum("i->", a), np.einsum("i->", a))
    assert_same(ef.einsum("i,i", a, a, dtype="i4", optimize=False), np.int32(40000))
    assert ef.einsum("i,i", a, a, dtype=float, out=out) is out and out == 40000
    assert_same(ef.evaluate("s = sum[i](a[i] * 1)", a=a), np.int64(400))


@pytest.mark.parametrize(
    "labels", [(2, 1, 0), (900, 800, -5), ("z", "y", "x"), ((1, 1), (1, 0), (0, 0))]
)
def test_interleaved_einsum(rng, labels):
    a, b = whole_numbers(rng, (2, 3, 4)), whole_numbers(rng, (4, 5))
    i, k, j = labels
    assert_same(ef.einsum(a, [..., i, k], b, [k, j]), (a @ b).mT)
    assert_same(ef.einsum(a, [..., i, k], b, [k, j], [i, ..., j]), (a @ b).swapaxes(0, 1))


def test_a_long_chain_has_many_labels_and_a_good_order(rng):
    matrices = [np.eye(6)[rng.permutation(6)] for _ in range(80)]
    args = [item for i, matrix in enumerate(matrices) for item in (matrix, (i, i + 1))]
    assert_same(ef.einsum(*args, (0, 80)), np.linalg.multi_dot(matrices))


@pytest.mark.parametrize(
    "subscripts",
    ["ij,jk->il", "ij,jk->ii", "ij,ij", "i,jk", "ij", "ij,jk,kl", "i.j,jk", "ij,jk->i->k"],
)
def test_bad_subscripts(subscripts):
    with pytest.raises(ValueError):
        ef.einsum(subscripts, np.ones((2, 3)), np.ones((3, 4)))


@pytest.mark.parametrize(
    ("name", "left", "right", "options"),
    [
        ("matmul", (4,), (4,), {}),
        ("matmul", (3, 4), (4,), {}),
        ("matmul", (4,), (2, 4, 5), {}),
        ("matmul", (2, 1, 3, 4), (6, 4, 5), {}),
        ("matmul", (2, 0), (0, 3), {}),
        ("dot", (2, 3, 4), (5, 4, 6), {}),
        ("dot", (), (3,), {}),
        ("vecdot", (2, 3, 4), (3, 4), {}),
        ("vecdot", (2, 3, 4), (3, 1), {"axis": -2}),
        ("tensordot", (2, 3, 4), (3, 4, 5), {}),
        ("tensordot", (2, 3), (4,), {"axes": 0}),
        ("tensordot", (2, 3), (4, 2), {"axes": (0, -1)}),
        ("tensordot", (2, 3, 4), (4, 5, 2), {"axes": ([0, 2], [2, 0])}),
    ],
    ids=str,
)
def test_named_products(engine, rng, name, left, right, options):
    a, b = whole_numbers(rng, left, "c8"), whole_numbers(rng, right, "f4")
    assert_same(getattr(ef, name)(a, b, **options), getattr(np, name)(a, b, **options))


@pytest.mark.parametrize(("left", "right"), [((2, 3), (4, 5)), ((2, 1), (4, 5)), ((), (3,))])
def test_matmul_does_not_stretch(left, right):
    with pytest.raises(ValueError):
        ef.matmul(np.ones(left), np.ones(right))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_large_matmul_in_every_dtype_and_layout(fast_engine, rng, dtype):
    a, b = whole_numbers(rng, (131, 300), dtype, 2), whole_numbers(rng, (300, 77), dtype, 2)
    # Halves accumulate in float32, and round once.
    want = a @ b if dtype.kind in "biuc" else (a.astype("f4") @ b.astype("f4")).astype(dtype)
    assert_same(ef.matmul(a, b), want)
    out = scrambled(rng, np.zeros_like(want))
    assert_same(ef.matmul(scrambled(rng, a), scrambled(rng, b), out=out), want)


@pytest.mark.parametrize(
    ("subscripts", "extent"),
    [
        ("aebf,dfce->abcd", 13),
        ("dega,gfbc->abcdef", 9),
        ("dbea,ec->abcd", 24),
        ("bik,bjk->jbi", 70),
    ],
)
def test_large_contractions(fast_engine, rng, subscripts, extent):
    a, b = (rng.random((extent,) * len(term)) for term in subscripts.split("->")[0].split(","))
    assert_close(ef.einsum(subscripts, a, b), np.einsum(subscripts, a, b, optimize=True))


def test_a_product_into_its_own_operand(fast_engine, rng):
    m = whole_numbers(rng, (200, 200))
    want = m @ m
    assert_same(ef.matmul(m, m, out=m), want)


@pytest.mark.parametrize("order", "CFAf")
def test_einsum_order(order, rng):
    x = whole_numbers(rng, (3, 3))
    for a, b in [(x, x), (x.T, x.T), (x, x.T)]:
        got, want = (it.einsum("ij,jk->ikj", a, b, order=order) for it in (ef, np))
        assert_same(got, want)
        assert got.strides == want.strides


def test_einsum_casting():
    x, out = np.array([1.5, 2.5]), np.zeros(2, int)
    for options in [{"dtype": "f4"}, {"dtype": int}, {"out": out}]:
        with pytest.raises(TypeError, match="is not 'safe'"):
            ef.einsum("i,i->i", x, x, casting="safe", **options)
    assert not out.any()
    assert_same(ef.einsum("i,i->i", x, x, dtype=int, casting="unsafe"), np.array([1, 4]))
    assert ef.einsum(x, [0], x, [0], [0], out=out, casting="unsafe").tolist() == [2, 6]
    assert ef.einsum("i,i", x, x, casting="no") == 8.5
    with pytest.raises(ValueError, match="`order`"):
        ef.einsum("i", x, order="Z")
