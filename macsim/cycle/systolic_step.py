"""A systolic array's clock, for a Numba loop that drives its ports.

    cells, g = power_up(arch, datapath, steps, defects)     # in Python
    a = unchecked(cells)                                    # in the kernel, once
    # On each clock that is not frozen, with `tick` counting those from 0:
    if y_valid(a, g, tick):
        ... a.pool[y_at(g, tick) + k] is y[k]
    clock(a, g, tick, Beat(rows, columns, flags, rule, ...), left, top, bias)

`left`, `top` and `bias` are any flat arrays or pointers, of which only what is taken is read.
"""

from typing import Any, NamedTuple

from macsim.cycle.lanes import GROUP, clear, multiply_add
from macsim.cycle.systolic_state import FIRST, LAST, LOAD, NEVER, SWAP, Cells, Grid
from macsim.cycle.systolic_sums import line_at, multiply_and_add, sums_at
from macsim.kernels.jit import inline


class Beat(NamedTuple):
    """The input ports on one clock, as `macsim.arch.systolic` describes them."""

    rows: int
    columns: int
    flags: int  #: FIRST, LAST, LOAD and SWAP
    rule: int
    left_at: int  #: port r is `left[left_at + r]`
    top_at: int  #: port c is `top[top_at + c]`
    bias_at: int  #: port c is `bias[bias_at + c * bias_step]`, for every column
    bias_step: int


@inline
def y_at(g: Grid, tick: int) -> int:
    """Where in the pool `y` is, before this tick's `clock`."""
    return g.y_at + (tick & g.mask) * g.y_stride


@inline
def biases_at(g: Grid, tick: int) -> int:
    return g.biases_at + (tick & g.mask) * g.stride


@inline
def y_valid(a: Cells, g: Grid, tick: int) -> bool:
    beat = a.beats[tick - g.latency & g.mask]
    if g.keeps_sums:
        return bool(tick - g.latency - beat.closed < g.burst)
    return bool(beat.flags & LAST)


@inline
def _copy(target: Any, at: int, source: Any, source_at: int, count: int) -> None:
    """Copy `count` codes, and the rest of their last group."""
    for k in range(0, count, GROUP):
        multiply_add(target, at + k, None, 0, source, source_at + k, 1)


@inline
def _route(g: Grid, rows: Any, tick: int, row: int, run: int) -> int:
    """Note a beat's row of the pool, and return the length of its run of partial sums."""
    follows = row == rows[tick - 1 & g.mask] + g.stride
    rows[tick & g.mask] = row
    return 0 if row < g.partial_at else run * follows + 1


@inline
def _column(g: Grid, row: int, c: int) -> int:
    """Where column `c` of a row of the pool is. Partial sums are stored as skewed as they come."""
    return row + c + (c * g.stride if row >= g.partial_at else 0)


@inline
def _take(a: Cells, g: Grid, tick: int, beat: Beat, left: Any, top: Any, bias: Any) -> None:
    """Put the ports' codes into the delay lines."""
    flags = beat.flags if beat.rows else beat.flags & LOAD
    now, before = a.beats[tick & g.mask], a.beats[tick - 1 & g.mask]
    now.rows, now.columns, now.flags, now.rule = beat.rows, beat.columns, flags, beat.rule
    now.opened = tick if flags & (FIRST if g.keeps_sums else SWAP) else before.opened
    now.closed = tick if flags & (LAST if g.keeps_sums else LOAD) else before.closed

    line = line_at(g, tick)
    for r in range(beat.rows):
        a.lines[line + r * g.pitch] = left[beat.left_at + r]
    for r in range(beat.rows, g.rows):
        a.lines[line + r * g.pitch] = 0
    if line == 0:
        for r in range(g.rows):
            _copy(a.lines, r * g.pitch + g.slide, a.lines, r * g.pitch, r + g.stride + g.stages + 1)

    for c in range(0, g.stride, GROUP):
        clear(a.tops, (tick + g.columns & g.mask) * g.stride + c)
    for c in range(beat.columns):
        a.tops[(tick + c & g.mask) * g.stride + c] = top[beat.top_at + c]

    biases = biases_at(g, tick)
    if flags & FIRST:
        for c in range(g.columns):
            a.pool[biases + c] = bias[beat.bias_at + c * beat.bias_step]
    if not g.keeps_sums:
        step = 0 if flags & SWAP else before.next_step
        now.next_step = step + (beat.rows > 0)
        kept, partial = beat.rows > 0 and step < g.steps, g.partial_at + step * g.stride
        source = biases if flags & FIRST else partial if kept else 0
        target = y_at(g, tick + g.latency) if flags & LAST else partial if kept else g.stride
        now.reads = _route(g, a.sources, tick, source, before.reads)
        now.writes = _route(g, a.targets, tick, target, before.writes)


