"""A path of 8-bit operators as an integer network with the arithmetic of LiteRT's kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format, Mac
from macsim.fixed.arrays import Values
from macsim.network import IntegerNetwork, MacStage, Requantize, Stage, Table
from macsim.network.stages import MAX_SHIFT
from macsim.readers.tflite.graph import Tensor, damaged
from macsim.readers.tflite.path import CONVERSIONS, Step, check_operators, check_shapes, split_head

_FORMATS = {"INT8": Format(8), "UINT8": Format(8, signed=False)}
_LIMITS = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0, np.inf),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
}
#: These keep float32, in which LiteRT fills its tables.
_CURVES: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "TANH": np.tanh,
}
_REMEDY = "convert the model with full int8 quantization, or with none"


def integer_network(steps: list[Step]) -> IntegerNetwork:
    known = ("FULLY_CONNECTED", *_CURVES, *CONVERSIONS)
    check_operators(steps, known, "; a float file may also normalize and have other activations")
    check_shapes(steps)
    steps, head = split_head(steps)
    if steps[0].name == "QUANTIZE" and steps[0].x.type == "FLOAT32":
        steps = steps[1:]
    if steps[-1].name == "DEQUANTIZE":
        steps = steps[:-1]

    with steps[0].operator.blamed():
        input = given = _encoding(steps[0].x, steps[0].width)
    stages: list[Stage] = []
    for step in steps:
        with step.operator.blamed():
            stages += _stages(step, given, not stages, scores=bool(head) and step is steps[-1])
        given = stages[-1].output if stages else input
    if head:
        return IntegerNetwork(input, stages, range(max(given.channels, 2)), head=head)
    return IntegerNetwork(input, stages)


def _encoding(tensor: Tensor, width: int) -> Encoding:
    if tensor.type not in _FORMATS:
        raise MacsimError(f"{tensor.name!r} is {tensor.type}, not INT8 or UINT8; {_REMEDY}")
    format, (scale, zero_point) = _FORMATS[tensor.type], tensor.quantization()
    if scale.size > 1 or not format.min <= zero_point.item() <= format.max:
        raise damaged(f"{tensor.name!r} has several scales, or a zero point outside its type")
    return Encoding(format, scale, zero_point, channels=width)


def _stages(step: Step, given: Encoding, first: bool, scores: bool) -> list[Stage]:
    if step.name == "FULLY_CONNECTED":
        return _dense(step, given, scores)
    output = _encoding(step.y, step.width)
    if step.name == "QUANTIZE" and first and _levels(given) == _levels(output):
        return []  # Between uint8 and int8 only the zero point moves, and the bias takes that.
    codes = np.arange(given.format.min, given.format.max + 1) - given.zero_point[0]
    if step.name == "QUANTIZE":
        results = _rescaled(codes, given.scale[0] / output.scale[0])
    else:
        curve = _CURVES[step.name](codes.astype(np.float32) * np.float32(given.scale[0]))
        results = _nearest(curve * (1 / np.float32(output.scale[0])))
    entries = np.clip(results + output.zero_point[0], output.format.min, output.format.max)
    index = Encoding("u8", zero_point=-given.format.min, channels=step.width)
    return [Requantize(1, 0, index), Table(entries.astype(np.int64)[:, None], 0, 0, output)]


def _levels(encoding: Encoding) -> tuple[float, int]:
    """The same for two 8-bit encodings whose codes stand for the same values."""
    return float(encoding.scale[0]), int(encoding.zero_point[0]) - encoding.format.min


def _dense(step: Step, given: Encoding, scores: bool) -> list[Stage]:
    weights, bias = step.dense()
    output = _encoding(step.y, weights.shape[0])
    if weights.type not in _FORMATS or (bias and bias.type != "INT32"):
        kinds = f"its weights are {weights.type}" + (
            f" and its bias is {bias.type}" if bias else ""
        )
        raise MacsimError(f"{kinds}; {_REMEDY}")
    scales, zeros = weights.quantization()
    stored = _FORMATS[weights.type]
    if (scales.size > 1 and weights.axis) or zeros.min() < stored.min or zeros.max() > stored.max:
        raise damaged(f"the scales or zero points of {weights.name!r} do not fit its neurons")
    matrix = (weights.stored().astype(np.int64) - zeros).T
    start = (bias.stored().ravel() if bias else 0) - given.zero_point @ matrix
    mac = Mac(given.format, Format(8 if matrix.min() >= -128 and matrix.max() < 128 else 9))
    scale = given.scale[0] * scales.ravel()
    multiplier, shift = _q31(scale / output.scale[0])

    format, zero = output.format, int(output.zero_point[0])
    limits = _nearest(np.array(_LIMITS[step.fused], np.float32) / np.float32(output.scale[0]))
    low, high = np.clip(limits + zero, format.min, format.max).astype(np.int64).tolist()
    if scores:
        # The same values with no zero point, which is how a head and a class are computed.
        low, high = low - zero, high - zero
        output = Encoding(Format.covering(low, high, signed=True), output.scale)
    return [
        MacStage(matrix, start, mac, scale, f"dense{step.operator.number}"),
        Requantize(multiplier, shift, output, "half_away", low=low, high=high),
    ]


def _nearest(values: ArrayLike) -> Values:
    """C's `round`: ties go away from zero."""
    exact = np.asarray(values, np.float64)
    return np.asarray(np.copysign(np.floor(np.abs(exact) + 0.5), exact))


def _q31(ratio: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The 31-bit multiplier and the right shift that TFLite uses for a ratio of scales."""
    fraction, exponent = np.frexp(ratio)
    shift = 31 - exponent.astype(np.int64)
    if (shift < 0).any():
        raise damaged("its output's scale is over 2**31 times finer than its input's")
    multiplier = np.where(shift > MAX_SHIFT, 0, _nearest(fraction * 2.0**31))
    return multiplier.astype(np.int64), np.minimum(shift, MAX_SHIFT)


def _rescaled(codes: NDArray[np.int64], ratio: float) -> Values:
    """QUANTIZE between two integer tensors rounds twice: the product's high half, then the rest."""
    multiplier, shift = _q31(ratio)
    early = min(int(shift), 31)
    return _nearest(((codes * multiplier + (1 << early >> 1)) >> early) / 2.0 ** (shift - early))
