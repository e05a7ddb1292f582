"""`ef.Tensor`, and the shape of the functions' interface."""

import copy
import inspect
import operator
import pickle

import numpy as np
import pytest
from support import BFLOAT16, DTYPES, assert_same, scrambled, whole_numbers

import einfuse as ef

ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
COMPARISONS = ["lt", "le", "eq", "ne", "gt", "ge"]


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
def test_operators_in_every_pairing(name):
    function = getattr(operator, f"__{name}__")
    a, b = np.int16([[5, -3, 4]]), np.int16([[1], [2]])
    A, B = ef.asarray(a), ef.asarray(b)
    for ours, theirs in [
        ((A, B), (a, b)),
        ((A, b), (a, b)),
        ((a, B), (a, b)),
        ((A, 2), (a, 2)),
        ((2, B), (2, b)),
        ((np.int32(2), B), (np.int32(2), b)),
        (([4, 5], B), ([4, 5], b)),
    ]:
        got = function(*ours)
        assert type(got) is ef.Tensor
        assert_same(got, function(*theirs))


@pytest.mark.parametrize("name", [*ARITHMETIC, "matmul"])
@pytest.mark.parametrize("wrap", [ef.asarray, np.asarray])
def test_in_place_operators_write_through(name, wrap):
    function = getattr(operator, f"__i{name}__")
    a = np.array([[5, -3], [4, 1]], float if name == "truediv" else "i2")
    b = np.int16([[1, 2], [2, 3]])
    want, target = function(a.copy(), b), wrap(a)
    assert function(target, ef.asarray(b)) is target
    assert_same(a, want)


def test_in_place_operators_keep_kind_and_shape():
    t = ef.asarray([1, 2])
    with pytest.raises(TypeError, match="float64"):
        t += 0.5
    with pytest.raises(ValueError, match=r"\(2, 2\)"):
        t += np.ones((2, 2), int)
    assert t.tolist() == [1, 2]


def test_unary_operators():
    a = np.int8([-128, -3, 4])
    for function in operator.neg, operator.pos, operator.invert, abs:
        assert_same(function(ef.asarray(a)), function(a))


def test_unrelated_objects_get_their_turn():
    class Other:
        def __radd__(self, tensor):
            return "other"

    t = ef.asarray([1, 2])
    assert t + Other() == "other"
    assert operator.eq(t, None) is False
    for bad in (lambda: t + "1", lambda: hash(t), lambda: pow(t, 2, 3)):
        with pytest.raises(TypeError):
            bad()


@pytest.mark.parametrize(
    "key",
    [
        1,
        (-1, 2, np.int8(3)),
        (),
        np.s_[::-1, None, 1:],
        np.s_[..., 3:0:-2],
        np.s_[0, ..., None],
        np.s_[5:, -(10**30) : 10**30],
        np.s_[:: 10**30],
    ],
    ids=str,
)
def test_indexing_and_assignment(key):
    a = np.arange(24.0).reshape(2, 3, 4)
    t = ef.asarray(a.copy())
    assert_same(t[key], a[key])
    a[key] *= -1
    t[key] *= -1
    assert_same(t, a)
    a[key] = t[key] = 7
    assert_same(t, a)


@pytest.mark.parametrize(
    "key", [2, -3, (0, 0, 0), (..., ...), [0, 2], [True], 1.0, 10**30], ids=str
)
def test_bad_indices(key):
    with pytest.raises(IndexError):
        ef.asarray(np.ones((2, 2)))[key]


def test_views_share_memory():
    a = np.arange(24).reshape(2, 3, 4)
    t = ef.asarray(a)
    for got, want in [
        (t.T, a.T),
        (t.mT, a.mT),
        (t.transpose(1, -1, 0), a.transpose(1, 2, 0)),
        (t.transpose(), a.T),
        (t.swapaxes(0, 2), a.swapaxes(0, 2)),
        (t.reshape(6, -1), a.reshape(6, 4)),
        (t.reshape((4, 6)), a.reshape(4, 6)),
        (t.flip((0, 2)), np.flip(a, (0, 2))),
        (t[:1].squeeze(), a[0]),
        (t.unsqueeze(-1), a[..., None]),
        (t.broadcast_to(5, 2, 3, 4), np.broadcast_to(a, (5, 2, 3, 4))),
        (t.diagonal(1, 1, 2), a.diagonal(1, 1, 2)),
    ]:
        assert_same(got, want)
        assert np.shares_memory(got, a)
    assert (t.shape, t.strides, t.dtype) == (a.shape, a.strides, a.dtype)
    assert (t.ndim, t.size, t.nbytes, len(t), t.device) == (3, 24, a.nbytes, 2, "cpu")


def test_reshape_copies_only_if_it_must():
    a = np.arange(6).reshape(2, 3)
    assert_same(ef.asarray(a).T.reshape(-1), a.T.ravel())
    assert not np.shares_memory(ef.asarray(a).reshape(6, copy=True), a)
    with pytest.raises(ValueError, match="copy"):
        ef.asarray(a).T.reshape(6, copy=False)


