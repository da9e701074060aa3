"""The golden model: slow, obvious arithmetic on Python integers, which the other engines match."""

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from macsim.errors import MacsimError
from macsim.fixed import Encoding, Mac
from macsim.fixed.arrays import Codes, finite
from macsim.fixed.cast import divide, fit, rescale
from macsim.network.integer import IntegerNetwork, Stage, shape_after
from macsim.network.interface import as_rows
from macsim.network.maps import Pool, Transpose
from macsim.network.patches import Patches
from macsim.network.reductions import Argmax, Softmax
from macsim.network.stages import MacStage, Requantize, Table, Thresholds


def dot(x: Sequence[int], w: Sequence[int], mac: Mac, bias: int = 0) -> int:
    """One neuron's accumulator after its last product.

    >>> dot([7, 7, -8], [7, 7, 7], Mac("int4", "int4", acc="int7"))  # 49, 63 (saturated), 7
    7
    """
    if mac.acc is None:
        return sum(map(operator.mul, x, w), bias)
    total, shift = bias, mac.shift
    for code, weight in zip(x, w, strict=True):
        total = fit(total + rescale(code * weight, shift, mac.rounding), mac.acc, mac.overflow)
    return total


def overflows(x: Sequence[int], w: Sequence[int], mac: Mac, bias: int = 0) -> int:
    """At how many additions the overflow rule changes one neuron's sum."""
    count = 0
    for code, weight in zip(x, w, strict=True):
        plain = bias + rescale(code * weight, mac.shift, mac.rounding)
        bias = dot([code], [weight], mac, bias)
        count += bias != plain
    return count


def matmul(x: ArrayLike, weights: ArrayLike, mac: Mac, bias: ArrayLike | None = None) -> Codes:
    """The accumulators `[rows][neurons]` for `x[rows][inputs]` and `weights[inputs][neurons]`."""
    rows, matrix = mac.x.check(x, "x"), mac.w.check(weights, "weights")
    if rows.ndim != 2 or matrix.ndim != 2 or rows.shape[1] != len(matrix):
        raise MacsimError(
            f"cannot multiply shapes {rows.shape} and {matrix.shape}; "
            "give x[rows][inputs] and weights[inputs][neurons]"
        )
    start = mac.check_bias(bias, matrix.shape[1])
    neurons = list(zip(matrix.T.tolist(), start.tolist(), strict=True))
    wide = np.uint64 if mac.accumulator(matrix, start).max >= 2**63 else np.int64
    sums = np.empty((len(rows), len(neurons)), dtype=wide)
    for index, row in enumerate(rows):
        codes = row.tolist()
        sums[index] = [dot(codes, w, mac, b) for w, b in neurons]
    return sums


def requantize(stage: Requantize, channel: int, code: int) -> int:
    slopes = stage.multiplier if code >= 0 else stage.negative_multiplier
    scaled = rescale(code * int(slopes[channel]), int(stage.shift[channel]), stage.rounding)
    shifted = scaled + int(stage.output.zero_point[channel])
    return min(max(shifted, int(stage.low[channel])), int(stage.high[channel]))


def threshold(stage: Thresholds, channel: int, code: int) -> int:
    reached = sum(code >= level for level in stage.thresholds[channel].tolist())
    return stage.output.format.min + reached * stage.output.format.spacing


