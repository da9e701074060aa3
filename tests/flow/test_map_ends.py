"""The two ends of a convolutional network: the order of its rows, and a map as its output."""

import numpy as np
import pytest

import macsim as ms
from macsim.flow.request import Request
from tests.readers.onnx.maps import Maps
from tests.readers.onnx.test_quantized import qdq

FILTERS = np.arange(-12, 12).reshape(2, 2, 3, 2) / 16


def typed(first=True, **settings):
    return ms.Model([ms.Conv(FILTERS, size=(4, 5), channels_first=first, **settings)])


@pytest.mark.parametrize(
    ("first", "right", "wrong"),
    [
        (True, (2, 3, 4, 5), (2, 4, 5, 3)),
        (True, (3, 4, 5), (4, 5, 3)),
        (True, (2, 60), (2, 3, 5, 4)),
        (False, (2, 4, 5, 3), (2, 3, 4, 5)),
        (False, (2, 20, 3), (2, 1, 3, 4, 5)),
    ],
)
def test_axes_in_another_order_are_refused(first, right, wrong, rng, tmp_path):
    model, x = typed(first), rng.random(right)
    net = ms.convert(model, x, bits=8, max_drop=100)
    assert np.array_equal(model.run(x), model.run(x.reshape(-1, 60)))
    np.save(tmp_path / "x.npy", x.reshape(wrong))
    net.save(tmp_path / "net.macsim")
    uses = [
        model.run,
        lambda x: ms.simulate(net, x),
        *(net.run, net.predict, net.encode, net.diagnose),
        lambda x: net.run_codes(x.astype(int)),
        lambda x: ms.convert(model, x),
        lambda x: ms.build(net, x, folder=tmp_path / "out"),
        lambda _: Request(tmp_path / "net.macsim", tmp_path / "x.npy").open(),
    ]
    order = "channels, height, width" if first else "height, width, channels"
    for use in uses:
        with pytest.raises(ms.MacsimError, match=order):
            use(x.reshape(wrong))


def test_one_channel_may_lie_on_either_side(rng):
    model, x = ms.Model([ms.Conv(FILTERS[:, :, :1], size=(4, 5))]), rng.random((2, 4, 5))
    assert np.array_equal(model.run(x[:, None]), model.run(x[..., None]))


@pytest.mark.parametrize("quantized", [False, True])
def test_a_sigmoid_that_ends_a_map_is_computed(quantized, tmp_path):
    g = Maps(2, 4, 4)
    x = qdq(g, 1.0, 0, np.int8) if quantized else "x"
    weights = g("DequantizeLinear", g.whole(2, 2, 2, 2).astype(np.int8), np.float32(1 / 16))
    g("Conv", x, weights if quantized else g.whole(2, 2, 2, 2) / 16)
    if quantized:
        qdq(g, 1 / 16, 0, np.int8)
    g("Sigmoid")
    if quantized:
        qdq(g, 1 / 256, 0, np.uint8)
    x = g.rows(20)
    net = ms.convert(ms.load(g.save(tmp_path)), x)
    assert net.classes is None
    assert np.allclose(net.run(x, "golden"), g.runtime(x).reshape(20, -1), atol=0.02)


def test_the_readme_gives_the_order_of_an_output_map(rng, tmp_path):
    x = rng.random((4, 60))
    net = ms.convert(typed(gives_channels_first=True, stride=2), x, bits=4, max_drop=100)
    ms.build(net, x, "unrolled", tmp_path, verify_rows=1)
    wanted = "outputs are a map of 2 x 2 pixels of 2 channel(s), in the order `[channel][y][x]`"
    assert wanted in (tmp_path / "README.md").read_text()


def test_slips_in_a_typed_convolution_are_named():
    with pytest.raises(ms.MacsimError, match="softmax at each pixel"):
        typed(activation="softmax")
    with pytest.raises(ms.MacsimError, match="pool is a Pooling"):
        typed(pool="max")
    with pytest.raises(ms.MacsimError, match="give its weights 24 rows"):
        ms.Model([*typed().layers, ms.Dense(np.ones((2, 2)))])
    assert typed(padding=np.array([1, 0]), stride=np.array([1, 2])).outputs == 5 * 2 * 2


def test_a_map_is_not_presumed_to_hold_class_scores(rng):
    from macsim.flow.workload import Workload

    x = rng.random((30, 16))
    net = ms.convert(ms.Model([ms.Conv(rng.normal(size=(2, 2, 1, 2)), size=4)]), x)
    report = Workload(net, x).report()
    assert (report["classifier"], report["agreement"]) == (False, None)
    assert report["relative_error"] <= 0.01
