"""What the schedules of all engines for a whole network have in common."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from macsim.arch.datapath import Datapath, Rule, covering
from macsim.arch.output import plan_units, reduction_latency
from macsim.arch.spec import AnyArch, Arch
from macsim.arch.timing import LayerTiming, Timing
from macsim.fixed.arrays import Codes
from macsim.network import IntegerNetwork, MacStage, Reduction


def place_maps(sizes: Sequence[int]) -> tuple[list[int], int]:
    """Where hidden layers' outputs of these sizes start, and the room that they take.

    Only neighbours are alive together, so they lie at opposite ends of the largest pair's room.
    """
    room = max(map(sum, itertools.pairwise([0, *sizes])), default=0)
    return [room - size if number % 2 else 0 for number, size in enumerate(sizes)], room


class StreamSchedule(ABC):
    """How `network` runs on `arch`, which takes `width` input codes a beat."""

    arch: AnyArch
    #: How many rows run together.
    batch = 1

    def __init__(self, network: IntegerNetwork, width: int) -> None:
        self.network, self.layers, self.width = network, network.layers, width
        self.input_beats = -(-network.inputs // width)
        self.output_beats = network.outputs

    def beats(self, codes: Codes) -> Codes:
        """Rows of input codes as `[beat][element]`. Each row's last beat repeats a code to fill."""
        spare = -self.network.inputs % self.width
        padded = np.pad(codes, ((0, 0), (0, spare)), mode="edge") if spare else codes
        return padded.reshape(-1, self.width)

    @property
    @abstractmethod
    def cycles_per_row(self) -> float:
        """The mean clocks between rows, when neither stream stalls."""

    @property
    def latency(self) -> int:
        """Clocks from a lone row's first input beat to its last output beat, both included."""
        return self.timing().latency

    @abstractmethod
    def timing(self, rows: int = 1) -> Timing:
        """The closed form of what the cycle model counts."""


class Schedule(StreamSchedule):
    """The schedule of a MAC unit, on which the layers take turns."""

    arch: Arch
    #: What a message calls the hardware.
    kind: str

    def __init__(self, network: IntegerNetwork, width: int) -> None:
        super().__init__(network, width)
        rules = [self._rule(layer.dense) for layer in self.layers]
        self.datapath = Datapath(
            covering(layer.dense.mac.x for layer in self.layers),
            covering(layer.dense.mac.w for layer in self.layers),
            covering(layer.formats[0] for layer in self.layers),
            width,
            tuple(dict.fromkeys(rules)),
        )
        #: For each layer, an index into the datapath's rules.
        self.rules = tuple(map(self.datapath.rules.index, rules))
        self.units = plan_units(self.layers)
        self.output_latency = sum(unit.latency for unit in self.units)

        last = network.stages[-1]
        self.reduction = last if isinstance(last, Reduction) else None
        #: Clocks from the last layer's last result to the row's last output.
        self.tail = (
            reduction_latency(last) + network.outputs - 1 if isinstance(last, Reduction) else 0
        )

    def _rule(self, stage: MacStage) -> Rule:
        mac = stage.mac
        rule = Rule.of(mac, mac.can_overflow(stage.weights, stage.bias))
        rule.check(mac, f"layer {stage.name!r}", self.kind)
        return rule

    def layer_timings(
        self, rows: int, busy: list[int], stalled: list[int]
    ) -> tuple[LayerTiming, ...]:
        """Each layer's timing, from its counts of busy and stalled clocks."""
        return tuple(
            LayerTiming.of(layer.dense.name, rows * layer.macs, on, off, self.arch.multipliers)
            for layer, on, off in zip(self.layers, busy, stalled, strict=True)
        )
