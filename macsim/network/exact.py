"""Typed decimals as exact numbers, and the integers that make a step decide as they do."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, TypeAlias

from macsim.errors import MacsimError
from macsim.network.activations import Activation

Number: TypeAlias = int | float | str | Fraction


def exactly(number: Number) -> Fraction:
    """A float counts as the decimal that it prints as, so 0.1 is one tenth.

    >>> exactly(0.1), exactly("-1/3")
    (Fraction(1, 10), Fraction(-1, 3))
    """
    # Text pasted from a book has a minus sign in place of the hyphen.
    text = str(number).strip().replace("\N{MINUS SIGN}", "-")
    try:
        if not re.search(r"[eE][-+]?[\d_]{4}", text):  # Such a power would take minutes to expand.
            return Fraction(text)
    except (ValueError, ZeroDivisionError):
        pass
    raise MacsimError(f"{text!r} is not a finite number; write it like 2, -0.75 or 1/3")


def exact_unit(values: Sequence[Fraction]) -> Fraction:
    """The largest number of which all `values` are whole multiples, or 1 if all are zero."""
    numerator = math.gcd(*(value.numerator for value in values))
    return Fraction(numerator or 1, math.lcm(*(value.denominator for value in values)))


def firing_bias(bias: Any, activation: Activation) -> Any:
    """The whole `b` for which `n + b >= 0` just when a whole `n` plus `bias` fires."""
    return -(-bias // 1) - 1 if activation == "strict_step" else bias // 1
