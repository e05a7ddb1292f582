"""Threads, fork, signals and memory."""

import gc
import mmap
import re
import resource
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from support import assert_same, run_script

import einfuse as ef

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals or /proc")

#: Defines `peak(f)`: the megabytes by which calling `f` raises the resident memory.
PEAK = """
import re

def high_water_mark():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024

def peak(f):
    ef.release_memory()
    open("/proc/self/clear_refs", "w").write("5")
    before = high_water_mark()
    f()
    return high_water_mark() - before

ef.set_num_threads(2)
"""


def test_thread_settings():
    ef.set_num_threads(3)
    assert ef.get_num_threads() == 3
    for count in (0, -1, 10**6):
        with pytest.raises(ValueError, match=str(count)):
            ef.set_num_threads(count)
    assert run_script("print(ef.get_num_threads())", EINFUSE_NUM_THREADS="5") == "5"


@pytest.mark.parametrize(("ours", "want"), [("", "1"), ("3", "3")])
def test_the_limit_for_all_libraries_is_the_default(ours, want):
    limits = {"OMP_NUM_THREADS": "1,4", "EINFUSE_NUM_THREADS": ours}
    assert run_script("print(ef.get_num_threads())", **limits) == want


def test_threadpoolctl():
    ef.set_num_threads(3)
    (ours,) = [it for it in threadpoolctl.threadpool_info() if it["user_api"] == "einfuse"]
    assert (ours["num_threads"], ours["version"]) == (3, ef.__version__)
    for user_api, want in (None, 1), ("einfuse", 1), ("blas", 3):
        with threadpoolctl.threadpool_limits(1, user_api):
            assert ef.get_num_threads() == want
        assert ef.get_num_threads() == 3


def test_show_config(capsys):
    ef.show_config()
    assert re.search(rf"einfuse {ef.__version__}.*devices: cpu", capsys.readouterr().out, re.S)


def test_the_engine_is_chosen_for_one_thread_and_block():
    def plan():
        return ef.explain("a + 1", a=np.ones(3))

    usual = plan()
    with ef.reference_mode(), ThreadPoolExecutor(1) as other:
        assert "reference" in plan().lower()
        assert other.submit(plan).result() == usual
    assert plan() == usual
    with pytest.raises(ValueError, match="interpreter"), ef.engine("fast"):
        pass


def test_one_expression_from_many_threads():
    function = ef.compile("sum(s * a, axis=0) + 1")

    def work(seed):
        a = np.ones((seed % 7 + 1, 4 ** (seed % 10)), ["f4", "i8", "f8"][seed % 3])
        if seed % 40 == 0:
            ef.set_num_threads(seed // 40 + 1)
        assert_same(function(a, seed), (seed * a).sum(0) + 1)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(200)))


@pytest.mark.parametrize("shape", [(2, 3_000_000), (8, 100_000), (100, 30_000)])
def test_threads_share_a_few_long_inner_folds(shape):
    ef.set_num_threads(4)
    x = np.arange(np.prod(shape)).reshape(shape)
    assert "4 threads" in ef.explain("max(sum(x, axis=1))", x=x)
    assert ef.evaluate("max(sum(x, axis=1))", x=x) == x[-1].sum()


def test_idle_threads_sleep():
    script = """
        import pathlib, time
        ef.set_num_threads(3)
        ef.exp(np.ones(10**7))
        def states():
            stats = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/stat")]
            return [stat.split()[2] for stat in stats if "(einfuse-" in stat]
        print(any(time.sleep(0.01) or states() == ["S"] * 3 for _ in range(1000)))
    """
    assert run_script(script) == "True"


def test_large_work_releases_the_gil():
    a, out = np.ones(20_000), np.zeros(20_000)
    worker = threading.Thread(
        target=ef.evaluate, args=["s[i] = sum[j](exp(a[i] * a[j]))"], kwargs={"a": a, "out": out}
    )
    worker.start()
    turns = 0
    while worker.is_alive():
        time.sleep(0.001)
        turns += 1
    assert turns >= 5 and out.all()


@on_linux
def test_fork_while_another_thread_computes():
    script = """
        import os, signal, threading
        a, stop = np.ones(1 << 20), False
        def work():
            size = 0
            while not stop:
                size += 1
                ef.evaluate(f"a * {size}", a=a[size:])
        ef.sum(a)
        thread = threading.Thread(target=work)
        thread.start()
        statuses = []
        for child in range(20):
            if os.fork() == 0:
                signal.alarm(20)
                os._exit(int(ef.evaluate(f"a * a - {child}", a=a).sum() != (1 - child) * a.size))
            statuses.append(os.wait()[1])
        stop = True
        print(set(statuses))
    """
    assert run_script(script, EINFUSE_NUM_THREADS="3") == "{0}"


