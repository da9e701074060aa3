"""Cycle-level models, which step registers clock by clock on real values, and their traces."""

from macsim.cycle.engines import run_engine
from macsim.cycle.systolic import GemmRun, run_gemm
from macsim.cycle.trace import Trace
from macsim.cycle.traffic import Traffic
from macsim.cycle.vector import Run, run_vector

__all__ = ["GemmRun", "Run", "Trace", "Traffic", "run_engine", "run_gemm", "run_vector"]
