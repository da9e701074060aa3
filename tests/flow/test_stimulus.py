import numpy as np

from macsim import Encoding, Mac
from macsim.flow.stimulus import extreme_rows, tie_rows
from macsim.network import IntegerNetwork, MacStage, Thresholds, golden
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
