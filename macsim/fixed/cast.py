"""The reference cast, one exact number at a time. Every faster cast is tested against it."""

from fractions import Fraction

from macsim.fixed.formats import Format
from macsim.fixed.modes import Overflow, Rounding


def divide(numerator: int, denominator: int, rounding: Rounding) -> int:
    """`numerator / denominator` as an integer, for a positive denominator."""
    below, remainder = divmod(numerator, denominator)
    if remainder == 0:
        return below
    if rounding.startswith("half") and 2 * remainder != denominator:
        return below + (2 * remainder > denominator)
    match rounding:
        case "floor" | "half_down":
            return below
        case "ceil" | "half_up":
            return below + 1
        case "toward_zero" | "half_toward_zero":
            return below + (numerator < 0)
        case "half_away":
            return below + (numerator > 0)
        case "half_even":
            return below + below % 2


def rescale(number: int, shift: int, rounding: Rounding) -> int:
    """`number * 2**-shift` as an integer."""
    return divide(number, 2**shift, rounding) if shift > 0 else number << -shift


def fit(number: int, format: Format, overflow: Overflow) -> int:
    """`number` brought into the format's range."""
    low, high = format.limits(overflow)
    if overflow == "wrap":
        return low + (number - low) % (high - low + 1)
    return min(max(number, low), high)


def cast(
    value: Fraction | float,
    format: Format,
    rounding: Rounding = "half_even",
    overflow: Overflow = "saturate",
) -> int:
    """The code for a finite value. A bipolar code is the value's sign, with +1 for zero.

    >>> cast(0.40625, Format(8, 4)), cast(9, Format(8, 4))
    (6, 127)
    """
    if format.bipolar:
        return 1 if value >= 0 else -1
    scaled = Fraction(value) * Fraction(2) ** format.frac
    return fit(divide(scaled.numerator, scaled.denominator, rounding), format, overflow)
