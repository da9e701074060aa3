"""The output stage: one pipeline that applies every layer's stages, one neuron a clock."""

from collections.abc import Sequence
from dataclasses import dataclass

from macsim.arch.datapath import covering
from macsim.fixed import Format
from macsim.network import ChannelStage, Layer, Requantize, Thresholds

#: Clocks that a unit takes, for each kind of stage.
LATENCY: dict[type[ChannelStage], int] = {Requantize: 5, Thresholds: 3}


@dataclass(frozen=True)
class Unit:
    """Hardware for one kind of stage. A layer whose entry in `stages` is None passes through.

    `takes` and `gives` hold each layer's format before and after the unit.
    """

    kind: type[ChannelStage]
    stages: tuple[ChannelStage | None, ...]
    takes: tuple[Format, ...]

    @property
    def gives(self) -> tuple[Format, ...]:
        pairs = zip(self.stages, self.takes, strict=True)
        return tuple(format if stage is None else stage.output.format for stage, format in pairs)

    @property
    def input(self) -> Format:
        return covering(self.takes)

    @property
    def output(self) -> Format:
        return covering(self.gives)

    @property
    def latency(self) -> int:
        return LATENCY[self.kind]


def plan_units(layers: Sequence[Layer]) -> tuple[Unit, ...]:
    """A short chain of units in which each layer finds its own stages, in order."""
    kinds: list[type[ChannelStage]] = []
    placed: dict[tuple[int, int], ChannelStage] = {}
    for number, layer in enumerate(layers):
        position = -1
        for stage in layer.after:
            if type(stage) not in kinds[position + 1 :]:
                kinds.append(type(stage))
            position = kinds.index(type(stage), position + 1)
            placed[position, number] = stage
    units: list[Unit] = []
    for position, kind in enumerate(kinds):
        takes = units[-1].gives if units else tuple(layer.formats[0] for layer in layers)
        stages = tuple(placed.get((position, number)) for number in range(len(layers)))
        units.append(Unit(kind, stages, takes))
    return tuple(units)
