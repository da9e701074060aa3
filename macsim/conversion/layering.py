"""One layer's stages: its MAC, its activation and its pool, up to the next layer's codes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from macsim.conversion.arithmetic import with_accumulator
from macsim.conversion.bounds import Range
from macsim.conversion.clipping import clipped
from macsim.conversion.compensation import Sample
from macsim.conversion.pooling import average_pool, max_pool
from macsim.conversion.requantizing import (
    full_width,
    into_format,
    into_range,
    rescale,
    unscaled,
    worst_error,
)
from macsim.conversion.smooth import MOST_BITS, SQUASHING, squash
from macsim.conversion.steps import step_stage
from macsim.conversion.weights import Plan, Sums, Tensor, quantize_layer, reach
from macsim.conversion.windows import averaged, by_feature, enclosing, padded, remaining
from macsim.fixed import Encoding, Format
from macsim.fixed.arrays import Codes, Values
from macsim.kernels import apply
from macsim.network import (
    Approximation,
    ChannelStage,
    Conv,
    Dense,
    MacStage,
    Pool,
    Requantize,
    Stage,
)
from macsim.network.activations import STEPS

After: TypeAlias = tuple[ChannelStage | Pool, ...]


@dataclass(frozen=True, eq=False)
class Reader:
    """The next layer. `wanted` is a range, and `values` a sample, of what is rescaled for it."""

    plan: Plan
    wanted: Range
    centre: Values
    values: Values | None


def activated(
    plan: Plan, given: Tensor, sample: Sample | None, reader: Reader | None, steps: MacStage | None
) -> tuple[MacStage, After, Approximation]:
    """The layer's MAC stage, which is `steps` for a step layer, and the stages after it."""
    layer, function = plan.layer, plan.layer.function
    after: After
    note = Approximation(plan.name, str(function), 0.0)
    if steps:
        dense, after = steps, (step_stage(function.name, layer.neurons),)
    elif function.name in SQUASHING:
        width = reader.plan.input_bits if reader else max(plan.input_bits, plan.bits)
        dense = _dense(plan, given, sample)
        after, note = squash(function.name, dense.output, min(width, MOST_BITS), plan.name)
    elif function.name == "none" and (not reader or averaged(layer)):
        dense, after = _dense(plan, given, sample, smallest=not reader), ()
    else:
        if reader and not averaged(layer):
            dense, scaling = _hidden(plan, given, sample, reader)
        else:
            dense = _dense(plan, given, sample, smallest=function.name == "relu" and not reader)
            scaling = full_width(dense, function)
        after, note = (scaling,), replace(note, worst_error=worst_error(dense, scaling, function))
    encoding = (dense, *after)[-1].output
    if not averaged(layer):
        return dense, (*after, *max_pool(layer, encoding)), note
    narrowed = partial(_narrowed, plan, reader) if reader else None
    free = reader.plan.input_bits if reader and not reader.plan.fixed_input else 0
    ends = through(after, reach(dense))
    return dense, (*after, *average_pool(layer, plan.name, encoding, ends, narrowed, free)), note


def _dense(plan: Plan, given: Tensor, sample: Sample | None, smallest: bool = True) -> MacStage:
    exact = quantize_layer(plan, given, sample, smallest=smallest)[0]
    return with_accumulator(exact, plan.arithmetic, sample)


def _hidden(
    plan: Plan, given: Tensor, sample: Sample | None, reader: Reader
) -> tuple[MacStage, Requantize]:
    """A hidden layer with a ReLU or no activation. It stays exact if the next one then does too."""
    layer, following = plan.layer, reader.plan
    if not (isinstance(following.fixed_input, Format) or _tied(layer, following.layer)):
        dense, exact = quantize_layer(plan, given)
        if exact:
            dense, zero = with_accumulator(dense, plan.arithmetic, sample), padded(following.layer)
            after = unscaled(dense, reader.wanted, layer.function, following.input_bits, zero)
            if after and quantize_layer(following, handed_on(layer, dense, (after,), reader))[1]:
                return dense, after
    dense = _dense(plan, given, sample, smallest=False)
    return dense, _narrowed(plan, reader, dense)


def _tied(layer: Dense, following: Dense) -> bool:
    """Whether several of the layer's neurons make one channel, and so must share its encoding."""
    return isinstance(following, Conv) and not isinstance(layer, Conv)


def _narrowed(plan: Plan, reader: Reader, sums: Sums) -> Requantize:
    following, wanted, function = reader.plan, reader.wanted, remaining(plan.layer)
    bits, shifts = following.input_bits, plan.arithmetic.power_of_two
    if isinstance(following.fixed_input, Format):
        return into_format(sums, function, following.fixed_input)
    if _tied(plan.layer, following.layer):
        return into_range(sums, wanted, function, bits, shifts)
    # A step may turn on any value, however rare.
    if reader.values is not None and following.layer.activation not in STEPS:
        wanted = clipped(wanted, reader.values, bits, function)
    return rescale(sums, wanted, function, bits, shifts, padded(following.layer))


def handed_on(layer: Dense, dense: MacStage, after: After, reader: Reader) -> Tensor:
    """The layer's output as the next one's input."""
    following = reader.plan.layer
    row = after[-1].output.repeated(following.inputs)
    scale, zero = (by_feature(following, one[None])[0] for one in (row.scale, row.zero_point))
    encoding = Encoding(row.format, scale, zero)
    if averaged(layer):
        return Tensor.of(encoding, reader.centre)
    ends = through([stage for stage in after if not isinstance(stage, Pool)], reach(dense))
    ends = enclosing(following, *(np.resize(end, following.inputs) for end in ends))
    if padded(following):  # Beside the padding, even a constant channel changes.
        ends = np.array([np.minimum(ends[0], zero), np.maximum(ends[1], zero)])
    return Tensor.of(encoding, reader.centre, ends)


def through(stages: Sequence[Stage], codes: Codes) -> NDArray[np.int64]:
    for stage in stages:
        codes = apply(stage, codes)
    return codes.astype(np.int64)
