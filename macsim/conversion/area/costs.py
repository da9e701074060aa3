"""What a weight costs in unrolled hardware: an adder for each signed digit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.network import Table

#: In units of one bit of an adder. An adder is wider than its operand, since sums grow.
GROWTH = 2.0
#: What a weight costs for each doubling, which widens its sum and makes sharing rarer.
DOUBLING = 0.5
#: A hidden neuron's bias and clamp.
NEURON = 16.0
#: The width that an operand is taken to have until it is chosen.
TYPICAL_BITS = 3


def table_cells(table: Table) -> float:
    """Roughly, for one neuron: 16 bits a cell, and a multiplier for each degree."""
    return table.bits / 16 + table.degree * table.output.format.bits**2


def signed_digits(weights: NDArray[Any]) -> NDArray[np.int64]:
    """The fewest powers of two that add or subtract to each whole number.

    >>> signed_digits(np.array([0, -4, 7, 11])).tolist()
    [0, 1, 2, 3]
    """
    size = np.abs(weights.astype(np.int64))
    return np.asarray(np.bitwise_count(size ^ (3 * size)), np.int64)
