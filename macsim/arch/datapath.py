"""The arithmetic of MAC lanes that several layers share."""

from collections.abc import Iterable
from dataclasses import dataclass

from macsim.fixed import Format, Mac, Overflow, Rounding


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


@dataclass(frozen=True)
class Datapath:
    """Registers wide enough for every layer, `width` products a clock, and the rules in use."""

    x: Format
    w: Format
    acc: Format
    width: int = 1
    rules: tuple[Rule, ...] = (Rule(),)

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
