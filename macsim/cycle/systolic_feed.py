"""Drives a systolic array's ports through one matrix product, and collects what comes out.

    left[group][streamed][down]    top[group][k][across]    sums[group][outer][inner]

`inner` is the axis along `y`: m for os and is, and n for ws.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from macsim.cycle.systolic_state import FIRST, LAST, LOAD, SWAP, Cells, Grid, record
from macsim.cycle.systolic_step import Beat, biases_at, clock, y_at, y_valid
from macsim.cycle.systolic_sums import line_at
from macsim.cycle.systolic_trace import observe
from macsim.cycle.unboxed import private, restore, unchecked
from macsim.kernels.jit import inline, kernel

#: Three cursors follow the folds: one for `left`, one for `top`, and one for `y`.
CONTROL = record(
    "clock tick stall_at "
    "fold phase rows columns flags left_at bias_at "
    "top_fold top_phase top_rows top_columns top_at "
    "y_fold y_step y_steps y_count y_at"
)
#: The first codes in a trace's row of ports. `left`, `top`, `bias` and `y` follow.
PORTS = ("fold", "rows", "columns", "first", "last", "load", "swap", "y_valid")


class Job(NamedTuple):
    down: int
    across: int
    steps: int
    row_folds: int
    column_folds: int
    folds: int
    period: int
    stalls: int  #: the length of the pattern, or 0


class Feed(NamedTuple):
    control: NDArray[np.void]
    left: NDArray[Any]
    top: NDArray[Any]
    bias: NDArray[Any]  #: `[group][n]`, with n padded to whole folds if it lies across
    sums: NDArray[Any]
    stalls: NDArray[np.uint8]
    beats: NDArray[np.int64]  #: `[rows][columns]`: how many beats used just so many


@inline
def _locate(g: Grid, job: Job, fold: int) -> tuple[int, int, int]:
    """A fold's group, and its first place on the axes that lie down and across."""
    rest, row_fold = divmod(fold, job.row_folds)
    group, column_fold = divmod(rest, job.column_folds)
    return group, row_fold * g.rows, column_fold * g.columns


@inline
def _next_beat(g: Grid, job: Job, f: Feed, r: Any) -> Beat:
    if r.phase == 0 and r.fold < job.folds:
        group, down, across = _locate(g, job, r.fold)
        r.rows, r.columns = min(g.rows, job.down - down), min(g.columns, job.across - across)
        r.flags = FIRST * (down == 0) + LAST * (down + g.rows >= job.down)
        r.left_at = group * job.steps * job.down + down
        r.bias_at = (
            group * job.steps if g.swapped else group * job.column_folds * g.columns + across
        )
    if r.top_phase == 0 and r.top_fold < job.folds:
        group, down, across = _locate(g, job, r.top_fold)
        r.top_rows = job.steps if g.keeps_sums else min(g.rows, job.down - down)
        r.top_columns = min(g.columns, job.across - across)
        start = group * job.steps if g.keeps_sums else group * job.down + down
        r.top_at = start * job.across + across

    rows = r.rows if 0 <= r.phase < job.steps and r.fold < job.folds else 0
    columns = r.top_columns if r.top_phase < r.top_rows and r.top_fold < job.folds else 0
    if g.keeps_sums:
        flags = FIRST * (r.phase == 0) + LAST * (r.phase == job.steps - 1)
    else:
        flags = r.flags + SWAP * (r.phase == 0) + LOAD * (r.top_phase == 0 and columns > 0)
    left_at, top_at = r.left_at + r.phase * job.down, r.top_at + r.top_phase * job.across
    beat = Beat(
        rows, columns, flags, 0, left_at, top_at, r.bias_at + r.phase * g.swapped, 1 - g.swapped
    )
    f.beats[rows * (g.columns + 1) + r.columns] += 1

    r.phase += 1
    if r.phase == job.period:
        r.fold, r.phase = r.fold + 1, 0
    r.top_phase += 1
    if r.top_phase == job.period:
        r.top_fold, r.top_phase = r.top_fold + 1, 0
    return beat


@inline
def _collect(a: Cells, g: Grid, job: Job, f: Feed, r: Any) -> None:
    if r.y_step == 0:
        group, down, across = _locate(g, job, r.y_fold)
        if g.keeps_sums:
            r.y_steps, r.y_count = min(g.columns, job.across - across), min(g.rows, job.down - down)
            r.y_at = (group * job.across + across) * job.down + down
        else:
            r.y_steps, r.y_count = job.steps, min(g.columns, job.across - across)
            r.y_at = group * job.steps * job.across + across
    outer = g.columns - 1 - r.y_step if g.keeps_sums else r.y_step
    if outer < r.y_steps:
        y, at = y_at(g, r.tick), r.y_at + outer * (job.down if g.keeps_sums else job.across)
        for k in range(r.y_count):
            f.sums[at + k] = a.pool[y + k]
    r.y_step += 1
    if r.y_step == (g.columns if g.keeps_sums else job.steps):
        r.y_fold, r.y_step = r.y_fold + (1 if g.keeps_sums else job.row_folds), 0


@kernel
def run(cells: Cells, g: Grid, job: Job, feed: Feed, until: int) -> None:
    """Run to the tick `until`, or to the last result if that comes first."""
    a, f, r = unchecked(cells), unchecked(feed), private(feed.control[0])
    while r.tick < until and r.y_fold < job.folds:
        r.clock += 1
        if job.stalls:
            frozen = f.stalls[r.stall_at]
            r.stall_at = 0 if r.stall_at == job.stalls - 1 else r.stall_at + 1
            if frozen:
                continue
        if y_valid(a, g, r.tick):
            _collect(a, g, job, f, r)
        clock(a, g, r.tick, _next_beat(g, job, f, r), f.left, f.top, f.bias)
        r.tick += 1
    restore(feed.control[0], r)


@kernel
def run_and_record(
    cells: Cells,
    g: Grid,
    job: Job,
    feed: Feed,
    where: NDArray[np.int64],
    registers: NDArray[np.int64],
    ports: NDArray[np.int64],
) -> None:
    """Run one tick for each row of `registers` and `ports`, which must start as zeros."""
    a, r = unchecked(cells), feed.control[0]
    left = len(PORTS)
    top, bias, y = left + g.rows, left + g.rows + g.columns, left + g.rows + 2 * g.columns
    for number in range(len(ports)):
        tick, fold, row = r.tick, min(r.fold, job.folds - 1), ports[number]
        observe(a, g, tick, where, registers[number])
        valid = y_valid(a, g, tick)
        for k in range((len(row) - y) * valid):
            row[y + k] = a.pool[y_at(g, tick) + k]
        run(cells, g, job, feed, tick + 1)
        beat = a.beats[tick & g.mask]
        row[0], row[1], row[2], row[left - 1] = fold, beat.rows, beat.columns, valid
        for bit in range(4):
            row[3 + bit] = beat.flags >> bit & 1
        for k in range(g.rows):
            row[left + k] = a.lines[k * g.pitch + line_at(g, tick)]
        for c in range(g.columns):
            row[top + c] = a.tops[(tick + c & g.mask) * g.stride + c]
            row[bias + c] = a.pool[biases_at(g, tick) + c] * (beat.flags & FIRST)
