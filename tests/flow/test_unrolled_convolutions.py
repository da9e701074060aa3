"""Unrolled convolutions as Verilog, and their proofs."""

import numpy as np
import pytest

import macsim as ms
from macsim.flow.progress import silent
from macsim.flow.proof.graph import prove_graph
from macsim.flow.proof.sat import solve
from macsim.flow.stimulus import every_row, random_rows
from tests.convolutions import CONVOLUTIONS, Maps, random_convolution
from tests.flow.test_proof import design_of, with_verilog, yosys  # noqa: F401
from tests.flow.test_proof_graph import (
    agrees,
    changed,
    circuit_of,
    mutations,
    statuses,
    well_formed,
)

NETWORKS = {name: lambda make=make: make().network() for name, make in CONVOLUTIONS.items()}
NETWORKS["seeded"] = lambda: random_convolution(4)


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("line", "unrolled:0"),
        ("binary", "unrolled"),
        ("planes", "unrolled:2"),
        ("seeded", "unrolled"),
    ],
)
def test_the_verilog_is_exact(name, arch, tool, tmp_path):
    tool("iverilog")
    net = NETWORKS[name]()
    rows = random_rows(np.random.default_rng(0), net.input.format, (8, net.inputs))
    assert ms.build(
        net, net.input.decode(rows), arch, tmp_path / "out", simulator="icarus"
    ).verified


@pytest.mark.parametrize("name", ["planes", "separable", "line", "binary", "seeded"])
def test_the_graph_is_proved(name):
    assert set(statuses(NETWORKS[name]())) == {"proved"}


def small(reduce, seed=0):
    maps = Maps((1, 3), 2, "s2.0", seed, channels_first=True)
    maps.conv(2, groups=2, kernel=(1, 2), padding=(0, 1)).requantize("u3.0")
    return maps.pool(reduce, kernel=(1, 3)).requantize("s3.0", each_element=True).transpose()


@pytest.mark.parametrize("reduce", ["max", "sum"])
def test_a_mutant_is_proved_only_if_it_is_equal(reduce, monkeypatch):
    monkeypatch.setattr("macsim.flow.proof.rows.MOST_ROWS", 0)
    net, unequal = small(reduce).network(), 0
    circuit, rows = circuit_of(net), every_row(net.input.format, net.inputs)
    assert statuses(net, circuit) == ["proved"]
    mutants = [(a, f) for a, node in enumerate(circuit.nodes) for _, f in mutations(node)]
    for index, fields in mutants[:: len(mutants) // 16]:
        if well_formed(mutant := changed(circuit, index, **fields)):
            equal = agrees(net, mutant, rows)
            unequal += not equal
            assert statuses(net, mutant) != ["refuted" if equal else "proved"]
    assert unequal


def test_a_pool_that_takes_the_smallest_is_refuted():
    net = Maps((2, 2), 1, "s8.0").pool("max", kernel=2).network()
    circuit = circuit_of(net)
    flag, a, b = circuit[circuit.outputs[0]].args
    assert statuses(net, circuit) == ["proved"]
    assert statuses(net, changed(circuit, circuit.outputs[0], args=(flag, b, a))) == ["refuted"]


def test_a_large_map_is_not_proved_and_says_why():
    net = Maps((33, 32), 1, "u2.0").conv(1).network()
    [verdict] = prove_graph(net, circuit_of(net))
    assert verdict.status == "not proved"
    assert "its map has 1,056" in verdict.detail


@pytest.mark.parametrize("reduce", ["max", "sum"])
def test_sat_tells_a_convolution_from_another(reduce, yosys):  # noqa: F811
    right, other = (design_of(small(reduce, seed).network()) for seed in range(2))
    assert solve(right, silent, 60).status == "proved"
    assert solve(with_verilog(right, other.verilog.result()), silent, 60).status == "refuted"
