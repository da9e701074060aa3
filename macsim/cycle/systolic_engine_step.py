"""The systolic engine's clock: its handshakes, and the batches that they start and end.

An array whose last operand has left holds still, so its clocks are skipped until the next.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.cycle.output import LAST, put_out
from macsim.cycle.systolic_engine_lanes import collect, feed, read, sequence, write
from macsim.cycle.systolic_engine_state import TRACED, Machine, Sizes
from macsim.cycle.systolic_state import Cells, Grid
from macsim.cycle.systolic_step import reset, y_valid
from macsim.cycle.systolic_trace import observe
from macsim.cycle.traffic import M_READY, M_VALID, RESET, S_READY, S_VALID
from macsim.cycle.unboxed import private, restore, unchecked
from macsim.cycle.vector_step import Bench
from macsim.kernels.jit import inline, kernel

_CONTROL = len(TRACED)


@inline
def _take(m: Machine, s: Sizes, r: Any, code: int) -> None:
    """An input beat goes to its lane's bank."""
    m.banks[(r.write_half * s.inputs + r.element) * s.lanes + r.write_lane] = code
    r.element += 1
    if r.element == s.inputs:
        r.element, r.write_lane = 0, r.write_lane + 1
        r.held, r.waiting = r.held + 1, r.waiting + 1
        if r.write_lane == s.lanes:
            r.write_lane, r.write_half = 0, 1 - r.write_half


@inline
def _start(m: Machine, s: Sizes, r: Any) -> None:
    rows = min(r.waiting, s.lanes - r.first_lane)
    if s.recording:
        batch = m.batches[r.batches]
        batch.row, batch.lane, batch.rows = r.rows_started, r.first_lane, rows
        r.batches += 1
    r.running, r.half, r.used_from, r.used_to = 1, r.input_half, r.first_lane, r.first_lane + rows
    m.last_lanes[r.newest] = r.used_to - 1
    r.newest, r.taken, r.first_lane = 1 - r.newest, r.taken + 1, r.used_to
    r.waiting, r.rows_started = r.waiting - rows, r.rows_started + rows
    if r.first_lane == s.lanes:
        r.first_lane, r.input_half = 0, 1 - r.input_half


@inline
def _send(m: Machine, s: Sizes, r: Any) -> None:
    """Read one result, if any waits, towards the output."""
    m.outputs[2 * (r.flowed & s.outputs_mask)] = 0
    r.flowed += 1
    if r.pause:
        r.pause -= 1
    elif r.finished:
        address = s.results_at + r.read_half * s.results + r.result
        row_ends = r.result == s.results - 1
        code = m.banks[address * s.lanes + r.read_lane]
        put_out(m, s, r, r.flowed, code, row_ends)
        r.result += 1
        if row_ends:
            if r.read_lane == m.last_lanes[r.read_half]:
                r.read_half, r.taken, r.finished = 1 - r.read_half, r.taken - 1, r.finished - 1
            r.result, r.pause = 0, s.pause
            r.read_lane = 0 if r.read_lane == s.lanes - 1 else r.read_lane + 1


@inline
def _record(m: Machine, s: Sizes, r: Any, bench: Bench, seen: tuple[int, ...]) -> None:
    pins, issue, summed, code, last = seen
    bench.pins[r.clock & s.pins_mask] = pins
    if 0 <= r.clock - s.trace_start < len(bench.trace):
        values = (pins, r.running, issue, r.layer, r.passes, r.fold, r.beat, summed, code, last)
        for column, value in enumerate(values):
            bench.trace[r.clock - s.trace_start, column] = value
    if summed:
        m.batches[r.collecting].given += 1
        r.collecting += m.batches[r.collecting].given == s.sums


@kernel
def step(cells: Cells, g: Grid, machine: Machine, s: Sizes, whole: Bench, until: int) -> None:
    """Run to the clock `until`, or to the last row's last output. The caller applies a reset."""
    a, m, bench = unchecked(cells), unchecked(machine), unchecked(whole)
    r, beats = private(m.registers[0]), s.rows * s.inputs
    resetting = bench.resets[r.resets]
    while r.clock < until and r.rows_received < s.rows:
        # What the ports show during this clock.
        wish = bench.pattern[r.clock & s.pattern_mask]
        offer = r.sent < beats and (r.offering or wish & S_VALID) != 0
        room, advance, due = r.held != 2 * s.lanes, r.skid_tag == 0, 2 * (r.flowed & s.outputs_mask)
        out, code = (m.outputs[due], m.outputs[due + 1]) if advance else (r.skid_tag, r.skid_code)
        issue = r.running != 0 and r.beat < m.plans[r.layer].steps
        awake = r.clock < r.awake_until
        summed = awake and y_valid(a, g, r.tick)
        full = r.first_lane + r.waiting >= s.lanes
        offered = r.waiting != 0 and (full or not offer) and r.taken != 2

        over = r.rows_started == s.rows and not r.running
        bench.counts[2 * (s.layers - 1 if over else r.layer) + issue] += 1
        if s.recording:
            pins = S_VALID * offer + (wish & M_READY) + RESET * (r.clock == resetting)
            pins += S_READY * room + M_VALID * (out != 0)
            seen = (pins, int(issue), int(summed), code * (out != 0), int(out & LAST != 0))
            _record(m, s, r, bench, seen)

        # The edge. Each part reads its neighbours before they are updated.
        if advance:
            _send(m, s, r)
        if summed:
            collect(a, g, m, s, r)
        if awake:
            feed(a, g, m, s, r)
        sequence(m, s, g, r)
        if r.clock < r.reads_until:
            read(m, s, g, r)
        if r.clock < r.writes_until:
            r.finished += write(m, s, r)
        if r.clock == r.release_at:
            r.held, r.release_rows = r.held - r.release_rows, 0
        if offered and not r.running:
            _start(m, s, r)
        r.offering = offer and not room
        if offer and room:
            _take(m, s, r, bench.inputs[r.sent])
            r.sent += 1
        if out and wish & M_READY:
            bench.outputs[r.received] = code
            r.received += 1
            r.skid_tag = 0
            if out & LAST:
                bench.finished[r.rows_received] = r.clock
                r.rows_received += 1
        elif out:
            r.skid_tag, r.skid_code = out, code
        r.clock += 1
    restore(m.registers[0], r)


@kernel
def reset_array(cells: Cells, g: Grid) -> None:
    reset(unchecked(cells), g)


@kernel
def step_and_observe(
    cells: Cells, g: Grid, m: Machine, s: Sizes, bench: Bench, where: NDArray[np.int64], until: int
) -> None:
    """`step`, within the trace, to which it adds every cell's registers."""
    r = m.registers[0]
    while r.clock < until and r.rows_received < s.rows:
        observe(unchecked(cells), g, r.tick, where, bench.trace[r.clock - s.trace_start, _CONTROL:])
        step(cells, g, m, s, bench, r.clock + 1)
