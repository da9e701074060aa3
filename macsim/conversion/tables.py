"""Smooth functions as tables of polynomial segments: the smallest that is accurate enough."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from macsim.fixed import Encoding, Format
from macsim.fixed.arrays import Values
from macsim.kernels import apply
from macsim.network import Table

#: The memory worth spending on each degree before paying for another multiplier.
_MOST_BITS = (2**12, 2**13, 2**14)
_GUARD = 4

#: The true output, in codes, at real positions among the input's codes.
Curve = Callable[[Values], Values]


class Fit(NamedTuple):
    """`error` bounds the distance to the curve anywhere within half a code of the table's input."""

    table: Table
    error: float


def _segments(curve: Curve, size: int, format: Format, degree: int, shift: int) -> Table:
    """Neighbours share their end points and none turns back, so a monotonic curve stays so."""
    ends = np.arange(-(-size >> shift) + 1) * float(1 << shift)
    if degree == 0:
        return Table(np.rint(curve(ends[:-1])).astype(np.int64)[:, None], 0, 0, Encoding(format))
    nodes = np.rint(curve(ends) * 2**_GUARD)
    rise = np.diff(nodes)
    columns = [nodes[:-1] + 2 ** (_GUARD - 1), rise]  # The half makes the final floor round.
    if degree == 2:
        middles = curve(ends[:-1] + (1 << shift) / 2) * 2**_GUARD
        bend = np.clip(np.rint(2 * (nodes[:-1] + nodes[1:]) - 4 * middles), -abs(rise), abs(rise))
        columns[1:] = rise - bend, bend
    return Table(np.column_stack(columns).astype(np.int64), shift, _GUARD, Encoding(format))


def fit(curve: Curve, size: int, format: Format, tolerance: float) -> Fit:
    """A table for the inputs `0..size - 1`, within `tolerance` of the curve held to `format`."""
    inputs = np.arange(size, dtype=np.int32)
    edges = np.clip(curve(np.arange(size + 1) - 0.5), format.min, format.max)
    for degree, most in enumerate(_MOST_BITS):
        for shift in range(size.bit_length() - 1, 0, -1) if degree else [0]:
            if (
                size >> shift > most
                or (table := _segments(curve, size, format, degree, shift)).bits > most
            ):
                break
            outputs = apply(table, inputs)[:, 0]
            error = max(np.abs(outputs - side).max() for side in (edges[:-1], edges[1:]))
            if error <= tolerance:
                return Fit(table, float(error))
    raise AssertionError(f"no table reaches {tolerance} for {format}")
