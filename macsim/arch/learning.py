"""What the learning hardware and its cycle model share: phases, widths and closed-form timing."""

from dataclasses import dataclass
from enum import IntEnum

from macsim.errors import MacsimError, whole
from macsim.network.learning import LearningRule

MOST_INPUTS = 2**20
ERROR_BITS = 32
#: An element is fetched, set beside its factor, multiplied and rounded, one clock each.
STAGES = 4


class Phase(IntEnum):
    """A row passes from IDLE through SUM, SETTLE and DECIDE, and to learn, UPDATE and FINISH."""

    CLEAR = 0
    IDLE = 1
    ACCESS = 2
    SUM = 3
    SETTLE = 4
    DECIDE = 5
    UPDATE = 6
    FINISH = 7


@dataclass(frozen=True)
class Learner:
    """One multiplier that takes one input a clock, first to sum a row and then to learn from it.

    >>> learner = Learner(LearningRule.of("u8.8", "s16.8", 0.25), 400)
    >>> learner.latency, learner.cycles(rows=10, updates=2)
    (405, 4858)
    """

    rule: LearningRule
    inputs: int
    error_bits: int = ERROR_BITS

    def __post_init__(self) -> None:
        if not isinstance(self.rule, LearningRule):
            raise MacsimError(
                f"{self.rule!r} is not a LearningRule; make one, such as "
                'LearningRule.of("u1.0", "s8.4", 0.25)'
            )
        for name, most in (("inputs", MOST_INPUTS), ("error_bits", ERROR_BITS)):
            object.__setattr__(self, name, whole(getattr(self, name), name, 1, most))

    @property
    def shifts(self) -> tuple[int, int]:
        """How far left a product and the bias move, so that their sum is exact."""
        return max(0, -self.rule.x.frac), max(0, self.rule.x.frac)

    @property
    def sum_bits(self) -> int:
        """The width of a signed accumulator that no bits on the ports can overflow."""
        x, w = self.rule.x, self.rule.w
        largest_x = 1 << x.bits - 1 if x.signed else (1 << x.bits) - 1
        product_shift, bias_shift = self.shifts
        weighted = (self.inputs * largest_x << product_shift) + (1 << bias_shift)
        return (weighted << w.bits - 1).bit_length() + 1

    @property
    def latency(self) -> int:
        """Clocks from a row's first beat to its answer, both included."""
        return self.inputs + STAGES + 1

    @property
    def cycles_per_row(self) -> int:
        """Clocks from one row to the next without an update: one idle, then all but the answer."""
        return self.latency

    @property
    def cycles_per_update(self) -> int:
        """The clocks that learning from a mistake adds."""
        return self.inputs + STAGES

    def cycles(self, rows: int, updates: int) -> int:
        """The clocks for `rows` of which `updates` are learned from, if neither stream stalls."""
        return rows * self.cycles_per_row + updates * self.cycles_per_update
