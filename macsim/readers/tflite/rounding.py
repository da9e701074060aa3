"""How LiteRT's reference kernels scale and round integers, on numbers and as stages."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format
from macsim.fixed.arrays import Values
from macsim.network import Requantize, Stage
from macsim.network.stages import MAX_SHIFT
from macsim.readers.tflite.graph import Tensor, damaged
from macsim.readers.tflite.path import RECTIFIERS, Step

Integers = NDArray[np.int64]

FORMATS = {"INT8": Format(8), "UINT8": Format(8, signed=False)}
REMEDY = "convert the model with full int8 quantization, or with none"
_LIMITS = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0, np.inf),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
}


def encoding(tensor: Tensor, channels: int = 1) -> Encoding:
    if tensor.type not in FORMATS:
        raise MacsimError(f"{tensor.name!r} is {tensor.type}, not INT8 or UINT8; {REMEDY}")
    format, (scale, zero_point) = FORMATS[tensor.type], tensor.quantization()
    if scale.size > 1 or not format.min <= zero_point.item() <= format.max:
        raise damaged(f"{tensor.name!r} has several scales, or a zero point outside its type")
    return Encoding(format, scale, zero_point, channels=channels)


def clamped(step: Step, channels: int, scores: bool = False) -> tuple[Encoding, int, int]:
    """The step's output, and the lowest and highest code that its activation leaves."""
    output = encoding(step.y, channels)
    format, zero = output.format, int(output.zero_point[0])
    ends = _LIMITS[step.name if step.name in RECTIFIERS else step.fused]
    limits = nearest(np.array(ends, np.float32) / np.float32(output.scale[0]))
    low, high = np.clip(limits + zero, format.min, format.max).astype(np.int64).tolist()
    if scores:
        # The same values with no zero point, which is how a head and a class are computed.
        low, high = low - zero, high - zero
        output = Encoding(Format.covering(low, high, signed=True), output.scale)
    return output, low, high


def nearest(values: ArrayLike) -> Values:
    """C's `round`: ties go away from zero."""
    exact = np.asarray(values, np.float64)
    return np.asarray(np.copysign(np.floor(np.abs(exact) + 0.5), exact))


def q31(ratio: ArrayLike) -> tuple[Integers, Integers]:
    """The 31-bit multiplier and the right shift that TFLite uses for a ratio of scales."""
    fraction, exponent = np.frexp(ratio)
    multiplier = nearest(fraction * 2.0**31).astype(np.int64)
    carry = multiplier == 2**31
    shift = 31 - exponent.astype(np.int64) - carry
    if (shift < 0).any():
        raise damaged("its output's scale is over 2**31 times finer than its input's")
    return np.where(shift > MAX_SHIFT, 0, multiplier >> carry), np.minimum(shift, MAX_SHIFT)


def rescaled(codes: Integers, ratio: float) -> Integers:
    """Times `ratio`, rounded twice: to the product's high half, then by the rest of the shift."""
    multiplier, shift = q31(ratio)
    early = min(int(shift), 31)
    high_half = (codes * multiplier + (1 << early >> 1)) >> early
    return nearest(high_half / 2.0 ** (shift - early)).astype(np.int64)


def rounding_twice(
    sums: Encoding, multiplier: Integers, shift: Integers, output: Encoding, low: int, high: int
) -> list[Stage]:
    """The same as `rescaled`, then the output's zero point and the clamp, as stages."""
    early = np.minimum(shift, 31)
    late, zero = shift - early, int(output.zero_point[0])
    if not late.any():
        return [Requantize(multiplier, early, output, "half_up", low=low, high=high)]
    # What lies beyond these is clamped anyway, or is more than the sums can be.
    most = np.where(late, max(sums.format.max, -sums.format.min), 256)
    least, largest = (np.clip((end - zero) << late, -most, most) for end in (low, high))
    format = Format.covering(int(least.min()), int(largest.max()), signed=True)
    between = Encoding(format, output.scale / 2.0**late)
    return [
        Requantize(multiplier, early, between, "half_up", low=least, high=largest),
        Requantize(1, late, output, "half_away", low=low, high=high),
    ]
