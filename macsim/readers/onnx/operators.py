"""Operators that ONNX's reference evaluator lacks, in some opsets or in all, or gets wrong.

They follow the specifications, and share no arithmetic with the reader that they check.
"""

import itertools
import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.reference.op_run import OpRun

from macsim.fixed import Format
from macsim.fixed.arrays import Values
from macsim.readers.onnx.quantizing import QONNX


class BatchNormalization(OpRun):
    """Before opset 14, the evaluator's own mixes in the statistics of the batch."""

    def _run(self, x: Values, *parameters: Values, **attributes: Any) -> tuple[Values]:
        scale, bias, mean, variance = parameters
        channels_last = np.moveaxis(x, 1, -1)
        normal = (channels_last - mean) / np.sqrt(variance + attributes["epsilon"])
        return (np.moveaxis(normal * scale + bias, -1, 1),)


def _along(parameter: NDArray[Any], x: NDArray[Any], axis: int) -> NDArray[Any]:
    if parameter.size == 1:
        return parameter.reshape(())
    return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


class QuantizeLinear(OpRun):
    def _run(self, x: Values, scale: Values, zero: Any = None, **attributes: Any) -> tuple[Any]:
        if zero is None:
            kind = attributes.get("output_dtype") or onnx.TensorProto.UINT8
            zero = np.zeros((), onnx.helper.tensor_dtype_to_np_dtype(kind))
        axis, format = attributes["axis"], Format.parse(zero.dtype.name)
        codes = np.rint(x / _along(scale, x, axis)) + _along(zero, x, axis).astype(np.int64)
        return (np.asarray(codes.clip(format.min, format.max), np.int64).astype(zero.dtype),)


class DequantizeLinear(OpRun):
    def _run(self, x: Any, scale: Values, zero: Any = None, **attributes: Any) -> tuple[Values]:
        axis, codes = attributes["axis"], x.astype(np.int64)
        if zero is not None:
            codes = codes - _along(zero, x, axis).astype(np.int64)
        return (np.asarray(codes * _along(scale, x, axis), scale.dtype),)


class BipolarQuant(OpRun):
    op_domain = QONNX

    def _run(self, x: Values, scale: Values) -> tuple[Values]:
        return (np.where(x >= 0, scale, -scale),)


class Quant(OpRun):
    op_domain = QONNX

    def _run(self, x: Values, *parameters: Values, **attributes: Any) -> tuple[Values]:
        scale, zero, width = parameters
        y = x / scale + zero
        if attributes.get("signed", 1) and width.flat[0] == 1:
            return (np.where(y >= 0, scale, -scale),)
        codes = _rounded(
            np.clip(y, *_ends(width, attributes)), attributes.get("rounding_mode", "ROUND")
        )
        return (np.asarray((codes - zero) * scale),)


class Trunc(OpRun):
    """Without a zero point."""

    op_domain = QONNX

    def _run(self, x: Values, *parameters: Values, **attributes: Any) -> tuple[Values]:
        scale, _, given, *steps, width = parameters
        y, mode = np.rint(x / scale), attributes.get("rounding_mode", "FLOOR")
        if not steps:
            return (_rounded(y / 2 ** (given - width), mode) * scale,)
        y = np.clip(y / 2 ** np.rint(np.log2(steps[0] / scale)), *_ends(width, attributes))
        return (_rounded(y, mode) * steps[0],)


def _ends(width: Values, attributes: Any) -> tuple[int, int]:
    levels, narrow = 2 ** int(width.flat[0]), attributes.get("narrow", 0)
    signed = attributes.get("signed", 1)
    return (narrow - levels // 2, levels // 2 - 1) if signed else (0, levels - 1 - narrow)


def _rounded(y: Values, mode: str) -> Values:
    whole = np.trunc(y)
    rest = abs(y - whole)
    outward = {
        "UP": rest > 0,
        "DOWN": rest < 0,
        "CEIL": y > whole,
        "FLOOR": y < whole,
        "HALF_UP": rest >= 0.5,
        "HALF_DOWN": rest > 0.5,
    }.get(mode.upper())
    return np.asarray(np.rint(y) if outward is None else whole + np.sign(y) * outward)


def _taps(x: Values, kernel: Any, given: Any, pad: float, beyond: float) -> Iterator[Values]:
    """For each tap of a window, what lies under it at every position: `[row][channel][...]`.

    The padding holds `pad`, and what `ceil_mode` reaches past the padding holds `beyond`.
    """
    rank, mode = len(kernel), given.get("auto_pad") or "NOTSET"
    strides, gaps = (given.get(name) or [1] * rank for name in ("strides", "dilations"))
    pads = given.get("pads") or [0] * 2 * rank
    inner, outer, cuts = [(0, 0)] * 2, [(0, 0)] * 2, []
    for axis, (size, k, stride, gap) in enumerate(
        zip(x.shape[2:], kernel, strides, gaps, strict=True)
    ):
        reach, before, after = gap * (k - 1) + 1, pads[axis], pads[axis + rank]
        if mode.startswith("SAME"):
            total = max((math.ceil(size / stride) - 1) * stride + reach - size, 0)
            before = (total + (mode == "SAME_LOWER")) // 2
            after = total - before
        count = (size + before + after - reach) // stride + 1
        short = (count - 1) * stride + reach < size + before + after
        count += bool(given.get("ceil_mode") and short and count * stride < size + before)
        inner.append((before, after))
        outer.append((0, stride))
        cuts.append([slice(t * gap, t * gap + (count - 1) * stride + 1, stride) for t in range(k)])
    padded = np.pad(np.pad(x, inner, constant_values=pad), outer, constant_values=beyond)
    return (padded[cut] for cut in itertools.product([slice(None)], [slice(None)], *cuts))


class Conv(OpRun):
    """The evaluator's own convolution and pools loop in Python, and its pools misplace windows."""

    def _run(self, x: Values, w: Values, bias: Any = None, **attributes: Any) -> tuple[Values]:
        groups, total = attributes.get("group") or 1, np.zeros(())
        filters = w.reshape(groups, len(w) // groups, w.shape[1], -1)
        for number, tap in enumerate(_taps(x, w.shape[2:], attributes, 0.0, 0.0)):
            weights = np.ascontiguousarray(filters[..., number])
            products = weights @ tap.reshape(len(x), groups, w.shape[1], -1)
            total = total + products.reshape(len(x), len(w), *tap.shape[2:])
        return (total if bias is None else total + _along(bias, total, 1),)


class MaxPool(OpRun):
    def _run(self, x: Values, **attributes: Any) -> tuple[Values]:
        taps = _taps(x * 1.0, attributes["kernel_shape"], attributes, -np.inf, -np.inf)
        return (reduce(np.maximum, taps).astype(x.dtype),)


class AveragePool(OpRun):
    def _run(self, x: Values, **attributes: Any) -> tuple[Values]:
        kernel, counted = attributes["kernel_shape"], attributes.get("count_include_pad") or 0
        total = reduce(np.add, _taps(x, kernel, attributes, 0.0, 0.0))
        return (total / sum(_taps(np.ones_like(x), kernel, attributes, counted, 0.0)),)


class GlobalMaxPool(OpRun):
    def _run(self, x: Values) -> tuple[Values]:
        return (x.max(axis=tuple(range(2, x.ndim)), keepdims=True),)


OPERATORS: list[Any] = [BatchNormalization, QuantizeLinear, DequantizeLinear, BipolarQuant, Quant]
OPERATORS += [Trunc, Conv, MaxPool, AveragePool, GlobalMaxPool]
