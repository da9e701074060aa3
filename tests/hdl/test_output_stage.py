# amaranth: UnusedElaboratable=no
import itertools

import numpy as np
import pytest
from amaranth.hdl import Module, Shape, Signal

from macsim.arch.contents import Span
from macsim.arch.output import Unit
from macsim.arch.parameters import parameters
from macsim.fixed import Encoding, Format
from macsim.fixed.modes import ROUNDINGS
from macsim.hdl.codes import shape_of
from macsim.hdl.multipliers import long_product, product
from macsim.hdl.output import OutputUnit
from macsim.network import Requantize, Thresholds, golden
from tests.hdl.simulation import simulate


def every(shape):
    return (
        range(-(1 << shape.width - 1), 1 << shape.width - 1)
        if shape.signed
        else range(1 << shape.width)
    )


def outputs(stage, format, rows):
    unit = Unit(type(stage), (stage,), (format,))
    hardware, seen = OutputUnit(unit, parameters("parameters", unit)), []

    async def testbench(context, reset):
        await context.tick()
        context.set(hardware.i.valid, 1)
        for code in [*rows.ravel().tolist(), *[0] * (unit.latency - 1)]:
            context.set(hardware.i.code, code)
            await context.tick()
            if context.get(hardware.o.valid):
                seen.append(context.get(hardware.o.code))

    simulate(hardware, testbench)
    return np.reshape(seen, rows.shape)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(("taken", "given"), [("s6.0", "s4.0"), ("u5.0", "u3.0")])
def test_requantizing_every_code(rounding, taken, given):
    format, output = Format.parse(taken), Format.parse(given)
    stage = Requantize(
        [1, 3, -5, 7, 4, 13, 0, 9],
        [0, 2, 3, 4, 5, 30, 1, 1],
        Encoding(output, zero_point=[0, -9, 2, 1, 3, 2, 5, 40]),
        rounding,
        negative_multiplier=[1, 1, 6, 7, -4, 13, 2, 9],
        low=[output.min] * 6 + [1, 2],
        high=[output.max] * 5 + [5, 6, 2],
    )
    rows = np.tile(np.array(every(shape_of(format)))[:, None], 8)
    assert np.array_equal(outputs(stage, format, rows), golden.apply(stage, rows))


@pytest.mark.parametrize(
    ("slope", "shift", "given"),
    [
        (1, 0, "s9.0"),
        (0, 0, "u2.0"),
        (-6, 2, "s4.0"),
        (-1, 0, "u3.0"),
        (11, 40, "s3.0"),
        (256, 3, "s9.0"),
        (1, 0, "u1.0"),
    ],
)
def test_requantizing_by_constants(slope, shift, given):
    stage = Requantize(slope, shift, Encoding(given, channels=1), "ceil")
    rows = np.arange(-16, 16)[:, None]
    assert np.array_equal(outputs(stage, Format(5), rows), golden.apply(stage, rows))


@pytest.mark.parametrize("count", [1, 2, 3, 6, 11, 15])
def test_thresholds_are_counted(rng, count):
    stage = Thresholds(np.sort(rng.integers(-20, 20, (2, count))), Encoding("s4.0", channels=2))
    rows = np.tile(np.arange(-16, 16)[:, None], 2)
    assert np.array_equal(outputs(stage, Format(5), rows), golden.apply(stage, rows))


@pytest.mark.parametrize("signs", list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize(
    "widths", [(1, 1), (2, 2), (1, 5), (5, 2), (3, 4), (7, 7), (4, 9), (8, 8), (17, 9), (33, 20)]
)
def test_products(rng, widths, signs):
    a, b = (Signal(Shape(*pair)) for pair in zip(widths, signs, strict=True))
    spans = [Span(codes[0], codes[-1]) for codes in (every(a.shape()), every(b.shape()))]
    m, span = Module(), Span.times(*spans)
    late, now = long_product(m, a, b, span), product(a, b, span)
    picks = [{low, high, *rng.integers(low, high + 1, 4).tolist()} for low, high, _ in spans]

    async def testbench(context, reset):
        for x, y in itertools.product(*picks):
            context.set(a, x)
            context.set(b, y)
            await context.tick().repeat(2)
            assert (context.get(now), context.get(late)) == (x * y, x * y)

    simulate(m, testbench)
