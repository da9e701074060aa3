import numpy as np
import pytest

from macsim import MacsimError
from macsim.conversion.source import check_source
from macsim.network import Conv
from macsim.readers.onnx import read_onnx
from tests.readers.onnx.maps import Maps, random_input

TO_FIRST, TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
HALVE = {"kernel_shape": [2, 2], "strides": [2, 2]}


def checked(g, folder):
    """The model, which equals both ONNX Runtime and the reference that conversion runs."""
    model, x = read_onnx(g.save(folder)), g.rows()
    rows, expected = x.reshape(len(x), -1), g.runtime(x).reshape(len(x), -1)
    if any(
        "Average" in n.op_type or n.op_type in ("ReduceMean", "Tanh", "Softmax") for n in g.nodes
    ):
        assert model.run(rows) == pytest.approx(
            expected, abs=1e-5 * float(abs(expected).max()) + 1e-6
        )
    else:
        assert np.array_equal(model.run(rows), expected)
    assert "matches" in check_source(model, rows)
    return model


@pytest.mark.parametrize("seed", range(48))
def test_any_chain_of_steps_on_a_map_equals_onnxruntime(seed, tmp_path):
    g = random_input(seed)
    for step in [*g.rng.integers(0, 7, 5), 0][:: g.rng.choice([-1, 1])]:
        if step < 2:
            weights, attributes = g.filters()
            g("Conv", ..., weights, *[g.whole(len(weights))][:step], **attributes)
        elif step < 4:
            g.pool(["Max", "Average"][step - 2])
        elif step == 4:
            g.scaled(g.rng.choice([-2, 1, 2], g.sizes[0]))
        else:
            g("Relu") if step == 5 else g("Clip", ..., -20.0, 30.0)
    if seed % 3 == 0:
        g.classify()
    elif seed % 3 == 1:
        g("Transpose", perm=[0, *range(2, len(g.sizes) + 1), 1])
    checked(g, tmp_path)


def pad(g, *pads):
    return g("Pad", ..., [0, 0, *pads[:2], 0, 0, *pads[2:]])


