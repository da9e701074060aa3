"""Where the cycle model keeps a systolic array's registers.

Registers that only hand a code on are delay lines, kept as rings with a moving index. `t` is a
*tick*, the count of clocks on which the array was not frozen, and a ring's row is `t & mask`:

    lines[r][at(t) + d]    what `left[r]` took at t - d: a row's operands lie side by side
    tops[t][c]             what `top[c]` took at t - c: row r's operands are `tops[t - 1 - r]`
    beats[t]               the other ports at t
    sums[r][c]             os: the accumulators
    sums[t - r][c]         ws, is: the accumulators, where a partial sum stays as it goes down
    pool                   | zeros | discarded | biases[t] | y[t] | partial sums[step + c][c] |

A product's pipeline is a delay line too, so the model multiplies when the product reaches the
adder. `live` and `shadow` therefore run `stages + 1` ticks late, which `observe` makes up for.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from macsim.arch.datapath import Datapath, Rule
from macsim.arch.defects import Defects
from macsim.arch.spec import Systolic
from macsim.arch.systolic import ArrayTiming
from macsim.cycle.lanes import GROUP
from macsim.fixed import Format
from macsim.fixed.formats import MAX_BITS
from macsim.fixed.modes import rounding_offsets
from macsim.kernels.step import aligned_zeros

#: The flags of a beat.
FIRST, LAST, LOAD, SWAP = 1, 2, 4, 8
#: How the cells of a row with no stuck bit add: exactly, all by one rule, or one by one.
EXACT, ALIKE, APART = range(3)
#: The registers that can have stuck bits, in the order of `Defects.registers`.
X, W, PRODUCT, ACC = range(4)
NEVER = -(2**62)


def record(names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.int64) for name in names.split()], align=True)


#: `opened` is the latest tick with FIRST in os, or else SWAP, and `closed` with LAST or LOAD.
#: `reads` and `writes` count the latest beats that used partial sums, one step after another.
BEAT = record("rows columns flags rule next_step opened closed reads writes")
#: A `Rule`, spelled out.
RULE = record("up down positive negative odd wraps low high")


class Grid(NamedTuple):
    """An array's constants."""

    rows: int
    columns: int
    stride: int  #: columns, padded to whole groups
    keeps_sums: int  #: os
    swapped: int  #: is, where `left` takes the weights
    pipeline: int
    stages: int
    latency: int
    burst: int
    mode: int
    mask: int  #: of every ring but `sums`
    sums_mask: int
    slide: int  #: `lines` moves back to its start after this many ticks
    pitch: int  #: from one of its rows to the next
    biases_at: int  #: in the pool, as are the next two
    y_at: int
    partial_at: int
    y_stride: int
    steps: int  #: rows of partial sums
    table_width: int  #: or 0 with exact multipliers


class Cells(NamedTuple):
    """An array's state. Operands share one type, and sums another."""

    lines: NDArray[Any]
    tops: NDArray[Any]
    live: NDArray[Any]
    shadow: NDArray[Any]
    sums: NDArray[Any]
    pool: NDArray[Any]
    beats: NDArray[np.void]
    sources: NDArray[np.int64]  #: `[t]`: the row of the pool that a beat's sums start from
    targets: NDArray[np.int64]  #: `[t]`: and the row where they end
    rules: NDArray[np.void]
    table: NDArray[np.int64]
    stuck: NDArray[np.int64]  #: `[cell][register]`: the stuck bits, then their values
    faulty: NDArray[np.int64]  #: `[r]`: whether any of the row's cells has some
    spans: NDArray[np.int64]  #: `[register]`: its lowest code, then the mask of its bits


def _zeros(size: int, dtype: Any) -> NDArray[Any]:
    return np.asarray(aligned_zeros(size * np.dtype(dtype).itemsize).view(dtype))


