"""Ranges cut short where finer steps gain more than the saturated values lose."""

from collections.abc import Callable

import numpy as np

from macsim.conversion.bounds import Range
from macsim.fixed.arrays import Values

#: From this width on there is little to gain, and rows that were not calibrated on need the room.
AMPLE_BITS = 8

_CUTS = np.linspace(0, 0.75, 16)[1:]  # Shares of a range that are tried, from either end.
_UNSEEN_ROWS = 4  # So many rows, spread over the whole range, stand for those that were not seen.


def clipped(
    wanted: Range, values: Values, bits: int, function: Callable[[Values], Values] = np.asarray
) -> Range:
    """The part of `wanted` whose codes hold `function(values)` with the least squared error."""
    if bits >= AMPLE_BITS:
        return wanted
    outputs, floor, ceiling = function(values), function(wanted[0]), function(wanted[1])
    whole = np.where(ceiling > floor, ceiling - floor, 1)
    # Zero has a code of its own, so it is not rounded.
    rounded = np.count_nonzero(outputs, axis=0) + _UNSEEN_ROWS

    def error(ends: Values) -> Values:
        low, high = function(ends)
        seen = np.square(outputs - np.clip(outputs, low, high)).sum(axis=0)
        unseen = _UNSEEN_ROWS * ((low - floor) ** 3 + (ceiling - high) ** 3) / (3 * whole)
        return np.asarray(seen + unseen + rounded * ((high - low) / (2**bits - 1)) ** 2 / 12)

    best = np.array(wanted)
    least = error(best)
    for end in (1, 0):
        start = best.copy()
        for cut in _CUTS:
            ends = start.copy()
            ends[end] += cut * (start[1 - end] - start[end])
            errors = error(ends)
            best, least = np.where(errors < least, ends, best), np.minimum(errors, least)
    return best[0], best[1]
