"""The arithmetic of MAC lanes that several layers share."""

from collections.abc import Iterable
from dataclasses import dataclass

from macsim.errors import MacsimError
from macsim.fixed import Format, Mac, Overflow, Rounding
from macsim.network.stages import MAX_SHIFT


def covering(formats: Iterable[Format]) -> Format:
    """The narrowest plain integer format that holds every code of every one of `formats`."""
    lows, highs = zip(*((format.min, format.max) for format in formats), strict=True)
    return Format.covering(min(lows), max(highs))


@dataclass(frozen=True)
class Rule:
    """How a product joins the sum: shifted right and rounded, then added and kept in `limit`.

    With no `limit` the sum cannot overflow. The default rule is exact.
    """

    shift: int = 0
    rounding: Rounding = "floor"
    limit: Format | None = None
    overflow: Overflow = "wrap"

    @classmethod
    def of(cls, mac: Mac, can_overflow: bool) -> "Rule":
        """The rule of `mac`, without the settings that never act, so that layers can share it."""
        rounding = mac.rounding if mac.shift > 0 else "floor"
        if mac.acc is None or not can_overflow:
            return cls(mac.shift, rounding)
        return cls(mac.shift, rounding, Format(mac.acc.bits, 0, mac.acc.signed), mac.overflow)

    @property
    def saturates(self) -> bool:
        """Whether the order of the additions can change the sum."""
        return self.overflow != "wrap"

    def check(self, mac: Mac, subject: str, unit: str) -> None:
        """Refuse a rule of `mac` that acts on sums too wide for the cycle models."""
        product = max(map(abs, mac.product_range))
        total = (product << max(0, -self.shift)) + (1 << self.limit.bits if self.limit else 0)
        if self != Rule() and (total > 2**62 or self.shift > MAX_SHIFT):
            raise MacsimError(
                f"{subject} rounds or limits sums of more than 63 bits, which the "
                f"{unit} cannot; use narrower formats, or an exact accumulator"
            )


@dataclass(frozen=True)
class Datapath:
    """Registers wide enough for every layer, `width` products a clock, and the rules in use."""

    x: Format
    w: Format
    acc: Format
    width: int = 1
    rules: tuple[Rule, ...] = (Rule(),)

    @classmethod
    def of(cls, mac: Mac, depth: int | None, component: str) -> "Datapath":
        """For any codes of `mac`. An exact sum has up to `depth` products and a bias no larger."""
        if mac.acc is not None:
            acc = mac.acc
        elif depth is not None and depth >= 1:
            low, high = mac.product_range
            acc = Format.covering(2 * depth * low, 2 * depth * high, mac.frac, signed=True)
        else:
            raise MacsimError(
                f"an exact {component} needs `depth`, the most products in a sum, to size its "
                "accumulator; give a depth of 1 or more, or a Mac with an `acc`"
            )
        return cls(covering([mac.x]), covering([mac.w]), acc, rules=(Rule.of(mac, True),))

    @property
    def rescales(self) -> bool:
        return any(rule.shift for rule in self.rules)

    @property
    def latency(self) -> int:
        """Clocks from the operands to the accumulator that includes their products.

        One each for the operand registers, the multipliers, the rounding if there is any, every
        level of the adder tree, and the accumulator.
        """
        return 3 + self.rescales + (self.width - 1).bit_length()