@on_linux
@pytest.mark.parametrize(
    ("engine", "threads", "text"),
    [
        ("fastest", 1, "sum[i,j](exp(a[i] * a[j]))"),
        ("fastest", 2, "s[i] = sum[j](exp(a[i] * a[j]))"),
        ("fastest", 2, "s[k] = sum[i,j](sin(a[i] * a[j] + b[k]))"),
        ("fastest", 2, "max[k](sum[i,j](sin(a[i] * a[j] + b[k])))"),
        ("fastest", 2, "m @ n"),
        ("fastest", 2, "sum[i](max[j](sum[k](sin(c[i] * c[j] + c[k]))))"),
        ("fastest", 1, "s[i] = max[j](min[k](sum[l](sin(b[i] * c[j] + c[k] * c[l]))))"),
        ("interpreter", 2, "sum[i](max[j](sum[k](sin(c[i] * c[j] + c[k]))))"),
        ("interpreter", 2, "max[i,j](a[i] * a[j])"),
        ("reference", 1, "sum[i,j](a[i] * a[j] + 1)"),
    ],
)
def test_ctrl_c_stops_a_long_call(engine, threads, text):
    script = f"""
        import faulthandler, signal
        a, m = np.ones(3_000_000), np.broadcast_to(1.0, (2000, 10**7))
        ef.set_num_threads({threads})
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        faulthandler.dump_traceback_later(8, exit=True)
        try:
            with ef.engine("{engine}"):
                ef.evaluate("{text}", a=a, b=a[:2], c=a[:200_000], m=m, n=m.T)
        except KeyboardInterrupt:
            print(ef.sum(a) == a.size)
    """
    assert run_script(script) == "True"


@pytest.mark.parametrize("wrap", [np.asarray, ef.asarray])
@pytest.mark.parametrize("extent", [2**25, 2**40])
def test_an_impossible_result_is_a_memory_error(wrap, extent):
    a = wrap(np.broadcast_to(1.0, extent))
    with pytest.raises(MemoryError):
        ef.evaluate("o[i,j] = a[i] + a[j]", a=a)