def _padded(count: int) -> int:
    return -(-count // GROUP) * GROUP


def _mode(datapath: Datapath, defects: Defects) -> int:
    rule, *others = datapath.rules
    if others or defects.products is not None:
        return APART
    if not defects:
        return EXACT if rule == Rule() else ALIKE
    # Idle cells add 0 when all are alike, which must leave even a damaged sum as it is.
    whole = datapath.acc.min, datapath.acc.max
    return APART if rule.limit and rule.limit.limits(rule.overflow) != whole else ALIKE


def _rules(datapath: Datapath) -> NDArray[np.void]:
    rules, acc = np.zeros(len(datapath.rules), RULE), datapath.acc
    for number, rule in enumerate(datapath.rules):
        if rule.limit is None and acc.bits < MAX_BITS:
            rule = replace(rule, limit=acc, overflow="wrap")
        limits = rule.limit.limits(rule.overflow) if rule.limit else (-(2**63), 2**63 - 1)
        rules[number] = (
            *(max(0, -rule.shift), max(0, rule.shift)),
            *rounding_offsets(rule.rounding, rule.shift),
            *(rule.limit is not None and not rule.saturates, *limits),
        )
    return rules


def _damage(arch: Systolic, datapath: Datapath, defects: Defects) -> dict[str, NDArray[np.int64]]:
    defects.check(arch, datapath)
    registers, table = defects.registers(datapath), defects.table(datapath.x, datapath.w)
    stuck = np.zeros((arch.rows, arch.columns, len(registers), 2), np.uint64)
    for fault in defects.faults:
        masks = np.array([1 << fault.bit, fault.value << fault.bit], np.uint64)
        stuck[fault.row, fault.column, list(registers).index(fault.register)] |= masks
    spans = [(format.min % 2**64, format.levels - 1) for format in registers.values()]
    return {
        "table": np.zeros(0, np.int64) if table is None else table.astype(np.int64).ravel(),
        "stuck": stuck.view(np.int64).ravel(),
        "faulty": np.array([row.any() for row in stuck], np.int64),
        "spans": np.array(spans, np.uint64).view(np.int64).ravel(),
    }


def power_up(
    arch: Systolic, datapath: Datapath, steps: int = 0, defects: Defects | None = None
) -> tuple[Cells, Grid]:
    """The state of `SystolicArray(arch, datapath, steps=steps)` before its first clock."""
    timing, defects = ArrayTiming(arch, datapath.rescales), defects or Defects()
    rows, stride, y_stride = arch.rows, _padded(arch.columns), _padded(timing.outputs)
    ring = 1 << (timing.latency + max(rows, arch.columns) + 2).bit_length()
    slide = 1 << _padded(rows + stride + timing.stages + 2).bit_length()
    sums = 1 << (rows - 1).bit_length()
    damage = _damage(arch, datapath, defects)
    grid = Grid(
        rows=rows,
        columns=arch.columns,
        stride=stride,
        keeps_sums=int(timing.keeps_sums),
        swapped=int(arch.dataflow == "is"),
        pipeline=arch.pipeline,
        stages=timing.stages,
        latency=timing.latency,
        burst=timing.burst,
        mode=_mode(datapath, defects),
        mask=ring - 1,
        sums_mask=sums - 1,
        slide=slide,
        # An odd number of cache lines, so that the rows do not compete for one set.
        pitch=2 * slide + 2 * GROUP,
        biases_at=2 * stride,
        y_at=(2 + ring) * stride,
        partial_at=(2 + ring) * stride + ring * y_stride,
        y_stride=y_stride,
        steps=0 if timing.keeps_sums else steps,
        table_width=datapath.w.levels * (len(damage["table"]) > 0),
    )
    short = max(datapath.x.max, datapath.w.max) <= Format(16).max
    operand = np.int16 if short else np.int64
    total = np.int32 if short and datapath.acc.max <= Format(32).max else np.int64
    beats = np.zeros(ring, BEAT)
    beats["opened"] = beats["closed"] = NEVER
    cells = Cells(
        lines=_zeros(rows * grid.pitch, operand),
        tops=_zeros(ring * stride, operand),
        live=_zeros(rows * stride, operand),
        shadow=_zeros(rows * stride, operand),
        sums=_zeros(sums * stride, total),
        pool=_zeros(grid.partial_at + (grid.steps + arch.columns) * stride, total),
        beats=beats,
        sources=np.zeros(ring, np.int64),
        targets=np.full(ring, stride, np.int64),
        rules=_rules(datapath),
        **damage,
    )
    return cells, grid
