"""Which values lie outside what an encoding holds, and so saturate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.fixed import Encoding
from macsim.fixed.arrays import Values, extremes, row_blocks

_MOST_LISTED = 10


@dataclass(frozen=True)
class Excess:
    """One input: how many rows pass what it `holds`, and the range `seen`."""

    input: int
    rows: int
    seen: tuple[float, float]
    holds: tuple[float, float]


def limits(encoding: Encoding) -> tuple[Values, Values]:
    """Each channel's lowest and highest value."""
    low, high = encoding.decode(np.array([[encoding.format.min], [encoding.format.max]]))
    return low, high


def beyond(encoding: Encoding, values: NDArray[Any]) -> NDArray[np.bool_]:
    """Where saturating costs more than a step. A bipolar code is a sign, which any value has."""
    if encoding.format.bipolar:
        return np.zeros(values.shape, bool)
    low, high = limits(encoding)
    return np.asarray((values < low - encoding.step) | (values > high + encoding.step))


def out_of_range(encoding: Encoding, rows: NDArray[Any]) -> tuple[int, list[Excess]]:
    """The rows that have a value beyond the encoding, and the inputs that most often do."""
    seen = extremes(rows)
    if not beyond(encoding, seen).any():
        return 0, []
    total, counts = 0, np.zeros(encoding.channels, np.int64)
    for part in row_blocks(rows):
        outside = beyond(encoding, rows[part])
        total += int(outside.any(axis=1).sum())
        counts += outside.sum(axis=0)
    held = np.array(limits(encoding))
    worst = np.argsort(-counts, kind="stable")[: min(_MOST_LISTED, np.count_nonzero(counts))]
    return total, [
        Excess(int(k), int(counts[k]), tuple(seen[:, k].tolist()), tuple(held[:, k].tolist()))
        for k in worst
    ]
