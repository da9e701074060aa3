"""A whole network's schedule on a systolic array: its folds, waits, memory images and timing.

Rows run in *batches*. Each row of a batch has a *lane*: its own banks of memory, and its own output
stage. All banks are read at one address, and all output stages take the same neuron, so one
sequencer and one set of parameters serve them. Under `ws` the array takes and gives a row at a
time, so there each lane runs one clock behind the lane before it.

Once started, a batch never stalls. Its hazards are settled here, as fixed waits:

- a fold's results must have left before the next fold's arrive;
- partial sums must have come round before the next fold takes them up;
- a layer must not read activations that the output stage has yet to write.

Times are clocks of lane 0, counted from the sequencer's first in a batch or layer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from macsim.arch.batches import BatchFlow
from macsim.arch.gemm import Gemm, Tiling
from macsim.arch.schedule import Schedule, two_regions
from macsim.arch.spec import Systolic
from macsim.arch.systolic import ArrayTiming, systolic
from macsim.arch.timing import Timing
from macsim.fixed.arrays import Codes
from macsim.network import IntegerNetwork


@dataclass(frozen=True)
class FoldPlan:
    """The sequencer's program for one layer. A *pass* is the folds that finish a set of sums."""

    passes: int
    folds: int  #: in each pass
    steps: int  #: beats in each fold
    inputs: int  #: that a lane reads in each fold
    last_inputs: int  #: the same, in a pass's last fold
    neurons: int
    period: int  #: clocks from a fold to the next
    last_period: int  #: clocks from the layer's last fold to the next layer
    reads: int  #: where its inputs start in a lane's activations
    writes: int  #: where its outputs start there
    rule: int  #: an index into the datapath's rules

    @property
    def last_fold(self) -> int:
        """The clock on which it starts."""
        return (self.passes * self.folds - 1) * self.period

    @property
    def clocks(self) -> int:
        return self.last_fold + self.last_period

    @property
    def busy(self) -> int:
        return self.passes * self.folds * self.steps


