"""The choice of a kernel for a MAC and its weights: the quickest that a proof of range allows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from macsim.errors import MacsimError
from macsim.fixed import Format, Mac
from macsim.fixed.arrays import Codes
from macsim.fixed.mac import Survey
from macsim.kernels import instructions, lowering, processor
from macsim.kernels import operations as do
from macsim.kernels.plans import Plan, Problem, Span, plans
from macsim.kernels.program import Product
from macsim.kernels.step import Constant, Op
from macsim.kernels.tiling import Tiler, Tiling, tiled
from macsim.kernels.vectors import F32, I16, I32, I64, Lane


@dataclass(frozen=True)
class Strategy:
    """Which kernel runs a MAC, and why it is exact.

    `tile` is the rows and neurons whose sums share the registers. `cycles` is the estimate for
    one row by which strategies are ranked.
    """

    name: str
    tile: tuple[int, int]
    cycles: float
    reason: str

    def __str__(self) -> str:
        return f"{self.name} ({self.tile[0]}x{self.tile[1]} tile): {self.reason}"


#: Every strategy's name. Which of them apply depends on the operands and on the processor.
STRATEGIES = (
    *("lookup", "winograd", "vpdpbusd", "vpmaddubsw", "vpdpwssd", "vpmaddwd"),
    *("split", "portable", "stepwise"),
)


def result_lane(accumulator: Format) -> Lane:
    """int32 if it holds every code, or else int64, or else uint64."""
    lane = Lane.holding(accumulator.min, accumulator.max)
    return lane if lane.bits <= 64 else Lane("u", 64)


def _fills(lane: Lane, mac: Mac, accumulator: Format) -> bool:
    """Whether the accumulator saturates just as `lane` does, so that no sum needs a wider one."""
    same = (lane.min, lane.max) == accumulator.limits(mac.overflow)
    return same and lane in (I16, I32) and mac.overflow != "wrap" and mac.shift >= 0


def _rounds_in_float32(mac: Mac, largest: int) -> bool:
    """Whether products are exact in float32, where rounding them takes fewer instructions."""
    simple = mac.rounding in ("half_even", "toward_zero") and 0 < mac.shift < 64
    return simple and largest <= 2**24 and processor.features() >= processor.AVX2


@dataclass(frozen=True)
class Choice:
    strategy: Strategy
    plan: Plan
    build: Callable[[], Product] = field(repr=False)


class Chooser:
    """The kernels for checked `weights[inputs][neurons]` and `bias`.

    A `tiler` makes the step in place of `tiled`, and is given only plain tilings.
    """

    def __init__(self, weights: Codes, mac: Mac, bias: Codes, tiler: Tiler | None = None) -> None:
        self._tiled: Tiler = tiler or tiled
        self._only_plain = tiler is not None
        self._weights, self._mac, self._bias = weights, mac, bias
        self._survey = Survey.of(weights)
        self.accumulator = mac.accumulator(self._survey, bias)
        self.overflows = mac.can_overflow(self._survey, bias)
        self._span = Span(int(weights.min()), int(weights.max())) if weights.size else Span(0, 0)

    def choices(self) -> list[Choice]:
        """The best of each name, best first."""
        mac = self._mac
        if mac.shift > 0:
            found = [self.stepwise(f"each product loses {mac.shift} bits")]
        elif self.overflows and mac.overflow != "wrap":
            found = [self.stepwise(f"a sum can saturate {self.accumulator}")]
        else:
            found = sorted(self._modular(), key=lambda choice: choice.plan.cycles)
        best: dict[str, Choice] = {}
        for choice in found:
            best.setdefault(choice.strategy.name, choice)
        return list(best.values())

    def choose(self, name: str | None = None) -> Choice:
        choices = self.choices()
        for choice in choices:
            if name in (None, choice.strategy.name):
                return choice
        raise MacsimError(
            f"the strategy {name!r} is not one that is exact for these operands on this processor; "
            f"use one of {', '.join(choice.strategy.name for choice in choices)}"
        )

    def _choice(self, plan: Plan, reason: str, build: Callable[[], Product]) -> Choice:
        instruction = plan.tiling.instruction
        width = 1 if plan.tiling.along else instruction.vectors * instruction.neurons
        return Choice(
            Strategy(plan.name, (instruction.rows, width), plan.cycles, reason), plan, build
        )

    def _modular(self) -> Iterator[Choice]:
        """Products are whole and nothing saturates, so they may be added in any order."""
        mac, survey, accumulator = self._mac, self._survey, self.accumulator
        total = I32
        if accumulator.bits > 32 and not Span(*Mac(mac.x, mac.w).reach(survey)).within(I32):
            total = I64
        target, start, after = result_lane(accumulator), self._bias.astype(np.int64), []
        if self.overflows or mac.shift or target.bits > total.bits:
            start, after = (
                start * 0,
                [
                    Op(do.multiply, factor=Constant(1 << -mac.shift, target)),
                    Op(do.add, term=Constant(self._bias, target)),
                    *lowering.fit(accumulator, "wrap", target),
                ],
            )
        problem = Problem(
            mac.x, self._weights, self._span, mac.w.spacing, survey, total, self._tiled
        )
        ranges = f"x is {mac.x}, the weights lie in {self._span.low}..{self._span.high}"
        for plan in plans(problem):
            if self._only_plain and not plan.tiling.plain:
                continue

            def build(plan: Plan = plan) -> Product:
                return plan.build(start)._replace(after=after)

            yield self._choice(
                plan, f"{ranges}, and sums fit {total.bits} bits; {plan.proof}", build
            )

    def stepwise(self, reason: str, counts: bool = False) -> Choice:
        """Each lane follows one neuron through its products, in index order."""
        mac, accumulator, weights = self._mac, self.accumulator, self._weights
        largest = max(-mac.x.min, mac.x.max) * max(-self._span.low, self._span.high, 1)
        rescaling = lowering.rescale(
            largest, mac.shift, mac.rounding, accumulator, 32 if counts else 16
        )
        each_sum = lowering.fit(accumulator, mac.overflow, rescaling.lane) * self.overflows
        alone = lowering.rescale(
            largest, mac.shift, mac.rounding, Format(1), max(accumulator.bits, 16)
        )
        if fills := not counts and _fills(alone.lane, mac, accumulator):
            rescaling, each_sum = alone, []
        each_product, lane = rescaling
        operands = lane if lane.bits <= 32 else Lane.holding(mac.x.min, mac.x.max, *self._span)
        if lane == I32 and _rounds_in_float32(mac, largest):
            weights, operands = np.ldexp(weights.astype(np.float32), -mac.shift), F32
            each_product = lowering.to_integer(mac.rounding, I32)
        total = I64 if counts else result_lane(accumulator)
        tiling = Tiling(
            instructions.portable(operands, lane, rows=4),
            total,
            each_product=each_product,
            each_sum=each_sum,
            saturates=fills and self.overflows,
            counts=counts,
        )

        def build(start: Codes) -> Product:
            return Product([], operands, [self._tiled(tiling, [weights], start)], [])

        plan = Plan("stepwise", tiling, tiling.cycles(*weights.shape), 1, reason, build)
        return self._choice(plan, reason, lambda: build(self._bias))
