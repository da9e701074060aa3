"""One clock of a systolic array's multipliers and adders."""

from typing import Any

from macsim.cycle.lanes import GROUP, add_by_rule, add_products
from macsim.cycle.output import rounded
from macsim.cycle.systolic_state import ACC, APART, EXACT, PRODUCT, Cells, Grid, W, X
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
def product(a: Cells, g: Grid, cell: int, faulty: int, left: int, top: int) -> int:
    """What a cell's multiplier gives. Unless it is `faulty`, none of its bits is stuck."""
    x, w = (top, left) if g.swapped else (left, top)
    if faulty:
        x, w = held(a, cell, X, x), held(a, cell, W, w)
    code = x * w
    if g.table_width:
        code = a.table[(x - a.spans[2 * X]) * g.table_width + w - a.spans[2 * W]]
    return held(a, cell, PRODUCT, code) if faulty else code


@inline
def rescaled(rule: Any, code: int) -> int:
    return rounded(code << rule.up, rule.down, rule.positive, rule.negative, rule.odd)


@inline
def _limited(rule: Any, total: int) -> int:
    if rule.wraps:
        return int(rule.low + (total - rule.low & rule.high - rule.low))
    return int(min(max(total, rule.low), rule.high))


@inline
def _add_apart(a: Cells, g: Grid, beat: int, r: int, starts: tuple[int, int, int]) -> None:
    """A row in which each cell has its own rule and its own defects."""
    (at, left, top), tops = starts, a.tops if g.keeps_sums else a.live
    faulty, low, mask = a.faulty[r], a.spans[2 * ACC], a.spans[2 * ACC + 1]
    for c in range(g.columns):
        cell, total, ports = r * g.columns + c, a.sums[at + c] + 0, a.beats[beat - r - c & g.mask]
        if r < ports.rows:
            rule = a.rules[ports.rule]
            term = product(a, g, cell, faulty, a.lines[left + c] + 0, tops[top + c] + 0)
            total = _limited(rule, total + rescaled(rule, term))
        a.sums[at + c] = held(a, cell, ACC, total) if faulty else low + (total - low & mask)


@inline
def multiply_and_add(a: Cells, g: Grid, tick: int) -> None:
    """Every cell adds the product that has reached its adder. An idle cell's `left` is 0."""
    beat, line = tick - 1 - g.stages, line_at(g, tick) + 1 + g.stages
    # From the bottom row up, which gives the top row's newest codes time to reach the cache.
    upward, slant = range(g.rows - 1, -1, -1), g.pitch + 1
    if g.mode == EXACT and g.keeps_sums:
        for c in range(0, g.stride, GROUP):
            for r in upward:
                top = (beat - r & g.mask) * g.stride + c
                add_products(a.sums, r * g.stride + c, a.lines, line + r * slant + c, a.tops, top)
    elif g.mode == EXACT:
        for c in range(0, g.stride, GROUP):
            for r in upward:
                at = sums_at(g, tick, r) + c
                add_products(a.sums, at, a.lines, line + r * slant + c, a.live, r * g.stride + c)
    else:
        one, tops = a.rules[0], a.tops if g.keeps_sums else a.live
        rule = one.up, one.down, one.positive, one.negative, one.odd, one.wraps, one.low, one.high
        for r in upward:
            at, left = sums_at(g, tick, r), line + r * slant
            top = (beat - r & g.mask if g.keeps_sums else r) * g.stride
            if g.mode == APART or a.faulty[r]:
                _add_apart(a, g, beat, r, (at, left, top))
            else:
                for c in range(0, g.stride, GROUP):
                    add_by_rule(a.sums, at + c, a.lines, left + c, tops, top + c, rule)
