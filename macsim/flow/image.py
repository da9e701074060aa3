"""A loadable engine's image: its file, and the clocks on which a testbench sends it."""

import numpy as np
from numpy.typing import NDArray

from macsim.cycle.traffic import RESET, S_VALID

IMAGE_FILE = "weights.bin"
#: The bits of a clock's pins that follow those of `macsim.cycle.traffic`.
W_VALID, W_READY = 32, 64
_FALSE_START_BYTES = 37


def _sending(count: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Mostly a byte a clock, with pauses. The last clock has the last byte."""
    ends = np.cumsum(1 + 2 * (rng.random(count) < 1 / 16))
    pins = np.full(ends[-1], W_READY, np.uint8)
    pins[ends - 1] |= W_VALID
    return pins


def after_loading(size: int, run: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The pins of `run`, after a part of an image of `size` bytes, a reset, and the whole of it.

    A row is on offer meanwhile, and must not be taken.
    """
    rng = np.random.default_rng(0)
    false_start = _sending(min(size - 1, _FALSE_START_BYTES), rng) if size > 1 else run[:0]
    reset, stored = np.full(1, RESET | W_READY, np.uint8), np.zeros(1, np.uint8)
    whole = np.concatenate([_sending(size, rng), stored]) | run[0] & S_VALID
    return np.concatenate([false_start | S_VALID, reset, whole, run])
