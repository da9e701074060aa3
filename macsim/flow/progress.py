"""How long steps tell a caller what they are doing."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, step: str, fraction: float | None = None, /) -> None:
        """Called when `step` starts, and again with the fraction done if that can be known."""


def silent(step: str, fraction: float | None = None, /) -> None:
    """The default, which shows nothing."""
