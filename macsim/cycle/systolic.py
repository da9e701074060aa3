"""Runs a matrix product through the cycle-level systolic array."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.arch.datapath import Datapath, Rule, covering
from macsim.arch.defects import Defects
from macsim.arch.gemm import Gemm
from macsim.arch.spec import Systolic
from macsim.arch.systolic import GemmSchedule
from macsim.arch.systolic_cell import FLAG, CellPlan
from macsim.cycle.systolic_feed import CONTROL, PORTS, Feed, Job, run, run_and_record
from macsim.cycle.systolic_state import EXACT, Cells, power_up
from macsim.cycle.systolic_trace import cell_signals, places
from macsim.cycle.trace import Trace, clocks_to_trace
from macsim.errors import MacsimError
from macsim.fixed import Format, Mac
from macsim.fixed.arrays import Codes, integers
from macsim.fixed.formats import MAX_BITS, bits_needed


@dataclass(frozen=True)
class GemmRun:
    """What the cycle model saw."""

    sums: Codes  #: `[m][n]`, or `[group][m][n]`
    cycles: int  #: frozen clocks included
    active: NDArray[np.int64]  #: `[rows][columns]`: the products that each cell made
    nonzero: int  #: the products of two codes that were not 0
    trace: Trace | None
    schedule: GemmSchedule
    datapath: Datapath

    @property
    def utilization(self) -> float:
        return float(self.active.mean() / self.cycles)


class _Stalls:
    """A repeating pattern of frozen clocks, which relates clocks to ticks."""

    def __init__(self, pattern: ArrayLike | None) -> None:
        self.frozen = integers([0] if pattern is None else pattern, "stalls") != 0
        if self.frozen.ndim != 1 or self.frozen.all():
            raise MacsimError(
                "`stalls` must be a list with a flag for each clock, true where the array is "
                "frozen; let it run on one clock at least"
            )
        self._running = np.flatnonzero(~self.frozen)

    def clocks(self, ticks: int) -> int:
        rounds, last = divmod(ticks - 1, len(self._running))
        return rounds * len(self.frozen) + int(self._running[last]) + 1

    def ticks(self, clocks: Codes) -> Codes:
        rounds, place = np.divmod(clocks, len(self.frozen))
        return np.asarray(rounds * len(self._running) + np.searchsorted(self._running, place))


def _operands(x: Codes, w: Codes, mac: Mac, bias: ArrayLike | None) -> tuple[Codes, Codes, Codes]:
    """`x[group][m][k]`, `w[group][k][n]` and `bias[group][n]`."""
    if x.ndim not in (2, 3) or x.shape[:-2] + x.shape[-1:] != w.shape[:-1] or not x.size * w.size:
        raise MacsimError(
            f"cannot multiply shapes {x.shape} and {w.shape}; give x[m][k] and w[k][n], "
            "or x[group][m][k] and w[group][k][n], with no empty axis"
        )
    if x.ndim == 2:
        x, w = x[None], w[None]
    groups, _, n = w.shape
    if bias is not None and (given := integers(bias, "bias")).shape == (groups, n):
        return x, w, mac.check_bias(given.ravel(), given.size).reshape(groups, n)
    return x, w, np.broadcast_to(mac.check_bias(bias, n), (groups, n))


def _datapath(mac: Mac, w: Codes, bias: Codes, damaged: bool) -> Datapath:
    """The registers of `SystolicArray(arch, mac, k)`, unless the bias or 64 bits forbid them."""
    depth = w.shape[1]
    neurons = w.transpose(1, 0, 2).reshape(depth, -1), bias.ravel()
    acc = mac.acc
    if acc is None:
        low, high = (depth * end for end in mac.product_range)
        low, high = low + min(low, int(bias.min())), high + max(high, int(bias.max()))
        bits = bits_needed(low, high, signed=True)
        acc = Format(bits, mac.frac) if bits <= MAX_BITS else mac.accumulator(*neurons)
    rule = Rule.of(mac, damaged or mac.can_overflow(*neurons))
    rule.check(mac, "this Mac", "array's cycle model")
    return Datapath(covering([mac.x]), covering([mac.w]), acc, rules=(rule,))


def _feed(schedule: GemmSchedule, cells: Cells, codes: tuple[Codes, ...], stalls: _Stalls) -> Feed:
    arch, gemm, (x, w, bias) = schedule.arch, schedule.gemm, codes
    left, top = {"os": (x.mT, w), "ws": (x, w), "is": (w.mT, x.mT)}[arch.dataflow]
    if arch.dataflow != "is":
        bias = np.pad(bias, ((0, 0), (0, -gemm.n % arch.columns)))
    control = np.zeros(1, CONTROL)
    control["phase"] = -schedule.fill
    return Feed(
        control=control,
        left=left.astype(cells.lines.dtype, order="C").ravel(),
        top=top.astype(cells.lines.dtype, order="C").ravel(),
        bias=bias.astype(cells.sums.dtype, order="C").ravel(),
        sums=np.empty(gemm.groups * gemm.m * gemm.n, cells.sums.dtype),
        stalls=stalls.frozen.view(np.uint8),
        beats=np.zeros((arch.rows + 1) * (arch.columns + 1), np.int64),
    )


def _port_signals(schedule: GemmSchedule, plan: CellPlan) -> dict[str, Format]:
    arch, acc = schedule.arch, plan.datapath.acc
    counts = {"fold": schedule.folds - 1, "rows": arch.rows, "columns": arch.columns}
    vectors = (
        ("left", arch.rows, plan.operands[plan.left]),
        ("top", arch.columns, plan.operands[plan.top]),
        ("bias", arch.columns, acc),
        ("y", schedule.array.outputs, acc),
    )
    return {name: Format.covering(0, counts.get(name, 1)) for name in PORTS} | {
        f"{name}{k}": format for name, count, format in vectors for k in range(count)
    }


def _codes(array: NDArray[np.int64], format: Format) -> NDArray[Any]:
    return array.view(np.uint64) if format.max >= 2**63 else array


def _nonzero(x: Codes, w: Codes) -> int:
    return int((np.count_nonzero(x, axis=1) * np.count_nonzero(w, axis=2)).sum())


def run_gemm(
    x: ArrayLike,
    w: ArrayLike,
    mac: Mac,
    arch: Systolic | str,
    *,
    bias: ArrayLike | None = None,
    stalls: ArrayLike | None = None,
    defects: Defects | None = None,
    trace: range | None = None,
    progress: Callable[[float], None] | None = None,
) -> GemmRun:
    """Step the codes `x[m][k] @ w[k][n]` through an array, clock by clock.

    With a first axis of groups on both, and if wanted on `bias`, the groups run back to back.
    `stalls` is a repeating pattern, true on the clocks that freeze the array. `trace` records
    the ports and every cell's registers on those clocks.
    """
    x, w = mac.x.check(x, "x"), mac.w.check(w, "w")
    codes, pattern = _operands(x, w, mac, bias), _Stalls(stalls)
    (groups, m, k), n = codes[0].shape, w.shape[-1]
    datapath = _datapath(mac, *codes[1:], bool(defects))
    schedule = GemmSchedule(Gemm("gemm", m, n, k, groups), arch, datapath.rescales)
    arch, tiling, plan = schedule.arch, schedule.tiling, CellPlan(schedule.arch, datapath)

    window, signals = range(0), _port_signals(schedule, plan)
    if trace is not None:
        count = len(signals) + arch.multipliers * len(plan.registers)
        length = clocks_to_trace(trace, pattern.clocks(schedule.cycles), count)
        window = range(trace.start, trace.start + length)
    cells, grid = power_up(arch, datapath, tiling.steps * schedule.continues, defects)
    feed = _feed(schedule, cells, codes, pattern)
    job = Job(
        *(tiling.size(tiling.down), tiling.size(tiling.across), tiling.steps),
        *(tiling.row_folds, tiling.column_folds, schedule.folds, schedule.period),
        stalls=len(feed.stalls) * int(feed.stalls.any()),
    )
    control = feed.control[0]
    # Control comes back after each slice of ticks, to show progress and to notice Ctrl-C.
    work = (grid.rows + 8) * (grid.stride + 8) * (1 if grid.mode == EXACT else 16)
    ticks_a_slice = (1 << 29) // (work + 32 * len(feed.stalls) // int(np.sum(feed.stalls == 0))) + 1

    def advance(until: int) -> None:
        while control["tick"] < until and control["y_fold"] < job.folds:
            run(cells, grid, job, feed, min(until, int(control["tick"]) + ticks_a_slice))
            if progress:
                progress(int(control["tick"]) / schedule.cycles)

    traced = None
    if trace is not None:
        clocks = np.arange(window.start, window.stop)
        ticks, rows = np.unique(pattern.ticks(clocks), return_inverse=True)
        inner = cell_signals(plan, defects)
        tables = [np.zeros((len(ticks), len(names)), np.int64) for names in (inner, signals)]
        advance(int(ticks[0]) if len(ticks) else 0)
        run_and_record(cells, grid, job, feed, places(plan), tables[0], tables[1])
        seen: dict[str, tuple[Format, Codes]] = {
            "en": (FLAG, 1 - feed.stalls[clocks % len(feed.stalls)].astype(np.int64))
        }
        for names, table in ((signals, tables[1]), (inner, tables[0])):
            columns = (table if len(ticks) == len(clocks) else table[rows]).T
            for (name, format), column in zip(names.items(), columns, strict=True):
                seen[name] = format, _codes(column, format)
        traced = Trace(window, seen)
    advance(2**62)

    sums = feed.sums.reshape(-1, m, n) if arch.dataflow == "ws" else feed.sums.reshape(-1, n, m).mT
    sums = _codes(sums.astype(np.int64, order="C", copy=False), datapath.acc)
    # A beat that used R rows and C columns made a product in every cell above and left of there.
    beats = feed.beats.reshape(arch.rows + 1, -1)[:0:-1, :0:-1]
    return GemmRun(
        sums=sums if x.ndim == 3 else sums[0],
        cycles=int(control["clock"]),
        active=beats.cumsum(axis=0).cumsum(axis=1)[::-1, ::-1].copy(),
        nonzero=_nonzero(*codes[:2]),
        trace=traced,
        schedule=schedule,
        datapath=datapath,
    )
