import numpy as np
import pytest

import macsim as ms
from macsim import Conv, Dense, Model, Pooling
from macsim.conversion import convert as conversion_of
from macsim.flow.request import Request
from macsim.network import Pool, Requantize, Transpose


def conv(rng, kernel, channels, filters, activation="relu", **settings):
    shape = (*np.atleast_1d(kernel), channels // settings.get("groups", 1), filters)
    weights = rng.normal(size=shape) / np.sqrt(np.prod(shape[:-1]))
    return Conv(weights, rng.normal(size=filters) / 4, activation, **settings)


def ended(rng, *layers):
    inputs = layers[-1].outputs
    return Model([*layers, Dense(rng.normal(size=(inputs, 4)) / inputs**0.5)], regression=True)


def two(rng, activation="relu", pool=None):
    first = conv(rng, (3, 3), 2, 4, activation, size=6, padding=1, pool=pool)
    return ended(rng, first, conv(rng, (2, 2), 4, 4, size=first.output_size, padding=1))


def error(network, model, x):
    wanted = model.run(x)
    return np.linalg.norm(network.run(x, "golden") - wanted) / np.linalg.norm(
        wanted - wanted.mean(0)
    )


def rows(rng, model, count=300):
    return rng.normal(size=(count, model.inputs))


def converted(model, x=None, bits=8, **settings):
    return ms.convert(model, x, bits=bits, max_drop=np.inf, **settings)


def whole(rng, *shape):
    return rng.integers(-5, 6, shape)


POOLS = {
    "none": None,
    "max": Pooling("max", 2),
    "average": Pooling("average", 2),
    "edges": Pooling("average", 3, 2, 1),
}


@pytest.mark.parametrize(
    ("activation", "pool"),
    [
        ("none", "edges"),
        ("relu", "max"),
        ("relu", "average"),
        ("leaky_relu", "none"),
        ("leaky_relu", "edges"),
        ("clipped_relu", "average"),
        ("tanh", "max"),
        ("sigmoid", "edges"),
    ],
)
def test_activations_and_pools_follow_the_model(activation, pool, rng):
    model = two(rng, activation, POOLS[pool])
    x = rows(rng, model)
    network = converted(model, x[20:], 10)
    assert error(network, model, x[:20]) < 0.025
    assert all(layer.snr_db > 35 for layer in network.diagnose(x))


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("activation", ["none", "relu", "sign"])
def test_whole_weights_on_whole_inputs_are_exact(activation, pool, rng):
    geometry = {"size": (5, 6), "padding": (1, 2), "groups": 2, "pool": POOLS[pool]}
    orders = {"channels_first": True, "gives_channels_first": True}
    layer = Conv(whole(rng, 2, 3, 2, 4), whole(rng, 4), activation, **geometry, **orders)
    model, x = Model([layer]), rng.integers(-8, 8, (4, layer.inputs))
    network = converted(model, input="s4.0")
    assert isinstance(network.stages[-1], Transpose)
    np.testing.assert_allclose(network.run(x, "golden"), model.run(x), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("pool", ["max", "average"])
@pytest.mark.parametrize("step", ["step", "sign"])
def test_steps_are_pooled_and_padded_exactly(step, pool, rng):
    bias = [1, -2, 1000]  # The last always fires, so only the padding changes it.
    first = Conv(whole(rng, 2, 1, 3), bias, step, size=9, pool=Pooling(pool, 2))
    model = Model([first, Conv(whole(rng, 3, 3, 2), size=4, padding=1)])
    x = rng.integers(-8, 8, (40, 9))
    network = converted(model, x, input="s4.0")
    assert not any(isinstance(stage, Requantize) for stage in network.stages)
    np.testing.assert_allclose(network.run(x, "golden"), model.run(x), atol=1e-9)


@pytest.mark.parametrize("bits", [4, 12])
@pytest.mark.parametrize("offset", [-20, 20])
def test_padding_is_zero_however_far_off_the_data_lie(offset, bits, rng):
    first = Conv(np.ones((3, 2, 2)) + rng.random((3, 2, 2)), 500 * offset, size=6, padding=1)
    model = Model([first, conv(rng, 3, 2, 2, "none", size=6, padding=1)], regression=True)
    x = rows(rng, model) + offset
    network = converted(model, x, bits)
    hidden = network.layers[0].after[-1].output
    for encoding, layer in zip((network.input, hidden), network.layers, strict=True):
        assert layer.dense.fill.tolist() == encoding.zero_point[:2].tolist()
    wanted = model.run(x)
    assert np.abs(network.run(x) - wanted).max() < np.abs(wanted).max() * 8 / 2**bits


@pytest.mark.parametrize("first", [False, True])
def test_each_channel_has_one_scale(first, rng):
    layer = Conv(rng.normal(size=(9, 2, 3)) / [[1], [100]], size=5, padding=2, channels_first=first)
    sizes = np.repeat([1, 100], 5) if first else np.tile([1, 100], 5)
    network = converted(Model([layer]), rng.normal(size=(200, 10)) * sizes)
    small, large = (np.unique(network.input.scale[sizes == size]) for size in (1, 100))
    assert len(small) == len(large) == 1
    assert 50 < large[0] / small[0] < 200


def separable(rng):
    return ended(
        rng,
        conv(rng, (3, 3), 3, 6, size=7, groups=3, stride=2, padding="same"),
        conv(rng, (1, 1), 6, 8, size=4, groups=2),
        conv(rng, (2, 2), 8, 8, size=4, groups=8, dilation=2, pool=Pooling("average")),
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"bits": [12, 10, 10, 12]},
        {"power_of_two": True},
        {"accumulator": 16},
        {"input": "s12.8"},
        {"layers": {"conv2": "s12.8:s12.9", 4: "u12.9:"}},
    ],
)
def test_options_apply_to_groups(settings, rng):
    model = separable(rng)
    x = rows(rng, model)
    network = converted(model, x, **{"bits": 10} | settings)
    assert error(network, model, x[:20]) < 0.04
    assert [one.name for one in network.diagnose(x)] == ["conv1", "conv2", "conv3", "dense4"]
    if "accumulator" in settings:
        assert {layer.formats[0].bits for layer in network.layers} == {16}
    if "power_of_two" in settings:
        assert all((s.multiplier == 1).all() for s in network.stages if isinstance(s, Requantize))


