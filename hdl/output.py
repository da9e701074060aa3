"""The units of the output stage. Each takes one neuron a clock, with that neuron's parameters."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from macsim.arch.contents import Columns
from macsim.arch.datapath import covering
from macsim.arch.output import Unit
from macsim.fixed import Encoding, Format
from macsim.hdl.codes import shape_of
from macsim.hdl.loading import Loader
from macsim.hdl.pipeline import choose, delay, index_signal, later, register, wire
from macsim.hdl.pool import pool, pool_controls
from macsim.hdl.requantize import requantize
from macsim.hdl.rom import read_ahead, read_table
from macsim.hdl.table import look_up, position
from macsim.network import Pool, Requantize, Table, Thresholds


def neuron_signature(format: Format, layers: int) -> wiring.Signature:
    """One neuron's code on its way out. `last` marks a layer's last code in a row."""
    return wiring.Signature(
        {
            "code": Out(shape_of(format)),
            "layer": Out(range(max(layers, 2))),
            "last": Out(1),
            "valid": Out(1),
        }
    )


def _each(unit: Unit, of: Callable[[Any], Any]) -> list[Any]:
    """Something of each layer's stage. A layer that passes through borrows another's."""
    return [of(unit.used[0] if stage is None else stage) for stage in unit.stages]


def _count(reached: Sequence[Value]) -> Value:
    """How many are high, given that those come first. That needs no adder."""
    bits = []
    for bit in range(len(reached).bit_length()):
        marks = reached[(1 << bit) - 1 :: 1 << bit]
        runs = (
            start & ~Cat(marks[2 * k + 1 : 2 * k + 2]).any() for k, start in enumerate(marks[::2])
        )
        bits.append(Cat(runs).any())
    return Cat(bits)


def _thresholds(m: Module, unit: Unit, x: Value, entry: Mapping[str, Value], layer: Value) -> Value:
    # Clock 1: the operands. Clock 2: compare. Clock 3: count.
    x = register(m, x, "x")
    reached = [
        register(m, x >= later(m, level, 1, name), f"reached_{name}")
        for name, level in entry.items()
    ]
    steps = _count(reached) << choose(layer, _each(unit, lambda s: int(s.output.format.bipolar)))
    return choose(layer, _each(unit, lambda stage: stage.output.format.min)) + steps


def _table(m: Module, unit: Unit, x: Value, layer: Value) -> Value:
    # Layers with the same function share its coefficients.
    tables: list[Table] = []

    def number(stage: Table) -> int:
        shared = Table(stage.coefficients, stage.shift, stage.guard, Encoding(stage.output.format))
        tables.extend([shared] * (shared not in tables))
        return tables.index(shared)

    # Clock 1: the table's number, and the position in it.
    chosen = choose(layer, _each(unit, number))
    within = register(m, position(tables, chosen, x), "position")
    return look_up(m, tables, later(m, chosen, 1, "number"), within)


def _going_round(
    m: Module, unit: Unit, table: Columns, step: Value, i: Any, loader: Loader | None
) -> dict[str, Value]:
    """As `read_ahead`, but a layer's first entry follows its last until the layer ends."""
    sizes = [stage.inputs if stage else 0 for stage in unit.stages]
    depth = sum(sizes)
    bounds = [bound % depth for bound in itertools.accumulate(sizes, initial=0)]
    starts, ends = bounds[:-1], bounds[1:]
    primed, ahead = Signal(name=f"{table.name}_primed"), index_signal(depth, f"{table.name}_ahead")
    fetch = wire(m, step | ~primed, f"{table.name}_fetch")
    back = wire(m, primed & ~i.last & (ahead == choose(i.layer, ends)), f"{table.name}_back")
    second = choose(i.layer, [(start + 1) % depth for start in starts])
    m.d.sync += primed.eq(1)
    with m.If(fetch):
        m.d.sync += ahead.eq(Mux(back, second, Mux(ahead == depth - 1, 0, ahead + 1)))
    address = Mux(back, choose(i.layer, starts), ahead)
    address = wire(m, address, f"{table.name}_address", ahead.shape())
    return read_table(m, table, address, loader, fetch)


