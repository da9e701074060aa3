"""Architectures and their names."""

import re
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Literal, TypeAlias, cast, get_args

from macsim.arch.devices import Device, Family
from macsim.errors import MacsimError

MAX_LANES = 4096
MAX_WIDTH = 1024
MAX_MULTIPLIERS = 65536
MAX_SIDE = 256
MAX_PIPELINE = 8
MAX_STAGES = 1024

_SLOWDOWNS = {"up5k": 2.5}  # An iCE40 UltraPlus, beside an HX.

Dataflow: TypeAlias = Literal["os", "ws", "is"]


def _check(arch: object, *counts: tuple[str, int, int, int]) -> None:
    for name, count, least, most in counts:
        if not isinstance(count, Integral) or not least <= count <= most:
            raise MacsimError(
                f"the architecture {arch} has {count} {name}; use from {least} to {most}"
            )


@dataclass(frozen=True)
class Vector:
    """A vector MAC unit: each lane computes one neuron, `width` products a clock."""

    lanes: int
    width: int = 1

    def __post_init__(self) -> None:
        _check(
            self,
            ("lanes", self.lanes, 1, MAX_LANES),
            ("products a lane", self.width, 1, MAX_WIDTH),
            ("multipliers", self.multipliers, 1, MAX_MULTIPLIERS),
        )

    @property
    def multipliers(self) -> int:
        return self.lanes * self.width

    def __str__(self) -> str:
        return f"vector:{self.lanes}" + (f"x{self.width}" if self.width != 1 else "")


@dataclass(frozen=True)
class Systolic:
    """A grid of MAC cells in which the outputs, the weights or the inputs are stationary.

    `pipeline` counts the registers between a cell's multiplier and its adder.
    """

    rows: int
    columns: int
    dataflow: Dataflow
    pipeline: int = 1

    def __post_init__(self) -> None:
        if self.dataflow not in get_args(Dataflow):
            raise MacsimError(f"unknown dataflow {self.dataflow!r}; use os, ws or is")
        _check(
            self,
            ("rows", self.rows, 1, MAX_SIDE),
            ("columns", self.columns, 1, MAX_SIDE),
            ("multiplier stages", self.pipeline, 0, MAX_PIPELINE),
        )

    @property
    def multipliers(self) -> int:
        return self.rows * self.columns

    def __str__(self) -> str:
        name = f"systolic:{self.rows}x{self.columns}:{self.dataflow}"
        return name + (f":p{self.pipeline}" if self.pipeline != 1 else "")


@dataclass(frozen=True)
class Unrolled:
    """The whole network as logic with constant weights, which takes a row every clock.

    A row passes `stages` ranks of registers, of which the last holds the output. With 0 the logic
    is combinational. Left out, they are as few as reach `clock`, in MHz, or else follow from the
    network's shape. The logic is chosen for the cells of `family`, on a part that takes `slowdown`
    times as long as that family's usual one.
    """

    stages: int | None = None
    clock: float | None = None
    family: Family = "ice40"
    slowdown: float = 1.0

    def __post_init__(self) -> None:
        if self.stages is not None:
            _check(self, ("stages", self.stages, 0, MAX_STAGES))
        if self.clock is not None and not (isinstance(self.clock, Real) and 0 < self.clock < 1e6):
            raise MacsimError(f"cannot aim at a clock of {self.clock!r}; give MHz, such as 48")
        if self.family not in get_args(Family):
            raise MacsimError(f"unknown family {self.family!r}; use {', '.join(get_args(Family))}")

    def on(self, device: Device) -> "Unrolled":
        """The same, for the cells and the speed of `device`."""
        return replace(self, family=device.family, slowdown=_SLOWDOWNS.get(device.name, 1.0))

    def __str__(self) -> str:
        return "unrolled" if self.stages is None else f"unrolled:{self.stages}"


#: A MAC unit, whose multipliers and memories all layers share.
Arch: TypeAlias = Vector | Systolic
AnyArch: TypeAlias = Arch | Unrolled

DEFAULT_ARCH = "vector:8"

_COUNT = "([0-9]{1,9})"


def parse_arch(text: str | AnyArch) -> AnyArch:
    """Read an architecture's name, in any letter case.

    >>> parse_arch("vector:16x4")
    Vector(lanes=16, width=4)
    >>> parse_arch("systolic:8x4:WS:p2")
    Systolic(rows=8, columns=4, dataflow='ws', pipeline=2)
    """
    if isinstance(text, AnyArch):
        return text
    name = str(text).strip().lower()
    if match := re.fullmatch(f"vector:{_COUNT}(?:x{_COUNT})?", name):
        return Vector(int(match[1]), int(match[2] or 1))
    if match := re.fullmatch(f"systolic:{_COUNT}x{_COUNT}:(os|ws|is)(?::p{_COUNT})?", name):
        return Systolic(int(match[1]), int(match[2]), cast(Dataflow, match[3]), int(match[4] or 1))
    if match := re.fullmatch(f"unrolled(?::{_COUNT})?", name):
        return Unrolled(None if match[1] is None else int(match[1]))
    raise MacsimError(
        f"unknown architecture {text!r}; write vector:LANES, vector:LANESxWIDTH, "
        "systolic:ROWSxCOLS:os|ws|is, unrolled or unrolled:STAGES, "
        "such as vector:8 or systolic:16x16:ws"
    )


def parse_unit(text: str | AnyArch, subject: str) -> Arch:
    """Read the name of a MAC unit, for a `subject` that makes no sense without one."""
    arch = parse_arch(text)
    if isinstance(arch, Unrolled):
        raise MacsimError(
            f"{subject} needs shared multipliers and memories, and {arch} has none: its weights "
            "are part of its logic; use a vector unit or a systolic array, such as vector:8"
        )
    return arch
