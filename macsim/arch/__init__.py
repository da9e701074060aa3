"""Architectures, and the schedules that feed both the cycle models and the hardware."""

from typing import overload

from macsim.arch.schedule import Schedule
from macsim.arch.spec import DEFAULT_ARCH, AnyArch, Arch, Systolic, Unrolled, Vector, parse_arch
from macsim.arch.systolic_engine import SystolicSchedule
from macsim.arch.timing import LayerTiming, Timing
from macsim.arch.unrolled import UnrolledSchedule
from macsim.arch.vector import VectorSchedule
from macsim.network import IntegerNetwork

__all__ = [
    "DEFAULT_ARCH",
    "AnyArch",
    "Arch",
    "LayerTiming",
    "Schedule",
    "Systolic",
    "SystolicSchedule",
    "Timing",
    "Unrolled",
    "UnrolledSchedule",
    "Vector",
    "VectorSchedule",
    "parse_arch",
    "schedule_for",
]


@overload
def schedule_for(network: IntegerNetwork, arch: Arch) -> VectorSchedule | SystolicSchedule: ...
@overload
def schedule_for(
    network: IntegerNetwork, arch: AnyArch | str
) -> VectorSchedule | SystolicSchedule | UnrolledSchedule: ...
def schedule_for(
    network: IntegerNetwork, arch: AnyArch | str
) -> VectorSchedule | SystolicSchedule | UnrolledSchedule:
    """How `network` runs on `arch`, of any kind."""
    unit = parse_arch(arch)
    if isinstance(unit, Unrolled):
        return UnrolledSchedule(network, unit)
    if isinstance(unit, Systolic):
        return SystolicSchedule(network, unit)
    return VectorSchedule(network, unit)
