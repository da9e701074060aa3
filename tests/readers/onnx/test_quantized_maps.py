import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from macsim import MacsimError
from macsim.network import MacStage, Pool, Thresholds, golden
from macsim.readers.onnx import read_onnx
from tests.readers.onnx.maps import Maps, random_input
from tests.readers.onnx.test_convolutions import HALVE, TO_FIRST, pad
from tests.readers.onnx.test_quantized import MODES, QONNX, qdq, quant


def outputs(network, x):
    codes = golden.run(network, golden.encode(network.input, x.reshape(len(x), -1)))
    return network.output.decode(codes)


def checked(g, folder):
    network, x = read_onnx(g.save(folder)), g.rows()
    assert np.array_equal(outputs(network, x), g.runtime(x).reshape(len(x), -1))
    return network


def fitted(g):
    """A quantizer of either type, with a zero point, and a power of two that fits the tensor."""
    largest = abs(g.runtime(g.rows())).max() if g.nodes else 9
    scale = 2.0 ** np.ceil(np.log2(max(largest, 1) / 100))
    unsigned = int(g.rng.integers(2))
    zero = int(g.rng.integers(-20, 20)) + 128 * unsigned
    qdq(g, scale, zero, [np.int8, np.uint8][unsigned])
    return scale, zero, [np.int8, np.uint8][unsigned]


@pytest.mark.parametrize("seed", range(50))
def test_the_golden_model_equals_onnxruntime(seed, tmp_path):
    g = random_input(seed)
    last = fitted(g)
    for step in g.rng.permutation([0, *g.rng.integers(0, 4, 2)]):
        if step < 2:
            (codes, attributes), x = g.filters(), g.last
            scales = 2.0 ** g.rng.integers(-2, 1, len(codes))
            weights = g("DequantizeLinear", codes.astype(np.int8), scales, axis=0)
            g("Conv", x, weights, g.whole(len(codes)) * 4, **attributes)
            for extra in g.rng.permutation(5)[: 3 * step]:
                if extra == 0:
                    g.scaled(g.rng.choice([-2, 1], len(codes)))
                elif extra < 3:
                    g("Relu") if extra == 1 else g.pool("Max")
            last = fitted(g)
        else:
            g.pool(["Max", "Average"][step - 2])
            if step == 3 or g.rng.integers(2):
                qdq(g, *last)
    if seed % 2:
        g.classify(), fitted(g)
    checked(g, tmp_path)


def test_a_max_pool_between_like_quantizers_is_one_stage(tmp_path):
    g = Maps(2, 6, 5)
    qdq(g, 0.1, 3), g("MaxPool", **HALVE), qdq(g, 0.1, 3), g("Flatten"), qdq(g, 0.1, 3)
    kinds = [type(stage).__name__ for stage in read_onnx(g.save(tmp_path)).stages]
    assert kinds == ["Pool", "Transpose"]


