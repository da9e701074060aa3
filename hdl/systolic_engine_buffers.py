"""The systolic engine's two ends, where rows gather into batches and leave them again.

Both buffers have a bank for each lane, and two halves: one in use by the array, one by the stream.
"""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from macsim.arch.batches import BatchFlow
from macsim.hdl.memories import ram
from macsim.hdl.pipeline import choose, counter, counter_to_last, index_signal, named, wire


def bank(m: Module, name: str, shape: Shape, depth: int) -> tuple[Any, Any]:
    """A memory's write port, and its read port, which takes a clock."""
    memory = ram(m, name, shape, depth)
    return named(memory.write_port(), f"{name}_write"), named(memory.read_port(), f"{name}_read")


def _pair(m: Module, value: Value, when: Value, half: Value, name: str) -> list[Signal]:
    """A register for each of two batches under way. That of `half` takes `value` on `when`."""
    pair = [Signal(value.shape(), name=f"{name}{k}", reset_less=True) for k in range(2)]
    for k, signal in enumerate(pair):
        with m.If(when & (half == k)):
            m.d.sync += signal.eq(value)
    return pair


class InputBanks(wiring.Component):
    """Deals rows to the lanes in turn, and offers the whole ones as a batch.

    A batch is offered once it reaches the last lane, or as soon as no input is on offer. The next
    one starts at the lane after it, so a row that is partly in stays where it is.

    Ports:
        i: one input code a beat.
        offered: a batch waits, in `half` of the banks, and ends at `last_lane`.
        start: the batch on offer is taken. At most two may be under way.
        used[2]: the lanes that hold rows, for even and for odd batches, from the clock after.
        release: the oldest batch's rows may be overwritten from the next clock.
        address[lane], code[lane]: a bank's read port. The second half starts at a row's length.
    """

    i: Any
    offered: Signal
    half: Signal
    last_lane: Signal
    start: Signal
    used: Any
    release: Signal
    address: Any
    code: Any

    def __init__(self, shape: Shape, flow: BatchFlow) -> None:
        self._shape, self._flow = shape, flow
        super().__init__(
            {
                "i": In(stream.Signature(shape)),
                "offered": Out(1),
                "half": Out(1),
                "last_lane": Out(range(max(flow.batch, 2))),
                "start": In(1),
                "used": Out(flow.batch).array(2),
                "release": In(1),
                "address": In(range(2 * flow.beats)).array(flow.batch),
                "code": Out(shape).array(flow.batch),
            }
        )

    def _deal(self, m: Module) -> Value:
        """Write each beat to its bank, and return whether it ends a row."""
        lanes, beats = self._flow.batch, self._flow.beats
        taken = wire(m, self.i.valid & self.i.ready, "taken")
        element, last = counter_to_last(m, beats, taken, "element")
        whole = wire(m, taken & last, "whole")
        lane = counter(m, lanes, whole, "write_lane")
        half = counter(m, 2, whole & (lane == lanes - 1), "write_half")
        address = wire(m, element + Mux(half, beats, 0), "write_address")
        for number in range(lanes):
            write, read = bank(m, f"lane{number}", self._shape, 2 * beats)
            m.d.comb += [
                write.en.eq(taken & (lane == number)),
                write.addr.eq(address),
                write.data.eq(self.i.payload),
                read.addr.eq(self.address[number]),
                self.code[number].eq(read.data),
            ]
        return whole

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lanes, whole = self._flow.batch, self._deal(m)
        held = Signal(range(2 * lanes + 1))  # Whole rows that are not released.
        # Those that have not started are in the lanes from `first` up to `end`, which counts on.
        first, end = index_signal(lanes, "first_lane"), Signal(range(3 * lanes + 1))
        waiting, full = Signal(name="waiting"), Signal(name="full")
        stop = Mux(full, lanes, end)
        rows = wire(m, stop - first, "rows", Shape.cast(range(lanes + 1)))

        newest, oldest = counter(m, 2, self.start, "newest"), counter(m, 2, self.release, "oldest")
        mask = Cat((first <= lane) & (end > lane) for lane in range(lanes))
        masks = _pair(m, mask, self.start, newest, "mask")
        released = choose(oldest, _pair(m, rows, self.start, newest, "rows"))
        m.d.comb += [
            self.i.ready.eq(held != 2 * lanes),
            self.offered.eq(waiting & (full | ~self.i.valid)),
            self.last_lane.eq(stop - 1),
            *(used.eq(mask) for used, mask in zip(self.used, masks, strict=True)),
        ]

        # The flags come late in a clock, so they only pick from results that are there already.
        def reaches(lane: int) -> Value:
            return Mux(whole, end >= lane - 1, end >= lane)

        wraps, kept = self.start & full, Mux(self.release, held - released, held)
        m.d.sync += [
            held.eq(Mux(whole, kept + 1, kept)),
            end.eq(Mux(wraps, Mux(whole, end - (lanes - 1), end - lanes), end + whole)),
            full.eq(Mux(wraps, reaches(2 * lanes), reaches(lanes))),
            waiting.eq(whole | Mux(self.start, end > lanes, waiting)),
        ]
        with m.If(self.start):
            m.d.sync += [first.eq(Mux(full, 0, end)), self.half.eq(self.half ^ full)]
        return m


