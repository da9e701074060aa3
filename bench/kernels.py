"""The kernels against their peers, with the floor and the goal of each comparison.

    python -m bench.kernels [ROW ...] [--shape 1000x512x512] [--seed 0] [--rounds 15]

Both sides have the same threads and prepare their weights beforehand, and macsim's time includes
checking its input. Ratios compare the best rounds. The exit status is 1 if a result is wrong, or
if a floor is missed on a processor without VNNI: the floors are set for AVX2.
"""

import argparse
import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import macsim as ms
from bench import measures
from bench.measures import LARGE, SMALL, Outcome, Settings
from macsim.errors import whole
from macsim.timing.machine import describe_machine
from macsim.timing.settings import DEFAULT_SHAPE, read_shape


@dataclass(frozen=True)
class Row:
    """With the unit "x" the value is a ratio, and more is better. Otherwise it is a cost."""

    title: str
    measure: Callable[[Settings], Outcome]
    floor: float
    goal: float | None = None
    unit: str = "x"
    threads: int | None = None

    def meets(self, value: float | None) -> bool:
        return value is not None and (
            value >= self.floor if self.unit == "x" else value < self.floor
        )


def _product(x: str, w: str, floor: float, goal: float, peer: str = "onnxruntime") -> Row:
    return Row(f"{x} by {w}", partial(measures.product, ms.Mac(x, w), peer), floor, goal)


def _network(sizes: tuple[int, ...], bits: int, rows: int | None, floor: float, goal: float) -> Row:
    title = f"{'-'.join(map(str, sizes))}, {bits} bits{', one row' * (rows == 1)}"
    return Row(title, partial(measures.network, sizes, bits, rows), floor, goal)


ROWS = {
    "8x8": [_product(x, w, 1.0, 1.25) for x in ("u8", "s8") for w in ("s8", "u8")],
    "4x4": [_product(x, "s4", 1.4, 2) for x in ("u4", "s4")],
    "2x2": [_product(x, "s2", 2, 3) for x in ("u2", "s2")],
    "1x1": [_product(x, x, 3.5, 6) for x in ("u1", "bipolar")],
    "16x16": [_product("s16", "s16", 1.2, 2, "float64")],
    "stepwise": [Row("round and saturate each step", measures.stepwise, 150, 400)],
    "quantize": [Row("float64 to 8 bits", measures.quantize, 2, 4)],
    "small-net": [_network(SMALL, 8, None, 1.2, 2)],
    "one-row": [_network(SMALL, 8, 1, 1.5, 3)],
    "large-net": [_network(LARGE, 4, None, 1.3, 2)],
    "threads": [Row("two threads, s8 by s8", measures.two_threads, 1.7, 1.95, threads=2)],
    "start": [Row("first result, warm cache", measures.first_result, 1.5, unit=" s")],
    "memory": [Row("beyond input and output", measures.memory, 64, unit=" MB")],
}


def _afresh(threads: int, function: Callable[..., object], *arguments: object):
    """Call in a new process, since libraries read their settings only as they load."""
    os.environ["NUMBA_NUM_THREADS"] = str(threads)
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # These would hold BLAS back.
        os.environ.pop(name, None)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _read_arguments() -> tuple[list[str], Settings]:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--shape", default=DEFAULT_SHAPE, help="ROWSxINPUTSxNEURONS")
    parser.add_argument("--large-shape", default="4000x1024x1024", help="the same, for `threads`")
    parser.add_argument("--network-rows", type=int, default=10_000)
    parser.add_argument("--threads", type=int, default=1, help="on both sides")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for name in given.rows:
        if name not in ROWS:
            raise ms.MacsimError(f"unknown row {name!r}; use any of {', '.join(ROWS)}")
    return given.rows or list(ROWS), Settings(
        read_shape(given.shape),
        read_shape(given.large_shape),
        whole(given.network_rows, "--network-rows", 1, 10**6),
        whole(given.threads, "--threads", 1, os.cpu_count() or 1),
        whole(given.rounds, "--rounds", 1, 1000),
        whole(given.seed, "--seed", 0, 2**32),
    )


def main() -> int:
    names, settings = _read_arguments()
    machine = _afresh(settings.threads, describe_machine)
    floors_hold = "VNNI" not in machine["instruction_set"]
    print(f"{machine['processor']}, {machine['instruction_set']}; BLAS: {machine['blas']}")
    print(", ".join(map(" ".join, machine["versions"].items())))
    print(f"Products are {settings.shape}. Threads: {settings.threads}. Seed: {settings.seed}.")
    if not floors_hold:
        print("The floors are set for AVX2, so here they are only reported.")
    print(f"\n{'':40}{'Result':>9}{'Floor':>8}{'Goal':>7}")

    failed = False
    for name, row in [(key, row) for key in names for row in ROWS[key]]:
        print(f"{name:10}{row.title:30}", end="", flush=True)
        if (row.threads or 1) > (os.cpu_count() or 1):
            print("skipped: too few cores")
            continue
        try:
            outcome = _afresh(row.threads or settings.threads, row.measure, settings)
        except ms.CheckFailed as error:
            print(error)
            failed = True
            continue
        met = row.meets(outcome.value)
        failed |= floors_hold and not met
        value = "none" if outcome.value is None else f"{outcome.value:.2f}{row.unit}"
        floor, goal = f"{row.floor:g}{row.unit}", f"{row.goal:g}{row.unit}" if row.goal else ""
        sides = "; ".join(filter(None, (outcome.ours, outcome.theirs)))
        print(f"{value:>9}{floor:>8}{goal:>7}  {'met' if met else 'MISSED':8}{sides}")
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ms.MacsimError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
