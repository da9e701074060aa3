"""The kernels' interface on plain NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from macsim.fixed import Encoding, Format, Mac, Overflow, Rounding
from macsim.fixed.arrays import Codes, Values, finite
from macsim.fixed.modes import rounding_offsets
from macsim.network import IntegerNetwork, MacStage, Requantize, Stage
from macsim.network.interface import as_rows


def _rescale(n: Any, shift: int, rounding: Rounding) -> Any:
    if shift <= 0:
        return n << -shift
    positive, negative, odd = rounding_offsets(rounding, shift)
    return (
        n + positive + (n < 0).astype(n.dtype) * (negative - positive) + (odd & n >> shift)
    ) >> shift


def _fit(n: Any, format: Format, overflow: Overflow) -> Any:
    low, high = format.limits(overflow)
    return low + (n - low) % (high - low + 1) if overflow == "wrap" else np.clip(n, low, high)


def quantize(
    values: ArrayLike,
    format: Format | str,
    rounding: Rounding = "half_even",
    overflow: Overflow = "saturate",
) -> Codes:
    format, array = Format.parse(format), finite(values, "values")
    if format.bipolar:
        return np.where(array >= 0, 1, -1).astype(np.int8)
    n = np.array(
        [a * 2**1100 // b for a, b in (v.as_integer_ratio() for v in array.ravel().tolist())],
        dtype=object,
    )
    codes: Codes = _fit(_rescale(n, 1100 - format.frac, rounding), format, overflow)
    return codes.astype(format.dtype).reshape(array.shape)


def prepare(
    weights: ArrayLike, mac: Mac, bias: ArrayLike | None = None
) -> Callable[[ArrayLike], Codes]:
    w = mac.w.check(weights, "weights")
    matrix = w.reshape(len(w), -1)
    start = mac.check_bias(bias, matrix.shape[1])
    acc = mac.accumulator(matrix, start)
    dtype = np.int32 if acc.bits <= 31 + acc.signed else np.int64

    def run(x: ArrayLike) -> Codes:
        rows = mac.x.check(x, "x").astype(np.int64)
        if mac.acc is None:
            total = rows @ matrix.astype(np.int64) + start
        else:
            total = start.astype(object)
            for k, row in enumerate(matrix.astype(object)):
                product = _rescale(rows[..., k, None].astype(object) * row, mac.shift, mac.rounding)
                total = _fit(total + product, acc, mac.overflow)
        return np.asarray(total if w.ndim == 2 else total[..., 0]).astype(dtype)

    return run


def matmul(x: ArrayLike, weights: ArrayLike, mac: Mac, bias: ArrayLike | None = None) -> Codes:
    return prepare(weights, mac, bias)(x)


dot = matmul


def encode(encoding: Encoding, values: ArrayLike) -> Codes:
    rows, format = as_rows(finite(values, "x"), encoding.channels), encoding.format
    if format.bipolar:
        return quantize(rows, format)
    codes = np.rint(rows / encoding.step) + encoding.zero_point
    return np.asarray(np.clip(codes, format.min, format.max).astype(format.dtype))


def apply(stage: Stage, codes: Codes) -> Codes:
    if isinstance(stage, MacStage):
        return matmul(codes, stage.weights, stage.mac, stage.bias)
    x, format = codes.astype(np.int64), stage.output.format
    if isinstance(stage, Requantize):
        n = x * np.where(x < 0, stage.negative_multiplier, stage.multiplier)
        for channel, shift in enumerate(stage.shift.tolist()):
            n[:, channel] = _rescale(n[:, channel], shift, stage.rounding)
        return np.asarray(np.clip(n + stage.output.zero_point, stage.low, stage.high))
    return np.asarray(format.min + (x[..., None] >= stage.thresholds).sum(-1) * format.spacing)


class CompiledNetwork:
    def __init__(self, network: IntegerNetwork) -> None:
        self.network = network

    def run_codes(self, codes: ArrayLike) -> Codes:
        rows = as_rows(self.network.input.format.check(codes, "x"), self.network.inputs)
        for stage in self.network.stages:
            rows = apply(stage, rows)
        return rows

    def run(self, values: ArrayLike) -> Values:
        return self.network.output.decode(self.run_codes(encode(self.network.input, values)))
