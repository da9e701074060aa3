"""Where a pipeline's registers go: stages of equal delay first, and then few bits between them."""

from collections import Counter
from dataclasses import dataclass

from macsim.arch.circuit import Circuit
from macsim.arch.circuit import nodes as n
from macsim.arch.circuit.cost import lead
from macsim.arch.devices import Family

#: A stage may be this much slower than perfect balance, which frees many cuts to move.
_LEEWAY = 1.02
_ROUNDS = 4


@dataclass(frozen=True)
class Cuts:
    """Node `k` is computed in the stage `first[k]`, and held in registers up to `last[k]`.

    Inputs are in stage 0, and outputs are read in the stage after the last.
    """

    first: list[int]
    last: list[int]
    delay: float  #: nanoseconds through the logic of the slowest stage
    flip_flops: int
    lone_flip_flops: int  #: those that do not directly follow a look-up table of their own


def _stored_bits(node: n.Node) -> int:
    """The bits of `node` that are not always the same."""
    if isinstance(node, n.Constant):
        return 0
    return node.width - max(node.left, 0) if isinstance(node, n.Shift) else node.width


class Cutter:
    """Cuts a finished circuit into stages. Times are nanoseconds of logic."""

    def __init__(self, circuit: Circuit, family: Family) -> None:
        self._delays = [circuit.delay(index, family) for index in range(len(circuit))]
        self._bits = [_stored_bits(node) for node in circuit.nodes]
        #: Each node's operands, and how long before each is complete the node can start.
        self._args = [
            {a: lead(circuit.nodes, a, node, family) for a in node.args if self._bits[a]}
            for node in circuit.nodes
        ]
        self._logic = [index for index, node in enumerate(circuit.nodes) if node.args]
        self._outputs = set(circuit.outputs)
        self._readers: list[list[int]] = [[] for _ in circuit.nodes]
        for index in self._logic:
            for a in self._args[index]:
                self._readers[a].append(index)
        #: No stage can be quicker than the slowest node.
        self.least_delay = max(self._delays)

    def stages_for(self, delay: float) -> int:
        """The fewest stages that each take at most `delay`."""
        return max(self._earliest(delay)) + 1

    def cut(self, stages: int) -> Cuts:
        """`stages` balanced stages, each ending in registers. With 0 there are no registers."""
        if stages <= 1:
            return self._cuts([0] * len(self._bits), stages)
        low, high = self.least_delay, self._slowest([0] * len(self._bits))
        while high > 1.005 * low:
            middle = (low + high) / 2
            low, high = (low, middle) if self.stages_for(middle) <= stages else (middle, high)
        return self.cut_within(stages, high * _LEEWAY)

    def cut_within(self, stages: int, delay: float) -> Cuts:
        """Few register bits, for stages that each take at most `delay`, which must be possible."""
        early = self._earliest(delay)
        late, found = early.copy(), [early.copy()]
        self._later(late, stages, delay, always=True)
        for first in (early, late):
            for round in range(_ROUNDS):
                before = first.copy()
                if round or first is late:
                    self._earlier(first, stages, delay, hopeful=round < 2)
                self._later(first, stages, delay)
                found.append(first.copy())
                if first == before:
                    break
        return self._cuts(min(found, key=lambda first: self._count(first, stages)), stages)

    def _ready(self, index: int, first: list[int], ends: list[float]) -> tuple[int, float]:
        """The first stage in which a node can start, and when in that stage."""
        stage, start = 0, 0.0
        for a, early in self._args[index].items():
            if first[a] > stage or (first[a] == stage and ends[a] - early > start):
                stage, start = first[a], ends[a] - early
        return stage, start

    def _earliest(self, limit: float) -> list[int]:
        first, ends = [0] * len(self._bits), [0.0] * len(self._bits)
        for index in self._logic:
            stage, start = self._ready(index, first, ends)
            if start and start + self._delays[index] > limit:
                stage, start = stage + 1, 0.0
            first[index], ends[index] = stage, start + self._delays[index]
        return first

    def _last(self, first: list[int], stages: int) -> list[int]:
        last = first.copy()
        for index in self._logic:
            for a in self._args[index]:
                if first[index] > last[a]:
                    last[a] = first[index]
        for index in self._outputs:
            last[index] = stages if self._bits[index] else 0
        return last

    def _count(self, first: list[int], stages: int) -> int:
        spans = zip(self._bits, first, self._last(first, stages), strict=True)
        return sum(bits * (stop - start) for bits, start, stop in spans)

    def _later(self, first: list[int], stages: int, limit: float, always: bool = False) -> None:
        """From the outputs back, move each node on for as long as that adds no register bits."""
        last, tails, bits = self._last(first, stages), [0.0] * len(first), self._bits
        for index in reversed(self._logic):
            needed, tail = stages - 1, 0.0
            for reader in self._readers[index]:
                after = tails[reader] - self._args[reader][index]
                if first[reader] < needed or (first[reader] == needed and after > tail):
                    needed, tail = first[reader], after
            latest = needed - (tail + self._delays[index] > limit)
            stage, args = first[index], self._args[index]
            while stage < latest and (
                always or sum(bits[a] for a in args if last[a] <= stage) <= bits[index]
            ):
                stage += 1
            first[index] = stage
            tails[index] = self._delays[index] + tail * (stage == needed)
            for a in args:
                last[a] = max(last[a], stage)

    def _earlier(self, first: list[int], stages: int, limit: float, hopeful: bool) -> None:
        """From the inputs on, move each node back for as long as that adds no register bits.

        A `hopeful` node counts its share of registers that only several moves together can save.
        """
        bits, ends = self._bits, [0.0] * len(first)
        reads = [Counter(first[reader] for reader in readers) for readers in self._readers]
        for index in self._outputs:
            reads[index][stages] += 1
        for index in self._logic:
            (ready, start), args = self._ready(index, first, ends), self._args[index]
            earliest, stage = ready + (start + self._delays[index] > limit), first[index]
            while stage > earliest:
                shares = ((bits[a], reads[a][stage]) for a in args if max(reads[a]) == stage)
                if sum(size / by for size, by in shares if hopeful or by == 1) < bits[index]:
                    break
                for a in args:
                    reads[a][stage - 1] += 1
                    reads[a][stage] -= 1
                    if not reads[a][stage]:
                        del reads[a][stage]
                stage -= 1
            first[index] = stage
            ends[index] = self._delays[index] + start * (stage == ready)

    def _slowest(self, first: list[int]) -> float:
        ends = [0.0] * len(first)
        for index in self._logic:
            stage, start = self._ready(index, first, ends)
            ends[index] = self._delays[index] + start * (stage == first[index])
        return max(ends)

    def _cuts(self, first: list[int], stages: int) -> Cuts:
        last, count = self._last(first, stages), self._count(first, stages)
        packed = sum(
            self._bits[index]
            for index in self._logic
            if self._delays[index]
            and last[index] > first[index]
            and all(first[reader] > first[index] for reader in self._readers[index])
        )
        return Cuts(first, last, self._slowest(first), count, count - packed)
