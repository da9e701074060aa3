"""Operators that ONNX's reference evaluator lacks, in some opsets or in all, or gets wrong.

They follow the specifications, and share no arithmetic with the reader that they check.
"""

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
        signed, narrow = attributes.get("signed", 1), attributes.get("narrow", 0)
        levels, y = 2 ** int(width.flat[0]), x / scale + zero
        if signed and levels == 2:
            return (np.where(y >= 0, scale, -scale),)
        ends = (narrow - levels // 2, levels // 2 - 1) if signed else (0, levels - 1 - narrow)
        y = np.clip(y, *ends)
        whole = np.trunc(y)
        rest = abs(y - whole)
        outward = {
            "UP": rest > 0,
            "DOWN": rest < 0,
            "CEIL": y > whole,
            "FLOOR": y < whole,
            "HALF_UP": rest >= 0.5,
            "HALF_DOWN": rest > 0.5,
        }.get(attributes.get("rounding_mode", "ROUND").upper())
        codes = np.rint(y) if outward is None else whole + np.sign(y) * outward
        return (np.asarray((codes - zero) * scale),)


OPERATORS: list[Any] = [BatchNormalization, QuantizeLinear, DequantizeLinear, BipolarQuant, Quant]
