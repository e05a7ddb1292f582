"""What `fuse` promises beyond single results: side effects, fallbacks, errors and scale."""

import collections
import contextlib
import copy
import ctypes
import dataclasses
import functools
import inspect
import json
import pickle
import queue
import re
import sys
import threading
import tracemalloc
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
import scipy.special
from fuse_programs import traced
from support import assert_close, assert_same

import einfuse as ef

#: One array that is copied when it is read, and one that is not.
sizes = pytest.mark.parametrize("size", [100, 50_000])
SCALE = 2
GLOBAL = None


def hide(x):
    """A function that gives an array over the memory of `x`, and knows only its address."""
    interface = dict(x.__array_interface__)
    return lambda: np.asarray(types.SimpleNamespace(__array_interface__=interface))


def batches(function, *args):
    """How many programs a call runs. It may have no fallback."""
    text = ef.fuse(function).explain(*args)
    assert "fallback" not in text and "raw memory" not in text, text
    return len(re.findall(r"^[^\s(]", text, re.M))


def test_the_body_runs_on_every_call(capsys, monkeypatch):
    @traced
    def f(x, rng):
        print(x.shape, x * SCALE)
        return x * SCALE + rng.random(2)

    x, ours, theirs = np.arange(2.0), np.random.default_rng(1), np.random.default_rng(1)
    assert_same(f(x, ours), x * 2 + theirs.random(2))
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert_same(f(x, ours), x * 3 + theirs.random(2))
    assert capsys.readouterr().out == "(2,) [0. 2.]\n(2,) [0. 3.]\n"


def in_place(x, y):
    t = x.copy()
    t += y
    t[...] = t * t
    np.multiply(t, 2, out=t, where=x > 0)
    return t


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5),
        lambda x, y: np.where(x > y, np.clip(x, 0, 1), y.astype("f4")).T.reshape(-1)[::2] + 1,
        lambda x, y: np.add.reduce(np.subtract.outer(x[0], y[1]) ** 2, 1),
        lambda x, y: np.einsum("ij,kj->ik", x + 1, y) + (x @ y.T) * np.outer(x[0], y[0]),
        lambda x, y: np.linalg.norm(x - np.ones_like(y), axis=1) + np.dot(x, y[0]),
        lambda x, y: np.broadcast_to((x * y)[1:, None], (79, 2, 80)).max(1),
        lambda x, y: ef.clip(ef.evaluate("d[i] = sum[j](a[i,j])", a=ef.sigmoid(x * y)), 0, 50) * 2,
        lambda x, y: scipy.special.ndtr(x) * scipy.special.erf(y) + [1.0] * 80,
        lambda x, y: ef.diff(ef.flip(ef.moveaxis(x * 2, 0, 1)), n=2) + 1,
        lambda x, y: ef.reshape(ef.astype(ef.expand_dims(x + y), "f4"), (-1,)) * 2,
        lambda x, y: ef.cumsum(ef.concat([x * 2, y + 1]), 1) * 2,
        lambda x, y: np.stack([np.concatenate((x * 2, y)).cumsum(1)] * 2, -1) + 1,
        lambda x, y: np.nan_to_num(np.where(x > 0, np.nan, y), nan=2) + np.cumprod(x * 0 + 1, 0),
        in_place,
    ],
)
def test_ordinary_code_is_one_batch(function, rng):
    x, y = rng.standard_normal((2, 80, 80))
    assert batches(function, x, y) == 1
    assert_close(ef.fuse(function)(x, y), function(x, y))


@pytest.mark.parametrize(
    ("function", "largest"),
    [
        (lambda x, y: x + y, 1 << 17),
        (np.maximum, 1 << 17),
        (lambda x, y: np.abs(x) * SCALE, 4096),
        (lambda x, y: x.real.copy(), 4096),
        (lambda x, y: np.exp(x), 1024),
        (lambda x, y: 2 * x + 3 * y * y, 512),
        (lambda x, y: 2 * x + 3 * y * y - x * y, 64),
        (lambda x, y: x[::-1] + y, 64),
        (lambda x, y: x.cumsum(), 64),
        (lambda x, y: doubled(x), 64),
    ],
)
def test_a_few_ops_on_small_arrays_are_left_to_numpy(function, largest):
    for size in (largest, largest + 1):
        x = np.ones(size)
        assert ("are left to" in ef.fuse(function).explain(x, x)) == (size == largest)
        with warnings.catch_warnings(action="error"):
            assert_close(ef.fuse(function)(x, x), function(x, x))


