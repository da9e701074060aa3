from dataclasses import replace

import numpy as np
import pytest

from macsim import MacsimError
from macsim.arch import schedule_for
from macsim.arch.defects import Defects
from macsim.cycle import Traffic, run_engine
from macsim.cycle.traffic import M_READY, S_READY, S_VALID
from macsim.network import golden
from tests.convolutions import CONVOLUTIONS, Maps, random_convolution
from tests.networks import Chain, network, rows_for

FLOWS = ("os", "ws", "is")


def random_schedule(rng, flow):
    inputs, *layers = rng.integers(1, 24, rng.integers(2, 5)).tolist()
    chain = Chain(0, inputs, "s6.0")
    for neurons in layers:
        chain.dense(neurons, "s5.0").requantize("s6.0")
    rows, columns, stages = *rng.integers(1, 12, 2), rng.integers(0, 4)
    return schedule_for(chain.network(), f"systolic:{rows}x{columns}:{flow}:p{stages}")


@pytest.mark.parametrize("flow", FLOWS)
def test_the_closed_form_equals_the_stepped_count_for_any_rows(rng, flow):
    for _ in range(25):
        schedule = random_schedule(rng, flow)
        codes = rows_for(schedule.network, 400)
        for rows in (*range(3 * schedule.batch + 2), *rng.integers(40, 400, 2).tolist()):
            assert run_engine(schedule, codes[:rows]).timing == schedule.timing(rows)


@pytest.mark.parametrize("flow", FLOWS)
def test_stalls_and_resets_change_no_output(rng, flow):
    short = 0
    for seed in range(40):
        schedule = random_schedule(rng, flow)
        codes = rows_for(schedule.network, 30)
        resets = tuple(rng.integers(0, 4 * schedule.latency, 3).tolist())
        run = run_engine(schedule, codes, Traffic.random(seed, schedule.latency, resets), pins=True)
        assert np.array_equal(run.codes, golden.run(schedule.network, codes))
        assert run.timing.cycles == len(run.pins)
        short += np.count_nonzero(run.batches["lane"])
    assert short > 40


@pytest.mark.parametrize("flow", FLOWS)
def test_a_row_does_not_wait_for_the_rest_of_the_next(flow):
    schedule = schedule_for(network("relu"), f"systolic:4x4:{flow}")
    pattern = np.full(4096, M_READY, np.uint8)
    pattern[:30] |= S_VALID  # A row has 23 inputs.
    pattern[2000:] |= S_VALID
    codes = rows_for(schedule.network, 6)
    run = run_engine(schedule, codes, Traffic(pattern), pins=True)
    assert run.timing.latency == schedule.latency + 7
    assert run.batches[["lane", "rows"]].tolist() == [(0, 1), (1, 3), (0, 2)]
    assert np.array_equal(run.codes, golden.run(schedule.network, codes))


def test_a_blocked_output_holds_four_batches():
    schedule = schedule_for(network("relu"), "systolic:3x4:os")
    pattern = np.full(8192, S_VALID, np.uint8)
    pattern[4000:] |= M_READY
    pins = run_engine(schedule, rows_for(schedule.network, 20), Traffic(pattern), pins=True).pins
    assert np.count_nonzero(pins[:4000] & S_READY) == 4 * 3 * 23


@pytest.mark.parametrize("flow", FLOWS)
def test_the_largest_array(flow):
    schedule = schedule_for(Chain(0, 300, "s4.0").dense(260).network(), f"systolic:256x256:{flow}")
    codes = rows_for(schedule.network, 3)
    run = run_engine(schedule, codes)
    assert np.array_equal(run.codes, golden.run(schedule.network, codes))
    assert run.timing == schedule.timing(3)


