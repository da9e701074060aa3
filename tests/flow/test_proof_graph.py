"""The algebraic proof: right circuits are proved, and wrong ones never are."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import macsim as ms
from macsim.arch import UnrolledSchedule
from macsim.arch.circuit import Circuit
from macsim.arch.circuit import nodes as n
from macsim.fixed import Encoding, Format, Mac
from macsim.fixed.modes import ROUNDINGS
from macsim.flow.proof.forms import Algebra, combine
from macsim.flow.proof.graph import prove_graph
from macsim.flow.proof.intervals import Evaluator
from macsim.flow.stimulus import every_row
from macsim.network import IntegerNetwork, MacStage, Thresholds, golden
from tests import networks
from tests.networks import Chain


def circuit_of(network, arch="unrolled:0"):
    return UnrolledSchedule(network, arch).circuit


def statuses(network, circuit=None):
    return [one.status for one in prove_graph(network, circuit or circuit_of(network))]


def changed(circuit, index, **fields):
    mutant = Circuit()
    mutant.nodes, mutant.inputs, mutant.outputs = [*circuit.nodes], circuit.inputs, circuit.outputs
    mutant.nodes[index] = replace(circuit.nodes[index], **fields)
    return mutant


def agrees(network, circuit, rows):
    rows, format = np.array(rows, np.int64), network.output.format
    given = circuit.evaluate(np.maximum(rows, 0) if network.input.format.bipolar else rows)
    wanted = golden.run(network, rows).astype(np.int64)
    return not ((given - (wanted > 0 if format.bipolar else wanted)) % 2**format.bits).any()


def step(weights, threshold, format):
    dense = MacStage(np.array(weights)[:, None], None, Mac(format, "s16.0"))
    stages = [dense, Thresholds([[threshold]], Encoding("u1.0"))]
    return IntegerNetwork(Encoding(format, channels=len(weights)), stages)


@pytest.mark.parametrize("name", ["step16", "step64", "dense16", "dense32", "mlp"])
def test_the_area_cases_are_proved(corpus, name):
    network = ms.load(corpus / "area" / f"{name}.onnx")
    assert set(statuses(network)) == {"proved"}


UNPROVED = {
    "saturating": "rounds each product",
    "symmetric": "rounds each product",
    "wrapping": "rounds each product",
    "softmax": "too many inputs to exhaust",
}


@pytest.mark.parametrize("name", sorted(networks.CHAINS.keys() - UNPROVED.keys() - {"smooth"}))
def test_seeded_networks_are_proved(name):
    network = networks.network(name)
    assert statuses(network) == ["proved"] * len(network.layers)


@pytest.mark.parametrize(("name", "reason"), UNPROVED.items())
def test_what_is_out_of_reach_is_not_proved_and_says_why(name, reason):
    network = networks.network(name)
    failed = [one for one in prove_graph(network, circuit_of(network)) if one.status != "proved"]
    assert {one.status for one in failed} == {"not proved"}
    assert reason in failed[0].detail


def test_an_accumulator_that_can_saturate_is_not_proved():
    network = Chain(0, 12, "s6.0").dense(2, "s5.0", acc="s9.0").network()
    [verdict] = prove_graph(network, circuit_of(network))
    assert verdict.status == "not proved"
    assert "can overflow" in verdict.detail


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_each_rounding_is_proved_in_a_pipeline(rounding):
    chain = Chain(1, 8, "s8.0").dense(3).requantize("s5.0", rounding, leaky=True, zero_point=1)
    network = chain.dense(4).squash("tanh", 4).dense(5).argmax().network()
    assert statuses(network, circuit_of(network, "unrolled:3")) == ["proved"] * 3


def mutations(node):
    """By name, the fields that make a small mistake in `node`."""
    if isinstance(node, n.Add):
        carry = -node.carry if len(node.args) == 2 else -1 - node.carry
        yield "sign", {"sign": -node.sign, "carry": carry}
        yield "shift", {"shift": node.shift + 1}
    if isinstance(node, n.Add) and node.width > 2:
        half = 1 << node.width - 1 - node.signed
        yield "width", {"low": -half * node.signed, "high": half - 1}
    if isinstance(node, n.Shift):
        yield "shift", {"left": node.left - 1}
    if isinstance(node, n.Offset):
        yield "constant", {"constant": node.constant + 1}
    if isinstance(node, n.Compare):
        yield "order", {"args": node.args[::-1]}
    if isinstance(node, n.Select):
        yield "order", {"args": (node.args[0], node.args[2], node.args[1])}
    if isinstance(node, n.Reaches):
        yield "threshold", {"threshold": node.threshold + 1}
    if isinstance(node, n.Lookup):
        other = node.low if node.entries[-1] != node.low else node.high
        yield "entry", {"entries": (*node.entries[:-1], other)}


@pytest.mark.parametrize("kind", ["sign", "shift", "width"])
def test_a_mistake_in_a_wide_sum_is_refuted_with_a_row(kind):
    network = Chain(2, 12, "s8.0").dense(1).network()
    circuit = circuit_of(network)
    adders = [a for a, node in enumerate(circuit.nodes) if isinstance(node, n.Add)]
    for index in adders[-3:]:
        mutant = changed(circuit, index, **dict(mutations(circuit[index]))[kind])
        [verdict] = prove_graph(network, mutant)
        assert verdict.status == "refuted"
        assert not agrees(network, mutant, [verdict.counterexample])


@pytest.mark.parametrize("error", [-1, 1])
def test_a_threshold_off_by_one_is_refuted_at_the_one_sum_that_shows_it(rng, error):
    weights = [1, *rng.integers(-127, 128, 15)]
    network = step(weights, 1234, "s8.0")
    [verdict] = prove_graph(network, circuit_of(step(weights, 1234 + error, "s8.0")))
    assert verdict.status == "refuted"
    assert np.dot(verdict.counterexample, weights) == 1234 + min(error, 0)


def test_a_changed_table_entry_is_refuted():
    network = Chain(3, 6, "s8.0").dense(1).requantize("u4.0").table("s7.0", 1, 2).network()
    circuit = circuit_of(network)
    index = max(a for a, node in enumerate(circuit.nodes) if isinstance(node, n.Lookup))
    entries = list(circuit[index].entries)
    entries[2] ^= 1
    mutant = changed(circuit, index, entries=tuple(entries))
    [verdict] = prove_graph(network, mutant)
    assert verdict.status == "refuted"
    assert not agrees(network, mutant, [verdict.counterexample])


def test_a_false_range_that_leaves_out_a_comparison_is_refuted():
    network = step([1] * 6, 1000, "u8.0")
    circuit = Circuit()
    total, *others = (circuit.input(Format(8, signed=False)) for _ in range(6))
    for x in others:
        total = circuit.add(total, x)
    circuit = circuit.finish([circuit.reaches(total, 1000)])
    assert statuses(network, circuit) == ["proved"]
    far = step([1] * 6, 1200, "u8.0")
    lying = changed(changed(circuit, total, high=1100), total + 1, threshold=1200)
    assert statuses(far, lying) == ["refuted"]


def test_a_wrap_that_later_bits_undo_is_harmless():
    """The first sum overflows its wires, but the last is right in all of its own."""
    circuit, format = Circuit(), Format(16, signed=False)
    x, y = circuit.input(format), circuit.input(format)
    wide = circuit.wrap(circuit.add(x, y, 3), 17)
    circuit = circuit.finish([circuit.wrap(circuit.subtract(wide, y, 3), 17)])
    dense = MacStage([[1], [0]], None, Mac(format, "u1.0"))
    assert statuses(IntegerNetwork(Encoding(format, channels=2), [dense]), circuit) == ["proved"]


TINY = [
    lambda seed: Chain(seed, 3, "s3.0").dense(2, "s5.0"),
    lambda seed: Chain(seed, 8, "u1.0").dense(2, "s5.0").thresholds("bipolar"),
    lambda seed: Chain(seed, 4, "ternary").dense(2, "s4.0").thresholds("u3.0"),
    lambda seed: Chain(seed, 2, "s4.0").dense(2, "s5.0").requantize("s3.0", leaky=True),
    lambda seed: Chain(seed, 2, "u4.0").dense(2, "s4.0").requantize("u3.0").dense(2, "s4.0"),
    lambda seed: Chain(seed, 6, "bipolar").dense(3, "s3.0").thresholds("ternary").dense(1),
    lambda seed: Chain(seed, 2, "s3.0").dense(4, "s3.0").argmax(),
]


@pytest.mark.parametrize("exhausting", [True, False])
@pytest.mark.parametrize("make", TINY)
def test_a_mutant_is_proved_only_if_it_is_equal(make, exhausting, monkeypatch):
    """With one layer the converse holds too. Without exhaustion, the reasoning stands alone."""
    if not exhausting:
        monkeypatch.setattr("macsim.flow.proof.rows.MOST_ROWS", 0)
    unequal = 0
    for seed in range(2):
        network = make(seed).network()
        circuit, rows = circuit_of(network), every_row(network.input.format, network.inputs)
        mutants = [(a, f) for a, node in enumerate(circuit.nodes) for _, f in mutations(node)]
        for pick in np.random.default_rng(seed).permutation(len(mutants))[:12]:
            mutant = changed(circuit, mutants[pick][0], **mutants[pick][1])
            if not well_formed(mutant):
                continue
            found, equal = statuses(network, mutant), agrees(network, mutant, rows)
            unequal += not equal
            assert "refuted" not in found if equal else set(found) != {"proved"}
            if exhausting and len(network.layers) == 1:
                assert found == ["proved" if equal else "refuted"]
    assert unequal


def well_formed(circuit):
    """Whether a changed width or threshold has left every node's own rules intact."""
    for node in circuit.nodes:
        args = [circuit[a] for a in node.args]
        match node:
            case n.Lookup() if len(node.entries) != 1 << sum(a.width for a in args):
                return False
            case n.Invert() if node.total != (-1 if args[0].signed else 2 ** args[0].width - 1):
                return False
            case n.Reaches() if not args[0].low < node.threshold <= args[0].high:
                return False
            case n.Clamp() if not (args[0].low <= node.low and node.high <= args[0].high):
                return False
    return True


