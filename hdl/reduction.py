"""Argmax, softmax and transpose on a stream of codes, with no handshake: their timing is fixed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, unsigned
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from macsim.arch.contents import Columns
from macsim.arch.output import reduction_latency, table_latency
from macsim.fixed import Format
from macsim.hdl.codes import shape_of
from macsim.hdl.loading import Loader
from macsim.hdl.memories import ram
from macsim.hdl.pipeline import (
    counter,
    counter_to_last,
    delay,
    index_signal,
    later,
    named,
    register,
    wire,
)
from macsim.hdl.rom import read_ahead
from macsim.hdl.table import look_up
from macsim.network import Argmax, Reduction, Softmax, Transpose


class _Flow(NamedTuple):
    code: Value
    valid: Value
    last: Value  #: only ever high with `valid`

    def through(self, m: Module, code: Value, clocks: int, name: str) -> "_Flow":
        """`code`, which is `clocks` behind this flow."""
        flags = (
            delay(m, flag, clocks, f"{name}_{kind}", reset=True)
            for flag, kind in ((self.valid, "valid"), (self.last, "last"))
        )
        return _Flow(code, *flags)


def _held(m: Module, value: Value, when: Value, name: str) -> Signal:
    """`value` as it was on the last clock on which `when` was high."""
    signal = Signal(value.shape(), name=name, reset_less=True)
    with m.If(when):
        m.d.sync += signal.eq(value)
    return signal


def _largest(m: Module, flow: _Flow, position: Value) -> tuple[Value, Value]:
    """A row's first largest code and its position, from the clock after its last code."""
    best = Signal(flow.code.shape(), name="best", reset_less=True)
    where = Signal.like(position, name="best_position", reset_less=True)
    with m.If(flow.valid & ((position == 0) | (flow.code > best))):
        m.d.sync += [best.eq(flow.code), where.eq(position)]
    return best, where


def _replay(m: Module, flow: _Flow, position: Value, count: int, name: str) -> _Flow:
    """A row again, on consecutive clocks from the second after its last code.

    The next row can start at once: it overwrites a place no sooner than that is read.
    """
    m.submodules[name] = memory = Memory(shape=flow.code.shape(), depth=count, init=[])
    write, read = named(memory.write_port(), f"{name}_in"), named(memory.read_port(), name)
    reading = Signal(name=f"{name}_reading")
    place = counter(m, count, reading, f"{name}_place")
    ending = reading & (place == count - 1)
    m.d.sync += reading.eq(flow.last | (reading & ~ending))
    m.d.comb += [
        write.en.eq(flow.valid),
        write.addr.eq(position),
        write.data.eq(flow.code),
        read.addr.eq(place),
    ]
    return _Flow(read.data, reading, ending).through(m, read.data, 1, name)


def _weights(
    m: Module, stage: Softmax, codes: _Flow, top: Value, scale: Mapping[str, Value]
) -> _Flow:
    furthest, multiplier, shift = (
        later(m, scale[key], 1, key) for key in ("furthest", "multiplier", "shift")
    )
    below = (top - codes.code).as_unsigned()
    nearer = Mux(below > furthest, furthest, below)
    distance = register(m, nearer, "distance", unsigned(len(furthest)))
    doubled = register(m, distance * multiplier, "scaled").shift_left(1)
    halves = doubled.shift_right(shift.value) if isinstance(shift, Const) else doubled >> shift
    exponent = register(m, (halves + 1).shift_right(1), "exponent")
    part_bits, clocks = stage.table.size.bit_length() - 1, table_latency(stage.table.degree)
    part = wire(m, exponent & stage.table.size - 1, "part", unsigned(max(part_bits, 1)))
    whole = exponent.shift_right(part_bits)
    entry = register(
        m, look_up(m, [stage.table], Const(0), part), "entry", shape_of(stage.table.output.format)
    )
    halvings = Signal(range(stage.weight_bits + 1), name="halvings")
    m.d.comb += halvings.eq(Mux(whole > stage.weight_bits, stage.weight_bits, whole))
    weight = entry.shift_left(stage.guard) >> delay(m, halvings, clocks, "halvings")
    return codes.through(m, register(m, weight, "weight"), 4 + clocks, "weight")


def _shares(m: Module, stage: Softmax, weights: _Flow, total: Value) -> _Flow:
    """Long division, a bit a clock, with one more bit than is kept, for the rounding."""
    rest, quotient = weights.code, Const(0, 0)
    for bit in range(stage.bits + 2):
        fits = rest >= total
        doubled = Mux(fits, rest - total, rest).shift_left(1)
        quotient = register(m, Cat(fits, quotient), f"quotient{bit}")
        if bit <= stage.bits:
            rest = register(m, doubled, f"rest{bit}", unsigned(len(total) + 1))
            total = register(m, total, f"divisor{bit}")
    rounded, most = (quotient + 1).shift_right(1), (1 << stage.bits) - 1
    share = register(m, Mux(rounded > most, most, rounded), "share", unsigned(stage.bits))
    return weights.through(m, share, stage.bits + 3, "share")


