"""The vector unit's schedule: its folds, its waits, its memory images and its closed-form timing.

A layer runs in *folds* of up to LANES neurons. A fold takes one *beat* for every WIDTH inputs,
and its accumulators then drain through the output stage, one a clock, while the next fold runs.
A convolution repeats its folds for each visit, in the order of `macsim.arch.walk`.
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
from macsim.arch.output import giving_sum
from macsim.arch.schedule import Schedule, place_maps
from macsim.arch.spec import Vector, parse_arch
from macsim.arch.timing import Timing
from macsim.arch.walk import plan_walks
from macsim.errors import MacsimError
from macsim.fixed.arrays import Codes
from macsim.network import IntegerNetwork, MacStage


@dataclass(frozen=True)
class LayerPlan:
    """The sequencer's program for one layer."""

    folds: int  #: in all its visits
    beats: int  #: in each fold
    last_lanes: int  #: lanes in use in a group's last fold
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

        hidden = [-(-layer.outputs // unit.width) for layer in self.layers[:-1]]
        starts, self.activation_words = place_maps(hidden)
        self.walks = plan_walks(self.layers, unit.lanes, [0, *starts], unit.width)
        self.plans = tuple(
            LayerPlan(
                folds=walk.visits * walk.folds,
                beats=walk.beats,
                last_lanes=walk.last_lanes,
                lead=self._lead(number),
                gap=self._period(number) - walk.beats,
                reads=[0, *starts][number],
                writes=[*starts, 0][number],
                rule=self.rules[number],
            )
            for number, walk in enumerate(self.walks)
        )
        # Each beat of a row's two streams needs a clock.
        if (short := max(network.outputs, self.input_beats) - self.cycles_per_row) > 0:
            self.plans = (replace(self.plans[0], lead=self.plans[0].lead + short), *self.plans[1:])
        #: A convolution reads its input in any order, so it starts once a whole row is there.
        self.whole_rows = self.layers[0].dense.patches is not None
        #: The input memory holds more than a row, so the next row enters as this one is used.
        self.input_words = (
            2 * self.input_beats if self.whole_rows else 1 << self.input_beats.bit_length()
        )

    def _rule(self, stage: MacStage) -> Rule:
        mac, rule = stage.mac, super()._rule(stage)
        if rule.saturates and self.arch.width > 1:
            raise MacsimError(
                f"layer {stage.name!r} can saturate its {mac.acc} accumulator, so its products "
                f"must be added one at a time, but {self.arch} adds {self.arch.width} at once; "
                f"use vector:{self.arch.lanes} or a wider accumulator"
            )
        return rule

    def _period(self, number: int) -> int:
        """Clocks between the folds of a layer."""
        walk = self.walks[number]
        return max(walk.beats, min(self.arch.lanes, walk.filters))

    def _written(self, number: int, outputs: Codes) -> Codes:
        """The idle clocks after a layer's last beat before each of these outputs can be read."""
        layer, walk = self.layers[number], self.walks[number]
        visit, neuron = np.divmod(giving_sum(layer, outputs.astype(np.int64)), layer.neurons)
        fold, lane = walk.fold_of(neuron, self.arch.lanes)
        folds_after = (walk.visits - visit) * walk.folds - 1 - fold
        return np.asarray(self.depth + lane - folds_after * self._period(number))

    def _lead(self, number: int) -> int:
        """The fewest idle clocks between the last beat of the layer before and this one's first."""
        walk, width = self.walks[number], self.arch.width
        drained = max(0, self.walks[number - 1].last_lanes - walk.beats)
        if number == 0:
            return drained
        # Everything has been written by the time that these beats are over.
        address, padding, _ = walk.listing(self.depth + self.arch.lanes)
        fold, beat = np.divmod(np.arange(len(address)), walk.beats)
        words = (address - walk.base) // width
        newest = np.minimum((words + 1) * width, self.layers[number - 1].outputs) - 1
        waits = self._written(number - 1, newest) - (fold * self._period(number) + beat)
        return int(waits[~padding].max(initial=drained))

    @cached_property
    def weights(self) -> Codes:
        """Every layer's words, in the order of their use."""
        return np.concatenate(self.layer_weights)

    @property
    def layer_weights(self) -> list[Codes]:
        """Each layer's weights, `[word][product][lane]`: one word a beat, zero where ragged."""
        lanes, width = self.arch.lanes, self.arch.width
        words = []
        for layer, walk in zip(self.layers, self.walks, strict=True):
            padded = np.zeros((walk.beats * walk.take, layer.neurons), self.datapath.w.dtype)
            padded[: layer.dense.depth] = layer.dense.weights
            tiles = walk.by_fold(padded.reshape(walk.beats, walk.take, -1), lanes)
            tiles = np.pad(tiles, ((0, 0), (0, width - walk.take), (0, 0), (0, 0)))
            words.append(tiles.transpose(2, 0, 1, 3).reshape(-1, width, lanes))
        return words

    @cached_property
    def biases(self) -> Codes:
        """The bias memory, `[word][lane]`: one word a fold."""
        return self.folds([layer.dense.bias[None] for layer in self.layers])

    def folds(self, layers: Sequence[Codes]) -> Codes:
        """Each layer's `[row][visit and neuron]` as the lanes hold it, `[fold][lane]`."""
        lanes, padded = self.arch.lanes, []
        for layer, walk, codes in zip(self.layers, self.walks, layers, strict=True):
            visits = codes.shape[1] // layer.neurons
            folds = walk.by_fold(codes.reshape(len(codes), visits, layer.neurons), lanes)
            padded.append(folds.reshape(len(codes), visits * walk.folds * lanes))
        return np.hstack(padded, dtype=np.int64).reshape(-1, lanes)

    @property
    def cycles_per_row(self) -> int:
        return sum(plan.busy + plan.idle for plan in self.plans)

    def timing(self, rows: int = 1) -> Timing:
        stalls = [rows * plan.idle for plan in self.plans]
        # The first row waits for its first input beat or for them all, and for no fold before it.
        fill = (self.input_beats if self.whole_rows else 1) - self.plans[0].lead
        flush = self.depth + self.plans[-1].last_lanes - 1 + self.tail
        if rows:
            stalls[0] += fill
            stalls[-1] += flush
        layers = self.layer_timings(rows, [rows * plan.busy for plan in self.plans], stalls)
        latency = fill + self.cycles_per_row + flush
        return Timing(str(self.arch), rows, latency, self.cycles_per_row, layers)
