from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto, helper

import macsim as ms
from macsim.conversion import convert
from macsim.flow.network import Network
from macsim.network import Model, Thresholds
from macsim.readers.onnx import read_onnx
from macsim.readers.onnx.quantized import assembly
from tests.readers.onnx.graphs import Graph

QONNX = "qonnx.custom_op.general"
MODES = {
    "ROUND": np.rint,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "DOWN": np.trunc,
    "UP": lambda x: np.where(x < 0, np.floor(x), np.ceil(x)),
    "HALF_UP": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "HALF_DOWN": lambda x: np.where(x < 0, np.floor(x + 0.5), np.ceil(x - 0.5)),
}
ROWS = np.random.default_rng(1).normal(size=(2000, 4)).astype(np.float32)


def quant(g, x=..., scale=1.0, bits=4, zero=0, domain=QONNX, **attributes):
    return g("Quant", x, scale, float(zero), float(bits), domain=domain, **attributes)


def qdq(g, scale, zero=0, dtype=np.int8, **attributes):
    zero = np.asarray(zero, dtype)
    g("QuantizeLinear", ..., scale, zero, **attributes)
    return g("DequantizeLinear", ..., scale, zero, **attributes)


def layer(g, inputs, neurons, dtype=np.int8, zero=0, top=127):
    """Weights with a scale for each neuron, and a bias in floating point."""
    x, scale = g.last, g.rng.uniform(0.5, 1, neurons) / top
    codes = (g.rng.integers(-top - 1, top + 1, (neurons, inputs)) + zero).astype(dtype)
    weights = g("DequantizeLinear", codes, scale, np.full(neurons, zero, dtype), axis=0)
    return g("Gemm", x, weights, g.random(neurons), transB=1)


def read(g, folder, *outputs):
    return Network.of(read_onnx(g.save(folder, *outputs)))


BETWEEN = {
    "nothing": lambda g: None,
    "relu": lambda g: g("Relu"),
    "leaky": lambda g: g("LeakyRelu", alpha=0.1),
    "relu6": lambda g: g("Clip", ..., 0.0, 0.7),
    "clip": lambda g: g("Clip", ..., -0.4, 0.7),
    "tanh": lambda g: g("Tanh"),
    "sigmoid": lambda g: g("Sigmoid"),
    "normalized, then relu": lambda g: (g.normalization(6), g("Relu")),
    "relu, then normalized": lambda g: (g("Relu"), g.normalization(6)),
    "normalized alone": lambda g: (qdq(g, 0.03, 5), g.normalization(6)),
    "quantized twice": lambda g: qdq(g, 0.03173, 5),
    "quantized, then relu": lambda g: (qdq(g, 0.02, -9), g("Relu")),
}


@pytest.mark.parametrize("between", BETWEEN)
@pytest.mark.parametrize(("dtype", "zero"), [(np.int8, -9), (np.uint8, 131)])
def test_qdq_equals_onnx_runtime(tmp_path, between, dtype, zero):
    g = Graph()
    qdq(g, 0.021, zero, dtype), layer(g, 4, 6, dtype, 128 * (dtype is np.uint8))
    BETWEEN[between](g)
    qdq(g, 0.02, zero, dtype), layer(g, 6, 3), qdq(g, 0.05, zero, dtype)
    network = read(g, tmp_path)
    apart = np.rint(abs(network.run(ROWS) - g.runtime(ROWS)) / 0.05)
    assert apart.max() <= 1
    assert apart.mean() < 0.001
    assert network.input.format.bits == network.output.format.bits == 8
    assert {one.dense.mac.w.bits for one in network.layers} == {8}


@pytest.mark.parametrize("ending", ["nothing", "relu", "leaky", "relu6", "normalized, then relu"])
def test_unquantized_outputs_share_one_scale(tmp_path, ending):
    g = Graph()
    qdq(g, 0.021, 3), layer(g, 4, 6), BETWEEN[ending](g)
    network, expected = read(g, tmp_path), g.runtime(ROWS)
    assert network.output.uniform
    assert abs(network.run(ROWS) - expected).max() < 1e-5 * np.ptp(expected)


