"""The step that multiplies and accumulates: one generator of inner loops, and its packing.

A tile of sums stays in registers from the bias to the last input. Each turn of its loop loads a
vector of weights for each column of the tile and broadcasts a word of inputs for each row.

                    panel of 4 vectors     of 2      of 1, stored under a mask
                  +---------------------+----------+-----+
    6 rows a tile |                     |          |     |      Tiles go down a panel, so that
                  +---------------------+----------+-----+      its weights stay in cache.
    then 1        +---------------------+----------+-----+

Weights are packed in the order in which they are read, with zeros past the last input or neuron:

    lanes across neurons   [panel][turn][neuron of the panel][input of the group]
    lanes along inputs     [neuron][input]      for too few neurons to fill a vector

Rows of x come from a program's scratch, where they are padded to whole cache lines. So the last
turn may read past the last input, but only into padding, and only to multiply it by zero.
"""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from macsim.fixed.arrays import Codes
from macsim.kernels.instructions import Instruction
from macsim.kernels.step import Array, Block, Constant, Op, Place, Step, round_up
from macsim.kernels.vectors import Lane, Value, Variable

Count = TypeVar("Count", int, Value)


def tiled(
    instruction: Instruction,
    weights: Codes,
    start: Codes,
    target: Lane,
    along: bool = False,
    each_product: list[Op] | None = None,
    each_sum: list[Op] | None = None,
) -> Step:
    """`start + x @ weights`. With `along`, lanes share out the inputs instead of the neurons.

    A lossy accumulator gives the operations that follow each product and each addition.
    """
    depth, neurons = weights.shape
    stride = instruction.group * (instruction.lanes if along else 1)
    turns = round_up(depth, stride) // stride
    packed = _pack(instruction, weights, turns * stride, along)
    loop = Op(
        _loop,
        instruction=instruction,
        along=along,
        target=target,
        weights=Constant(packed, instruction.w),
        start=Constant(start, instruction.sums),
        turns=Constant(turns),
        neurons=Constant(neurons),
        each_product=each_product or [],
        each_sum=each_sum or [],
    )
    vectors = packed.size / (instruction.group * instruction.lanes)
    return Step(loop, neurons, target, cost=vectors * (2 if each_sum else 0.5))


def _spans(total: Count, sizes: list[int]) -> Iterator[tuple[int, Count, Count]]:
    """Cover `total` with pieces of each size in turn, as (size, begin, end). The last is ragged."""
    begin = total * 0
    for size in sizes:
        end = total if size == sizes[-1] else total - total % size
        yield size, begin, end
        begin = end


def _panels(instruction: Instruction, along: bool) -> list[int]:
    """The widths of panels, in neurons."""
    if along:
        return [1]
    return [instruction.lanes * vectors for vectors in (4, 2, 1) if vectors <= instruction.vectors]


def _pack(instruction: Instruction, weights: Codes, depth: int, along: bool) -> NDArray[Any]:
    inputs, neurons = weights.shape
    widths, group = _panels(instruction, along), 1 if along else instruction.group
    padded = np.zeros((depth, round_up(neurons, widths[-1])), instruction.w.dtype)
    padded[:inputs, :neurons] = weights
    packed = np.empty(padded.size, padded.dtype)
    for width, begin, end in _spans(neurons, widths):
        end = round_up(end, widths[-1])
        turns, panels = depth // group, (end - begin) // width
        source = padded[:, begin:end].reshape(turns, group, panels, width)
        target = packed[begin * depth : end * depth].reshape(panels, turns, width, group)
        # NumPy is slow to copy along an axis as short as a group.
        for member in range(group):
            target[..., member] = source[:, member].swapaxes(0, 1)
    return packed


def _loop(
    block: Block,
    instruction: Instruction,
    along: bool,
    target: Lane,
    weights: Array,
    start: Array,
    turns: Value,
    neurons: Value,
    each_product: list[Op],
    each_sum: list[Op],
) -> None:
    writer, word, lanes = block.writer, instruction.word, instruction.lanes
    # How many neurons a vector of sums holds, and how many words of x a turn takes.
    across, words = (1, lanes) if along else (lanes, 1)

    def accumulate(sums: Value, x: Value, w: Value, place: Place) -> Value:
        if not each_sum:
            return instruction.accumulate(sums, x, w)
        return place.apply(each_sum, sums + place.apply(each_product, instruction.products(x, w)))

    def tile(row: Value, height: int, neuron: Value, width: int) -> None:
        columns = [neuron + offset for offset in range(0, width, across)]
        zeros = writer.number(0, instruction.sums).splat(lanes)
        firsts = [zeros if along else start.load(column, lanes) for column in columns]
        sums = [[Variable(first) for first in firsts] for _ in range(height)]
        inputs = [(block.source + (row + r) * block.source_stride).pinned() for r in range(height)]
        panel = weights.start + neuron * turns * (words * word.size)

        with writer.loop(0, turns) as turn:
            here = panel + turn * (len(columns) * lanes * word.size)
            ws = [(here + c * lanes * word.size).load(word, lanes) for c in range(len(columns))]
            for line, row_sums in zip(inputs, sums, strict=True):
                x = (line + turn * (words * word.size)).load(word, lanes * along).splat(lanes)
                for total, w in zip(row_sums, ws, strict=True):
                    total.set(accumulate(total.get(), x, w, Place(block, neuron)))

        mask = writer.first(neurons - neuron, lanes) if width == across > 1 else None
        for r, row_sums in enumerate(sums):
            outputs = block.target + (row + r) * block.target_stride
            for column, total in zip(columns, row_sums, strict=True):
                result = total.get().sum() + start.load(column, 0) if along else total.get()
                (outputs + column * target.size).store(result.to(target), mask)

    for width, left, right in _spans(neurons, _panels(instruction, along)):
        with writer.loop(left, right, width) as neuron:
            for height, top, bottom in _spans(block.rows, sorted({instruction.rows, 1})[::-1]):
                with writer.loop(top, bottom, height) as row:
                    tile(row, height, neuron, width)
