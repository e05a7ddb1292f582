"""Calls on Dask arrays give what they give on the whole arrays, whatever the chunks."""

import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback
from distributed import Client, LocalCluster
from support import BFLOAT16, DTYPES, assert_close, assert_same, run_script, whole_numbers

import einfuse as ef
from einfuse._einfuse import reduction_functions


@pytest.fixture(autouse=True)
def _on_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def chunked(rng, array):
    """Cut at random, with empty chunks and whole axes among the cases."""
    cuts = [np.sort(rng.integers(0, n + 1, rng.integers(0, 3))) for n in array.shape]
    sizes = [np.diff([0, *at, n]).tolist() for at, n in zip(cuts, array.shape, strict=True)]
    return da.from_array(array, tuple(map(tuple, sizes)))


def check(lazy, want):
    """The declared and the computed shape and dtype are right, and so are the values."""
    if isinstance(want, tuple):
        assert len(lazy) == len(want)
        for pair in zip(lazy, want, strict=True):
            check(*pair)
        return
    assert (type(lazy), lazy.shape, lazy.dtype) == (da.Array, want.shape, want.dtype)
    (assert_same if want.dtype.kind in "biu" else assert_close)(lazy.compute(), want)


TEXTS = [
    "2*a + k*a*b - where(a > 0, v, 0)",
    "y[j,i] = a[i,j] * v[j] + b[i,j]",
    "y[i,l] = sum[j](a[i,j] * b[l,j])",
    "d[i] = min[l](sum[j]((a[i,j] - b[l,j])**2))",
    "d[i] = argmin[l](sum[j]((a[i,j] - b[l,j])**2))",
    "p = argmax[j,i](a[i,j])",
    "e[i,j] = exp(a[i,j] - max[l](a[i,l])); y[i,j] = e[i,j] / sum[l](e[i,l])",
    "(a - a.mean(0)) / (1 + a.std(1, keepdims=True))",
    "lo = min(a); hi = max(a * b); return lo, hi, a + hi, b - 1",
    "return a,",
    "y[i] = s[i,i] + sum[j](s[j,j]) + s[i,0]",
    "s + s.T @ s @ s",
    "a[1:, ::-2] - (a * b)[:-1, 3:] + sum(a[2])",
    "a[:, None, :] * b[None, :1, :]",
    "(a + b).reshape(7, 3, 2) * 2 + a.ravel()[3]",
    "outer(a, v).sum(0)",
    "t = a + 1; t *= b; t",
    "return isnan(int32(a)), sum(second(a, k), axis=1)",
    "return a[3:3] + v, sum(a[:0], axis=0), any(a[:, :0], axis=1)",
    "sum(a[:, :1] * b[:, 1:2], axis=(0, 1), keepdims=True)",
    "einsum('ij,lj,j->li', a, b, v)",
    "sum(float16(a) / 3 * float16(b), axis=0) + nextafter(float16(v), 9)",
]


@pytest.mark.parametrize("text", TEXTS)
def test_text(rng, text):
    shapes = {"a": (6, 7), "b": (6, 7), "s": (5, 5), "v": (7,)}
    whole = {name: whole_numbers(rng, shape) for name, shape in shapes.items()} | {"k": 3}
    want = ef.evaluate(text, whole)
    for lazy in "absv", "as", "absv", "asv":
        check(ef.evaluate(text, whole | {it: chunked(rng, whole[it]) for it in lazy}), want)


@pytest.mark.parametrize("reduction", reduction_functions(), ids=lambda it: it.__name__)
def test_reductions(rng, reduction):
    for dtype, axis in ("f4", None), ("f8", 0), ("c16", (0, 2)), ("i1", 1), ("?", -1), ("f2", 0):
        x = whole_numbers(rng, (5, 4, 6), dtype, limit=2)
        if x.dtype.kind in "fc" and axis is not None:
            x[rng.random(x.shape) < 0.1] = np.nan
            x[:, 0, :] = 0 if "nanarg" in reduction.__name__ else np.nan
        options = {"keepdims": bool(rng.integers(2))}
        options |= {"ddof": 1} if reduction.takes_ddof else {}
        check(reduction(chunked(rng, x), axis, **options), reduction(x, axis, **options))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dtypes(rng, dtype):
    x = whole_numbers(rng, (9, 4), dtype)
    lazy = da.from_array(x, (1, 3))
    for function in ef.add, ef.vecdot, lambda x, y: ef.einsum("ij,ik", x, y):
        check(function(lazy, x), function(x, x))
    check(ef.argmax(lazy), ef.argmax(x))


