"""The loader: it writes an image into an engine's memories, and keeps rows out meanwhile."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Module, Mux, ResetSignal, ShapeLike, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from macsim.arch import Schedule
from macsim.arch.contents import Contents
from macsim.hdl.pipeline import choose, counter_to_last, index_signal, register, wire


class Loader(wiring.Component):
    """Takes images of `memories` on `w`, and passes rows from `i` to `o` while one is in.

    When a byte is offered, the row that is entering may finish and no other starts. Once every row
    has left, `w` takes a byte a clock. Rows are taken again from the second clock after the image's
    last byte. A reset keeps a whole image, and drops one that is partly in.

    Ports, beside the three streams:
        row_left: a row's last output is taken.
        empty: no whole image is in, so the engine must stay in reset.
        data, word, byte: the byte that is being written, its word, and its place in that.
        writes: for each memory, whether it takes that byte.
    """

    w: Any
    i: Any
    o: Any
    row_left: Signal
    empty: Signal
    data: Signal
    word: Signal
    byte: Signal
    writes: Signal

    def __init__(self, schedule: Schedule, memories: Sequence[Contents], beat: ShapeLike) -> None:
        self._schedule, self._memories = schedule, memories
        super().__init__(
            {
                "w": In(stream.Signature(8)),
                "i": In(stream.Signature(beat)),
                "o": Out(stream.Signature(beat)),
                "row_left": In(1),
                "empty": Out(1),
                "data": Out(8),
                "word": Out(range(max(2, *(memory.depth for memory in memories)))),
                "byte": Out(range(max(2, *(memory.word_bytes for memory in memories)))),
                "writes": Out(len(memories)),
            }
        )

    def writing(self, name: str) -> Value:
        """Whether the memory of that name takes `data`."""
        return self.writes[[memory.name for memory in self._memories].index(name)]

    def _write(self, m: Module) -> Value:
        """Give each byte its place a clock later, and return whether this one ends the image."""
        memories, taken = self._memories, wire(m, self.w.valid & self.w.ready, "taken")
        byte, word = Signal.like(self.byte, name="next_byte"), Signal.like(self.word, name="next")
        memory = index_signal(len(memories), "memory")
        # Each end is known a byte ahead, so that no comparison stands before an enable.
        first, sizes = memories[0], [(one.word_bytes, one.depth) for one in memories]
        last_byte = Signal(name="last_byte", init=first.word_bytes == 1)
        last_word = Signal(name="last_word", init=first.depth == 1)
        last_memory = memory == len(memories) - 1
        widths, depths = zip(*sizes, strict=True)
        following = sizes[1:] + sizes[:1]

        def each(numbers: Sequence[int]) -> Value:
            return choose(memory, numbers)

        with m.If(taken & ~last_byte):
            m.d.sync += [byte.eq(byte + 1), last_byte.eq(byte == each([n - 2 for n in widths]))]
        with m.Elif(taken & ~last_word):
            m.d.sync += [byte.eq(0), last_byte.eq(each([int(n == 1) for n in widths]))]
            m.d.sync += [word.eq(word + 1), last_word.eq(word == each([n - 2 for n in depths]))]
        with m.Elif(taken):
            m.d.sync += [byte.eq(0), last_byte.eq(each([int(n == 1) for n, _ in following]))]
            m.d.sync += [word.eq(0), last_word.eq(each([int(n == 1) for _, n in following]))]
            m.d.sync += memory.eq(Mux(last_memory, 0, memory + 1))
        m.d.sync += [self.writes[k].eq(taken & (memory == k)) for k in range(len(memories))]
        for port, value in ((self.data, self.w.payload), (self.word, word), (self.byte, byte)):
            m.d.comb += port.eq(register(m, value, f"written_{port.name}"))
        return taken & last_byte & last_word & last_memory

    def _gate(self, m: Module, loaded: Value) -> Value:
        """Pass rows on, and return whether a byte waits and no row is under way."""
        schedule = self._schedule
        wanted = register(m, self.w.valid & loaded, "wanted", reset=True)
        between, entered = Signal(name="between", init=1), Signal(name="entered")
        admits = wire(m, loaded & ~(wanted & between), "admits")
        m.d.comb += [
            self.o.payload.eq(self.i.payload),
            self.o.valid.eq(self.i.valid & admits),
            self.i.ready.eq(self.o.ready & admits),
        ]
        passing = wire(m, self.i.valid & self.i.ready, "passing")
        _, last_beat = counter_to_last(m, schedule.input_beats, passing, "beat")
        with m.If(passing):
            m.d.sync += between.eq(last_beat)
        # Each row under way has a place in a buffer, or a stage of the pipeline, to itself.
        rows = Signal(range(3 * schedule.latency + 4 * schedule.batch), name="rows")
        left = register(m, self.row_left, "left", reset=True)
        m.d.sync += entered.eq(passing & between)
        with m.If(entered != left):
            m.d.sync += rows.eq(rows + Mux(left, -1, 1))
        return wanted & between & ~entered & (rows == 0)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # A reset leaves these two alone, as it does the memories.
        loaded = Signal(name="loaded", reset_less=True)
        ended = Signal(name="ended", reset_less=True)
        m.d.sync += ended.eq(self._write(m) & ~ResetSignal())
        m.d.sync += loaded.eq(ended | loaded & ~self._gate(m, loaded))
        m.d.comb += [self.empty.eq(~loaded), self.w.ready.eq(~loaded & ~ended)]
        return m
