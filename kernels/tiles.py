"""The step that multiplies and accumulates: the one generator of inner loops.

A tile of sums stays in registers for a *pass* over some of the inputs. Each turn of its loop loads
a vector of weights for each column of the tile and broadcasts a word of inputs for each row.

                    panel of 4 vectors     of 2      of 1, stored under a mask
                  +---------------------+----------+-----+
    6 rows a tile |                     |          |     |      Tiles go down a panel, so that
                  +---------------------+----------+-----+      its weights stay in cache.
    then 3, 1     +---------------------+----------+-----+

The first pass adds its sums to the bias, and each later one to the output so far. A pass ends
when its panel would leave the cache or its sums could overflow, and each pair of digits of split
operands has passes of its own. Within a pass, partial sums are widened every `period` turns.

Unless the turns fill them exactly, rows of x come from a program's scratch. The last turn may
then read past the last input, but only within the scratch, and only to multiply it by zero.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from macsim.kernels.instructions import Instruction
from macsim.kernels.packing import panels, spans
from macsim.kernels.step import LINE, Array, Block, Op, Place
from macsim.kernels.vectors import Cell, Lane, Pointer, Value, Variable

CIRCLE = 32  # The turns whose operands a run for the peak rate goes round.


@dataclass(frozen=True)
class Settings:
    """The arguments of `loops`. `Tiling` explains those that it shares."""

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
    passes: Array  #: for each, its offsets into a row and into the weights, its turns and its shift
    pass_count: Value
    period: Value
    neurons: Value


class Pass(NamedTuple):
    inputs: Pointer
    weights: Pointer
    turns: Value
    shift: Value
    first: Value


def loops(block: Block, **arguments: Any) -> None:
    s, writer = Settings(**arguments), block.writer
    heights = sorted({s.instruction.rows, s.instruction.rows // 2 or 1, 1}, reverse=True)
    with writer.loop(0, s.pass_count) as number:
        x, w, turns, shift = (s.passes.load(number * 4 + k, 0) for k in range(4))
        current = Pass(block.source + x, s.weights.start + w, turns, shift, number.equals(0))
        for width, left, right in spans(s.neurons, panels(s.instruction, s.along)):
            with writer.loop(*block.share(left, right, width), width) as neuron:
                for height, top, bottom in spans(block.rows, heights):
                    with writer.loop(top, bottom, height) as row:
                        Tile(s, block, current, row, height, neuron, width).write()


class Tile:
    """`height` rows from `row` on, by `width` neurons from `neuron` on, for one pass.

    Unless it is `ragged`, the neurons are known to fill their last vector.
    """

    def __init__(
        self,
        s: Settings,
        block: Block,
        current: Pass,
        row: Value,
        height: int,
        neuron: Value,
        width: int,
        ragged: bool = True,
    ) -> None:
        self.s, self.block, self.current, self.neuron = s, block, current, neuron
        self.instruction, self.writer = s.instruction, block.writer
        self.rows = [row + r for r in range(height)]
        #: The neurons of one column, and of one vector of results, where 0 means a scalar.
        self.across, self.lanes = (
            (1, 0) if s.along else (s.instruction.neurons, s.instruction.lanes)
        )
        self.columns = range(width // self.across)
        self.cells = list(itertools.product(range(height), self.columns))
        self.ragged = ragged and width == self.across > 1
        # Sums that are as wide as the output start from it, and save an addition at the end.
        differ = s.instruction.partial or s.along or s.shifts or s.total != s.instruction.sums
        self.seeded = s.each_product is not None or not differ

        self.zeros = s.instruction.zeros(self.writer, s.instruction.partial or s.instruction.sums)
        self.sums: dict[tuple[int, int], Variable] = {}
        for r in range(height):
            first = self._so_far(r) if self.seeded else lambda at: self.zeros
            self.sums |= {(r, c): Variable(first(c * self.across)) for c in self.columns}
        self.events = {cell: Variable(self.zeros) for cell in self.cells if s.counts}
        self.lines = [self._line(row).pinned() for row in self.rows]

    def _line(self, row: Value) -> Pointer:
        return self.current.inputs + row * self.block.source_stride

    def write(self) -> None:
        if self.instruction.partial:
            results = self._periods()
        else:
            self._turns(0, self.current.turns)
            results = {cell: [(self.events or self.sums)[cell]] for cell in self.cells}
        if not (self.ragged and self.instruction.registers == 16):
            self._store(results, self.ragged)
            return
        # AVX2's masked stores are slow, and needless where the row has room for whole vectors.
        room = self.block.target_stride >= (self.neuron + self.across) * self.s.total.size
        with self.writer.builder.if_else(room.raw) as branches:
            for masked, branch in enumerate(branches):
                with branch:
                    self._store(results, bool(masked))

    def _turns(self, begin: Value | int, end: Value) -> None:
        instruction, s, size = self.instruction, self.s, self.instruction.vector_bytes
        word = size if s.along else instruction.word.size
        neuron_bytes = instruction.words * size // self.across
        panel = self.current.weights + self.neuron * self.current.turns * neuron_bytes
        with self.writer.loop(begin, end) as turn:
            first = (turn & CIRCLE - 1 if s.circles else turn) * instruction.words
            words = [first + k for k in range(instruction.words)]
            starts = [panel + k * (len(self.columns) * size) for k in words]
            w = [[instruction.weights(start + c * size) for start in starts] for c in self.columns]
            for r, line in enumerate(self.lines):
                x = [self._inputs(line + k * word) for k in words]
                for c in self.columns:
                    self._accumulate((r, c), x, w[c])

    def _inputs(self, word: Pointer) -> Value:
        if self.s.along:
            return self.instruction.weights(word)
        return self.instruction.inputs(word, self.s.tables.start)

    def _accumulate(self, cell: tuple[int, int], x: list[Value], w: list[Value]) -> None:
        s, sums, place = self.s, self.sums[cell], Place(self.block, self.neuron)
        if s.each_product is None:
            sums.set(self.instruction.accumulate(sums.get(), x, w))
            return
        term = place.apply(s.each_product, self.instruction.products(x[0], w[0]))
        plain = sums.get() + term
        sums.set(sums.get().saturating_add(term) if s.saturates else place.apply(s.each_sum, plain))
        if s.counts:
            self.events[cell].set(self.events[cell].get() + ~sums.get().equals(plain))

    def _periods(self) -> dict[tuple[int, int], list[Cell | Variable]]:
        """Run all turns, widening the partial sums after each period."""
        instruction, turns, period = self.instruction, self.current.turns, self.s.period
        empty = [vector.like(0) for vector in instruction.widen(self.zeros)]
        count = len(self.cells) * len(empty)
        wide: dict[tuple[int, int], list[Cell | Variable]]
        if count + len(self.cells) + len(self.columns) + 2 <= instruction.registers:
            wide = {cell: [Variable(one) for one in empty] for cell in self.cells}
        else:
            memory, slots = self.writer.stack(LINE * count), itertools.count(0, LINE)
            wide = {cell: [Cell(memory + next(slots), one) for one in empty] for cell in self.cells}
        with self.writer.loop(0, turns, period) as begin:
            self._turns(begin, (begin + period).least(turns))
            for cell, sums in self.sums.items():
                for kept, more in zip(wide[cell], instruction.widen(sums.get()), strict=True):
                    kept.set(kept.get() + more)
                sums.set(self.zeros)
        return wide

    def _outputs(self, r: int) -> Pointer:
        block = self.block
        return block.target + self.rows[r] * block.target_stride + self.neuron * self.s.total.size

    def _mask(self, at: int) -> Value:
        return self.writer.first(self.s.neurons - self.neuron - at, self.lanes)

    def _so_far(self, r: int) -> Callable[[int], Value]:
        """What a row's sums are to be added to, for the tile's neurons from some number on."""
        s, first = self.s, self.current.first
        if s.each_product is not None:
            return lambda at: s.start.load(self.neuron + at, self.lanes)
        before = self._outputs(r).unless(first, s.start.start + self.neuron * s.total.size).pinned()
        lost: Value | int = 0
        if s.row_term:
            row = self.block.source + self.rows[r] * self.block.source_stride
            lost = first.choose(row.load(s.total), 0)

        def load(at: int) -> Value:
            mask = self._mask(at) if self.ragged else None
            return (before + at * s.total.size).load(s.total, self.lanes, mask) - lost

        return load

    def _store(self, results: dict[tuple[int, int], list[Cell | Variable]], masked: bool) -> None:
        s = self.s
        for r in range(len(self.rows)):
            place, before = self._outputs(r).pinned(), None if self.seeded else self._so_far(r)
            for c in self.columns:
                finished = self.instruction.finish([kept.get() for kept in results[r, c]])
                for k, result in enumerate(finished):
                    at = c * self.across + k * self.lanes
                    value = (result.sum() if s.along else result).to(s.total)
                    if s.shifts:
                        value <<= self.current.shift
                    if before:
                        value += before(at)
                    (place + at * s.total.size).store(value, self._mask(at) if masked else None)
