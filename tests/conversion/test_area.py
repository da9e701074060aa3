import json

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import macsim as ms
from macsim.conversion import compare, convert
from macsim.conversion.area import trading
from macsim.conversion.area.costs import signed_digits
from macsim.conversion.mixtures import mixtures
from macsim.conversion.narrowing import split
from macsim.flow.progress import silent
from macsim.flow.request import Request
from macsim.flow.workload import convert_model
from macsim.network import Function, Requantize
from macsim.report.minimizing import held_out, traded
from tests.conversion.models import edited, mlp

AREA = {"minimize": True, "unrolled": "ice40"}


@pytest.fixture(autouse=True)
def brief_training(monkeypatch):
    for name, value in {"_STEPS": 40, "_ROWS": 4096, "_RISE": 1.5}.items():
        monkeypatch.setattr(trading, name, value)


def digits_of(network):
    return sum(signed_digits(layer.dense.weights).sum() for layer in network.layers)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_digits_need_far_fewer_adders_than_at_four_bits(tmp_path):
    x, y = load_digits(return_X_y=True)
    train, given, fresh = np.split(np.random.default_rng(0).permutation(len(x)), [700, 1240])
    estimator = MLPClassifier((32,), max_iter=40, learning_rate_init=0.01, random_state=0)
    model = ms.load(estimator.fit(x[train] / 16, y[train]))
    done = convert(model, x[given] / 16, labels=y[given], **AREA)
    assert done.within_budget
    assert compare(done.network, x[fresh] / 16, y[fresh], model).drop < 1.5
    assert digits_of(done.network) < 0.4 * digits_of(convert(model, x[given] / 16, bits=4).network)
    [scaling] = [stage for stage in done.network.stages if isinstance(stage, Requantize)]
    assert (set(scaling.multiplier), scaling.rounding) == ({1}, "floor")
    assert len(set(scaling.high)) > 1

    network, some = ms.Network.of(done.network), x[:20] / 16
    network.save(tmp_path / "net.macsim")
    for engine in ("golden", "cycle"):
        assert np.array_equal(ms.load(tmp_path / "net.macsim").run(some, engine), network.run(some))


@pytest.mark.parametrize(
    "hidden",
    ["relu", "none", "tanh", "sigmoid", Function("leaky_relu", 0.3), Function("clipped_relu", 1)],
    ids=str,
)
def test_a_regression_holds_on_fresh_rows(hidden, rng):
    model, x = mlp(rng, 6, 10, 2, hidden=hidden, regression=True), rng.uniform(-2, 2, (1500, 6))
    done = convert(model, x[:600], max_drop=5, **AREA)
    assert done.trade.untraded is None
    assert done.trade.cells_after < done.trade.cells_before
    assert compare(done.network, x[600:], None, model).drop < 5


@pytest.mark.parametrize(
    ("outputs", "settings"),
    [(1, {"head": "sigmoid"}), (3, {"last": "softmax"}), (3, {}), (2, {"last": "relu"})],
)
def test_other_ends_with_no_labels(outputs, settings, rng):
    model, x = mlp(rng, 6, 10, outputs, **settings), rng.normal(size=(1500, 6))
    done = convert(model, x[:600], max_drop=6, **AREA)
    assert (done.within_budget, done.trade.untraded) == (True, None)
    assert done.network.head_stages == convert(model, x).network.head_stages
    assert compare(done.network, x[600:], None, model).drop < 6


def test_a_slight_leak_is_dropped_and_reported(rng):
    model = mlp(rng, 6, 10, 3, hidden="leaky_relu", head="softmax")
    workload = convert_model(model, rng.normal(size=(600, 6)), None, None, None, 8, silent, **AREA)
    assert "The leaky ReLU became a ReLU in dense1." in traded(workload.report()).notes


def test_the_settings_hold(rng):
    model, x = mlp(rng, 6, 10, 2, regression=True), rng.integers(16, size=(300, 6))
    done = convert(model, x, bits=6, input="u4.0", power_of_two=True, max_drop=10, **AREA)
    assert (done.trade.untraded, done.network.input.format) == (None, ms.Format(4, signed=False))
    assert done.bits <= 6
    for stage in done.network.stages:
        assert (np.frexp(stage.output.step)[0] == 0.5).all()


