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
