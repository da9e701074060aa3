"""The stages from one quantizer's codes to the next one's, or to the model's real outputs."""

from dataclasses import replace
from typing import get_args

import numpy as np

from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format, Rounding
from macsim.fixed.formats import BIPOLAR
from macsim.network import MacStage, Requantize, Stage, Thresholds
from macsim.network.activations import STEPS
from macsim.readers.onnx.quantized import rescaling
from macsim.readers.onnx.quantized.sums import Sums
from macsim.readers.onnx.quantizer import Quantizer

# Up to this many codes, comparing costs less than multiplying.
_FEW_LEVELS = 4
# Up to this many, thresholds stand in wherever a multiplier would not be exact.
_SOME_LEVELS = 256
_MOST_LEVELS = 4096


def to_codes(sums: Sums, quantizer: Quantizer) -> tuple[Stage, ...]:
    if shared := quantizer.by_channel(len(sums.unit)):
        quantizer = shared
    else:
        sums = sums.repeated(len(quantizer.scale))
    format, output = quantizer.format, quantizer.encoding
    unclamped = (quantizer.low, quantizer.high) == (format.min, format.max)
    count = max(output.channels, sums.given.channels)
    if output.repeated(count) == sums.given.repeated(count) and sums.decodes and unclamped:
        return ()
    rounding = _rounding_outside(quantizer)
    if rounding and format.levels > _FEW_LEVELS and rescaling.is_straight(sums):
        odd = quantizer.inside and rounding == "half_even" and (quantizer.zero_point % 2).any()
        exact = rescaling.has_whole_bias(sums) and not (
            odd or rescaling.splits_ties(sums, output, rounding)
        )
        if exact or format.levels > _SOME_LEVELS:
            return rescaling.rescaled(sums, output, rounding, quantizer.low, quantizer.high)
    if format.levels > _MOST_LEVELS:
        raise MacsimError(
            f"its activation or rounding would take {format.levels - 1} thresholds a neuron; "
            "quantize this tensor to at most 12 bits"
        )
    return _compared(sums, quantizer)


def to_values(sums: Sums, scores: bool) -> tuple[Stage, ...]:
    """Unquantized outputs, on one scale. A head's `scores` also get no zero point."""
    given, channels = sums.given, len(sums.unit)
    if sums.decodes and not (scores and (given.zero_point.any() or not given.uniform)):
        return ()
    last = sums.after[-1].function if sums.after else sums.function
    if last.name in STEPS:
        format = BIPOLAR if last.name == "sign" else Format(1, signed=False)
        scale, zero = np.ones(channels), np.zeros(channels, np.int64)
        return _compared(sums, Quantizer(format, scale, zero, format.min, format.max))
    if not rescaling.is_straight(sums):
        raise MacsimError(
            "the values after the last activation are not quantized; end with a quantizer"
        )
    stages, format, unit = rescaling.centred(sums)
    step = abs(unit).max()
    uniform = np.allclose(abs(unit), step, rtol=1e-12, atol=0)
    match stages:
        case [MacStage() as dense] if uniform and unit.min() > 0 and sums.function.name == "none":
            return (replace(dense, scale=np.full(channels, step)),)
    exact = uniform and sums.function.parameter is None
    extra = rescaling.FRACTION if not exact and rescaling.has_whole_bias(sums) else 0
    flips = bool((unit < 0).any())
    wide = Format(format.bits + extra + (flips or not format.signed))
    output = Encoding(wide, step / 2**extra, channels=channels)
    return rescaling.rescaled(sums, output, "half_even", wide.min, wide.max)


def _rounding_outside(quantizer: Quantizer) -> Rounding | None:
    """Its rounding, if adding the zero point afterwards changes at most a tie to even."""
    moved = quantizer.inside and quantizer.zero_point.any()
    modes: tuple[Rounding, ...] = ("half_even", "floor", "ceil") if moved else get_args(Rounding)
    return next((mode for mode in modes if mode == quantizer.rounding), None)


def _compared(sums: Sums, quantizer: Quantizer) -> tuple[Stage, ...]:
    """Thresholds, each found by bisection as the least sum that gives its code."""
    stages, format = sums.start()
    lowest, highest = quantizer(sums(np.array([[format.min], [format.max]])))
    signs = np.where(highest < lowest, -1, 1)
    least, most = format.min, format.max
    if (signs < 0).any():
        least, most = min(least, -most), max(most, -least)
        mirrored = Encoding(Format.covering(least, most), abs(sums.unit))
        stages.append(Requantize(signs, 0, mirrored))
    output, code_of = quantizer.format, quantizer.exactly if sums.averaged else quantizer
    codes = output.min + output.spacing * np.arange(1, output.levels)[:, None]
    low, high = (np.full((len(codes), len(signs)), end) for end in (least, most + 1))
    while (low < high).any():
        middle = (low + high) // 2
        n = (middle * signs).clip(format.min, format.max)
        reached = (code_of(sums(n)) >= codes) | (low == high)
        low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
    return (*stages, Thresholds(low.T, quantizer.encoding))
