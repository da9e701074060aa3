"""What happens to rows before learning: some are held out, and the features are scaled."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.fixed.arrays import Values
from macsim.network import Dense

#: Scaled features lie within this distance of 0.
REACH = 8


def hold_out(
    places: NDArray[np.int32], fraction: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """Which rows to hold out: that fraction of each class, but never its last row."""
    held = np.zeros(len(places), bool)
    for place in range(places.max() + 1):
        members = random.permutation(np.flatnonzero(places == place))
        held[members[: min(round(fraction * len(members)), len(members) - 1)]] = True
    return held


@dataclass(frozen=True, eq=False)
class Scaling:
    """`(x - offset) / scale`, feature by feature."""

    offset: Values
    scale: Values

    @classmethod
    def of(cls, x: NDArray[Any]) -> "Scaling":
        """To mean 0 and deviation 1, or less where a rare value would then swamp the others."""
        with np.errstate(all="ignore"):
            mean = x.mean(axis=0, dtype=np.float64)
            low, high = (end.astype(np.float64) for end in (x.min(axis=0), x.max(axis=0)))
            blocks = np.array_split(x, x.size // 2**20 + 1)
            squares = np.sum([np.square(block - mean).sum(axis=0) for block in blocks], axis=0)
            scale = np.maximum(np.sqrt(squares / len(x)), (high - low) / REACH)
        if not np.isfinite(scale).all():
            raise MacsimError("some values are too large to square; scale the features down")
        return cls(np.where(high > low, mean, low), np.where(high > low, scale, 1.0))

    def snapped(self, grid: float) -> "Scaling":
        """With each offset a multiple of `grid` scales, so that it can be a zero point."""
        return Scaling(np.rint(self.offset / self.scale / grid) * grid * self.scale, self.scale)

    @property
    def outruns_float32(self) -> bool:
        """Whether a feature lies so far from 0 that float32 holds under 12 bits of its spread."""
        return bool((np.abs(self.offset) > 2**12 * self.scale).any())

    def __call__(self, x: NDArray[Any], dtype: type[np.floating[Any]]) -> Values:
        blocks = np.array_split(x, x.size // 2**20 + 1)
        return np.concatenate([((b - self.offset) / self.scale).astype(dtype) for b in blocks])

    def fold(self, layer: Dense) -> Dense:
        """The layer that does to raw rows what `layer` does to scaled ones."""
        weights = layer.weights / self.scale[:, None]
        return Dense(weights, layer.bias - self.offset @ weights, layer.activation, layer.name)
