"""How a matrix product's work is spread over the cells, in closed form."""

import numpy as np
from numpy.typing import NDArray

from macsim.arch.gemm import Gemm, Tiling
from macsim.arch.spec import Arch


def products_per_cell(gemm: Gemm, arch: Arch) -> NDArray[np.int64]:
    """`[row][column]`, over all folds and groups. An edge fold uses the top left cells.

    >>> from macsim.arch.spec import Systolic
    >>> products_per_cell(Gemm("ragged", m=3, n=4, k=10), Systolic(2, 3, "os")).tolist()
    [[40, 20, 20], [20, 10, 10]]
    """
    tiling = Tiling.of(gemm, arch)
    down, across = (
        (tiling.size(axis) - np.arange(side, dtype=np.int64) + side - 1) // side
        for axis, side in ((tiling.down, tiling.rows), (tiling.across, tiling.columns))
    )
    return np.outer(down, across) * (gemm.groups * tiling.steps)
