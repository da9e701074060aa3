"""The step that convolves: tiles whose rows are windows, read where they lie in a padded map.

    map      . . a a a a . .      A row of a tile starts at its window's corner, and each turn
             . . b b b b . .      takes the word at an offset from there. Both come from tables,
             . . c c c c . .      so no patch is copied, and any geometry runs the same code.

Weights of zero meet whatever else a word holds. In a depthwise convolution each lane loads a
channel of its own, instead of a word that all lanes share.
"""

from dataclasses import replace
from typing import Any

from macsim.kernels.instructions import Instruction
from macsim.kernels.packing import panels, spans
from macsim.kernels.step import Array, Block
from macsim.kernels.tiles import Pass, Settings, Tile
from macsim.kernels.vectors import I64, Pointer, Value

#: The most rows in a tile. Each needs a register for its address.
TALLEST = 8


def height(instruction: Instruction, width: int) -> int:
    """The rows in a tile of `width` neurons."""
    return min(TALLEST, instruction.rows * instruction.vectors * instruction.neurons // width)


def loops(
    block: Block,
    corners: Array,
    corner_count: Value,
    words: Array,
    widths: tuple[int, ...],
    ragged: bool,
    depthwise: bool,
    **arguments: Any,
) -> None:
    """`corners` holds each window's offsets into the map and the output, and then spare ones.

    After its four numbers in `Settings`, a pass has its first of `words`, its first filter, and
    whether it starts the sums. Only panels of `widths` occur.
    """
    s, writer = Settings(**arguments), block.writer
    spare = writer.stack(max(widths) * s.total.size)
    with block.each_row() as (source, target), writer.loop(0, s.pass_count) as number:
        x, w, turns, shift, word, skip, first = (s.passes.load(number * 7 + k, 0) for k in range(7))
        current = Pass(source + x, s.weights.start + w, turns, shift, first > 0)
        own = replace(s, start=replace(s.start, start=s.start.start + skip * s.start.stored.size))
        # With no stride, a tile finds no room for lanes past the last filter.
        image = replace(block, target=target + skip * s.total.size, target_stride=x.like(0))
        offsets = replace(words, start=words.start + word * words.stored.size)
        for width, left, right in spans(s.neurons, panels(s.instruction, False)):
            if width not in widths:
                continue
            rows = height(s.instruction, width)
            with writer.loop(left, right, width) as n, writer.loop(0, corner_count, rows) as row:
                shape = own, image, current, row, rows, n, width, ragged
                _Windows(corners, offsets, spare, depthwise, *shape).write()


class _Windows(Tile):
    """Rows past the last window repeat the first, and are stored in `spare`."""

    def __init__(
        self, corners: Array, offsets: Array, spare: Pointer, depthwise: bool, *shape: Any
    ) -> None:
        self.corners, self.offsets, self.spare, self.depthwise = corners, offsets, spare, depthwise
        super().__init__(*shape)

    def _line(self, row: Value) -> Pointer:
        corner = self.current.inputs + self.corners.load(row * 2, 0)
        return corner + self.neuron * self.instruction.x.size if self.depthwise else corner

    def _outputs(self, r: int) -> Pointer:
        offset = self.corners.load(self.rows[r] * 2 + 1, 0)
        place = self.block.target + self.neuron * self.s.total.size + offset
        return place.unless(offset < 0, self.spare)

    def _channels(self, first: Pointer) -> Value:
        return first.load(self.instruction.x, self.across).to(self.instruction.word)

    def _turns(self, begin: Value | int, end: Value) -> None:
        instruction, size = self.instruction, self.instruction.vector_bytes
        panel = self.current.weights + self.neuron * self.current.turns * (size // self.across)
        with self.writer.loop(begin, end) as turn:
            start, offset = panel + turn * (len(self.columns) * size), self.offsets.load(turn, 0)
            w = [instruction.weights(start + c * size) for c in self.columns]
            for r, line in enumerate(self.lines):
                word = line + offset.to(I64)
                shared = None if self.depthwise else self._inputs(word)
                for c in self.columns:
                    x = shared or self._channels(word + c * self.across * instruction.x.size)
                    self._accumulate((r, c), [x], [w[c]])
