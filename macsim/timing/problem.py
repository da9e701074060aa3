"""Seeded operands for one product."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from macsim.fixed import Format, Mac
from macsim.fixed.arrays import Codes
from macsim.timing.settings import Shape


@dataclass(frozen=True, eq=False)
class Problem:
    """`x @ weights` under `mac`. Operands are in the narrowest dtypes of their formats."""

    mac: Mac
    x: Codes
    weights: Codes

    @classmethod
    def random(cls, mac: Mac, shape: Shape, seed: int = 0, extremes: bool = True) -> "Problem":
        """Codes drawn evenly from the whole of each format.

        With `extremes`, the second and third rows drive the first neuron to its highest and
        lowest sums, which random rows never come near.
        """
        rng = np.random.default_rng(seed)
        weights = _codes(mac.w, (shape.inputs, shape.neurons), rng)
        x = _codes(mac.x, (shape.rows, shape.inputs), rng)
        if extremes:
            positive = weights[:, 0] > 0
            for row, high in zip(x[1:], (positive, ~positive), strict=False):
                row[:] = np.where(high, mac.x.max, mac.x.min)
        return cls(mac, x, weights)

    @property
    def shape(self) -> Shape:
        return Shape(len(self.x), *self.weights.shape)

    @cached_property
    def accumulator(self) -> Format:
        return self.mac.accumulator(self.weights)

    @cached_property
    def lossless(self) -> bool:
        """Whether the result is the plain sum of products, whatever `x` holds."""
        return self.mac.shift == 0 and not self.mac.can_overflow(self.weights)

    def copy_weights(self, neurons: int) -> "Problem":
        """The first neurons, in a new array that a contender may do with as it likes."""
        return replace(self, weights=self.weights[:, :neurons].copy())


def _codes(format: Format, shape: tuple[int, int], rng: np.random.Generator) -> Codes:
    codes: Codes
    if format.bipolar:
        codes = 2 * rng.integers(0, 2, shape, np.int8) - 1
    else:
        codes = rng.integers(format.min, format.max, shape, format.dtype, endpoint=True)
    return codes
