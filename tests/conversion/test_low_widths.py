import numpy as np
import pytest

from macsim import Dense, Format, Model
from macsim.conversion import calibration, compare, compensation, convert
from macsim.conversion.clipping import clipped
from macsim.readers.onnx import read_onnx
from tests.conversion.models import error, mlp, run

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def correlated(rng, rows, features):
    return rng.normal(size=(rows, 6)) @ rng.normal(size=(6, features)) / 2 + 0.1 * rng.normal(
        size=(rows, features)
    )


def gain(model, seen, unseen, bits, monkeypatch):
    """The error on `unseen`, as a share of what rounding to nearest without clipping gives."""
    fitted = convert(model, seen, bits=bits).network
    monkeypatch.setattr(calibration.Calibration, "sample", None)
    plain = convert(model, seen, bits=bits).network
    return error(fitted, model, unseen) / error(plain, model, unseen)


@pytest.mark.parametrize("hidden", ["relu", "none", "tanh", "sigmoid"])
@pytest.mark.parametrize("bits", [3, 4, 8])
def test_fitting_pays_on_new_rows(hidden, bits, rng, monkeypatch):
    model, x = mlp(rng, 40, 48, 4, hidden=hidden), correlated(rng, 1500, 40)
    assert gain(model, x[:1000], x[1000:], bits, monkeypatch) < (0.8 if bits < 8 else 0.9)


def test_inputs_in_several_groups(rng, monkeypatch):
    monkeypatch.setattr(compensation, "_GROUP", 40)
    model, x = mlp(rng, 100, 4), correlated(rng, 1500, 100)
    assert gain(model, x[:1000], x[1000:], 3, monkeypatch) < 0.7


@pytest.mark.parametrize("rows", [10, 30])
@pytest.mark.parametrize("bits", [4, 8])
def test_few_rows_are_not_overfitted(rows, bits, rng, monkeypatch):
    model, x = mlp(rng, 60, 48, 4), rng.normal(size=(rows + 500, 60))
    assert gain(model, x[:rows], x[rows:], bits, monkeypatch) < 1.15


def test_the_bias_leaves_no_mean_error(rng):
    model, x = mlp(rng, 12, 16, 3), rng.exponential(size=(500, 12))
    network = convert(model, x, bits=3).network
    mean = (run(network, x) - model.scores(x)).mean(axis=0)
    assert (np.abs(mean) <= network.output.step / 2 + 1e-12).all()


def test_a_range_is_clipped_by_its_error(rng):
    values = np.column_stack([rng.laplace(size=2000), rng.uniform(-9, 9, 2000), np.zeros(2000)])
    wanted = np.full(3, -9.0), np.full(3, 9.0)
    low, high = clipped(wanted, values, 3)
    assert 2 < high[0] < 6
    assert -6 < low[0] < -2
    assert (high[1:] > 7).all()
    assert clipped(wanted, values, 8) is wanted


def test_exact_weights_and_grids_stay_exact_beside_others(rng):
    x = rng.binomial(7, 0.1, size=(500, 6))
    x[0] = 7
    model = Model([Dense(np.column_stack([[1, -3, 2, 0, 1, 1], rng.normal(size=6)]), [2, 0.3])])
    network = convert(model, x, bits=3, labels=model.scores(x)).network
    assert network.input.format == Format(3, signed=False)
    np.testing.assert_allclose(run(network, x)[:, 0], model.scores(x)[:, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("skl_mlp_digits", "digits"),
        ("torch_mlp_digits_dynamo", "digits_scaled"),
        ("torch_bn_relu_digits_legacy", "digits_scaled"),
        ("torch_leaky_digits_legacy", "digits_scaled"),
    ],
)
def test_digits_lose_at_most_a_point_at_four_bits(name, data, corpus):
    model = read_onnx(corpus / "models" / f"{name}.onnx")
    table = np.loadtxt(corpus / "models" / f"{data}.csv", delimiter=",", dtype=str)
    x, labels = table[1:, table[0] != "label"].astype(float), table[1:, table[0] == "label"]
    assert convert(model, x, bits=4, labels=labels).comparison.drop <= 1
    drops = [
        compare(convert(model, x[a::2], bits=4).network, x[b::2], labels[b::2], model).drop
        for a, b in ((0, 1), (1, 0))
    ]
    assert np.mean(drops) <= 1
