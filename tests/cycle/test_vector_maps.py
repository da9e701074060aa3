from dataclasses import replace

import numpy as np
import pytest

from macsim.arch import VectorSchedule
from macsim.cycle import Traffic
from macsim.cycle.vector import run_vector
from macsim.flow.designs import design_for
from macsim.flow.progress import silent
from macsim.flow.simulators import SIMULATORS
from macsim.flow.stimulus import random_rows
from macsim.flow.vectors import Answers
from macsim.network import golden
from tests.convolutions import CONVOLUTIONS, Maps, random_convolution

ARCHS = [
    "vector:1",
    "vector:3",
    "vector:8",
    "vector:2x2",
    "vector:4x3",
    "vector:17x4",
    "vector:2x6",
]


def rows_for(network, count):
    return random_rows(np.random.default_rng(0), network.input.format, (count, network.inputs))


@pytest.mark.parametrize("seed", range(60))
def test_any_convolution_has_the_golden_codes_and_the_closed_forms_timing(seed):
    network = random_convolution(seed)
    codes = rows_for(network, 5)
    expected = golden.run(network, codes)
    for arch in ARCHS:
        schedule = VectorSchedule(network, arch)
        run = run_vector(schedule, codes)
        assert np.array_equal(run.codes, expected), arch
        assert run.timing == schedule.timing(len(codes)), arch
        traffic = Traffic.random(seed, schedule.latency, resets=(schedule.latency // 2,))
        assert np.array_equal(run_vector(schedule, codes, traffic).codes, expected), arch


@pytest.mark.parametrize("seed", range(14))
def test_any_convolution_in_hardware(seed):
    network = random_convolution(seed)
    design = design_for(network, ARCHS[seed % len(ARCHS)], "macsim_top")
    vectors, _ = design.vectors(Answers.of(network, rows_for(network, 3), golden.apply))
    assert SIMULATORS["amaranth"].run(design, vectors, silent) == (0, "")


def test_a_wait_for_a_map_is_as_short_as_it_can_be():
    network = CONVOLUTIONS["lenet"]().network()
    schedule, codes = VectorSchedule(network, "vector:8"), rows_for(network, 20)
    *others, last = schedule.plans
    assert last.lead > 0
    schedule.plans = (*others, replace(last, lead=last.lead - 1))
    assert not np.array_equal(run_vector(schedule, codes).codes, golden.run(network, codes))


def test_a_beat_takes_as_many_channels_as_share_a_word():
    def beats(channels, **settings):
        network = Maps((4, 4), channels, "s4.0", **settings).conv(2, kernel=3).network()
        return VectorSchedule(network, "vector:2x4").plans[0].beats

    assert [beats(8), beats(6), beats(3), beats(8, channels_first=True)] == [18, 27, 27, 72]


def test_the_activation_memory_holds_the_largest_pair_of_maps():
    maps = Maps((2, 2), 1, "s4.0")
    for filters in (9, 1, 2, 8, 1):
        maps.conv(filters).requantize("s4.0")
    schedule = VectorSchedule(maps.network(), "vector:2")
    assert schedule.activation_words == 4 * 10
    codes = rows_for(schedule.network, 3)
    assert np.array_equal(run_vector(schedule, codes).codes, golden.run(schedule.network, codes))


def test_a_row_that_is_mostly_skipped_still_takes_a_clock_a_beat():
    schedule = VectorSchedule(Maps((6, 6), 1, "s4.0").conv(1, stride=3).network(), "vector:1")
    assert schedule.cycles_per_row == 36
    assert run_vector(schedule, rows_for(schedule.network, 6)).timing == schedule.timing(6)


def dense_then_convolution():
    maps = Maps((1, 7), 1, "s4.0").dense(12).requantize("s4.0")
    maps.size, maps.channels = (2, 3), 2
    return maps.conv(5, kernel=2, padding=1).requantize("s4.0").argmax()


@pytest.mark.parametrize(
    "build",
    [
        dense_then_convolution,
        lambda: Maps((1, 1), 1, "s4.0").conv(1),
        lambda: Maps((1, 1), 4, "u4.0").conv(3, kernel=3, padding=1).requantize("u4.0").conv(2),
        lambda: Maps((2, 2), 2, "s4.0").conv(6, groups=2, stride=5, padding=3).transpose(),
    ],
)
def test_odd_shapes_in_hardware(build):
    network = build().network()
    answers = Answers.of(network, rows_for(network, 4), golden.apply)
    design = design_for(network, "vector:2x4", "macsim_top")
    vectors, modelled = design.vectors(answers)
    assert np.array_equal(modelled, answers.outputs)
    assert SIMULATORS["amaranth"].run(design, vectors, silent) == (0, "")


def test_a_trace_shows_the_fill_in_the_padding():
    network = Maps((1, 3), 1, "u4.0", seed=1).conv(1, kernel=(1, 3), padding="same").network()
    (fill,), row = network.layers[0].dense.fill, [1, 2, 3]
    trace = run_vector(VectorSchedule(network, "vector:1"), [row], trace=range(40)).trace
    assert fill not in (0, *row)
    assert trace["x0"][trace["issue"] == 1].tolist() == [fill, 1, 2, 1, 2, 3, 2, 3, fill]
