"""Weights in the order in which a tile reads them, with zeros past the last input or neuron.

lanes across neurons   [panel][word][neuron of the panel][input of the group]
lanes along inputs     [neuron][input]      for too few neurons to fill a vector
"""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from macsim.fixed.arrays import Codes
from macsim.kernels.instructions import Instruction
from macsim.kernels.step import round_up
from macsim.kernels.vectors import Value

Count = TypeVar("Count", int, Value)


def spans(total: Count, sizes: list[int]) -> Iterator[tuple[int, Count, Count]]:
    """Cover `total` with pieces of each size in turn, as (size, begin, end). The last is ragged."""
    begin = total * 0
    for size in sizes:
        end = total if size == sizes[-1] else total - (total - begin) % size
        yield size, begin, end
        begin = end


def panels(instruction: Instruction, along: bool) -> list[int]:
    """The widths of panels, in neurons."""
    if along:
        return [1]
    counts = {instruction.vectors, min(instruction.vectors, 2), 1}
    return [instruction.neurons * count for count in sorted(counts, reverse=True)]


def turn_depth(instruction: Instruction, along: bool) -> int:
    """How many rows of the weights a turn takes."""
    return instruction.words * instruction.group * (instruction.lanes if along else 1)


def _words(weights: Codes, instruction: Instruction, depth: int, neurons: int) -> NDArray[Any]:
    """`[word][neuron]`, where a word holds a group of weights with the first in its low bits."""
    group, lane = instruction.group, instruction.w
    narrow = weights.astype(lane.dtype, copy=False).view(f"u{lane.size}")
    words = np.zeros((depth // group, neurons), f"u{lane.size * group}")
    # A block at a time, so that the shifts and ors meet it in cache.
    block = group * max(1, 2**16 // max(neurons, 1))
    for top in range(0, len(narrow), block):
        for member in range(group):
            part = narrow[top + member : top + block : group].astype(words.dtype)
            part <<= member * lane.bits
            words[top // group :][: len(part), : part.shape[1]] |= part
    return words


def pack(instruction: Instruction, weights: Codes, along: bool) -> NDArray[np.uint8]:
    """`weights[inputs][neurons]`, each taken modulo the instruction's lane."""
    (inputs, neurons), widths = weights.shape, panels(instruction, along)
    depth = round_up(inputs, turn_depth(instruction, along))
    if along:
        packed = np.zeros((neurons, depth), instruction.w.dtype)
        packed[:, :inputs] = weights.T
        return packed.reshape(-1).view(np.uint8)
    words = _words(weights, instruction, depth, round_up(neurons, widths[-1]))
    count = len(words)
    if instruction.results > 1:
        columns = words.shape[1] // instruction.neurons
        spread = words.reshape(count, columns, instruction.results, instruction.lanes)
        words = spread.swapaxes(2, 3).reshape(words.shape)
    packed = np.empty(words.size, words.dtype)
    for width, begin, end in spans(neurons, widths):
        end = round_up(end, widths[-1])
        source = words[:, begin:end].reshape(count, (end - begin) // width, width).swapaxes(0, 1)
        packed[begin * count : end * count].reshape(source.shape)[...] = source
    return packed.view(np.uint8)