def _fetch(
    m: Module, unit: Unit, table: Columns, i: Any, loader: Loader | None
) -> dict[str, Value]:
    """What all lanes need to know of the neuron on `i`."""
    step = i.valid & choose(i.layer, [int(stage is not None) for stage in unit.stages])
    if unit.kind is Pool:
        return pool_controls(m, unit, step, i.layer)
    if unit.repeats and table.stored:
        return _going_round(m, unit, table, step, i, loader)
    return read_ahead(m, table, step, loader)


def _apply(
    m: Module, unit: Unit, table: Columns, entry: Mapping[str, Value], i: Any, o: Any
) -> None:
    """One lane of `unit`."""
    clocks, uses = unit.latency, [int(stage is not None) for stage in unit.stages]
    layer = delay(m, i.layer, clocks - 1, "layer")
    m.d.comb += [
        o.layer.eq(register(m, layer, f"layer_{clocks}")),
        o.last.eq(delay(m, i.last, clocks, "last")),
    ]
    if unit.kind is Pool:
        m.d.comb += [
            o.code.eq(pool(m, unit, entry, i, layer)),
            o.valid.eq(delay(m, i.valid & entry["gives"], clocks, "valid", reset=True)),
        ]
        return
    x = wire(m, i.code, "code", shape_of(unit.format))
    if unit.kind is Requantize:
        roundings = _each(unit, lambda stage: stage.rounding)
        result = requantize(m, x, unit.format, entry, table.spans, roundings, layer)
    elif unit.kind is Thresholds:
        result = _thresholds(m, unit, x, entry, layer)
    else:
        result = _table(m, unit, x, i.layer)
    if not all(uses):
        passing = covering(f for f, used in zip(unit.takes, uses, strict=True) if not used)
        bypass = delay(m, wire(m, i.code, "bypass", shape_of(passing)), clocks - 1, "bypass")
        result = Mux(choose(layer, uses), result, bypass)
    m.d.comb += [
        o.code.eq(register(m, result, "result", shape_of(unit.output))),
        o.valid.eq(delay(m, i.valid, clocks, "valid", reset=True)),
    ]


class OutputUnit(wiring.Component):
    """Applies one kind of stage to a stream of neurons, in `unit.latency` clocks.

    Neurons must come in the order that `macsim.arch.output` gives, with or without gaps, since it
    counts them to find their rows of `table` and their places in a pool. `last` must mark a layer's
    very last sum, not each visit's. A pool's `o.valid` is high only for a window's last tap.

    Ports: `i` and `o`, as in `neuron_signature`.
    """

    i: Any
    o: Any

    def __init__(self, unit: Unit, table: Columns, loader: Loader | None = None) -> None:
        self.unit, self._table, self._loader = unit, table, loader
        super().__init__(
            {
                "i": In(neuron_signature(unit.input, len(unit.stages))),
                "o": Out(neuron_signature(unit.output, len(unit.stages))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        entry = _fetch(m, self.unit, self._table, self.i, self._loader)
        _apply(m, self.unit, self._table, entry, self.i, self.o)
        return m


class OutputLanes(wiring.Component):
    """An `OutputUnit` for each of `lanes` streams, which share one memory of parameters.

    Each lane must get the same neurons as the lane before it, exactly `skew` clocks later.

    Ports: `i[lane]` and `o[lane]`, as in `neuron_signature`.
    """

    i: Any
    o: Any

    def __init__(
        self, unit: Unit, table: Columns, lanes: int, skew: int, loader: Loader | None = None
    ) -> None:
        self.unit, self.skew, self._table, self._loader = unit, skew, table, loader
        super().__init__(
            {
                "i": In(neuron_signature(unit.input, len(unit.stages))).array(lanes),
                "o": Out(neuron_signature(unit.output, len(unit.stages))).array(lanes),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        entry = _fetch(m, self.unit, self._table, self.i[0], self._loader)
        for number, (i, o) in enumerate(zip(self.i, self.o, strict=True)):
            m.submodules[f"lane{number}"] = lane = Module()
            if number:
                entry = {
                    key: later(lane, one, self.skew, f"passed_{key}") for key, one in entry.items()
                }
            _apply(lane, self.unit, self._table, entry, i, o)
        return m
