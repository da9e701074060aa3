import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import macsim as ms
from macsim.network import (
    IntegerNetwork,
    MacStage,
    Patches,
    Pool,
    Requantize,
    Transpose,
    golden,
)


def onnxruntime_gives(operator, x, *constants, **attributes):
    names = [f"c{k}" for k in range(len(constants))]
    graph = helper.make_graph(
        [helper.make_node(operator, ["x", *names], ["y"], **attributes)],
        "one",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [
            numpy_helper.from_array(constant.astype(np.float32), name)
            for name, constant in zip(names, constants, strict=True)
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {"x": x.astype(np.float32)})[0].reshape(len(x), -1)


def geometry(rng):
    kernel, stride, dilation = rng.integers(1, [[4], [4], [3]], (3, 2)).tolist()
    size = [(k - 1) * d + int(rng.integers(1, 6)) for k, d in zip(kernel, dilation, strict=True)]
    padding = rng.integers(0, kernel * 2).tolist()
    attributes = {"kernel_shape": kernel, "strides": stride, "dilations": dilation, "pads": padding}
    return size, (kernel, stride, padding, dilation), attributes


@pytest.mark.parametrize("seed", range(60))
def test_a_convolution_equals_onnxruntimes_whatever_the_zero_point(seed):
    rng = np.random.default_rng(seed)
    size, (kernel, stride, padding, dilation), attributes = geometry(rng)
    groups, each, filters = rng.integers(1, 4, 3).tolist()
    channels, filters = groups * each, groups * filters
    zero = rng.integers(0, 16, channels)
    codes, bias = rng.integers(0, 16, (3, channels, *size)), rng.integers(-9, 9, filters)
    x, w = codes - zero[:, None, None], rng.integers(-8, 8, (filters, each, *kernel))
    expected = onnxruntime_gives("Conv", x, w, bias, group=groups, **attributes)

    layer = ms.Conv(
        w.transpose(2, 3, 1, 0), bias, size=size, stride=stride, padding=padding, dilation=dilation,
        groups=groups, channels_first=True, gives_channels_first=True,
    )  # fmt: skip
    assert np.array_equal(ms.Model([layer]).run(x), expected)

    offsets = (w.sum(axis=(2, 3)) * zero.reshape(groups, -1).repeat(filters // groups, 0)).sum(1)
    mac, weights = ms.Mac("u4.0", "s4.0"), layer.weights.astype(int)
    stage = MacStage(weights, bias - offsets, mac, 1, "c", layer.patches, groups, zero)
    order = Transpose.of(stage.output, filters, layer.outputs)
    network = IntegerNetwork(ms.Encoding("u4.0", channels=layer.inputs), [stage, order])
    assert np.array_equal(golden.run(network, codes), expected)


@pytest.mark.parametrize("seed", range(60))
def test_pools_equal_onnxruntimes(seed):
    rng = np.random.default_rng(seed)
    size, settings, attributes = geometry(rng)
    x, ceil, counted = rng.integers(-8, 8, (3, 2, *size)), seed % 2, seed // 2 % 2
    expected = {
        "max": onnxruntime_gives("MaxPool", x, ceil_mode=ceil, **attributes),
        "average": onnxruntime_gives(
            "AveragePool", x, ceil_mode=ceil, count_include_pad=counted, **attributes
        ),
    }
    for kind, reduce in (("max", "max"), ("average", "sum")):
        pooling = ms.Pooling(kind, *settings, count_padding=counted, ceil=ceil)
        layer = ms.Conv(
            np.ones((1, 1, 1, 2)), size=size, groups=2, pool=pooling,
            channels_first=True, gives_channels_first=True,
        )  # fmt: skip
        assert np.allclose(ms.Model([layer]).run(x), expected[kind], atol=1e-5)

        windows = Patches(**{**fields(layer.pooled), "channels_first": True})
        output = ms.Encoding(Pool.format_for(reduce, windows, ms.Format(4)), channels=2)
        stages = [Pool(reduce, windows, output), Transpose.of(output, 2, layer.outputs)]
        network = IntegerNetwork(ms.Encoding("s4.0", channels=layer.inputs), stages)
        divisors = np.tile(layer.divisors, 2) if reduce == "sum" else 1
        assert np.array_equal(golden.run(network, x), np.rint(expected[kind] * divisors))

        [fused], codes = network.layers, x.reshape(3, -1)
        for stage in (fused.dense, *fused.after):
            codes = golden.apply(stage, codes)
        assert np.array_equal(codes, golden.run(network, x))


def fields(patches):
    return {name: getattr(patches, name) for name in patches.__dataclass_fields__}


@pytest.mark.parametrize(("ours", "theirs"), [("same", "SAME_UPPER"), ("same_lower", "SAME_LOWER")])
def test_same_padding_in_one_dimension(rng, ours, theirs):
    x, w = rng.integers(-8, 8, (2, 1, 11)), rng.integers(-8, 8, (1, 1, 4))
    layer = ms.Conv(w.transpose(2, 1, 0), size=11, stride=2, padding=ours)
    assert np.array_equal(
        layer(x[:, 0]), onnxruntime_gives("Conv", x, w, strides=[2], auto_pad=theirs)
    )


def test_a_network_with_maps_is_saved_whole(tmp_path, rng):
    patches = Patches((5, 4), 2, 3, padding=1, channels_first=True)
    mac = ms.Mac("u4.0", "s3.0")
    stage = MacStage(rng.integers(-4, 4, (9, 4)), 1, mac, 1, "c", patches, 2, [3, 5])
    narrow = Requantize(1, 3, ms.Encoding("s4.0", channels=4))
    pool = Pool("max", Patches((5, 4), 4, 2, 2), narrow.output)
    stages = [stage, narrow, pool, Transpose.of(pool.output, 4, 16)]
    net = ms.Network(ms.Encoding("u4.0", channels=40), stages)
    net.save(tmp_path / "maps.macsim")
    assert ms.load(tmp_path / "maps.macsim").stages == net.stages
    assert (net.outputs, len(net.layers), net.macs) == (16, 1, 16 * 36)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Patches(3, 1, 5), "does not fit"),
        (lambda: Patches(3, 1, padding=(1, 2, 3)), "padding is"),
        (lambda: Patches(2**14, 1), "limit"),
        (lambda: ms.Conv(np.ones((1, 1, 1, 3)), size=4, groups=2), "do not divide"),
        (
            lambda: ms.Conv(np.ones((1, 1, 1)), size=4, pool=ms.Pooling("max", 1, padding=1)),
            "wholly",
        ),
        (
            lambda: Pool("sum", Patches(4, 1, 2), ms.Encoding("s4.0")).check_input(ms.Format(4)),
            "s6",
        ),
        (
            lambda: ms.Model([ms.Conv(np.ones((1, 1, 1, 1)), size=s) for s in ((2, 3), (3, 2))]),
            "map",
        ),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ms.MacsimError, match=message):
        make()
