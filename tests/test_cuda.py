"""Arrays on a GPU. These run on a real one, or under `tests/mock_cuda/run`."""

import ctypes
import gc
import os
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import BFLOAT16, assert_close, assert_same, run_script, scrambled, whole_numbers

import einfuse as ef

if "cuda:0" not in ef.devices():
    pytest.skip("there is no GPU", allow_module_level=True)

MOCK = ctypes.CDLL("libcuda.so") if "EINFUSE_MOCK_CUDA" in os.environ else None
two_gpus = pytest.mark.skipif("cuda:1" not in ef.devices(), reason="there is one GPU")
mock_only = pytest.mark.skipif(not MOCK, reason="only the mock can tell")

#: About a third of a second, which outlasts any call that does not wait.
STALL_CYCLES = 600_000_000
STALL = f"""extern "C" __global__ void stall() {{
    for (long long start = clock64(); clock64() - start < {STALL_CYCLES};) {{}}
}}"""
X = np.arange(1000, dtype="f4")
triple = ef.compile("3*x")
subtract = ef.compile("x - y")


def gpu(array, device="cuda"):
    return ef.asarray(array, device=device)


def host(tensor):
    return ef.asarray(tensor, device="cpu").numpy()


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    if MOCK:
        pytest.skip("PyTorch does not run on the mock")
    return pytest.importorskip("torch")


@pytest.fixture
def late(cupy):
    """`late(host)` is a CuPy array that the current stream will take a long time to write."""
    stall = cupy.RawKernel(STALL, "stall")

    def make(values):
        source, target = cupy.asarray(values), cupy.asarray(np.zeros_like(values))
        # A kernel's first launch may wait for the device.
        triple(source), subtract(source, source)
        cupy.copyto(target, cupy.asarray(np.zeros_like(values)))
        stall((1,), (1,), ())
        cupy.copyto(target, source)
        return target

    return make


def new_stream(cupy):
    return cupy.cuda.Stream(non_blocking=True)


