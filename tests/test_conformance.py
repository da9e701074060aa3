"""Every engine and architecture against the golden model, on networks that use every stage.

A new stage joins by a line in `tests/networks.py` or `tests/convolutions.py`, and a new
architecture by one in `ARCHS`.
"""

import itertools

import numpy as np
import pytest

import macsim as ms
from macsim.arch import schedule_for
from macsim.flow.designs import design_for
from macsim.flow.progress import silent
from macsim.flow.simulators import SIMULATORS
from macsim.flow.stimulus import extreme_rows, tie_rows
from macsim.flow.vectors import Answers
from macsim.network import golden
from tests import networks
from tests.convolutions import CONVOLUTIONS
from tests.networks import CHAINS, rows_for

ARCHS = ["vector:1", "vector:3", "vector:4x3", "vector:17x8"]
SATURATING = ("saturating", "symmetric", "pooled_first")  # An adder tree refuses these.
CASES = [(n, arch) for n in CHAINS for arch in ARCHS if n not in SATURATING or "x" not in arch]
ARRAYS = [
    f"systolic:{s}:{flow}" for s in ("3x2", "2x5", "1x1", "4x4") for flow in ("os", "ws", "is")
]
LARGE = ["systolic:20x17:os:p0", "systolic:17x20:ws:p3", "systolic:5x33:is:p2"]
ARRAY_CASES = [(name, arch) for name in CHAINS for arch in ARRAYS + LARGE]
UNROLLED = ["unrolled", "unrolled:0", "unrolled:3"]
UNROLLED_CASES = [(name, arch) for name in CHAINS for arch in UNROLLED]
MAP_CASES = [
    (name, arch)
    for name in CONVOLUTIONS
    for arch in (ARCHS[:2] if name in SATURATING else ARCHS) + ARRAYS[:6] + UNROLLED[:1]
]


def network(name):
    return networks.network(name) if name in CHAINS else CONVOLUTIONS[name]().network()


def rows_and_outputs(net, count):
    count = min(count, 6) if net.layers[0].dense.patches else count  # The golden model is slow.
    kinds = extreme_rows(net), tie_rows(net), rows_for(net, count)
    codes = np.concatenate([rows[:count] for rows in kinds])
    return codes, golden.run(net, codes)


@pytest.mark.parametrize("name", [*CHAINS, *CONVOLUTIONS])
def test_kernels(name):
    net = ms.Network.of(network(name))
    codes, expected = rows_and_outputs(net, 50)
    assert np.array_equal(net.run_codes(codes), expected)


@pytest.mark.parametrize(("name", "arch"), CASES + ARRAY_CASES + UNROLLED_CASES + MAP_CASES)
def test_cycle_model(name, arch):
    net = ms.Network.of(network(name))
    codes, expected = rows_and_outputs(net, 50)
    result = ms.simulate(net, net.input.decode(codes), arch)
    assert np.array_equal(result.codes, expected)
    assert result.layers == schedule_for(net, arch).timing(len(codes)).layers


def hardware_cases():
    for number, (name, arch) in enumerate(CASES):
        yield "icarus", name, arch
        if arch != ARCHS[-1]:
            yield "amaranth", name, arch
        if number % 7 == 0:  # Each of these compiles C++.
            yield "verilator", name, arch
    # Each network meets each dataflow in Icarus, on shapes that take turns.
    for number, (name, flow) in enumerate(itertools.product(CHAINS, range(3))):
        yield "icarus", name, ARRAYS[3 * (number % 4) + flow]
        if number // 3 % 3 == flow:
            yield "amaranth", name, ARRAYS[3 + flow]
        if number % 16 == 7:
            yield "verilator", name, ARRAYS[flow]
    # Each network meets two of these in Icarus. A softmax is too large for Amaranth's simulator.
    for number, (name, arch) in enumerate(UNROLLED_CASES):
        if arch == "unrolled:0" or number % 2:
            yield "icarus", name, arch
        elif name != "softmax":
            yield "amaranth", name, arch
        if number in (12, 37):
            yield "verilator", name, arch
    # Each convolution meets a vector unit and an array in Icarus. The smaller ones are unrolled.
    for number, name in enumerate(CONVOLUTIONS):
        yield "icarus", name, ARCHS[(number + 3) % len(ARCHS)]
        yield "icarus", name, ARRAYS[number]
        if name != "lenet":
            yield "icarus", name, "unrolled"
    yield "amaranth", "binary", "vector:4x2"
    yield "verilator", "separable", "vector:4x2"


@pytest.mark.parametrize(("simulator", "name", "arch"), list(hardware_cases()))
def test_hardware(tool, simulator, name, arch):
    for program in SIMULATORS[simulator].missing():
        tool(program)
    design = design_for(network(name), arch, "macsim_top")
    codes, expected = rows_and_outputs(design.network, 3)
    vectors, modelled = design.vectors(Answers.of(design.network, codes, golden.apply))
    assert np.array_equal(modelled, expected) or not design.clocked
    assert SIMULATORS[simulator].run(design, vectors, silent) == (0, "")
