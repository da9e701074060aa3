import itertools
from fractions import Fraction

import numpy as np
import pytest

from macsim import Dense, Format, MacsimError, Model
from macsim.conversion import convert, exact_neuron, step_narrowest, step_repair
from macsim.network import golden
from macsim.network.gates import gate, mcculloch_pitts
from tests.conversion.models import CORNERS, mlp, run

STEPS = ["step", "strict_step", "sign"]


@pytest.mark.parametrize("data", [{"x": CORNERS}, {"input": "u1.0"}, {"x": CORNERS, "bits": 3}])
@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ([Dense([1, 1], -1.5, "step")], [0, 0, 0, 1]),
        ([Dense([0.1, 0.1], -0.1, "step")], [0, 1, 1, 1]),
        ([Dense([0.1, 0.1], -0.1, "strict_step")], [0, 0, 0, 1]),
        ([Dense([2, 1], -3, "sign")], [-1, -1, -1, 1]),
        ([Dense(np.float32([0.2, 0.1]), np.float32(-0.20000002), "step")], [0, 0, 0, 1]),
        ([Dense([0.2, 0.1], -0.20000000000000004, "step")], [0, 0, 0, 1]),
        ([Dense([0, 0], 0, "step")], [1, 1, 1, 1]),
        ([Dense([0, 0], 0, "strict_step")], [0, 0, 0, 0]),
        ([Dense([1, 1], -1e40, "step")], [0, 0, 0, 0]),
        (
            [Dense(np.ones((2, 2)), [-0.5, -1.5], "step"), Dense([1, -1], -0.5, "step")],
            [0, 1, 1, 0],
        ),
    ],
)
def test_textbook_gates(layers, expected, data):
    assert run(convert(Model(layers), **data).network, CORNERS).ravel().tolist() == expected


@pytest.mark.parametrize("activation", STEPS)
def test_ties_hold_on_rows_that_were_not_seen(activation, rng):
    weights = rng.integers(-9, 10, size=(12, 5))
    model = Model([Dense(weights * 0.375, 0.75, activation)])
    x = rng.integers(-3, 4, size=(3000, 12))
    assert (x @ weights == -2).sum() > 50
    for result in (convert(model, x[:20]), convert(model, input="s3.0")):
        assert (result.network.stages[0].weights * np.gcd.reduce(weights) == weights).all()
        assert (run(result.network, x) == model.scores(x)).all()


@pytest.mark.parametrize(
    "data", [{"x": CORNERS}, {"input": "u1.0"}, {"x": [[1, 1]], "input": "u1.0"}]
)
def test_the_four_epoch_and_becomes_ones(data):
    model = Model([Dense(np.float32([0.2, 0.1]), np.float32(-0.20000002), "step")])
    network = convert(model, **data).network
    stage = network.stages[0]
    assert (stage.weights.ravel().tolist(), str(stage.mac.w)) == ([1, 1], "u1.0")
    assert run(network, CORNERS).ravel().tolist() == [0, 0, 0, 1]
    assert stage.bias.tolist() == [-2]


def test_a_gate_needs_no_solver(monkeypatch):
    monkeypatch.delattr(step_narrowest, "Program")
    for model in (gate("xor"), gate("nand", 16), mcculloch_pitts(3, 1, 2)):
        convert(model)


def every_row(format, inputs):
    codes = range(format.min, format.max + 1, format.spacing)
    return np.array(list(itertools.product(codes, repeat=inputs)))


def size(weights):
    """Bits, then the largest magnitude, then the total."""
    bits = Format.covering(int(min(weights)), int(max(weights))).bits
    return bits, max(map(abs, weights)), sum(map(abs, weights))


def separators(codes, fires, low, high):
    """By brute force, all weights from `low` to `high` that some threshold makes right."""
    box = np.array(list(itertools.product(range(low, high + 1), repeat=codes.shape[1])))
    sums = box @ codes.T
    return box[sums[:, fires].min(axis=1, initial=999) > sums[:, ~fires].max(axis=1, initial=-999)]


