import numpy as np
import pytest

from macsim import Encoding, Mac
from macsim.flow.stimulus import extreme_rows, tie_rows
from macsim.network import IntegerNetwork, MacStage, Patches, Requantize, Thresholds, golden
from tests.convolutions import CONVOLUTIONS, Maps
from tests.networks import Chain, network


def test_extremes_reach_the_proven_bounds_of_the_heaviest_neurons():
    net = network("relu")
    dense = net.stages[0]
    sums = golden.apply(dense, extreme_rows(net))
    assert (sums.min(), sums.max()) == dense.mac.reach(dense.weights, dense.bias)


def test_ties_land_on_a_threshold_that_chance_would_miss(rng):
    dense = MacStage(rng.integers(-(2**11), 2**11, (40, 1)), 777, Mac("s12.0", "s12.0"))
    stages = [dense, Thresholds([[12345]], Encoding("u1.0"))]
    rows = tie_rows(IntegerNetwork(Encoding("s12.0", channels=40), stages))
    assert set(golden.apply(dense, rows).ravel().tolist()) == {12344, 12345}


def test_ties_tell_rounding_modes_apart():
    def net(rounding):
        return Chain(0, 30, "u8.0").dense(6).requantize("s8.0", rounding).network()

    rows = tie_rows(net("half_up"))
    assert len(rows) > 50
    differs = golden.run(net("half_up"), rows) != golden.run(net("half_down"), rows)
    assert np.all(differs.any(axis=1))


@pytest.mark.parametrize("first", [False, True])
def test_extremes_reach_the_proven_bounds_of_the_heaviest_filters(first):
    maps = Maps((6, 7), 4, "u4.0", channels_first=first)
    net = maps.conv(6, groups=2, kernel=3, padding=1, dilation=(1, 2)).network()
    dense = net.stages[0]
    sums = golden.apply(dense, extreme_rows(net)[:16])
    assert (sums.min(), sums.max()) == dense.mac.reach(dense.weights, dense.bias)


def test_a_filters_ties_are_solved_for_beside_its_padding(rng):
    patches = Patches((2, 2), 12, kernel=3, padding=1)
    weights, mac = rng.integers(-(2**11), 2**11, (54, 2)), Mac("s12.0", "s12.0")
    dense = MacStage(weights, 777, mac, patches=patches, groups=2, fill=np.arange(12))
    stages = [dense, Thresholds([[12345], [-999]], Encoding("u1.0", channels=2))]
    rows = tie_rows(IntegerNetwork(Encoding("s12.0", channels=48), stages))
    sums = golden.apply(dense, rows).reshape(len(rows), 4, 2)
    tied = np.isin(sums - [12345, -999], (-1, 0))
    assert tied.any(axis=(1, 2)).all()
    assert tied.any(axis=(0, 1)).all()
    assert tied.any(axis=(0, 2)).all()


def test_a_tie_before_a_max_pool_is_not_hidden_by_it():
    def net(rounding):
        maps = Maps((4, 4), 2, "u4.0").conv(1, kernel=2)
        maps.add(Requantize(1, 3, Encoding("s9.0", channels=1), rounding))
        return maps.pool("max", kernel=3).network()

    rows = tie_rows(net("half_up"))
    differs = golden.run(net("half_up"), rows) != golden.run(net("half_down"), rows)
    # The tie may share its maximum with a code that rounds down to it.
    assert len(rows) > 50
    assert differs.mean() > 0.7


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_every_convolution_has_rows_of_both_kinds(name):
    net = CONVOLUTIONS[name]().network()
    for rows in (extreme_rows(net), tie_rows(net)):
        assert len(net.input.format.check(rows, "rows")) > 10
        assert rows.shape[1] == net.inputs


def test_a_large_map_gets_fewer_rows():
    patches, mac = Patches(400, 3, kernel=3), Mac("u8.0", "s4.0")
    stages = [
        MacStage(np.ones((27, 2), int), 0, mac, patches=patches),
        Requantize(1, 5, Encoding("u8.0", channels=2)),
    ]
    net = IntegerNetwork(Encoding("u8.0", channels=patches.elements), stages)
    assert all(0 < len(rows) <= 4 for rows in (extreme_rows(net), tie_rows(net)))
