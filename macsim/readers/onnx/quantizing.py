"""The operators that quantize and dequantize. A quantizer ends one chain and starts the next."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.fixed import Format
from macsim.fixed.formats import BIPOLAR
from macsim.readers.onnx import layers
from macsim.readers.onnx.chain import Chain, Operand, Quantized
from macsim.readers.onnx.node import Handler, Node
from macsim.readers.onnx.quantizer import ROUNDINGS, Quantizer

QONNX = "qonnx.custom_op.general"
_OLDER = ("onnx.brevitas", "finn.custom_op.general")
_MODES = {
    "ROUND": "half_even",
    "HALF_EVEN": "half_even",
    "FLOOR": "floor",
    "CEIL": "ceil",
    "DOWN": "toward_zero",
    "UP": "away",
    "HALF_UP": "half_away",
    "HALF_DOWN": "half_toward_zero",
}


def standardize(node: onnx.NodeProto) -> None:
    """Give a quantizer that goes by several names its usual one."""
    if node.domain in _OLDER:
        node.domain = QONNX
    if node.domain == QONNX and node.op_type == "IntQuant":
        node.op_type = "Quant"
    if node.domain == "com.microsoft" and node.op_type in HANDLERS:
        node.domain = ""


def _input(node: Node) -> Chain | NDArray[Any]:
    return node.constant(0) if isinstance(node.operand(0), np.ndarray) else node.scores()


def _scale(node: Node) -> NDArray[Any]:
    if (node.reals(1) <= 0).any():
        raise MacsimError("a scale is not positive; quantize the model again")
    return node.constant(1)


def _linear_parameters(node: Node) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The scale and zero point of a QuantizeLinear or DequantizeLinear, ready to broadcast."""
    node.require("block_size", 0, "quantize per tensor or per channel")
    scale, axis, rank = _scale(node), node.attribute("axis", 1), len(_input(node).shape)
    zero = np.zeros(scale.shape, np.int64)
    if node.has(2):
        _integer_format(node.constant(2).dtype)
        zero = node.constant(2).astype(np.int64)
    shape = [1] * rank
    if scale.size > 1:
        shape[axis] = -1
    return scale.reshape(shape), zero.reshape(shape)


def _integer_format(dtype: np.dtype[Any]) -> Format:
    if not dtype.name.startswith(("int", "uint")):
        raise MacsimError(f"its codes are {dtype}; quantize the model to integers")
    return Format.parse(dtype.name)


def _quantized(
    node: Node, chain: Chain | NDArray[Any], quantizer: Quantizer, gives_codes: bool
) -> Chain | NDArray[Any]:
    """The codes of `chain`, the node's first input."""
    if isinstance(chain, np.ndarray):
        node.reals(0)
        return quantizer(chain)
    if chain.normalized:
        raise MacsimError("it follows a Normalizer; end the model before it")
    gain, offset = np.ones(chain.width), np.zeros(chain.width)
    plain = Chain("", chain.shape, gain, offset, order=chain.order, map=chain.map)
    borders = np.unique(quantizer(np.array(chain.border))).tolist() if chain.padded else []
    border = float(borders[0]) if len(borders) == 1 and np.isfinite(chain.border) else np.nan
    spread = layers.affine(plain, quantizer.scale.astype(np.float64), quantizer.zero_point * 1.0)
    quantizer = replace(quantizer, scale=spread.gain, zero_point=spread.offset.astype(np.int64))
    source = Quantized(chain, quantizer, str(node), node.proto.output[0], gives_codes)
    return replace(plain, shape=spread.shape, source=source, border=border)


def _dequantized(codes: Chain | NDArray[Any], scale: NDArray[Any], zero: NDArray[Any]) -> Operand:
    step = scale.astype(np.float64)
    if isinstance(codes, np.ndarray):
        return np.asarray((codes.astype(np.int64) - zero) * step)
    return layers.affine(codes, step, -zero * step)


def quantize_linear(node: Node) -> Operand:
    node.attribute("saturate")  # It concerns only the 8-bit floats, which are refused.
    node.require("precision", 0, "export without it")
    kind = node.attribute("output_dtype") or onnx.TensorProto.UINT8
    dtype = node.constant(2).dtype if node.has(2) else onnx.helper.tensor_dtype_to_np_dtype(kind)
    format = _integer_format(dtype)
    quantizer = Quantizer(format, *_linear_parameters(node), format.min, format.max)
    codes = _quantized(node, _input(node), quantizer, gives_codes=True)
    return codes.astype(dtype) if isinstance(codes, np.ndarray) else codes


def dequantize_linear(node: Node) -> Operand:
    node.attribute("output_dtype")  # Values are exact here, in whatever type.
    if isinstance(codes := _input(node), np.ndarray):
        _integer_format(codes.dtype)
    elif codes.source is None:
        raise MacsimError(
            "it takes codes from the model's input; "
            "export the model with a floating-point input and a QuantizeLinear"
        )
    return _dequantized(codes, *_linear_parameters(node))


