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

from macsim.cycle.lanes import GROUP, clear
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
            for at in range(r * g.pitch, r * g.pitch + g.rows + g.stride + g.stages + 1):
                a.lines[at + g.slide] = a.lines[at]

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
        a.sources[tick & g.mask] = biases if flags & FIRST else partial if kept else 0
        finished = y_at(g, tick + g.latency)
        a.targets[tick & g.mask] = finished if flags & LAST else partial if kept else g.stride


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
def clock(a: Cells, g: Grid, tick: int, beat: Beat, left: Any, top: Any, bias: Any) -> None:
    """The edge that ends this tick."""
    adding = tick - 1 - g.stages  # The beat that has reached the top left cell's adder.
    if g.keeps_sums:
        _start_sums(a, g, adding)
    else:
        _swap_and_load(a, g, adding)
        at = sums_at(g, tick, 0)
        for c in range(g.columns):
            a.sums[at + c] = a.pool[a.sources[adding - c & g.mask] + c]
    multiply_and_add(a, g, tick)
    if g.keeps_sums:
        _finish_sums(a, g, adding)
        for r in range(0, g.y_stride, GROUP):
            clear(a.pool, y_at(g, tick - 1) + r)
    else:
        at, bottom = sums_at(g, tick, g.rows - 1), adding - g.rows + 1
        for c in range(g.columns):
            a.pool[a.targets[bottom - c & g.mask] + c] = a.sums[at + c]
    _take(a, g, tick, beat, left, top, bias)


@inline
def reset(a: Cells, g: Grid) -> None:
    """Forget every beat in flight, as `rst` does. From here only the ports match the hardware."""
    for slot in range(g.mask + 1):
        beat = a.beats[slot]
        beat.rows = beat.flags = beat.next_step = 0
        beat.opened = beat.closed = NEVER
        a.sources[slot], a.targets[slot] = 0, g.stride