@pytest.mark.parametrize("solver", [False, True])
@pytest.mark.parametrize(
    ("name", "inputs", "peak"),
    [("u1.0", 4, 4), ("bipolar", 5, 5), ("ternary", 3, 8), ("s3.1", 2, 14)],
)
def test_listed_inputs_get_the_narrowest_weights(name, inputs, peak, solver, rng, monkeypatch):
    if solver:
        monkeypatch.setattr(step_narrowest, "_MOST_UNIT_CANDIDATES", 0)
    format = Format.parse(name)
    codes = every_row(format, inputs)
    x, weights = format.values(codes), rng.normal(size=(inputs, 8))
    model = Model([Dense(weights, rng.normal(size=8) / 2 - x.mean(axis=0) @ weights, "sign")])
    network, scores = convert(model, input=format).network, model.scores(x)
    assert (run(network, x) == scores).all()
    stage = network.stages[0]
    assert stage.mac.w == Format.covering(int(stage.weights.min()), int(stage.weights.max()))
    for found, fires in zip(stage.weights.T.tolist(), scores.T > 0, strict=True):
        assert size(found) == min(map(size, separators(codes, fires, -peak, peak).tolist()))


@pytest.mark.parametrize("hidden", [*STEPS, "relu"])
def test_later_layers_are_right_on_every_input(hidden, rng):
    model, x = mlp(rng, 6, 5, 4, hidden=hidden, last="step"), every_row(Format.parse("bipolar"), 6)
    network = convert(model, input="bipolar").network
    assert (run(network, x) == model.scores(x)).all()
    assert network.layers[-1].dense.mac.w.bits < 8


def test_a_layer_after_a_few_steps_is_right_on_all_their_outputs(rng):
    model = mlp(rng, 20, 6, 3, hidden="sign", last="sign")
    dense = convert(model, rng.normal(size=(10, 20))).network.layers[1].dense
    codes = every_row(Format.parse("bipolar"), 6)
    assert ((golden.apply(dense, codes) >= 0) == (model.layers[1](codes) > 0)).all()


def test_binary_features_are_right_on_combinations_that_were_not_seen(rng):
    model, x = mlp(rng, 9, 4, last="step"), every_row(Format.parse("u1.0"), 9)
    network = convert(model, rng.permutation(x)[:20]).network
    assert (run(network, x) == model.scores(x)).all()


@pytest.mark.parametrize(("rows", "inputs"), [(3, 1), (4, 2), (10, 8), (300, 16), (1500, 100)])
def test_data_is_kept_and_so_is_the_boundary(rows, inputs, rng):
    x, unseen = rng.normal(size=(rows, inputs)), rng.normal(size=(4000, inputs))
    unseen = np.clip(unseen, x.min(axis=0), x.max(axis=0))
    model = mlp(rng, inputs, 12, last="step")
    network = convert(model, x, bits=8).network
    assert (run(network, x) == model.scores(x)).all()
    assert (run(network, unseen) == model.scores(unseen)).mean() > 0.99
    again = convert(model, x, bits=8).network.stages[0]
    assert np.array_equal(again.weights, network.stages[0].weights)


def test_data_gets_narrow_weights_where_they_serve(rng):
    whole = np.array([3, -2, 1, 0, -1, 2])
    model = Model([Dense(whole + rng.normal(size=6) * 2e-4, 0.5, "step")])
    x = rng.integers(0, 100, size=(500, 6))
    stage = convert(model, x, bits=16, input="u7.0").network.stages[0]
    assert (stage.weights.ravel().tolist(), str(stage.mac.w)) == (whole.tolist(), "s3.0")


@pytest.mark.parametrize("descent", [True, False])
def test_no_row_changes_if_any_weights_of_the_width_can_do_it(descent, rng, monkeypatch):
    if not descent:
        monkeypatch.setattr(step_repair, "_MOST_MOVES", 0)
    x, model = rng.integers(-30, 30, size=(40, 3)), mlp(rng, 3, 30, last="step")
    network, fires = convert(model, x, bits=3, input="s6.0").network, model.scores(x) > 0
    possible = [len(separators(x, column, -4, 3)) > 0 for column in fires.T]
    assert 5 < sum(possible) < 30
    assert (run(network, x) == fires).all(axis=0).tolist() == possible


