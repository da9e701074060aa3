import numpy as np
import pytest

import macsim as ms
from macsim.arch import parse_arch
from macsim.arch.products import product_cycles
from macsim.flow import seeded

ARCHS = ["vector:1", "vector:5", "vector:4x3", *(f"systolic:4x3:{d}" for d in ("os", "ws", "is"))]


def products(count):
    rng = np.random.default_rng(0)
    return [
        ms.Gemm(f"g{k}", *rng.integers(1, 14, 3).tolist(), groups=int(rng.choice([1, 1, 3])))
        for k in range(count)
    ]


@pytest.mark.parametrize("arch", ARCHS)
def test_the_closed_form_equals_the_stepped_count(arch):
    gemms = products(30)
    stepped = ms.simulate_topology(gemms, arch, values=True)
    assert stepped.stepped
    assert stepped.layers == ms.simulate_topology(gemms, arch).layers
    assert all(0 < layer.utilization <= 1 for layer in stepped.layers)


@pytest.mark.parametrize("arch", ["vector:2", "systolic:2x2:os"])
def test_stepping_checks_the_sums(arch, monkeypatch):
    monkeypatch.setattr(seeded, "prepare", lambda w, mac: lambda x: ms.matmul(x, w, mac) + 1)
    with pytest.raises(ms.CheckFailed, match="'fc', 12 stepped sums differ"):
        ms.simulate_topology(ms.Gemm("fc", 3, 4, 5), arch, values=True)


@pytest.mark.parametrize("arch", ARCHS[2:])
def test_a_trace_is_in_the_clocks_of_the_whole_run(arch):
    gemms = [ms.Gemm("a", 5, 6, 7), ms.Gemm("b", 9, 9, 9, groups=2)]
    first, second = (product_cycles(gemm, parse_arch(arch)) for gemm in gemms)
    for start in (first + 3, first + second - 12):
        result = ms.simulate_topology(gemms, arch, trace=range(start, start + 10))
        assert result.trace.clocks == range(start, start + 10)
    assert ms.simulate_topology(gemms, arch, trace=True).trace.clocks == range(first)
    with pytest.raises(ms.MacsimError, match="start it earlier"):
        ms.simulate_topology(gemms, arch, trace=range(first + second, first + second + 1))


def test_memory_stalls_add_to_the_cycles_and_narrow_operands_move_less():
    gemm, slow = ms.Gemm("fc", 64, 64, 64), ms.Memory(bandwidth=1)
    ideal = ms.simulate_topology(gemm, "systolic:8x8:os")
    wide, narrow = (
        ms.simulate_topology(gemm, "systolic:8x8:os", memory=slow, bits=bits) for bits in (8, 4)
    )
    assert ideal.layers[0].stall_cycles == 0
    assert wide.cycles == ideal.cycles + wide.layers[0].stall_cycles >= 3 * 64 * 64
    assert wide.memory.dram_bytes == 2 * narrow.memory.dram_bytes == 3 * 64 * 64
    assert narrow.energy.total < wide.energy.total


@pytest.mark.parametrize(
    ("topology", "settings", "message"),
    [
        (ms.Gemm("big", 10**5, 10**5, 10**5), {"values": True}, "days.*--max-hours"),
        (ms.Gemm("big", 2**15, 2**14, 1), {"values": True}, "operands and sums"),
        (ms.Gemm("long", 512, 512, 512), {"trace": range(10**6)}, "too long"),
        (ms.Gemm("fc", 2, 2, 2), {"timing": "scalesim", "values": True}, "cannot be stepped"),
        (ms.Gemm("fc", 2, 2, 2), {"timing": "exact"}, "unknown timing"),
        (ms.Gemm("fc", 2, 2, 2), {"bits": 0}, "operand width"),
        (ms.Gemm("fc", 2, 2, 2), {"memory": "64kB"}, "macsim.Memory"),
        ([], {}, "list of layers"),
    ],
)
def test_refusals(topology, settings, message):
    with pytest.raises(ms.MacsimError, match=message):
        ms.simulate_topology(topology, "systolic:8x8:ws", **settings)


def test_long_sums_get_their_room_at_the_default_width_too():
    deep = ms.Gemm("deep", 9, 7, 2**20)
    default, named = (ms.simulate_topology(deep, "systolic:4x4:ws", bits=b) for b in (None, 8))
    assert default.costs[0].gemm.widths.acc == 36
    assert default.energy == named.energy


def test_many_groups_count_towards_the_time_limit():
    with pytest.raises(ms.MacsimError, match="would take about"):
        ms.simulate_topology(ms.Gemm("many", 1, 1, 1, groups=5 * 10**7), values=True)


def test_a_bad_window_is_named_as_it_was_given():
    with pytest.raises(ms.MacsimError, match=r"range\(0, 40, 2\)"):
        ms.simulate_topology(products(1), trace=range(0, 40, 2))