def test_other_calls(rng):
    x = whole_numbers(rng, (4, 4), "f4")
    calls = [
        lambda x: ef.compile("a * b + c")(x, np.float64(2), [1, 2, 3, 4]),
        lambda x: ef.clip(x, np.float64(0), 2),
        lambda x: ef.add(x, ef.sum(x)),
        lambda x: ef.matmul(x, x),
        lambda x: ef.permute(x, "ij", "ji", dtype="int16"),
        lambda x: ef.elementwise_binary(2, x, "ij", 0, x, "ji", op_A="tanh"),
    ]
    for call in calls:
        check(call(da.from_array(x, 3)), call(x))


def test_scalars_tell_graphs_apart():
    x = da.ones(4, chunks=2)
    assert ef.add(x, 1).name == ef.add(x, 1).name
    sums = dask.compute(*(ef.evaluate("sum(x * k)", x=x, k=k) for k in (2, 3)))
    assert sums == (8, 12)


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 30_000), ("f8", 1e15), ("c8", 30_000j)])
@pytest.mark.parametrize("chunks", [99, 1001])
def test_variance_does_not_cancel(dtype, offset, chunks):
    x = (np.tile([0, 0, 1], 1000) * (offset / abs(offset)) + offset).astype(dtype)
    assert_close(ef.var(da.from_array(x, chunks)).compute(), x.real.dtype.type(2 / 9), ulps=4)


@pytest.mark.parametrize("dtype", [np.dtype("f2"), BFLOAT16], ids=str)
def test_half_types_merge_in_single_precision(dtype):
    x = da.from_array(np.repeat([1000, -1000, 1], 400).astype(dtype), 400)
    assert_same(ef.sum(x).compute(), dtype.type(400))
    x = da.from_array(np.tile([2, -2], 20_000).astype(dtype), 19_999)
    assert_same(ef.var(x).compute(), dtype.type(4))


def test_a_position_is_the_first_in_the_whole_array():
    x = np.zeros((4, 4))
    x[1, 0] = x[0, 3] = 1
    assert ef.argmax(da.from_array(x, 2)).compute() == 3
    x[3, 0] = x[2, 3] = np.nan
    assert ef.argmin(da.from_array(x, 2)).compute() == 11
    assert ef.argmax(da.from_array(np.array([-0.0, 0.0]), 1)).compute() == 0


def test_a_slice_of_nans_has_no_position():
    x = da.from_array(np.array([[np.nan, 1], [np.nan, np.nan]]), 1)
    check(ef.nanargmax(x[:1], 1, dtype="u1"), np.uint8([1]))
    lazy = ef.nanargmax(x, 1)
    with pytest.raises(ValueError, match="not NaN"):
        lazy.compute()


def test_one_task_a_chunk_and_a_tree():
    a, b = da.ones((2, 64, 10), chunks=(1, 1, 10)).persist()
    a, b = dask.persist(a, b)
    fan_ins = []
    with Callback(pretask=lambda key, graph, _: fan_ins.append(len(graph[key].dependencies))):
        results = dask.compute(*ef.evaluate("t = exp(a) * b; return max(t), sum(t - a)", a=a, b=b))
    assert results == pytest.approx((np.e, 640 * (np.e - 1)))
    assert max(fan_ins) == 8
    assert 64 + 9 <= len(fan_ins) < 64 + 9 + 8


def test_nothing_runs_before_compute_and_numpy_operands_are_copied():
    def fail(chunk):
        raise AssertionError

    for reduction in reduction_functions():
        reduction(da.ones(4, chunks=2).map_blocks(fail, meta=np.empty(0)))
    weights = np.ones(4)
    total = ef.vecdot(da.ones(4, chunks=2), weights)
    weights[:] = 0
    assert total.compute() == 4


def test_results_of_huge_arrays_stay_in_chunks():
    x = da.zeros((1 << 21, 1 << 21), dtype="i1", chunks=1 << 20)
    assert ef.isnan(x).chunks == ef.add(x, 1).chunks == x.chunks


def test_a_task_keeps_to_one_thread():
    x = da.ones((2000, 1000), chunks=1000)
    text = ef.explain("sum(exp(x))", x=x)
    assert "2 chunks, merged in a tree" in text
    assert "1 thread" in text and "threads" not in text


