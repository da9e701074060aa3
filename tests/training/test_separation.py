import numpy as np
import pytest

import macsim as ms
from macsim.training.separation import Rows

ROWS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], float)


def separate(x, fires, **limit):
    return Rows(x, **limit).separate(np.asarray(fires, bool), np.zeros(x.shape[1] + 1))


def test_and_has_the_margin_of_2_2_minus_3():
    found = separate(ROWS, [0, 0, 0, 1])
    assert (found.separable, found.widest) == (True, True)
    assert (found.radius, found.margin, found.bound) == pytest.approx((3**0.5, 17**-0.5, 51))


def test_no_line_separates_xor():
    assert separate(ROWS, [0, 1, 1, 0]).separable is False


def test_one_wrong_row_among_many_is_found(rng):
    x = rng.normal(size=(20_000, 5))
    fires = x.sum(axis=1) > 0.3
    assert separate(x, fires, seconds=600).separable
    fires[x.sum(axis=1).argmax()] = False
    assert separate(x, fires, seconds=600).separable is False


def test_without_time_nothing_is_claimed():
    assert separate(ROWS, [0, 1, 1, 0], seconds=0).separable is None
    found = Rows(ROWS, 0).separate(ROWS.sum(axis=1) > 1, np.array([2.0, 1, -3]))
    assert (found.separable, found.widest) == (True, False)
    assert found.bound > 51


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_updates_stay_within_the_bound(seed, strict):
    x = np.random.default_rng(seed).normal(size=(300, 3))
    x = x[abs(x.sum(axis=1) - 1) > 0.5]
    fires = x.sum(axis=1) > 1
    fitted = ms.Perceptron(epochs=1000, format="float64", strict=strict).fit(x, fires)
    assert fitted.converged_
    assert fitted.n_updates_ <= separate(x, fires, seconds=600).bound


@pytest.mark.parametrize("x", [ROWS * 1e-8, ROWS * 1e8, ROWS + 1e4])
def test_units_do_not_matter(x):
    assert separate(x, [0, 0, 0, 1]).separable
    assert separate(x, [0, 1, 1, 0]).separable is False
