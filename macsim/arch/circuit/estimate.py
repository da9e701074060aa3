"""The cells that a matrix of constant weights will take, without searching for its adders."""

import math

import numpy as np
from numpy.typing import ArrayLike

from macsim.arch.devices import Family
from macsim.fixed import Format

# The logarithm of the cells for each unshared adder is linear in `_features`. These are least
# squares fits to `Circuit.cells` on seeded layers of 1 to 8 bits, dense and sparse.
_FITS: dict[Family, tuple[float, ...]] = {
    "ice40": (1.104, 0.807, -0.058, -0.063, -0.146, 0.079),
    "ecp5": (1.464, 1.075, -0.238, -0.059, -0.107, 0.068),
    "xc7": (1.111, 0.768, -0.049, -0.054, -0.157, 0.083),
}


def _features(weights: ArrayLike, input_format: Format) -> tuple[int, tuple[float, ...]]:
    """The adders if none were shared, and what decides their widths and how many are."""
    size = np.abs(np.asarray(weights, np.int64))
    counts = np.bitwise_count(3 * size ^ size)
    digits, neurons = int(counts.sum()), int(counts.any(axis=0).sum())
    if not digits:
        return 0, (0.0,) * 6
    bits = math.log(input_format.bits)
    # The search looks at no more than 64 inputs and 64 neurons at once.
    uses = digits / int(counts.any(axis=1).sum()) * min(64 / neurons, 1)
    terms = digits / neurons * min(64 / len(counts), 1)
    each = digits / np.count_nonzero(counts)
    logs = (math.log(max(number, 1)) for number in (uses, terms, each))
    return digits - neurons, (1.0, bits, bits * bits, *logs)


def estimate_cells(weights: ArrayLike, input_format: Format, family: Family) -> int:
    """An estimate of the logic cells for `x @ weights`, with no activation and no registers."""
    adders, features = _features(weights, input_format)
    return round(adders * math.exp(np.dot(_FITS[family], features)))