class ResultBanks(wiring.Component):
    """Holds the last layer's results, and reads them out a row at a time.

    Batches take the two halves in turn. The second starts at a row's count of results.

    Ports:
        room: a half is free for the next batch.
        start, last_lane: a batch takes that half. Its rows follow those of the batch before.
        write[lane], address[lane], data[lane]: a bank's write port.
        finish: the oldest batch's last result is being written.
        advance: low freezes the reading and the three outputs.
        code, valid, last: one result a clock, with `last` on a row's last.
    """

    room: Signal
    start: Signal
    last_lane: Signal
    write: Any
    address: Any
    data: Any
    finish: Signal
    advance: Signal
    code: Signal
    valid: Signal
    last: Signal

    def __init__(self, shape: Shape, flow: BatchFlow) -> None:
        self._shape, self._flow = shape, flow
        super().__init__(
            {
                "room": Out(1),
                "start": In(1),
                "last_lane": In(range(max(flow.batch, 2))),
                "write": In(1).array(flow.batch),
                "address": In(range(2 * flow.results)).array(flow.batch),
                "data": In(shape).array(flow.batch),
                "finish": In(1),
                "advance": In(1),
                "code": Out(shape),
                "valid": Out(1),
                "last": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        flow = self._flow
        taken, finished = Signal(2), Signal(2)  # A bit for each half that is.
        pause = index_signal(flow.pitch - flow.results + 1, "pause")
        reading = wire(m, self.advance & finished[0] & (pause == 0), "reading")
        neuron, last = counter_to_last(m, flow.results, reading, "neuron")
        row_ends = wire(m, reading & last, "row_ends")
        lane = counter(m, flow.batch, row_ends, "read_lane")
        ends = Signal(name="batch_ends")
        newest, half = counter(m, 2, self.start, "newest"), counter(m, 2, ends, "read_half")
        last_lane = choose(half, _pair(m, self.last_lane, self.start, newest, "last_lane"))
        m.d.comb += [self.room.eq(~taken[1]), ends.eq(row_ends & (lane == last_lane))]
        for count, gains in ((taken, self.start), (finished, self.finish)):
            more, fewer = Cat(Const(1), count[0]), count[1]
            m.d.sync += count.eq(Mux(gains == ends, count, Mux(gains, more, fewer)))

        address, codes = wire(m, neuron + Mux(half, flow.results, 0), "read_address"), []
        for number in range(flow.batch):
            write, read = bank(m, f"lane{number}", self._shape, 2 * flow.results)
            m.d.comb += [
                write.en.eq(self.write[number]),
                write.addr.eq(self.address[number]),
                write.data.eq(self.data[number]),
                read.en.eq(self.advance),
                read.addr.eq(address),
            ]
            codes.append(read.data)
        source = Signal.like(lane, name="fetched_lane", reset_less=True)
        m.d.comb += self.code.eq(choose(source, codes))
        with m.If(self.advance):
            m.d.sync += [self.valid.eq(reading), self.last.eq(row_ends), source.eq(lane)]
            if flow.pitch > flow.results:  # A row has more outputs than results.
                m.d.sync += pause.eq(Mux(row_ends, flow.pitch - flow.results, pause - (pause != 0)))
        return m
