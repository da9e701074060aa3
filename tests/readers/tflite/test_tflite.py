import math
import sys
from fractions import Fraction

import numpy as np
import pytest

from macsim.errors import MacsimError
from macsim.flow.network import Network
from macsim.network import IntegerNetwork, Model
from macsim.network.activations import sigmoid, softmax
from macsim.readers.tflite import read_tflite
from tests.readers.tflite.writer import Writer

FUSED = {"NONE": (-999, 999), "RELU": (0, 999), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def float_layer(rng, neurons=3, fused="NONE"):
    """A writer that holds one layer, its output tensor, and its sums as a function."""
    file, w, b = Writer(), normal(rng, neurons, 4), normal(rng, neurons)
    x = file.tensor([1, 4])
    y = file.dense(x, file.constant(w), file.constant(b), file.tensor([1, neurons]), fused)
    return file, y, lambda rows: rows @ w.T + b


def nearest(number):
    return int(math.copysign(math.floor(abs(number) + Fraction(1, 2)), number))


def int8_layer(rng, file, x, neurons=3, fused="NONE", scales=2.0**-8, dtype="int8"):
    """Adds a layer after `x`, of scale 1/4 and zero point -7. Gives `y`, and its exact codes."""
    lift = 128 * (dtype == "uint8")
    w, b = rng.integers(-60, 60, (neurons, 4)), rng.integers(-999, 999, neurons)
    weights = file.constant((w + lift).astype(dtype), scales, lift)
    bias = file.constant(b.astype(np.int32), np.float32(scales) / 4)
    y = file.dense(x, weights, bias, file.tensor([1, neurons], dtype, 1 / 8, 5 + lift), fused)
    ratios = [2 * Fraction(float(one)) for one in np.broadcast_to(np.float32(scales), neurons)]

    def codes(rows):
        sums = ((rows + 7) @ w.T + b).tolist()
        steps = [[nearest(s * r) for s, r in zip(row, ratios, strict=True)] for row in sums]
        return np.clip(np.clip(steps, *np.multiply(FUSED[fused], 8)) + 5, -128, 127)

    return y, codes


def int8_model(rng, **layer):
    file = Writer()
    return file, *int8_layer(rng, file, file.tensor([1, 4], "int8", 1 / 4, -7), **layer)


def test_the_anomaly_detector_gives_litert_codes(corpus):
    network = Network.of(read_tflite(corpus / "public/ad01_int8.tflite"))
    x = np.load(corpus / "public/ad01_windows.npz")["x"]
    expected = np.load(corpus / "public/ad01_int8.expected.npz")
    codes = network.encode(x)
    assert expected["codes"].size == 128_000
    assert np.array_equal(network.run_codes(codes), expected["codes"])
    assert np.array_equal(network.run(x).astype(np.float32), expected["outputs"])
    for engine in ("golden", "cycle"):
        assert np.array_equal(network.run_codes(codes[:2], engine), expected["codes"][:2])


@pytest.mark.parametrize("fused", FUSED)
@pytest.mark.parametrize("scales", [2.0**-5, [0.0031, 2.0**-8, 0.0123]])
def test_int8_rounds_once_with_ties_away_from_zero(rng, path, fused, scales):
    file, _, codes = int8_model(rng, fused=fused, scales=scales)
    x = np.concatenate([rng.integers(-128, 128, (200, 4)), rng.integers(-20, 6, (200, 4))])
    network = Network.of(read_tflite(file.save(path)))
    assert np.array_equal(network.run_codes(x, "golden"), codes(x))


@pytest.mark.parametrize("engine", ["golden", "kernel", "cycle", "rtl"])
def test_every_engine_runs_a_uint8_interface(rng, path, engine):
    file = Writer()
    start = file.tensor([1, 4], "uint8", 1 / 4, 121)
    x = file.operator("QUANTIZE", [start], file.tensor([1, 4], "int8", 1 / 4, -7))
    y, codes = int8_layer(rng, file, x, scales=[0.0031, 2.0**-8, 0.0123])
    file.operator("QUANTIZE", [y], file.tensor([1, 3], "uint8", 1 / 8, 133))
    rows = rng.integers(-128, 128, (20, 4))
    network = Network.of(read_tflite(file.save(path)))
    assert np.array_equal(network.run_codes(rows + 128, engine), codes(rows) + 128)


def test_uint8_weights_have_a_zero_point(rng, path):
    file = Writer()
    _, codes = int8_layer(rng, file, file.tensor([1, 4], "uint8", 1 / 4, 121), dtype="uint8")
    rows = rng.integers(-128, 128, (50, 4))
    network = Network.of(read_tflite(file.save(path)))
    assert np.array_equal(network.run_codes(rows + 128, "golden"), codes(rows) + 128)


@pytest.mark.parametrize(
    ("name", "neurons", "head"), [("SOFTMAX", 3, "softmax"), ("LOGISTIC", 1, "sigmoid")]
)
def test_an_int8_classifier_ends_at_its_scores(rng, path, name, neurons, head):
    file = Writer()
    x = file.operator(
        "QUANTIZE", [file.tensor([1, 2, 2])], file.tensor([1, 2, 2], "int8", 0.25, -7)
    )
    shape = file.constant(np.int32([-1, 4]))
    x = file.operator("RESHAPE", [x, shape], file.tensor([1, 4], "int8", 0.25, -7))
    y, codes = int8_layer(rng, file, x, neurons)
    shares = file.tensor([1, neurons], "int8", 1 / 256, -128)
    file.operator(name, [y], shares, **({"Beta": 1.0} if name == "SOFTMAX" else {}))
    file.operator("DEQUANTIZE", [shares], file.tensor([1, neurons]))
    network = Network.of(read_tflite(file.save(path)))
    rows = rng.integers(-128, 128, (50, 4))
    scores = (codes(rows) - 5) / 8
    assert (network.left_out, len(network.classes)) == (head, max(neurons, 2))
    assert np.array_equal(network.run((rows + 7) / 4, "golden"), scores)
    probabilities = network.with_head(probabilities=True).run((rows + 7) / 4, "golden")
    assert np.abs(probabilities - (softmax if neurons > 1 else sigmoid)(scores)).max() <= 2 / 256


@pytest.mark.parametrize(
    ("name", "curve", "levels", "zero"),
    [("LOGISTIC", sigmoid, 256, -128), ("TANH", np.tanh, 128, 0)],
)
def test_int8_curves_are_tables(rng, path, name, curve, levels, zero):
    file, y, codes = int8_model(rng)
    file.operator(name, [y], file.tensor([1, 3], "int8", 1 / levels, zero))
    rows = rng.integers(-128, 128, (200, 4))
    expected = np.clip(np.round(curve((codes(rows) - 5) / 8) * levels) + zero, -128, 127)
    network = Network.of(read_tflite(file.save(path)))
    assert np.array_equal(network.run_codes(rows, "golden"), expected)


@pytest.mark.parametrize("fused", FUSED)
def test_float_fused_activations(rng, path, fused):
    file, _, sums = float_layer(rng, fused=fused)
    x = 4 * rng.normal(size=(50, 4))
    assert np.allclose(read_tflite(file.save(path)).run(x), np.clip(sums(x), *FUSED[fused]))


@pytest.mark.parametrize(
    ("name", "options", "function"),
    [
        ("RELU", {}, lambda z: np.maximum(z, 0)),
        ("TANH", {}, np.tanh),
        ("LOGISTIC", {}, sigmoid),
        ("LEAKY_RELU", {"Alpha": 0.25}, lambda z: np.maximum(z, z / 4)),
        ("SOFTMAX", {"Beta": 1.0}, softmax),
        ("LOG_SOFTMAX", {}, lambda z: np.log(softmax(z))),
    ],
)
def test_float_activations(rng, path, name, options, function):
    file, y, sums = float_layer(rng)
    file.operator(name, [y], file.tensor([1, 3]), **options)
    x = rng.normal(size=(50, 4))
    assert np.allclose(read_tflite(file.save(path)).run(x), function(sums(x)))


def test_constants_fold_into_the_next_layer(rng, path):
    file, y, sums = float_layer(rng, fused="RELU")
    a, b, c, d, e = normal(rng, 5, 3)
    y = file.operator("MUL", [y, file.constant(a)], file.tensor([1, 3]))
    y = file.operator("ADD", [file.constant(b), y], file.tensor([1, 3]))
    y = file.operator("SUB", [file.constant(c), y], file.tensor([1, 3]))
    y = file.operator("DIV", [y, file.constant(d)], file.tensor([1, 3]))
    y = file.operator("SUB", [y, file.constant(e)], file.tensor([1, 3]))
    half = normal(rng, 2, 3).astype(np.float16)
    weights = file.operator("DEQUANTIZE", [file.constant(half)], file.tensor([2, 3]))
    file.dense(y, weights, -1, file.tensor([1, 2]))
    model, x = read_tflite(file.save(path)), rng.normal(size=(50, 4))
    assert len(model.layers) == 2
    assert np.allclose(model.run(x), ((c - np.maximum(sums(x), 0) * a - b) / d - e) @ half.T)


def test_int8_weights_between_floats_are_read_as_values(path):
    file = Writer()
    x, weights = file.tensor([1, 2, 1]), file.constant(np.int8([[1, 2], [3, -4]]), [0.5, 2])
    shape = file.operator("SHAPE", [x], file.tensor([2], "int32"))
    file.dense(file.operator("RESHAPE", [x, shape], file.tensor([1, 2])), weights, -1, 4)
    file.tensor([1, 2])
    assert read_tflite(file.save(path)).layers[0].weights.tolist() == [[0.5, 6], [1, -8]]


@pytest.mark.parametrize(
    ("name", "operands", "options", "message"),
    [
        (
            "TRANSPOSE_CONV",
            lambda y: [y],
            {},
            r"operator 1 \(TRANSPOSE_CONV, which gives 't4'\).*build the model",
        ),
        ("ADD", lambda y: [y, 0], {}, r"\(ADD.*joins 2 branches"),
        ("SOFTMAX", lambda y: [y], {"Beta": 2.0}, "beta is 2"),
        ("RELU", lambda y: [y + 1], {}, "nothing computes 't4'"),
    ],
)
@pytest.mark.parametrize("make", [float_layer, int8_model])
def test_refusals_name_the_operator(rng, path, make, name, operands, options, message):
    file, y, _ = make(rng)
    file.operator(name, operands(y), file.tensor([1, 3]), **options)
    with pytest.raises(MacsimError, match=rf"model\.tflite: .*{message}"):
        read_tflite(file.save(path))


def test_other_refusals(rng, path):
    def refused(message, file, outputs=None):
        with pytest.raises(MacsimError, match=message):
            read_tflite(file.save(path, outputs))

    file, y, _ = float_layer(rng)
    refused("2 outputs", file, [y, 0])
    refused("fused activation 4", float_layer(rng, fused="TANH")[0])
    file, y, _ = float_layer(rng)
    y = file.operator("SOFTMAX", [y], file.tensor([1, 3]), Beta=1.0)
    file.operator("RELU", [y], file.tensor([1, 3]))
    refused("SOFTMAX.*only come last", file)
    file = Writer()
    int8_layer(rng, file, file.tensor([1, 4], "int16", 0.25))
    refused("FULLY_CONNECTED.*'t0' is INT16.*full int8", file)
    file = Writer()
    int8_layer(rng, file, file.tensor([1, 2, 4], "int8", 0.25))
    refused("4 of a row's 8 values", file)
    file = Writer()
    file.dense(file.tensor([1, 1]), file.constant(np.float32([[np.nan]])), -1, file.tensor([1, 1]))
    refused("FULLY_CONNECTED.*NaN", file)


@pytest.mark.parametrize("make", [float_layer, int8_model])
def test_damage_is_a_message_or_another_model(rng, path, make):
    content = make(rng)[0].save(path).read_bytes()
    cuts = [content[:size] for size in range(0, len(content), 5)]
    flips = [
        content[:place] + bytes([content[place] ^ mask]) + content[place + 1 :]
        for place in range(len(content))
        for mask in (0x01, 0xC0)
    ]
    messages = []
    for damaged in cuts + flips:
        path.write_bytes(damaged)
        try:
            assert isinstance(read_tflite(path), Model | IntegerNetwork)
        except MacsimError as error:
            messages.append(str(error))
    assert len(messages) > len(cuts)
    assert all(message.startswith(str(path)) for message in messages)


def test_a_missing_parser_names_the_extra(rng, path, monkeypatch):
    float_layer(rng)[0].save(path)
    monkeypatch.setitem(sys.modules, "tflite", None)
    with pytest.raises(MacsimError, match=r"pip install 'macsim\[tflite\]'"):
        read_tflite(path)
