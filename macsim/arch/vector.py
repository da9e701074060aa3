"""The vector unit's schedule: its folds, its waits, its memory images and its closed-form timing.

A layer runs in *folds* of up to LANES neurons. A fold takes one *beat* for every WIDTH inputs,
and its accumulators then drain through the output stage, one a clock, while the next fold runs.
Both hazards are settled here, as fixed waits, so the hardware needs no scoreboard:

- a fold must not finish before the one before it has drained;
- a beat must not read activations that the output stage has yet to write.

A late input only delays beats, and a blocked output freezes the whole engine. Neither can bring
two events closer together, so the waits hold under any traffic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from macsim.arch.datapath import Rule
from macsim.arch.schedule import Schedule, two_regions
from macsim.arch.spec import Vector, parse_arch
from macsim.arch.timing import Timing
from macsim.errors import MacsimError
from macsim.fixed.arrays import Codes
from macsim.network import IntegerNetwork, Layer, MacStage


@dataclass(frozen=True)
class LayerPlan:
    """The sequencer's program for one layer."""

    folds: int
    beats: int  #: in each fold
    last_lanes: int  #: lanes in use in the last fold
    lead: int  #: idle clocks before the first fold
    gap: int  #: idle clocks before each later fold
    reads: int  #: where its inputs start in the activation memory
    writes: int  #: where its outputs start there
    rule: int  #: an index into the datapath's rules

    @property
    def busy(self) -> int:
        return self.folds * self.beats

    @property
    def idle(self) -> int:
        return self.lead + (self.folds - 1) * self.gap


class VectorSchedule(Schedule):
    """How `network` runs on a vector unit."""

    arch: Vector
    kind = "vector unit"

    def __init__(self, network: IntegerNetwork, arch: Vector | str) -> None:
        unit = parse_arch(arch)
        if not isinstance(unit, Vector):
            raise MacsimError(f"{unit} is not a vector unit; write one such as vector:8")
        self.arch = unit
        super().__init__(network, unit.width)
        #: Clocks from a fold's last beat to its first result: memories, lanes, drain, units.
        self.depth = 1 + self.datapath.latency + 1 + self.output_latency

        starts, self.activation_words = two_regions([self._beats(a) for a in self.layers[1:]])
        self.plans = tuple(
            LayerPlan(
                folds=-(-layer.neurons // self.arch.lanes),
                beats=self._beats(layer),
                last_lanes=self._last_lanes(layer),
                lead=self._lead(number),
                gap=max(0, self.arch.lanes - self._beats(layer)),
                reads=starts[(number - 1) % 2] if number else 0,
                writes=starts[number % 2],
                rule=self.rules[number],
            )
            for number, layer in enumerate(self.layers)
        )
        if (
            short := network.outputs - self.cycles_per_row
        ) > 0:  # A row's outputs need a clock each.
            self.plans = (replace(self.plans[0], lead=self.plans[0].lead + short), *self.plans[1:])
        #: The input ring holds more than a row, so the next row enters as this one is used up.
        self.input_words = 1 << self.input_beats.bit_length()

    def _rule(self, stage: MacStage) -> Rule:
        mac, rule = stage.mac, super()._rule(stage)
        if rule.saturates and self.arch.width > 1:
            raise MacsimError(
                f"layer {stage.name!r} can saturate its {mac.acc} accumulator, so its products "
                f"must be added one at a time, but {self.arch} adds {self.arch.width} at once; "
                f"use vector:{self.arch.lanes} or a wider accumulator"
            )
        return rule

    def _beats(self, layer: Layer) -> int:
        return -(-layer.dense.inputs // self.arch.width)

    def _last_lanes(self, layer: Layer) -> int:
        return (layer.neurons - 1) % self.arch.lanes + 1

    def _lead(self, number: int) -> int:
        """The fewest idle clocks between the last beat of the layer before and this one's first."""
        layer, before = self.layers[number], self.layers[number - 1]
        lanes, width = self.arch.lanes, self.arch.width
        drained = max(0, self._last_lanes(before) - self._beats(layer))
        if number == 0:
            return drained
        neuron = np.arange(before.neurons)
        folds_after = (before.neurons - 1) // lanes - neuron // lanes
        written = self.depth + neuron % lanes - folds_after * max(lanes, self._beats(before))
        return max(drained, int((written - neuron // width).max()))

    @cached_property
    def weights(self) -> Codes:
        """Every layer's words, in the order of their use."""
        return np.concatenate(self.layer_weights)

    @property
    def layer_weights(self) -> list[Codes]:
        """Each layer's weights, `[word][product][lane]`: one word a beat, zero where ragged."""
        lanes, width = self.arch.lanes, self.arch.width
        words = []
        for layer, plan in zip(self.layers, self.plans, strict=True):
            padded = np.zeros((plan.beats * width, plan.folds * lanes), self.datapath.w.dtype)
            padded[: layer.dense.inputs, : layer.neurons] = layer.dense.weights
            tiles = padded.reshape(plan.beats, width, plan.folds, lanes)
            words.append(tiles.transpose(2, 0, 1, 3).reshape(-1, width, lanes))
        return words

    @cached_property
    def biases(self) -> Codes:
        """The bias memory, `[word][lane]`: one word a fold."""
        return self.folds([layer.dense.bias[None] for layer in self.layers])

    def folds(self, layers: Sequence[Codes]) -> Codes:
        """Each layer's `[row][neuron]` as the lanes hold it, `[fold][lane]`, zero where idle."""
        lanes = self.arch.lanes
        padded = [np.pad(codes, ((0, 0), (0, -codes.shape[1] % lanes))) for codes in layers]
        return np.hstack(padded, dtype=np.int64).reshape(-1, lanes)

    @property
    def cycles_per_row(self) -> int:
        return sum(plan.busy + plan.idle for plan in self.plans)

    def timing(self, rows: int = 1) -> Timing:
        stalls = [rows * plan.idle for plan in self.plans]
        # The first row waits one clock for its first input beat, and for no fold before it.
        fill, flush = 1 - self.plans[0].lead, self.depth + self.plans[-1].last_lanes - 1 + self.tail
        if rows:
            stalls[0] += fill
            stalls[-1] += flush
        layers = self.layer_timings(rows, [rows * plan.busy for plan in self.plans], stalls)
        latency = fill + self.cycles_per_row + flush
        return Timing(str(self.arch), rows, latency, self.cycles_per_row, layers)
