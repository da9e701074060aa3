"""The most that a strategy's instructions can do: its inner loop with nothing around it."""

from collections.abc import Callable

import numpy as np

from macsim.kernels import driver
from macsim.kernels.packing import panels
from macsim.kernels.step import aligned_zeros
from macsim.kernels.tiling import Tiling, circling

_TURNS = 200_000


def peak(tiling: Tiling, macs: float) -> tuple[Callable[[], object], int]:
    """A call that runs one tile on operands that stay in the nearest cache, and its MACs.

    `macs` is how many a lane does in a turn.
    """
    instruction = tiling.instruction
    step, row_bytes = circling(tiling, _TURNS)
    # Zeros are valid input for every instruction. An odd count of lines spreads the rows in cache.
    x = aligned_zeros(instruction.rows * (row_bytes + 64)).reshape(instruction.rows, -1)
    out = np.empty((len(x), step.channels * step.lane.size), np.uint8)

    def run() -> object:
        table = np.array([[step.function, step.constants, out.shape[1]]], np.int64)
        return driver.entry()(table, x, out, out, np.zeros(0, np.int64), len(x), 0)

    lanes = instruction.lanes if tiling.along else panels(instruction, False)[0]
    return run, int(_TURNS * len(x) * lanes * macs)
