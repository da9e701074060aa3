"""A design behind a serial port, speaking the protocol of `macsim.arch.link`."""

from collections.abc import Mapping
from typing import Any

from amaranth.hdl import (
    ClockDomain,
    ClockSignal,
    Instance,
    Module,
    Mux,
    ResetInserter,
    ResetSignal,
    Signal,
    Value,
)
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from macsim.arch.link import ESCAPE, RESTART, Greeting
from macsim.hdl.bridge_frames import Framer
from macsim.hdl.uart import UartReceiver, UartTransmitter
from macsim.network import IntegerNetwork

#: How the names of a loadable engine's third AXI4-Stream start.
LOAD_PORT = "w_axis"

# An iCE40's block RAM reads as zeros for some microseconds after configuration.
_POWER_ON_SECONDS = 100e-6


class VerilogCore(wiring.Component):
    """Stands for the Verilog module `name`, whose ports are `members`, with any `clk` and `rst`."""

    def __init__(self, name: str, members: Mapping[str, wiring.Member]) -> None:
        self.name = name
        super().__init__({port: member for port, member in members.items() if port != "clk"})

    def elaborate(self, platform: object) -> Instance:
        ports = [
            ("i" if member.flow == In else "o", port, getattr(self, port))
            for port, member in self.signature.members.items()
        ]
        clock = [("i", "clk", ClockSignal())] if hasattr(self, "rst") else []
        return Instance(self.name, *clock, *ports)


class Bridge(wiring.Component):
    """Runs `core` for a host whose bytes arrive on `i`, at least 3 clocks apart, and leave on `o`.

    `core` computes `network`, and has either AXI4-Stream ports or just `x` and `y`. Nothing holds
    the host back: it keeps within `greeting.window`, which is the depth of a FIFO.
    """

    i: Any
    o: Any

    def __init__(self, core: Any, network: IntegerNetwork, greeting: Greeting) -> None:
        self._core, self._network, self._greeting = core, network, greeting
        super().__init__(
            {"i": In(stream.Signature(8, always_ready=True)), "o": Out(stream.Signature(8))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        restart = Signal(init=1)
        escaped = Signal()
        fifo = SyncFIFOBuffered(width=8, depth=self._greeting.window + 1)  # One is its register.
        framer = Framer(self._greeting, *self._greeting.packings(self._network))
        m.submodules.fifo = ResetInserter(restart)(fifo)
        m.submodules.framer = ResetInserter(restart)(framer)

        # Escapes are undone ahead of the FIFO, so that a restart gets past a full one.
        byte = self.i.payload
        m.d.sync += [restart.eq(0), fifo.w_en.eq(0), fifo.w_data.eq(Mux(escaped, ESCAPE, byte))]
        with m.If(self.i.valid):
            m.d.sync += escaped.eq(byte == ESCAPE)
            with m.If(escaped & (byte == RESTART)):
                m.d.sync += restart.eq(1)
            with m.Else():
                m.d.sync += fifo.w_en.eq(byte != ESCAPE)
        wiring.connect(m, fifo.r_stream, framer.i)
        wiring.connect(m, framer.o, wiring.flipped(self.o))
        self._attach(m, framer, restart)
        return m

    def _attach(self, m: Module, framer: Framer, restart: Signal) -> None:
        core, x, y = self._core, framer.x, framer.y
        if hasattr(core, "rst"):
            m.submodules.core = core
            m.d.comb += core.rst.eq(restart)
        else:
            m.submodules.core = ResetInserter(restart)(core)
        if hasattr(core, "x"):
            m.d.comb += [Value.cast(core.x).eq(x.payload), y.payload.eq(core.y)]
            m.d.comb += [y.valid.eq(x.valid), x.ready.eq(y.ready)]
            return
        for name, source in {"s_axis": x, LOAD_PORT: framer.w}.items():
            if hasattr(core, f"{name}_tdata"):
                m.d.comb += [
                    getattr(core, f"{name}_tdata").eq(source.payload),
                    getattr(core, f"{name}_tvalid").eq(source.valid),
                    source.ready.eq(getattr(core, f"{name}_tready")),
                ]
        m.d.comb += [
            core.s_axis_tlast.eq(framer.x_last),
            y.payload.eq(core.m_axis_tdata),
            y.valid.eq(core.m_axis_tvalid),
            core.m_axis_tready.eq(y.ready),
        ]


class SerialBridge(wiring.Component):
    """`bridge` on the lines `rx` and `tx`, at `divisor` clocks a bit."""

    rx: Signal
    tx: Signal

    def __init__(self, bridge: Bridge, divisor: int) -> None:
        self._parts = UartReceiver(divisor), bridge, UartTransmitter(divisor)
        super().__init__({"rx": In(1, init=1), "tx": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        receiver, bridge, transmitter = self._parts
        m.submodules.receiver, m.submodules.bridge, m.submodules.transmitter = self._parts
        wiring.connect(m, receiver.o, bridge.i)
        wiring.connect(m, bridge.o, transmitter.i)
        m.d.comb += [receiver.rx.eq(self.rx), self.tx.eq(transmitter.tx)]
        return m


class BoardTop(wiring.Component):
    """`serial` on a board's pins. It resets itself after power-on, and blinks `led`."""

    clk: Signal
    rx: Signal
    tx: Signal
    led: Signal

    def __init__(self, serial: SerialBridge, clock_hz: float) -> None:
        self._serial, self._clock_hz = serial, clock_hz
        super().__init__({"clk": In(1), "rx": In(1, init=1), "tx": Out(1, init=1), "led": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.power_on = ClockDomain(reset_less=True)
        m.domains.sync = ClockDomain()
        m.submodules.serial = serial = self._serial
        clocks = Signal(int(self._clock_hz).bit_length())
        awake = Signal()
        m.d.power_on += clocks.eq(clocks + 1)
        with m.If(clocks[int(self._clock_hz * _POWER_ON_SECONDS).bit_length()]):
            m.d.power_on += awake.eq(1)
        m.d.comb += [
            ClockSignal("power_on").eq(self.clk),
            ClockSignal().eq(self.clk),
            ResetSignal().eq(~awake),
            serial.rx.eq(self.rx),
            self.tx.eq(serial.tx | ~awake),
            self.led.eq(clocks[-1]),
        ]
        return m
