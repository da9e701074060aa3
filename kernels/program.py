"""Programs: chains of steps that take rows from an input array to a new output array.

Between steps a block of rows lies in one half of its thread's scratch:

    | row 0 | padding | row 1 | padding | ...      each row starts on a cache line
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.kernels import driver, pool
from macsim.kernels.elementwise import elementwise
from macsim.kernels.step import LINE, Op, Step, aligned_zeros, round_up
from macsim.kernels.vectors import Lane

_BLOCK_ROWS = 48  # Whole tiles of every height, and enough to pay for fetching the weights.
_FLAT_BLOCK_ROWS = 2**15
_SCRATCH_BYTES = 2**22  # Each half's limit, unless a single row needs more.
_COPY_BYTES = 2**22
_CYCLES_A_THREAD = 200_000  # About twice what it costs to wake one.

_LEAST_ROWS = 4  # Fewer take about as long, since they wait for the weights.

_local = threading.local()


class Product(NamedTuple):
    """A MAC's steps, the operations that make their `operand` lanes, and those that finish them."""

    before: list[Op]
    operand: Lane
    steps: list[Step]
    after: list[Op]


class Program:
    """`parts` in order, for rows of `channels` elements of `source`, giving rows of `target`.

    Operations between two products share one step. `channels` is None for single elements.
    `explain` is called on input that a step refused, to raise the error that says why.
    """

    def __init__(
        self,
        parts: Iterable[Op | Product],
        source: np.dtype[Any],
        channels: int | None,
        target: np.dtype[Any],
        explain: Callable[[NDArray[Any]], object] | None = None,
        threads: int | None = None,
    ) -> None:
        self._threads = threads
        self._source, self._target, self._explain = _readable(source), target, explain
        self._inputs = 1 if channels is None else channels
        self._steps = _fuse(parts, Lane.of(self._source), channels, Lane.of(target))
        self._outputs = self._steps[-1].channels
        self._cost = sum(step.cost for step in self._steps)
        self._strides = [_padded(step.channels * step.lane.size) for step in self._steps[:-1]]
        self._widest = max(self._strides, default=LINE)
        self._block = max(1, min(_BLOCK_ROWS, _SCRATCH_BYTES // self._widest))
        if channels is None:
            self._block, self._widest = _FLAT_BLOCK_ROWS, 0
        self._link()

    def _link(self) -> None:
        strides = [*self._strides, self._outputs * self._target.itemsize]
        lines = zip(self._steps, strides, strict=True)
        self._table = np.array([(s.function, s.constants, stride) for s, stride in lines], np.int64)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._link()

    def __call__(self, x: NDArray[Any], given: NDArray[Any]) -> NDArray[Any]:
        """The output for `x[rows][channels]`. Errors name their place in `given`."""
        rows, channels = x.shape
        if channels != self._inputs:
            raise MacsimError(f"x has {channels} elements in a row; give {self._inputs}")
        out = np.empty((rows, self._outputs), self._target)
        if x.dtype == self._source and x.flags.c_contiguous:
            accepted = self._run(x, out)
        else:
            # In pieces, so that the copy does not grow with the rows.
            piece = round_up(
                _COPY_BYTES // max(1, channels * self._source.itemsize) + 1, self._block
            )
            accepted = all(
                self._run(
                    np.ascontiguousarray(x[at : at + piece], self._source), out[at : at + piece]
                )
                for at in range(0, rows, piece)
            )
        if accepted:
            return out
        if self._explain is not None:
            self._explain(given)
        raise MacsimError("x is beyond float64, or changed during the call; pass a float64 copy")

    def _run(self, x: NDArray[Any], out: NDArray[Any]) -> bool:
        rows, block, cursor = len(x), self._block, np.zeros(1, np.int64)
        x, out, half = x.view(np.uint8), out.view(np.uint8), min(rows, block) * self._widest

        parts = 0

        def work() -> bool:
            return driver.entry()(self._table, x, out, _scratch(half), cursor, block, parts)

        threads = int(max(rows, _LEAST_ROWS) * self._cost) // _CYCLES_A_THREAD
        if threads < 2 or (threads := min(threads, self._threads or pool.size())) < 2:
            return work()
        if (
            self._steps[-1].divisible
            and rows < threads * block
            and self._steps[-1].cost > 0.9 * self._cost
        ):
            parts = (2 * threads - 1).bit_length()  # Each thread then streams only its own weights.
        elif rows < 2:
            return work()
        else:
            block = min(block, round_up(rows, threads) // threads)
        return pool.share(work, threads)


def _readable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which steps read an array: native, and float32 or float64 if it is real."""
    size = min(max(dtype.itemsize, 4), 8) if dtype.kind == "f" else dtype.itemsize
    return np.dtype(f"{dtype.kind}{size}")


def _fuse(
    parts: Iterable[Op | Product], lane: Lane, channels: int | None, target: Lane
) -> list[Step]:
    steps: list[Step] = []
    ops: list[Op] = []
    for part in parts:
        if isinstance(part, Op):
            ops.append(part)
            continue
        steps += [elementwise(ops + part.before, lane, part.operand, channels), *part.steps]
        ops, lane, channels = list(part.after), steps[-1].lane, steps[-1].channels
    if ops or lane != target or not steps:
        steps.append(elementwise(ops, lane, target, channels))
    return steps


def _padded(size: int) -> int:
    """An odd number of cache lines, so that the rows of a tile do not evict each other.

    At least half a line is spare, which a step may read.
    """
    return round_up(size + LINE // 2, LINE) | LINE


def _scratch(half: int) -> NDArray[np.uint8]:
    """This thread's two halves, of at least `half` bytes each."""
    scratch: NDArray[np.uint8] | None = getattr(_local, "scratch", None)
    if scratch is None or scratch.shape[1] < half:
        scratch = aligned_zeros(2 * half).reshape(2, half)
        if half <= _SCRATCH_BYTES:
            _local.scratch = scratch
    return scratch
