"""The output stage: one pipeline that applies every layer's stages, one neuron a clock."""

from collections.abc import Sequence
from dataclasses import dataclass

from macsim.arch.datapath import covering
from macsim.fixed import Format
from macsim.network import Argmax, ChannelStage, Layer, Reduction, Requantize, Table, Thresholds


def table_latency(degree: int) -> int:
    """Clocks to fetch coefficients, to multiply and add for each degree, and to shift and clamp."""
    return 2 + 2 * degree


def reduction_latency(stage: Reduction) -> int:
    """Clocks from a row's last code to the first output. The others follow, one a clock."""
    if isinstance(stage, Argmax):
        return 1
    # The row is replayed for its weights, and those are replayed for a division, a bit a clock.
    weights, division = 4 + table_latency(stage.table.degree), stage.bits + 3
    return 2 + weights + stage.inputs - 1 + 2 + division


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
    def used(self) -> list[ChannelStage]:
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
            else {Requantize: 5, Thresholds: 3}[self.kind]
        )


def plan_units(layers: Sequence[Layer]) -> tuple[Unit, ...]:
    """A short chain of units in which each layer finds its own stages, in order."""
    kinds: list[type[ChannelStage]] = []
    placed: dict[tuple[int, int], ChannelStage] = {}
    for number, layer in enumerate(layers):
        position = -1
        for stage in layer.output_stages:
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