def test_without_data_no_input_saturates(rng):
    model = two(rng, pool=POOLS["edges"])
    x = rng.choice([-8, 7], (20, model.inputs))
    assert error(converted(model, bits=16, input="s4.0"), model, x) < 0.01


def test_fitting_to_windows_beats_rounding(rng, monkeypatch):
    model = two(rng, pool=POOLS["max"])
    x = rows(rng, model).cumsum(axis=1)
    fitted = error(converted(model, x[40:], 4), model, x[:40])
    monkeypatch.setattr("macsim.conversion.calibration.Calibration.sample", None)
    assert fitted < 0.7 * error(converted(model, x[40:], 4), model, x[:40])


@pytest.mark.parametrize("first", [False, True])
def test_a_convolution_may_read_a_dense_layer(first, rng):
    reader = conv(rng, 3, 2, 3, "none", size=4, padding=1, channels_first=first)
    model = Model([Dense(rng.normal(size=(5, 8)), 1, "leaky_relu"), reader], regression=True)
    x = rows(rng, model)
    assert error(converted(model, x), model, x[:20]) < 0.04


def test_divisors_with_no_small_common_multiple_are_evened_out(rng):
    model = ended(rng, conv(rng, 1, 1, 2, size=40, pool=Pooling("average", 31, 1, 15)))
    x = rows(rng, model)
    assert error(converted(model, x, 12), model, x[:8]) < 0.01


def test_a_head_follows_a_global_pool(rng):
    model = Model([conv(rng, 3, 2, 4, size=6, pool=Pooling("average"))], head="softmax")
    x = rows(rng, model)
    network = converted(model, x)
    assert isinstance(network.stages[-1], Pool)
    given = network.with_head(probabilities=True).run(x[:20], "golden")
    np.testing.assert_allclose(given, model.run(x[:20]), atol=0.02)


@pytest.mark.parametrize("first", [False, True])
def test_a_map_may_end_in_a_sigmoid(first, rng):
    model = Model([conv(rng, 3, 2, 3, "sigmoid", size=6, gives_channels_first=first)])
    x = rows(rng, model)
    network = converted(model, x)
    np.testing.assert_allclose(network.run(x[:20], "golden"), model.run(x[:20]), atol=0.02)
    assert network.diagnose(x)[0].score_error < 0.02


def test_no_argmax_follows_a_transpose(rng):
    model = Model([conv(rng, 3, 2, 3, size=6, gives_channels_first=True)])
    with pytest.raises(ms.MacsimError, match="channels first"):
        converted(model, rows(rng, model)).with_head(argmax=True)


def test_minimizing_for_unrolled_hardware_narrows_the_widths(rng):
    model = ended(rng, conv(rng, 3, 1, 2, size=9, pool=POOLS["edges"]))
    done = conversion_of(model, rows(rng, model), minimize=True, unrolled="ice40", max_drop=20)
    assert done.bits < 8
    assert done.trade.untraded == "convolutions are not retrained"
    assert done.trade.cells_after > 0


def test_diagnosis_finds_clipping(rng):
    model = two(rng, pool=POOLS["max"])
    x = rows(rng, model)
    first = converted(model, x).diagnose(x * np.tile([1, 10], 36))[0]
    assert first.cause == "clipping"
    assert 0.2 < first.clipped < 0.5


@pytest.mark.parametrize("bits", ["8", "4"])
def test_a_cnn_from_pytorch_keeps_its_accuracy(bits, corpus):
    model = corpus / "models/torch_cnn_digits_legacy.onnx"
    report = Request(model, corpus / "models/digits_scaled.csv", bits=bits).open().report()
    assert report["accuracy"] >= report["source_accuracy"] - 0.01 > 0.9


def test_a_public_cnn_keeps_its_accuracy_on_mnist(corpus):
    data = np.load(corpus / "public/mnist_test.npz")
    x = data["x"].reshape(10_000, -1)
    network = converted(ms.load(corpus / "public/mnist_cntk_cnn.onnx"), x[:500])
    assert (network.predict(x) == data["y"]).mean() >= 0.9891 - 0.002