# A flag crosses the array as a diagonal wave, `age` cells from the top left corner.


@inline
def _start_sums(a: Cells, g: Grid, beat: int) -> None:
    wave = a.beats[beat & g.mask].opened
    while beat - wave < g.rows + g.columns - 1:
        age, biases = beat - wave, biases_at(g, wave)
        for r in range(max(0, age - g.columns + 1), min(a.beats[wave & g.mask].rows, age + 1)):
            a.sums[r * g.stride + age - r] = a.pool[biases + age - r]
        wave = a.beats[wave - 1 & g.mask].opened


@inline
def _finish_sums(a: Cells, g: Grid, beat: int) -> None:
    wave = a.beats[beat & g.mask].closed
    while beat - wave < g.rows + g.columns - 1:
        age = beat - wave
        leaves = wave + g.latency + g.columns - 1 - age
        for r in range(max(0, age - g.columns + 1), min(a.beats[wave & g.mask].rows, age + 1)):
            a.pool[y_at(g, leaves + r) + r] = a.sums[r * g.stride + age - r]
        wave = a.beats[wave - 1 & g.mask].closed


@inline
def _swap_and_load(a: Cells, g: Grid, beat: int) -> None:
    wave = a.beats[beat & g.mask].opened
    while beat - wave < g.rows + g.columns - 1:
        age = beat - wave
        for r in range(max(0, age - g.columns + 1), min(g.rows, age + 1)):
            a.live[r * g.stride + age - r] = a.shadow[r * g.stride + age - r]
        wave = a.beats[wave - 1 & g.mask].opened
    # LOAD goes down at half speed.
    wave = a.beats[beat & g.mask].closed
    while beat - wave < 2 * g.rows + g.columns - 2:
        age = beat - wave
        for r in range(max(0, age - g.columns + 2 >> 1), min(g.rows, (age >> 1) + 1)):
            c = age - 2 * r
            a.shadow[r * g.stride + c] = a.tops[(beat - r & g.mask) * g.stride + c]
        wave = a.beats[wave - 1 & g.mask].closed


@inline
def _enter_sums(a: Cells, g: Grid, beat: int, at: int) -> None:
    if a.beats[beat & g.mask].reads >= g.columns:
        _copy(a.sums, at, a.pool, a.sources[beat & g.mask], g.columns)
    else:
        for c in range(g.columns):
            a.sums[at + c] = a.pool[_column(g, a.sources[beat - c & g.mask], c)]


@inline
def _leave_sums(a: Cells, g: Grid, beat: int, at: int) -> None:
    if a.beats[beat & g.mask].writes >= g.columns:
        _copy(a.pool, a.targets[beat & g.mask], a.sums, at, g.columns)
    else:
        for c in range(g.columns):
            a.pool[_column(g, a.targets[beat - c & g.mask], c)] = a.sums[at + c]


@inline
def clock(a: Cells, g: Grid, tick: int, beat: Beat, left: Any, top: Any, bias: Any) -> None:
    """The edge that ends this tick."""
    adding = tick - 1 - g.stages  # The beat that has reached the top left cell's adder.
    if g.keeps_sums:
        _start_sums(a, g, adding)
    else:
        _swap_and_load(a, g, adding)
        _enter_sums(a, g, adding, sums_at(g, tick, 0))
    multiply_and_add(a, g, tick)
    if g.keeps_sums:
        _finish_sums(a, g, adding)
        for r in range(0, g.y_stride, GROUP):
            clear(a.pool, y_at(g, tick - 1) + r)
    else:
        _leave_sums(a, g, adding - g.rows + 1, sums_at(g, tick, g.rows - 1))
    _take(a, g, tick, beat, left, top, bias)


@inline
def reset(a: Cells, g: Grid) -> None:
    """Forget every beat in flight, as `rst` does. From here only the ports match the hardware."""
    for slot in range(g.mask + 1):
        beat = a.beats[slot]
        beat.rows = beat.flags = beat.next_step = beat.reads = beat.writes = 0
        beat.opened = beat.closed = NEVER
        a.sources[slot], a.targets[slot] = 0, g.stride
