"""Step neurons, which fire when their accumulator is 0 or more and keep the source's decisions."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.conversion.calibration import Calibration, blocks
from macsim.conversion.weights import Plan, Tensor, quantize_layer
from macsim.errors import MacsimError
from macsim.fixed import BIPOLAR, Encoding, Format, Mac
from macsim.fixed.formats import bits_needed
from macsim.fixed.mac import MAX_OPERAND_BITS
from macsim.kernels import CompiledNetwork, encode
from macsim.network import IntegerNetwork, MacStage, Model, Stage, Thresholds
from macsim.network.activations import STEPS, Activation
from macsim.network.exact import exact_unit, firing_bias
from macsim.network.stages import INT64


def step_stage(activation: Activation, neurons: int) -> Thresholds:
    format = BIPOLAR if activation == "sign" else Format(1, signed=False)
    return Thresholds(np.zeros((neurons, 1), np.int64), Encoding(format, channels=neurons))


def step_layer(
    plan: Plan,
    given: Tensor,
    input: Encoding,
    before: Sequence[Stage],
    model: Model,
    calibration: Calibration,
) -> MacStage:
    """The MAC stage of the step layer that `model` ends in, to follow the stages `before`."""
    so_far = IntegerNetwork(input, [*before, quantize_layer(plan, given)[0]])
    return keep_decisions(so_far, model, calibration.rows)


def keep_decisions(network: IntegerNetwork, model: Model, rows: NDArray[Any]) -> MacStage:
    """The network's last stage, with each bias moved as little as gives the model's decisions.

    `network` ends in the MAC stage of the step layer that `model` ends in. A neuron whose
    accumulators do not separate the rows that fire from the others stays as it is.
    """
    stage, compiled = network.layers[-1].dense, CompiledNetwork(network)
    off, on = np.full(network.outputs, -INT64.max), np.full(network.outputs, INT64.max)
    for block in blocks(model, rows):
        codes = encode(network.input, block)
        sums, fires = compiled.run_codes(codes).astype(np.int64), model.scores(block) > 0
        off = np.maximum(off, sums.max(axis=0, initial=-INT64.max, where=~fires))
        on = np.minimum(on, sums.min(axis=0, initial=INT64.max, where=fires))
    threshold = np.where(off < on, np.clip(0, off + 1, on), 0)
    return MacStage(stage.weights, stage.bias - threshold, stage.mac, stage.scale, stage.name)


def exact_neuron(
    weights: Sequence[Fraction],
    bias: Fraction,
    input: Format | str,
    activation: Activation = "step",
) -> IntegerNetwork:
    """One neuron with the smallest integer weights that are proportional to `weights`.

    It decides exactly as the fractions do, on every input of the format.

    >>> stage = exact_neuron([Fraction("0.5")] * 2, Fraction("-0.7"), "u1.0").stages[0]
    >>> stage.weights.ravel().tolist(), stage.bias.tolist()
    ([1, 1], [-2])
    """
    if activation not in STEPS:
        raise MacsimError(f"a neuron's activation is one of {', '.join(STEPS)}, not {activation!r}")
    if len(weights) == 0:
        raise MacsimError("a neuron needs at least one weight")
    format = Format.parse(input)
    unit = exact_unit([Fraction(weight) for weight in weights])
    integers = [int(weight / unit) for weight in weights]
    least, most = min(integers), max(integers)
    if bits_needed(least, most, least < 0) > MAX_OPERAND_BITS:
        raise MacsimError(
            f"whole numbers in the proportions of these weights need over {MAX_OPERAND_BITS} bits; "
            "type the weights with fewer digits"
        )
    if not Fraction(1, 10**100) < unit < 10**100:
        raise MacsimError("the weights are beyond 1e-100 to 1e100; scale them, with the bias")
    mac, matrix = Mac(format, Format.covering(least, most)), np.array(integers)[:, None]
    low, high = mac.reach(matrix)
    start = firing_bias(Fraction(bias) / (unit * Fraction(format.step)), activation)
    start = min(max(start, -high - 1), -low)  # Any further out decides the same.
    stages = MacStage(matrix, [start], mac, float(unit), "neuron"), step_stage(activation, 1)
    return IntegerNetwork(Encoding(format, channels=len(weights)), stages, STEPS[activation])
