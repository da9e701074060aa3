"""A serial port: eight data bits, no parity, one stop bit."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from macsim.errors import MacsimError, whole

#: With fewer clocks a bit, the receiver would not bear a sender that is 2% off.
LEAST_DIVISOR = 4
_MOST_ERROR = 0.01
_FRAME_BITS = 10


def divisor_for(clock_hz: float, baud: int) -> int:
    """The clocks in a bit, if a whole number of them comes within 1% of `baud`."""
    baud = whole(baud, "the baud rate", 300, int(clock_hz // LEAST_DIVISOR))

    def reachable(rate: int) -> bool:
        divisor = round(clock_hz / rate)
        return divisor >= LEAST_DIVISOR and abs(clock_hz / divisor / rate - 1) <= _MOST_ERROR

    if not reachable(baud):
        usual = (115_200, 230_400, 460_800, 921_600, 1_000_000, 1_500_000, 2_000_000, 3_000_000)
        raise MacsimError(
            f"a {clock_hz / 1e6:g} MHz clock cannot make {baud} baud to within 1%; "
            f"use one of {', '.join(str(rate) for rate in usual if reachable(rate))}"
        )
    return round(clock_hz / baud)


class UartReceiver(wiring.Component):
    """Samples the asynchronous line `rx` in the middle of each bit of `divisor` clocks.

    `o` offers each byte for one clock, during its stop bit. A byte with no stop bit is dropped.
    """

    rx: Signal
    o: Any

    def __init__(self, divisor: int) -> None:
        self.divisor = whole(divisor, "the clocks in a bit", LEAST_DIVISOR)
        super().__init__({"rx": In(1, init=1), "o": Out(stream.Signature(8, always_ready=True))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        line = Signal(init=1)
        before = Signal(init=1)
        m.submodules.synchronizer = FFSynchronizer(self.rx, line, init=1)
        timer = Signal(range(self.divisor))
        left = Signal(range(_FRAME_BITS + 1))
        m.d.sync += [before.eq(line), self.o.valid.eq(0)]
        with m.If(left == 0):
            m.d.sync += timer.eq((self.divisor - 1) // 2 - 1)
            with m.If(before & ~line):
                m.d.sync += left.eq(_FRAME_BITS)
        with m.Elif(timer != 0):
            m.d.sync += timer.eq(timer - 1)
        with m.Else():
            m.d.sync += [timer.eq(self.divisor - 1), left.eq(left - 1)]
            with m.If(left == 1):
                m.d.sync += self.o.valid.eq(line)
            with m.Elif((left == _FRAME_BITS) & line):  # A glitch, not a start bit.
                m.d.sync += left.eq(0)
            with m.Else():
                m.d.sync += self.o.payload.eq(Cat(self.o.payload[1:], line))
        return m


class UartTransmitter(wiring.Component):
    """Sends the bytes of `i` on the registered line `tx`, one every `10 * divisor` clocks."""

    i: Any
    tx: Signal

    def __init__(self, divisor: int) -> None:
        self.divisor = whole(divisor, "the clocks in a bit", LEAST_DIVISOR)
        super().__init__({"i": In(stream.Signature(8)), "tx": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        timer = Signal(range(self.divisor))
        left = Signal(range(_FRAME_BITS))
        bits = Signal(8)
        with m.If(timer != 0):
            m.d.sync += timer.eq(timer - 1)
        with m.Elif(left != 0):
            m.d.sync += [Cat(self.tx, bits).eq(Cat(bits, 1)), left.eq(left - 1)]
            m.d.sync += timer.eq(self.divisor - 1)
        with m.Else():
            m.d.comb += self.i.ready.eq(1)
            with m.If(self.i.valid):
                m.d.sync += [self.tx.eq(0), bits.eq(self.i.payload), left.eq(_FRAME_BITS - 1)]
                m.d.sync += timer.eq(self.divisor - 1)
        return m
