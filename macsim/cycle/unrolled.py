"""Runs rows through the cycle-level model of an unrolled pipeline."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.arch import UnrolledSchedule
from macsim.arch.datapath import covering
from macsim.cycle.trace import Trace, clocks_to_trace
from macsim.cycle.traffic import M_READY, M_VALID, RESET, S_READY, S_VALID, Traffic
from macsim.cycle.unrolled_machine import BLOCK, Machine
from macsim.cycle.unrolled_step import RECEIVED, RESETS, handshake
from macsim.cycle.vector import Run
from macsim.fixed import Format
from macsim.fixed.arrays import Codes
from macsim.network.interface import as_rows

_SLICE_CLOCKS = 1 << 16
_PINS = {
    "rst": RESET,
    "s_axis_tvalid": S_VALID,
    "s_axis_tready": S_READY,
    "m_axis_tvalid": M_VALID,
    "m_axis_tready": M_READY,
}


def _handshakes(stages: int, rows: int, traffic: Traffic) -> tuple[NDArray[np.uint8], Codes, Codes]:
    """Each clock's pins and the row at its input, and the move on which each row came out."""
    state, filled = np.zeros(RESETS + 1, np.int64), np.zeros(stages, np.int64)
    resets, taken = np.array([*sorted(set(traffic.resets)), -1]), np.empty(rows, np.int64)
    pins, fed = [np.empty(0, np.uint8)], [np.empty(0, np.int64)]
    while state[RECEIVED] < rows:
        some = np.empty(_SLICE_CLOCKS, np.uint8), np.empty(_SLICE_CLOCKS, np.int64)
        clocks = handshake(state, filled, traffic.pattern, resets, taken, *some)
        pins.append(some[0][:clocks])
        fed.append(some[1][:clocks])
    return np.concatenate(pins), np.concatenate(fed), taken


def _codes(port: Codes, format: Format) -> Codes:
    return 2 * port - 1 if format.bipolar else port


def _trace(
    schedule: UnrolledSchedule, clocks: range, pins: Codes, x: Codes, y: Codes, held: NDArray[Any]
) -> Trace:
    network, flag = schedule.network, Format(1, signed=False)
    signals = {name: (flag, np.sign(pins & bit).astype(np.int64)) for name, bit in _PINS.items()}
    for name, codes, end in (("x", x, network.input), ("y", y, network.output)):
        format = covering([end.format])
        signals |= {f"{name}{k}": (format, code) for k, code in enumerate(codes.astype(np.int64).T)}
    columns = iter(held.T)
    for index, node in enumerate(schedule.circuit.nodes):
        for stage in range(schedule.cuts.first[index], schedule.cuts.last[index]):
            name, column = f"{type(node).__name__.lower()}{index}_stage{stage + 1}", next(columns)
            if node.width < 64:
                signals[name] = Format(node.width, signed=node.signed), column.astype(np.int64)
    return Trace(clocks, signals)


def run_unrolled(
    schedule: UnrolledSchedule,
    codes: ArrayLike,
    traffic: Traffic | None = None,
    *,
    pins: bool = False,
    trace: range | None = None,
    progress: Callable[[float], None] | None = None,
) -> Run:
    """As `run_engine`. Between offers the input port shows the next row, or else the last."""
    network, window = schedule.network, trace or range(0)
    rows = as_rows(network.input.format.check(codes, "x"), network.inputs)
    seen, fed, taken = _handshakes(schedule.stages, len(rows), traffic or Traffic())
    machine = Machine(schedule)
    if trace is not None:
        signals = len(machine.registers) + network.inputs + network.outputs
        window = window[: clocks_to_trace(trace, len(seen), signals)]
    # Data registers change only on the clocks on which the pipeline moves.
    moves = np.flatnonzero(seen & S_READY)
    next_move = np.searchsorted(moves, np.arange(window.start, window.start + len(window)))

    outputs: Codes = np.empty((len(moves), network.outputs), np.int64)
    held = np.zeros((len(window), len(machine.registers)), machine.registers.dtype)
    for start in range(0, len(moves), BLOCK):
        block = rows[fed[moves[start : start + BLOCK]]]
        traced = slice(*np.searchsorted(next_move, (start, start + BLOCK)))
        watch = traced.stop > traced.start
        port = np.maximum(block, 0) if network.input.format.bipolar else block
        outputs[start : start + BLOCK], registers = machine.move(port, watch)
        if watch:
            held[traced] = registers[next_move[traced] - start]
        if progress:
            progress((start + len(block)) / len(moves))

    outputs = _codes(outputs, network.output.format)
    latency = int(moves[taken[0]]) + 1 if len(rows) else schedule.latency
    clocks = slice(window.start, window.start + len(window))
    return Run(
        outputs[taken].astype(np.int64, copy=False),
        schedule.timing_of(len(rows), len(seen) - len(rows), latency),
        seen if pins else seen[:0],
        None
        if trace is None
        else _trace(schedule, window, seen[clocks], rows[fed[clocks]], outputs[next_move], held),
    )
