# amaranth: UnusedElaboratable=no
import subprocess
from dataclasses import replace

import pytest
from amaranth.back import rtlil
from amaranth.hdl import Module, Shape, Signal
from amaranth.sim import Simulator

from macsim.arch import Unrolled
from macsim.arch.circuit import Circuit
from macsim.arch.circuit.polarity import Polarities
from macsim.fixed import Encoding, Format
from macsim.hdl import to_verilog
from macsim.hdl.circuit import emit
from macsim.hdl.unrolled import UnrolledLogic
from macsim.network import IntegerNetwork
from tests.arch.circuits import FAMILIES, expected, lowered, on_ports, probes, random_layer


def simulated(circuit, rows, stages, family=None, latency=0):
    m, latency, seen = Module(), max(latency, *stages), []
    m.d.sync += Signal().eq(1)
    ports = [Signal(Shape(circuit[a].width, circuit[a].signed)) for a in circuit.inputs]
    outputs = emit(m, circuit, ports, stages, latency, family)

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


@pytest.mark.parametrize("seed", range(36))
def test_logic_equals_the_golden_model(seed):
    format, layer = random_layer(seed)
    family = FAMILIES[seed // 9 % 3]
    circuit = lowered(format, layer, family)
    rows = probes(format, layer[0], count=12)
    rows = rows[:: len(rows) // 24 + 1]
    stages = [int(time / 5) * (seed % 2) for time in circuit.arrivals(family)]
    seen = simulated(circuit, on_ports(format, rows).tolist(), stages)
    assert seen == expected(layer, rows).tolist()


def packed(format, row):
    codes = on_ports(format, row).tolist()
    return sum(code % 2**format.bits << format.bits * k for k, code in enumerate(codes))


def test_verilog_equals_the_golden_model(tool, tmp_path):
    modules, count = [], 0
    for seed in range(99, 104):
        format, layer = random_layer(seed)
        network = IntegerNetwork(Encoding(format, [1.0] * layer[0].inputs), layer)
        design = UnrolledLogic(network, Unrolled(0, family=FAMILIES[seed % 2]))
        widths = [len(port.as_value()) for port in (design.x, design.y)]
        modules += [
            to_verilog(design, f"layer{seed}"),
            f"module check{seed}; reg [{widths[0] - 1}:0] x; wire [{widths[1] - 1}:0] y;",
            f"layer{seed} layer(.x(x), .y(y)); initial begin",
        ]
        rows = probes(format, layer[0], count=60)
        for row, codes in zip(rows, expected(layer, rows), strict=True):
            x, y = packed(format, row), packed(network.output.format, codes)
            modules.append(f"x = {widths[0]}'d{x}; #1 $display(y === {widths[1]}'d{y});")
        modules.append("end endmodule")
        count += len(rows)
    (tmp_path / "all.v").write_text("\n".join(modules))
    subprocess.run([tool("iverilog"), "-g2005", "-o", "sim", "all.v"], cwd=tmp_path, check=True)
    done = subprocess.run([tool("vvp"), "-n", "sim"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["1"] * count


@pytest.mark.parametrize("inverted", [False, True])
def test_a_chain_is_cut_where_one_bit_meets_itself(inverted):
    circuit = Circuit()
    x, y = circuit.input(Format(4)), circuit.input(Format(2))
    a, b = circuit.add(x, y, 2), circuit.subtract(x, y, 3)
    sums = [
        circuit.add(x, x, 2, carry=1),
        circuit.add(a, b),
        circuit.subtract(a, circuit.invert(b)[0]),
        circuit.subtract(x, circuit.invert(x)[0], 1),
    ]
    for index in sums:
        circuit.nodes[index] = replace(circuit[index], inverted=inverted)
        assert Polarities(circuit.nodes).twins(circuit[index])
    circuit, rows = circuit.finish(sums), [[p, q] for p in range(-8, 8) for q in range(-2, 2)]
    wanted = [[5 * p + 4, 2 * p - 4 * q, 2 * p - 4 * q + 1, 3 * p + 2] for p, q in rows]
    assert simulated(circuit, rows, [0] * len(circuit)) == wanted


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_registered_carry_is_complemented_only_on_ice40(family, sign):
    circuit = Circuit()
    a, b, c = (circuit.input(Format(4, signed=False)) for _ in range(3))
    first = circuit.add(a, b) if sign > 0 else circuit.subtract(a, b)
    circuit = circuit.finish([circuit.add(first, c)])
    stages = [0] * (len(circuit) - 1) + [1]
    rows = [[a, b, a ^ b] for a in range(16) for b in (0, 1, 8, 15)]
    assert simulated(circuit, rows, stages, family, 2) == [[a + sign * b + c] for a, b, c in rows]
    m, ports = Module(), [Signal(4) for _ in range(3)]
    emit(m, circuit, ports, stages, 2, family)
    assert ("held_" in rtlil.convert(m, ports=ports)) == (family == "ice40" and sign > 0)
