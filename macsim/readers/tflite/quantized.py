"""A path of 8-bit operators as an integer network with the arithmetic of LiteRT's kernels."""

import itertools

import numpy as np

from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format, Mac
from macsim.fixed.arrays import Values
from macsim.network import IntegerNetwork, MacStage, Patches, Requantize, Stage, Transpose
from macsim.network.integer import shape_after
from macsim.readers.tflite.curves import ARITHMETIC, CURVES, curve_stages
from macsim.readers.tflite.graph import Tensor, damaged
from macsim.readers.tflite.maps import input_map, laid_out
from macsim.readers.tflite.path import (
    CONVERSIONS,
    CONVOLUTIONS,
    WINDOWED,
    Step,
    check_operators,
    check_shapes,
    split_head,
)
from macsim.readers.tflite.pools import pool_stages
from macsim.readers.tflite.rounding import (
    FORMATS,
    REMEDY,
    Integers,
    clamped,
    encoding,
    q31,
    rounding_twice,
)


def integer_network(steps: list[Step]) -> IntegerNetwork:
    known = ("FULLY_CONNECTED", *WINDOWED, *CURVES, *CONVERSIONS)
    check_operators(steps, known, "; a float file may also divide")
    steps, planes = laid_out(steps)
    check_shapes(steps)
    steps, head = split_head(steps)
    if steps[0].name == "QUANTIZE" and steps[0].x.type == "FLOAT32":
        steps = steps[1:]
    if steps[-1].name == "DEQUANTIZE":
        steps = steps[:-1]

    with steps[0].operator.blamed():
        input = given = encoding(steps[0].x, steps[0].width)
        if steps[0].name == "QUANTIZE" and _levels(given) == _levels(encoding(steps[0].y)):
            # Between uint8 and int8 only the zero point moves, and a bias can take that.
            steps = steps if steps[1].patches and steps[1].name not in CONVOLUTIONS else steps[1:]
        pixels = None if steps[0].patches else input_map(steps)
        stages: list[Stage] = [_passing(pixels, input)] if pixels else []
    shape = input.channels, (pixels or input).channels
    for _, group in itertools.groupby(steps, lambda step: step.name in ARITHMETIC or step):
        run = list(group)
        for stage in _stages(run, given, shape[1], scores=bool(head) and run[-1] is steps[-1]):
            stages.append(stage)
            given, shape = stage.output, shape_after(stage, *shape)
    if planes:
        stages.append(Transpose.of(given, planes, shape[0]))
    if head:
        return IntegerNetwork(input, stages, range(max(shape[0], 2)), head=head)
    return IntegerNetwork(input, stages)


def _stages(run: list[Step], given: Encoding, channels: int, scores: bool) -> list[Stage]:
    step = run[0]
    with step.operator.blamed():
        if step.name == "FULLY_CONNECTED":
            return _dense(step, given, scores)
        if step.patches and step.name in CONVOLUTIONS:
            return _convolution(step, step.patches, given, scores)
        if step.patches and step.name == "PAD":
            return _pad(step, step.patches, given, scores)
        if step.patches:
            return pool_stages(step, step.patches, scores)
    return curve_stages(run, given, channels, scores and step.name in ARITHMETIC)


def _passing(pixels: Patches, input: Encoding) -> MacStage:
    """A layer for what is done to a map's codes before its first convolution or pool."""
    if pixels.channels_first:
        raise MacsimError(
            "it changes 8-bit codes before a TRANSPOSE; do it to the data, or give the model its "
            "input channels last"
        )
    ones, mac = np.ones((1, pixels.channels), np.uint8), Mac(input.format, "u1")
    return MacStage(ones, None, mac, input.scale[0], "input", pixels, pixels.channels)


def _levels(encoding: Encoding) -> tuple[float, int]:
    """The same for two 8-bit encodings whose codes stand for the same values."""
    return float(encoding.scale[0]), int(encoding.zero_point[0]) - encoding.format.min


def _weights(weights: Tensor, bias: Tensor | None, axis: int) -> tuple[Integers, Values]:
    """The codes with no zero point, and the scales. `axis` counts the neurons."""
    if weights.type not in FORMATS or (bias and bias.type != "INT32"):
        kinds = f"its weights are {weights.type}" + (
            f" and its bias is {bias.type}" if bias else ""
        )
        raise MacsimError(f"{kinds}; {REMEDY}")
    (scales, zeros), stored = weights.quantization(), FORMATS[weights.type]
    outside = zeros.min() < stored.min or zeros.max() > stored.max
    if outside or (scales.size > 1 and weights.axis != axis):
        raise damaged(f"the scales or zero points of {weights.name!r} do not fit its neurons")
    return weights.stored().astype(np.int64) - zeros, scales.ravel()


def _sums(
    step: Step, given: Encoding, matrix: Integers, bias: Tensor | None, scales: Values, groups: int
) -> MacStage:
    zero = given.zero_point[0]
    start = (bias.stored().ravel() if bias else 0) - zero * matrix.sum(axis=0)
    mac = Mac(given.format, Format(8 if matrix.min() >= -128 and matrix.max() < 128 else 9))
    scale, fill = given.scale[0] * scales, zero if step.patches else None
    return MacStage(matrix, start, mac, scale, step.layer, step.patches, groups, fill)


def _dense(step: Step, given: Encoding, scores: bool) -> list[Stage]:
    weights, bias = step.dense()
    output, low, high = clamped(step, weights.shape[0], scores)
    codes, scales = _weights(weights, bias, 0)
    sums = _sums(step, given, step.held(codes.T), bias, scales, 1)
    multiplier, shift = q31(sums.scale / output.scale)
    return [sums, Requantize(multiplier, shift, output, "half_away", low=low, high=high)]


def _convolution(step: Step, patches: Patches, given: Encoding, scores: bool) -> list[Stage]:
    weights, bias, groups = step.convolution(patches.channels)
    codes, scales = _weights(weights, bias, 0 if step.name == "CONV_2D" else 3)
    filters = step.filters(codes)
    output, low, high = clamped(step, filters.shape[3], scores)
    sums = _sums(step, given, filters.reshape(-1, output.channels), bias, scales, groups)
    # With uint8 weights, LiteRT multiplies the two scales in float32.
    scale = sums.scale.astype(np.float32) if weights.type == "UINT8" else sums.scale
    return [sums, *rounding_twice(sums.output, *q31(scale / output.scale), output, low, high)]


def _pad(step: Step, patches: Patches, given: Encoding, scores: bool) -> list[Stage]:
    output, low, high = clamped(step, patches.channels, scores)
    ones = np.ones((1, patches.channels), np.int64)
    sums = _sums(step, given, ones, None, np.ones(1), patches.channels)
    return [sums, Requantize(1, 0, output, low=low, high=high)]
