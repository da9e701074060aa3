"""The names of the rounding and overflow modes."""

from typing import Literal, get_args

from macsim.errors import MacsimError

Rounding = Literal[
    "floor",
    "ceil",
    "toward_zero",
    "half_up",
    "half_down",
    "half_even",
    "half_away",
    "half_toward_zero",
]
Overflow = Literal["saturate", "saturate_symmetric", "wrap"]

ROUNDINGS: tuple[Rounding, ...] = get_args(Rounding)
OVERFLOWS: tuple[Overflow, ...] = get_args(Overflow)


def check_modes(rounding: str = "half_even", overflow: str = "saturate") -> None:
    """Refuse a mode that does not exist."""
    for kind, mode, known in (("rounding", rounding, ROUNDINGS), ("overflow", overflow, OVERFLOWS)):
        if mode not in known:
            raise MacsimError(f"unknown {kind} mode {mode!r}; use one of {', '.join(known)}")


def rounding_offsets(rounding: Rounding, shift: int) -> tuple[int, int, int]:
    """Every rounding mode as one addition before a right shift, for kernels and hardware.

    With `positive, negative, odd = rounding_offsets(rounding, shift)`, `n * 2**-shift` rounds to
    `(n + (negative if n < 0 else positive) + (odd & n >> shift)) >> shift`.

    >>> rounding_offsets("half_even", 4)
    (7, 7, 1)
    """
    if shift <= 0:
        return 0, 0, 0
    half, most = 1 << shift - 1, (1 << shift) - 1
    return {
        "floor": (0, 0, 0),
        "ceil": (most, most, 0),
        "toward_zero": (0, most, 0),
        "half_up": (half, half, 0),
        "half_down": (half - 1, half - 1, 0),
        "half_even": (half - 1, half - 1, 1),
        "half_away": (half, half - 1, 0),
        "half_toward_zero": (half - 1, half, 0),
    }[rounding]