def test_a_window_of_a_trace_is_part_of_the_whole():
    schedule = schedule_for(network("steps"), "systolic:2x3:ws")
    codes = rows_for(schedule.network, 5)
    whole, part = (run_engine(schedule, codes, trace=t).trace for t in (range(9999), range(40, 70)))
    assert whole.clocks == range(schedule.timing(5).cycles)
    assert whole["m_axis_tlast"].sum() == 5
    assert whole["issue"].sum() == 3 * sum(plan.busy for plan in schedule.plans)
    assert part["cell1_2_acc"].any()
    for name in whole.signals:
        assert np.array_equal(part[name], whole[name][40:70])
    with pytest.raises(MacsimError, match="start it earlier"):
        run_engine(schedule, codes, trace=range(9999, 10000))


@pytest.mark.parametrize(
    ("flow", "rows", "neurons"),
    [("os", slice(1, None, 3), slice(1, None, 4)), ("ws", slice(None), slice(2, None, 4))],
)
def test_a_stuck_bit_reaches_the_outputs_of_its_cell(flow, rows, neurons):
    schedule = schedule_for(network("one_layer"), f"systolic:3x4:{flow}")
    codes = rows_for(schedule.network, 60)
    run = run_engine(schedule, codes, defects=Defects.of(faults="1,2:product:3=1"))
    wrong = run.codes != golden.run(schedule.network, codes)
    assert wrong[rows, neurons].any(axis=0).all()
    assert wrong[rows, neurons].sum() == wrong.sum()
    assert run.timing == schedule.timing(60)


@pytest.mark.parametrize("flow", FLOWS)
def test_a_users_multiplier_makes_every_product(flow):
    net = Chain(0, 7, "s4.0").dense(5, "s4.0").network()
    codes, dense = rows_for(net, 10).astype(np.int64), net.layers[0].dense
    defects = Defects.of(lambda x, w: x * w | 1)
    run = run_engine(schedule_for(net, f"systolic:3x2:{flow}"), codes, defects=defects)
    assert np.array_equal(run.codes, (codes[:, :, None] * dense.weights | 1).sum(1) + dense.bias)


def check_convolution(net, arch, seed):
    schedule = schedule_for(net, f"systolic:{arch}")
    codes = rows_for(net, 3 * schedule.batch + 1)
    expected = golden.run(net, codes)
    for rows in (1, len(codes)):
        run = run_engine(schedule, codes[:rows])
        assert np.array_equal(run.codes, expected[:rows]), arch
        assert run.timing == schedule.timing(rows), arch
    assert sum(layer.macs for layer in run.timing.layers) == len(codes) * net.macs
    resets = np.random.default_rng(seed).integers(0, 3 * schedule.latency, 3).tolist()
    run = run_engine(schedule, codes, Traffic.random(seed, schedule.latency, tuple(resets)))
    assert np.array_equal(run.codes, expected), arch


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions_equal_the_golden_model_and_the_closed_form(name, flow):
    net = CONVOLUTIONS[name]().network()
    for seed, shape in enumerate(("1x1", "3x2", "2x5", "16x16")):
        check_convolution(net, f"{shape}:{flow}", seed)


@pytest.mark.parametrize("flow", FLOWS)
def test_convolutions_of_any_geometry(rng, flow):
    for seed in range(40):
        rows, columns, stages = *rng.integers(1, 7, 2), rng.integers(0, 3)
        check_convolution(random_convolution(seed), f"{rows}x{columns}:{flow}:p{stages}", seed)


@pytest.mark.parametrize("flow", FLOWS)
def test_a_convolution_waits_for_a_pool_no_longer_than_it_must(flow):
    maps = Maps((4, 4), 2, "s8.0").conv(3).requantize("s8.0").pool("max", kernel=2, stride=2)
    net = maps.conv(2, kernel=2).network()
    schedule, codes = schedule_for(net, f"systolic:3x4:{flow}"), rows_for(net, 12)
    assert np.array_equal(run_engine(schedule, codes).codes, golden.run(net, codes))
    first, second = schedule.plans
    schedule.plans = replace(first, last_period=first.last_period - 1), second
    assert not np.array_equal(run_engine(schedule, codes).codes, golden.run(net, codes))