def _softmax(
    m: Module, stage: Softmax, codes: _Flow, position: Value, scale: Mapping[str, Value]
) -> _Flow:
    best, where = _largest(m, codes, position)
    ended = register(m, codes.last, "ended", reset=True)
    replayed = _replay(m, codes, position, stage.inputs, "scores")
    weights = _weights(m, stage, replayed, _held(m, best, ended, "top"), scale)

    place = counter(m, stage.inputs, weights.valid, "weight_position")
    running = Signal(
        stage.weight_bits + (stage.inputs - 1).bit_length(), name="running", reset_less=True
    )
    with m.If(weights.valid):
        m.d.sync += running.eq(Mux(place == 0, 0, running) + weights.code)
    summed = register(m, weights.last, "summed", reset=True)
    again = _replay(m, weights, place, stage.inputs, "weights")
    shares = _shares(m, stage, again, _held(m, running, summed, "total"))
    if not stage.with_class:
        return shares

    # The class travels beside each pass, and follows the last share.
    chosen = delay(
        m, _held(m, where, ended, "class"), 5 + table_latency(stage.table.degree), "class"
    )
    chosen = delay(m, _held(m, chosen, summed, "class_again"), stage.bits + 4, "class_again")
    after = register(m, shares.last, "class_valid", reset=True)
    return _Flow(Mux(after, chosen, shares.code), shares.valid | after, after)


def _transposed(m: Module, stage: Transpose, flow: _Flow) -> _Flow:
    """A row channels first, from one half of a memory while the next row fills the other."""
    count, channels = stage.inputs, stage.channels
    memory = ram(m, "rows", flow.code.shape(), 2 * count)
    write, read = named(memory.write_port(), "rows_in"), named(memory.read_port(), "rows")
    reading, place = Signal(name="reading"), index_signal(2 * count, "place")
    _, last_pixel = counter_to_last(m, count // channels, reading, "pixel")
    _, last_channel = counter_to_last(m, channels, reading & last_pixel, "channel")
    ending = wire(m, reading & last_pixel & last_channel, "ending")
    m.d.sync += reading.eq(flow.last | (reading & ~ending))
    with m.If(ending):
        m.d.sync += place.eq(Mux(place == count - 1, count, 0))
    with m.Elif(reading):
        m.d.sync += place.eq(place + Mux(last_pixel, channels + 1 - count, channels))
    m.d.comb += [
        write.en.eq(flow.valid),
        write.addr.eq(counter(m, 2 * count, flow.valid, "position")),
        write.data.eq(flow.code),
        read.addr.eq(place),
    ]
    return _Flow(read.data, reading, ending).through(m, read.data, 1, "rows")


def _signature(format: Format) -> wiring.Signature:
    return wiring.Signature({"code": Out(shape_of(format)), "valid": Out(1), "last": Out(1)})


class Reducer(wiring.Component):
    """A softmax, argmax or transpose on rows of codes of `format`, which may come with gaps.

    Ports `i` and `o` each have `code`, `valid`, and `last`, which ends a row. Outputs start
    `latency` clocks after a row's last code, and come one a clock. Rows must end at least as many
    clocks apart as they have outputs. `table` is the stage's `head_parameters`.
    """

    i: Any
    o: Any

    def __init__(
        self, stage: Reduction, format: Format, table: Columns, loader: Loader | None = None
    ) -> None:
        self._table, self._loader = table, loader
        self.stage, self.latency = stage, reduction_latency(stage)
        given = format if isinstance(stage, Transpose) else stage.output.format
        super().__init__({"i": In(_signature(format)), "o": Out(_signature(given))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        codes = _Flow(self.i.code, self.i.valid, self.i.valid & self.i.last)
        if isinstance(self.stage, Transpose):
            out = _transposed(m, self.stage, codes)
        elif isinstance(self.stage, Argmax):
            position = counter(m, self.stage.inputs, codes.valid, "position")
            ended = register(m, codes.last, "ended", reset=True)
            out = _Flow(_largest(m, codes, position)[1], ended, ended)
        else:
            position = counter(m, self.stage.inputs, codes.valid, "position")
            scale = read_ahead(m, self._table, Const(0), self._loader)
            out = _softmax(m, self.stage, codes, position, scale)
        m.d.comb += [self.o.code.eq(out.code), self.o.valid.eq(out.valid), self.o.last.eq(out.last)]
        return m