def test_one_op_that_numpy_is_slow_at_is_fused():
    f, x = ef.fuse(lambda x, y: x + y), np.ones(1000)
    for args in [(x[:, None], x), (np.ones((300, 300)).T, 1), (np.ones(100_000, "f2"), 1)]:
        assert "are left to" not in f.explain(*args)


def test_calls_that_are_nearly_alike_keep_their_own_answers(rng):
    x, y = rng.integers(-4, 5, (2, 12, 12)).astype(float)
    calls = [
        *(lambda a, b, n=n: (a * 1).clip(0, n) for n in (1, 1.0, 2, 2.5, True)),
        *(lambda a, b, n=n: a.astype("i1").clip(n, 3) for n in (0, 0.0, False)),
        *(lambda a, b, n=n: a.sum(n) for n in (0, 1, (0,), (0, 1), None, ())),
        *(lambda a, b, n=n: a.sum((np.array(n),)) for n in (0, 1)),
        *(lambda a, b, n=n: a.max(0, keepdims=n) for n in (False, True)),
        *(lambda a, b, n=n: a.astype(n) for n in ("f4", "i4", np.float32, np.dtype("f8"), bool)),
        *(lambda a, b, n=n: a.copy(n) for n in "CFK"),
        *(lambda a, b, n=n: np.einsum(n, a, b) for n in ("ij,jk->ik", "ij,jk->ki", "ij,ij")),
        *(lambda a, b, n=n: np.stack([a, b][::n]) for n in (1, -1)),
        lambda a, b: (a @ a, a @ b, b @ a, np.dot(a, y), np.argmax(a[..., None] * b, 1)),
    ]
    for _ in range(2):
        for call in calls:
            for args in [(x, x), (x, y), (x.T, y), (x.astype("f4"), y[::-1])]:
                got, want = traced(call)(*args), call(*args)
                for ours, theirs in zip(
                    *(it if type(it) is tuple else [it] for it in (got, want)), strict=True
                ):
                    assert_same(ours, theirs)
                    assert (type(ours), ours.flags.f_contiguous) == (
                        type(theirs),
                        theirs.flags.f_contiguous,
                    )


@pytest.mark.parametrize("dtype", ["?", "f2", "f8", ">i4", "U2"])
@pytest.mark.parametrize("side", [9, 70])
@pytest.mark.filterwarnings("ignore:.*fused nothing")
def test_gathers(dtype, side, rng):
    x = rng.integers(0, 9, (side, side + 1)).astype(dtype)
    picks = rng.integers(-side, side, x.shape)
    calls = [
        *(lambda a, i, n=n: np.take(a, i, n) for n in (0, 1, -1, None)),
        *(lambda a, i, n=n: np.take_along_axis(a, i, axis=n) for n in (0, -1)),
        lambda a, i: a.T.take(i[0], axis=1),
        lambda a, i: a[0].take(i.T),
        lambda a, i: np.take(a, i * 3, mode="wrap"),
        lambda a, i: np.take_along_axis(a.T, i.T, 0),
        lambda a, i: np.take_along_axis(a[:1], i, 1),
        lambda a, i: np.take_along_axis(a, i[:1], 1),
    ]
    for call in calls:
        got, want = traced(call)(x, picks), call(x, picks)
        assert (got.dtype, got.strides) == (want.dtype, want.strides)
        assert np.array_equal(got, want)
    for gather in (np.take, np.take_along_axis):
        with pytest.raises(IndexError, match="out of bounds for axis 1 with size"):
            traced(gather)(x, picks * 2, 1)


