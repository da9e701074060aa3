"""The errors that macsim raises on purpose. Each message names the cause and a remedy."""

from numbers import Integral


class MacsimError(ValueError):
    """The input is at fault: a file, a setting or an array. Commands exit with status 2."""


class CheckFailed(MacsimError):
    """The input was understood, but a check of the result failed. Commands exit with status 1."""


def whole(number: object, name: str, low: int = 1, high: int | None = None, why: str = "") -> int:
    """`number` as an int, if it is one from `low` to `high`. `why` explains the upper limit."""
    if isinstance(number, Integral) and not isinstance(number, bool):
        value = int(number)
        if low <= value and (high is None or value <= high):
            return value
    limits = f"of {low} or more" if high is None else f"from {low} to {high:,}{why}"
    raise MacsimError(f"{name} must be a whole number {limits}, not {number!r}")