def test_floors_and_bounds_are_exact_on_seeded_expressions(rng):
    for _ in range(60):
        algebra = Algebra()
        ends = [sorted(rng.integers(-9, 10, 2).tolist()) for _ in range(2)]
        rows = np.array(list(itertools.product(*(range(a, b + 1) for a, b in ends))))
        forms, values = [algebra.input(*one) for one in ends], list(rows.T)
        for _ in range(8):
            a, b = rng.integers(0, len(forms), 2)
            p, q, constant = rng.choice([-6, -4, -1, 1, 1, 2, 3, 8], 3).tolist()
            shift = int(rng.integers(0, 4))
            forms.append(algebra.floor(combine([(forms[a], p), (forms[b], q)], constant), shift))
            values.append(p * values[a] + q * values[b] + constant >> shift)
        assert np.array_equal(Evaluator(algebra, forms).on_rows(rows), values)
        for form, some in zip(forms, values, strict=True):
            low, high = algebra.bounds(form)
            assert low <= some.min() <= some.max() <= high


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_wide_requantizer_is_proved_for_its_own_rounding_only(rounding, monkeypatch):
    """It has far too many codes to compare one by one."""

    def network(rounding):
        chain = Chain(5, 3, "s20.0").dense(2, "s12.0")
        return chain.requantize("s26.0", rounding, leaky=True, zero_point=5).network()

    monkeypatch.setattr("macsim.flow.proof.curves.MOST_PIECES", 2**12)
    circuit = circuit_of(network(rounding))
    for other in ROUNDINGS:
        assert (statuses(network(other), circuit) == ["proved"]) == (other == rounding)


def test_a_neuron_with_no_logic_is_accepted_only_if_nothing_needs_it():
    def network(weight):
        chain = Chain(7, 12, "s8.0").dense(3).requantize("u4.0")
        return chain.add(MacStage([[3], [weight], [-5]], None, Mac("u4.0", "s4.0"))).network()

    pruned = circuit_of(network(0))
    assert statuses(network(0), pruned) == ["proved"] * 2
    assert statuses(network(1), pruned) == ["refuted"] * 2
