"""A timer that compares calls side by side."""

from macsim.timing.timer import Timing, compare

__all__ = ["Timing", "compare"]
