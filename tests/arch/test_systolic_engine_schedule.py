from dataclasses import replace

import numpy as np
import pytest

from macsim import MacsimError
from macsim.arch import SystolicSchedule, VectorSchedule, schedule_for
from macsim.arch.batches import BatchFlow
from tests.convolutions import Maps
from tests.networks import CHAINS, Chain, network

FLOWS = ("os", "ws", "is")


def test_each_kind_of_architecture_gets_its_schedule():
    net = network("relu")
    assert isinstance(schedule_for(net, "vector:4"), VectorSchedule)
    assert schedule_for(net, "vector:4").batch == 1
    assert [schedule_for(net, f"systolic:5x3:{flow}").batch for flow in FLOWS] == [5, 5, 3]
    with pytest.raises(MacsimError, match="vector:4 is not a systolic array"):
        SystolicSchedule(net, "vector:4")


def test_a_worked_example():
    """Two rows of 3 inputs and 2 neurons on a 2x2 `os` array, whose latency is 5."""
    schedule = SystolicSchedule(Chain(0, 3, "s4.0").dense(2).network(), "systolic:2x2:os")
    # Beats in on 0-5, start on 6, reads on 7-9, sums on 15 and 16, which are read on 17-20.
    timing = schedule.timing(2)
    assert (timing.cycles, timing.latency, timing.layers[0].stall_cycles) == (22, 20, 19)
    # A half of the results is taken from 6 to 20, so four rows need 15 clocks.
    assert (schedule.latency, schedule.cycles_per_row) == (17, 15 / 4)
    assert isinstance(SystolicSchedule(network("relu"), "systolic:1x1:os").cycles_per_row, int)


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("name", CHAINS)
def test_cycles_per_row_is_the_pace_of_a_long_run(name, flow):
    for shape in ("1x1", "3x2", "16x16", "256x256"):
        schedule = SystolicSchedule(network(name), f"systolic:{shape}:{flow}")
        rows, more = 10**15 + 1, 2 * schedule.batch
        shorter, longer = schedule.timing(rows), schedule.timing(rows + more)
        assert (longer.cycles - shorter.cycles) / more == schedule.cycles_per_row
        assert all(0 < layer.utilization <= 1 for layer in longer.layers)


def test_a_buffers_round_trip_can_set_the_pace():
    flow = BatchFlow(batch=2, beats=1, period=3, release=2, finish=20, results=1, pitch=1, tail=1)
    assert flow.two_batches == flow.run(104)[1] - flow.run(100)[1] == 22
    assert replace(flow, finish=4).two_batches == 6


@pytest.mark.parametrize(("flow", "share"), [("os", 1), ("ws", 8 / 10), ("is", 1)])
def test_folds_overlap(flow, share):
    """Only `ws` waits within a layer, for its partial sums to come round."""
    schedule = SystolicSchedule(Chain(0, 256, "s4.0").dense(256).network(), f"systolic:8x8:{flow}")
    assert schedule.timing(10**6).utilization == pytest.approx(share, abs=1e-3)


@pytest.mark.parametrize("flow", FLOWS)
def test_a_short_batch_takes_as_long_and_does_less(flow):
    schedule = SystolicSchedule(network("relu"), f"systolic:4x4:{flow}")
    for one, four in zip(schedule.timing(1).layers, schedule.timing(4).layers, strict=True):
        assert one.cycles - one.stall_cycles == four.cycles - four.stall_cycles
        assert 4 * one.macs == four.macs
    assert schedule.timing(0).cycles == 0


@pytest.mark.parametrize("flow", FLOWS)
def test_the_memory_holds_each_weight_once(flow):
    net = network("relu")
    stored = SystolicSchedule(net, f"systolic:5x7:{flow}").weights
    weights = np.concatenate([layer.dense.weights.ravel() for layer in net.layers])
    assert sorted(stored[stored != 0]) == sorted(weights[weights != 0])


@pytest.mark.parametrize(("flow", "share"), [("os", 1), ("ws", 4 / 6), ("is", 1)])
def test_folds_overlap_from_one_position_to_the_next(flow, share):
    net = Maps((16, 16), 8, "s4.0").conv(16, kernel=3, padding=1, groups=2).network()
    schedule = SystolicSchedule(net, f"systolic:4x4:{flow}")
    assert schedule.timing(10**6).utilization == pytest.approx(share, abs=1e-3)
    assert schedule.weights.size == net.layers[0].dense.weights.size


def test_the_banks_hold_only_pooled_maps_that_are_alive_together():
    maps = Maps((8, 8), 1, "u4.0").conv(4).requantize("u4.0").pool("max", kernel=2, stride=2)
    for filters in (1, 2, 3):
        maps.conv(filters).requantize("u4.0")
    assert SystolicSchedule(maps.dense(2).network(), "systolic:2x2:os").activation_words == 16 * 5
