import numpy as np
import pytest
from amaranth.sim import Simulator

from macsim.errors import MacsimError
from macsim.hdl.uart import UartReceiver, UartTransmitter, divisor_for

CLOCK = 1e-6
BYTES = [0x00, 0xFF, 0x55, 0xAA, 0x01, 0x80, 0x7F, *np.random.default_rng(0).bytes(17)]


def levels(byte, stop=1):
    return [0, *(byte >> bit & 1 for bit in range(8)), stop]


def receive(divisor, line):
    """The bytes received from `line`, a list of levels and how many clocks each lasts."""
    receiver, got = UartReceiver(divisor), []

    async def drive(context):
        for level, clocks in [(1, 5.13), *line, (1, 2 * divisor)]:
            context.set(receiver.rx, level)
            await context.delay(clocks * CLOCK)

    async def watch(context):
        async for _, _, valid, byte in context.tick().sample(receiver.o.valid, receiver.o.payload):
            got.extend([byte] * valid)

    simulator = Simulator(receiver)
    simulator.add_clock(CLOCK)
    simulator.add_testbench(drive)
    simulator.add_testbench(watch, background=True)
    simulator.run()
    return got


@pytest.mark.parametrize("divisor", [4, 5, 12, 25])
@pytest.mark.parametrize("speed", [0.98, 1, 1.02])
def test_receives_bytes_back_to_back_from_a_sender_that_is_off(divisor, speed):
    line = [(level, divisor / speed) for byte in BYTES for level in levels(byte)]
    assert receive(divisor, line) == BYTES


def test_drops_a_glitch_and_a_break():
    good = [(level, 12) for level in levels(0x42)]
    assert receive(12, [(0, 2), (1, 20), *good, (0, 400), (1, 12), *good]) == [0x42, 0x42]


@pytest.mark.parametrize("divisor", [4, 13])
def test_sends_bytes_back_to_back_with_exact_bits(divisor):
    sender, line = UartTransmitter(divisor), []

    async def drive(context):
        context.set(sender.i.valid, 1)
        for byte in BYTES:
            context.set(sender.i.payload, byte)
            await context.tick().until(sender.i.ready)
        context.set(sender.i.valid, 0)
        await context.tick().repeat(12 * divisor)

    async def watch(context):
        async for _, _, level in context.tick().sample(sender.tx):
            line.append(level)

    simulator = Simulator(sender)
    simulator.add_clock(CLOCK)
    simulator.add_testbench(drive)
    simulator.add_testbench(watch, background=True)
    simulator.run()
    wanted = [1, *np.repeat([level for byte in BYTES for level in levels(byte)], divisor)]
    assert line == wanted + [1] * (len(line) - len(wanted))


def test_a_baud_rate_must_divide_the_clock():
    assert [divisor_for(12e6, baud) for baud in (115_200, 1_000_000, 3_000_000)] == [104, 12, 4]
    with pytest.raises(MacsimError, match=r"25 MHz clock cannot make 3000000 baud.*1000000"):
        divisor_for(25e6, 3_000_000)
    with pytest.raises(MacsimError, match="baud rate must be a whole number"):
        divisor_for(12e6, 0)