@sizes
def test_copyto(size):
    def f(x, y, plain):
        before = y * 2
        np.copyto(y, x[::-1] + 1)
        np.copyto(plain[0], y)
        np.copyto(x[1:], x[:-1])
        return before, x, y, plain[0]

    def args():
        return np.arange(float(size)), np.ones(size, "f4"), collections.deque([np.empty((2, size))])

    for got, want in zip(traced(f)(*args()), f(*args()), strict=True):
        assert_same(got, want)
    with pytest.raises(TypeError, match="same_kind"):
        traced(np.copyto)(np.ones(size, int), np.ones(size))


def test_containers_keywords_methods_and_nesting():
    Pair = collections.namedtuple("Pair", "low high")

    class Model:
        offset = 1

        @ef.fuse
        def shifted(self, x):
            return x + self.offset

    @ef.fuse
    def f(pair, items, *, named):
        items.append(items[0] * 2)
        named["sum"] = Model().shifted(pair.low + named["x"])
        return {"pair": Pair(pair.high, -pair.high), "items": items}

    x = np.arange(100.0)
    items, named = [x], {"x": x}
    result = f(Pair(x, x), items, named=named)
    assert result["items"] is items and items[0] is x and named["x"] is x
    assert result["pair"].low is x
    for got, want in [(items[1], 2 * x), (named["sum"], 2 * x + 1), (result["pair"].high, -x)]:
        assert type(got) is np.ndarray
        assert_same(got, want)
    assert batches(lambda x: Model().shifted(x * 2) * 3, x) == 1
    assert Model().shifted.explain(x).startswith("on return")
    assert Model().shifted.__name__ == "shifted"


@ef.fuse
def doubled(x):
    """Twice x."""
    return x * 2


def test_it_looks_like_the_function():
    assert (doubled.__name__, doubled.__doc__) == ("doubled", "Twice x.")
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert_same(pickle.loads(pickle.dumps(ef.fuse(np.negative)))(np.ones(2)), -np.ones(2))
    assert doubled(3) == 6


def test_a_generator_runs_as_it_is():
    def f(x):
        yield x

    x = np.ones(100)
    with pytest.warns(RuntimeWarning, match="generator"):
        assert next(ef.fuse(f)(x)) is x


def test_many_results_and_arguments():
    def f(items):
        return [x * n + items[0] for n, x in enumerate(items)]

    items = list(np.arange(600_000.0).reshape(1000, -1))
    assert_same(ef.fuse(f)(items), f(items))


def test_explain_names_each_fallback_and_writes_nothing():
    @ef.fuse
    def f(x):
        x += 1
        return np.sort(x * 2) + x[x > 0].sum()

    x = np.ones(4)
    text = f.explain(x)
    assert re.search(r"test_fuse.py:\d+: return np.sort.*\n  fallback: sort", text)
    assert "fallback: getitem" in text
    assert_same(x, np.ones(4))


def test_a_large_call_that_fuses_nothing_warns_once():
    x, f = np.ones(100_000), ef.fuse(lambda x: np.sort(x))
    with pytest.warns(RuntimeWarning, match=r"(?s)fused nothing.*fallback: sort") as caught:
        f(x[:10]), f(x), f(x)
    assert len(caught) == 1 and caught[0].filename == __file__
    with pytest.warns(RuntimeWarning, match="MaskedArray"):
        ef.fuse(lambda x: x + 1)(np.ma.array(x))
    with pytest.warns(RuntimeWarning, match="not arguments"):
        ef.fuse(lambda n: np.ones(n) + 1)(x.size)
    with warnings.catch_warnings(action="error"):
        doubled(x)


