"""The units of the output stage. Each takes one neuron a clock, with that neuron's parameters."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from amaranth.hdl import Module, Mux, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from macsim.arch.datapath import covering
from macsim.arch.output import Unit
from macsim.fixed import Encoding, Format
from macsim.hdl.codes import clamp, rounding_term, shape_of
from macsim.hdl.pipeline import choose, counter, delay, later, register, wire
from macsim.hdl.rom import read_table
from macsim.hdl.table import look_up
from macsim.network import ChannelStage, Requantize, Table, Thresholds

#: Gives the entries of a named table of parameters, for the neuron that came one clock before.
Fetch: TypeAlias = Callable[[str, Mapping[str, Sequence[int]]], dict[str, Value]]


def neuron_signature(format: Format, layers: int) -> wiring.Signature:
    """One neuron's code on its way out. `last` marks a layer's last neuron."""
    return wiring.Signature(
        {
            "code": Out(shape_of(format)),
            "layer": Out(range(max(layers, 2))),
            "last": Out(1),
            "valid": Out(1),
        }
    )


def _requantize(
    m: Module, stages: Sequence[Requantize], format: Format, x: Value, fetch: Fetch
) -> Value:
    def column(of: Callable[[Requantize], Any]) -> list[int]:
        return np.concatenate([of(stage) for stage in stages]).tolist()  # type: ignore[no-any-return]

    shifts = column(lambda stage: stage.shift)
    roundings = [stage.rounding for stage in stages for _ in range(stage.inputs)]
    modes = sorted(set(zip(shifts, roundings, strict=True)))
    columns = {
        "slope": column(lambda stage: stage.multiplier),
        "mode": [modes.index(mode) for mode in zip(shifts, roundings, strict=True)],
        "zero_point": column(lambda stage: stage.output.zero_point),
        "low": column(lambda stage: stage.low),
        "high": column(lambda stage: stage.high),
    }
    if (negative := column(lambda stage: stage.negative_multiplier)) != columns["slope"]:
        columns["negative_slope"] = negative

    # Clock 1: fetch the parameters.
    entry = fetch("parameters", columns)
    slope = entry["slope"]
    if "negative_slope" in entry:
        slope = Mux(x < 0, entry["negative_slope"], slope)
    # Clock 2: multiply.
    product = register(m, x * slope, "product")
    mode = later(m, entry["mode"], 1, "mode")
    # Clock 3: add what rounds it.
    term = choose(mode, [rounding_term(product, shift, rounding) for shift, rounding in modes])
    nudged = register(m, product + term, "nudged")
    least = modes[0][0]
    further = later(m, choose(mode, [shift - least for shift, _ in modes]), 1, "shift")
    # Clock 4: shift, and add the zero point.
    zero_point = later(m, entry["zero_point"], 2, "zero_point")
    scaled = register(m, (nudged.shift_right(least) >> further) + zero_point, "scaled")
    # Clock 5: clamp.
    return clamp(scaled, later(m, entry["low"], 3, "low"), later(m, entry["high"], 3, "high"))


def _thresholds(
    m: Module, stages: Sequence[Thresholds], format: Format, x: Value, fetch: Fetch
) -> Value:
    count, never = max(stage.thresholds.shape[1] for stage in stages), format.max + 1
    rows = [
        [min(max(level, format.min), never) for level in row] + [never] * (count - len(row))
        for stage in stages
        for row in stage.thresholds.tolist()
    ]
    outputs = [stage.output.format for stage in stages for _ in range(stage.inputs)]
    columns = {f"level{k}": [row[k] for row in rows] for k in range(count)}
    columns["lowest"] = [output.min for output in outputs]
    columns["bipolar"] = [int(output.bipolar) for output in outputs]

    # Clock 1: fetch the thresholds.
    entry = fetch("thresholds", columns)
    # Clock 2: compare.
    reached = [register(m, x >= entry[f"level{k}"], f"reached{k}") for k in range(count)]
    # Clock 3: count.
    while len(reached) > 1:
        reached = [sum(reached[k + 1 : k + 2], reached[k]) for k in range(0, len(reached), 2)]
    steps = reached[0] << later(m, entry["bipolar"], 1, "bipolar")
    return later(m, entry["lowest"], 1, "lowest") + steps


def _table(m: Module, stages: Sequence[Table], format: Format, x: Value, fetch: Fetch) -> Value:
    # Layers with the same function share its coefficients.
    tables: list[Table] = []
    numbers = []
    for stage in stages:
        shared = Table(stage.coefficients, stage.shift, stage.guard, Encoding(stage.output.format))
        tables += [shared] * (shared not in tables)
        numbers += [tables.index(shared)] * stage.inputs
    # Clock 1: fetch the table's number.
    return look_up(m, tables, fetch("tables", {"number": numbers})["number"], x)


#: Each takes the code as it is after clock 1, and returns the value for the unit's last register.
_LOGIC: dict[type[ChannelStage], Callable[[Module, Any, Format, Value, Fetch], Value]] = {
    Requantize: _requantize,
    Thresholds: _thresholds,
    Table: _table,
}


def _apply(
    m: Module, unit: Unit, i: Any, o: Any, ahead: dict[str, Value] | None = None, skew: int = 0
) -> dict[str, Value]:
    """One lane of `unit`. Returns its parameters, the `ahead` of a lane `skew` clocks behind."""
    clocks = unit.latency
    uses = [int(stage is not None) for stage in unit.stages]
    stages = [stage for stage in unit.stages if stage is not None]
    format = covering(taken for taken, used in zip(unit.takes, uses, strict=True) if used)
    entries: dict[str, Value] = {}

    def fetch(name: str, columns: Mapping[str, Sequence[int]]) -> dict[str, Value]:
        if ahead is None:
            neurons = sum(stage.inputs for stage in stages)
            address = counter(m, neurons, i.valid & choose(i.layer, uses), "neuron")
            entries.update(read_table(m, name, address, columns))
        else:
            entries.update({key: later(m, ahead[key], skew, f"passed_{key}") for key in columns})
        return entries

    code = register(m, i.code, "code_1")
    result = _LOGIC[unit.kind](m, stages, format, wire(m, code, "x", shape_of(format)), fetch)
    layer = delay(m, i.layer, clocks - 1, "layer")
    if not all(uses):
        result = Mux(choose(layer, uses), result, delay(m, code, clocks - 2, "bypass"))
    m.d.comb += [
        o.code.eq(register(m, result, "result", shape_of(unit.output))),
        o.layer.eq(register(m, layer, f"layer_{clocks}")),
        o.last.eq(delay(m, i.last, clocks, "last")),
        o.valid.eq(delay(m, i.valid, clocks, "valid", reset=True)),
    ]
    return entries


class OutputUnit(wiring.Component):
    """Applies one kind of stage to a stream of neurons, in `unit.latency` clocks.

    Neurons must come in the network's order, since the unit counts them to find their parameters.

    Ports: `i` and `o`, as in `neuron_signature`.
    """

    i: Any
    o: Any

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        super().__init__(
            {
                "i": In(neuron_signature(unit.input, len(unit.stages))),
                "o": Out(neuron_signature(unit.output, len(unit.stages))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        _apply(m, self.unit, self.i, self.o)
        return m


class OutputLanes(wiring.Component):
    """An `OutputUnit` for each of `lanes` streams, which share one memory of parameters.

    Each lane must get the same neurons as the lane before it, exactly `skew` clocks later.

    Ports: `i[lane]` and `o[lane]`, as in `neuron_signature`.
    """

    i: Any
    o: Any

    def __init__(self, unit: Unit, lanes: int, skew: int) -> None:
        self.unit, self.skew = unit, skew
        super().__init__(
            {
                "i": In(neuron_signature(unit.input, len(unit.stages))).array(lanes),
                "o": Out(neuron_signature(unit.output, len(unit.stages))).array(lanes),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, ahead = Module(), None
        for number, (i, o) in enumerate(zip(self.i, self.o, strict=True)):
            m.submodules[f"lane{number}"] = lane = Module()
            ahead = _apply(lane, self.unit, i, o, ahead, self.skew)
        return m
