"""What a layer asks of the memory system: its traffic, its stalls, and when they come."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

OPERANDS = ("input", "weight", "output")


@dataclass(frozen=True)
class Traffic:
    """One SRAM's accesses, and its transfers with DRAM.

    The accesses are those of both sides: what DRAM sends is written to the SRAM, and what DRAM
    receives is read from it. `needed_bytes` is the least size at which nothing is fetched twice.
    """

    sram_reads: int = 0  #: elements
    sram_writes: int = 0
    sram_read_bits: int = 0
    sram_write_bits: int = 0
    dram_read_bytes: int = 0
    dram_write_bytes: int = 0
    needed_bytes: int = 0

    @property
    def dram_bytes(self) -> int:
        return self.dram_read_bytes + self.dram_write_bytes

    def __add__(self, other: "Traffic") -> "Traffic":
        counts = {name: count + getattr(other, name) for name, count in vars(self).items()}
        return Traffic(**counts | {"needed_bytes": max(self.needed_bytes, other.needed_bytes)})

    def __mul__(self, times: int) -> "Traffic":
        counts = {name: count * times for name, count in vars(self).items()}
        return Traffic(**counts | {"needed_bytes": self.needed_bytes})


class FoldUse(NamedTuple):
    """The clocks for which one fold waits, and the bytes that DRAM moves for it."""

    stall_cycles: int
    dram_bytes: int


class Stretch(NamedTuple):
    """Consecutive folds, with their stalls and DRAM bytes.

    Both are spread evenly or, given a `pattern`, in proportion to it, repeated to fill the folds.
    The first fold also waits for `opening` clocks, and the last for `closing`.
    """

    folds: int
    stall: float
    moved: float
    pattern: tuple["Stretch", ...] = ()
    opening: int = 0
    closing: int = 0

    @property
    def waited(self) -> float:
        return self.opening + self.stall + self.closing

    def until(self, fold: int) -> tuple[float, float]:
        """The stalls and bytes of the folds before `fold`."""
        if fold <= 0:
            return 0, 0
        if fold >= self.folds:
            return self.waited, self.moved
        stall = moved = fold / self.folds
        if self.pattern:
            period = sum(part.folds for part in self.pattern)
            rounds, rest = divmod(fold, period)
            stall, moved = (
                (rounds + done / whole) * period / self.folds if whole else stall
                for done, whole in zip(
                    _until(self.pattern, rest), _until(self.pattern, period), strict=True
                )
            )
        return self.opening + stall * self.stall, moved * self.moved


def _until(stretches: tuple[Stretch, ...], fold: int) -> tuple[float, float]:
    stall = moved = 0.0
    for stretch in stretches:
        waited, sent = stretch.until(fold)
        stall, moved, fold = stall + waited, moved + sent, fold - stretch.folds
    return stall, moved


@dataclass(frozen=True)
class MemoryUse:
    """The modelled stalls and traffic of some work. `a + b` is one after the other, and `a * 3`
    is three runs. `MemoryUse()` is no work, to start a sum with.
    """

    compute_cycles: int = 0  #: the stall-free count
    stall_cycles: int = 0
    input: Traffic = Traffic()
    weight: Traffic = Traffic()
    output: Traffic = Traffic()
    compulsory_bytes: int = 0  #: the DRAM traffic with SRAMs that are large enough
    needed_bandwidth: float = 0.0  #: bytes a clock at which only the first and last transfers stall
    stretches: tuple[Stretch, ...] = field(default=(), repr=False, compare=False)

    @property
    def cycles(self) -> int:
        return self.compute_cycles + self.stall_cycles

    @property
    def operands(self) -> dict[str, Traffic]:
        return dict(zip(OPERANDS, (self.input, self.weight, self.output), strict=True))

    @property
    def dram_read_bytes(self) -> int:
        return sum(traffic.dram_read_bytes for traffic in self.operands.values())

    @property
    def dram_write_bytes(self) -> int:
        return sum(traffic.dram_write_bytes for traffic in self.operands.values())

    @property
    def dram_bytes(self) -> int:
        return self.dram_read_bytes + self.dram_write_bytes

    @property
    def folds(self) -> int:
        """Over all groups and batches. A vector unit's fold is one set of neurons of one row."""
        return sum(stretch.folds for stretch in self.stretches)

    def timeline(self, start: int = 0, count: int = 256) -> tuple[FoldUse, ...]:
        """Up to `count` folds from fold `start`. All the folds together give the totals.

        A layer's last fold also carries the wait for the last write-back.
        """
        folds = range(max(start, 0), min(start + count, self.folds) + 1)
        marks = [[round(total) for total in _until(self.stretches, fold)] for fold in folds]
        return tuple(
            FoldUse(after[0] - before[0], after[1] - before[1]) for before, after in pairwise(marks)
        )

    def __add__(self, other: "MemoryUse") -> "MemoryUse":
        return MemoryUse(
            self.compute_cycles + other.compute_cycles,
            self.stall_cycles + other.stall_cycles,
            self.input + other.input,
            self.weight + other.weight,
            self.output + other.output,
            self.compulsory_bytes + other.compulsory_bytes,
            max(self.needed_bandwidth, other.needed_bandwidth),
            self.stretches + other.stretches,
        )

    def __mul__(self, times: int) -> "MemoryUse":
        stall, moved = self.stall_cycles * times, self.dram_bytes * times
        return replace(
            self,
            compute_cycles=self.compute_cycles * times,
            stall_cycles=stall,
            input=self.input * times,
            weight=self.weight * times,
            output=self.output * times,
            compulsory_bytes=self.compulsory_bytes * times,
            stretches=(Stretch(self.folds * times, stall, moved, self.stretches),),
        )

    __rmul__ = __mul__