def test_idle_inputs_and_neurons_are_pruned_and_reported(rng, tmp_path):
    model, x = mlp(rng, 6, 10, 2, regression=True), rng.normal(size=(300, 6))
    x[:, 0] = 1e6
    first = model.layers[0].weights * np.array([1e-6, 1e-6, 1, 1, 1, 1])[:, None]
    model = edited(
        edited(model, 0, first), 1, model.layers[1].weights * (np.arange(10) > 2)[:, None]
    )
    workload = convert_model(model.for_task("regression"), x, None, None, None, 5, silent, **AREA)
    weights, report = workload.network.layers[0].dense.weights, workload.report()
    assert not weights[:2].any()
    assert not weights[:, :3].any()
    assert json.loads(json.dumps(report["conversion"])) == report["conversion"]
    layer = report["conversion"]["area"]["layers"][0]
    assert (layer["inputs_used"], layer["weights_pruned"]) == (4, (weights == 0).sum())
    assert traded(report).rows[0][:2] == ("dense1", "4 of 6")


def test_held_out_rows_do_not_shape_the_network(rng):
    model, x = mlp(rng, 6, 10, 2, regression=True), rng.normal(size=(300, 6))
    done = convert(model, x, max_drop=10, **AREA)
    x[split(300)[1]] *= 0.9
    other = convert(model, x, max_drop=10, **AREA)
    assert (other.network, other.rejected) == (done.network, 0)
    assert other.comparison != done.comparison


@pytest.mark.parametrize("unrolled", [None, "ecp5"])
def test_rows_that_reject_a_network_are_no_longer_called_held_out(unrolled, rng):
    model, x = mlp(rng, 6, 10, 2, regression=True), rng.normal(size=(300, 6))
    x[split(300)[1]] *= 0.3  # The same errors are then larger in proportion.
    report = convert_model(
        model, x, None, None, None, 10, silent, minimize=True, unrolled=unrolled
    ).report()
    assert report["within_budget"]
    assert report["conversion"]["rejected"] > 0
    assert not report["conversion"]["measured_on_held_out_rows"]
    assert "missed the budget on them" in held_out(report)[0]


@pytest.mark.parametrize(
    ("hidden", "settings", "why"),
    [
        ("step", {}, "step neurons"),
        ("relu", {"layers": {1: "8:6"}}, "layers are fixed"),
        ("relu", {"accumulator": 20}, "accumulator"),
        ("relu", {"max_drop": 0}, "budget is 0"),
    ],
)
def test_what_cannot_be_traded_is_narrowed(hidden, settings, why, rng):
    model, x = mlp(rng, 4, 5, 2, hidden=hidden), rng.normal(size=(60, 4))
    done = convert(model, x, **AREA, **settings)
    assert why in done.trade.untraded
    assert done.network == convert(model, x, minimize=True, **settings).network


@pytest.mark.parametrize("max_drop", [100, np.inf])
def test_a_budget_that_allows_anything(max_drop, rng):
    model, x = mlp(rng, 4, 5, 3, head="softmax"), rng.normal(size=(60, 4))
    done = convert(model, x, max_drop=max_drop, **AREA)
    assert done.within_budget
    assert done.trade.cells_after <= done.trade.cells_before


def test_rows_that_are_all_the_same(rng):
    assert convert(mlp(rng, 4, 5, 3, head="softmax"), np.ones((60, 4)), **AREA).within_budget


def test_a_request_passes_the_family_on(rng, tmp_path):
    from macsim.writers.onnx import save_onnx

    save_onnx(mlp(rng, 4, 6, 3, head="softmax"), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", rng.normal(size=(300, 4)))
    files = tmp_path / "model.onnx", tmp_path / "x.npy"
    report = Request(*files, max_drop=8, minimize=True, unrolled="xc7").open().report()
    assert report["conversion"]["area"]["family"] == "xc7"
    assert Request(*files, unrolled="xc7").open().report()["conversion"]["area"] is None


def test_an_unknown_family_is_refused(rng):
    with pytest.raises(ms.MacsimError, match="one of ice40, ecp5, xc7, not 'up5k'"):
        convert(mlp(rng, 4, 2), rng.normal(size=(60, 4)), minimize=True, unrolled="up5k")


def test_mixtures_keep_to_grids_and_pass_the_ends_of_tails(rng):
    rows = np.column_stack([rng.integers(2, size=50), rng.normal(size=50)])
    mixed = mixtures(rows, rows[:, 0], np.array([1, np.nan]), 500, rng)
    assert set(mixed[:, 0]) == {0, 1}
    assert len(set(mixed[:, 1])) > 400
    assert np.ptp(rows[:, 1]) < np.ptp(mixed[:, 1]) < 2 * np.ptp(rows[:, 1])
