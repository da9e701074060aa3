import copy
import multiprocessing
import operator
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit, softmax
from vcd.reader import TokenKind, tokenize

import macsim as ms
from macsim.network import MacStage, Requantize


@pytest.fixture
def converted(rng):
    hidden = ms.Dense(rng.normal(size=(6, 9)), rng.normal(size=9), "relu")
    model = ms.Model([hidden, ms.Dense(rng.normal(size=(9, 3)))], classes=["a", "b", "c"])
    x = rng.normal(size=(40, 6))
    return ms.convert(model, x, bits=8), x


def test_all_four_engines_give_the_same_bits(converted):
    net, x = converted
    outputs = net.run(x)
    for engine in ("golden", "cycle", "rtl"):
        assert np.array_equal(net.run(x, engine, arch="vector:2x2"), outputs)
        assert net.run(x[:0], engine).shape == (0, 3)
    assert np.array_equal(ms.simulate(net, x, "vector:16").outputs, outputs)
    assert np.abs(outputs - net.model.run(x)).max() < 0.03 * np.abs(outputs).max()
    assert set(net.predict(x)) == {"a", "b", "c"}


def test_save_and_load(converted, tmp_path):
    net, x = converted
    for name in ("net.macsim", "no_suffix"):
        net.save(tmp_path / name)
        assert ms.load(tmp_path / name) == net
    assert np.array_equal(ms.load(tmp_path / "net.macsim").predict(x), net.predict(x))


def test_a_network_that_has_run_can_be_copied_and_sent_to_a_worker(converted):
    net, x = converted
    outputs = net.run(x)
    assert np.array_equal(copy.deepcopy(net).run(x), outputs)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert np.array_equal(pool.apply(operator.methodcaller("run", x), [net]), outputs)


def test_too_few_bits_come_with_a_warning(converted):
    net, x = converted
    with pytest.warns(UserWarning, match="at 2 bits the network loses"):
        ms.convert(net.model, x, bits=2)


def test_a_build_reports_on_the_conversion(converted, tmp_path):
    net, x = converted
    with pytest.warns(UserWarning, match="over the budget"):
        coarse = ms.convert(net.model, x, bits=2)
    for rows, calibrated in ((x.copy(), True), (x + 0.01, False)):
        done = ms.build(coarse, rows, "vector:8", tmp_path)
        assert not done.within_budget
        assert done.conversion["measured_on_calibration_rows"] == calibrated


@pytest.mark.parametrize("task", [None, "regression"])
def test_a_regression_with_several_outputs_is_not_judged_by_its_argmax(rng, task):
    """Its outputs are small differences of large inputs, which 8 bits cannot keep."""
    base = rng.normal(size=(500, 1)) * 100
    x = np.hstack([base, base + rng.normal(size=(500, 1))])
    model = ms.Model([ms.Dense([[1, 1], [-1, -1]], [0, 0.5])])
    net = ms.convert(model, x, task=task)
    assert np.abs(net.run(x) - model.run(x)).std() < 0.01
    assert net.regression == bool(task)


def test_timing_needs_no_rows(converted):
    net, x = converted
    stepped, planned = ms.simulate(net, x[0], "vector:4"), ms.simulate(net, arch="vector:4")
    assert planned.outputs is None
    assert (planned.cycles, planned.utilization) == (stepped.latency, stepped.utilization)


def test_a_trace_reads_back_as_csv_and_vcd(converted, tmp_path):
    net, x = converted
    result = ms.simulate(net, x, "vector:2", trace=range(20, 90))
    for name in ("t.csv", "t.vcd") * 2:
        result.save_trace(tmp_path / name)
    table = np.genfromtxt(tmp_path / "t.csv", delimiter=",", names=True, dtype=np.int64)
    assert table["clock"].tolist() == list(range(20, 90))
    assert np.array_equal(table["lane1_acc"], result.trace["lane1_acc"])

    changes = {}
    with (tmp_path / "t.vcd").open("rb") as file:
        for token in tokenize(file):
            if token.kind is TokenKind.VAR and token.var.reference == "lane1_acc":
                variable = token.var
            elif token.kind is TokenKind.CHANGE_TIME:
                clock = token.time_change // 10
            elif token.kind is TokenKind.CHANGE_VECTOR and token.data.id_code == variable.id_code:
                changes[clock] = token.data.value
    codes = (table["lane1_acc"] % 2**variable.size).tolist()
    pairs = enumerate(zip([None, *codes], codes, strict=False), start=20)
    assert changes == {clock: code for clock, (before, code) in pairs if code != before}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda net, x: ms.simulate(net.model, x), "takes a Network, not a Model"),
        (lambda net, x: ms.convert(net, x), "takes a Model, not a Network"),
        (lambda net, x: net.run(x, "gpu"), "unknown engine 'gpu'"),
        (lambda net, x: net.run(x[:, :5]), "5 values in a row"),
        (lambda net, x: net.run(x * np.nan, "cycle"), r"x\[0, 0\] is NaN"),
        (lambda net, x: net.run_codes(x), "integer codes"),
        (lambda net, x: ms.simulate(net, trace=True), "needs rows"),
        (lambda net, x: ms.simulate(net, x, trace=10), "range of clocks"),
        (lambda net, x: ms.neuron("11", 0, "u1.0", "unused"), "flat list"),
        (lambda net, x: ms.load("model.pkl"), "export the model to ONNX"),
    ],
)
def test_mistakes_are_named(converted, call, cause):
    with pytest.raises(ms.MacsimError, match=cause):
        call(*converted)


def test_names_load_lazily():
    script = (
        "import sys, macsim, macsim.cli;"
        "assert not {'numpy', 'numba', 'amaranth', 'onnx'} & set(sys.modules);"
        "[getattr(macsim, name) for name in macsim.__all__]; macsim.hdl.StepNeuron"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_many_rows_are_predicted_in_blocks(converted, monkeypatch):
    net, x = converted
    whole = net.predict(x)
    monkeypatch.setattr("macsim.flow.network._PREDICT_VALUES", 21)
    assert np.array_equal(net.predict(x), whole)


def test_a_regression_predicts_values_and_is_judged_by_its_spread(rng):
    model = ms.Model([ms.Dense([0.3, -0.2, 0.1], 2000)], regression=True)
    x = rng.normal(size=(600, 3))
    true = x @ [0.3, -0.2, 0.1] + 2000
    assert model.predict(x) == pytest.approx(true)
    error = ms.convert(model, x).predict(x) - true
    assert np.sqrt(np.mean(error**2)) < 0.01 * true.std()
    with pytest.warns(UserWarning, match="over the budget"):
        ms.convert(model, x, bits=3)


@pytest.mark.parametrize("outputs", [1, 3])
def test_scores_with_a_zero_point_have_probabilities(outputs, rng):
    input = ms.Encoding("s8.4", channels=2)
    dense = MacStage(rng.integers(-9, 9, (2, outputs)), None, ms.Mac("s8.4", "s8.3"))
    logits = Requantize(1, 4, ms.Encoding("u8.3", 1.0, 140, channels=outputs))
    net, x = ms.Network(input, [dense, logits]), rng.normal(size=(40, 2))
    true = expit(net.run(x)) if outputs == 1 else softmax(net.run(x), axis=1)
    headed = net.with_head(probabilities=True, bits=8)
    assert np.abs(headed.run(x) - true).max() <= 2 / 256
    assert (headed.run(x, "cycle") == headed.run(x, "golden")).all()
