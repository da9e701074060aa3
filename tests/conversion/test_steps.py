import itertools
from fractions import Fraction

import numpy as np
import pytest

from macsim import Dense, Format, MacsimError, Model
from macsim.conversion import convert, exact_neuron
from macsim.network import golden
from tests.conversion.models import CORNERS, run

STEPS = ["step", "strict_step", "sign"]


@pytest.mark.parametrize("data", [{"x": CORNERS}, {"input": "u1.0"}, {"x": CORNERS, "bits": 3}])
@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ([Dense([1, 1], -1.5, "step")], [0, 0, 0, 1]),
        ([Dense([0.1, 0.1], -0.1, "step")], [0, 1, 1, 1]),
        ([Dense([0.1, 0.1], -0.1, "strict_step")], [0, 0, 0, 1]),
        ([Dense([2, 1], -3, "sign")], [-1, -1, -1, 1]),
        ([Dense(np.float32([0.2, 0.1]), np.float32(-0.20000002), "step")], [0, 0, 0, 1]),
        ([Dense([0.2, 0.1], -0.20000000000000004, "step")], [0, 0, 0, 1]),
        ([Dense([0, 0], 0, "step")], [1, 1, 1, 1]),
        ([Dense([0, 0], 0, "strict_step")], [0, 0, 0, 0]),
        ([Dense([1, 1], -1e40, "step")], [0, 0, 0, 0]),
        (
            [Dense(np.ones((2, 2)), [-0.5, -1.5], "step"), Dense([1, -1], -0.5, "step")],
            [0, 1, 1, 0],
        ),
    ],
)
def test_textbook_gates(layers, expected, data):
    assert run(convert(Model(layers), **data).network, CORNERS).ravel().tolist() == expected


@pytest.mark.parametrize("activation", STEPS)
def test_ties_hold_on_rows_that_were_not_seen(activation, rng):
    weights = rng.integers(-9, 10, size=(12, 5))
    model = Model([Dense(weights * 0.375, 0.75, activation)])
    x = rng.integers(-3, 4, size=(3000, 12))
    assert (x @ weights == -2).sum() > 50
    for result in (convert(model, x[:20]), convert(model, input="s3.0")):
        assert (result.network.stages[0].weights * np.gcd.reduce(weights) == weights).all()
        assert (run(result.network, x) == model.scores(x)).all()


def test_a_threshold_keeps_every_decision_that_it_can(rng):
    x = rng.normal(size=(40, 6))
    weights = rng.normal(size=(6, 60))
    model = Model([Dense(weights, -(x[0] @ weights) + 1e-9, "step")])
    network, fires = convert(model, x, bits=6).network, model.scores(x) > 0
    sums = golden.apply(network.stages[0], golden.encode(network.input, x))
    separable = np.where(fires, -np.inf, sums).max(axis=0) < np.where(fires, sums, np.inf).min(
        axis=0
    )
    assert separable.sum() > 30
    assert (run(network, x) == fires)[:, separable].all()


@pytest.mark.parametrize("activation", STEPS)
@pytest.mark.parametrize("name", ["u1.0", "bipolar", "ternary", "s3.1", "u2.-1"])
def test_an_exact_neuron_decides_as_its_fractions_do(name, activation, rng):
    format = Format.parse(name)
    codes = list(itertools.product(range(format.min, format.max + 1, format.spacing), repeat=3))
    for _ in range(25):
        *weights, bias = (Fraction(int(n), 10) for n in rng.integers(-6, 7, size=4))
        network = exact_neuron(weights, bias, format, activation)
        sums = np.array(codes) @ np.array(weights) * Fraction(format.step) + bias
        fires = sums > 0 if activation == "strict_step" else sums >= 0
        off = -1 if activation == "sign" else 0
        assert (golden.run(network, codes).ravel() == np.where(fires, 1, off)).all()
        assert np.gcd.reduce(network.stages[0].weights.ravel()) == any(weights)
        assert not network.stages[1].thresholds.any()


def test_an_exact_neuron_tells_apart_what_floats_cannot():
    bias = Fraction(-1) - Fraction(1, 10**30)
    network = exact_neuron([Fraction(1), Fraction(1)], bias, "u1.0")
    assert golden.run(network, CORNERS).ravel().tolist() == [0, 0, 0, 1]
    wide = exact_neuron([Fraction("1.234567891"), Fraction("-1e-9")], Fraction(10**50), "u1.0")
    assert wide.stages[0].weights.ravel().tolist() == [1234567891, -1]


@pytest.mark.parametrize(
    ("weights", "activation", "message"),
    [
        (["1", "1e-10"], "step", "over 32 bits"),
        (["3", "-1e-9"], "step", "over 32 bits"),
        (["1e400"], "step", "scale them"),
        ([], "step", "at least one"),
        (["1"], "relu", "activation"),
    ],
)
def test_exact_neuron_refusals(weights, activation, message):
    with pytest.raises(MacsimError, match=message):
        exact_neuron([Fraction(one) for one in weights], Fraction(0), "u1.0", activation)
