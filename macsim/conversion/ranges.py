"""The range that a tensor's codes should cover, so that rows not calibrated on fit as well."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from macsim.conversion.bounds import Range, feature_range
from macsim.conversion.calibration import FEW_ROWS, Calibration
from macsim.conversion.windows import by_element, influence, remaining
from macsim.fixed.arrays import Values
from macsim.network import Conv, Dense
from macsim.network.activations import RECTIFYING

_SIGMAS = 8  # A range, in standard deviations.
_OFFSET = 16  # A value this many spans from zero is taken to include an offset.


def wanted_ranges(
    layers: Sequence[Dense], calibration: Calibration, widths: Sequence[int]
) -> list[Range]:
    """The range of the input's features, then of each hidden neuron. A step's is not used."""
    low, high = calibration.inputs
    # Zero is taken as a floor only on evidence: from all the features, or from many rows of one.
    often = calibration.centres[0] * len(calibration.rows) > 8 * high
    nonnegative = ((low >= 0).all() & high.any()) | ((low == 0) & often)
    first = influence(layers[0], len(low))
    ranges = [_cover((low, high), nonnegative, first, calibration, widths[0])]

    # Features that lay idle will move the first layer's sums further than was seen.
    span = ranges[0][1] - ranges[0][0]
    idle = span * (8 * (high - low) < span) * (len(calibration.rows) >= FEW_ROWS)
    unseen = np.linalg.norm(first.weights * idle[:, None], axis=0) / 2
    unseen *= _spare(min(widths[:2]))
    sums = [
        (calibration.sums[0][0] - unseen, calibration.sums[0][1] + unseen),
        *calibration.sums[1:],
    ]
    for layer, reader, seen, bits in zip(layers, layers[1:], sums, widths[1:], strict=False):
        tied = isinstance(reader, Conv) and not isinstance(layer, Conv)
        own = feature_range(reader, *seen) if tied else seen
        rectified = remaining(layer).name in RECTIFYING
        low, high = _cover(own, rectified, influence(reader, len(own[0])), calibration, bits)
        ranges.append((by_element(reader, low), by_element(reader, high)) if tied else (low, high))
    return ranges


def _spare(bits: int) -> float:
    """How much of a margin a width can afford, from 0 to 1."""
    return float(np.clip((bits - 3) / 5, 0, 1))


def _cover(
    seen: Range,
    nonnegative: NDArray[np.bool_] | bool,
    reader: Dense,
    calibration: Calibration,
    bits: int,
) -> Range:
    """`seen`, widened and cut off at zero where `nonnegative`. `reader` is the next layer."""
    floor = np.where(nonnegative, 0, -np.inf)
    low, high = seen
    if calibration.proven:
        return np.maximum(low, floor), np.maximum(high, floor)
    # Fewer rows show less of the true range.
    margin = _spare(bits) * 2 / np.sqrt(len(calibration.rows)) * (high - low)
    low, high = np.maximum(low - margin, floor), np.maximum(high + margin, floor)
    extra = _affordable(low, high, reader)
    if len(calibration.rows) < FEW_ROWS or not extra.any():
        extra = np.maximum(extra, _guessed((low + high) / 2, reader))
    span = np.maximum(high - low, extra * max(_spare(bits), 0.25))
    low = np.maximum((low + high - span) / 2, floor)
    return low, low + span


def _affordable(low: Values, high: Values, reader: Dense) -> Values:
    """The span at which a channel's rounding disturbs `reader` as much as a typical channel's.

    A channel that was constant, dead or seldom active can be given this much at little cost.
    It is zero throughout if nothing varied.
    """
    span, weights = high - low, np.abs(reader.weights)
    peaks = (weights * span[:, None]).max(axis=0)
    if not peaks.any():
        return np.zeros_like(span)
    gain = (weights[:, peaks > 0] / peaks[peaks > 0]).max(axis=1)
    influence, most = gain * span, np.maximum(span.max(), 2 * np.maximum(-low, high))
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(np.minimum(np.median(influence[influence > 0]) / gain, most))


def _guessed(row: Values, reader: Dense) -> Values:
    """Spans from one row alone, as if the channels shared equally in sums of the size it gives."""
    size, squares = np.abs(row), reader.weights**2
    # Where the products cancel it may be by chance, so such sums count as up to 1.
    uncancelled = np.sqrt(np.mean(size**2 @ squares))
    level = max(np.sqrt(np.mean(reader.sums(row) ** 2)), min(uncancelled, 1)) or 1.0
    with np.errstate(divide="ignore", over="ignore"):
        share = _SIGMAS * level / np.sqrt(len(row) * squares.mean(axis=1))
    share = np.minimum(share, 2 * _SIGMAS * (size.max() or 1.0))
    # A value usually varies by about its own size, unless that is so large as to be an offset.
    return np.asarray(np.where(size < _OFFSET * share, np.maximum(share, 3 * size), share))