class Unknown:
    """An array of a library that einfuse has never heard of."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


FAMILIES = [
    ("a*2 + b", (70, 33), (70, 33)),
    ("c[i,j] = a[j,i] + b[i,j]", (70, 133), (133, 70)),
    ("sum(a*b, axis=1)", (9, 700), (700,)),
    ("max(a + b, axis=0)", (3000, 40), (40,)),
    ("sum(a*b)", (100_000,), (100_000,)),
    ("c[i,j] = (a[i,j] + b[j]) - max[k](a[i,k])", (20, 300), (300,)),
    ("c[i,j] = 1 + sum[k](a[i,k] * b[j,k])", (130, 140), (150, 140)),
]


@pytest.mark.parametrize(("text", "left", "right"), FAMILIES)
def test_kernel_families(rng, text, left, right):
    a, b = whole_numbers(rng, left, "f4"), whole_numbers(rng, right, "f4")
    got = ef.evaluate(text, a=gpu(a), b=gpu(b))
    assert got.device == "cuda:0"
    assert_same(host(got), ef.evaluate(text, a=a, b=b))
    assert "CUDA" in ef.explain(text, a=gpu(a), b=gpu(b))


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", "f8", "c8", "c16"], ids=str)
def test_products_go_to_cublas(rng, dtype):
    a, b = whole_numbers(rng, (2, 140, 130), dtype, 1), whole_numbers(rng, (2, 140, 150), dtype, 1)
    assert_same(host(gpu(a).mT @ gpu(b)), ef.matmul(a.mT, b))
    assert "cuBLAS" in ef.explain("einsum('bki,bkj->bij', a, b)", a=gpu(a), b=gpu(b))


def test_products_have_no_tf32(rng):
    a = rng.standard_normal((200, 200), "f4")
    assert_close(host(gpu(a) @ gpu(a)), (a.astype("f8") @ a).astype("f4"))


def test_arguments_too_large_to_pass_by_value():
    scalars = {f"s{i}": float(i) for i in range(600)}
    text = " + ".join(f"x*{name}" for name in scalars)
    assert_same(host(ef.evaluate(text, scalars, x=gpu(np.ones(3)))), np.full(3, 179700.0))


def test_overlap_alignment_and_staged_updates():
    x, want = gpu(X), X.copy()
    x[1:] += x[:-1]
    want[1:] += want[:-1].copy()
    assert_same(host(x), want)
    for start in (0, 1):
        assert_same(host(triple(x[start : start + 900])), 3 * want[start : start + 900])
    got = ef.evaluate("t = a*3; a += b; return t - b", a=x, b=x)
    assert_same(host(got), want)


def test_assign_across_devices_casts_broadcasts_and_keeps_the_gaps(rng):
    values = whole_numbers(rng, (5, 7), "i2")
    memory = gpu(np.full((7, 2, 10), -9, "f4"))
    target = memory.transpose(1, 2, 0)[:, ::-2]
    assert ef.assign(target, scrambled(rng, values)) is target
    want = np.full((7, 2, 10), -9, "f4")
    want.transpose(1, 2, 0)[:, ::-2] = values
    assert_same(host(memory), want)

    back = np.zeros((7, 10), ">f8")
    ef.assign(back.T[::2], target[1])
    np.testing.assert_array_equal(back.T[::2], values)
    assert not back.T[1::2].any()


def test_bool_bytes_arrive_as_0_and_1():
    flags = ef.assign(gpu(np.zeros(3, bool)), np.array([0, 2, 255], "u1").view(bool))
    assert host(flags).view("u1").tolist() == [0, 1, 1]


def test_a_tensor_on_a_gpu():
    x = gpu([[1.0, 2.0], [3.0, 4.0]])
    assert ef.asarray(x) is x and x.to_device("cuda:0") is x and x.__dlpack_device__() == (2, 0)
    assert repr(x[0]) == "Tensor([1., 2.], dtype=float64, device='cuda:0')"
    assert (float(x[1, 0]), x[1].tolist()) == (3.0, [3.0, 4.0])
    assert pickle.loads(pickle.dumps(x)).device == "cuda:0"
    assert_same(np.from_dlpack(x, device="cpu"), host(x))
    assert_same(host(triple(gpu(X[:0]))), X[:0])
    for read in (np.asarray, ef.Tensor.numpy, np.cumsum, np.spacing):
        with pytest.raises(TypeError, match="to_device"):
            read(x)
    with pytest.raises(BufferError):
        np.from_dlpack(x, device="cpu", copy=False)


def test_errors_write_nothing():
    x, out = gpu(X), np.zeros_like(X)
    with pytest.raises(ValueError, match="`x` is on cuda:0 and `y` on cpu"):
        subtract(x, X)
    with pytest.raises(ValueError, match="`x` is on cuda:0 and `out` on cpu"):
        triple(x, out=out)
    with pytest.raises(ValueError, match=r"\(999,\)"):
        ef.assign(out, x[1:])
    with pytest.raises(RuntimeError, match="cuda:99"):
        x.to_device("cuda:99")
    with pytest.raises(MemoryError, match="cuda:0"):
        triple(x[:1].broadcast_to(1 << 40))
    with pytest.raises(ValueError, match="copy"):
        ef.asarray(X, device="cuda", copy=False)
    assert not out.any()
    assert_same(host(triple(x)), 3 * X)


def test_reference_mode_reaches_a_gpu():
    x, want = gpu(X), X.copy()
    with ef.reference_mode():
        assert_same(host(subtract(x, x[::-1])), X - X[::-1])
        x[2::2] += x[:-2:2]
    want[2::2] += X[:-2:2]
    assert_same(host(x), want)


def test_the_cuda_engine_reaches_the_host():
    x = X.copy()
    with ef.engine("cuda"):
        assert "CUDA" in triple.explain(x)
        assert_same(triple(x), 3 * X)
        ef.add_assign(x[1:], x[:-1])
    assert_same(x[1:], X[1:] + X[:-1])


@two_gpus
def test_two_gpus(cupy):
    first, second = gpu(X), gpu(X).to_device("cuda:1")
    assert triple(second).device == "cuda:1"
    assert_same(host(ef.assign(first, triple(second))), 3 * X)
    with pytest.raises(ValueError, match="cuda:0 and `y` on cuda:1"):
        subtract(first, second)
    with cupy.cuda.Device(1):
        there = cupy.asarray(X)
    assert triple(there).device.id == 1
    assert gpu(X, cupy.cuda.Device(1)).device == "cuda:1"


def test_many_threads():
    x = gpu(X)
    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(lambda _: host(triple(x)), range(40)):
            assert_same(got, 3 * X)


def test_kernels_come_from_the_disk_unless_it_is_damaged(tmp_path):
    def run():
        script = "print((ef.asarray([1.0, 2.0], device='cuda') * 3).tolist())"
        assert run_script(script, EINFUSE_CACHE_DIR=str(tmp_path)) == "[3.0, 6.0]"
        return {path: path.stat().st_ino for path in tmp_path.glob("cubins/*/*")}

    first = run()
    assert first and run() == first
    for path in first:
        path.write_bytes(path.read_bytes()[:100])
    assert all(path.stat().st_size > 100 for path in run())


@mock_only
def test_nothing_leaks_and_no_context_is_left_current():
    gc.collect()
    before = MOCK.mockLiveAllocations()
    x = gpu(np.ones(100_000, "f4"))
    assert ef.evaluate("sum(a*b)", a=x, b=x).item() == 100_000
    x.__dlpack__()
    del x
    context = ctypes.c_void_p()
    MOCK.cuCtxGetCurrent(ctypes.byref(context))
    assert (MOCK.mockLiveAllocations(), context.value) == (before, None)


@mock_only
@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        ("with cupy.cuda.Stream(): x.get()", "not ordered"),
        ("x.get()\nwith cupy.cuda.Stream(): x.fill(0)\ndel x", "not ordered"),
        ("ctypes.string_at(x.data.ptr, 1)", "Segmentation fault"),
    ],
)
def test_the_mock_catches_misuse(misuse, complaint):
    script = f"import ctypes, cupy\nx = cupy.asarray(np.ones(3))\n{misuse}"
    with pytest.raises(AssertionError, match=complaint):
        run_script(script, PYTHONFAULTHANDLER="1")


class TestCuPy:
    def test_arrays_go_in_and_out_without_a_copy(self, cupy, rng):
        values = whole_numbers(rng, (4, 5, 6), "f4")
        x = cupy.asarray(values)
        got = triple(x.transpose((1, 2, 0)))
        assert type(got) is cupy.ndarray and got.strides == (24, 4, 120)
        assert_same(got.transpose((2, 0, 1)).get(), 3 * values)
        assert triple(x, out=x) is x
        assert_same(x.get(), 3 * values)
        assert cupy.from_dlpack(ef.asarray(x)).data.ptr == x.data.ptr

    def test_a_call_joins_the_current_stream_and_does_not_wait(self, cupy, late):
        with new_stream(cupy) as stream:
            x = late(X)
            got, wrapped = triple(x), triple(ef.asarray(x))
            assert not stream.done
            assert_same(got.get(), 3 * X)
        assert_same(host(wrapped), 3 * X)

    @pytest.mark.parametrize("order", [1, -1])
    def test_a_tensor_meets_an_array_on_another_stream(self, cupy, late, order):
        ours = gpu(2 * X)
        with new_stream(cupy) as stream:
            got = subtract(*[ours, late(X)][::order])
            # Its memory must not be reused before the other stream has read it.
            del ours
            others = [triple(ef.asarray(got)) for _ in range(2)]
            assert not stream.done
            assert_same(host(got), order * X)
            assert_same(host(others[1]), 3 * order * X)

    def test_a_write_is_seen_on_the_stream_of_its_target(self, cupy, late):
        ours = triple(ef.asarray(late(X)))
        with new_stream(cupy):
            target = cupy.empty(X.shape, X.dtype)
            triple(ours, out=target)
            assert_same(target.get(), 9 * X)

    def test_an_export_is_ordered_and_outlives_its_stream(self, cupy, late):
        ours = triple(ef.asarray(late(X)))
        with new_stream(cupy) as stream:
            theirs = cupy.from_dlpack(ours)
            del ours
            assert not stream.done
            assert_same(theirs.get(), 3 * X)
            triple(theirs, out=theirs)
        del stream
        del theirs
        assert_same(host(triple(gpu(X))), 3 * X)

    def test_an_unknown_producer_is_ordered_and_held(self, cupy, late):
        with new_stream(cupy) as stream:
            x = late(X)
            memory = weakref.ref(x._layout if MOCK else x)
            got = triple(Unknown(x))
            del x
            assert not stream.done and memory() is not None
        assert isinstance(got, ef.Tensor)
        assert_same(host(got), 3 * X)
        ef.release_memory()
        assert memory() is None


class TestTorch:
    def test_tensors_go_in_and_out_without_a_copy(self, torch):
        x = torch.arange(12.0, device="cuda").reshape(3, 4)
        got = triple(x.T)
        assert torch.equal(got, 3 * x.T) and got.stride() == (1, 4)
        assert torch.equal(ef.sum(x), x.sum())
        assert torch.from_dlpack(ef.asarray(x)).data_ptr() == x.data_ptr()
        z = torch.complex(x, x + 1).conj()
        assert torch.equal(triple(z), 3 * z)
        assert torch.equal(triple(x.bfloat16()), 3 * x.bfloat16())
        assert gpu(X, x.device).device == "cuda:0"

    def test_a_call_joins_the_current_stream_and_does_not_wait(self, torch):
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            x = torch.zeros(1000, device="cuda")
            triple(x)
            torch.cuda._sleep(STALL_CYCLES)
            got = triple(x.fill_(2))
            assert not stream.query()
            assert got.tolist() == [6] * 1000

    def test_pinned_memory_is_read_before_the_call_returns(self, torch):
        source, target = torch.ones(1 << 20).pin_memory(), torch.zeros(1 << 20, device="cuda")
        torch.cuda._sleep(STALL_CYCLES)
        ef.assign(target, source)
        source.zero_()
        assert target.all()

    def test_a_warm_call_can_be_captured_in_a_graph(self, torch):
        x, graph = torch.ones(100_000, device="cuda"), torch.cuda.CUDAGraph()
        ef.sum(triple(x))
        with torch.cuda.graph(graph):
            total = ef.sum(triple(x))
        x.fill_(2)
        graph.replay()
        assert total.item() == 600_000

    def test_with_cupy_on_another_stream(self, torch, cupy, late):
        with new_stream(cupy), torch.cuda.stream(torch.cuda.Stream()):
            got = subtract(torch.zeros(1000, device="cuda"), late(X))
            assert_same(got.cpu().numpy(), 0 - X)


@pytest.mark.skipif(bool(MOCK), reason="JAX does not run on the mock")
def test_jax_arrays():
    x = pytest.importorskip("jax.numpy").asarray(X)
    assert_same(host(triple(x + 1)), 3 * (X + 1))
    assert_same(x.__array_namespace__().from_dlpack(triple(x)), 3 * X)


def test_fuse_on_tensors():
    def f(x):
        y = ef.square(x[1:] - x[:-1]) + x[1:]
        y += 1
        return y - y.max()

    assert ef.fuse(f).explain(gpu(X)).count("pass 1") == 1
    assert ef.fuse(f)(gpu(X)).device == "cuda:0"
    assert_same(host(ef.fuse(f)(gpu(X))), f(ef.asarray(X)))


def test_fuse_on_cupy_arrays(cupy):
    def f(xp, x, out):
        y = xp.square(x - x.max()) + np.abs(x)
        before = out * 2
        xp.multiply(y[::-1], 2, out=out)
        return before, np.where(x > 5, y, 0).astype("f8").sum(), y.shape

    x, out, want = cupy.asarray(X), cupy.asarray(X), X.copy()
    log = "".join(ef.fuse(f)._trace((cupy, x, cupy.asarray(X)), {}))
    assert "fallback" not in log
    (before, total, shape), expected = ef.fuse(f)(cupy, x, out), f(np, X, want)
    assert type(before) is type(total) is cupy.ndarray and shape == X.shape
    for got, wanted in [(before, expected[0]), (total, expected[1]), (out, want)]:
        assert_same(got.get(), wanted)


@mock_only
def test_fuse_gives_cupy_real_arrays_for_the_rest(cupy):
    assert ef.fuse(lambda x: cupy.i0(x + 1))(cupy.asarray(X)) == ("cupy_i0", cupy.ndarray)


def test_scans_gathers_and_joins(rng):
    x, rows = whole_numbers(rng, (70, 9)), np.array([3, -1, 3])
    for text in (
        "xp.cumulative_sum(x, axis=0, include_initial=True)",
        "xp.take(x, rows, axis=0)",
        "xp.stack([x, x], axis=1)",
        "xp.sort(x[x > 0])",
    ):
        got = eval(text, {"xp": ef, "x": gpu(x), "rows": gpu(rows)})
        assert got.device == "cuda:0"
        assert_same(host(got), eval(text, {"xp": np, "x": x, "rows": rows}))


def test_an_index_out_of_bounds_writes_nothing():
    out = ef.zeros(2, dtype="f4", device="cuda")
    with pytest.raises(IndexError, match="index -1001 is out of bounds"):
        ef.take(gpu(X), gpu([1, -1001]), out=out)
    assert out.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("last", "error"), [("take(b, i)", IndexError), ("max((m @ m) @ m)", MemoryError)]
)
def test_a_failure_undoes_the_updates_of_operands_that_overlap(last, error):
    x, m = gpu(X), ef.broadcast_to(gpu(X[:1]), (1 << 20, 1 << 20))
    with pytest.raises(error):
        ef.evaluate(f"a += 1; b *= 2; {last}", a=x[1:], b=x[:-1], i=gpu([5000]), m=m)
    assert_same(host(x), X)


def test_manipulating_cupy_arrays(cupy):
    for call in (ef.cumsum, ef.flip, ef.zeros_like, lambda x: ef.roll(x, 3)):
        got = call(cupy.asarray(X))
        assert type(got) is cupy.ndarray
        assert_same(host(got), call(X))
