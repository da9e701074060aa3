# amaranth: UnusedElaboratable=no
import pytest

from macsim import Mac, MacsimError
from macsim.fixed import OVERFLOWS, ROUNDINGS
from macsim.hdl import MacCell
from macsim.network import golden
from tests.hdl.simulation import on_port, simulate
from tests.networks import random_codes

DEPTH = 6
MACS = [
    Mac("s8.4", "s8.4"),
    Mac("u8.0", "s3.0"),
    Mac("bipolar", "bipolar"),
    Mac("u32.0", "u20.0"),
    Mac("s4.0", "s4.0", "s10.2"),
    Mac("u4.2", "u4.2", "u6.2", overflow="wrap"),
    Mac("s3.3", "s3.3", "s4.-2", "ceil"),
    *(Mac("s5.2", "s4.2", "s6.2", mode, overflow) for mode in ROUNDINGS for overflow in OVERFLOWS),
]


@pytest.mark.parametrize("mac", MACS, ids=repr)
def test_every_partial_sum_equals_the_golden_model(rng, mac):
    cell = MacCell(mac, DEPTH)
    x, w = (random_codes(rng, format, (24, DEPTH)) for format in (mac.x, mac.w))
    x[0], w[0], x[1], w[1] = mac.x.min, mac.w.min, mac.x.max, mac.w.min
    biases = random_codes(rng, cell.format, 24) // 4

    async def testbench(context, reset):
        due = [0] * (cell.latency - 1)

        async def clock(total):
            while rng.random() < 0.2:
                context.set(cell.en, 0)
                await context.tick()
            context.set(cell.en, 1)
            await context.tick()
            due.append(total)
            assert context.get(cell.acc) == due.pop(0)

        for codes, weights, bias in zip(x.tolist(), w.tolist(), biases.tolist(), strict=True):
            for k in range(DEPTH):
                context.set(cell.x, on_port(codes[k], mac.x))
                context.set(cell.w, on_port(weights[k], mac.w))
                context.set(cell.bias, 0 if k else bias)
                context.set(cell.first, k == 0)
                for valid in [1] + [0] * rng.integers(2):
                    context.set(cell.valid, valid)
                    await clock(golden.dot(codes[: k + 1], weights[: k + 1], mac, bias))

    simulate(cell, testbench)


def test_an_exact_cell_needs_a_depth():
    with pytest.raises(MacsimError, match="needs `depth`"):
        MacCell(Mac("s8.0", "s8.0"))
