from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from macsim import Encoding, Mac, MacsimError
from macsim.arch import Vector, VectorSchedule
from macsim.cycle import Traffic, run_vector
from macsim.cycle.traffic import M_READY, M_VALID, S_READY, S_VALID
from macsim.network import IntegerNetwork, MacStage, golden
from tests.networks import Chain, network, rows_for


@st.composite
def schedules(draw):
    chain = Chain(draw(st.integers(0, 999)), draw(st.integers(1, 40)), "u8.0")
    for _ in range(draw(st.integers(0, 3))):
        chain.dense(draw(st.integers(1, 40))).requantize("s8.0")
    chain.dense(draw(st.integers(1, 20)))
    if chain.last.channels > 1 and (end := draw(st.sampled_from([0, 0, 1, 2, 3]))):
        chain.argmax() if end == 1 else chain.softmax(4, with_class=end == 3)
    arch = Vector(draw(st.integers(1, 35)), draw(st.sampled_from([1, 1, 2, 3, 8, 50])))
    return VectorSchedule(chain.network(), arch)


@given(schedules(), st.integers(0, 4))
def test_the_closed_form_equals_the_stepped_count(schedule, rows):
    codes = rows_for(schedule.network)[:rows]
    run = run_vector(schedule, codes)
    assert np.array_equal(run.codes, golden.run(schedule.network, codes))
    assert run.timing == schedule.timing(rows)
    assert 0 <= run.timing.utilization <= 1


@settings(max_examples=60)
@given(schedules(), st.integers(0, 999), st.lists(st.integers(0, 300), max_size=3))
def test_traffic_and_resets_change_no_output(schedule, seed, resets):
    codes = rows_for(schedule.network, 5)
    run = run_vector(schedule, codes, Traffic.random(seed, schedule.latency, tuple(resets)))
    assert np.array_equal(run.codes, golden.run(schedule.network, codes))


def test_a_wait_one_clock_short_gives_wrong_values():
    """The model has real hazards, and the schedule waits no longer than they need."""
    schedule = VectorSchedule(network("relu"), "vector:20")
    codes, (first, second, third) = rows_for(schedule.network), schedule.plans
    schedule.plans = (first, replace(second, lead=second.lead - 1), third)
    assert not np.array_equal(
        run_vector(schedule, codes).codes, golden.run(schedule.network, codes)
    )


def test_random_traffic_stalls_both_streams_and_keeps_offers_standing():
    schedule = VectorSchedule(network("relu"), "vector:4")
    traffic = Traffic.random(0, schedule.latency)
    pins = run_vector(schedule, rows_for(schedule.network), traffic, pins=True).pins
    for valid, ready in ((S_VALID, S_READY), (M_VALID, M_READY)):
        waiting = np.flatnonzero(pins & (valid | ready) == valid)
        assert len(waiting) > 5
        assert (pins[waiting + 1] & valid).all()


def test_a_long_run_is_recorded_whole():
    schedule = VectorSchedule(network("one_layer"), "vector:64x64")
    codes = rows_for(schedule.network, 1500)
    fractions = []
    run = run_vector(schedule, codes, pins=True, progress=fractions.append)
    assert len(fractions) > 2
    assert len(run.pins) == run.timing.cycles == schedule.timing(1500).cycles
    assert np.count_nonzero(run.pins & M_VALID) == run.codes.size


def test_a_worked_trace():
    stage = MacStage([[2], [-1], [4]], 10, Mac("s4.0", "s4.0"))
    schedule = VectorSchedule(IntegerNetwork(Encoding("s4.0", channels=3), [stage]), "vector:1")
    trace = run_vector(schedule, [[3, 5, -2]], trace=range(100)).trace
    assert trace.clocks == range(9)
    assert trace["issue"].tolist() == [0, 1, 1, 1, 0, 0, 0, 0, 0]
    assert trace["x0"].tolist() == [0, 3, 5, -2, 0, 0, 0, 0, 0]
    assert trace["lane0_w0"].tolist() == [0, 2, -1, 4, 0, 0, 0, 0, 0]
    assert trace["lane0_acc"].tolist() == [0, 0, 0, 0, 0, 16, 11, 3, 3]
    assert trace["m_axis_tdata"].tolist() == [0, 0, 0, 0, 0, 0, 0, 0, 3]


@pytest.mark.parametrize(
    ("window", "cause"),
    [
        (range(10**9, 10**9 + 1), "run ends at"),
        (range(10**9), "too long"),
        (range(-1, 4), "from 0"),
    ],
)
def test_bad_trace_windows(window, cause):
    schedule = VectorSchedule(network("relu"), "vector:1")
    with pytest.raises(MacsimError, match=cause):
        run_vector(schedule, rows_for(schedule.network, 10_000), trace=window)
