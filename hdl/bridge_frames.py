"""The part of the bridge that turns frames into beats, and beats into answers and checks."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from macsim.arch.link import CHECK_BYTES, GREETING_BYTES, MOST_COUNT, Greeting, Kind, Packing


def _count(m: Module, name: str, size: int, step: Value) -> Value:
    """Count `step`s from 0 to `size - 1` and around. The result is high on the last."""
    if size == 1:
        return Const(1)
    counter = Signal(range(size), name=name)
    last = Signal(name=f"{name}_is_last")
    with m.If(step):
        m.d.sync += [counter.eq(Mux(last, 0, counter + 1)), last.eq(counter == size - 2)]
    return last


class Framer(wiring.Component):
    """Answers the frames on `i` on `o`, one after another. Both carry bytes.

    Beats of rows go out on `x`, with `x_last` on a row's last, and come back on `y`. Weight images
    go out on `w`. A frame's rows overlap in the design, and answers leave while it still arrives.
    """

    i: Any
    o: Any
    x: Any
    x_last: Signal
    y: Any
    w: Any

    def __init__(self, greeting: Greeting, inputs: Packing, outputs: Packing) -> None:
        self._greeting, self._inputs, self._outputs = greeting, inputs, outputs
        super().__init__(
            {
                "i": In(stream.Signature(8)),
                "o": Out(stream.Signature(8)),
                "x": Out(stream.Signature(8 * inputs.beat_bytes)),
                "x_last": Out(1),
                "y": In(stream.Signature(8 * outputs.beat_bytes)),
                "w": Out(stream.Signature(8)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o = self.i, self.o
        m.submodules.heard = heard = CRC32_ISO_HDLC().create()
        m.submodules.said = said = CRC32_ISO_HDLC().create()
        m.d.comb += [heard.data.eq(i.payload), heard.valid.eq(i.valid & i.ready)]
        # The count's units that are yet to be read, and the rows that are yet to be answered.
        unread = Signal(range(MOST_COUNT + 1))
        unanswered = Signal(range(MOST_COUNT + 1))
        runs = Signal()
        loads = Signal()
        reading = Signal()
        place = Signal(range(GREETING_BYTES))
        greeting = Const(int.from_bytes(bytes(self._greeting), "little"), 8 * GREETING_BYTES)

        # A byte is offered at most every other clock, by when `said` has taken in the one before.
        checked = Signal()
        m.d.comb += [said.data.eq(o.payload), said.valid.eq(o.valid & o.ready & checked)]
        for port in (o, self.w):
            with m.If(port.ready):
                m.d.sync += port.valid.eq(0)

        with m.FSM():
            with m.State("KIND"):
                m.d.comb += i.ready.eq(1)
                m.d.sync += [runs.eq(i.payload == Kind.RUN), loads.eq(i.payload == Kind.LOAD)]
                with m.If(i.valid):
                    m.next = "COUNT"
            with m.State("COUNT"):
                m.d.comb += i.ready.eq(1)
                m.d.sync += [unread.eq(i.payload), unanswered.eq(Mux(runs, i.payload, 0))]
                m.d.sync += place.eq(0)
                with m.If(i.valid):
                    m.next = "PAYLOAD"
            with m.State("PAYLOAD"):
                m.d.comb += reading.eq(unread != 0)
                with m.If((unread == 0) & (unanswered == 0) & ~self.w.valid):
                    with m.If(runs | loads):
                        m.next = "CHECK"
                    with m.Else():
                        m.next = "GREETING"
            for state, text, after in (
                ("GREETING", greeting, "CHECK"),
                ("CHECK", Cat(heard.crc, said.crc), "KIND"),
            ):
                size = CHECK_BYTES if state == "CHECK" else GREETING_BYTES
                with m.State(state), m.If(~o.valid):
                    byte = text.word_select(place[: (size - 1).bit_length()], 8)
                    m.d.sync += [o.payload.eq(byte), o.valid.eq(1), checked.eq(state != "CHECK")]
                    m.d.sync += place.eq(place + 1)
                    with m.If(place == size - 1):
                        m.d.sync += place.eq(0)
                        m.next = after

        with m.If(reading & ~runs & ~self.w.valid):
            m.d.comb += i.ready.eq(1)
            with m.If(i.valid):
                m.d.sync += [unread.eq(unread - 1), self.w.payload.eq(i.payload)]
                m.d.sync += self.w.valid.eq(loads)
        with m.If(self._gather(m, reading & runs)):
            m.d.sync += unread.eq(unread - 1)
        with m.If(self._scatter(m, checked)):
            m.d.sync += unanswered.eq(unanswered - 1)
        return m

    def _gather(self, m: Module, wanted: Value) -> Value:
        """Shift bytes into beats. The result is high as a row's last byte is read."""
        i, x = self.i, self.x
        taken = Signal()
        beat_ends = _count(m, "in_byte", self._inputs.beat_bytes, taken)
        row_ends = _count(m, "in_beat", self._inputs.beats, taken & beat_ends)
        with m.If(x.ready):
            m.d.sync += x.valid.eq(0)
        with m.If(wanted & ~x.valid):
            m.d.comb += [i.ready.eq(1), taken.eq(i.valid)]
        with m.If(taken):
            m.d.sync += x.payload.eq(Cat(x.payload[8:], i.payload))
            m.d.sync += [x.valid.eq(beat_ends), self.x_last.eq(row_ends)]
        return taken & beat_ends & row_ends

    def _scatter(self, m: Module, checked: Signal) -> Value:
        """Shift beats out as bytes. The result is high as a row's last byte is offered."""
        y, o = self.y, self.o
        given = Signal()
        beat = Signal.like(y.payload, name="out_bytes", reset_less=True)
        full = Signal()
        beat_ends = _count(m, "out_byte", self._outputs.beat_bytes, given)
        row_ends = _count(m, "out_beat", self._outputs.beats, given & beat_ends)
        m.d.comb += [y.ready.eq(~full), given.eq(full & ~o.valid)]
        with m.If(~full):
            m.d.sync += [beat.eq(y.payload), full.eq(y.valid)]
        with m.If(given):
            m.d.sync += [o.payload.eq(beat[:8]), o.valid.eq(1), checked.eq(1)]
            m.d.sync += [beat.eq(beat[8:]), full.eq(~beat_ends)]
        return given & beat_ends & row_ends