@pytest.mark.parametrize(
    "other",
    [
        np.ma.masked_less([1.0, 2.0], 2),
        pd.Series([1.0, 2.0], ["a", "b"]),
        np.ones(2).view(np.recarray),
        np.ones(2, ">f8"),
        np.ones(2, object),
    ],
)
def test_other_arrays_pass_through(other):
    def f(x, y):
        assert y is other
        return (x + 1) * y, y * (x + 1), np.add(y, x * 2)

    x = np.arange(2.0)
    assert repr(traced(f)(x, other)) == repr(f(x, other))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: scipy.linalg.solve(x * 2 + np.eye(3), x[0] + 1) * 2,
        lambda x: np.linalg.eigh(x + x.T).eigenvalues + 1,
        lambda x: np.fft.rfft(x * 2).real + 1,
        lambda x: pd.DataFrame(x * 2).sum().to_numpy(),
        lambda x: pd.Series(x[0] * 2).cumsum().to_numpy(),
        lambda x: pickle.loads(pickle.dumps(x * 2)) + copy.deepcopy(x + 1),
        lambda x: np.array([row.sum() for row in x * 2] + [*(x[0] + 1)]),
        lambda x: np.array(json.loads(json.dumps([x.sum(), (x * 2)[0, 1], *(x[0] + 1).tolist()]))),
        lambda x: np.random.default_rng(0).normal(x * 2, x + 1),
        lambda x: np.apply_along_axis(np.sum, 0, x * 2) + np.arange(9.0)[(x[0] > 0).astype(int)],
        lambda x: np.frombuffer(memoryview(x * 2)) + np.frombuffer((x + 1).tobytes()),
    ],
)
def test_other_code_gets_real_arrays(function, rng):
    x = rng.random((3, 3))
    assert_close(traced(function)(x), function(x))


def test_an_in_place_operator_may_give_another_object():
    def f(x):
        y = x * 2
        y += scipy.sparse.csr_matrix(np.eye(2))
        return y

    assert repr(traced(f)(np.ones((2, 2)))) == repr(f(np.ones((2, 2))))


def test_code_that_takes_only_a_true_array_says_what_to_do():
    with pytest.raises(TypeError) as caught:
        traced(lambda x: np.ndarray.sort(x * 2))(np.ones(3))
    assert "np.asarray(x)" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("error", "function"),
    [
        (ValueError, lambda x: x + x[1:]),
        (TypeError, lambda x: (x * 0.5) & 1),
        (OverflowError, lambda x: x.astype("u1") + 300),
        (np.exceptions.AxisError, lambda x: (x + 1).sum(3)),
        (IndexError, lambda x: (x + 1)[9]),
        (ValueError, lambda x: (x + 1).reshape(3)),
        (TypeError, lambda x: np.divide(x, 2, out=x)),
    ],
)
def test_errors_surface_at_their_line(error, function):
    @traced
    def f(x):
        with pytest.raises(error):
            function(x)
        return x + 1

    assert_same(f(np.arange(4)), np.arange(1, 5))


@sizes
def test_a_write_to_an_argument_completes_at_its_statement(size):
    x = np.ones(size)
    hidden = hide(x)

    @traced
    def f(y):
        before = y * 2
        y += 1
        return before, hidden()[-1]

    assert_same(f(x)[0], np.full(size, 2.0))
    assert f(x)[1] == 3


@sizes
def test_plain_arrays_and_raw_memory_may_change(size):
    @traced
    def f(x):
        plain, t = np.ones(size), x + 1
        first, second = x + plain, t * 2
        raw = np.asarray(t)
        third = t * 2
        plain[:], raw[:] = 7, 5
        t += 1
        return first, second, third, t * 2, raw.copy()

    assert [x[-1] for x in f(np.ones(size))] == [2, 4, 4, 12, 6]


def test_full_reductions_and_elements_are_real_scalars():
    @traced
    def f(x):
        total = same = (x * 2).sum()
        total += 1
        return type(same), type((x + 1)[0, 1]), isinstance(x * 2, np.ndarray), same, total

    assert f(np.ones((2, 2), "f4")) == (np.float32, np.float32, True, 8, 9)


HISTORY = list(np.ones((5000, 1)))


def log(value):
    HISTORY.append((0, value))


@pytest.mark.parametrize("fails", [False, True])
def test_values_that_escape_are_evaluated(fails):
    @dataclasses.dataclass(frozen=True, slots=True)
    class Frozen:
        value: object

    class Box:
        pass

    box, recent, groups = Box(), collections.deque(), collections.defaultdict(list)
    address, captured = id(kept := Box()), None

    @ef.fuse
    def f(box, x):
        nonlocal captured
        box.value, captured, Box.shared, box.inner = x * 2, x * 2, x * 2, Frozen(x * 2)
        recent.append(x * 2), groups["a"].append(x * 2), log(x * 2)
        ctypes.cast(address, ctypes.py_object).value.value = x * 4
        return 1 / (not fails)

    x = np.ones(5000)
    with pytest.raises(ZeroDivisionError) if fails else contextlib.nullcontext():
        f(box, x)
    x[:] = 0
    logged = HISTORY.pop()[1]
    for value in (box.value, captured, Box.shared, box.inner.value, *recent, *groups["a"], logged):
        assert type(value) is np.ndarray and value[0] == 2
    assert type(kept.value + 1) is np.ndarray
    assert (kept.value.max(), doubled(kept.value)[0]) == (4, 8)


