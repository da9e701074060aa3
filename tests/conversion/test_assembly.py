import numpy as np
import pytest

from macsim import Dense, Format, Model
from macsim.conversion import convert
from macsim.conversion.bounds import sum_bounds
from macsim.network import MacStage, Requantize, golden
from tests.conversion.models import edited, error, mlp, run

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ACTIVATIONS = ["none", "relu", "step", "strict_step", "sign"]


@pytest.mark.parametrize("hidden", ACTIVATIONS)
@pytest.mark.parametrize("last", ACTIVATIONS)
def test_every_activation_in_every_place(hidden, last, rng):
    model, x = mlp(rng, 6, 9, 7, 3, hidden=hidden, last=last), rng.normal(size=(200, 6))
    network = convert(model, x, bits=16).network
    outputs = network.output.decode(golden.run(network, golden.encode(network.input, x)))
    np.testing.assert_allclose(outputs, model.scores(x), atol=2e-3)


@pytest.mark.parametrize("bits", [2, 3, 4, 8, 12, 16, 24])
def test_formats_and_error_follow_the_width(bits, rng):
    model, x = mlp(rng, 12, 16, 3), rng.normal(size=(300, 12))
    network = convert(model, x, bits=bits).network
    first, requantize, last = network.stages
    assert (first.name, last.name) == ("dense1", "dense2")
    assert first.mac.w == last.mac.w == Format(bits)
    assert network.input.format == requantize.output.format == Format(bits, signed=False)
    assert first.mac.acc is None
    assert requantize.multiplier.max() < 32
    np.testing.assert_allclose(
        requantize.output.step * requantize.multiplier / 2.0**requantize.shift, first.output.step
    )
    assert error(network, model, x) < 8 / 2**bits


def test_names_classes_and_features_carry_over(rng):
    layers = [Dense(rng.normal(size=(2, 2)), name="scores")]
    model, x = Model(layers, classes=["a", "b"], features=["u", "v"]), rng.normal(size=(9, 2))
    network = convert(model, x).network
    assert (network.classes, network.features) == (("a", "b"), ("u", "v"))
    assert network.stages[0].name == "scores"
    assert network == convert(model, x).network


def test_a_last_relu_keeps_the_full_width(rng):
    model, x = mlp(rng, 8, 3, last="relu"), rng.normal(size=(50, 8))
    dense, relu = convert(model, x, bits=8).network.stages
    sums = golden.apply(dense, rng.integers(256, size=(20, 8)))
    assert (golden.apply(relu, sums) == np.maximum(sums, 0)).all()
    assert not relu.output.format.signed


def test_class_scores_share_a_scale_and_unlike_outputs_do_not(rng):
    model, x = mlp(rng, 8, 16, 3), rng.normal(size=(300, 8))
    assert convert(model, x).network.output.uniform
    sizes, last = np.array([1, 1e4, 1e-3]), model.layers[1]
    unlike = edited(model, 1, last.weights * sizes, last.bias * sizes)
    for labels in (None, unlike.scores(x)):
        assert error(convert(unlike, x, bits=8, labels=labels).network, unlike, x) < 0.03
    assert convert(unlike, x, labels=unlike.predict(x)).network.output.uniform


@pytest.mark.parametrize("tiny", [0, 1e-300, 1e-12, 1e-6])
@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("bias", [3, -1e9])
def test_a_bias_with_tiny_weights(tiny, index, bias, rng):
    model, x = mlp(rng, 8, 16, 3), rng.normal(size=(300, 8))
    weights, biases = model.layers[index].weights.copy(), model.layers[index].bias.copy()
    weights[:, 0], biases[0] = weights[:, 0] * tiny, bias
    model = edited(model, index, weights, biases)
    network = convert(model, x, bits=8, labels=model.scores(x)).network
    np.testing.assert_allclose(run(network, x), model.scores(x), atol=0.05, rtol=1e-3)
    assert max(layer.formats[0].bits for layer in network.layers) <= 26


def test_a_model_of_zeros():
    model = Model([Dense(np.zeros((2, 2)), 0, "relu"), Dense(np.zeros((2, 2)))])
    assert not run(convert(model, np.zeros((5, 2))).network, np.ones((1, 2))).any()


@pytest.mark.parametrize("rows", [1, 2, 10, 300])
@pytest.mark.parametrize("offset", [0, 1e4, 1e9])
def test_features_of_any_size_hold_up_on_new_rows(rows, offset, rng):
    model, spread = mlp(rng, 20, 32, 4), np.geomspace(0.03, 4254, 20)
    weights = model.layers[0].weights / spread[:, None]
    model = edited(model, 0, weights, model.layers[0].bias - (offset * spread) @ weights)
    x = (rng.normal(size=(rows + 500, 20)) + offset) * spread
    assert error(convert(model, x[:rows], bits=8).network, model, x[rows:]) < 0.1