@on_linux
@pytest.mark.parametrize("second", ["np.zeros(3)", "a[:3]"])
def test_a_refused_temporary_comes_before_any_write(second):
    script = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (1 << 40, -1))
        a, m = np.zeros(5), np.broadcast_to(1.0, (1 << 20, 1 << 20))
        try:
            ef.evaluate("a += 1; b += max((m @ m) @ m)", a=a, b={second}, m=m)
        except MemoryError:
            print(a.sum())
    """
    assert run_script(script) == "0.0"


@on_linux
@pytest.mark.parametrize("term", ["m.T", "m.T @ m"])
def test_refused_scratch_memory_comes_before_any_write(term):
    script = f"""
        import resource, threading
        a, b, m = np.zeros(5), np.zeros((1200, 1200)), np.ones((1200, 1200))[:, ::-1]
        def update():
            ef.evaluate("a += 1; b += {term}", a=a, b=b, m=m)
        def without_memory():
            ef.release_memory()
            size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size, -1))
            try:
                update()
            except MemoryError:
                print(a.max(), b.max() / b[0, 0])
        update()
        threading.Thread(target=without_memory).start()
    """
    assert run_script(script, EINFUSE_NUM_THREADS="2") == "1.0 1.0"


@pytest.mark.parametrize("engine", ["fastest", "reference"])
@pytest.mark.parametrize("dtype", ["?", "f2", ">i4", "c16"])
def test_a_bad_index_undoes_the_updates_of_operands_that_overlap(engine, dtype):
    memory = np.arange(96 * 16, dtype="u1").view(dtype)[:96].reshape(8, 12)
    memory.view("u1")[1, 4:6] = 1, 0x7C  # A signalling NaN in float16.
    before, out = memory.tobytes(), np.zeros((8, 3), dtype)
    text = "a *= a; b += a; return a, take(b, i, axis=1)"
    with ef.engine(engine), pytest.raises(IndexError, match="index 9"):
        ef.evaluate(text, a=memory[:, 2:7], b=memory[::-1, :10:2], i=[0, 9, 1], out=(None, out))
    assert memory.tobytes() == before and not out.any()


@on_linux
def test_a_refused_allocation_leaves_the_process_working():
    script = """
        import resource
        a = np.ones(1 << 24)
        ef.sum(a)
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 4 * a.nbytes, -1))
        results = []
        try:
            while True:
                results.append(ef.add(a, 1))
        except MemoryError:
            results.clear()
        # It fits only once the cache has given up the freed results.
        print(ef.add(a, [[1.0], [2.0]]).sum() / a.size)
    """
    assert run_script(script, EINFUSE_NUM_THREADS="2", MALLOC_ARENA_MAX="1") == "5.0"


def test_calls_leak_nothing():
    a, big, out, items, s = np.ones(4), np.ones(20_000), np.ones(4), [1.0] * 4, 1234.5
    t, function = ef.asarray(a), ef.compile("return a * s, sum(a)")

    def calls():
        function(a, s), function(big, np.float32(1)), function(t, s, out=(out, None))
        ef.add(items, t), ef.einsum(a, ["i"], a, ["i"]), np.from_dlpack(t[::2]), np.asarray(t)
        t.__dlpack__()
        with pytest.raises(ValueError):
            ef.add(a, big, out=out)

    def counts():
        for _ in range(300):
            calls()
        gc.collect()
        # CPython's cache of attributes holds on to some of the names that were looked up.
        sys._clear_type_cache()
        references = [sys.getrefcount(x) for x in (a, big, out, items, s, t, a.dtype)]
        return references, tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, after = counts(), counts()
    finally:
        tracemalloc.stop()
    assert before[0] == after[0]
    assert after[1] - before[1] < 4000


@on_linux
@pytest.mark.parametrize(
    ("call", "megabytes"),
    [
        ("ef.evaluate('d[i,j] = 2*a[j,i] + tanh(b[i,j]) * a[i,j]', a=a, b=b)", 64 + 8),
        ("ef.evaluate('a += a * b', a=a, b=b)", 8),
        ("ef.add(a, b, out=a)", 8),
        ("ef.evaluate('a - max(a, axis=1, keepdims=True)', a=a, out=b)", 8),
        ("ef.evaluate('var(a * b, axis=0)', a=a, b=b)", 8),
        (
            "ef.evaluate('sum[i,j](sqrt(sum[k]((p[i,k] - p[j,k])**2)))', p=p)",
            50,
        ),
    ],
)
def test_extra_memory_is_small(call, megabytes):
    script = f"{PEAK}a, b = np.ones((2, 4096, 4096), 'f4')\np = np.ones((50_000, 3), 'f4')\n"
    script += f"print(peak(lambda: {call}))"
    assert float(run_script(script)) <= megabytes


@on_linux
def test_caches_are_bounded():
    script = f"""{PEAK}
a = np.ones(4000)
def distinct(start):
    for n in range(start, start + 6000):
        ef.evaluate(f"a * {{n}} + 1", a=a[: n % 4000])
        ef.add(a[: n % 4000], a[: 1 + n // 4000, None])
distinct(0)
print(peak(lambda: distinct(6000)))
"""
    assert float(run_script(script)) < 8


@on_linux
def test_machine_code_is_never_writable_and_is_freed():
    script = """
        import itertools
        a = np.ones(8)
        texts = ("a".join(["", *signs, ""]) for signs in itertools.product("+-*/", repeat=6))
        def code_bytes(count):
            for text in itertools.islice(texts, count):
                ef.evaluate(text, a=a)
            maps = [line.split() for line in open("/proc/self/maps")]
            assert not [it for it in maps if "wx" in it[1]]
            spans = [it[0].split("-") for it in maps if it[1] == "r-xp" and len(it) == 5]
            return sum(int(end, 16) - int(start, 16) for start, end in spans)
        print(code_bytes(0), code_bytes(2000), code_bytes(2000))
    """
    if "JIT" not in ef.explain("a + a", a=np.ones(8)):
        pytest.skip("this CPU has no JIT")
    before, full, later = map(int, run_script(script).split())
    assert before < full and later - before < 1.1 * (full - before)


@on_linux
def test_any_stops_early():
    def pages_read(first):
        memory = mmap.mmap(-1, 1 << 30, flags=mmap.MAP_PRIVATE)
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        a = np.frombuffer(memory, bool)
        a[0] = first
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        assert ef.any(a) == first
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    ef.set_num_threads(2)
    assert pages_read(False) > 100 * pages_read(True)


def test_more_than_2_to_the_32_elements():
    rows, columns = np.zeros((70_000, 1), "u1"), np.zeros(70_000, "u1")
    rows[-2] = columns[-3] = 1
    assert ef.evaluate("argmax(r + c)", r=rows, c=columns) == 70_000 * 69_999 - 3
    assert ef.count_nonzero(np.broadcast_to(1 - rows, (70_000, 70_000))) == 70_000 * 69_999
