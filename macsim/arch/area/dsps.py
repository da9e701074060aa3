"""Which multipliers get the DSP blocks. Left alone, Yosys takes as many as it likes."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from macsim.arch.devices import Family

#: The operand widths of one block, and the narrowest product that Yosys gives one.
_BLOCKS: dict[Family, tuple[int, int, int]] = {
    "ice40": (16, 16, 11),
    "ecp5": (18, 18, 2),
    "xc7": (25, 18, 9),
}


class Claim(Protocol):
    @property
    def blocks(self) -> int:
        """The DSP blocks that it would take; 0 if it is too narrow for one."""

    @property
    def saving(self) -> int:
        """The one-bit partial products that it has in logic."""


AnyClaim = TypeVar("AnyClaim", bound=Claim)


def blocks_for(wide: int, narrow: int, product: int, family: Family) -> int:
    """What Yosys cuts a product into.

    >>> blocks_for(8, 8, 16, "ice40"), blocks_for(4, 4, 8, "ice40"), blocks_for(24, 8, 32, "ecp5")
    (1, 0, 2)
    """
    first, second, least = _BLOCKS[family]
    if narrow < 2 or product < least:
        return 0

    def slices(width: int, most: int) -> int:
        if width <= most:
            return 1
        if family == "xc7":  # Its blocks are signed, so each lower slice loses a bit.
            return 1 + -(-(width - most) // 17)
        return -(-width // most)

    return slices(wide, first) * slices(narrow, second)


def choose(multipliers: Sequence[AnyClaim], blocks: int) -> list[AnyClaim]:
    """Those that save the most logic with `blocks` DSP blocks: a knapsack, solved exactly."""
    wanting = [multiplier for multiplier in multipliers if multiplier.blocks]
    if sum(multiplier.blocks for multiplier in wanting) <= blocks:
        return wanting
    best: list[tuple[int, tuple[AnyClaim, ...]]] = [(0, ())] * (blocks + 1)
    for multiplier in wanting:
        takes, saves = multiplier.blocks, multiplier.saving
        for room in range(blocks, takes - 1, -1):
            saving, chosen = best[room - takes]
            if saving + saves > best[room][0]:
                best[room] = saving + saves, (*chosen, multiplier)
    return list(best[blocks][1])
