# amaranth: UnusedElaboratable=no
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from macsim import Format, MacsimError
from macsim.arch.circuit import signed_digits
from macsim.flow.stimulus import every_row
from macsim.hdl import StepNeuron
from tests.hdl.simulation import on_port, simulate
from tests.networks import network


def fires(weights, bias, row, format, strict):
    z = bias + sum(w * x * Fraction(format.step) for w, x in zip(weights, row, strict=True))
    return int(z > 0 if strict else z >= 0)


async def outputs(context, neuron):
    """`y` for every input, one a clock."""
    rows, seen = every_row(neuron.input, len(neuron.x)).tolist(), []
    for row in rows + rows[:1] * neuron.latency:
        context.set(neuron.x, [on_port(code, neuron.input) for code in row])
        seen.append(context.get(neuron.y))
        await context.tick()
    return seen[neuron.latency :]


def check(neuron, weights, bias, strict=False):
    rows = every_row(neuron.input, len(weights)).tolist()
    return [fires(weights, bias, row, neuron.input, strict) for row in rows]


@settings(max_examples=80)
@given(
    st.lists(st.integers(-40, 40), min_size=1, max_size=3),
    st.integers(-40, 40),
    st.sampled_from(["u1.0", "s3.1", "u2.-1", "bipolar", "ternary"]),
    st.booleans(),
    st.integers(0, 6),
    st.sampled_from([None, "s7.2"]),
)
def test_every_input(numerators, bias, input, strict, stages, loadable):
    unit = Fraction(1, 4 if loadable else 10)
    weights, bias = [n * unit for n in numerators], bias * unit / 2
    neuron = StepNeuron(
        [float(w) for w in weights],
        float(bias),
        input,
        strict=strict,
        stages=stages,
        loadable=loadable,
    )

    async def testbench(context, reset):
        assert await outputs(context, neuron) == check(neuron, weights, bias, strict)

    assert neuron.latency == stages
    simulate(neuron, testbench)


@pytest.mark.parametrize(("format", "stages"), [("s4.0", 0), ("bipolar", 2)])
def test_loading_and_reset(format, stages):
    neuron = StepNeuron([1, 1], -1.5, "u1.0", loadable=format, stages=stages)

    async def testbench(context, reset):
        assert await outputs(context, neuron) == [0, 0, 0, 1]
        context.set(neuron.load_en, 1)
        for address, code in enumerate([-1, 1, -1]):
            context.set(neuron.load_address, address)
            context.set(neuron.load_code, code)
            await context.tick()
        context.set(neuron.load_en, 0)
        assert await outputs(context, neuron) == [0, 1, 0, 0]
        context.set(reset, 1)
        await context.tick()
        context.set(reset, 0)
        assert await outputs(context, neuron) == [0, 0, 0, 1]

    simulate(neuron, testbench)


def test_a_frozen_pipeline_holds():
    neuron = StepNeuron([1], -1, "u1.0", stages=1)

    async def testbench(context, reset):
        context.set(neuron.x, [1])
        for en in (0, 1):
            context.set(neuron.en, en)
            await context.tick()
            assert context.get(neuron.y) == en

    simulate(neuron, testbench)


@given(st.integers(-(2**40), 2**40))
def test_signed_digits(number):
    digits = list(signed_digits(number))
    assert sum(sign << shift for shift, sign in digits) == number
    assert len(digits) == ((3 * abs(number)) ^ abs(number)).bit_count()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: StepNeuron([], 0, "u1.0"), "at least one weight"),
        (lambda: StepNeuron([float("nan")], 0, "u1.0"), "not a finite number"),
        (lambda: StepNeuron([0.1], 0, "u1.0", loadable=Format(8, 4)), "not a value of s8.4"),
        (lambda: StepNeuron([9], 0, "u1.0", loadable="s4.0"), "outside the format s4.0"),
        (lambda: StepNeuron.of(network("steps")), "not one exact step neuron"),
    ],
)
def test_mistakes_are_named(make, cause):
    with pytest.raises(MacsimError, match=cause):
        make()
