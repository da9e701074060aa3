import numpy as np
import pytest

import macsim as ms
from macsim.flow.network import Network
from macsim.readers.onnx import read_onnx

QUANTIZED = ["qdq_mlp_digits_perchannel", "qdq_mlp_digits_pertensor", "brevitas_w4a4_pow2_digits"]
QUANTIZED += ["qdq_cnn_digits_perchannel"]
UNQUANTIZED = "brevitas_w4a4_perchannel_bn_digits"
HEADED = ["qdq_bn_relu_digits_softmax", "qdq_sigmoid_cancer"]
TFC = {"tfc_2w2a": (9660, 2), "tfc_1w1a": (9296, 1)}


def case(corpus, name):
    """The network, its rows, and the reference's results."""
    folder = corpus / ("public" if name in TFC else "models")
    if name in TFC:
        x = np.load(folder / "mnist_test.npz")["x"] / np.float32(255)
    else:
        table = folder / ("cancer.csv" if "cancer" in name else "digits_scaled.csv")
        x = np.loadtxt(table, delimiter=",", skiprows=1)[:, :-1]
    network = Network.of(read_onnx(folder / f"{name}.onnx"))
    return network, x, np.load(folder / f"{name}.expected.npz")


@pytest.mark.parametrize("name", QUANTIZED)
def test_outputs_equal_the_expected(corpus, name):
    network, x, expected = case(corpus, name)
    assert np.array_equal(network.run(x).astype(np.float32), expected["outputs"])


def test_unquantized_outputs_are_close(corpus):
    network, x, expected = case(corpus, UNQUANTIZED)
    assert abs(network.run(x) - expected["outputs"]).max() < 1e-5 * np.ptp(expected["outputs"])


@pytest.mark.parametrize("name", [*QUANTIZED, UNQUANTIZED, *HEADED, *TFC])
def test_labels_equal_the_expected(corpus, name):
    network, x, expected = case(corpus, name)
    assert np.array_equal(network.predict(x), expected["labels"])


@pytest.mark.parametrize("name", TFC)
def test_tfc_scores_as_published_at_its_own_widths(corpus, name):
    (network, x, _), (right, bits) = case(corpus, name), TFC[name]
    assert (network.predict(x) == np.load(corpus / "public/mnist_test.npz")["y"]).sum() == right
    macs = [layer.dense.mac for layer in network.layers]
    assert {format.bits for mac in macs for format in (mac.x, mac.w)} == {bits}


@pytest.mark.parametrize("name", ["dense16", "dense32", "mlp", "step16", "step64"])
def test_integer_networks_are_exact(corpus, name):
    expected = np.load(corpus / f"area/{name}.npz")
    outputs = Network.of(read_onnx(corpus / f"area/{name}.onnx")).run(expected["x"])
    assert np.array_equal(outputs, expected["outputs"].reshape(outputs.shape))


@pytest.mark.parametrize("name", ["qdq_sigmoid_cancer", UNQUANTIZED, QUANTIZED[0], *TFC])
def test_it_builds_and_verifies(corpus, tmp_path, name):
    network, x, _ = case(corpus, name)
    report = ms.build(network, x[:20], folder=tmp_path, verify_rows=2).report
    assert (report["verified"], report["mismatches"]) == (True, 0)
