# amaranth: UnusedElaboratable=no
import itertools

import numpy as np
import pytest
from amaranth.hdl import Module
from amaranth.lib import wiring

from macsim.arch.datapath import covering
from macsim.arch.output import giving_sum, plan_units
from macsim.arch.parameters import head_parameters, parameters
from macsim.fixed import Encoding, Format
from macsim.hdl.output import OutputLanes
from macsim.hdl.reduction import Reducer
from macsim.network import Transpose, golden
from tests.hdl.simulation import simulate
from tests.visits import CASES, network_of, streams


def through_units(units, feeds, skew):
    """What each lane gives, with its clocks. A feed has (code, layer, last) or None each clock."""
    m, seen = Module(), [[] for _ in feeds]
    chain = [OutputLanes(unit, parameters("table", unit), len(feeds), skew) for unit in units]
    m.submodules += chain
    for before, after in itertools.pairwise(chain):
        for given, taken in zip(before.o, after.i, strict=True):
            wiring.connect(m, given, taken)

    async def testbench(context, reset):
        await context.tick()
        for clock in range(len(feeds[0]) + 40):
            for lane, (i, o) in enumerate(zip(chain[0].i, chain[-1].o, strict=True)):
                own = clock - lane * skew
                beat = feeds[lane][own] if 0 <= own < len(feeds[lane]) else None
                context.set(i.valid, beat is not None)
                for port, value in zip((i.code, i.layer, i.last), beat or (-1, 0, 1), strict=True):
                    context.set(port, value)
                if context.get(o.valid):
                    seen[lane].append((own, *map(context.get, (o.code, o.layer, o.last))))
            await context.tick()

    simulate(m, testbench)
    return seen


@pytest.mark.parametrize(
    ("case", "lanes", "skew"), [*((case, 1, 0) for case in CASES), ("narrow", 2, 0), ("line", 3, 1)]
)
def test_units_give_the_golden_codes_on_time(rng, case, lanes, skew):
    network = network_of(case)
    units = plan_units(network.layers)
    latency = sum(unit.latency for unit in units)
    feeds, expected = [[] for _ in range(lanes)], [[] for _ in range(lanes)]
    for gaps in (0, 0.4):
        rows = [list(streams(network, rng)) for _ in range(lanes)]
        for number, layer in enumerate(network.layers):
            pauses = rng.geometric(1 - gaps, len(rows[0][number][0])) - 1
            for feed, wanted, row in zip(feeds, expected, rows, strict=True):
                (sums, outputs), clocks = row[number], []
                for k, (code, pause) in enumerate(zip(sums, pauses, strict=True)):
                    feed += [*[None] * pause, (code, number, k == len(sums) - 1)]
                    clocks.append(len(feed) - 1)
                wanted += [
                    (clocks[giving_sum(layer, k)] + latency, code, number, k == len(outputs) - 1)
                    for k, code in enumerate(outputs)
                ]
    assert through_units(units, feeds, skew) == expected


@pytest.mark.parametrize(("pixels", "channels"), [(1, 1), (1, 4), (5, 1), (2, 2), (4, 2), (3, 5)])
@pytest.mark.parametrize("format", [Format.parse("u6.0"), Format.parse("bipolar")], ids=str)
def test_transposing_rows_with_and_without_gaps(rng, format, pixels, channels):
    count = pixels * channels
    stage = Transpose(channels, Encoding(format, channels=count))
    rows = format.min + format.spacing * rng.integers(0, format.levels, (7, count))
    hardware = Reducer(stage, covering([format]), head_parameters(stage, format))
    pauses = np.where(np.arange(rows.size) < 4 * count, 0, rng.integers(0, 3, rows.size))
    clocks, seen = np.cumsum(pauses + 1).tolist(), []

    async def testbench(context, reset):
        places = {clock: k for k, clock in enumerate(clocks)}
        for clock in range(clocks[-1] + count + 9):
            k = places.get(clock, -1)
            context.set(hardware.i.valid, k >= 0)
            context.set(hardware.i.code, int(rows.flat[k]))
            context.set(hardware.i.last, k % count == count - 1)
            if context.get(hardware.o.valid):
                seen.append((clock, context.get(hardware.o.code), context.get(hardware.o.last)))
            await context.tick()

    simulate(hardware, testbench)
    assert seen == [
        (end + hardware.latency + k, code, k == count - 1)
        for end, row in zip(clocks[count - 1 :: count], golden.apply(stage, rows), strict=True)
        for k, code in enumerate(row.tolist())
    ]
