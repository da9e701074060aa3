"""A simulated board on a pseudo-terminal, for a host that has no real one."""

import os
import select
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from amaranth.hdl import Module
from amaranth.sim import Simulator

from macsim.arch import DEFAULT_ARCH, AnyArch
from macsim.arch.link import Greeting
from macsim.errors import MacsimError
from macsim.flow.designs import design_for
from macsim.hdl.bridge import Bridge, SerialBridge
from macsim.hdl.uart import UartReceiver, UartTransmitter
from macsim.network import IntegerNetwork

#: Sees the bytes that pass one way, and returns those that arrive.
Noise: TypeAlias = Callable[[bytes], bytes]

_CLOCKS_A_BYTE = 3
_CLOCKS_A_POLL = 64


@dataclass
class _Cable:
    """The board's end of the pseudo-terminal."""

    end: int
    to_board: Noise
    to_host: Noise
    unplugged: threading.Event = field(default_factory=threading.Event)

    def read(self, wait: float) -> bytes:
        ready = select.select([self.end], [], [], wait)[0]
        return self.to_board(os.read(self.end, 4096)) if ready else b""

    def write(self, byte: int) -> None:
        # As on a real line, what the host has no room for is lost.
        if select.select([], [self.end], [], 0)[1]:
            os.write(self.end, self.to_host(bytes((byte,))))


def _simulate(bridge: Bridge, divisor: int | None, patience: int, cable: _Cable) -> Simulator:
    """It sleeps once nothing has moved for `patience` clocks, until the host speaks again."""
    m = Module()
    if divisor is None:
        m.submodules.bridge = bridge
        source, sink = bridge.i, bridge.o
    else:
        m.submodules.board = board = SerialBridge(bridge, divisor)
        m.submodules.host_out = sender = UartTransmitter(divisor)
        m.submodules.host_in = receiver = UartReceiver(divisor)
        m.d.comb += [board.rx.eq(sender.tx), receiver.rx.eq(board.tx)]
        source, sink = sender.i, receiver.o
    if not sink.signature.always_ready:
        m.d.comb += sink.ready.eq(1)

    async def serve(context: Any) -> None:
        pending: deque[int] = deque()
        offered, quiet, gap = False, 0, 0
        ticks = context.tick().sample(source.ready, sink.valid, sink.payload)
        async for _, _, ready, valid, byte in ticks:
            quiet, gap = quiet + 1, gap + 1
            if valid:
                cable.write(byte)
                quiet = 0
            if offered and ready:
                context.set(source.valid, 0)
                offered, quiet, gap = False, 0, 1
            if not pending and (quiet % _CLOCKS_A_POLL == 1 or quiet > patience):
                pending.extend(cable.read(0.02 if quiet > patience else 0))
            if pending and not offered and gap >= _CLOCKS_A_BYTE:
                context.set(source.payload, pending.popleft())
                context.set(source.valid, 1)
                offered, quiet = True, 0
            if cable.unplugged.is_set():
                return

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(serve)
    return simulator


@contextmanager
def virtual_board(
    network: IntegerNetwork,
    arch: AnyArch | str = DEFAULT_ARCH,
    *,
    loadable: bool = False,
    divisor: int | None = None,
    window: int = 512,
    to_board: Noise = bytes,
    to_host: Noise = bytes,
) -> Iterator[str]:
    """The name of a port, behind which Amaranth's simulator runs the bridge and the design.

    With `divisor`, the clocks in a bit, the UART is simulated too, which is much slower.
    `to_board` and `to_host` can lose or damage bytes. The port's baud rate has no effect.
    """
    if os.name != "posix":
        raise MacsimError("a virtual board needs a pseudo-terminal; use Linux, macOS or WSL")
    import tty

    design = design_for(network, arch, "macsim_top", loadable)
    bridge = Bridge(design.top, network, Greeting.of(network, arch, window, loadable=loadable))
    # The longest that the board can work on a full window without a byte going in or out.
    patience = 4 * (design.schedule.latency + window + 20 * (divisor or 1))
    ours, theirs = os.openpty()
    cable = _Cable(ours, to_board, to_host)

    def run(simulator: Simulator) -> None:
        try:
            simulator.run()
        finally:
            os.close(ours)

    try:
        tty.setraw(theirs)
        name = os.ttyname(theirs)
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(run, _simulate(bridge, divisor, patience, cable))
            try:
                yield name
            finally:
                cable.unplugged.set()
                running.result()
    finally:
        os.close(theirs)