def _round_trip(node: Node, format: Format, zero: NDArray[np.int64], rounding: str) -> Operand:
    scale = _scale(node)
    quantizer = Quantizer(format, scale, zero, format.min, format.max, rounding, inside=True)
    return _dequantized(_quantized(node, _input(node), quantizer, gives_codes=False), scale, zero)


def _width(node: Node, index: int) -> int:
    widths = np.unique(node.constant(index))
    if len(widths) != 1 or widths[0] not in range(1, 33):
        raise MacsimError(f"its bit width is {widths.tolist()}; use one whole number from 1 to 32")
    return int(widths[0])


def _rounding(node: Node, default: str) -> str:
    if (mode := node.attribute("rounding_mode", default).upper()) not in _MODES:
        raise MacsimError(f"rounding_mode={mode} is not supported; use one of {', '.join(_MODES)}")
    return _MODES[mode]


def quant(node: Node) -> Operand:
    """QONNX's Quant. With one signed bit it is bipolar."""
    zero = node.constant(2)
    if not (abs(zero) <= 2**32).all() or (zero % 1).any():
        raise MacsimError("a zero point is not a whole number; quantize with integer zero points")
    bits, signed, narrow = _width(node, 3), node.attribute("signed", 1), node.attribute("narrow", 0)
    bipolar = bits == 1 and signed
    if bipolar and zero.any():
        raise MacsimError("it is bipolar but has a zero point; quantize it symmetrically")
    format = BIPOLAR if bipolar else Format(bits, signed=bool(signed), narrow=bool(narrow))
    return _round_trip(node, format, zero.astype(np.int64), _rounding(node, "ROUND"))


def trunc(node: Node) -> Operand:
    """QONNX's Trunc, which drops the low bits of an average pool's sum.

    With six inputs it has a scale and a range of its own. With five it keeps its input's scale.
    """
    chain, scale, rounding = node.chain(), _scale(node).astype(np.float64), _rounding(node, "FLOOR")
    whole = layers.affine(chain, 1 / scale, 0.0).gain
    exact = (abs(whole - np.rint(whole)) < 1e-5).all() and whole.min() > 0.5
    if (
        not chain.source
        or chain.layers
        or chain.offset.any()
        or node.constant(2).any()
        or not exact
    ):
        raise MacsimError(
            "it is supported only on codes or their sums, with no zero point; "
            "put a quantizer before the average pool, or use Quant in its place"
        )
    if node.has(5):
        signed, narrow = bool(node.attribute("signed", 1)), bool(node.attribute("narrow", 0))
        step, format = node.reals(4), Format(_width(node, 5), signed=signed, narrow=narrow)
        dropped = np.exp2(np.rint(np.log2(step / scale)))
    else:
        step, dropped = scale, np.exp2([_width(node, 3) - _width(node, 4)])
        taps = math.prod(windows.taps for kind, windows in chain.pools if kind == "sum")
        given, most = chain.source.quantizer, taps * np.rint(whole.max()) / dropped
        ends = ROUNDINGS[rounding](most * np.array([min(given.low, 0), max(given.high, 0)]))
        format = Format.covering(int(ends[0]), int(ends[1]))
    units = layers.affine(replace(chain, gain=np.rint(whole)), step / dropped, 0.0)
    zero = np.zeros((), np.int64)
    quantizer = Quantizer(format, step, zero, format.min, format.max, rounding)
    return _dequantized(_quantized(node, units, quantizer, gives_codes=False), step, zero)


def _clamping(handler: Handler) -> Handler:
    """A clamp straight after a quantizer, with its ends on codes, narrows that quantizer."""

    def handle(node: Node) -> Operand | tuple[Operand, ...]:
        chain = node.scores()
        source = chain.source
        later = chain.layers or chain.head or chain.averaged
        if source is None or later or source.quantizer.format.bipolar:
            return handler(node)
        unread, quantizer = dict(node.unread), source.quantizer
        limits = layers.limits(node) if node.operator == "Clip" else (0.0, np.inf)
        ends = (np.array(limits)[:, None] - chain.offset) / chain.gain
        ends = ends.clip(quantizer.low, quantizer.high)
        if (chain.gain > 0).all() and (abs(ends - ends[:, :1].round()) < 1e-6).all():
            narrowed = quantizer.within(round(ends[0, 0]), round(ends[1, 0]))
            return replace(chain, source=replace(source, quantizer=narrowed))
        node.unread = unread
        return handler(node)

    return handle


HANDLERS: dict[str, Handler] = {
    "QuantizeLinear": quantize_linear,
    "DequantizeLinear": dequantize_linear,
    f"{QONNX}.Quant": quant,
    f"{QONNX}.Trunc": trunc,
    f"{QONNX}.BipolarQuant": lambda node: _round_trip(
        node, BIPOLAR, np.zeros((), np.int64), "half_even"
    ),
}
CLAMPS = {name: _clamping(layers.HANDLERS[name]) for name in ("Clip", "Relu")}
