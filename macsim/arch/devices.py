"""The FPGAs that macsim knows, and the resources that a design takes from one."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from macsim.errors import MacsimError

Family: TypeAlias = Literal["ice40", "ecp5", "xc7"]


@dataclass(frozen=True)
class Resources:
    """A logic cell is one look-up table's place: on iCE40 it holds a flip-flop and a carry too."""

    logic_cells: int = 0
    flip_flops: int = 0
    dsps: int = 0
    block_rams: int = 0
    large_rams: int = 0  #: single-port, and empty after configuration

    def __add__(self, other: "Resources") -> "Resources":
        return Resources(*(count + getattr(other, name) for name, count in vars(self).items()))

    def __sub__(self, other: "Resources") -> "Resources":
        return Resources(*(count - getattr(other, name) for name, count in vars(self).items()))


#: Each field of `Resources`, in words.
RESOURCE_NAMES = {
    "logic_cells": "logic cells",
    "flip_flops": "flip-flops",
    "dsps": "DSP blocks",
    "block_rams": "block RAMs",
    "large_rams": "large RAMs",
}


@dataclass(frozen=True)
class Device:
    name: str
    family: Family
    resources: Resources

    def excess(self, used: Resources) -> dict[str, int]:
        """How many too many `used` has of each resource that runs out."""
        over = {name: count - getattr(self.resources, name) for name, count in vars(used).items()}
        return {name: count for name, count in over.items() if count > 0}

    def __str__(self) -> str:
        return self.name


DEVICES = {
    device.name: device
    for device in (
        Device("up5k", "ice40", Resources(5280, 5280, 8, 30, 4)),
        Device("hx8k", "ice40", Resources(7680, 7680, 0, 32)),
        Device("ecp5-25k", "ecp5", Resources(24288, 24288, 28, 56)),
        Device("ecp5-85k", "ecp5", Resources(83640, 83640, 156, 208)),
        # An Artix-7 35T, with its block RAM counted in halves of 18 kbit.
        Device("xc7", "xc7", Resources(20800, 41600, 90, 100)),
    )
}


def parse_device(name: str | Device) -> Device:
    """
    >>> parse_device("UP5K").resources.dsps
    8
    """
    if isinstance(name, Device):
        return name
    if (device := DEVICES.get(str(name).strip().lower())) is None:
        raise MacsimError(f"unknown device {name!r}; use one of {', '.join(DEVICES)}")
    return device
