import numpy as np
import pandas
import pytest
from sklearn.datasets import make_blobs
from sklearn.linear_model import Perceptron as Peer
from sklearn.utils.estimator_checks import parametrize_with_checks

import macsim as ms

ROWS = [[0, 0], [0, 1], [1, 0], [1, 1]]
AND, OR, XOR = [0, 0, 0, 1], [0, 1, 1, 1], [0, 1, 1, 0]


@parametrize_with_checks(
    [ms.Perceptron(), ms.Perceptron(epochs=10, format="s16.8", keep="average", shuffle=True)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), ("no", "yes"), (False, True)])
@pytest.mark.parametrize(
    ("gate", "format", "rate", "errors", "weights", "bias"),
    [
        (AND, "float32", 0.1, [2, 3, 3, 0], (0.2, 0.1), -0.2),
        (AND, "float64", 0.1, [2, 3, 3, 0], (0.2, 0.1), -0.2),
        (AND, "float32", 1, [2, 3, 3, 2, 1, 0], (2, 1), -3),
        (AND, "s8.0", 1, [2, 3, 3, 2, 1, 0], (2, 1), -3),
        (OR, "float32", 0.1, [2, 2, 1, 0], (0.1, 0.1), -0.1),
        (OR, "float64", 0.1, [2, 2, 1, 0], (0.1, 0.1), -0.1),
    ],
)
def test_textbook_runs(gate, format, rate, errors, weights, bias, labels):
    y = [labels[k] for k in gate]
    fitted = ms.Perceptron(rate, format=format).fit(ROWS, y)
    assert (fitted.errors_per_epoch_, fitted.converged_) == (errors, True)
    assert [*fitted.coef_[0], *fitted.intercept_] == pytest.approx([*weights, bias])
    assert fitted.predict(ROWS).tolist() == fitted.to_model().predict(ROWS).tolist() == y


def test_and_works_by_a_rounding_accident():
    fitted = ms.Perceptron().fit(ROWS, AND)
    assert fitted.intercept_[0] == np.float32(-0.20000002) < -fitted.coef_[0, 0]


@pytest.mark.parametrize("format", ["float32", "float64", "s16.8"])
@pytest.mark.parametrize("strict", [False, True])
def test_xor_never_converges(format, strict):
    fitted = ms.Perceptron(format=format, strict=strict).fit(ROWS, XOR)
    assert (fitted.n_iter_, fitted.converged_) == (100, False)
    assert 0 not in fitted.errors_per_epoch_


@pytest.mark.parametrize("format", ["float32", "float64", "s8.0"])
def test_one_strict_update(format):
    fitted = ms.Perceptron(1, format=format, strict=True).partial_fit([[1, 2]], [1], [0, 1])
    assert (fitted.coef_.tolist(), fitted.intercept_.tolist()) == ([[1, 2]], [1])
    assert fitted.decision_function([[1, 2]]).tolist() == [6]


def test_one_against_the_rest_matches_scikit_learn():
    x, y = make_blobs(200, 20, centers=4, cluster_std=9, random_state=0)
    # The peer learns from every tie, so the biases start away from one.
    start = {"intercept_init": np.full(4, 0.25)}
    ours = ms.Perceptron(1, 5, format="float64").fit(x, y, **start)
    theirs = Peer(max_iter=5, tol=None, shuffle=False).fit(x, y, **start)
    np.testing.assert_allclose(ours.coef_, theirs.coef_)
    assert (ours.predict(x) == theirs.predict(x)).all()
    assert (ours.to_model().predict(x) == theirs.predict(x)).all()


@pytest.fixture
def noisy(rng):
    x = rng.normal(size=(60, 3))
    return x, (x @ [1, -2, 1] + rng.normal(size=60) > 0).astype(int)


def test_the_average_is_over_every_row(noisy):
    stepper, after = ms.Perceptron(format="float64"), []
    for row, label in [*zip(*noisy, strict=True)] * 3:
        after.append(stepper.partial_fit([row], [label], [0, 1]).coef_)
    averaged = ms.Perceptron(epochs=3, format="float64", keep="average").fit(*noisy)
    np.testing.assert_allclose(averaged.coef_, np.mean(after, axis=0))


def test_the_pocket_holds_the_best_weights(noisy):
    x, y = noisy
    fitted = ms.Perceptron(epochs=5, format="float64", keep="pocket", history="update").fit(x, y)
    scores = [((x @ one.weights[0] + one.bias >= 0) == y).mean() for one in fitted.history_]
    assert len(scores) == fitted.n_updates_
    assert fitted.score(x, y) == max(scores) > np.median(scores)


def test_shuffling_follows_the_seed(noisy):
    a, b, c = (ms.Perceptron(shuffle=True, random_state=k).fit(*noisy).coef_ for k in (1, 1, 2))
    assert a.tolist() == b.tolist() != c.tolist()


def test_the_model_has_names_and_a_format():
    table = pandas.DataFrame(ROWS, columns=["a", "b"])
    model = ms.Perceptron(format="s8.4").fit(table, [-1, -1, -1, 1]).to_model()
    assert (model.features, str(model.input), model.classes) == (("a", "b"), "u1.0", (-1, 1))
    assert model.run(ROWS).ravel().tolist() == [-1, -1, -1, 1]


@pytest.mark.parametrize(
    ("settings", "x", "y", "cause"),
    [
        ({}, ROWS, [1] * 4, "only one class"),
        ({}, [], [], "no rows"),
        ({}, ROWS, None, "label for each row"),
        ({}, ROWS, [0, 1], "2 labels for 4 rows"),
        ({}, ROWS, [0, 1, np.nan, 1], r"y\[2\] is missing"),
        ({}, ROWS, ["a", None, "b", "a"], r"y\[1\] is missing"),
        ({}, [[0, 1], [np.nan, 0]] * 40, [0, 1] * 40, r"x\[1, 0\] is NaN"),
        ({}, [[3e38, 1], [-3e38, 0]], [0, 1], "overflowed"),
        ({"format": "s8.2"}, ROWS, AND, "rounds to zero"),
        ({"rate": 1e-60}, ROWS, AND, "rounds to zero"),
        ({"rate": -1}, ROWS, AND, "above 0"),
        ({"epochs": 0}, ROWS, AND, "epochs"),
        ({"format": "half"}, ROWS, AND, "float32"),
        ({"keep": "best"}, ROWS, AND, "pocket"),
    ],
)
def test_bad_input_names_its_cause(settings, x, y, cause):
    with pytest.raises(ms.MacsimError, match=cause):
        ms.Perceptron(**settings).fit(x, y)


def test_a_refused_batch_changes_nothing():
    fitted = ms.Perceptron().partial_fit(ROWS, AND)
    for x, y in (([[1, 1], [np.inf, 0]], [0, 1]), (ROWS, [0, 0, 0, 2])):
        with pytest.raises(ms.MacsimError):
            fitted.partial_fit(x, y)
    assert fitted.partial_fit(ROWS, AND).errors_per_epoch_ == [2, 3]


@pytest.mark.parametrize("format", ["float32", "float64"])
def test_the_model_keeps_the_ties_of_every_three_input_function(format):
    x = ms.gates.truth_table("and", 3)[0]
    learned = 0
    for table in range(1, 255):
        y = [table >> row & 1 for row in range(8)]
        fitted = ms.Perceptron(epochs=30, format=format, history=None).fit(x, y)
        if fitted.converged_:
            learned += 1
            assert fitted.to_model().predict(x).tolist() == y
    assert learned == 102
