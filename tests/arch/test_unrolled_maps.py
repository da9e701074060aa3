"""Convolutions and pools as unrolled logic: exact, searched for once, and sized beforehand."""

import numpy as np
import pytest

import macsim as ms
from macsim.arch import schedule_for
from macsim.arch.area import estimate_area
from macsim.arch.circuit import Circuit, layers, nodes
from macsim.arch.circuit.maximum import maximum
from macsim.arch.unrolled_maps import repeats
from macsim.arch.unrolled_size import rough_cells
from macsim.cycle.unrolled import run_unrolled
from macsim.fixed import Encoding, Mac
from macsim.flow.stimulus import random_rows
from macsim.network import IntegerNetwork, MacStage, Patches, golden
from tests.convolutions import CONVOLUTIONS, Maps, random_convolution


def assert_exact(net, arch="unrolled"):
    format = net.input.format
    rows = random_rows(np.random.default_rng(0), format, (12, net.inputs))
    rows[0], rows[1] = format.min, format.max
    schedule = schedule_for(net, arch)
    run = run_unrolled(schedule, rows)
    assert np.array_equal(run.codes, golden.run(net, rows))
    assert run.timing == schedule.timing(len(rows))
    return schedule


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_the_cycle_model_is_exact_and_the_estimates_are_near(name):
    net = CONVOLUTIONS[name]().network()
    schedule = assert_exact(net)
    assert 0.4 < rough_cells(net, "ice40") / schedule.circuit.cells("ice40") < 2.5
    estimate = estimate_area(net, "unrolled", "hx8k").resources
    assert 0.6 < estimate.logic_cells / schedule.resources().logic_cells < 1.7


@pytest.mark.parametrize("seed", range(12))
def test_any_geometry(seed):
    assert_exact(random_convolution(seed), ("unrolled:0", "unrolled:3")[seed // 2 % 2])


@pytest.mark.parametrize(
    "mac",
    [("s6.0", "floor", "wrap"), ("s6.0", "half_even", "saturate_symmetric"), ("s9.1", "half_away")],
)
def test_groups_of_a_mac_that_rounds_or_limits_each_step(mac):
    maps = Maps((3, 3), 4, "s4.1").conv(4, "s4.1", 2, mac, kernel=2, padding=1)
    assert_exact(maps.network())


@pytest.mark.parametrize("format", ["bipolar", "u1.0", "ternary", "s4.0"])
@pytest.mark.parametrize("reduce", ["max", "sum"])
def test_a_pool_alone(reduce, format):
    net = Maps((4, 3), 2, format).pool(reduce, kernel=3, padding=1).network()
    circuit = assert_exact(net).circuit
    compares = any(isinstance(node, nodes.Compare) for node in circuit.nodes)
    assert compares == (reduce == "max" and net.input.format.bits > 1)


def test_the_largest_of_codes_of_any_ranges():
    rng = np.random.default_rng(0)
    for _ in range(200):
        ends, circuit = np.sort(rng.integers(-3, 4, (3, 2))), Circuit()
        codes = [circuit.port(*pair) for pair in ends.tolist()]
        rows = rng.integers(*ends.T, (50, 3), endpoint=True)
        circuit = circuit.finish([maximum(circuit, codes, "ice40")])
        assert np.array_equal(circuit.evaluate(rows)[:, 0], rows.max(axis=1))


@pytest.mark.parametrize("side", [4, 9])
def test_each_kind_of_window_is_searched_once(side, monkeypatch):
    searches, search = [], layers.lower_sums
    monkeypatch.setattr(layers, "lower_sums", lambda *a, **k: searches.append(a) or search(*a, **k))
    maps = Maps((side, side), 1, "u3.0").conv(1, kernel=3, padding=1).conv(1, kernel=3, padding=1)
    assert_exact(maps.network())
    assert len(searches) == 2 * 9


def test_positions_that_nothing_reads_are_left_out():
    maps = Maps((9, 9), 1, "u4.0").conv(2, kernel=2).requantize("u4.0")
    net = maps.pool("max", kernel=2, stride=7).network()
    assert repeats(net) == [4, 4, 3]
    assert_exact(net)


def test_a_large_one_is_refused_with_its_size():
    patches, mac = Patches((224, 224), 3, kernel=3, padding=1), Mac("u8.0", "s8.0")
    weights = np.random.default_rng(0).integers(-128, 128, (27, 16))
    stage = MacStage(weights, None, mac, patches=patches)
    net = IntegerNetwork(Encoding(mac.x, channels=patches.elements), [stage])
    with pytest.raises(ms.MacsimError, match=r"21,676,032 products .* logic cells .* vector:16"):
        schedule_for(net, "unrolled")
