"""The address generator: counters and adders that follow the loops of `macsim.arch.walk`."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from amaranth.hdl import Cat, Const, EnableInserter, Module, Mux, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from macsim.arch.contents import Columns
from macsim.arch.walk import FOLD, LOOPS, Place, Walk, fill_table, leap
from macsim.hdl.loading import Loader
from macsim.hdl.pipeline import choose, index_signal, register, wire
from macsim.hdl.rom import read_table

#: The loops whose ends each flag reports.
_FLAGS = {
    "last": slice(FOLD + 1, None),
    "last_fold": slice(FOLD, FOLD + 1),
    "final_fold": slice(FOLD + 1),
}


class _Beat(NamedTuple):
    layer: int
    left: list[int]  #: the turns that each loop has still to make
    place: Place
    padding: bool


def _opening(walks: Sequence[Walk], count: int) -> list[_Beat]:
    """The first beats after a reset."""
    beats = []
    for layer, walk in itertools.islice(itertools.cycle(enumerate(walks)), count):
        for step, padding in enumerate(walk.listing(count)[1].tolist()):
            left = np.unravel_index(walk.steps - 1 - step, walk.counts)
            place = Place(*walk.places(np.array(step)).tolist())
            beats.append(_Beat(layer, list(map(int, left)), place, padding))
    return beats[:count]


class Walker(wiring.Component):
    """Describes one beat of `walks` at a time, over a memory of `words` words of `width` codes.

    The first layer follows the last. Every output is a register, and holds from a reset on.

    Ports:
        advance: the outputs describe the next beat from the next clock.
        layer: the beat's layer.
        last: it ends its fold.
        last_fold: its fold ends its group, and so has `Walk.last_lanes` lanes in use.
        final_fold: its fold ends its layer.
        address, element: the word that it reads, and where in that word its codes start.
        padding: it lies in the padding. Its address then means nothing.
        fill: the row of the fill table that it takes then. `read_padding` fetches it.
    """

    advance: Signal
    layer: Signal
    last: Signal
    last_fold: Signal
    final_fold: Signal
    address: Signal
    element: Signal
    padding: Signal
    fill: Signal

    def __init__(self, walks: Sequence[Walk], words: int, width: int = 1) -> None:
        self.walks, self._width = tuple(walks), width
        self._padded = any(walk.fills for walk in walks)
        self._dense = not self._padded and all(
            walk.steps == walk.counts[FOLD] * walk.counts[-1] and walk.strides[-1].address == width
            for walk in walks
        )
        # The loops run ahead of the outputs: a beat to choose a jump, and one to find the padding.
        self._ahead = 0 if self._dense else 1 + self._padded
        self._beats = _opening(walks, self._ahead + 1)
        super().__init__(
            {
                "advance": In(1),
                "layer": Out(range(max(len(walks), 2))),
                **{flag: Out(1) for flag in _FLAGS},
                "address": Out(range(max(words, 2))),
                "element": Out(range(max(width, 2))),
                "padding": Out(1),
                "fill": Out(range(max(len(fill_table(walks)), 2))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        layer, ended = self._loops(m)
        layers = self._delayed(m, layer, "layer", self._ahead, lambda beat: beat.layer)
        m.d.comb += self.layer.eq(layers[-1])
        for name, loops in _FLAGS.items():

            def holds(beat: _Beat, loops: slice = loops) -> int:
                return not any(beat.left[loops])

            flags = self._delayed(m, Cat(ended[loops]).all(), name, self._ahead, holds)
            m.d.comb += getattr(self, name).eq(flags[-1])
        if self._dense:
            self._count_words(m, layer, ended)
        else:
            self._follow(m, layers, ended)
        return EnableInserter(self.advance)(m)

    def _delayed(
        self, m: Module, value: Value, name: str, beats: int, of: Callable[[_Beat], int]
    ) -> list[Value]:
        """`value`, which is `beats` ahead of the outputs, and then its copy for each beat less."""
        values = [value]
        for ahead in reversed(range(beats)):
            start = Const(of(self._beats[ahead]), value.shape())
            values.append(Signal(value.shape(), name=f"{name}_ahead{ahead}", init=start.value))
            m.d.sync += values[-1].eq(values[-2])
        return values

    def _loops(self, m: Module) -> tuple[Signal, list[Value]]:
        """The layer, and for each loop a register that says it is in its last turn."""
        walks, now = self.walks, self._beats[-1]
        layer = index_signal(len(walks), "loops_layer", now.layer)
        turns = [[walk.counts[k] - 1 for walk in walks] for k in range(len(LOOPS))]
        ended: list[Value] = [
            Signal(name=f"{name}_ended", init=left == 0) if any(by_layer) else Const(1)
            for name, by_layer, left in zip(LOOPS, turns, now.left, strict=True)
        ]
        ends_layer = wire(m, Cat(ended).all(), "ends_layer")

        def again(by_layer: list[int]) -> Value:
            following = by_layer[1:] + by_layer[:1]
            return Mux(ends_layer, choose(layer, following), choose(layer, by_layer))

        for k, (name, by_layer) in enumerate(zip(LOOPS, turns, strict=True)):
            if not any(by_layer):
                continue
            left = index_signal(max(by_layer) + 1, f"{name}_left", now.left[k])
            with m.If(Cat(ended[k + 1 :], 1).all()):
                with m.If(ended[k]):
                    m.d.sync += left.eq(again(by_layer))
                    m.d.sync += ended[k].eq(again([int(count == 0) for count in by_layer]))
                with m.Else():
                    m.d.sync += [left.eq(left - 1), ended[k].eq(left == 1)]
        with m.If(ends_layer):
            m.d.sync += layer.eq(Mux(layer == len(walks) - 1, 0, layer + 1))
        return layer, ended

    def _count_words(self, m: Module, layer: Value, ended: list[Value]) -> None:
        """Every fold of every layer reads its words in order."""
        starts = [walk.start.address // self._width for walk in self.walks]
        address = Signal(len(self.address), name="word", init=starts[0])
        again = Mux(ended[FOLD], choose(layer, starts[1:] + starts[:1]), choose(layer, starts))
        m.d.sync += address.eq(Mux(ended[-1], again, address + 1))
        m.d.comb += self.address.eq(address)

    def _follow(self, m: Module, layers: list[Value], ended: list[Value]) -> None:
        """Each part of the place is a running sum of jumps."""
        walks, width, (before, now) = self.walks, self._width, self._beats[-2:]
        behind = self._ahead - 1

        def running(name: str, bits: int, part: Callable[[Place], int]) -> tuple[Signal, Signal]:
            """A part of the place, and the jump to its next value."""

            def constants(jumps: list[Place]) -> Value:
                return choose(layers[0], [part(jump) % 2**bits for jump in jumps])

            chosen = constants([leap(walks, number) for number in range(len(walks))])
            for k, flag in enumerate(ended):
                if not isinstance(flag, Const):
                    chosen = Mux(flag, chosen, constants([walk.jumps[k] for walk in walks]))
            first = Place(*(to - at for to, at in zip(now.place, before.place, strict=True)))
            jump = Signal(bits, name=f"{name}_jump", init=part(first) % 2**bits)
            m.d.sync += jump.eq(chosen)
            return Signal(bits, name=f"{name}_sum", init=part(before.place) % 2**bits), jump

        def drive(name: str, part: Callable[[Place], int], carry: Value | int = 0) -> Value:
            """Add up an output, and return whether its sum reaches `width`."""
            output = getattr(self, name)
            value, jump = running(name, len(output), part)
            total = wire(m, value + jump + carry, f"{name}_next")
            over = total >= width if name == "element" else Const(0)
            m.d.sync += value.eq(Mux(over, total - width, total))
            copies = self._delayed(m, value, name, behind, lambda beat: part(beat.place))
            m.d.comb += output.eq(copies[-1])
            return over

        partial = any(walk.take < width for walk in walks)
        carry = drive("element", lambda place: place.address % width) if partial else 0
        drive("address", lambda place: place.address // width, carry)
        if len(fill_table(walks)) > 1:
            drive("fill", lambda place: place.fill)
        if not self._padded:
            return
        outside = []
        for axis, name in enumerate("yx"):

            def part(place: Place, axis: int = axis) -> int:
                return place[1 + axis]

            # Modulo enough, a coordinate below 0 is one beyond the map, so one comparison serves.
            reach = max(max(part(w.end) + 1, w.size[axis] - part(w.start)) for w in walks)
            value, jump = running(name, Shape.cast(range(reach + 1)).width, part)
            m.d.sync += value.eq(value + jump)
            outside.append(value >= choose(layers[1], [walk.size[axis] for walk in walks]))
        flags = self._delayed(m, Cat(outside).any(), "padding", 1, lambda beat: beat.padding)
        m.d.comb += self.padding.eq(flags[-1])


def read_padding(
    m: Module, walker: Walker, table: Columns, loader: Loader | None
) -> tuple[Value, list[Value]] | None:
    """A clock after each beat, whether it is padding and its fill codes. None if no beat is."""
    if not table.spans:
        return None
    fills = read_table(m, table, walker.fill, loader)
    return register(m, walker.padding, "fetched_padding"), list(fills.values())