class SystolicSchedule(Schedule):
    """How `network` runs on a systolic array."""

    arch: Systolic
    kind = "systolic array"

    def __init__(self, network: IntegerNetwork, arch: Systolic | str) -> None:
        self.arch = systolic(arch)
        super().__init__(network, 1)
        flow = self.arch.dataflow
        self.array = ArrayTiming(self.arch, self.datapath.rescales)
        self.batch = self.arch.columns if flow == "is" else self.arch.rows
        #: Clocks by which each lane trails the one before it.
        self.skew = int(flow == "ws")
        #: How many neurons a pass finishes. Under `is` it finishes a layer, one neuron a beat.
        self.burst = 1 if flow == "is" else self.arch.columns

        self._regions, self.activation_words = two_regions([a.neurons for a in self.layers[:-1]])
        plans = [self._plan(number) for number in range(len(self.layers))]
        self.plans = tuple(
            replace(plan, last_period=self._last_period(plan, after, after is not plans[0]))
            for plan, after in zip(plans, plans[1:] + plans[:1], strict=True)
        )
        #: The most beats whose partial sums wait for the next fold.
        self.partial_sums = max((plan.steps for plan in plans if plan.folds > 1), default=0)
        #: The clocks of a batch on which the array gives sums.
        self.sums_per_batch = sum(
            plan.passes * (plan.steps if self.array.lead else self.burst) for plan in plans
        )

        first, last, trail = self.plans[0], self.plans[-1], (self.batch - 1) * self.skew
        clocks = sum(plan.clocks for plan in self.plans)
        results = clocks - last.clocks + int(self._results(last)[-1]) + self.output_latency
        self.flow = BatchFlow(
            batch=self.batch,
            beats=network.inputs,
            period=clocks,
            release=1 + first.last_fold + first.last_inputs + trail,
            finish=2 + results + trail,
            results=last.neurons,
            pitch=max(last.neurons, network.outputs),
            tail=1 + self.tail,
        )

    def _plan(self, number: int) -> FoldPlan:
        dense, arch = self.layers[number].dense, self.arch
        neurons = self.layers[number].neurons
        tiling = Tiling.of(Gemm(dense.name, self.batch, neurons, dense.inputs), arch)
        passes, folds = tiling.column_folds, tiling.row_folds
        inputs = dense.inputs if self.array.keeps_sums else arch.rows
        period = self.array.period(tiling.steps, continues=folds > 1)
        return FoldPlan(
            passes=passes,
            folds=folds,
            steps=tiling.steps,
            inputs=inputs,
            last_inputs=dense.inputs - (folds - 1) * inputs,
            neurons=neurons,
            period=max(period, -(-self.burst // folds)) if passes > 1 else period,
            last_period=max(tiling.steps, self.array.lead),
            reads=self._regions[(number - 1) % 2] if number else 0,
            writes=self._regions[number % 2],
            rule=self.rules[number],
        )

    def _results(self, plan: FoldPlan) -> NDArray[np.int64]:
        """The clock of its layer on which each neuron's sum enters the output stage."""
        together = self.burst if plan.passes > 1 else plan.neurons
        passes, place = np.divmod(np.arange(plan.neurons), together)
        fold = ((passes + 1) * plan.folds - 1) * plan.period
        beat = plan.steps - 1 if self.array.keeps_sums else self.array.lead
        # The memories take a clock, and so does a skewed lane's drain.
        return np.asarray(fold + 1 + beat + self.array.latency + self.skew + place)

    def _last_period(self, plan: FoldPlan, after: FoldPlan, feeds: bool) -> int:
        """The fewest clocks from `plan`'s last fold to `after`, which it `feeds` or not."""
        results = self._results(plan)
        drained = results[(plan.neurons - 1) // self.burst * self.burst] + self.burst
        start = drained - self._results(after)[0]
        if feeds:
            fold, place = np.divmod(np.arange(plan.neurons), after.inputs)
            written = results + self.output_latency + 1
            start = max(start, (written - fold * after.period - place).max())
        return max(plan.last_period, int(start) - plan.last_fold)

    def by_pass(self, codes: Codes) -> Codes:
        """`[row][neuron]` as `[pass][row][neuron in the pass]`, with zeros where ragged."""
        padded = np.pad(codes, ((0, 0), (0, -codes.shape[1] % self.burst)))
        return padded.reshape(len(codes), -1, self.burst).swapaxes(0, 1)

    def _by_column(self, layers: Sequence[Codes]) -> Codes:
        words = np.concatenate([self.by_pass(codes).reshape(-1, self.burst) for codes in layers])
        # An `os` array gives its last column first, so that one takes the first neuron.
        return words[:, ::-1] if self.array.keeps_sums else words

    @cached_property
    def weights(self) -> Codes:
        """Every layer's words, in the order of their use."""
        return np.concatenate(self.layer_weights)

    @property
    def layer_weights(self) -> list[Codes]:
        """Each layer's weights, `[word][place on the array's edge]`, zero where ragged."""
        layers = [layer.dense.weights.astype(self.datapath.w.dtype) for layer in self.layers]
        if self.arch.dataflow != "is":
            return [self._by_column([weights]) for weights in layers]
        rows = self.arch.rows
        padded = [np.pad(weights, ((0, -len(weights) % rows), (0, 0))) for weights in layers]
        return [np.vstack([w[k : k + rows].T for k in range(0, len(w), rows)]) for w in padded]

    @cached_property
    def biases(self) -> Codes:
        """The bias memory, `[word][column]`. Under `is` a word is one bias, for every column."""
        return self._by_column([layer.dense.bias[None].astype(np.int64) for layer in self.layers])

    @cached_property
    def empty_sums(self) -> list[Codes]:
        """Each layer's sums in a lane that holds no row: its biases, within their limits."""
        sums = []
        for layer, plan in zip(self.layers, self.plans, strict=True):
            rule, bias = self.datapath.rules[plan.rule], layer.dense.bias.astype(np.int64)
            sums.append(bias.clip(*rule.limit.limits(rule.overflow)) if rule.limit else bias)
        return sums

    def sums(self, layers: Sequence[Codes]) -> Codes:
        """A batch's `[lane][neuron]` of each layer as the array gives them, `[clock][place]`."""
        tiles = np.concatenate([self.by_pass(sums) for sums in layers], dtype=np.int64)
        return (tiles if self.skew else tiles.swapaxes(1, 2)).reshape(-1, self.array.outputs)

    @property
    def cycles_per_row(self) -> float:
        whole, rest = divmod(self.flow.two_batches, 2 * self.batch)
        return self.flow.two_batches / (2 * self.batch) if rest else whole

    def timing(self, rows: int = 1) -> Timing:
        batches = -(-rows // self.batch)
        stalls = [batches * (plan.clocks - plan.busy) for plan in self.plans]
        if rows:
            # The first layer waits for rows and for room, and the last for the outputs to leave.
            start, cycles = self.flow.run(rows)
            stalls[0] += start + 1 - (batches - 1) * self.flow.period
            stalls[-1] += cycles - (start + 1 + self.flow.period)
        layers = self.layer_timings(rows, [batches * plan.busy for plan in self.plans], stalls)
        latency = self.flow.latency(min(max(rows, 1), self.batch))
        return Timing(str(self.arch), rows, latency, self.cycles_per_row, layers)
