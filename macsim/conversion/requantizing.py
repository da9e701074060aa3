"""The stage that brings a layer's accumulators to the codes of its output."""

import numpy as np

from macsim.conversion.bounds import Range
from macsim.conversion.weights import MULTIPLIER_BITS, reach
from macsim.fixed import Encoding, Format
from macsim.fixed.arrays import Values
from macsim.network import MacStage, Requantize
from macsim.network.stages import MAX_SHIFT


def rescale(stage: MacStage, wanted: Range, relu: bool, bits: int) -> Requantize:
    """Into unsigned codes that cover `wanted`.

    The multiplier is chosen first, as a small integer, and the output's scale follows from it.
    So it is exact, and costs only a few percent of the range.
    """
    format = Format(bits, signed=False)
    low, span = _window(stage, wanted, relu)
    ratio = format.max / span
    shift = np.clip(MULTIPLIER_BITS - np.frexp(ratio)[1], 0, MAX_SHIFT)
    multiplier = np.clip(np.floor(np.ldexp(ratio, shift)), 1, 2**MULTIPLIER_BITS - 1)
    return _stage(stage, multiplier, shift, low, format)


def unscaled(stage: MacStage, wanted: Range, relu: bool, bits: int) -> Requantize | None:
    """The accumulators as they are, if `bits` hold all that are wanted."""
    format = Format(bits, signed=False)
    low, span = _window(stage, wanted, relu)
    if (span > format.max).any():
        return None
    # Spare codes go to both sides, but none to what a ReLU never gives.
    low = low - (format.max - span) // 2
    return _stage(stage, np.ones(1), np.zeros(1), np.maximum(low, 0) if relu else low, format)


def full_width_relu(stage: MacStage) -> Requantize:
    """A last layer's ReLU, which loses nothing."""
    format = Format.covering(0, max(int(reach(stage).max()), 0), stage.mac.frac)
    return Requantize(1, 0, Encoding(format, stage.scale))


def _window(stage: MacStage, wanted: Range, relu: bool) -> tuple[Values, Values]:
    """The lowest accumulator that needs a code of its own, and how far above it the highest is."""
    least, most = np.maximum(reach(stage), 0) if relu else reach(stage)
    low, high = (np.clip(np.rint(end / stage.output.step), least, most) for end in wanted)
    if relu:
        low = np.where(
            2 * low < high, 0, low
        )  # A zero point costs an adder, so it must gain a bit.
    return low, np.maximum(high - low, 1)


def _stage(
    stage: MacStage, multiplier: Values, shift: Values, low: Values, format: Format
) -> Requantize:
    """The code 0 stands for `low`. For a ReLU that is never negative, so the clamp is the ReLU."""
    ratio = multiplier / 2.0**shift
    output = Encoding(format, stage.output.step / ratio, -np.rint(low * ratio).astype(np.int64))
    return Requantize(multiplier.astype(np.int64), shift.astype(np.int64), output)
