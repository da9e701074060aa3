"""Architectures and their names."""

import re
from dataclasses import dataclass

from macsim.errors import MacsimError

MAX_LANES = 4096
MAX_WIDTH = 1024
MAX_MULTIPLIERS = 65536


@dataclass(frozen=True)
class Vector:
    """A vector MAC unit: each lane computes one neuron, `width` products a clock."""

    lanes: int
    width: int = 1

    def __post_init__(self) -> None:
        for name, count, most in (
            ("lanes", self.lanes, MAX_LANES),
            ("products a lane", self.width, MAX_WIDTH),
            ("multipliers", self.multipliers, MAX_MULTIPLIERS),
        ):
            if not 1 <= count <= most:
                raise MacsimError(
                    f"the architecture {self} has {count} {name}; use from 1 to {most}"
                )

    @property
    def multipliers(self) -> int:
        return self.lanes * self.width

    def __str__(self) -> str:
        return f"vector:{self.lanes}" + (f"x{self.width}" if self.width != 1 else "")


DEFAULT_ARCH = "vector:8"


def parse_arch(text: str | Vector) -> Vector:
    """Read an architecture's name, in any letter case.

    >>> parse_arch("vector:16x4")
    Vector(lanes=16, width=4)
    """
    if isinstance(text, Vector):
        return text
    match = re.fullmatch(r"vector:([0-9]{1,9})(?:x([0-9]{1,9}))?", str(text).strip().lower())
    if not match:
        raise MacsimError(
            f"unknown architecture {text!r}; write vector:LANES or vector:LANESxWIDTH, "
            "such as vector:8 or vector:16x4"
        )
    return Vector(int(match[1]), int(match[2] or 1))
