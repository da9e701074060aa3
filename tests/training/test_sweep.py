import numpy as np
import pytest

import macsim as ms
from macsim.fixed.modes import ROUNDINGS
from macsim.network.golden_learning import learn
from macsim.training import compiled, learner, sweep
from macsim.training.arithmetic import choose_input

FORMATS = [
    ("u1.0", "s4.0", 1),
    ("bipolar", "s8.4", 0.3),
    ("ternary", "s6.2n", 0.75),
    ("s8.4", "s8.6", 0.9),
    ("u16.9", "s16.8", 0.1),
    ("s4.-3", "s12.2", 2),
    ("s6.20", "s24.20", 3),
    ("u32.31", "s32.16", 100),
    ("s8.70", "s8.0", 100),
    ("s8.-60", "s8.0", 1),
]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(("input", "format", "rate"), FORMATS)
def test_fixed_point_is_golden_after_every_update(input, format, rate, rounding, strict, rng):
    x = ms.Format.parse(input)
    codes = x.min + x.spacing * rng.integers(x.levels, size=(20, 19))
    targets = rng.permutation(20) % 2 == 1
    settings = {"format": format, "input": x, "rounding": rounding, "strict": strict}
    fitted = ms.Perceptron(rate, 3, history="update", **settings).fit(x.values(codes), targets)
    weights, bias, expected = (0,) * 19, 0, []
    for row in [*range(20)] * fitted.n_iter_:
        target = bool(targets[row])
        fired, weights, bias = learn(fitted.rule_, weights, bias, codes[row].tolist(), target)
        if fired != target:
            expected.append((row, [*weights, bias]))
    step = fitted.rule_.w.step
    history = [(h.row, (np.append(h.weights, h.bias) / step).tolist()) for h in fitted.history_]
    assert history == expected


@pytest.mark.parametrize("format", ["float32", "float64"])
@pytest.mark.parametrize("inputs", [2, 15, 16, 17, 48, 83])
def test_compiled_floats_have_the_same_bits_as_plain_ones(format, inputs, rng, monkeypatch):
    x, y, results = rng.normal(size=(50, inputs)), rng.integers(3, size=50), []
    for loops in (sweep, compiled):
        monkeypatch.setattr(learner, "loops_for", lambda rows, neurons, loops=loops: loops)
        fitted = ms.Perceptron(0.3, 3, format=format, shuffle=True, keep="average").fit(x, y)
        results.append((fitted.coef_.tobytes(), fitted.decision_function(x).tobytes()))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("values", "format"),
    [
        ([0, 1], "u1.0"),
        ([0, 0], "u1.0"),
        ([0, 254], "u8.0"),
        ([-1, 1], "s2.0"),
        ([-2, 0.75], "s4.2"),
        ([0.1, 3], "u16.14"),
        ([-0.1, 1e6], "s16.-5"),
    ],
)
def test_the_input_format_suits_the_rows(values, format):
    assert str(choose_input(np.array([values]))) == format
