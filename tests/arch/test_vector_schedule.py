import numpy as np
import pytest

from macsim import Encoding, Mac, MacsimError
from macsim.arch import Vector, VectorSchedule, parse_arch
from macsim.network import IntegerNetwork, MacStage, Requantize, Thresholds
from tests.networks import Chain, network


def test_names():
    assert parse_arch(" Vector:16X4 ") == Vector(16, 4)
    assert str(parse_arch("vector:8x1")) == "vector:8"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("vector", "write vector:LANES"),
        ("vector:-1", "write vector:LANES"),
        ("vector:4x", "write vector:LANES"),
        ("tpu", "unknown architecture 'tpu'"),
        ("vector:0", "0 lanes"),
        ("vector:8x0", "0 products"),
        ("vector:4096x1024", "multipliers"),
    ],
)
def test_bad_names(text, cause):
    with pytest.raises(MacsimError, match=cause):
        parse_arch(text)


def test_a_worked_schedule():
    chain = Chain(0, 64, "u8.0").dense(32).requantize("u8.0").dense(8).requantize("u8.0").dense(10)
    schedule = VectorSchedule(chain.network(), "vector:8")
    # The second layer starts at once on earlier folds' outputs. The third waits for its inputs.
    assert [(p.folds, p.beats, p.lead) for p in schedule.plans] == [
        (4, 64, 0),
        (1, 32, 0),
        (2, 8, 10),
    ]
    assert schedule.cycles_per_row == 4 * 64 + 32 + 10 + 2 * 8
    assert schedule.latency == 1 + schedule.cycles_per_row + 10 + 1
    assert schedule.timing(1000).utilization == pytest.approx(2384 / 8 / 314, abs=1e-4)


def test_memory_images():
    stage = MacStage(np.arange(1, 10).reshape(3, 3), [7, 8, 9], Mac("s4.0", "s8.0"))
    schedule = VectorSchedule(IntegerNetwork(Encoding("s4.0", channels=3), [stage]), "vector:2x2")
    words = [[[1, 2], [4, 5]], [[7, 8], [0, 0]], [[3, 0], [6, 0]], [[9, 0], [0, 0]]]
    assert schedule.weights.tolist() == words
    assert schedule.biases.tolist() == [[7, 8], [9, 0]]


def test_layers_share_output_units():
    units = VectorSchedule(network("mixed"), "vector:2").units
    assert [unit.kind for unit in units] == [Requantize, Thresholds, Requantize]
    assert len(VectorSchedule(network("relu"), "vector:2").units) == 1


def test_an_adder_tree_refuses_an_accumulator_that_can_saturate():
    with pytest.raises(MacsimError, match=r"one at a time.* use vector:4 "):
        VectorSchedule(network("saturating"), "vector:4x2")
    roomy = Chain(0, 4, "s4.0").dense(2, "s4.0", acc="s24.0").network()
    assert VectorSchedule(roomy, "vector:4x2").datapath.rules[0].limit is None


def test_a_rounding_accumulator_past_63_bits_is_refused():
    stage = MacStage([[1]], 0, Mac("s32.0", "s32.0", "s64.40"))
    with pytest.raises(MacsimError, match="more than 63 bits"):
        VectorSchedule(IntegerNetwork(Encoding("s32.0"), [stage]), "vector:1")
