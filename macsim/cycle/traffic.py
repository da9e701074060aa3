"""What the world does at an engine's ports, and the one byte a clock that records both sides."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

# The bits of a clock's byte. The first three are driven from outside, the others by the engine.
S_VALID, M_READY, RESET, S_READY, M_VALID = 1, 2, 4, 8, 16


@dataclass(frozen=True)
class Traffic:
    """When input is offered, when output is taken, and when the engine is reset.

    `pattern` repeats, and its length is a power of two. Its `S_VALID` bit lets the source start
    an offer, which then stands until it is taken. After each of the clocks in `resets`, the
    source starts again from the first row.
    """

    pattern: NDArray[np.uint8] = field(
        default_factory=lambda: np.array([S_VALID | M_READY], np.uint8)
    )
    resets: tuple[int, ...] = ()

    @property
    def stalls(self) -> bool:
        """Whether anything can hold the engine up."""
        return bool(self.resets) or bool((self.pattern != S_VALID | M_READY).any())

    @classmethod
    def random(cls, seed: int, latency: int, resets: tuple[int, ...] = ()) -> "Traffic":
        """Stretches of full speed, stutter and standstill on each side, each up to a row long."""
        rng = np.random.default_rng(seed)
        clocks = 1 << max(14, (8 * latency).bit_length())
        pattern = np.zeros(clocks, np.uint8)
        for bit in (S_VALID, M_READY):
            lengths = rng.integers(1, latency + 1, 4 * clocks // latency + 8)
            odds = rng.choice([1.0, 1.0, 1.0, 0.7, 0.5, 0.2, 0.0], len(lengths))
            # Even the shortest run must meet stalls on both sides.
            lengths[0], odds[0] = 2 * latency, 0.6
            pattern[rng.random(clocks) < np.resize(np.repeat(odds, lengths), clocks)] |= bit
        return cls(pattern, resets)