def look_up(stage: Table, code: int) -> int:
    segment, rest = divmod(min(max(code, 0), stage.size - 1), 2**stage.shift)
    t = Fraction(rest, 2**stage.shift)
    value = sum(c * t**power for power, c in enumerate(stage.coefficients[segment].tolist()))
    return fit(value // 2**stage.guard, stage.output.format, "saturate")


def softmax(stage: Softmax, row: list[int]) -> list[int]:
    top, weights = max(row), []
    for code in row:
        exponent = rescale(
            min(top - code, stage.furthest) * stage.multiplier, stage.shift, "half_up"
        )
        whole, part = divmod(exponent, stage.table.size)
        weights.append(look_up(stage.table, part) << stage.guard >> whole)
    total = sum(weights)
    shares = [min(divide(w << stage.bits, total, "half_up"), 2**stage.bits - 1) for w in weights]
    return shares + [row.index(top)] * stage.with_class


def windows(patches: Patches, row: list[int]) -> Iterator[list[list[int] | None]]:
    """At each position, the pixels under the window: the codes of their channels, or None."""
    (height, width), channels = patches.size, patches.channels

    def pixel(y: int, x: int) -> list[int] | None:
        if not (0 <= y < height and 0 <= x < width):
            return None
        at = y * width + x
        if patches.channels_first:
            return row[at :: height * width]
        return row[at * channels : (at + 1) * channels]

    for down, across in itertools.product(*map(range, patches.output)):
        top = down * patches.stride[0] - patches.padding[0]
        left = across * patches.stride[1] - patches.padding[1]
        yield [
            pixel(top + y * patches.dilation[0], left + x * patches.dilation[1])
            for y, x in itertools.product(*map(range, patches.kernel))
        ]


def convolve(stage: MacStage, row: list[int]) -> list[int]:
    assert stage.patches is not None
    assert stage.fill is not None
    fill, sums = stage.fill.tolist(), []
    filters = list(zip(stage.weights.T.tolist(), stage.bias.tolist(), strict=True))
    channels, each = len(fill) // stage.groups, len(filters) // stage.groups
    for window in windows(stage.patches, row):
        for group in range(stage.groups):
            own = slice(group * channels, (group + 1) * channels)
            x = [code for pixel in window for code in (pixel or fill)[own]]
            sums += [dot(x, w, stage.mac, b) for w, b in filters[group * each : (group + 1) * each]]
    return sums


def pool(stage: Pool, row: list[int]) -> list[int]:
    return [
        max(codes) if stage.reduce == "max" else sum(codes)
        for window in windows(stage.patches, row)
        for codes in zip(*filter(None, window), strict=True)
    ]


def apply(stage: Stage, codes: Codes) -> Codes:
    """One stage's output codes for `codes[rows][elements]`."""
    if isinstance(stage, MacStage) and stage.patches is None:
        return matmul(codes, stage.weights, stage.mac, stage.bias)
    elements, _ = shape_after(stage, codes.shape[1], 1)
    outputs = np.empty((len(codes), elements), dtype=np.int64)
    for number, row in enumerate(codes):
        outputs[number] = _apply_row(stage, row.tolist())
    return outputs


def _apply_row(stage: Stage, row: list[int]) -> list[int]:
    match stage:
        case MacStage():
            return convolve(stage, row)
        case Pool():
            return pool(stage, row)
        case Requantize():
            return [requantize(stage, at % stage.inputs, code) for at, code in enumerate(row)]
        case Thresholds():
            return [threshold(stage, at % stage.inputs, code) for at, code in enumerate(row)]
        case Table():
            return [look_up(stage, code) for code in row]
        case Transpose():
            return [
                code for first in range(stage.channels) for code in row[first :: stage.channels]
            ]
        case Argmax():
            return [row.index(max(row))]
        case Softmax():
            return softmax(stage, row)


def run(network: IntegerNetwork, codes: ArrayLike) -> Codes:
    """The network's output codes for rows of input codes."""
    rows = as_rows(network.input.format.check(codes, "x"), network.inputs)
    for stage in network.stages:
        rows = apply(stage, rows)
    return rows


def encode(encoding: Encoding, values: ArrayLike) -> Codes:
    """The codes for rows of real values."""
    rows = as_rows(finite(values, "x"), encoding.channels)
    format, steps, zeros = encoding.format, encoding.step.tolist(), encoding.zero_point.tolist()
    codes = np.empty(rows.shape, dtype=format.dtype)
    for (row, channel), value in np.ndenumerate(rows):
        scaled = float(value) / steps[channel]
        if format.bipolar:
            codes[row, channel] = 1 if value >= 0 else -1
        elif math.isinf(scaled):
            codes[row, channel] = format.max if scaled > 0 else format.min
        else:
            codes[row, channel] = fit(round(scaled) + zeros[channel], format, "saturate")
    return codes