def test_constant_and_seldom_active_features_hold_up_on_new_rows(rng):
    model, x = mlp(rng, 20, 32, 4), rng.random((800, 20))
    seen = x[:300].copy()
    seen[:, :5], seen[:, 5], seen[7, :2] = 0, 0.4, 0.003
    x[:, :5] *= 0.5 * (rng.random((800, 5)) < 0.2)
    x[:, 5] = 0.2 + 0.4 * x[:, 5]
    assert error(convert(model, seen, bits=8).network, model, x[300:]) < 0.05


def test_a_neuron_that_never_fired_still_can(rng):
    model = Model([Dense(np.eye(3), [0, 0, -1.01], "relu"), Dense([1.1, 0.93, 1.07])])
    network = convert(model, rng.random((100, 3)), input="s8.4", bits=8).network
    assert run(network, [[0.5, 0.5, 1.5]]) == pytest.approx(model.scores([0.5, 0.5, 1.5]), abs=0.02)


def test_a_hidden_layer_far_from_zero(rng):
    model, x = mlp(rng, 8, 16, 2), rng.normal(size=(300, 8))
    model = edited(model, 0, bias=100.0)
    assert error(convert(model, x, bits=8).network, model, x) < 0.04


@pytest.mark.parametrize(
    ("low", "high", "unit", "bits"),
    [
        (0, 1, 1, 2),
        (0, 16, 1 / 16, 8),
        (0, 255, 1 / 255, 8),
        (-128, 127, 1, 8),
        (1990, 2025, 1, 6),
        (-30, 70, 0.1, 8),
        (0, 50000, 1, 16),
    ],
)
def test_inputs_on_a_grid_are_exact(low, high, unit, bits, rng):
    x = rng.integers(low, high + 1, size=(200, 5)) * unit
    x[:2] = [[low * unit], [high * unit]]
    x = np.column_stack([x, rng.choice([-1, 1], 200), rng.normal(size=200)])
    encoding = convert(mlp(rng, 7, 4), x, bits=bits).network.input
    np.testing.assert_allclose(encoding.decode(golden.encode(encoding, x))[:, :6], x[:, :6], 1e-9)


def test_flags_do_not_take_the_precision_of_other_features(rng):
    x = np.column_stack([rng.integers(2, size=(300, 3)), rng.integers(250, size=(300, 3))])
    model = Model([Dense(rng.normal(size=(6, 4)) / x.std(axis=0)[:, None])])
    assert error(convert(model, x, bits=8).network, model, x) < 0.02


def test_decimal_weights_stay_exact_through_a_relu():
    model = Model([Dense([[0.5, -0.4], [0.8, 0.2]], [0.1, -0.1], "relu"), Dense([1, 0.6], 0.2)])
    x = [[0, 0], [0, 1], [1, 0], [1, 1]]
    np.testing.assert_allclose(run(convert(model, x).network, x), model.scores(x), rtol=1e-12)


@pytest.mark.parametrize("name", ["u1.0", "bipolar", "ternary", "s8.4", "u8.8", "s4.-2", "s32.16"])
@pytest.mark.parametrize("inputs", [3, 24])
def test_a_fixed_input_needs_no_data(name, inputs, rng):
    format, model = Format.parse(name), mlp(rng, inputs, 12, 12, 2)
    result = convert(model, input=name, bits=14)
    encoding = result.network.input
    assert (encoding.format, set(encoding.scale), set(encoding.zero_point)) == (format, {1}, {0})
    listed = format.levels**inputs <= 2**16
    assert (result.comparison is not None, result.within_budget) == (listed, True)
    assert [type(one) for one in result.network.stages] == [MacStage, Requantize] * 2 + [MacStage]
    first = model.layers[0].weights.T
    corners = np.vstack([first, -first, rng.normal(size=(200, inputs))]) > 0
    x = format.values(np.where(corners, format.max, format.min))
    assert error(result.network, model, x) < 0.01


@pytest.mark.parametrize("hidden", ACTIVATIONS)
def test_bounds_hold_and_beat_intervals(hidden, rng):
    model = mlp(rng, 5, 20, 20, 20, 4, hidden=hidden)
    low, high = -np.ones(5), np.ones(5)
    values = np.clip(rng.normal(size=(5000, 5)) * 3, low, high)
    for layer, (least, most) in zip(
        model.layers, sum_bounds(model.layers, (low, high)), strict=True
    ):
        assert (least - 1e-9 <= layer.sums(values)).all()
        assert (layer.sums(values) <= most + 1e-9).all()
        middle, radius = layer.sums((low + high) / 2), (high - low) / 2 @ np.abs(layer.weights)
        assert (most - least <= 2 * radius + 1e-9).all()
        activate = Dense(np.eye(layer.neurons), 0, layer.activation)
        values, low, high = layer(values), activate(middle - radius), activate(middle + radius)
    assert hidden not in ("none", "relu") or (most - least < radius).all()
