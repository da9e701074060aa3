"""The step that multiplies and accumulates: the one generator of inner loops.

A tile of sums stays in registers for a *pass* over some of the inputs. Each turn of its loop loads
a vector of weights for each column of the tile and broadcasts a word of inputs for each row.

                    panel of 4 vectors     of 2      of 1, stored under a mask
                  +---------------------+----------+-----+
    6 rows a tile |                     |          |     |      Tiles go down a panel, so that
                  +---------------------+----------+-----+      its weights stay in cache.
    then 1        +---------------------+----------+-----+

The first pass adds its sums to the bias, and each later one to the output so far. A pass ends
when its panel would leave the cache or its sums could overflow, and each pair of digits of split
operands has passes of its own. Within a pass, partial sums are widened every `period` turns.

Rows of x come from a program's scratch, where they are padded to whole cache lines. So the last
turn may read past the last input, but only into padding, and only to multiply it by zero.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from macsim.fixed.arrays import Codes
from macsim.kernels import processor
from macsim.kernels.instructions import Instruction
from macsim.kernels.packing import pack, panels, spans, turn_depth
from macsim.kernels.step import Array, Block, Constant, Op, Place, Step, round_up
from macsim.kernels.vectors import U8, Cell, Lane, Pointer, Value, Variable

UNLIMITED = 2**40
_PANEL_BYTES = 2**16  # The most weights that a tile passes before the next meets them again.
CIRCLE = 32  # The turns whose operands a run for the peak rate goes round.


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
        column += passes * (5 if self.along else storing)
        return column * len(self.planes) * -(-neurons // panels(instruction, self.along)[-1])


def tiled(
    tiling: Tiling, weights: list[Codes], start: Codes, tables: NDArray[np.uint8] | None = None
) -> Step:
    """`start + x @ weights`, where `weights` has a matrix for each of its digits."""
    instruction, (depth, neurons) = tiling.instruction, weights[0].shape
    turns, length = tiling.turns(depth), tiling.pass_turns(depth)
    rows = turn_depth(instruction, tiling.along)
    blocks, passes, size = [], [], 0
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
    loop = _op(tiling, blocks, start, tables, passes, neurons)
    return Step(loop, neurons, tiling.total, tiling.cycles(depth, neurons), divisible=True)


def circling(tiling: Tiling, turns: int) -> tuple[Step, int]:
    """One tile that goes round the same few operands for `turns`, and the bytes in a row of x."""
    instruction = tiling.instruction
    neurons, reach = panels(instruction, tiling.along)[0], CIRCLE * instruction.words
    weights = np.random.default_rng(0).integers(0, 16, reach * instruction.vectors * 64, np.uint8)
    weights *= instruction.w.kind != "f"  # As floats, these bytes would be slow subnormals.
    passes = [(0, 0, turns, 0)]
    loop = _op(tiling, [weights], np.zeros(neurons, np.int64), weights, passes, neurons)
    loop.arguments.update(period=Constant(turns), circles=True)
    return Step(loop, neurons, tiling.total, 0), reach * 64


def _op(
    tiling: Tiling,
    blocks: list[NDArray[np.uint8]],
    start: Codes,
    tables: NDArray[np.uint8] | None,
    passes: list[tuple[int, int, int, int]],
    neurons: int,
) -> Op:
    lossy = tiling.each_product is not None
    return Op(
        _Loops,
        instruction=tiling.instruction,
        along=tiling.along,
        total=tiling.total,
        shifts=len(tiling.planes) > 1,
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


class _Pass(NamedTuple):
    inputs: Pointer
    weights: Pointer
    turns: Value
    shift: Value
    first: Value


@dataclass
class _Loops:
    """Making one writes the code."""

    block: Block
    instruction: Instruction
    along: bool
    total: Lane
    shifts: bool
    row_term: bool
    each_product: list[Op] | None
    each_sum: list[Op]
    saturates: bool
    counts: bool
    circles: bool
    weights: Array
    tables: Array
    start: Array
    passes: Array
    pass_count: Value
    period: Value
    neurons: Value

    def __post_init__(self) -> None:
        block, writer = self.block, self.block.writer
        heights = sorted({self.instruction.rows, 1}, reverse=True)
        with writer.loop(0, self.pass_count) as number:
            x, w, turns, shift = (self.passes.load(number * 4 + k, 0) for k in range(4))
            current = _Pass(
                block.source + x, self.weights.start + w, turns, shift, number.equals(0)
            )
            for width, left, right in spans(self.neurons, panels(self.instruction, self.along)):
                with writer.loop(*block.share(left, right, width), width) as neuron:
                    for height, top, bottom in spans(block.rows, heights):
                        with writer.loop(top, bottom, height) as row:
                            self._tile(current, row, height, neuron, width)

    def _tile(self, current: _Pass, row: Value, height: int, neuron: Value, width: int) -> None:
        instruction, block, writer = self.instruction, self.block, self.block.writer
        across = 1 if self.along else instruction.neurons
        lanes, columns = 0 if self.along else instruction.lanes, width // across
        cells = [(r, c) for r in range(height) for c in range(columns)]
        # Sums that are as wide as the output start from it, and save an addition at the end.
        lossy = self.each_product is not None
        seeded = lossy or not (
            instruction.partial or self.along or self.shifts or self.total != instruction.sums
        )

        offset = neuron * self.total.size

        def outputs(r: int) -> Pointer:
            return block.target + (row + r) * block.target_stride + offset

        def mask(at: int) -> Value | None:
            return writer.first(self.neurons - neuron - at, lanes) if width == across > 1 else None

        def so_far(r: int) -> Callable[[int], Value]:
            """What the sums of a row's neurons, from one on, are to be added to."""
            if lossy:
                return lambda at: self.start.load(neuron + at, lanes)
            before = outputs(r).unless(current.first, self.start.start + offset).pinned()
            term = (block.source + (row + r) * block.source_stride).load(self.total)
            lost = current.first.choose(term, 0) if self.row_term else 0
            return lambda at: (
                (before + at * self.total.size).load(self.total, lanes, mask(at)) - lost
            )

        zeros = instruction.zeros(writer, instruction.partial or instruction.sums)
        sums: dict[tuple[int, int], Variable] = {}
        for r in range(height):
            first = so_far(r) if seeded else lambda at: zeros
            sums |= {(r, c): Variable(first(c * across)) for c in range(columns)}
        events = {cell: Variable(zeros) for cell in cells if self.counts}
        lines = [(current.inputs + (row + r) * block.source_stride).pinned() for r in range(height)]
        word = instruction.vector_bytes if self.along else instruction.word.size
        step = columns * instruction.vector_bytes
        neuron_bytes = instruction.words * instruction.vector_bytes // across
        panel = current.weights + neuron * current.turns * neuron_bytes

        def turns(begin: Value | int, end: Value) -> None:
            with writer.loop(begin, end) as turn:
                first = (turn & CIRCLE - 1 if self.circles else turn) * instruction.words
                indices = [first + k for k in range(instruction.words)]
                w = [
                    [
                        instruction.weights(panel + k * step + c * instruction.vector_bytes)
                        for k in indices
                    ]
                    for c in range(columns)
                ]
                for r, line in enumerate(lines):
                    x = [self._inputs(line + k * word) for k in indices]
                    for c in range(columns):
                        self._accumulate(sums[r, c], events.get((r, c)), x, w[c])

        wide: dict[tuple[int, int], list[Cell | Variable]]
        if instruction.partial:
            empty = [vector.like(0) for vector in instruction.widen(zeros)]
            if len(cells) * (1 + len(empty)) + columns + 2 <= instruction.registers:
                wide = {cell: [Variable(one) for one in empty] for cell in cells}
            else:
                memory, slots = writer.stack(64 * len(cells) * len(empty)), itertools.count(0, 64)
                wide = {cell: [Cell(memory + next(slots), one) for one in empty] for cell in cells}
            with writer.loop(0, current.turns, self.period) as begin:
                turns(begin, (begin + self.period).least(current.turns))
                for cell in cells:
                    for kept, more in zip(
                        wide[cell], instruction.widen(sums[cell].get()), strict=True
                    ):
                        kept.set(kept.get() + more)
                    sums[cell].set(zeros)
        else:
            turns(0, current.turns)
            wide = {cell: [(events or sums)[cell]] for cell in cells}

        for r in range(height):
            place, before = outputs(r).pinned(), None if seeded else so_far(r)
            for c in range(columns):
                for k, result in enumerate(instruction.finish([one.get() for one in wide[r, c]])):
                    at = c * across + k * lanes
                    value = (result.sum() if self.along else result).to(self.total)
                    if self.shifts:
                        value <<= current.shift
                    (place + at * self.total.size).store(
                        before(at) + value if before else value, mask(at)
                    )

    def _inputs(self, word: Pointer) -> Value:
        if self.along:
            return self.instruction.weights(word)
        return self.instruction.inputs(word, self.tables.start)

    def _accumulate(
        self, sums: Variable, events: Variable | None, x: list[Value], w: list[Value]
    ) -> None:
        if self.each_product is None:
            sums.set(self.instruction.accumulate(sums.get(), x, w))
            return
        place = Place(self.block, self.neurons)
        term = place.apply(self.each_product, self.instruction.products(x[0], w[0]))
        plain = sums.get() + term
        if self.saturates:
            sums.set(sums.get().saturating_add(term))
        else:
            sums.set(place.apply(self.each_sum, plain))
        if events is not None:
            events.set(events.get() + ~sums.get().equals(plain))
