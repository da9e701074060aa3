"""The systolic array's edge protocol, and the closed-form timing of one matrix product on it.

A *beat* is one clock's values on the input ports. Ports are unskewed: the skew and de-skew
registers are inside the array. A clock on which `en` is low does not count anywhere below.

    port      os                        ws                       is
    left[r]   x[m0 + r][k]              x[m][k0 + r]             w[k0 + r][n]
    top[c]    w[k][n0 + c]              w[k0 + i][n0 + c]        x[m0 + c][k0 + i]
    bias[c]   bias[n0 + c]              bias[n0 + c]             bias[n], in every column
    y         [r]: sums[m0 + r][n]      [c]: sums[m][n0 + c]     [c]: sums[m0 + c][n]

    rows      how many of `left` are taken, from row 0. The other rows idle. 0 is a bubble, on
              which `left`, `bias`, `first`, `last`, `swap` and `rule` are ignored.
    columns   how many of `top` are taken, from column 0. The others enter as 0.
    first     this beat's sums start at `bias`, which is ignored on other beats.
    last      this beat's sums are finished, and come out on `y`.
    rule      which of the datapath's rules this beat's products follow.
    y_valid   `y` holds finished sums. Those of idle rows and columns mean nothing.

Output stationary. A fold is K beats, with any bubbles between them: `first` on the first and
`last` on the last. From `latency` clocks after the last, `y` gives one column of sums a clock
for COLUMNS clocks, *the last column first*. Two beats with `last` must be at least COLUMNS
clocks apart.

Weight and input stationary. `left` streams, and `top` loads the codes that stay:

    load      `top` holds row 0's codes, and on the next ROWS - 1 clocks those of the other rows,
              with no gaps. They wait in shadow registers. Idle rows may be given anything.
    swap      this is a fold's first beat: it and those after it use the codes last loaded.

A `swap` comes at least ROWS clocks after its `load`. The next `load` may come with that `swap`,
or at any time after it. `first` is high on every beat of a sum's first row fold, and `last` on
every beat of its last. Each beat with `last` gives one `y`, `latency` clocks later. A beat without
`last` leaves its partial sums in a memory inside the array, at its number in the fold. The beat
of that number in the next fold starts from them, and must come at least ROWS + 2 clocks later.

Inside, cell (r, c) holds a beat's operands `1 + r + c` clocks after the beat, their product
`stages` clocks after that, and the sum that includes it one clock later still.
"""

from dataclasses import dataclass
from functools import cached_property

from macsim.arch.gemm import Gemm, Tiling
from macsim.arch.spec import Systolic, parse_arch
from macsim.errors import MacsimError


def systolic(arch: Systolic | str) -> Systolic:
    """`arch`, which must name a systolic array."""
    array = parse_arch(arch)
    if not isinstance(array, Systolic):
        raise MacsimError(f"{array} is not a systolic array; write one such as systolic:16x16:ws")
    return array


@dataclass(frozen=True)
class ArrayTiming:
    """The latencies and least distances of an array. `rescales` is `Datapath.rescales`."""

    arch: Systolic
    rescales: bool = False

    @property
    def keeps_sums(self) -> bool:
        """Whether the array is output stationary."""
        return self.arch.dataflow == "os"

    @property
    def stages(self) -> int:
        """The registers between a cell's operands and its adder: products, then any rounding."""
        return self.arch.pipeline + self.rescales

    @property
    def latency(self) -> int:
        """Clocks from a beat with `last` to its first `y`."""
        return self.stages + self.arch.rows + self.arch.columns

    @property
    def burst(self) -> int:
        """How many clocks of `y` follow from one beat with `last`."""
        return self.arch.columns if self.keeps_sums else 1

    @property
    def outputs(self) -> int:
        """How many sums `y` holds."""
        return self.arch.rows if self.keeps_sums else self.arch.columns

    @property
    def lead(self) -> int:
        """The fewest clocks from a fold's `load` to its first beat. 0 where nothing is loaded."""
        return 0 if self.keeps_sums else self.arch.rows

    @property
    def round_trip(self) -> int:
        """The fewest clocks from a beat to the one that takes up its partial sums."""
        return self.arch.rows + 2

    def period(self, steps: int, continues: bool = False) -> int:
        """The fewest clocks between the starts of two folds of `steps` beats.

        `continues` says that the second takes up the partial sums of the first.
        """
        if self.keeps_sums:
            return max(steps, self.burst)
        return max(steps, self.round_trip if continues else self.lead)


class GemmSchedule:
    """All groups of `gemm` on an array, with a fold starting every `period` clocks.

    >>> schedule = GemmSchedule(Gemm("square", 64, 64, 64), "systolic:16x16:ws")
    >>> schedule.fill, schedule.folds, schedule.period, schedule.drain, schedule.cycles
    (16, 16, 64, 33, 1073)
    """

    def __init__(self, gemm: Gemm, arch: Systolic | str, rescales: bool = False) -> None:
        self.gemm, self.arch = gemm, systolic(arch)
        self.array = ArrayTiming(self.arch, rescales)
        self.tiling = Tiling.of(gemm, self.arch)

    @property
    def folds(self) -> int:
        return self.gemm.groups * self.tiling.folds

    @property
    def continues(self) -> bool:
        """Whether partial sums come round from one fold to the next."""
        return not self.array.keeps_sums and self.tiling.row_folds > 1

    @cached_property
    def period(self) -> int:
        return self.array.period(self.tiling.steps, self.continues)

    @property
    def fill(self) -> int:
        """Clocks before the first fold's first beat, in which its stationary codes load."""
        return self.array.lead

    @property
    def drain(self) -> int:
        """Clocks after the last beat, up to and including the last `y`."""
        return self.array.latency + self.array.burst - 1

    def start(self, fold: int) -> int:
        """The clock of a fold's first beat. Its `load`, if it has one, is `fill` clocks earlier."""
        return self.fill + fold * self.period

    @property
    def cycles(self) -> int:
        """From the first operand in to the last result out, both included."""
        return self.start(self.folds - 1) + self.tiling.steps + self.drain

    @property
    def utilization(self) -> float:
        """The share of the multipliers' clocks that go into products."""
        return self.gemm.macs / (self.cycles * self.arch.multipliers)