@pytest.mark.parametrize("size", [(2, 3), (3, 3), (14, 14)])
def test_an_average_neither_overflows_nor_misses_a_tie(size, tmp_path):
    g = Maps(1, *size)
    qdq(g, 0.3, 7, np.uint8), g("GlobalAveragePool"), qdq(g, 0.3, 7, np.uint8)
    network, count = read_onnx(g.save(tmp_path)), size[0] * size[1]
    totals = np.unique([0, 255 * count, *range(count // 2, 255 * count, 7 * count)])
    codes = (totals[:, None] + np.arange(count)) // count
    assert np.array_equal(golden.run(network, codes)[:, 0], np.rint(totals / count - 7) + 7)
    assert any(isinstance(stage, Thresholds) for stage in network.stages) == (count % 2 == 0)


# fmt: off
CASES = {
    "a quantized pad": lambda g: (
        qdq(g, 0.5, 9), pad(g, 1, 0, 2, 1), qdq(g, 0.5, 9), g.conv(2, 3, 3), qdq(g, 2.0)),
    "a quantized transpose": lambda g: (
        qdq(g, 0.5, 9), g("Transpose", perm=TO_FIRST), qdq(g, 0.5, 9), g.conv(2, 2, 3)),
    "a clamped input": lambda g: (qdq(g, 0.5), g("Clip", ..., -2.0, 3.0), g.conv(2, 3, 3)),
    "a scale for each channel": lambda g: (
        qdq(g, [0.5, 0.25], [3, -4]), g.conv(4, 3, 3, group=2, pads=[1] * 4),
        qdq(g, [1.0, 2.0, 1.0, 4.0], [0, 1, 2, 3])),
    "a dense layer's map": lambda g: (
        qdq(g, 1.0), g.classify(24), qdq(g, 2.0 ** (np.arange(24) // 12), np.zeros(24)),
        g("Reshape", ..., [-1, 2, 3, 4]), g.conv(2, 2, 2, group=2)),
    "an average that feeds a layer": lambda g: (
        qdq(g, 0.5, 9), g("AveragePool", **HALVE), g.conv(2, 2, 2, pads=[1] * 4)),
    "a negative gain before a max pool": lambda g: (
        qdq(g, 0.5, 9), g.scaled([1, -2]), g("MaxPool", **HALVE), qdq(g, 1.0)),
    "a relu after a pool on codes": lambda g: (
        qdq(g, 0.5, 9), g("MaxPool", **HALVE), g("Relu"), g.conv(2, 2, 2, pads=[1] * 4)),
    "a pruned channel": lambda g: (
        qdq(g, 0.5), g("Conv", ..., [[[[0.0]]], [[[2.0]]]], group=2), qdq(g, 1.0)),
    "an unquantized pooled output": lambda g: (
        qdq(g, 0.5, 9), g.conv(3, 2, 2), g("Relu"), g("GlobalMaxPool")),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_it_equals_onnxruntime(name, tmp_path):
    CASES[name](g := Maps(2, 6, 5))
    assert checked(g, tmp_path).layers[-1].dense.patches


@pytest.mark.parametrize("edge", [0.0, 0.5])
def test_bipolar_codes_are_padded_with_zero(edge, tmp_path):
    g, plain = Maps(2, 6, 5), Maps(2, 6, 5)
    weights = np.where(g.whole(3, 2, 3, 3) > 0, 1.0, -1.0)
    g("Sub", ..., edge), g("BipolarQuant", ..., 1.0, domain=QONNX)
    plain("GreaterOrEqual", ..., edge), plain("Where", ..., 1.0, -1.0)
    for one in g, plain:
        one("Conv", ..., weights, pads=[1] * 4), one("MaxPool", **HALVE)
    network, x = read_onnx(g.save(tmp_path)), g.rows(top=1)
    assert np.array_equal(outputs(network, x), plain.runtime(x).reshape(len(x), -1))
    assert network.layers[-1].dense.mac.x.bipolar
    assert all(layer.dense.patches for layer in network.layers)


def test_qonnx_pools_between_a_quantizer_and_the_next_layer(tmp_path):
    g, plain = Maps(2, 6, 5), Maps(2, 6, 5)
    first, second = g.whole(3, 2, 2, 2), g.whole(2, 3, 2, 2)
    for one, quantize in (g, lambda s: quant(g, scale=s, bits=8)), (plain, lambda s: qdq(plain, s)):
        quantize(1.0), one("Conv", ..., first), quantize(2.0), one("MaxPool", **HALVE)
        one("Conv", ..., second, pads=[1] * 4)
    network, x = read_onnx(g.save(tmp_path)), g.rows()
    assert np.array_equal(outputs(network, x), plain.runtime(x).reshape(len(x), -1))
    assert sum(isinstance(stage, MacStage | Pool) for stage in network.stages) == 3


@pytest.mark.parametrize("own_scale", [False, True])
@pytest.mark.parametrize("mode", ["FLOOR", "ROUND"])
def test_trunc_drops_the_low_bits_of_a_pools_sum(own_scale, mode, tmp_path):
    g, step = Maps(2, 3, 3), float(np.float32(0.3))
    quant(g, scale=step, bits=4), g("AveragePool", kernel_shape=[3, 3]), g("Mul", ..., 9.0)
    rest = (4 * step, 3.0) if own_scale else (6.0,)
    g("Trunc", ..., step, 0.0, 8.0, *rest, rounding_mode=mode, domain=QONNX)
    codes = g.rng.integers(-8, 8, (200, 2, 9))
    kept = MODES[mode](codes.sum(axis=2) / 4)
    expected = kept.clip(-4, 3) * 4 * step if own_scale else kept * step
    assert np.array_equal(outputs(read_onnx(g.save(tmp_path)), codes * step), expected)


@pytest.mark.parametrize(("per_channel", "kind"), [(True, "QInt8"), (False, "QUInt8")])
def test_what_onnxruntimes_quantizer_writes(per_channel, kind, tmp_path):
    g = Maps(9, 8, 3)
    g("Transpose", perm=TO_FIRST), pad(g, 0, 0, 1, 1), g.conv(4, 3, 3), g("Relu")
    g("MaxPool", **HALVE), g.conv(4, 3, 3, group=4, pads=[1] * 4), g("Clip", ..., 0.0, 600.0)
    g("AveragePool", kernel_shape=[3, 1]), g.conv(6, 1, 1), g("GlobalMaxPool"), g.classify()
    x, path = g.random(20, 9, 8, 3), tmp_path / "quantized.onnx"

    class Rows(quantization.CalibrationDataReader):
        feeds = iter([{"x": x}])

        def get_next(self):
            return next(self.feeds, None)

    kind = getattr(quantization.QuantType, kind)
    source = g.save(tmp_path)
    quantization.quantize_static(
        source, path, Rows(), per_channel=per_channel, activation_type=kind
    )
    g.proto = lambda: onnx.load(path)
    assert np.array_equal(outputs(read_onnx(path), x).astype(np.float32), g.runtime(x))


# fmt: off
REFUSED = {
    "average pool before it is not quantized": lambda g: (
        qdq(g, 1.0), g.conv(2, 2, 2), g("Relu"), g("AveragePool", **HALVE), qdq(g, 1.0)),
    "'conv3' is not quantized": lambda g: (qdq(g, 1.0), g.conv(2, 2, 2), g.conv(2, 2, 2)),
    "'conv3' stands for the 0": lambda g: (
        qdq(g, 1.0), g("Add", ..., 0.5), g.conv(2, 3, 3, pads=[1] * 4)),
    "'trunc0'.*only on codes": lambda g: g("Trunc", ..., 1.0, 0.0, 8.0, 4.0, domain=QONNX),
    "differs between the pixels": lambda g: (
        qdq(g, 1.0), g.conv(2, 6, 4), qdq(g, [1.0, 2.0], [0, 0], axis=3)),
}
# fmt: on


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message, tmp_path):
    REFUSED[message](g := Maps(2, 6, 5))
    with pytest.raises(MacsimError, match=message):
        read_onnx(g.save(tmp_path))