def test_sixteen_bits(tmp_path):
    g = Graph(opset=21)
    qdq(g, 1e-4, 7, np.int16), layer(g, 4, 6, np.int16, top=32767), g.normalization(6), g("Relu")
    qdq(g, 1e-3, 9, np.uint16)
    apart = np.rint(abs(read(g, tmp_path).run(ROWS) - g.runtime(ROWS)) / 1e-3)
    assert apart.max() <= 1
    assert apart.mean() < 0.005


def test_a_clip_of_codes_narrows_the_format(tmp_path):
    g = Graph(opset=13)
    for low, high in ((-7, 7), (0, 3)):
        g("QuantizeLinear", ..., 0.3, np.int8(0)), g("Clip", ..., np.int8(low), np.int8(high))
        g("DequantizeLinear", ..., 0.3, np.int8(0)), layer(g, 4, 4, top=7)
    network = read(g, tmp_path)
    assert [str(one.dense.mac.x) for one in network.layers] == ["s4.0n", "u2.0"]
    assert np.allclose(network.run(ROWS), g.runtime(ROWS), rtol=0, atol=1e-5)


@pytest.mark.parametrize("gain", [3.0, -0.7])
def test_any_scaling_of_the_input(tmp_path, gain):
    g = Graph()
    g("Mul", ..., gain), g("Sub", ..., g.random(4)), qdq(g, 0.05, 3), layer(g, 4, 3), qdq(g, 0.1)
    assert (abs(read(g, tmp_path).run(ROWS) - g.runtime(ROWS)) > 0.01).mean() < 0.001


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("scale", "zero"), [(4.0, 0), (4.0, 3), (4.0, -2), (6.0, 0), (10.0, 0)])
def test_quant_rounds_every_tie_as_specified(tmp_path, mode, scale, zero):
    g = Graph(("N", 1))
    x = quant(g, bits=8)
    g("MatMul", x, quant(g, [[1.0, -1.0, 3.0]]))
    quant(g, scale=scale, zero=zero, bits=5, narrow=1, rounding_mode=mode)
    rows = np.arange(-128.0, 128)[:, None]
    codes = MODES[mode](rows * [1, -1, 3] / scale + zero).clip(-15, 15)
    assert np.array_equal(read(g, tmp_path).run(rows), (codes - zero) * scale)


@pytest.mark.parametrize("mode", MODES)
def test_the_input_rounds_as_specified(tmp_path, mode):
    g = Graph(("N", 1))
    g("MatMul", quant(g, rounding_mode=mode), quant(g, [[1.0, 2.0]]))
    rows = np.arange(-10, 10, 0.25)[:, None]
    assert np.array_equal(read(g, tmp_path).run(rows), MODES[mode](rows).clip(-8, 7) * [1, 2])


@pytest.mark.parametrize("edge", [0.0, 0.5, -0.25])
@pytest.mark.parametrize("domain", [QONNX, "onnx.brevitas", "finn.custom_op.general"])
def test_bipolar_with_negative_gains(tmp_path, edge, domain):
    g = Graph()
    weights, gain = g.random(3, 4), np.array([2.0, -1.0, 0.0])
    g("Sub", ..., edge)
    x = g("BipolarQuant", ..., 1.0, domain=domain)
    g("BipolarQuant", weights, 0.5, domain=domain), g("Transpose"), g("MatMul", x, ...)
    g("BatchNormalization", ..., gain, np.full(3, 0.1), np.full(3, 0.2), np.ones(3))
    quant(g, bits=1, domain=domain)
    network, rows = read(g, tmp_path), np.round(ROWS * 4) / 4
    sums = np.where(rows >= edge, 1, -1) @ np.sign(weights.T) * 0.5
    assert np.array_equal(network.run(rows), np.where((sums - 0.2) * gain + 0.1 >= 0, 1, -1))
    assert network.input.format.bits == 1
    assert isinstance(network.stages[-1], Thresholds)


@pytest.mark.parametrize(("codes", "format"), [([-8, 7, 3, 1], "s4.0"), ([15, 0, 2, 1], "u4.0")])
def test_a_negative_gain_does_not_widen_the_weights(tmp_path, codes, format):
    g = Graph()
    x = qdq(g, 0.02)
    g("DequantizeLinear", np.array([codes, codes], np.int8).T, 0.1), g("MatMul", x, ...)
    g("Mul", ..., [1.0, -1.0]), g("Relu")
    network = read(g, tmp_path)
    assert str(network.layers[0].dense.mac.w) == format
    assert np.allclose(network.run(ROWS), g.runtime(ROWS), rtol=0, atol=1e-5)


