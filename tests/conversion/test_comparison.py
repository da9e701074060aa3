import numpy as np
import pytest

from macsim import Dense, MacsimError, Model
from macsim.conversion import Comparison, compare, convert
from tests.conversion.models import mlp

X = np.array([[2, 0, 0], [0, 2, 0], [0, 0, 2], [0, 1, 2]])


def compared(labels=None, outputs=None, neurons=3, activation=None, classes=None):
    model = Model([Dense(np.eye(3)[:, :neurons], -0.5, activation)], classes=classes)
    return compare(convert(model, X).network, X, labels, model, outputs)


@pytest.mark.parametrize(
    "labels",
    [
        [0, 1, 2, 1],
        [0.0, 1.0, 2.0, 1.0],
        ["0", "1.0", " 2", "1"],
        np.array([0, "1", 2.0, True], dtype=object),
        [[0], [1], [2], [1]],
        np.eye(3)[[0, 1, 2, 1]],
    ],
)
@pytest.mark.parametrize("classes", [None, [0, 1, 2], ["0", "1", "2"]])
def test_labels_in_any_spelling(labels, classes):
    assert compared(labels, classes=classes) == Comparison(4, True, 0.75, 0.75, 1.0, drop=0)


def test_given_outputs_are_used():
    assert compared([0, 1, 2, 2], np.ones((4, 3))) == Comparison(4, True, 0.25, 1.0, 0.25, drop=75)


def test_what_counts_as_a_classifier():
    assert compared() == Comparison(4, True, agreement=1.0, relative_error=0.0, drop=0)
    assert compared([1, 0, 0, 0], neurons=1) == Comparison(4, True, 1.0, 1.0, 1.0, 0.0, drop=0)
    regression = Comparison(4, False, relative_error=0.0, drop=0)
    assert compared(neurons=1) == compared([5, 0, 0, 1], neurons=1) == regression
    assert compared([0.5, 0, 0, 1]) == compared(X - 0.5) == regression


def test_relative_error():
    true = X - 0.5
    assert compared(true, true + 0.02 * true.std(axis=0)).relative_error == pytest.approx(0.02)


def test_without_a_model():
    network = convert(Model([Dense(np.eye(3))], classes=["a", "b", "c"]), X).network
    assert compare(network, X, ["a", "b", "c", "a"]) == Comparison(4, True, accuracy=0.75)


def test_several_steps_agree_only_when_all_do():
    outputs = (X > 0) * 1.0
    outputs[3, 2] = 0
    assert compared(X > 0, outputs, activation="step") == Comparison(
        4, True, 0.75, 1.0, 0.75, drop=25
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": [0, 1]}, r"shape \(2,\), for 4 rows"),
        ({"labels": [1, 2, 3, 3]}, r"labels\[2\] is 3, which matches none"),
        ({"labels": list("aabz"), "classes": list("abc")}, r"labels\[3\] is 'z'.*\(a, b, c\)"),
        ({"labels": [0, np.nan, 1, 1]}, r"labels\[1\] is missing"),
        ({"labels": X + 0.5, "classes": list("abc")}, "one label a row"),
        ({"outputs": np.ones((3, 3))}, "outputs have shape"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(MacsimError, match=message):
        compared(**settings)


@pytest.mark.parametrize("task", ["classification", "regression", None])
def test_blocks_of_rows_give_the_same_comparison(task, rng, monkeypatch):
    model, x = mlp(rng, 5, 9, 3).for_task(task), rng.normal(size=(300, 5))
    network = convert(model, x, bits=3).network
    labels = model.predict(x) if task == "classification" else None
    whole = compare(network, x, labels, model)
    monkeypatch.setattr("macsim.fixed.arrays.BLOCK_VALUES", 35)
    parts = compare(network, x, labels, model)
    assert parts.changed_rows == whole.changed_rows
    assert (parts.accuracy, parts.agreement) == (whole.accuracy, whole.agreement)
    assert parts.drop == pytest.approx(whole.drop) != 0