def test_errstate_raise_runs_in_numpy():
    @traced
    def f(x):
        with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
            np.log(x * 0)
        return 1 / (x * 0)

    assert f(np.ones(3))[0] == np.inf


def clear_global():
    GLOBAL[3] = 0


class Clearer:
    def __init__(self):
        clear_global()


class Holder:
    def __init__(self, x):
        self.state = {"view": x[1:]}

    def clear(self):
        self.state["view"][2] = 0

    def __matmul__(self, _):
        self.clear()


class Setter(Holder):
    value = property(fset=lambda self, _: self.clear())

    def assign(self):
        self.value = 0


def installed(x, monkeypatch):
    """A module of an installed package that keeps `x` in a global."""
    module = types.ModuleType("installed")
    vars(module).update(__file__="/lib/site-packages/installed.py", kept=x)
    exec("def clear():\n    kept[3] = 0", vars(module))
    monkeypatch.setitem(sys.modules, "installed", module)
    return module


@sizes
def test_a_write_through_another_name(size, monkeypatch):
    x = np.ones(size)
    holder, view = Holder(x), x[::-1]
    monkeypatch.setitem(globals(), "GLOBAL", x)

    @ef.fuse
    def f(y, clear):
        before = y * 2
        clear()
        return before[3], (y * 2)[3]

    for clear in (
        clear_global,
        holder.clear,
        lambda: view.__setitem__(-4, 0),
        lambda h=holder: h.clear(),
        functools.partial(lambda items: items[0].put(3, 0), collections.deque([x])),
        lambda: getattr(holder, "cle" + "ar")(),
        lambda: globals()["GLOBAL"].put(3, 0),
        lambda: Clearer(),
        lambda masked=np.ma.array(x): masked.put(3, 0),  # noqa: B008
        lambda many=[*map(np.ones, [1] * 9000), x, *HISTORY]: many[9000].put(3, 0),  # noqa: B008
        (x.put(3, 0) for _ in range(9)).__next__,
    ):
        x[3] = 1
        assert f(x, clear) == (2, 0)


def test_a_write_through_a_name_that_is_hard_to_find(monkeypatch):
    memory = bytearray(400_000)
    whole = np.frombuffer(memory)
    x, own = whole[:-1], np.ones(50_000)
    tail, objects, waiting = own[-1:], np.empty(1, object), queue.LifoQueue()
    objects[0], module, address = x, installed(x, monkeypatch), x.ctypes.data
    numbers, table = [*range(1000), x], dict.fromkeys(range(1000), 0) | {"x": x}
    weak, proxy, holder, setter = weakref.ref(x), weakref.proxy(x), Holder(x), Setter(x)
    frame, matrix = pd.DataFrame(x, copy=False), scipy.sparse.csr_array(np.ones((1, x.size)))
    matrix.data = x
    waiting.put(x)

    def by_frame():
        caller = inspect.currentframe()
        while "whole" not in caller.f_locals:
            caller = caller.f_back
        caller.f_locals["whole"][3] = 0

    def by_frame_of_pandas():
        frame.iloc[3, 0] = 0

    @ef.fuse
    def f(y, clear):
        before = y * 2
        clear()
        return before[3], (y * 2)[3]

    for at, clear in enumerate(
        (
            lambda: weak().put(3, 0),
            lambda: proxy.put(3, 0),
            lambda: numbers[-1].put(3, 0),
            lambda: table["x"].put(3, 0),
            lambda: objects[0].put(3, 0),
            lambda: memory.__setitem__(slice(24, 32), bytes(8)),
            lambda: ctypes.memset(address + 24, 0, 8),
            lambda: holder @ 0,
            lambda: module.clear(),
            lambda: waiting.get().put(3, 0),
            lambda: matrix.__setitem__((0, 3), 0),
            setter.assign,
            by_frame,
            by_frame_of_pandas,
        )
    ):
        x[3] = 1
        assert f(x, clear) == (2, 0), at
    assert f(own[:-1], lambda: tail.base.put(3, 0)) == (2, 0)


