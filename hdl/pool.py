"""Pooling in three clocks, on a running maximum or sum for each channel."""

from collections.abc import Callable, Mapping
from typing import Any

from amaranth.hdl import Const, Module, Mux, Signal, Value

from macsim.arch.datapath import covering
from macsim.arch.output import Unit
from macsim.hdl.codes import shape_of
from macsim.hdl.memories import ram
from macsim.hdl.pipeline import choose, delay, index_signal, later, named, register, wire
from macsim.network import Patches


def _pools(unit: Unit) -> list[Any]:
    """Each layer's pool. A layer that passes through borrows another's."""
    return [stage or unit.used[0] for stage in unit.stages]


def pool_controls(m: Module, unit: Unit, step: Value, layer: Value) -> dict[str, Value]:
    """Where a code of `layer` lies, from a count of the pooled codes, which `step` marks.

    `channel`, `first` and `gives` come with the code, and `inside` comes a clock later.
    """
    windows: list[Patches] = [stage.patches for stage in _pools(unit)]
    passes = choose(layer, [int(stage is None) for stage in unit.stages])
    carry: Value = Const(1)

    def digit(name: str, of: Callable[[Patches], tuple[int, int]]) -> Value:
        """The next digit of the count. `of` says how many values it has, and how far apart."""
        nonlocal carry
        ends = [(count - 1) * apart for count, apart in map(of, windows)]
        if not any(ends):
            return Const(0)
        value = index_signal(max(ends) + 1, name)
        ending = wire(m, value == choose(layer, ends), f"{name}_ends")
        with m.If(step & carry):
            m.d.sync += value.eq(Mux(ending, 0, value + choose(layer, [of(w)[1] for w in windows])))
        carry = carry & ending
        return value

    channel = digit("channel", lambda w: (w.channels, 1))
    # A window's last tap gives a code in every channel, so its carry leaves the channel's out.
    step, carry = step & carry, Const(1)
    across = digit("tap_across", lambda w: (w.kernel[1], w.dilation[1]))
    down = digit("tap_down", lambda w: (w.kernel[0], w.dilation[0]))
    controls = {
        "channel": channel,
        "first": wire(m, passes | (across == 0) & (down == 0), "first"),
        "gives": wire(m, passes | carry, "gives"),
        "inside": Const(1),
    }
    if any(w.padded for w in windows):
        left = digit("window_left", lambda w: (w.output[1], w.stride[1]))
        top = digit("window_top", lambda w: (w.output[0], w.stride[0]))
        then, inside = register(m, layer, "pixel_layer"), Value.cast(1)
        for axis, (name, place) in enumerate((("y", top + down), ("x", left + across))):
            pixel = register(m, place, f"pixel_{name}")
            inside &= pixel >= choose(then, [w.padding[axis] for w in windows])
            inside &= pixel < choose(then, [w.padding[axis] + w.size[axis] for w in windows])
        controls["inside"] = wire(m, inside | register(m, passes, "passes"), "inside")
    return controls


def pool(m: Module, unit: Unit, controls: Mapping[str, Value], i: Any, layer: Value) -> Value:
    """One lane's last register, for the neurons on `i`. `layer` is as it is after clock 2."""
    pools, channel = _pools(unit), controls["channel"]
    shape = shape_of(covering([unit.format, *(stage.output.format for stage in pools)]))
    sums = [int(stage.reduce == "sum") for stage in pools]
    channels = [stage.patches.channels for stage in pools]
    result = Signal(shape_of(unit.output), name="result", reset_less=True)
    newest = wire(m, result, "newest", shape)
    pooled = i.valid & choose(i.layer, [int(stage is not None) for stage in unit.stages])
    pooled_1 = register(m, pooled, "pooled_1", reset=True)
    pooled_2 = register(m, pooled_1, "pooled_2", reset=True)
    channel_1 = later(m, channel, 1, "channel")
    channel_2 = later(m, channel_1, 1, "written")

    # Clock 1: read the channel's running code.
    memory = ram(m, "running", shape, max(channels))
    write, read = named(memory.write_port(), "running_in"), named(memory.read_port(), "running")
    m.d.comb += read.addr.eq(channel)
    x: Value = register(m, i.code, "x")

    # Clock 2: the operands. Padding becomes a code that changes nothing. With so few channels that
    # one comes again before it is written, the running code is taken from the last register.
    if not isinstance(controls["inside"], Const):
        neutral = [0 if adds else unit.format.min for adds in sums]
        x = Mux(controls["inside"], x, choose(register(m, i.layer, "x_layer"), neutral))
    x, before = register(m, x, "operand", shape_of(unit.input)), read.data
    if min(channels) <= 2:
        before = Mux(register(m, pooled_2 & (channel_2 == channel), "two_behind"), newest, before)
    before = register(m, before, "before")
    if min(channels) == 1:
        before = Mux(delay(m, pooled_1 & (channel_1 == channel), 2, "one_behind"), newest, before)

    # Clock 3: compare or add, and write back. A layer that passes through is always at a first tap.
    own = wire(m, x, "own", shape_of(unit.format))
    ways = {0: Mux(own > before, own, before), 1: before + own}
    combined = ways[sums[0]] if len(set(sums)) == 1 else Mux(choose(layer, sums), ways[1], ways[0])
    after = Mux(delay(m, controls["first"], 2, "first"), x, combined)
    after = wire(m, after, "after", result.shape())
    m.d.comb += [write.en.eq(pooled_2), write.addr.eq(channel_2), write.data.eq(after)]
    m.d.sync += result.eq(after)
    return result
