import itertools

import numpy as np
import pytest

import macsim as ms
from macsim.network.gates import GATES, gate, mcculloch_pitts, truth_table

ENGINES = ["golden", "kernel", "cycle", "rtl"]
RULES = {
    "and": all,
    "or": any,
    "nand": lambda row: not all(row),
    "nor": lambda row: not any(row),
    "not": lambda row: not row[0],
    "xor": lambda row: row[0] != row[1],
}
WIDER = [(name, inputs) for name in ("and", "or", "nand", "nor") for inputs in (3, 6)]


def check_everywhere(model, rule, engines=ENGINES):
    rows = list(itertools.product((0, 1), repeat=model.inputs))
    expected = [int(rule(row)) for row in rows]
    assert model.predict(rows).tolist() == expected
    net = ms.convert(model)
    for engine in engines:
        assert net.run(rows, engine, arch="vector:2").ravel().tolist() == expected, engine
    return net


@pytest.mark.parametrize(("name", "inputs"), [(name, None) for name in GATES] + WIDER)
def test_a_gate_is_right_in_every_engine(name, inputs):
    net = check_everywhere(gate(name.upper(), inputs), RULES[name])
    assert str(net.input.format) == "u1.0"
    assert all(np.abs(layer.dense.weights).max() == 1 for layer in net.layers)
    x, y = truth_table(name, inputs)
    assert x.tolist() == [list(row) for row in itertools.product((0, 1), repeat=net.inputs)]
    assert y.tolist() == [RULES[name](row) for row in x]


def test_xor_is_or_without_and():
    hidden, last = gate("xor").layers
    assert hidden(truth_table("xor")[0]).T.tolist() == [[0, 1, 1, 1], [0, 0, 0, 1]]
    assert (last.weights.ravel().tolist(), last.bias.tolist()) == ([1, -1], [-0.5])


def test_a_gate_with_too_many_inputs_to_list():
    rows = np.vstack([np.ones(40), 1 - np.eye(40)])
    assert ms.convert(gate("and", 40)).predict(rows).tolist() == [1] + [0] * 40


def fires(excitatory, threshold):
    return lambda row: not any(row[excitatory:]) and sum(row[:excitatory]) >= threshold


def test_every_small_mcculloch_pitts_unit():
    for excitatory, inhibitory, threshold in itertools.product(range(4), range(3), range(5)):
        if excitatory + inhibitory:
            model = mcculloch_pitts(excitatory, inhibitory, threshold)
            check_everywhere(model, fires(excitatory, threshold), ["golden"])


@pytest.mark.parametrize("unit", [(3, 2, 2), (4, 1, 1), (0, 1, 0), (2, 0, 3), (2, 0, 0)])
def test_a_mcculloch_pitts_unit_in_every_engine(unit):
    check_everywhere(mcculloch_pitts(*unit), fires(unit[0], unit[2]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gate("xnor"), "unknown gate 'xnor'; use one of and, or"),
        (lambda: gate(None), "unknown gate"),
        (lambda: gate("xor", 3), "leave inputs out"),
        (lambda: gate("and", 1), "whole number from 2"),
        (lambda: gate("or", 2.5), "whole number"),
        (lambda: truth_table("or", 40), "too long"),
        (lambda: mcculloch_pitts(0, 0, 0), "no inputs"),
        (lambda: mcculloch_pitts([1, 1], 0, 1), "excitatory is a count"),
        (lambda: mcculloch_pitts(2, -1, 1), "inhibitory"),
        (lambda: mcculloch_pitts(2, 1, 1.5), "threshold"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ms.MacsimError, match=message):
        make()
