"""How a MAC unit departs from exact arithmetic: a user's own multiplier, and stuck bits."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from macsim.fixed import Format

Register: TypeAlias = Literal["x", "w", "product", "acc"]


@dataclass(frozen=True)
class Fault:
    """Bit `bit` of one cell's `register` always reads `value`.

    A stuck `x` or `w` is the bit at that cell's multiplier, and its neighbours get the true code.
    """

    row: int
    column: int
    register: Register
    bit: int
    value: int


@dataclass(frozen=True)
class Defects:
    """`products` replaces every multiplier. With any defect, sums wrap at their registers."""

    products: NDArray[np.int64] | None = None
    faults: tuple[Fault, ...] = ()

    def table(self, x: Format, w: Format) -> NDArray[np.int64] | None:
        """The product of each pair of codes, at `[code - x.min][code - w.min]`."""
        return self.products
