"""The textbook's activation values, in real numbers and in all four engines, and the heads."""

import numpy as np
import pytest

import macsim as ms
from macsim.flow.activation import fixed_activation
from macsim.network import Function

ENGINES = ["golden", "kernel", "cycle", "rtl"]
Z = [[-2], [0], [2]]
TEXTBOOK = {
    "step": [0, 1, 1],
    "strict_step": [0, 0, 1],
    "sign": [-1, 1, 1],
    "sigmoid": [0.12, 0.5, 0.88],
    "tanh": [-0.96, 0, 0.96],
    "relu": [0, 0, 2],
    "clipped_relu": [0, 0, 2],
    "leaky_relu": [-0.02, 0, 2],
}


@pytest.mark.parametrize("name", TEXTBOOK)
def test_the_table_of_activations(name):
    assert Function(name)(Z).round(2).ravel().tolist() == TEXTBOOK[name]
    net = fixed_activation(name, 12)
    for engine in ENGINES:
        assert net.run(Z, engine).round(2).ravel().tolist() == TEXTBOOK[name]


def test_softmax():
    z, shares = [2, 1, 0.1], [0.66, 0.24, 0.10]
    assert Function("softmax")(z).round(2).tolist() == shares
    net = fixed_activation("softmax", channels=3)
    for engine in ENGINES:
        assert net.run(z, engine).round(2).tolist() == [shares]


def test_derivatives():
    assert Function("sigmoid").derivative(np.log(0.8 / 0.2)) == pytest.approx(0.16)
    assert Function("tanh").derivative(0.7) == pytest.approx(1 - np.tanh(0.7) ** 2)


def test_the_two_layer_forward_pass():
    hidden = ms.Dense([[0.5, -0.4], [0.8, 0.2]], [0.1, -0.1], "relu")
    assert hidden(np.array([1, 0])).tolist() == [0.6, 0]
    model = ms.Model([hidden, ms.Dense([[1], [0.6]], 0.2, "sigmoid")])
    assert (model.scores([1, 0]).round(9), model.run([1, 0]).round(2)) == (0.8, 0.69)
    net = ms.convert(model, input="u1.0")
    assert net.scoring.run([1, 0]).round(2) == 0.8
    for engine in ENGINES:
        assert net.run([1, 0], engine).round(2) == 0.69


@pytest.fixture
def classifier(rng):
    layers = [ms.Dense(rng.normal(size=(4, 8)), 0, "tanh"), ms.Dense(rng.normal(size=(8, 5)) / 20)]
    x = rng.normal(size=(60, 4))
    return ms.convert(ms.Model(layers, head="softmax", classes=list("abcde")), x, max_drop=9), x


def test_the_class_comes_from_the_scores_where_probabilities_tie(classifier):
    net, x = classifier
    classes, both = (
        net.run(x).argmax(axis=1),
        net.with_head(probabilities=True, argmax=True, bits=3),
    )
    outputs = both.run(x, "rtl", arch="vector:2")
    assert (outputs[:, :5].argmax(axis=1) != classes).any()
    assert np.array_equal(outputs[:, 5], classes)
    assert np.array_equal(both.predict(x), net.predict(x))
    assert (net.left_out, both.left_out) == ("softmax", None)
    assert both.with_head() == net


def test_argmax_in_a_build(classifier, tmp_path):
    net, x = classifier
    done = ms.build(net, x, "vector:3", tmp_path, argmax=True, verify_rows=4)
    built = ms.load(tmp_path / "network.macsim")
    assert (done.verified, done.network["outputs"], done.network["left_out"]) == (
        True,
        1,
        "softmax",
    )
    assert np.array_equal(built.run(x)[:, 0], net.run(x).argmax(axis=1))
    assert np.array_equal(built.predict(x), net.predict(x))
    assert "output is the class" in (tmp_path / "README.md").read_text()


def test_argmax_of_one_score_is_its_sign():
    net = ms.convert(ms.Model([ms.Dense([1], 0)], head="sigmoid"), input="s4.0")
    assert net.with_head(argmax=True).run([[-1], [0], [1]]).ravel().tolist() == [0, 0, 1]
    with pytest.raises(ms.MacsimError, match="not a sigmoid"):
        net.with_head(argmax=True, probabilities=True)


def test_a_regression_keeps_its_sigmoid(rng):
    model, x = (
        ms.Model([ms.Dense(rng.normal(size=(3, 2)))], head="sigmoid"),
        rng.normal(size=(99, 3)),
    )
    net = ms.convert(model, x, task="regression")
    assert np.abs(net.run(x) - model.run(x)).max() < 0.02
