"""A model's integer network at one width, built layer by layer."""

import numpy as np

from macsim.conversion.bounds import Range
from macsim.conversion.calibration import Calibration
from macsim.conversion.inputs import choose_input
from macsim.conversion.ranges import wanted_ranges
from macsim.conversion.requantizing import full_width_relu, rescale, unscaled
from macsim.conversion.steps import step_layer, step_stage
from macsim.conversion.weights import Plan, Scales, Tensor, quantize_layer, reach
from macsim.fixed import Encoding, Format
from macsim.fixed.arrays import Values
from macsim.kernels import apply
from macsim.network import ChannelStage, IntegerNetwork, MacStage, Model, Stage
from macsim.network.activations import STEPS


def assemble(
    model: Model, calibration: Calibration, bits: int, input: Format | None, scales: Scales
) -> IntegerNetwork:
    """`input` is the input's format, if it is fixed, and `scales` is for the last layer."""
    count = len(model.layers)
    plans = [
        Plan(layer, layer.name or f"dense{n}", bits, n == count, scales if n == count else "own")
        for n, layer in enumerate(model.layers, start=1)
    ]
    ranges = wanted_ranges(model.layers, calibration, bits)
    if input is None:
        encoding = choose_input(plans[0], calibration, ranges[0], bits)
    else:
        encoding = Encoding(input, channels=model.inputs)

    stages: list[Stage] = []
    given = Tensor.of(encoding, calibration.centres[0])
    for index, plan in enumerate(plans):
        activation = plan.layer.activation
        after: ChannelStage | None
        if activation in STEPS:
            dense = step_layer(
                plan, given, encoding, stages, Model(model.layers[: index + 1]), calibration
            )
            after = step_stage(activation, plan.layer.neurons)
        elif plan.last:
            dense = quantize_layer(plan, given)[0]
            after = full_width_relu(dense) if activation == "relu" else None
        else:
            centre = calibration.centres[index + 1]
            dense, after = _hidden(plan, plans[index + 1], given, ranges[index + 1], centre)
        stages += [dense] if after is None else [dense, after]
        if after is not None and not plan.last:
            given = _output(dense, after, calibration.centres[index + 1])
    return IntegerNetwork(
        encoding, stages, model.classes, model.features, model.head, model.regression
    )


def _hidden(
    plan: Plan, following: Plan, given: Tensor, wanted: Range, centre: Values
) -> tuple[MacStage, ChannelStage]:
    """A hidden layer with ReLU or no activation. It stays exact if the next one then does too."""
    relu = plan.layer.activation == "relu"
    dense, exact = quantize_layer(plan, given)
    after = unscaled(dense, wanted, relu, following.bits) if exact else None
    if after and quantize_layer(following, _output(dense, after, centre))[1]:
        return dense, after
    dense = quantize_layer(plan, given, smallest=False)[0]
    return dense, rescale(dense, wanted, relu, following.bits)


def _output(dense: MacStage, after: ChannelStage, centre: Values) -> Tensor:
    extremes = apply(after, reach(dense)).astype(np.int64)
    return Tensor.of(after.output, centre, extremes)
