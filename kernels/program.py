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
from macsim.kernels.step import LINE, Op, Step, aligned, aligned_zeros, round_up
from macsim.kernels.vectors import Lane

_TILE_ROWS = 12  # Whole tiles of every height.
_BLOCK_ROWS = 48  # Enough to pay for fetching the weights.
_FLAT_BLOCK_ROWS = 2**15
_SCRATCH_BYTES = 2**20  # Each half's limit, unless a single row needs more.
_MAP_BYTES = 2**17
_SLACK = 2 * LINE  # A step may read a vector that starts at the end of the last row.
_ALIGNED_BYTES = 2**16  # A larger output starts on a cache line, so that no store straddles two.
_COPY_BYTES = 2**22
_CYCLES_A_THREAD = 200_000  # About twice what it costs to wake one.

_LEAST_ROWS = 4  # Fewer take about as long, since they wait for the weights.

_ALONE = np.zeros(0, np.int64)
_local = threading.local()


class Product(NamedTuple):
    """A MAC's steps, the operations that make their `operand` lanes, and those that finish them."""

    before: list[Op]
    operand: Lane
    steps: list[Step]
    after: list[Op]
    in_place: bool = False  #: it reads nothing past a row, so it can read the caller's array
    follows: bool = False  #: it can take the step before it as it is, with no copy between


class Program:
    """`parts` in order, for rows of `channels` elements of `source`, giving rows of `target`.

    Operations between two products share one step. `channels` is None for single elements.
    `explain` is called on input that a step refused, to raise the error that says why.
    Rows that are `maps` go in smaller blocks, since each alone makes good use of the weights.
    """

    def __init__(
        self,
        parts: Iterable[Op | Product],
        source: np.dtype[Any],
        channels: int | None,
        target: np.dtype[Any],
        explain: Callable[[NDArray[Any]], object] | None = None,
        threads: int | None = None,
        maps: bool = False,
    ) -> None:
        self._threads = threads
        self._source, self._target, self._explain = _readable(source), target, explain
        self._inputs = 1 if channels is None else channels
        self._steps = fuse(parts, Lane.of(self._source), channels, Lane.of(target))
        self._outputs = self._steps[-1].channels
        self._row_bytes = self._outputs * target.itemsize
        self._cost = sum(step.cost for step in self._steps)
        self._strides = [_padded(s.channels * s.lane.size + s.spare) for s in self._steps[:-1]]
        self._widest = max(self._strides, default=LINE)
        fitting = max(1, min(_BLOCK_ROWS, (_MAP_BYTES if maps else _SCRATCH_BYTES) // self._widest))
        self._block = fitting - fitting % _TILE_ROWS or fitting
        if channels is None:
            self._block, self._widest = _FLAT_BLOCK_ROWS, 0
        worth_sharing = 2 * _CYCLES_A_THREAD / max(self._cost, 1e-9)
        self._rows_for_threads = worth_sharing if worth_sharing > _LEAST_ROWS else 1
        self._link()

    def _link(self) -> None:
        self._entry = driver.entry()
        strides = [*self._strides, self._row_bytes]
        lines = zip(self._steps, strides, strict=True)
        self._table = np.array([(s.function, s.constants, stride) for s, stride in lines], np.int64)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_entry"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._link()

    def __call__(self, x: NDArray[Any], rows: int) -> NDArray[Any]:
        """The output for `x`, of any shape, whose elements in C order make `rows` rows."""
        if x.size != rows * self._inputs:
            raise MacsimError(f"x has shape {x.shape}; give rows of {self._inputs} elements")
        if (size := rows * self._row_bytes) < _ALIGNED_BYTES:
            out = np.empty((rows, self._outputs), self._target)
        else:
            out = aligned(np.empty(size + LINE, np.uint8)).view(self._target).reshape(rows, -1)
        if x.dtype == self._source and x.flags.c_contiguous:
            accepted = self._run(
                x if x.shape == (rows, self._inputs) else x.reshape(rows, self._inputs), out
            )
        else:
            accepted = self._run_copied(x, out)
        if accepted:
            return out
        if self._explain is not None:
            self._explain(x)
        raise MacsimError("x is beyond float64, or changed during the call; pass a float64 copy")

    def _run_copied(self, x: NDArray[Any], out: NDArray[Any]) -> bool:
        """A piece at a time, so that the copy does not grow with the rows."""
        if len(out) <= 1 or x.size * self._source.itemsize <= _COPY_BYTES or len(out) % len(x):
            return self._run(
                np.ascontiguousarray(x, self._source).reshape(len(out), self._inputs), out
            )
        if len(x) == 1:
            return self._run_copied(x[0], out)
        half = len(x) // 2
        rows = half * (len(out) // len(x))
        return self._run_copied(x[:half], out[:rows]) and self._run_copied(x[half:], out[rows:])

    def _run(self, x: NDArray[Any], out: NDArray[Any]) -> bool:
        rows, block, table, parts = len(x), self._block, self._table, 0
        half = (rows if rows < block else block) * self._widest + _SLACK
        if rows < self._rows_for_threads:
            return self._entry(table, x, out, _scratch(half), _ALONE, block, 0)

        wanted = int(max(rows, _LEAST_ROWS) * self._cost) // _CYCLES_A_THREAD
        threads, last = max(1, min(wanted, self._threads or pool.size())), self._steps[-1]
        if (
            threads > 1
            and last.divisible
            and rows < threads * block
            and last.cost > 0.9 * self._cost
        ):
            parts = (2 * threads - 1).bit_length()  # Each thread then streams only its own weights.
        else:
            threads = max(1, min(threads, rows))
            block = max(1, min(block, -(-rows // threads)))
        cursor = np.zeros(1, np.int64)
        return pool.share(
            lambda: self._entry(table, x, out, _scratch(half), cursor, block, parts), threads
        )


def _readable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which steps read an array: native, and float32 or float64 if it is real."""
    size = min(max(dtype.itemsize, 4), 8) if dtype.kind == "f" else dtype.itemsize
    return np.dtype(f"{dtype.kind}{size}")


def fuse(
    parts: Iterable[Op | Product], lane: Lane, channels: int | None, target: Lane
) -> list[Step]:
    """The steps for `parts`, from rows of `channels` elements of `lane` to rows of `target`."""
    steps: list[Step] = []
    ops: list[Op] = []
    for part in parts:
        if isinstance(part, Op):
            ops.append(part)
            continue
        ready = part.follows if steps else part.in_place
        if ops or part.before or lane != part.operand or not ready:
            steps.append(elementwise(ops + part.before, lane, part.operand, channels))
        steps += part.steps
        ops, lane, channels = list(part.after), steps[-1].lane, steps[-1].channels
    if ops or lane != target or not steps:
        steps.append(elementwise(ops, lane, target, channels))
    return steps


def _padded(size: int) -> int:
    """An odd number of cache lines, so that the rows of a tile do not evict each other.

    At least eight bytes are spare, which the step that reads the row may clear.
    """
    return round_up(size + 8, LINE) | LINE


def _scratch(half: int) -> NDArray[np.uint8]:
    """This thread's two halves, of at least `half` bytes each."""
    scratch: NDArray[np.uint8] | None = getattr(_local, "scratch", None)
    if scratch is None or scratch.shape[1] < half:
        scratch = aligned_zeros(2 * half).reshape(2, half)
        if half <= _SCRATCH_BYTES + _SLACK:
            _local.scratch = scratch
    return scratch
