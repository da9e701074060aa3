import numpy as np
import pytest

from macsim import Dense, MacsimError, Model
from macsim.conversion import convert
from macsim.fixed import OVERFLOWS, ROUNDINGS
from macsim.network import Function, Requantize, golden
from tests.conversion.models import CORNERS, edited, error, mlp, run

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
HIDDEN = ["none", "relu", "sigmoid", "tanh", Function("leaky_relu", 0.1)]


def powers_of_two(values):
    return (np.frexp(values)[0] == 0.5).all()


@pytest.mark.parametrize("hidden", HIDDEN, ids=str)
@pytest.mark.parametrize("bits", [4, 8, 12])
def test_every_scale_can_be_a_power_of_two(hidden, bits, rng):
    model, x = mlp(rng, 6, 9, 7, 3, hidden=hidden), rng.normal(size=(300, 6))
    x[:, 0], x[:, 1] = rng.integers(4, size=300), rng.integers(9, size=300) / 10
    model = edited(model, 0, model.layers[0].weights * (np.arange(9) > 0))
    model = Model([Dense(layer.weights, layer.bias, hidden) for layer in model.layers])
    network = convert(model, x, bits=bits, power_of_two=True).network
    assert powers_of_two(network.input.step)
    for stage in network.stages:
        assert powers_of_two(stage.output.step)
        assert not isinstance(stage, Requantize) or powers_of_two(stage.multiplier)
    free = convert(model, x, bits=bits).network
    shifted, scaled = (np.abs(run(one, x) - model.run(x)).mean() for one in (network, free))
    assert shifted < 3 * scaled


@pytest.mark.parametrize("unit", [0.25, 0.75, 0.1])
def test_exact_weights_stay_so_if_a_power_of_two_holds_them(unit):
    first = Dense(np.array([[2, -1], [3, 1]]) * unit, [0.25, 0], "relu")
    model = Model([first, Dense([1, 0.5], 0.5)])
    network = convert(model, CORNERS, bits=8, power_of_two=True).network
    assert all(powers_of_two(stage.output.step) for stage in network.stages)
    tolerance = 0 if unit == 0.25 else 0.02
    np.testing.assert_allclose(run(network, CORNERS), model.scores(CORNERS), atol=tolerance)


@pytest.mark.parametrize("hidden", [*HIDDEN, "step"], ids=str)
def test_an_ample_accumulator_changes_nothing(hidden, rng):
    model, x = mlp(rng, 6, 9, 3, hidden=hidden), rng.normal(size=(200, 6))
    network = convert(model, x, bits=8, accumulator=32).network
    assert {layer.dense.mac.acc.bits for layer in network.layers} == {32}
    np.testing.assert_array_equal(run(network, x), run(convert(model, x, bits=8).network, x))


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("overflow", OVERFLOWS)
def test_a_narrow_accumulator_drops_low_bits(rounding, overflow, rng):
    model, x = mlp(rng, 12, 16, 3, last="relu"), rng.normal(size=(600, 12))
    settings = {"accumulator": 12, "rounding": rounding, "overflow": overflow}
    network = convert(model, x[:300], bits=8, **settings).network
    for mac in (layer.dense.mac for layer in network.layers):
        assert (mac.acc.bits, mac.rounding, mac.overflow) == (12, rounding, overflow)
        assert mac.shift > 0
    assert np.abs(run(network, x[300:]) - model.scores(x[300:])).mean() < 0.02
    codes = golden.run(network, golden.encode(network.input, x[:5]))
    np.testing.assert_array_equal(network.output.decode(codes), run(network, x[:5]))


def test_without_data_no_input_overflows(rng):
    model = mlp(rng, 24, 12, 2)
    network = convert(model, input="s8.4", bits=10, accumulator=16, overflow="wrap").network
    for dense in (layer.dense for layer in network.layers):
        assert not dense.mac.can_overflow(dense.weights, dense.bias)
    assert error(network, model, rng.integers(-128, 128, size=(200, 24)) / 16) < 0.05


@pytest.mark.parametrize("hidden", [*HIDDEN, "step"], ids=str)
@pytest.mark.parametrize("accumulator", [4, 48])
def test_the_extreme_widths(hidden, accumulator, rng):
    model, x = mlp(rng, 6, 9, 3, hidden=hidden, last=hidden), rng.normal(size=(50, 6))
    assert np.isfinite(run(convert(model, x, accumulator=accumulator).network, x)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *[({"accumulator": bits}, "from 4 to 48") for bits in (3, 49, 16.5, "16")],
        ({"rounding": "floor"}, "give the accumulator's bits"),
        ({"overflow": "wrap"}, "give the accumulator's bits"),
        ({"accumulator": 16, "rounding": "up"}, "unknown rounding"),
    ],
)
def test_refusals(settings, message, rng):
    with pytest.raises(MacsimError, match=message):
        convert(mlp(rng, 8, 4, 2), rng.normal(size=(9, 8)), **settings)