def test_reduction_methods():
    a = np.arange(6.0).reshape(2, 3)
    t = ef.asarray(a)
    assert_same(t.sum(0), a.sum(0))
    assert_same(t.var(axis=1, ddof=1, keepdims=True), a.var(axis=1, ddof=1, keepdims=True))
    assert_same(np.mean(t, axis=0), a.mean(0))
    assert (float(t.max()), int(t.argmax()), bool(t.all())) == (5, 5, False)
    assert (f"{t.sum():.1f}", t.sum().item(), "abcdef"[t.argmax()]) == ("15.0", 15, "f")
    assert 4 in t and 9 not in t
    assert [row.tolist() for row in t] == a.tolist()
    with pytest.raises(ValueError, match="ambiguous"):
        bool(t)
    with pytest.raises(TypeError):
        iter(t.sum())


def test_numpy_functions_take_tensors():
    t = ef.asarray([3.0, 1.0])
    assert type(np.negative(t)) is ef.Tensor
    assert_same(np.sort(t), [1.0, 3.0])
    assert_same(np.add.accumulate(t), [3.0, 4.0])
    assert np.add(t, 1, out=t, where=[True, False]) is not None
    assert t.tolist() == [4, 1]


def test_asarray():
    a = np.arange(3)
    t = ef.asarray(a)
    assert ef.asarray(t) is t and t.to_device("cpu") is t
    assert np.shares_memory(ef.asarray(a, a.dtype, "cpu", copy=False), a)
    assert not np.shares_memory(ef.asarray(a, copy=True), a)
    assert not np.shares_memory(np.array(t), a)
    assert_same(ef.asarray(a, ef.float32), np.float32(a))
    assert_same(ef.asarray(2.5, "bfloat16"), np.array(2.5, BFLOAT16))
    assert_same(ef.asarray([2**64 - 1, 1], "uint64"), np.uint64([2**64 - 1, 1]))
    with pytest.raises(OverflowError):
        ef.asarray([300], "uint8")
    with pytest.raises(ValueError, match="copy"):
        ef.asarray(a, float, copy=False)
    with pytest.raises(ValueError, match="cuda:1"):
        ef.asarray(a, device="gpu")
    with pytest.raises(RuntimeError, match="CUDA"):
        ef.asarray(a, device=f"cuda:{len(ef.devices()) - 1}")


def test_read_only_memory_stays_read_only():
    t = ef.asarray(np.frombuffer(b"\x01\x02", "u1"))[::-1]
    assert not np.asarray(t).flags.writeable and not np.from_dlpack(t).flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        t[0] = 1


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_copies_pickles_and_dlpack(rng, dtype):
    a = whole_numbers(rng, (3, 4), dtype)
    for _ in range(10):
        t = ef.asarray(scrambled(rng, a))
        for other in t.copy(), copy.copy(t), copy.deepcopy(t), pickle.loads(pickle.dumps(t)):
            assert_same(other, a)
            assert not np.shares_memory(other, t)
        if dtype != BFLOAT16:
            assert_same(np.from_dlpack(t), a)


def test_repr():
    assert (
        repr(ef.asarray(np.eye(2, dtype="i1"))) == "Tensor([[1, 0],\n        [0, 1]], dtype=int8)"
    )
    assert repr(ef.asarray(np.ones((0, 2)))) == "Tensor([], shape=(0, 2), dtype=float64)"


def test_functions_describe_and_pickle_themselves():
    assert str(inspect.signature(ef.add)) == "(x1, x2, /, *, out=None, dtype=None)"
    assert list(inspect.signature(ef.clip).parameters)[:3] == ["x", "min", "max"]
    assert "correction" in inspect.signature(ef.var).parameters
    assert ef.arcsin is ef.asin and ef.asin.__doc__ != ef.acos.__doc__
    for function in ef.add, ef.sum, ef.einsum:
        assert pickle.loads(pickle.dumps(function)) is function


def test_function_parameters():
    a = np.float32([1, 5, 9])
    assert_same(ef.clip(a, 2, max=np.float64(8)), np.float32([2, 5, 8]))
    assert_same(ef.clip(a, None, 8), np.float32([1, 5, 8]))
    assert_same(ef.clip(np.int8([0, 2]), 0.5), [0.5, 2.0])
    assert_same(ef.isclose(a, 4, atol=1.5), [False, True, False])
    for bad in [
        lambda: ef.add(a),
        lambda: ef.add(a, a, a),
        lambda: ef.add(a, a, where=True),
        lambda: ef.clip(a, 1, min=2),
        lambda: ef.sum(a, axis=0.5),
        lambda: ef.sum(a, ddof=1),
        lambda: ef.add(a, a, dtype="no such"),
    ]:
        with pytest.raises(TypeError):
            bad()


def test_divmod():
    x = np.array([7, -7, 9], "i2")
    t = ef.asarray(x)
    for got, want in [(divmod(t, -2), divmod(x, -2)), (divmod(7.5, t), divmod(7.5, x))]:
        for ours, theirs in zip(got, want, strict=True):
            assert type(ours) is ef.Tensor
            assert_same(ours, theirs)
    with pytest.raises(TypeError, match="unsupported operand"):
        divmod(t, None)
