"""The range that a tensor's codes should cover, so that rows not calibrated on fit as well."""

import numpy as np
from numpy.typing import NDArray

from macsim.conversion.bounds import Range
from macsim.conversion.calibration import Calibration
from macsim.fixed.arrays import Values
from macsim.network import Dense

_SIGMAS = 8  # A range, in standard deviations.
_OFFSET = 16


def cover(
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
    # Fewer rows show less of the true range, and fewer bits leave less to spare for it.
    spare = float(np.clip((bits - 3) / 5, 0, 1))
    margin = spare * 2 / np.sqrt(len(calibration.rows)) * (high - low)
    low, high = np.maximum(low - margin, floor), np.maximum(high + margin, floor)
    extra = _affordable(low, high, reader)
    if calibration.scant or not extra.any():
        extra = np.maximum(extra, _guessed((low + high) / 2, reader))
    span = np.maximum(high - low, extra * max(spare, 0.25))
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
    return np.where(size < _OFFSET * share, np.maximum(share, 3 * size), share)
