"""The vector engine's two ends: a memory for the input, and a skid register on the output."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, ShapeLike, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from macsim.hdl.memories import ram
from macsim.hdl.pipeline import counter_to_last, index_signal, named, wire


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


class InputPages(wiring.Component):
    """Two rows of `beats` words. One is read in any order while the next enters.

    Ports:
        i: words in.
        available: a whole row is there, from the clock after its last word was taken.
        read: fetch that row's word at `address`. It is on `word` from the next clock to the next
            read.
        consume: with `read`, the row is not needed again.
    """

    i: Any
    available: Signal
    read: Signal
    address: Signal
    consume: Signal
    word: Signal

    def __init__(self, shape: ShapeLike, beats: int) -> None:
        self._beats = beats
        super().__init__(
            {
                "i": In(stream.Signature(shape)),
                "available": Out(1),
                "read": In(1),
                "address": In(range(max(beats, 2))),
                "consume": In(1),
                "word": Out(shape),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        words = ram(m, "words", len(Value.cast(self.word)), 2 * self._beats)
        write, read = named(words.write_port(), "write"), named(words.read_port(), "read")
        writing, reading = Signal(name="write_page"), Signal(name="read_page")
        room = Signal(name="room", init=1)
        head, last = counter_to_last(m, self._beats, write.en, "head")
        m.d.comb += [
            self.i.ready.eq(room),
            write.en.eq(self.i.valid & room),
            write.addr.eq(Cat(writing, head)),
            write.data.eq(self.i.payload),
            read.en.eq(self.read),
            read.addr.eq(Cat(reading, self.address)),
            Value.cast(self.word).eq(read.data),
        ]
        filling = wire(m, write.en & last, "filling")
        freeing = wire(m, self.read & self.consume, "freeing")
        m.d.sync += [writing.eq(writing ^ filling), reading.eq(reading ^ freeing)]
        with m.If(filling & ~freeing):
            m.d.sync += [self.available.eq(1), room.eq(~self.available)]
        with m.Elif(freeing & ~filling):
            m.d.sync += [self.available.eq(~room), room.eq(1)]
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
