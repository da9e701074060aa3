"""Each activation's fixed-point form against the true function, and against its own bound."""

import numpy as np
import pytest
from scipy import special

from macsim import Dense, Encoding, MacsimError, Model
from macsim.conversion import convert, smooth
from macsim.flow.activation import Curve, fixed_activation
from macsim.kernels import CompiledNetwork, apply
from macsim.network import Function, IntegerNetwork
from macsim.network.activations import ACTIVATIONS

WIDTHS = range(2, 17)
TRUE = {"sigmoid": special.expit, "tanh": np.tanh}


@pytest.mark.parametrize("name", TRUE)
@pytest.mark.parametrize("bits", WIDTHS)
def test_sigmoid_and_tanh_are_within_one_code_and_never_fall(name, bits, rng):
    """On accumulators finer and coarser than the table's input, with scales of no special form."""
    given = Encoding("s30.0", [2.0**-20, 0.7 * 2.0**-19, np.pi / 1000, 3.0, 1e-12, 1e9])
    stages, note = smooth.squash(name, given, bits, "layer")
    spread = np.rint(rng.uniform(-13, 13, (60_000, 1)) / given.step).clip(-(2**29), 2**29 - 1)
    codes = np.sort(np.vstack([spread, [[-(2**29)] * 6, [0] * 6, [2**29 - 1] * 6]]), axis=0)
    network = IntegerNetwork(given, stages)
    outputs = CompiledNetwork(network).run_codes(codes.astype(np.int64))
    error = np.abs(outputs - TRUE[name](codes * given.step) / network.output.step).max()
    assert error <= note.worst_error <= 1
    assert (np.diff(outputs, axis=0) >= 0).all()
    assert (network.output.format.bits, note.table_bits <= 16_000) == (bits, True)


@pytest.mark.parametrize("bits", WIDTHS)
@pytest.mark.parametrize("count", [2, 3, 10, 1000])
def test_softmax_is_within_two_codes_and_keeps_the_order(bits, count, rng):
    for step in (2.0**-20, 0.0123, 7.0):
        stage, note = smooth.softmax(Encoding("s30.0", step, channels=count), bits, "layer")
        rows = 40_000 // count
        spreads = rng.choice([0.01, 0.3, 1, 4, 30], (rows, 1))
        z = rng.normal(size=(rows, count)) * spreads
        # One score above many equal ones makes their errors add up.
        z[::3] = -rng.uniform(0, 20, (len(z[::3]), 1))
        z[::3, 0] = 0
        codes = np.rint(z / step).astype(np.int64)
        shares = apply(stage, codes)
        error = np.abs(shares - special.softmax(codes * step, axis=1) * 2**bits).max()
        assert error <= note.worst_error <= 2
        ordered = np.take_along_axis(shares, np.argsort(codes, axis=1), axis=1)
        assert (np.diff(ordered, axis=1) >= 0).all()
        assert note.table_bits <= 16_000


@pytest.mark.parametrize("bits", WIDTHS)
def test_softmaxs_table_falls_by_at_most_half(bits):
    """With that, a higher score can never get a lower weight."""
    table = smooth.softmax(Encoding("s8.0", channels=2), bits, "")[0].table
    entries = apply(table, np.arange(table.size))[:, 0]
    assert (np.diff(entries) <= 0).all()
    assert 2 * entries[-1] >= entries[0]


FUNCTIONS = [
    *map(Function, ACTIVATIONS),
    Function("leaky_relu", 0.3),
    Function("clipped_relu", 0.7),
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=str)
@pytest.mark.parametrize(("bits", "input"), [(2, None), (8, None), (16, "s18.13"), (9, "s5.1")])
def test_every_input_keeps_to_the_reported_error(function, bits, input):
    curve = Curve.of(function, bits, input)
    report = curve.report()
    assert report["measured_inputs"] == curve.network.input.format.levels
    assert (
        report["measured_error"]
        <= report["worst_error"] + 1e-9
        <= 1 + 2e-9 + (function.name == "softmax")
    )


@pytest.mark.parametrize("function", FUNCTIONS, ids=str)
def test_derivatives_equal_central_differences(function):
    z, h = np.array([-3.1, -0.4, 0.3, 2.2, 6.5]), 1e-6
    jacobian = np.array([(function(z + h * e) - function(z - h * e)) / (2 * h) for e in np.eye(5)])
    expected = jacobian if function.name == "softmax" else np.diag(jacobian)
    assert function.derivative(z) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("function", FUNCTIONS[4:-3] + FUNCTIONS[-2:], ids=str)
@pytest.mark.parametrize("where", ["hidden", "last"])
@pytest.mark.parametrize("bits", [4, 8, 16])
def test_a_converted_layer_keeps_to_its_reported_error(function, where, bits, rng):
    layers = [Dense(rng.normal(size=(5, 7)), rng.normal(size=7), function)]
    layers += [Dense(rng.normal(size=(7, 2)))] * (where == "hidden")
    model, x = Model(layers), rng.normal(size=(400, 5))
    network = convert(model, x, bits=bits).network
    layer, [note] = network.layers[0], network.approximations
    sums = CompiledNetwork(IntegerNetwork(network.input, [layer.dense])).run(x)
    first = IntegerNetwork(network.input, [layer.dense, *layer.after])
    ends = first.output.decode(np.array([[first.output.format.min], [first.output.format.max]]))
    held = np.clip(function(sums), *ends) if bits < 8 else function(sums)
    error = np.abs(CompiledNetwork(first).run(x) - held) / first.output.step
    assert error.max() <= note.worst_error + 1e-3 <= 1.001
    outputs, expected = CompiledNetwork(network).run(x), model.run(x)
    assert np.abs(outputs - expected).mean() <= 4 / 2**bits * np.abs(expected).max()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: fixed_activation("sigmoid", 17), "from 2 to 16 bits"),
        (lambda: fixed_activation("softmax", channels=1), "from 2 to"),
        (lambda: Function("leaky_relu", -0.1), "slope must be above 0"),
        (lambda: Function("tanh", 2), "takes no parameter"),
        (lambda: Model([Dense(np.eye(2), 0, "softmax"), Dense([1, 1])]), "last step"),
        (lambda: Model([Dense([1, 1], 0, "softmax")]), "use a sigmoid"),
    ],
)
def test_mistakes_are_named(make, cause):
    with pytest.raises(MacsimError, match=cause):
        make()


def test_sums_too_large_for_a_table_are_refused_by_the_layers_name(rng):
    model = Model([Dense(rng.normal(size=(3, 2)) * 1e19, [0, 0], "tanh"), Dense([1, -1], 0)])
    with pytest.raises(MacsimError, match=r"too large for tanh.*fewer bits"):
        convert(model, rng.normal(size=(50, 3)), bits=24)
