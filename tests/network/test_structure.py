import numpy as np
import pytest

from macsim import Dense, Encoding, Mac, MacsimError, Model
from macsim.network import IntegerNetwork, MacStage, Requantize, Thresholds
from tests.networks import network


def test_forward_pass_of_the_textbook():
    hidden = Dense([[0.5, -0.4], [0.8, 0.2]], [0.1, -0.1], "relu")
    model = Model([hidden, Dense([[1], [0.6]], 0.2)], head="sigmoid")
    assert model.scores([1, 0]) == pytest.approx(0.8)
    assert model.run([1, 0]).round(2) == 0.69


@pytest.mark.parametrize(
    ("activation", "labels"),
    [("step", [0, 1, 1]), ("strict_step", [0, 0, 1]), ("sign", [-1, 1, 1])],
)
def test_steps_at_zero(activation, labels):
    assert Model([Dense([1], 0, activation)]).predict([-1, 0, 1]).tolist() == labels


def test_the_first_index_wins_a_tie():
    model = Model([Dense(np.eye(3))], classes=["a", "b", "c"])
    assert model.predict([[0, 5, 5], [1, 1, 1]]).tolist() == ["b", "a"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Dense([[1, np.nan]]), r"weights\[0, 1\] is NaN"),
        (lambda: Dense([[1, 2], [3]]), "same length"),
        (lambda: Dense([[1, 2]], [1, 2, 3]), "bias has shape"),
        (lambda: Dense([1], 0, "gelu"), "unknown activation 'gelu'"),
        (lambda: Model([]), "list of layers"),
        (lambda: Model([Dense(np.ones((2, 3))), Dense(np.ones((2, 3)))]), "transpose"),
        (lambda: Model([Dense([1, 1])]).run([[1, 2, 3]]), "3 values in a row"),
        (lambda: Model([Dense(np.eye(3))], classes=[1, 2]), "list of 3"),
        (lambda: MacStage([[9]], 0, Mac("s4.0", "s4.0")), r"weights\[0, 0\] is 9"),
        (lambda: Thresholds([[2, 1]], Encoding("u2.0")), "ascend"),
        (lambda: Thresholds([[1, 2]], Encoding("u1.0")), "from 1 to 1"),
        (
            lambda: IntegerNetwork(Encoding("u4.0"), [MacStage([[1]], 0, Mac("s4.0", "s4.0"))]),
            "stage 1 .* takes s4.0, but it is given u4.0",
        ),
        (
            lambda: IntegerNetwork(Encoding("u32.0"), [Requantize(2**31, 0, Encoding("u8.0"))]),
            "more than 63 bits",
        ),
    ],
)
def test_mistakes_are_named(make, cause):
    with pytest.raises(MacsimError, match=cause):
        make()


def test_a_network_is_frozen_and_compares_by_content():
    weights = np.ones((2, 2), np.int8)
    stage = MacStage(weights, 0, Mac("s4.0", "s4.0"))
    weights[0, 0] = 5
    assert stage.weights[0, 0] == 1
    with pytest.raises(ValueError, match="read-only"):
        stage.weights[0, 0] = 5
    assert network("mixed") == network("mixed") != network("relu")
