"""How a product is cut into passes of tiles, what that costs, and the step that runs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from macsim.fixed.arrays import Codes
from macsim.kernels import processor
from macsim.kernels.instructions import Instruction, Lookup
from macsim.kernels.packing import pack, panels, turn_depth
from macsim.kernels.step import Constant, Op, Step, round_up
from macsim.kernels.tiles import CIRCLE, loops
from macsim.kernels.vectors import U8, Lane

UNLIMITED = 2**40
_PANEL_BYTES = 2**16  # The most weights that a tile passes before the next meets them again.


class Plane(NamedTuple):
    """A digit of x, `offset` bytes into a row, against `weights[matrix]`, worth `2**shift`."""

    offset: int = 0
    matrix: int = 0
    shift: int = 0


@dataclass(frozen=True)
class Tiling:
    """How to use an instruction. A pass has at most `most_turns`, and outputs are `total`."""

    instruction: Instruction
    total: Lane
    along: bool = False  #: lanes share out the inputs instead of the neurons
    most_turns: int = UNLIMITED
    period: int = UNLIMITED
    planes: tuple[Plane, ...] = (Plane(),)
    row_term: bool = False  #: a row of x starts with a number to take from its sums

    #: A lossy accumulator's operations after each product and each addition. It `saturates` if
    #: its limits are its lane's own. If it `counts`, the output is how often a sum was changed.
    each_product: list[Op] | None = None
    each_sum: list[Op] = field(default_factory=list)
    saturates: bool = False
    counts: bool = False

    @property
    def plain(self) -> bool:
        """Whether each word of x is neighbouring inputs, so that a map can be read in place."""
        rewritten = isinstance(self.instruction, Lookup) or any(one.offset for one in self.planes)
        return not (self.along or rewritten)

    def turns(self, depth: int) -> int:
        return -(-depth // turn_depth(self.instruction, self.along))

    def pass_turns(self, depth: int) -> int:
        """Passes are of about equal length, and whole periods where they can be."""
        instruction, turns = self.instruction, max(1, self.turns(depth))
        if self.each_product is not None:
            return turns
        panel = (
            instruction.words
            * instruction.vector_bytes
            * (1 if self.along else instruction.vectors)
        )
        most = min(self.most_turns, _PANEL_BYTES // panel)
        even = -(-turns // -(-turns // most))
        return min(round_up(even, self.period), most) if self.period < even else even

    def cycles(self, depth: int, neurons: int) -> float:
        """An estimate for one row, good enough to choose by."""
        instruction, turns, ports = self.instruction, self.turns(depth), processor.vector_ports()
        passes = -(-turns // self.pass_turns(depth))
        steps = len(self.each_product or ()) * 4 + len(self.each_sum) * 2
        column = turns * (instruction.cycles + steps / ports)
        column += max(passes, turns / self.period) * instruction.widening / ports
        storing = instruction.results * (1 if self.total == instruction.sums else 4)
        column += passes * ((5 if self.along else storing) + 2 * bool(instruction.partial))
        return column * len(self.planes) * -(-neurons // panels(instruction, self.along)[-1])


Tiler: TypeAlias = Callable[[Tiling, list[Codes], Codes], Step]


def tiled(
    tiling: Tiling, weights: list[Codes], start: Codes, tables: NDArray[np.uint8] | None = None
) -> Step:
    """`start + x @ weights`, where `weights` has a matrix for each of its digits."""
    depth, neurons = weights[0].shape
    blocks, passes = cut(tiling, weights)
    loop = tile_op(tiling, blocks, start, tables, passes, neurons)
    return Step(loop, neurons, tiling.total, tiling.cycles(depth, neurons), divisible=True)


def cut(
    tiling: Tiling, weights: list[Codes]
) -> tuple[list[NDArray[np.uint8]], list[tuple[int, ...]]]:
    """The packed weights in pieces, and the passes as `Settings` describes them."""
    instruction, depth = tiling.instruction, len(weights[0])
    turns, length = tiling.turns(depth), tiling.pass_turns(depth)
    rows = turn_depth(instruction, tiling.along)
    blocks, size = [], 0
    passes: list[tuple[int, ...]] = []
    for turn in range(0, max(turns, 1), length):
        places = []
        for matrix in weights:
            blocks.append(
                pack(instruction, matrix[turn * rows : (turn + length) * rows], tiling.along)
            )
            places.append(size)
            size += len(blocks[-1])
        x = turn * rows * instruction.x.size
        count = min(length, turns - turn)
        passes += [(x + one.offset, places[one.matrix], count, one.shift) for one in tiling.planes]
    return blocks, passes


def circling(tiling: Tiling, turns: int) -> tuple[Step, int]:
    """One tile that goes round the same few operands for `turns`, and the bytes in a row of x."""
    instruction = tiling.instruction
    neurons, reach = panels(instruction, tiling.along)[0], CIRCLE * instruction.words
    weights = np.random.default_rng(0).integers(0, 16, reach * instruction.vectors * 64, np.uint8)
    weights *= instruction.w.kind != "f"  # As floats, these bytes would be slow subnormals.
    passes = [(0, 0, turns, 0)]
    loop = tile_op(tiling, [weights], np.zeros(neurons, np.int64), weights, passes, neurons)
    loop.arguments.update(period=Constant(turns), circles=True)
    return Step(loop, neurons, tiling.total, 0), reach * 64


def tile_op(
    tiling: Tiling,
    blocks: list[NDArray[np.uint8]],
    start: Codes,
    tables: NDArray[np.uint8] | None,
    passes: Sequence[tuple[int, ...]],
    neurons: int,
) -> Op:
    lossy = tiling.each_product is not None
    return Op(
        loops,
        instruction=tiling.instruction,
        along=tiling.along,
        total=tiling.total,
        shifts=any(plane.shift for plane in tiling.planes),
        row_term=tiling.row_term,
        each_product=tiling.each_product,
        each_sum=tiling.each_sum,
        saturates=tiling.saturates,
        counts=tiling.counts,
        circles=False,
        weights=Constant(blocks, U8),
        tables=Constant(np.zeros(0, np.uint8) if tables is None else tables, U8),
        start=Constant(start, tiling.instruction.sums if lossy else tiling.total),
        passes=Constant(np.array(passes, np.int64)),
        pass_count=Constant(len(passes)),
        period=Constant(tiling.period),
        neurons=Constant(neurons),
    )