def test_a_long_list_of_numbers_is_no_alias():
    losses = [0.5] * 5000
    assert batches(lambda x: (x * losses[-1] + x) * 2, np.ones(50_000)) == 1


def test_a_name_that_the_code_does_not_read_is_no_alias(monkeypatch):
    class Model:
        def step(self, x):
            self.last = x * 2 + self.GLOBAL
            return self.last

    model = Model()
    model.GLOBAL, model.unread = 1, np.ones(50_000)
    monkeypatch.setitem(globals(), "GLOBAL", model.unread)
    log = ef.fuse(model.step)._trace((model.unread,), {})
    assert len(log) == 1 and log[0].count("pass 1") == 1


def test_a_write_through_a_name_that_is_not_found_is_an_error():
    x = np.ones(50_000)
    hidden = hide(x)

    @traced
    def f(y):
        before = y * 2
        hidden()[:] = 0
        return before

    with pytest.raises(RuntimeError, match="another name"):
        f(x)


def test_many_steps_take_bounded_memory():
    def f(u, steps):
        for _ in range(steps):
            u = u + 0.1 * (u[::-1] - u)
        return u

    x = np.arange(100.0)
    assert_same(traced(f)(x, 10_000), f(x, 10_000))
    tracemalloc.start()
    traced(f)(x, 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


def test_a_costly_value_is_computed_once():
    def f(x):
        e = np.exp(np.sin(x))
        return e[:-2] + e[1:-1] + e[2:]

    assert "2 passes" in ef.fuse(f).explain(np.ones(100_000))


def test_a_costly_value_that_is_broadcast_is_computed_once():
    f = ef.fuse(lambda x, y: np.exp(np.sin(x)) * y)
    for size in (1000, 300_000):
        assert "2 passes" in f.explain(np.ones(size), np.ones((16, size)))


def test_loops_over_rows_and_growing_slices_leave_the_engine():
    def rows(x):
        total = np.zeros(4)
        for at, row in enumerate(x):
            total += row * np.linalg.norm(row - x[at - 1])
            x[at] = np.where(row > 0, total, row)
            x[at] /= 1 + row.max()
        return total

    def prefixes(x):
        return [(x[:end] * 2).sum() for end in range(100, 1000)]

    x = np.arange(400.0).reshape(-1, 4) / 400
    assert "pass" not in ef.fuse(rows).explain(x)
    assert_same(ef.fuse(rows)(x.copy()), rows(x.copy()))
    x = np.arange(1000.0)
    assert ef.fuse(prefixes).explain(x).count("pass 1") < 40
    assert ef.fuse(prefixes)(x) == prefixes(x)


def test_threads_share_a_function_and_its_arguments():
    weights, barrier = {"w": np.full(100_000, 2.0)}, threading.Barrier(4)

    @ef.fuse
    def f(weights, k):
        barrier.wait()
        return np.sqrt(weights["w"] * 2) * k

    @ef.fuse
    def g(x, pool):
        y = x + 1
        return list(pool.map(lambda k: (y * k).max(), range(8)))

    with ThreadPoolExecutor(4) as pool:
        for k, result in enumerate(pool.map(functools.partial(f, weights), range(40))):
            assert type(result) is np.ndarray
            assert_same(result, np.full(100_000, 2.0 * k))
        assert g(weights["w"], pool) == [3 * k for k in range(8)]
    assert type(weights["w"]) is np.ndarray


def test_tensors():
    def f(x):
        y = ef.exp(x.T * 0) + np.sqrt(x * x) * isinstance(x, ef.Tensor)
        y += 1
        return y[1:] - y.sum(0), -y.max()

    x = ef.asarray(np.arange(81.0).reshape(9, 9))
    assert batches(f, x) == 1
    for got, want in zip(ef.fuse(f)(x), f(x), strict=True):
        assert type(got) is ef.Tensor
        assert_same(got, want)
