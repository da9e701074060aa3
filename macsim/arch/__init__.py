"""Architectures, and the schedules that feed both the cycle models and the hardware."""

from macsim.arch.spec import DEFAULT_ARCH, Arch, Systolic, Vector, parse_arch
from macsim.arch.timing import LayerTiming, Timing
from macsim.arch.vector import VectorSchedule

__all__ = [
    "DEFAULT_ARCH",
    "Arch",
    "LayerTiming",
    "Systolic",
    "Timing",
    "Vector",
    "VectorSchedule",
    "parse_arch",
]
