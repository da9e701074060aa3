"""The golden model, against worked values and against other people's arithmetic."""

import numpy as np
import onnxruntime
import pytest
from apytypes import APyFixedAccumulatorContext, APyFixedArray
from onnx import TensorProto, helper, numpy_helper

from macsim import Encoding, Format, Mac
from macsim.fixed import ROUNDINGS
from macsim.network import IntegerNetwork, MacStage, Requantize, Thresholds, golden
from tests.fixed.test_cast import APY_ROUNDINGS
from tests.networks import random_codes


def apy(codes, format):
    bits = codes.astype(np.int64) % 2**format.bits
    return APyFixedArray(bits.tolist(), bits=format.bits, frac_bits=format.frac)


def test_exact_sums_equal_apytypes(rng):
    mac = Mac("s24.5", "s29.31")
    x, w = random_codes(rng, mac.x, (4, 33)), random_codes(rng, mac.w, (33, 5))
    theirs = apy(x, mac.x) @ apy(w, mac.w)
    ours = golden.matmul(x, w, mac).astype(object) % 2**theirs.bits
    assert ours.tolist() == theirs.to_bits()


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounded_products_equal_apytypes(rng, rounding):
    mac = Mac("s8.4", "s6.3", "s20.4", rounding)
    x, w = random_codes(rng, mac.x, (6, 17)), random_codes(rng, mac.w, (17, 5))
    with APyFixedAccumulatorContext(bits=20, frac_bits=4, quantization=APY_ROUNDINGS[rounding]):
        theirs = apy(x, mac.x) @ apy(w, mac.w)
    assert (golden.matmul(x, w, mac) % 2**20).tolist() == theirs.to_bits()


@pytest.mark.parametrize(
    ("overflow", "totals"),
    [
        ("saturate", [-46, -64, -15, 34, 63]),
        ("saturate_symmetric", [-46, -63, -14, 35, 63]),
        ("wrap", [-46, 26, -53, -4, 45]),
    ],
)
def test_the_overflow_rule_acts_at_every_addition(overflow, totals):
    mac, x = Mac("int4", "int4", "int7", overflow=overflow), [-8, -8, 7, 7, 7]
    assert [golden.dot(x[:n], [7] * n, mac, bias=10) for n in range(1, 6)] == totals


def test_a_quantized_layer_equals_onnxruntime(rng):
    """QuantizeLinear, then QLinearMatMul, with scales that make its float arithmetic exact."""
    x, w = rng.integers(-600, 600, (50, 12)) / 8, random_codes(rng, Format(8, 0, False), (12, 7))
    constants = {
        "x_scale": np.float32(0.5),
        "x_zero": np.uint8(131),
        "w": w,
        "w_scale": np.float32(3 / 64),
        "w_zero": np.uint8(0),
        "y_scale": np.float32(16),
        "y_zero": np.uint8(100),
    }
    graph = helper.make_graph(
        [
            helper.make_node("QuantizeLinear", ["x", "x_scale", "x_zero"], ["q"]),
            helper.make_node("QLinearMatMul", ["q", *constants], ["y"]),
        ],
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 12])],
        [helper.make_tensor_value_info("y", TensorProto.UINT8, None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    [theirs] = onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, {"x": x.astype(np.float32)}
    )
    network = IntegerNetwork(
        Encoding("u8.0", 0.5, 131, channels=12),
        [
            MacStage(w, -131 * w.sum(axis=0, dtype=np.int64), Mac("u8.0", "u8.0")),
            Requantize(3, 11, Encoding("u8.0", 16, 100, channels=7)),
        ],
    )
    assert len(np.unique(theirs)) > 100
    assert np.array_equal(golden.run(network, golden.encode(network.input, x)), theirs)


def test_requantize_has_a_slope_for_each_sign():
    stage = Requantize(3, 1, Encoding("s8.0", zero_point=1), negative_multiplier=1, high=9)
    assert golden.apply(stage, np.array([[-5], [-3], [1], [3], [9]])).T.tolist() == [
        [-1, -1, 3, 5, 9]
    ]


@pytest.mark.parametrize(
    ("format", "levels", "codes"),
    [
        ("u1.0", [0], [0, 0, 1, 1]),
        ("bipolar", [1], [-1, -1, -1, 1]),
        ("s2.0", [-1, 1, 1], [-2, -1, -1, 1]),
    ],
)
def test_thresholds(format, levels, codes):
    stage = Thresholds([levels], Encoding(format))
    assert golden.apply(stage, np.array([[-2], [-1], [0], [1]])).T.tolist() == [codes]
