"""The vector engine's two ends: a ring that holds the input, and a skid register on the output."""

from typing import Any

from amaranth.hdl import Module, Mux, ShapeLike, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from macsim.hdl.memories import ram
from macsim.hdl.pipeline import index_signal, named, wire


class InputRing(wiring.Component):
    """A queue of `depth` words, a power of two, that can be read more than once.

    Ports:
        i: words in. A word can be read from the clock after it was taken.
        available: there is a word at the read position.
        read: fetch that word and move on. It is on `word` from the next clock to the next read.
        consume: with `read`, the word is not needed again, so its place is free.
        rewind: with `read`, go back to the oldest word that has not been consumed.
    """

    i: Any
    available: Signal
    read: Signal
    consume: Signal
    rewind: Signal
    word: Signal

    def __init__(self, shape: ShapeLike, depth: int) -> None:
        self._shape, self._depth = shape, depth
        super().__init__(
            {
                "i": In(stream.Signature(shape)),
                "available": Out(1),
                "read": In(1),
                "consume": In(1),
                "rewind": In(1),
                "word": Out(shape),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        width = len(Value.cast(self.word))
        words = ram(m, "words", width, self._depth)
        write, read = named(words.write_port(), "write"), named(words.read_port(), "read")

        head, position, tail, next_head, next_position = (
            index_signal(self._depth, name, init=int(name.startswith("next")))
            for name in ("head", "position", "tail", "next_head", "next_position")
        )
        m.d.comb += [
            write.en.eq(self.i.valid & self.i.ready),
            write.addr.eq(head),
            write.data.eq(self.i.payload),
            read.en.eq(self.read),
            read.addr.eq(position),
            Value.cast(self.word).eq(read.data),
        ]
        with m.If(write.en):
            m.d.sync += [head.eq(next_head), next_head.eq(next_head + 1)]
        with m.If(self.read):
            m.d.sync += position.eq(Mux(self.rewind, tail, next_position))
            m.d.sync += next_position.eq(Mux(self.rewind, tail, next_position) + 1)
        freeing = wire(m, self.read & self.consume, "freeing")
        with m.If(freeing):
            m.d.sync += tail.eq(tail + 1)

        # Both flags are registers, so that no comparison stands before an enable.
        room = Signal(init=1)
        m.d.comb += self.i.ready.eq(room)
        emptying = self.read & ~self.rewind & (next_position == head)
        m.d.sync += [
            room.eq(freeing | room & ~(write.en & (next_head == tail))),
            self.available.eq(write.en | self.available & ~emptying),
        ]
        return m


class SkidBuffer(wiring.Component):
    """Passes a stream on in the same clock, with `i.ready` coming straight from a register.

    It holds the one word that arrives in the clock when `o.ready` falls.
    """

    i: Any
    o: Any

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        empty = Signal(init=1)
        held = Signal(len(Value.cast(self.i.payload)), reset_less=True)
        m.d.comb += [
            self.i.ready.eq(empty),
            self.o.valid.eq(self.i.valid | ~empty),
            Value.cast(self.o.payload).eq(Mux(empty, self.i.payload, held)),
        ]
        m.d.sync += [held.eq(self.o.payload), empty.eq(~self.o.valid | self.o.ready)]
        return m
