"""One clock of a systolic array's multipliers and adders."""

from typing import Any

from macsim.cycle.lanes import GROUP, add_products
from macsim.cycle.output import rounded
from macsim.cycle.systolic_state import ACC, ALIKE, EXACT, PRODUCT, Cells, Grid, W, X
from macsim.kernels.jit import inline


@inline
def line_at(g: Grid, tick: int) -> int:
    """Where each row of `lines` takes its code on this tick."""
    return ~tick & g.slide - 1


@inline
def sums_at(g: Grid, tick: int, r: int) -> int:
    """Where row `r`'s accumulators are after this tick."""
    return (r if g.keeps_sums else tick - r & g.sums_mask) * g.stride


@inline
def held(a: Cells, cell: int, register: int, code: int) -> int:
    """What one of a cell's registers reads once `code` is written to it."""
    at, low = 8 * cell + 2 * register, a.spans[2 * register]
    return int(low + ((code & ~a.stuck[at] | a.stuck[at + 1]) - low & a.spans[2 * register + 1]))


@inline
def product(a: Cells, g: Grid, cell: int, left: int, top: int) -> int:
    """What a cell's multiplier gives, with its defects."""
    x, w = (top, left) if g.swapped else (left, top)
    x, w = held(a, cell, X, x), held(a, cell, W, w)
    if g.table_width:
        at = (x - a.spans[2 * X]) * g.table_width + w - a.spans[2 * W]
        return held(a, cell, PRODUCT, a.table[at])
    return held(a, cell, PRODUCT, x * w)


@inline
def rescaled(rule: Any, code: int) -> int:
    return rounded(code << rule.up, rule.down, rule.positive, rule.negative, rule.odd)


@inline
def _limited(rule: Any, total: int) -> int:
    if rule.wraps:
        return int(rule.low + (total - rule.low & rule.high - rule.low))
    return int(min(max(total, rule.low), rule.high))


@inline
def multiply_and_add(a: Cells, g: Grid, tick: int) -> None:
    """Every cell adds the product that has reached its adder. An idle cell's `left` is 0."""
    beat, line = tick - 1 - g.stages, line_at(g, tick) + 1 + g.stages
    tops = a.tops if g.keeps_sums else a.live
    # From the bottom row up, which gives the top row's newest codes time to reach the cache.
    for r in range(g.rows - 1, -1, -1):
        at, left = sums_at(g, tick, r), line + r * (g.pitch + 1)
        top = (beat - r & g.mask if g.keeps_sums else r) * g.stride
        if g.mode == EXACT:
            for c in range(0, g.stride, GROUP):
                add_products(a.sums, at + c, a.lines, left + c, tops, top + c)
        elif g.mode == ALIKE:
            rule = a.rules[0]
            for c in range(g.columns):
                term = rescaled(rule, a.lines[left + c] * tops[top + c])
                a.sums[at + c] = _limited(rule, a.sums[at + c] + term)
        else:
            for c in range(g.columns):
                cell, total = r * g.columns + c, a.sums[at + c] + 0
                ports = a.beats[beat - r - c & g.mask]
                if r < ports.rows:
                    rule = a.rules[ports.rule]
                    term = product(a, g, cell, a.lines[left + c] + 0, tops[top + c] + 0)
                    total = _limited(rule, total + rescaled(rule, term))
                a.sums[at + c] = held(a, cell, ACC, total)