def test_the_widest_weights_are_repaired_too(rng, monkeypatch):
    monkeypatch.setattr(step_repair, "_MOST_MOVES", 0)
    x, model = rng.normal(size=(30, 9)), mlp(rng, 9, 4, last="step")
    network = convert(model, x, bits=32, input="s3.1").network
    assert (run(network, x) == model.scores(x)).all()


def test_too_few_bits_change_fewer_rows_than_rounding_does(rng):
    x, model = rng.integers(-30, 30, size=(1000, 20)), mlp(rng, 20, 6, last="step")
    network, fires = convert(model, x, bits=4, input="s6.0").network, model.scores(x) > 0
    layer = model.layers[0]
    unit = np.abs(layer.weights).max(axis=0) / 7
    rounded = x @ np.rint(layer.weights / unit) + layer.bias / unit >= 0
    assert 0 < (run(network, x) != fires).sum() < (rounded != fires).sum()
    assert network.stages[0].mac.w.bits == 4


@pytest.mark.parametrize("activation", STEPS)
@pytest.mark.parametrize("name", ["u1.0", "bipolar", "ternary", "s3.1", "u2.-1"])
def test_an_exact_neuron_decides_as_its_fractions_do(name, activation, rng):
    format = Format.parse(name)
    codes = every_row(format, 3)
    for _ in range(25):
        *weights, bias = (Fraction(int(n), 10) for n in rng.integers(-6, 7, size=4))
        network = exact_neuron(weights, bias, format, activation)
        sums = np.array(codes) @ np.array(weights) * Fraction(format.step) + bias
        fires = sums > 0 if activation == "strict_step" else sums >= 0
        off = -1 if activation == "sign" else 0
        assert (golden.run(network, codes).ravel() == np.where(fires, 1, off)).all()
        assert np.gcd.reduce(network.stages[0].weights.ravel()) == (fires.any() and not fires.all())
        assert not network.stages[1].thresholds.any()


def test_an_exact_neuron_tells_apart_what_floats_cannot():
    bias = Fraction(-1) - Fraction(1, 10**30)
    network = exact_neuron([Fraction(1), Fraction(1)], bias, "u1.0")
    assert golden.run(network, CORNERS).ravel().tolist() == [0, 0, 0, 1]
    wide = exact_neuron([Fraction("1.234567891"), Fraction("-1e-9")], Fraction(10**50), "u9.0")
    assert wide.stages[0].weights.ravel().tolist() == [1234567891, -1]


@pytest.mark.parametrize(("name", "inputs"), [("u1.0", 12), ("s8.4", 2), ("u16.0", 1)])
def test_an_exact_neuron_takes_any_number_of_digits(name, inputs, rng):
    format, weights = Format.parse(name), [Fraction(w) for w in rng.normal(size=inputs)]
    codes = every_row(format, inputs)
    whole = codes.astype(object) @ [int(weight * 2**80) for weight in weights]
    tie = whole[len(whole) // 3]
    network = exact_neuron(weights, -Fraction(tie, 2**80) * Fraction(format.step), format)
    assert (run(network, format.values(codes)).ravel() == (whole >= tie)).all()
    assert network.stages[0].mac.w.bits <= 10


def test_a_tiny_weight_still_breaks_ties():
    network = exact_neuron([Fraction(1), -Fraction(1, 10**400)], Fraction(-1), "u1.0")
    assert golden.run(network, CORNERS).ravel().tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("weights", "activation", "message"),
    [
        (["1", "1e-10"], "step", "over 32 bits"),
        (["3", "-1e-9"], "step", "over 32 bits"),
        (["1e400"], "step", "scale them"),
        ([], "step", "at least one"),
        (["1"], "relu", "activation"),
    ],
)
def test_exact_neuron_refusals(weights, activation, message):
    with pytest.raises(MacsimError, match=message):
        exact_neuron([Fraction(one) for one in weights], Fraction(0), "u9.0", activation)


@pytest.mark.parametrize("bits", [None, 8, 12])
def test_a_fixed_format_is_kept_whole_though_the_data_is_binary(bits):
    model = Model([Dense([3, 2], -4, "step")])
    net = convert(model, CORNERS, input="u8.0", bits=bits).network
    rows = np.indices((6, 6)).reshape(2, -1).T
    assert run(net, rows).ravel().tolist() == model.predict(rows).tolist()
