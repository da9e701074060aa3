"""The cells that a matrix of constant weights will take, without searching for its adders."""

import numpy as np
from numpy.typing import ArrayLike

from macsim.arch.devices import Family
from macsim.fixed import Format


def estimate_cells(weights: ArrayLike, input_format: Format, family: Family) -> int:
    """An estimate of the logic cells for `x @ weights`, with no activation and no registers."""
    size = np.abs(np.asarray(weights, np.int64))
    digits = int(np.bitwise_count(3 * size ^ size).sum())
    return round(digits * 0.6 * (input_format.bits + (6 if family == "ecp5" else 3)))
