"""Times random work, which nobody has tuned for, and prints the worst cases."""

import argparse
import math
import multiprocessing
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import interfaces
import numpy as np
from interfaces import INTERFACES, prepared, seconds
from work import draw_work

import einfuse as ef

sys.path.append(str(Path(__file__).parents[1] / "race"))
from limits import limit_seconds, measure_limits

#: The least ratio to NumPy that is aimed at, from so many elements on and below.
LARGE, LARGE_FLOOR, SMALL_FLOOR = 10_000, 0.9, 0.5
#: A case below its floor is timed again, by turns, since the cause may be the machine.
RETRIES = 5
#: For so long after a product, OpenBLAS's idle threads keep a core from einfuse.
BLAS_SPIN_SECONDS = 0.15


@dataclass
class Row:
    number: int
    title: str
    interface: str
    size: int
    ours: float
    numpy: float
    limit: float
    torch: float = math.inf

    @property
    def floor(self):
        return LARGE_FLOOR if self.size >= LARGE else SMALL_FLOOR


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./run sweep", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0)
    add("--cases", type=int, default=500)
    add("--sizes", type=float, nargs=2, default=[1, 4e6], help="the least and most elements")
    add("--interface", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    add("--engine", choices=ef.ENGINES, default="fastest", help="for the Python interfaces")
    add("--no-torch", action="store_true")
    add("--worst", type=int, default=10, help="how many cases to print")
    return parser.parse_args()


def measure(number, arguments, limits):
    work, size = draw_work(arguments.seed, number, arguments.sizes)
    names = np.random.default_rng(number).permutation(arguments.interface)
    calls = ((str(name), prepared(INTERFACES[name], work)) for name in names)
    name, ours = next((pair for pair in calls if pair[1]), (None, None))
    if not ours:
        return None
    theirs = prepared(interfaces.numpy, work)
    read = sum(array.nbytes for array in work.operands.values())
    moved = read + np.asarray((interfaces.evaluate(work) or interfaces.functions(work))()).nbytes
    limit = limit_seconds(limits, read, moved, work.flops * work.operands["a"].itemsize / 4)
    row = Row(number, str(work), name, size, math.inf, math.inf, limit)
    for retry in range(RETRIES):
        time.sleep(BLAS_SPIN_SECONDS if retry and work.flops else 0)
        row.ours = min(row.ours, seconds(ours))
        row.numpy = min(row.numpy, seconds(theirs)) if theirs else math.inf
        if row.numpy / row.ours >= row.floor:
            break
    return row


def time_torch(number, seed, sizes):
    warnings.simplefilter("ignore")
    call = prepared(interfaces.torch, draw_work(seed, number, sizes)[0])
    return seconds(call) if call else math.inf


def report(title, rows, peer, worst):
    rows = [row for row in rows if getattr(row, peer) < math.inf]
    ratio = {row.number: getattr(row, peer) / row.ours for row in rows}
    if rows:
        print(f"\n{title}: {len(rows)} cases, {geometric_mean(ratio.values()):.2f}x")
    for row in sorted(rows, key=lambda row: ratio[row.number])[:worst]:
        print(f"{ratio[row.number]:6.2f}x {row.ours * 1e6:9.1f} us  {row.interface:9} {row.title}")


def main():
    arguments = parse_arguments()
    warnings.simplefilter("ignore")
    limits = measure_limits()
    with ef.engine(arguments.engine):
        rows = [row for n in range(arguments.cases) if (row := measure(n, arguments, limits))]
    if not arguments.no_torch:
        # In a process of its own, since its idle threads spin.
        with multiprocessing.get_context("fork").Pool(1) as pool:
            tasks = [(row.number, arguments.seed, arguments.sizes) for row in rows]
            for row, taken in zip(rows, pool.starmap(time_torch, tasks), strict=True):
                row.torch = taken
    small, large = ([row for row in rows if (row.size >= LARGE) == it] for it in (False, True))
    report("Small, against NumPy", small, "numpy", arguments.worst)
    report("Large, against NumPy", large, "numpy", arguments.worst)
    report("Large, against PyTorch", large, "torch", arguments.worst)
    report("Large, against the physical limit", large, "limit", arguments.worst)
    print("\nInterface  Cases  Against NumPy  Below the floor")
    for name in arguments.interface:
        own = [row for row in rows if row.interface == name and row.numpy < math.inf]
        ratios = [row.numpy / row.ours for row in own]
        low = sum(row.numpy / row.ours < row.floor for row in own)
        print(f"{name:10} {len(own):5} {geometric_mean(ratios or [1]):13.2f}x {low:16}")


main()
