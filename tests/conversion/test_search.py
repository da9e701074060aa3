import csv

import numpy as np
import pytest
from sklearn import datasets
from sklearn.neural_network import MLPClassifier

from macsim import CheckFailed, Dense, MacsimError, Model
from macsim.conversion import compare, convert
from macsim.network import Source
from macsim.readers.onnx import layers, read_onnx
from tests.conversion.models import mlp
from tests.readers.onnx.graphs import Graph


def test_the_width_grows_until_the_budget_is_met(rng):
    model, x = mlp(rng, 8, 16, 1), rng.normal(size=(200, 8))
    assert convert(model, x, max_drop=10).bits == 8
    tight = convert(model, x, max_drop=0.05)
    assert 8 < tight.bits <= 16
    assert tight.within_budget
    assert tight.comparison == compare(tight.network, x, model=model)
    assert tight.comparison.relative_error <= 0.0005
    assert not convert(model, x, bits=8, max_drop=0.05).within_budget
    assert not convert(model, x, max_drop=0).within_budget


def test_the_budget_is_accuracy_with_labels_and_agreement_without(rng):
    model, x = mlp(rng, 8, 16, 5, head="softmax"), rng.normal(size=(2000, 8))
    assert not convert(model, x, bits=4).within_budget
    assert convert(model, x, bits=4, labels=rng.integers(5, size=2000)).within_budget


def test_widening_stops_where_accumulators_would_overflow(rng):
    model, x = mlp(rng, 64, 16, 1), rng.normal(size=(50, 64))
    assert convert(model, x, input="s32.28", max_drop=0).bits == 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *[({"bits": bits}, "from 2 to 32") for bits in (1, 33, 8.5, "8")],
        ({"bits": 32}, "layer 'dense1' need .* limit is 64; use fewer bits"),
        ({"max_drop": -1}, "max_drop"),
        ({"max_drop": np.nan}, "max_drop"),
        ({"input": "s40.0"}, "at most 32 bits"),
        ({"x": None}, "needs data"),
        ({"x": None, "input": "u8.0", "labels": [1]}, "needs data"),
        ({"x": np.empty((0, 8))}, "no rows"),
        ({"x": np.ones((3, 7))}, "takes 8"),
        ({"x": np.full((3, 8), np.nan)}, "NaN"),
        ({"x": np.full((3, 8), 1e308)}, "scale the data"),
    ],
)
def test_refusals(settings, message, rng):
    with pytest.raises(MacsimError, match=message):
        convert(mlp(rng, 8, 4, 2), **{"x": rng.normal(size=(9, 8)), **settings})


def test_a_wrong_reader_is_caught(tmp_path, monkeypatch, rng):
    graph, x = Graph(), rng.normal(size=(20, 4))
    graph.dense(4, 4)
    path = graph.save(tmp_path)
    assert convert(read_onnx(path), x).source_check.endswith("ReferenceEvaluator, on 20 rows")
    product = layers.product
    monkeypatch.setattr(layers, "product", lambda node, weights: product(node, weights.T))
    for data in ({"x": x}, {"input": "s8.4"}):
        with pytest.raises(CheckFailed, match=r"model\.onnx: the model as read differs"):
            convert(read_onnx(path), **data)


def test_wrong_class_labels_are_caught(rng):
    right, x = mlp(rng, 4, 2, classes=["no", "yes"]), rng.normal(size=(20, 4))
    source = Source("estimator", "its predict", lambda rows: (None, right.predict(rows)))
    assert "no source" in convert(right, x).source_check
    convert(Model(right.layers, classes=right.classes, source=source), x)
    with pytest.raises(CheckFailed, match="class is"):
        convert(Model(right.layers, classes=["yes", "no"], source=source), x)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("load", [datasets.load_digits, datasets.load_breast_cancer])
def test_trained_models_hold_up_on_held_out_rows(load):
    x, y = load(return_X_y=True)
    mean, spread = x.mean(axis=0), x.std(axis=0) + (x.max() <= 16)
    fitted = MLPClassifier([24], max_iter=30, learning_rate_init=0.01, random_state=0)
    fitted.fit((x[::2] - mean) / spread, y[::2])
    (first, second), (inner, outer) = fitted.coefs_, fitted.intercepts_
    first = first / spread[:, None]
    model = Model([Dense(first, inner - mean @ first, "relu"), Dense(second, outer)])
    result = compare(convert(model, x[::8], bits=8).network, x[1::2], y[1::2], model)
    assert result.source_accuracy > 0.9
    assert result.agreement >= 0.99


def test_exported_models_convert_within_a_point_or_are_refused_by_node(corpus):
    folder, converted, refusals = corpus / "models", [], []
    for entry in csv.DictReader((folder / "index.csv").read_text().splitlines()):
        try:
            model = read_onnx(folder / entry["model"])
        except MacsimError as error:
            refusals.append(str(error))
            continue
        if not isinstance(model, Model):  # It is already quantized.
            continue
        table = np.loadtxt(folder / entry["data"], delimiter=",", dtype=str)
        labelled = table[0] == "label"
        x, labels = table[1:, ~labelled].astype(float), table[1:, labelled]
        result = convert(model, x, bits=8, labels=labels).comparison
        assert result.source_accuracy == pytest.approx(float(entry["accuracy"]), abs=1e-4)
        assert result.accuracy >= float(entry["accuracy"]) - 0.01
        converted.append(entry["model"])
    assert "torch_mlp_digits_dynamo.onnx" in converted
    assert len(converted) >= 11
    assert all(": node '" in message for message in refusals)
