"""How long stepping will take, so that a run of hours says so before it starts."""

from numbers import Real

from macsim.arch import Arch
from macsim.errors import MacsimError

MAX_HOURS = 1.0

# Rough nanoseconds for a clock, and for each cell in it with exact products and with defects.
_CLOCK, _CELL, _DEFECTIVE_CELL = 15.0, 0.08, 2.0


def stepping_seconds(arch: Arch, clocks: int, defective: bool = False) -> float:
    """An estimate, good to a small factor."""
    return clocks * (_CLOCK + arch.multipliers * (_DEFECTIVE_CELL if defective else _CELL)) / 1e9


def announce(clocks: int, seconds: float, max_hours: float, instead: str) -> str:
    """The step's name for a progress line. Past `max_hours` it is refused."""
    if not isinstance(max_hours, Real) or not max_hours > 0:
        raise MacsimError(f"the time limit is a positive number of hours, not {max_hours!r}")
    if seconds > 3600 * max_hours:
        raise MacsimError(
            f"stepping {clocks:,} clocks would take about {_spoken(seconds)} (an estimate), and "
            f"the limit is {_spoken(3600 * max_hours)}; {instead}, or raise --max-hours"
        )
    return "Running the cycle model" + (f" (about {_spoken(seconds)})" if seconds > 30 else "")


def _spoken(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1)):
        if seconds >= size:
            count = round(seconds / size, 1 if seconds < 10 * size else 0)
            return f"{count:,.12g} {unit}{'s' * (count != 1)}"
    return f"{seconds:.2g} seconds"
