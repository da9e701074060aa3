"""Reads every register of every cell out of a systolic array's state."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.arch.defects import Defects
from macsim.arch.spec import MAX_PIPELINE
from macsim.arch.systolic_cell import CellPlan
from macsim.cycle.systolic_state import ACC, FIRST, LAST, LOAD, SWAP, Cells, Grid
from macsim.cycle.systolic_step import biases_at, y_at
from macsim.cycle.systolic_sums import held, line_at, product, rescaled, sums_at
from macsim.fixed import Format
from macsim.kernels.jit import inline

_NAMES = (
    "{left} {top} {top}_pass {top}_shadow load swap rounded valid rule first last bias acc result "
    "handoff " + " ".join(f"product{k + 1}" for k in range(MAX_PIPELINE))
)
_LEFT, _TOP, _PASS, _SHADOW, _LOAD, _SWAP, _ROUNDED, _VALID = range(8)
_RULE, _FIRST, _LAST, _BIAS, _ACC, _RESULT, _HANDOFF, _PRODUCT = range(8, 16)


def cell_signals(plan: CellPlan, defects: Defects | None = None) -> dict[str, Format]:
    """The name and format of each code that `observe` writes, in order."""
    registers = plan.registers
    if defects:
        wide = defects.registers(plan.datapath)["product"]
        registers |= {name: wide for name in registers if name.startswith("product")}
    return {
        f"cell{r}_{c}_{name}": format
        for r in range(plan.arch.rows)
        for c in range(plan.arch.columns)
        for name, format in registers.items()
    }


def places(plan: CellPlan) -> NDArray[np.int64]:
    """For `observe`: where each kind of register comes in a cell, or -1, and then their count."""
    order = list(plan.registers)
    names = _NAMES.format(left=plan.left, top=plan.top).split()
    return np.array([*(order.index(name) if name in order else -1 for name in names), len(order)])


@inline
def _put(row: Any, at: int, where: NDArray[np.int64], register: int, code: int) -> None:
    if where[register] >= 0:
        row[at + where[register]] = code


@inline
def observe(a: Cells, g: Grid, tick: int, where: NDArray[np.int64], row: Any) -> None:
    """Write the registers, as they are before this tick's `clock`, to the start of `row`."""
    for cell in range(g.rows * g.columns):
        r, c = divmod(cell, g.columns)
        at, line = cell * where[_PRODUCT + MAX_PIPELINE], line_at(g, tick) + 1 + r * g.pitch + r + c
        adding = tick - 1 - g.stages - r - c
        beat = a.beats[adding & g.mask]

        # Catch up from the clock whose product is now at the adder.
        top, shadow = a.live[r * g.stride + c] + 0, a.shadow[r * g.stride + c] + 0
        passing = 0
        for ago in range(g.stages, -1, -1):
            edge = tick - 1 - ago
            passing = a.tops[(edge - r & g.mask) * g.stride + c] + 0
            swap = a.beats[edge - r - c & g.mask].flags & SWAP != 0
            load = a.beats[edge - 2 * r - c & g.mask].flags & LOAD != 0
            top = passing if g.keeps_sums else shadow if swap else top
            shadow = passing if load else shadow
            term = product(a, g, cell, a.faulty[r], a.lines[line + ago] + 0, top)
            if ago > g.pipeline:
                _put(row, at, where, _ROUNDED, rescaled(a.rules[beat.rule], term))
            elif ago:
                _put(row, at, where, _PRODUCT + ago - 1, term)

        first = beat.flags & FIRST != 0
        leaves = tick + 2 * (g.columns - 1 - c) + g.rows - 1 - r
        lane = r if g.keeps_sums else 0
        for register, code in (
            (_LEFT, a.lines[line] + 0),
            (_TOP, top),
            (_PASS, passing),
            (_SHADOW, shadow),
            (_LOAD, load + 0),
            (_SWAP, swap + 0),
            (_VALID, (r < beat.rows) + 0),
            (_RULE, beat.rule),
            (_FIRST, first + 0),
            (_LAST, (beat.flags & LAST != 0) + 0),
            (_BIAS, a.pool[biases_at(g, adding) + c] * first + 0),
            (_ACC, held(a, cell, ACC, a.sums[sums_at(g, tick - 1, r) + c] + 0)),
            (_RESULT, a.pool[y_at(g, leaves) + lane] + 0),
            (_HANDOFF, a.pool[y_at(g, leaves - 1) + lane] + 0),
        ):
            _put(row, at, where, register, code)
