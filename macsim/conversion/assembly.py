"""A model's integer network at given widths, built layer by layer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from macsim.conversion.arithmetic import Arithmetic, with_accumulator
from macsim.conversion.bounds import Range
from macsim.conversion.calibration import Calibration
from macsim.conversion.clipping import clipped
from macsim.conversion.compensation import Sample
from macsim.conversion.fixing import Fixed, layer_names
from macsim.conversion.heads import with_head
from macsim.conversion.inputs import choose_input
from macsim.conversion.ranges import wanted_ranges
from macsim.conversion.requantizing import full_width, into_format, rescale, unscaled, worst_error
from macsim.conversion.smooth import MOST_BITS, SQUASHING, squash
from macsim.conversion.steps import step_layer, step_stage
from macsim.conversion.weights import Plan, Scales, Tensor, quantize_layer, reach
from macsim.fixed import Encoding, Format
from macsim.fixed.arrays import Codes, Values
from macsim.kernels import apply, encode
from macsim.network import (
    Approximation,
    ChannelStage,
    IntegerNetwork,
    MacStage,
    Model,
    Requantize,
    Stage,
)
from macsim.network.activations import STEPS


def assemble(
    model: Model,
    calibration: Calibration,
    bits: Sequence[int],
    fixed: Sequence[Fixed],
    input: Format | None,
    scales: Scales,
    arithmetic: Arithmetic | None = None,
) -> IntegerNetwork:
    """`bits` is the width of each layer's weights and input, where they are not `fixed`.

    `input` is the input's format, if it is fixed, and `scales` is for the last layer.
    """
    count, arithmetic = len(model.layers), arithmetic or Arithmetic()
    widths = [one.widths(width) for one, width in zip(fixed, bits, strict=True)]
    plans = [
        Plan(
            model.layers[index],
            name,
            *widths[index],
            index == count - 1,
            scales if index == count - 1 else "own",
            arithmetic,
            fixed[index].input,
            fixed[index].weights,
        )
        for index, name in enumerate(layer_names(model))
    ]
    ranges = wanted_ranges(model.layers, calibration, [plan.input_bits for plan in plans])
    output_bits = [plan.input_bits for plan in plans[1:]] + [max(widths[-1])]
    if input is None:
        encoding = choose_input(plans[0], calibration, ranges[0])
    else:
        encoding = Encoding(input, channels=model.inputs)

    stages: list[Stage] = []
    notes: list[Approximation] = []
    given = Tensor.of(encoding, calibration.centres[0])
    rows = calibration.sample
    sample = None if rows is None else Sample(encode(encoding, rows), model.layers[0].sums(rows))
    for index, plan in enumerate(plans):
        function = plan.layer.function
        after: tuple[ChannelStage, ...]
        note = Approximation(plan.name, str(function), 0.0)
        if function.name in STEPS:
            so_far = Model(model.layers[: index + 1])
            dense = step_layer(plan, given, encoding, stages, so_far, calibration)
            dense = with_accumulator(dense, arithmetic, sample)
            after = (step_stage(function.name, plan.layer.neurons),)
        elif function.name in SQUASHING:
            dense, width = _dense(plan, given, sample), output_bits[index]
            after, note = squash(function.name, dense.output, min(width, MOST_BITS), plan.name)
        elif plan.last and function.name == "none":
            dense, after = _dense(plan, given, sample), ()
        else:
            if plan.last:
                dense = _dense(plan, given, sample, smallest=function.name == "relu")
                scaling = full_width(dense, function)
            else:
                wanted, centre = ranges[index + 1], calibration.centres[index + 1]
                dense, scaling = _hidden(plan, plans[index + 1], given, sample, wanted, centre)
            after, note = (
                (scaling,),
                replace(note, worst_error=worst_error(dense, scaling, function)),
            )
        stages += [dense, *after]
        notes += [note] * (function.name != "none")
        if not plan.last:
            given = _output(dense, after, calibration.centres[index + 1])
            if sample is not None:
                sums = model.layers[index + 1].sums(function(sample.sums))
                sample = Sample(through([dense, *after], sample.codes), sums)
    return completed(model, encoding, stages, notes, output_bits[-1])


def completed(
    model: Model, input: Encoding, stages: list[Stage], notes: list[Approximation], bits: int
) -> IntegerNetwork:
    """The network of these stages, and the model's head in `bits` if it is to be kept."""
    head = None if model.regression else model.head
    network = IntegerNetwork(
        input, stages, model.classes, model.features, head, model.regression, 0, notes
    )
    if not model.keep_head:
        return network
    return with_head(network, probabilities=True, bits=min(bits, MOST_BITS), head=model.head)


def _dense(plan: Plan, given: Tensor, sample: Sample | None, smallest: bool = True) -> MacStage:
    exact = quantize_layer(plan, given, sample, smallest=smallest)[0]
    return with_accumulator(exact, plan.arithmetic, sample)


def _hidden(
    plan: Plan, following: Plan, given: Tensor, sample: Sample | None, wanted: Range, centre: Values
) -> tuple[MacStage, Requantize]:
    """A hidden layer with a ReLU or no activation. It stays exact if the next one then does too."""
    if isinstance(following.fixed_input, Format):
        dense = _dense(plan, given, sample, smallest=False)
        return dense, into_format(dense, plan.layer.function, following.fixed_input)
    dense, exact = quantize_layer(plan, given)
    if exact:
        dense = with_accumulator(dense, plan.arithmetic, sample)
    after = unscaled(dense, wanted, plan.layer.function, following.input_bits) if exact else None
    if after and quantize_layer(following, _output(dense, [after], centre))[1]:
        return dense, after
    dense = _dense(plan, given, sample, smallest=False)
    # A step may turn on any value, however rare.
    if sample is not None and following.layer.activation not in STEPS:
        wanted = clipped(wanted, sample.sums, following.input_bits, plan.layer.function)
    shifts = plan.arithmetic.power_of_two
    return dense, rescale(dense, wanted, plan.layer.function, following.input_bits, shifts)


def _output(dense: MacStage, after: Sequence[ChannelStage], centre: Values) -> Tensor:
    return Tensor.of(after[-1].output, centre, through(after, reach(dense)))


def through(stages: Sequence[Stage], codes: Codes) -> NDArray[np.int64]:
    for stage in stages:
        codes = apply(stage, codes)
    return codes.astype(np.int64)
