"""A quantizer of a QDQ or QONNX file: which code it gives each real value."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.fixed import Encoding, Format
from macsim.fixed.arrays import Values

ROUNDINGS: dict[str, Callable[[Values], Values]] = {
    "half_even": np.rint,
    "floor": np.floor,
    "ceil": np.ceil,
    "toward_zero": np.trunc,
    "away": lambda x: np.sign(x) * np.ceil(abs(x)),
    "half_away": lambda x: np.sign(x) * np.floor(abs(x) + 0.5),
    "half_toward_zero": lambda x: np.sign(x) * np.ceil(abs(x) - 0.5),
}


@dataclass(frozen=True, eq=False)
class Quantizer:
    """`clamp(round(x / scale) + zero_point, low, high)`, or if bipolar whether `x >= 0`.

    With `inside`, the zero point is added before rounding, as QONNX does.
    """

    format: Format
    scale: NDArray[Any]
    zero_point: NDArray[np.int64]
    low: int
    high: int
    rounding: str = "half_even"
    inside: bool = False

    def __call__(self, x: NDArray[Any]) -> NDArray[np.int64]:
        scaled = x / self.scale
        if self.format.bipolar:
            return np.where(scaled >= 0, 1, -1)
        rounded, zero = ROUNDINGS[self.rounding], self.zero_point.astype(scaled.dtype)
        codes = rounded(scaled + zero) if self.inside else rounded(scaled) + zero
        return np.asarray(np.clip(codes.astype(np.float64), self.low, self.high), np.int64)

    def exactly(self, x: Values) -> NDArray[np.int64]:
        """For fractions of the scale such as 9/6, which float64 can leave just beside a tie."""
        halves = 2 * x / self.scale
        halves = np.where(abs(halves - np.rint(halves)) < 1e-9, np.rint(halves), halves)
        return replace(self, scale=np.array(2.0))(halves)

    def by_channel(self, channels: int) -> "Quantizer | None":
        """With an entry for each channel, if those go round its row."""
        scale, zero = (one.reshape(-1, channels) for one in (self.scale, self.zero_point))
        shared = (scale == scale[0]).all() and (zero == zero[0]).all()
        return replace(self, scale=scale[0], zero_point=zero[0]) if shared else None

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.format, self.scale, self.zero_point)

    def within(self, low: int, high: int) -> "Quantizer":
        """Followed by a clamp of its codes."""
        low, high = (min(max(end, low), high) for end in (self.low, self.high))
        return replace(self, format=narrowest(low, high), low=low, high=high)


def narrowest(low: int, high: int) -> Format:
    """The format with the fewest codes that has `low..high`."""
    format = Format.covering(low, high)
    return replace(format, narrow=True) if format.bits > 1 and format.min < low < 0 else format
