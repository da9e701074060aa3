"""The golden model: slow, obvious arithmetic on Python integers, which the other engines match."""

import math
import operator
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from macsim.errors import MacsimError
from macsim.fixed import Encoding, Mac
from macsim.fixed.arrays import Codes, finite
from macsim.fixed.cast import divide, fit, rescale
from macsim.network.integer import IntegerNetwork, Stage
from macsim.network.interface import as_rows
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


def apply(stage: Stage, codes: Codes) -> Codes:
    """One stage's output codes for `codes[rows][channels]`."""
    if isinstance(stage, MacStage):
        return matmul(codes, stage.weights, stage.mac, stage.bias)
    outputs = np.empty((len(codes), stage.output.channels), dtype=np.int64)
    if isinstance(stage, Argmax | Softmax):
        for number, row in enumerate(codes.tolist()):
            outputs[number] = (
                row.index(max(row)) if isinstance(stage, Argmax) else softmax(stage, row)
            )
        return outputs
    for (number, channel), code in np.ndenumerate(codes):
        match stage:
            case Requantize():
                outputs[number, channel] = requantize(stage, channel, int(code))
            case Thresholds():
                outputs[number, channel] = threshold(stage, channel, int(code))
            case Table():
                outputs[number, channel] = look_up(stage, int(code))
    return outputs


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