def test_a_head_and_its_labels_are_kept(tmp_path):
    g = Graph()
    qdq(g, 0.02), layer(g, 4, 3), qdq(g, 0.02, 40)
    scores = g.runtime(ROWS)
    g("Softmax")
    shares = qdq(g, 1 / 255, -128)
    g("ArgMax", axis=1)
    labels = g("Gather", np.array([7, 5, 9]), ...)
    network = read(g, tmp_path, labels, shares)
    assert (network.head, network.classes) == ("softmax", (7, 5, 9))
    assert np.array_equal(network.predict(ROWS), np.array([7, 5, 9])[scores.argmax(axis=1)])
    assert np.allclose(network.with_head(probabilities=True).run(ROWS).sum(axis=1), 1, atol=0.02)


def test_a_last_step(tmp_path):
    g = Graph()
    qdq(g, 0.02), layer(g, 4, 2), g("GreaterOrEqual", ..., 0.0), g("Cast", to=TensorProto.FLOAT)
    assert np.array_equal(read(g, tmp_path).run(ROWS), g.runtime(ROWS))


def test_quantized_weights_alone_give_a_model(tmp_path):
    g = Graph()
    layer(g, 4, 6), g("Relu"), g("MatMul", g.last, quant(g, g.random(6, 2), 0.25))
    model = read_onnx(g.save(tmp_path))
    assert isinstance(model, Model)
    assert "ReferenceEvaluator" in convert(model, ROWS).source_check


def test_every_engine_runs_it(tmp_path):
    g = Graph()
    qdq(g, 0.02, 3), layer(g, 4, 6), g("Relu"), g.normalization(6), quant(g, scale=0.3, bits=3)
    layer(g, 6, 3)
    network = read(g, tmp_path)
    for engine in ("kernel", "cycle", "rtl"):
        assert np.array_equal(network.run(ROWS[:8], engine), network.run(ROWS[:8], "golden"))


def test_a_reader_that_errs_is_caught(tmp_path, monkeypatch):
    g, right = Graph(), assembly.to_codes
    qdq(g, 0.02), layer(g, 4, 6), qdq(g, 0.05)
    monkeypatch.setattr(
        assembly, "to_codes", lambda sums, q: right(sums, replace(q, rounding="floor"))
    )
    with pytest.raises(ms.MacsimError, match=r"'quantizelinear4'.*differ from"):
        read(g, tmp_path)


FLOAT8 = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)
REFUSED = {
    "weights of the layer 'gemm2' are in float": lambda g: (qdq(g, 0.1), g.dense(4, 3)),
    "input of the layer 'gemm1' is not quantized": lambda g: (layer(g, 4, 3), qdq(g, 0.1)),
    "input of the layer 'gemm5' is not": lambda g: (qdq(g, 0.1), layer(g, 4, 3), layer(g, 3, 2)),
    "end with a quantizer": lambda g: (qdq(g, 0.1), layer(g, 4, 3), g("Tanh")),
    "put a quantizer first": lambda g: (g("Tanh"), qdq(g, 0.1), layer(g, 4, 3)),
    "'quantizelinear0'.*not positive": lambda g: qdq(g, 0.0),
    "quantize the model to integers": lambda g: qdq(g, 0.1, 0, FLOAT8),
    "block_size=2": lambda g: qdq(g, 0.1, block_size=2),
    "floating-point input": lambda g: g("DequantizeLinear", ..., 0.1),
    "'quant0'.*bit width": lambda g: quant(g, bits=2.5),
    "zero point is not a whole": lambda g: quant(g, zero=0.5),
    "rounding_mode=DICE": lambda g: quant(g, rounding_mode="DICE"),
    "at most 12 bits": lambda g: (qdq(g, 0.1), layer(g, 4, 3), g("Tanh"), quant(g, bits=16)),
    "'softmax2'.*last step": lambda g: (qdq(g, 0.1), g("Softmax"), qdq(g, 0.1), layer(g, 4, 3)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(tmp_path, message):
    g = Graph()
    REFUSED[message](g)
    with pytest.raises(ms.MacsimError, match=f"model.onnx: .*{message}"):
        read(g, tmp_path)
