"""What stays in the SRAMs while a product runs, and so what crosses to and from DRAM.

A *strip* is one turn of the outermost loop: a column fold of a systolic array with all its row
folds, or one row of `x` on a vector unit. Each strip reads the whole of one operand, which is
*shared*, and its *own* slice of the other, and finishes its slice of the outputs.

            a strip spans   shared    own slice is read   partial sums wait in
    os      n               inputs    by every fold       the cells
    ws      n               inputs    once                the output SRAM
    is      m               weights   once                the output SRAM
    vector  one row of m    weights   by every fold       the lanes

Half of an SRAM keeps as much as fits of what will be read again. The rest is fetched each time.
"""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

from macsim.arch.gemm import Gemm, Tiling
from macsim.arch.spec import Arch, Vector

Room = tuple[int | None, int | None, int | None]
"""The bits in half of the input, weight and output SRAMs. None is enough for anything."""


class Strip(NamedTuple):
    """`repeats` strips alike, and the bits that each moves to or from DRAM."""

    repeats: int
    inputs: float
    weights: float
    sums: float  #: spilled, and as many fetched back
    outputs: float

    @property
    def bits(self) -> float:
        return self.inputs + self.weights + 2 * self.sums + self.outputs


class Moves(NamedTuple):
    """The elements of one group of one batch that enter or leave the SRAMs."""

    inputs: int  #: written to the input SRAM, from DRAM or by the layer before
    inputs_fetched: int
    weights_fetched: int
    sums_spilled: int
    outputs_written: int
    strips: tuple[Strip, ...]


def _beyond(elements: int, room: int | None, width: int) -> int:
    """How many of `elements` do not fit."""
    return 0 if room is None else max(0, elements - room // width)


def _share(elements: int, share: float) -> int:
    return elements if share == 1 else ceil(elements * share)


class Walk:
    """The order in which `arch` visits one group of `rows` copies of `gemm`, stacked along m."""

    def __init__(self, gemm: Gemm, arch: Arch, rows: int = 1) -> None:
        self.gemm = gemm if rows == 1 else replace(gemm, m=gemm.m * rows)
        self.inputs = gemm.inputs * rows
        tiling = Tiling.of(self.gemm, arch)
        m, n, k = self.gemm.m, gemm.n, gemm.k
        down = min(tiling.rows, tiling.size(tiling.down))
        across = min(tiling.columns, tiling.size(tiling.across))
        vector = isinstance(arch, Vector)
        self.shares_inputs = not vector and tiling.across == "n"
        self.span, self.depth = (n, m) if self.shares_inputs else (m, n)
        self.tile = 1 if vector else across  #: how much of `span` a strip takes
        self.strips = -(-self.span // self.tile)
        self.folds = tiling.column_folds if vector else tiling.row_folds  #: of a strip
        holds_sums = vector or tiling.streamed == "k"
        self.rereads = self.folds - 1 if holds_sums else 0
        self.revisits = 0 if holds_sums else self.folds - 1
        #: in proportion to a strip's clocks; a fold is no shorter than a load or a drain
        self.length = 1 if vector else self.folds * max(tiling.steps, tiling.rows)

        shared, own = m * k * self.strips, k * n * (self.rereads + 1)
        if not self.shares_inputs:
            own, shared = m * k * (self.rereads + 1), k * n * self.strips
        self.input_reads, self.weight_reads = (shared, own) if self.shares_inputs else (own, shared)

        #: the input rows under a filter, which overlapping windows share
        self.lines = 0
        if (window := gemm.window) and self.inputs < m * k:
            self.lines = min(window.filter_height * window.width * window.channels, gemm.inputs)

        widths = gemm.widths
        if vector:
            x, w = down, down * across
        else:
            x, w = (down, across) if self.shares_inputs else (across, down)
        y = max(widths.acc, widths.y) if self.revisits else widths.y
        #: the bits of one clock's inputs, weights and outputs
        self.beat = x * widths.x, w * widths.w, across * y
        self.last_outputs = across * widths.y

    @property
    def reused(self) -> tuple[int, int, int]:
        """The bits of inputs, weights and sums to keep if nothing is to be fetched twice."""
        gemm, widths = self.gemm, self.gemm.widths
        own = self.tile * gemm.k if self.rereads else 0
        if self.shares_inputs:
            x, w = self.inputs if self.strips > 1 else 0, own
        else:
            x, w = own, gemm.k * gemm.n if self.strips > 1 else 0
        sums = self.tile * self.depth if self.revisits else 0
        return max(x, self.lines) * widths.x, w * widths.w, sums * widths.acc

    def moves(self, room: Room, off_chip: tuple[float, float, float]) -> Moves:
        """`off_chip` holds the shares of the inputs and weights that start in DRAM, and of the
        outputs that end there.
        """
        gemm, widths = self.gemm, self.gemm.widths
        weights = gemm.k * gemm.n
        sweep = self.inputs  # the inputs fetched in one pass over them
        if lost := _beyond(self.lines, room[0], widths.x):
            sweep += -(-(gemm.m * gemm.k - self.inputs) * lost // self.lines)
        inputs, fresh = _share(sweep, off_chip[0]), _share(weights, off_chip[1])
        outputs = _share(gemm.m * gemm.n, off_chip[2])
        if self.shares_inputs:
            first, own, own_room, own_width = inputs, fresh, room[1], widths.w
            again = -(-sweep * _beyond(self.inputs, room[0], widths.x) // self.inputs)
        else:
            first, own, own_room, own_width = fresh, inputs, room[0], widths.x
            again = _beyond(weights, room[1], widths.w)

        runs = [(1, self.tile, first)]
        if self.strips > 2:
            runs.append((self.strips - 2, self.tile, again))
        if self.strips > 1:
            runs.append((1, self.span - (self.strips - 1) * self.tile, again))
        strips = []
        shared_total, own_total, spilled = first + (self.strips - 1) * again, own, 0
        for count, extent, shared in runs:
            refetched = self.rereads * _beyond(extent * gemm.k, own_room, own_width)
            sums = self.revisits * _beyond(extent * self.depth, room[2], widths.acc)
            own_total += count * refetched
            spilled += count * sums
            mine = own * extent / self.span + refetched
            x, w = (shared, mine) if self.shares_inputs else (mine, shared)
            done = outputs * extent / self.span
            strips.append(
                Strip(count, x * widths.x, w * widths.w, sums * widths.acc, done * widths.y)
            )
        x, w = (shared_total, own_total) if self.shares_inputs else (own_total, shared_total)
        return Moves(x + sweep - inputs, x, w, spilled, outputs, tuple(strips))
