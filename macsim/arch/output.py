"""The output stage: one pipeline that applies every layer's stages, one neuron a clock.

It takes a layer's sums in `visits`, each of all its neurons in order. A convolution has a visit for
each position. With a pool it has one for each tap of each of the pool's windows, even in padding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from macsim.arch.datapath import covering
from macsim.fixed import Format
from macsim.network import (
    Argmax,
    ChannelStage,
    Layer,
    Pool,
    Reduction,
    Requantize,
    Table,
    Thresholds,
    Transpose,
)

UnitStage: TypeAlias = ChannelStage | Pool
_Numbers = TypeVar("_Numbers", int, NDArray[np.int64])


def pool_taps(layer: Layer) -> int:
    """The visits for each position of the layer's output. Only the last of them gives codes."""
    return layer.pool.patches.taps if layer.pool else 1


def visits(layer: Layer) -> int:
    """How many times the layer's neurons enter the output stage in one row."""
    return layer.outputs // layer.neurons * pool_taps(layer)


def giving_sum(layer: Layer, output: _Numbers) -> _Numbers:
    """Which of the layer's sums, counted as they enter the output stage, gives that output."""
    return output + (output // layer.neurons + 1) * (pool_taps(layer) - 1) * layer.neurons


def table_latency(degree: int) -> int:
    """Clocks to fetch coefficients, to multiply and add for each degree, and to shift and clamp."""
    return 2 + 2 * degree


def reduction_latency(stage: Reduction) -> int:
    """Clocks from a row's last code to the first output. The others follow, one a clock."""
    if isinstance(stage, Argmax):
        return 1
    if isinstance(stage, Transpose):
        return 2
    # The row is replayed for its weights, and those are replayed for a division, a bit a clock.
    weights, division = 4 + table_latency(stage.table.degree), stage.bits + 3
    return 2 + weights + stage.inputs - 1 + 2 + division


@dataclass(frozen=True)
class Unit:
    """Hardware for one kind of stage. A layer whose entry in `stages` is None passes through.

    `takes` and `gives` hold each layer's format before and after the unit. If it `repeats`, some
    layer uses its stage's entries more than once in a row.
    """

    kind: type[UnitStage]
    stages: tuple[UnitStage | None, ...]
    takes: tuple[Format, ...]
    repeats: bool = False

    @property
    def gives(self) -> tuple[Format, ...]:
        pairs = zip(self.stages, self.takes, strict=True)
        return tuple(format if stage is None else stage.output.format for stage, format in pairs)

    @property
    def used(self) -> list[UnitStage]:
        return [stage for stage in self.stages if stage is not None]

    @property
    def format(self) -> Format:
        """Holds every code that a stage is applied to."""
        pairs = zip(self.stages, self.takes, strict=True)
        return covering(format for stage, format in pairs if stage is not None)

    @property
    def input(self) -> Format:
        return covering(self.takes)

    @property
    def output(self) -> Format:
        return covering(self.gives)

    @property
    def latency(self) -> int:
        degrees = [stage.degree for stage in self.stages if isinstance(stage, Table)]
        return (
            1 + table_latency(max(degrees))
            if degrees
            else {Requantize: 5, Thresholds: 3, Pool: 3}[self.kind]
        )


def _repeats(layer: Layer, step: int) -> bool:
    """Whether the layer's output stage of that number takes more codes than it has entries."""
    stage, *rest = layer.output_stages[step:]
    before_pool = any(isinstance(later, Pool) for later in rest)
    codes = visits(layer) * layer.neurons if before_pool else layer.outputs
    return not isinstance(stage, Pool) and codes > stage.inputs


def plan_units(layers: Sequence[Layer]) -> tuple[Unit, ...]:
    """A short chain of units in which each layer finds its own stages, in order."""
    kinds: list[type[UnitStage]] = []
    placed: dict[tuple[int, int], UnitStage] = {}
    repeating = set()
    for number, layer in enumerate(layers):
        position = -1
        for step, stage in enumerate(layer.output_stages):
            if type(stage) not in kinds[position + 1 :]:
                kinds.append(type(stage))
            position = kinds.index(type(stage), position + 1)
            placed[position, number] = stage
            if _repeats(layer, step):
                repeating.add(position)
    units: list[Unit] = []
    for position, kind in enumerate(kinds):
        takes = units[-1].gives if units else tuple(layer.formats[0] for layer in layers)
        stages = tuple(placed.get((position, number)) for number in range(len(layers)))
        units.append(Unit(kind, stages, takes, position in repeating))
    return tuple(units)
