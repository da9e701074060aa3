# amaranth: UnusedElaboratable=no
import pytest
from amaranth.hdl import Module, Shape, Signal
from amaranth.sim import Simulator

from macsim.hdl.circuit import emit
from tests.arch.circuits import FAMILIES, expected, lowered, on_ports, probes, random_layer


def simulated(circuit, rows, stages):
    m, latency, seen = Module(), max(stages), []
    m.d.sync += Signal().eq(1)
    ports = [Signal(Shape(circuit[a].width, circuit[a].signed)) for a in circuit.inputs]
    outputs = emit(m, circuit, ports, stages)

    async def testbench(context):
        for row in rows + rows[:1] * latency:
            for port, code in zip(ports, row, strict=True):
                context.set(port, code)
            seen.append([context.get(output) for output in outputs])
            await context.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(testbench)
    simulator.run()
    return seen[latency:]


@pytest.mark.parametrize("seed", range(60))
def test_logic_equals_the_golden_model(seed):
    format, layer = random_layer(seed)
    family = FAMILIES[seed // 9 % 3]
    circuit = lowered(format, layer, family)
    rows = probes(format, layer[0], count=12)
    rows = rows[:: len(rows) // 24 + 1]
    stages = [int(time / 5) * (seed % 2) for time in circuit.arrivals(family)]
    seen = simulated(circuit, on_ports(format, rows).tolist(), stages)
    assert seen == expected(layer, rows).tolist()
