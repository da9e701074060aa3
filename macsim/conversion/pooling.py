"""A convolution's pool as integer stages.

A max pool works on the output's codes. An average sums the activations before they are narrowed,
so they are rounded once, and they have no zero point for the padding to upset.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from macsim.conversion.weights import MULTIPLIER_BITS, TooWide, Totals
from macsim.fixed import Encoding, Format
from macsim.network import Conv, Dense, Pool, Requantize

_FACTOR_BITS = 16  # Divisors with no common multiple this near are evened out approximately.


def max_pool(layer: Dense, given: Encoding) -> tuple[Pool, ...]:
    """The layer's pool, if it has one, on codes in `given`."""
    return (Pool("max", layer.pooled, given),) if isinstance(layer, Conv) and layer.pooled else ()


def average_pool(
    layer: Conv,
    name: str,
    given: Encoding,
    ends: NDArray[np.int64],
    narrowed: Callable[[Totals], Requantize] | None,
    free_bits: int = 0,
) -> tuple[Pool | Requantize, ...]:
    """The average of codes that lie within `ends`, then `narrowed` unless it has `free_bits`.

    A divisor that all positions share only changes the scale.
    """
    windows = layer.pooled
    assert windows is not None
    factors, common = _factors(layer.divisors)
    even, most = bool((factors == 1).all()), int(factors.max()) * windows.taps
    needed = given.format.bits + most.bit_length() + (MULTIPLIER_BITS + 1) * bool(narrowed)
    if needed > 62:
        raise TooWide(
            f"the averages of layer {name!r} need {needed + 2} bits, and the limit is 64; "
            "use fewer bits"
        )
    format = Pool.format_for("sum", windows, given.format)
    pool = Pool("sum", windows, Encoding(format, given.scale / (common if even else 1)))
    gains = factors * (windows.pixels >= 0).sum(axis=1)
    corners = np.array([ends * gains.min(), ends * gains.max()])
    ends = np.array([corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)])
    whole = Format.covering(min(int(ends.min()), 0), max(int(ends.max()), 0), format.frac)
    totals = Totals(Encoding(whole, given.scale / common), ends, name)
    if even:
        return (pool,) if not narrowed or format.bits <= free_bits else (pool, narrowed(totals))

    factors = np.repeat(factors, layer.neurons)
    evening = Requantize(factors, 0, totals.output.repeated(len(factors)))
    if not narrowed:
        return pool, evening
    after = narrowed(totals)
    if int(after.multiplier.max()) * int(factors.max()) >= 2 ** min(31, 62 - format.bits):
        return pool, evening, after
    slope, shift, low, high = (
        np.resize(one, len(factors))
        for one in (after.multiplier, after.shift, after.low, after.high)
    )
    output = after.output.repeated(len(factors))
    return pool, Requantize(slope * factors, shift, output, low=low, high=high)


def _factors(divisors: NDArray[np.int64]) -> tuple[NDArray[np.int64], int]:
    """Whole numbers to multiply each position's sum by, so that all have one divisor, and that.

    >>> _factors(np.array([4, 6, 9]))
    (array([9, 6, 4]), 36)
    """
    common = min(math.lcm(*np.unique(divisors).tolist()), int(divisors.min()) << _FACTOR_BITS)
    return np.rint(common / divisors).astype(np.int64), common
