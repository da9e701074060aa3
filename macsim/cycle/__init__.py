"""Cycle-level models, which step registers clock by clock on real values, and their traces."""

from macsim.cycle.trace import Trace
from macsim.cycle.traffic import Traffic
from macsim.cycle.vector import Run, run_vector

__all__ = ["Run", "Trace", "Traffic", "run_vector"]