def test_errors_come_at_the_call():
    x = da.ones((4, 3), chunks=2)
    cases = [
        (ValueError, "broadcast", lambda: ef.add(x, x.T)),
        (ValueError, "extent 0", lambda: ef.max(x[:0])),
        (ValueError, "compute_chunk_sizes", lambda: ef.sum(x[x > 0])),
        (TypeError, "mask", lambda: ef.sum(da.ma.masked_less(x, 0))),
        (TypeError, "mask", lambda: ef.add(x, np.ma.masked_less([1, 2, 3], 2))),
        (TypeError, "dtype", lambda: ef.sum(x.astype("m8[s]"))),
        (TypeError, "writes nothing", lambda: ef.add(x, 1, out=np.empty((4, 3)))),
        (TypeError, "writes nothing", lambda: ef.evaluate("x += 1", x=x)),
        (TypeError, "cannot write", lambda: ef.add(1, 2, out=x)),
    ]
    for error, words, call in cases:
        with pytest.raises(error, match=words):
            call()


def test_a_chunk_that_is_not_as_declared():
    x = da.ones(4, chunks=2)
    with pytest.raises(ValueError, match="declared shape"):
        ef.sum(x.map_blocks(lambda chunk: chunk[:1], dtype=float)).compute()
    with pytest.raises(TypeError, match="float64 to int64"):
        ef.sum(x.map_blocks(lambda chunk: chunk / 2, dtype=int)).compute()


def test_a_fused_function_of_a_script_pickles_by_value():
    source = """
        import pickle, cloudpickle

        @ef.fuse
        def halve(x, *, times=2):
            return x if times == 0 else halve(np.divide(x, 2), times=times - 1)

        by_name, by_value = pickle.loads(pickle.dumps(halve)), cloudpickle.dumps(halve)
        print(by_name(np.ones(100)).sum())
        del halve
        print(pickle.loads(by_value)(np.ones(100)).sum())
    """
    assert run_script(source).split() == ["25.0", "25.0"]


MEMORY_LIMIT = 300 << 20


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=MEMORY_LIMIT,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


class TestCluster:
    def test_results(self, client, rng):
        x = rng.random((3000, 8))
        text = "y[i] = sum[k](x[i,k]**2); return var(y), argmax(y), x.T @ x"
        got = client.compute(ef.evaluate(text, x=da.from_array(x, (700, 3))), sync=True)
        for pair in zip(got, ef.evaluate(text, x=x), strict=True):
            np.testing.assert_allclose(*pair, rtol=1e-12)

    def test_compiled_and_fused_functions_travel(self, client, rng):
        @ef.fuse
        def centre(x):
            return x - x.mean(1, keepdims=True)

        x = rng.random((400, 30))
        for function in centre, ef.compile("x - mean(x, axis=1, keepdims=True)"), ef.exp:
            lazy = da.map_blocks(function, da.from_array(x, (100, 30)), dtype=float)
            assert_close(client.compute(lazy, sync=True), function(x))

    def test_workers_take_one_thread(self, client):
        assert list(client.run(ef.get_num_threads).values()) == [1, 1]

    def test_an_input_larger_than_the_workers_memory(self, client, tmp_path):
        rows, columns, step = 4096, 1 << 16, 32
        path = tmp_path / "large.npy"
        # The file is sparse but for these elements.
        stored = np.lib.format.open_memmap(path, "w+", "f4", (rows, columns))
        stored[::step, 7] = 1
        stored[3000, 9] = 3
        assert stored.nbytes > 3 * MEMORY_LIMIT
        stored.flush()

        def read(block_id=None):
            return np.load(path, mmap_mode="r")[block_id[0] * step :][:step].copy()

        x = da.map_blocks(read, chunks=((step,) * (rows // step), columns), meta=stored[:0, :0])
        before = client.run(os.getpid)
        lazy = ef.evaluate("return sum(x * x), argmax(x), var(x)", x=x)
        total, position, variance = client.compute(lazy, sync=True)
        assert (total, position) == (128 + 9, 3000 * columns + 9)
        assert variance == pytest.approx(137 / x.size - (131 / x.size) ** 2, rel=1e-6, abs=0)
        assert client.run(os.getpid) == before

    def test_a_worker_killed_midway(self, client, rng, tmp_path):
        x, mark = rng.random(40_000), tmp_path / "killed"

        def die_once(chunk, block_id=None):
            if block_id == (20,) and not mark.exists():
                mark.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return chunk

        workers = client.run(os.getpid).values()
        safe = da.from_array(x, 1000)
        fragile = safe.map_blocks(die_once, meta=x[:0])
        text = "return var(exp(x)), argmax(x)"
        got = client.compute(ef.evaluate(text, x=fragile), sync=True)
        assert int(mark.read_text()) in workers
        assert tuple(got) == dask.compute(*ef.evaluate(text, x=safe))