# Each has the number of layers that it needs, for an input of [2][6][5].
# fmt: off
CASES = {
    "relu after a max pool": (1, lambda g: (g.conv(3, 3, 3), g("MaxPool", **HALVE), g("Relu"))),
    "relu after an average": (2, lambda g: (g.conv(3, 3, 3), g("AveragePool", **HALVE), g("Relu"))),
    "norm after a max pool": (1, lambda g: (g.conv(2, 3, 3), g.pool("Max"), g.scaled([1, 2]))),
    "negative norm after it": (2, lambda g: (g.conv(2, 3, 3), g.pool("Max"), g.scaled([1, -2]))),
    "norm between relu and pool": (2, lambda g: (
        g.conv(2, 1, 1), g("Relu"), g.scaled([1, 2]), g("MaxPool", **HALVE), g.conv(2, 2, 2))),
    "norm before padding": (2, lambda g: (g.scaled([1, 2]), g.conv(2, 3, 3, pads=[1] * 4))),
    "norm before no padding": (1, lambda g: (g.scaled([1, -2]), g.conv(2, 3, 3))),
    "a mean image": (2, lambda g: (g("Sub", ..., g.whole(2, 6, 5)), g.conv(2, 3, 3))),
    "a separate bias": (1, lambda g: (
        g("Conv", ..., g.whole(3, 2, 2, 2)), g("Add", ..., g.whole(3, 1, 1)), g("Dropout"))),
    "a pad": (1, lambda g: (pad(g, 1, 0, 2, 1), g.conv(2, 3, 3, auto_pad="SAME_LOWER"))),
    "a pad before an average": (1, lambda g: (pad(g, 1, 1, 1, 1), g("AveragePool", **HALVE))),
    "a pad before a max pool": (1, lambda g: (
        g.conv(2, 1, 1), g("Relu"), pad(g, 1, 1, 1, 1), g("MaxPool", **HALVE))),
    "a pad while channels are last": (2, lambda g: (
        g.conv(3, 2, 2), g("Transpose", perm=TO_LAST), g("Relu"),
        g("Pad", ..., [0, 0, 0, 0, 0, 1, 1, 0]), g("Transpose", perm=TO_FIRST), g.conv(2, 3, 3))),
    "flattened channels last": (2, lambda g: (
        g.conv(3, 2, 2), g("Transpose", perm=TO_LAST), g.classify())),
    "norm after flattening": (2, lambda g: (
        g.conv(2, 5, 4), g("Flatten"), g.scaled([1, -2, 3, 1, 2, 2, -1, 1]), g.classify())),
    "a dense layer's map": (2, lambda g: (
        g.classify(24), g("Relu"), g("Reshape", ..., [-1, 2, 3, 4]), g.conv(2, 2, 2))),
    "a turned map": (3, lambda g: (
        g.conv(2, 2, 2), g("Transpose", perm=[0, 1, 3, 2]), g.conv(2, 1, 3, pads=[0, 1, 1, 0]),
        g.classify())),
    "a line wrapped either way": (3, lambda g: (
        g("Reshape", ..., [-1, 2, 30]), g.conv(3, 4), g("Unsqueeze", ..., [3]),
        g.conv(2, 3, 1, strides=[2, 1]), g("Squeeze", ..., [3]), g("Unsqueeze", ..., [2]),
        g.conv(2, 1, 2), g("Squeeze", ..., [2]))),
    "global pools": (2, lambda g: (
        g.conv(3, 2, 2), g("GlobalMaxPool"), g.conv(4, 1, 1), g("GlobalAveragePool"),
        g("Flatten"), g("Softmax"))),
    "a mean": (2, lambda g: (
        g.conv(3, 2, 2), g("Tanh"), g("ReduceMean", ..., [-1, -2]), g.classify())),
    "a maximum while channels are last": (1, lambda g: (
        g.conv(5, 2, 2), g("Transpose", perm=TO_LAST), g("ReduceMax", ..., [1, 2], keepdims=0))),
    "a mean of each axis in turn": (2, lambda g: (
        g.conv(4, 3, 2), g("ReduceMean", ..., [2], keepdims=0), g("ReduceMean", ..., [2]))),
    "a step before a pool": (1, lambda g: (
        g.conv(2, 2, 2), g("LessOrEqual", ..., 1.0), g("Where", ..., 1.0, -1.0),
        g("MaxPool", **HALVE))),
    "a transposed input": (1, lambda g: (g("Transpose", perm=[0, 3, 2, 1]), g.classify())),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_steps_fold_wherever_that_is_exact(name, tmp_path):
    layers, build = CASES[name]
    build(g := Maps(2, 6, 5))
    assert len(checked(g, tmp_path).layers) == layers


def test_a_large_map_gets_no_square_matrix(tmp_path):
    g = Maps(3, 96, 96)
    g.scaled([1, 2, 3]), g.conv(2, 3, 3, pads=[1] * 4), g("Relu"), g("Tanh")
    assert all(isinstance(layer, Conv) for layer in checked(g, tmp_path).layers)


def test_a_batch_size_may_be_frozen(tmp_path):
    g = Maps(2, 6, 5)
    g.conv(3, 2, 2), g("MaxPool", **HALVE), g.classify()
    g.shape = (4, 2, 6, 5)
    checked(g, tmp_path)


W = np.ones((2, 2, 3, 3))
# fmt: off
REFUSED = {
    "'conv1'.*one or two dimensions": lambda g: (
        g("Unsqueeze", ..., [2]), g("Conv", ..., W[:, :, None])),
    "'convtranspose0'.*use Conv": lambda g: g("ConvTranspose", ..., W),
    "'lppool0'": lambda g: g("LpPool", **HALVE),
    "'maxpool0'.*Indices": lambda g: g("MaxPool", extra=["places"], **HALVE),
    "'maxpool0'.*disagree": lambda g: g("MaxPool", auto_pad="VALID", ceil_mode=1, **HALVE),
    "'maxpool0'.*wholly in the padding": lambda g: g("MaxPool", pads=[2] * 4, **HALVE),
    "'maxpool1'.*zeros of the Pad": lambda g: (pad(g, 1, 1, 1, 1), g("MaxPool", **HALVE)),
    "'pad0'.*mode=reflect": lambda g: g("Pad", ..., [0, 0, 1, 1] * 2, mode="reflect"),
    "'pad0'.*crops": lambda g: pad(g, -1, 0, 0, 0),
    "'pad0'.*limit": lambda g: pad(g, 10**6, 10**6, 0, 0),
    "'pad0'.*gives an output": lambda g: pad(g, 1, 0, 0, 0),
    "'relu1'.*is padded": lambda g: (pad(g, 1, 0, 0, 0), g("Relu")),
    "'conv1'.*other than zero": lambda g: (
        g("Pad", ..., [0, 0, 1, 1] * 2, 1.0), g("Conv", ..., W)),
    "'conv1'.*padded channels": lambda g: (g("Pad", ..., [0, 1, 0, 0] * 2), g("Conv", ..., W)),
    "'conv0'.*auto_pad=VALID": lambda g: g("Conv", ..., W, auto_pad="VALID", pads=[1] * 4),
    "'conv0'.*kernel_shape": lambda g: g("Conv", ..., W, kernel_shape=[2, 2]),
    "'conv0'.*group=2": lambda g: g("Conv", ..., W, group=2),
    "'conv0'.*malformed": lambda g: g("Conv", ..., W, strides=[1]),
    "'conv0'.*does not fit": lambda g: g("Conv", ..., W, dilations=[3, 3]),
    "'conv0'.*attribute 'bias'": lambda g: g("Conv", ..., W, bias=1),
    "'conv2'.*reshaped": lambda g: (
        g("Conv", ..., W), g("Reshape", ..., [-1, 2, 3, 4]), g("Conv", ..., W)),
    "'reducemean0'.*height or width": lambda g: g("ReduceMean"),
    "'reducemax1'.*a map's channels": lambda g: (g("Conv", ..., W), g("ReduceMax", ..., [1])),
    "'add1'.*single chain": lambda g: g("Add", g("Conv", ..., W, pads=[1] * 4), "x"),
    "'concat2'.*joins maps": lambda g: (
        g("GlobalMaxPool"), g("Flatten"), g("Concat", ..., ..., axis=1)),
    "'transpose1_out' are reordered": lambda g: (
        g("Conv", ..., W), g("Transpose", perm=[0, 1, 3, 2])),
}
# fmt: on


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_node(message, tmp_path):
    REFUSED[message](g := Maps(2, 6, 5))
    with pytest.raises(MacsimError, match=message):
        read_onnx(g.save(tmp_path))


def test_the_digits_network_gives_the_expected_outputs(corpus):
    x = np.loadtxt(corpus / "models/digits_scaled.csv", delimiter=",", skiprows=1)[:, :-1]
    expected = np.load(corpus / "models/torch_cnn_digits_legacy.expected.npz")["outputs"]
    model = read_onnx(corpus / "models/torch_cnn_digits_legacy.onnx")
    assert model.run(x) == pytest.approx(expected, abs=1e-4)


def test_the_mnist_network_gives_the_expected_labels(corpus):
    x = np.load(corpus / "public/mnist_test.npz")["x"][:200].reshape(200, -1)
    expected = np.load(corpus / "public/mnist_cntk_cnn.expected.npz")["labels"][:200]
    model = read_onnx(corpus / "public/mnist_cntk_cnn.onnx")
    assert np.array_equal(model.scores(x).argmax(axis=1), expected)
