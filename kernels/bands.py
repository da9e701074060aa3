"""A large map made a few lines at a time, so that its accumulators never leave the cache.

    padded map --convolve--> band --pool--> band --output stages--> lines of the next map

Every band runs the same steps, so the last overlaps the one before it. A map of one line is cut
across instead.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from macsim.kernels import maps
from macsim.kernels.maps import Size
from macsim.kernels.step import LINE, Array, Block, Constant, Op, Step, round_up
from macsim.kernels.vectors import I64, Value
from macsim.network import Pool

#: The accumulators in a band, unless one line needs more. A map of up to twice this stays whole.
BAND_ELEMENTS = 2**13


def axis_of(size: Size) -> int:
    return int(size[0] == 1)


def divides(pool: Pool, axis: int) -> bool:
    """Whether all bands along `axis` are alike, and each gives one run of the output."""
    patches = pool.patches
    reach = maps.extent(patches, patches.output)[axis]
    unpadded = not patches.padding[axis] and reach <= patches.size[axis]
    return unpadded and (axis == 0 or patches.output[0] == 1)


class Bands(NamedTuple):
    """The output has `lines` along `axis`, and a band makes `each` of them.

    That takes a convolution of `size`, which moves on by `stride` for each line, and then `pool`.
    """

    axis: int
    lines: int
    each: int
    stride: int
    size: Size
    pool: Pool | None

    @classmethod
    def of(cls, size: Size, filters: int, pool: Pool | None) -> "Bands":
        axis = axis_of(size)
        lines, stride, span = size[axis], 1, 1
        if pool is not None:
            patches = pool.patches
            lines, stride, span = patches.output[axis], patches.stride[axis], patches.span[axis]
        # Where windows overlap, neighbouring bands repeat some work, so they are made longer.
        most = max(
            1, BAND_ELEMENTS // (size[1 - axis] * filters * stride), 8 * (span - stride) // stride
        )
        each = -(-lines // -(-lines // most))

        def cut(whole: Size) -> Size:
            length = (each - 1) * stride + span
            return (whole[0], length) if axis else (length, whole[1])

        if pool is not None:
            top, left, bottom, right = pool.patches.padding
            pads = (top, 0, bottom, 0) if axis else (0, left, 0, right)
            pool = replace(
                pool, patches=replace(pool.patches, size=cut(pool.patches.size), padding=pads)
            )
        return cls(axis, lines, each, stride, cut(size), pool)


class Banded(Step):
    """`steps` on each band. The convolution's next line reads from `advance` bytes further on."""

    def __init__(self, steps: list[Step], bands: Bands, advance: int) -> None:
        self._steps, last = steps, steps[-1]
        line = last.channels // bands.each
        half = round_up(max(step.channels * step.lane.size for step in steps), LINE) + 2 * LINE
        loop = Op(
            _bands,
            table=Constant(np.zeros((len(steps), 2))),
            count=Constant(len(steps)),
            lines=Constant(bands.lines),
            each=Constant(bands.each),
            source_line=Constant(advance * bands.stride),
            target_line=Constant(line * last.lane.size),
            room=Constant(round_up(bands.lines * line * last.lane.size, LINE)),
            half=Constant(half),
        )
        cost = sum(step.cost for step in steps) * bands.lines / bands.each
        super().__init__(loop, bands.lines * line, last.lane, cost)
        self.spare = LINE + 2 * half

    def _link(self) -> None:
        super()._link()
        words = self._memory.view(np.int64)
        addresses = [address for step in self._steps for address in (step.function, step.constants)]
        words[words[0] // I64.size :][: len(addresses)] = addresses  # The first slot is `table`'s.


def _bands(
    block: Block,
    table: Array,
    count: Value,
    lines: Value,
    each: Value,
    source_line: Value,
    target_line: Value,
    room: Value,
    half: Value,
) -> None:
    """Between steps a band lies in one of two halves, `room` bytes into the row of output."""
    writer, zero = block.writer, count.like(0)
    with (
        block.each_row() as (source, target),
        writer.loop(0, lines, each) as start,
        writer.loop(0, count) as step,
    ):
        line, side = start.least(lines - each), (step & 1) * half
        inputs = (target + room + (half - side)).unless(step < 1, source + line * source_line)
        outputs = (target + room + side).unless(step >= count - 1, target + line * target_line)
        function, constants = (table.load(step * 2 + k, 0) for k in range(2))
        places = inputs.address(), zero, outputs.address(), zero
        writer.call_at(function, constants, *places, zero + 1, zero, zero)
