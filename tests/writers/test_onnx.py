import numpy as np
import onnx
import onnxruntime
import pytest

import macsim as ms
from macsim.network import Conv, Function, Pooling
from macsim.network.activations import ACTIVATIONS

FUNCTIONS = [Function(name) for name in ACTIVATIONS if name != "softmax"]
FUNCTIONS += [Function("leaky_relu", 0.25), Function("clipped_relu", 0.5)]


def check(model, rng, path):
    ms.save_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)
    x = rng.normal(size=(50, model.inputs)).astype(np.float32)
    *labels, y = onnxruntime.InferenceSession(path).run(None, {"x": x})
    read = ms.load(path)
    scores, read_labels = read.source.run(x.astype(float))
    for outputs in (y, read.run(x), scores):
        np.testing.assert_allclose(outputs, model.run(x), atol=1e-4)
    if model.classes:
        assert read.classes == model.classes
        assert type(read.classes[0]) is type(model.classes[0])
        for found in (*labels, read.predict(x), read_labels):
            assert found.tolist() == model.predict(x).tolist()
    return read


def layer(rng, inputs, neurons, function=None):
    return ms.Dense(rng.normal(size=(inputs, neurons)), rng.normal(size=neurons), function, "same")


@pytest.mark.parametrize("function", FUNCTIONS, ids=str)
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("other", ["tanh", "step"])
def test_every_activation_anywhere(function, outputs, other, rng, tmp_path):
    for first, last in ((function, other), (other, function)):
        layers = [layer(rng, 4, 5, first), layer(rng, 5, outputs, last)]
        model = ms.Model(layers, classes=range(max(outputs, 2)))
        read = check(model, rng, tmp_path / "m.onnx")
        if function.name != "none":
            assert [one.activation for one in read.layers] == [o.activation for o in model.layers]


@pytest.mark.parametrize("classes", [(False, True), (-1, 1), (0.5, 2.0), ("né", "[b]")])
@pytest.mark.parametrize(
    ("outputs", "head"), [(1, None), (1, "sigmoid"), (2, "softmax"), (2, "log_softmax")]
)
def test_heads_and_labels(classes, outputs, head, rng, tmp_path):
    model = ms.Model([layer(rng, 3, outputs)], head=head, classes=classes)
    assert check(model, rng, tmp_path / "m.onnx").head == head


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(
    "pool",
    [
        None,
        Pooling("average"),
        Pooling("max", 3, 2, "same"),
        Pooling("max", 2, 2, ceil=True),
        Pooling("average", 2, 1, dilation=2),
        Pooling("average", 3, (2, 3), 1, count_padding=True, ceil=True),
        Pooling("average", 3, (2, 3), 1, ceil=True),
    ],
)
def test_convolutions(first, pool, rng, tmp_path):
    window = {"stride": (1, 2), "padding": (1, 0, 2, 1), "dilation": (2, 1), "groups": 2}
    weights, bias = rng.normal(size=(2, 3, 2, 6)), rng.normal(size=6)
    a = Conv(weights, bias, "tanh", size=(7, 10), pool=pool, channels_first=first, **window)
    b = Conv(rng.normal(size=(1, 1, 6, 2)), size=a.output_size, gives_channels_first=first)
    model = ms.Model([a, b] if first else [a, b, layer(rng, b.outputs, 3)])
    check(model, rng, tmp_path / "m.onnx")


def test_a_convolution_in_float64_is_refused(tmp_path):
    model = ms.Model([Conv(np.ones((2, 1, 1)), 0, "step", "edge", size=4)])
    with pytest.raises(ms.MacsimError, match="layer 'edge' is a convolution"):
        ms.save_onnx(model, tmp_path / "m.onnx")


def test_what_the_graph_cannot_say_is_kept(rng, tmp_path):
    model = ms.Model([layer(rng, 2, 1, "sigmoid")], features="ab", input="s8.4", regression=True)
    read = check(model, rng, tmp_path / "m.onnx")
    assert (read.features, read.input) == (("a", "b"), ms.Format(8, 4))
    assert (read.regression, read.keep_head, read.classes) == (True, True, None)


def test_other_files_are_left_alone(rng, tmp_path):
    model, path = ms.Model([layer(rng, 2, 1)]), tmp_path / "m.onnx"
    ms.save_onnx(model, path)
    theirs = onnx.load(path)
    theirs.producer_name = "pytorch"
    for content in (theirs.SerializeToString(), b"notes"):
        path.write_bytes(content)
        with pytest.raises(ms.MacsimError, match="not a file of this kind"):
            ms.save_onnx(model, path)
        assert path.read_bytes() == content
