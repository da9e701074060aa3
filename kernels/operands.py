"""Steps that rewrite rows of x for a strategy. They may read a row's padding, and ignore it.

digits    | low digit of each input | next digit | ...        planes of 16-bit lanes
indices   | table offset for turn 0 | for turn 1 | ...        turn t takes t, t + T, t + 2T, ...
pairs     | row term | the inputs, then zeros                 the term has a cache line
"""

from macsim.kernels import processor
from macsim.kernels.instructions import Paired
from macsim.kernels.step import LINE, Block, Constant, Op, Step, round_up
from macsim.kernels.vectors import I16, I32, U8, U16, Lane, Value, Variable


def plane_bytes(depth: int) -> int:
    return round_up(depth * I16.size, LINE)


def digits(depth: int, count: int, bits: int) -> Step:
    """From int32 to `count` digits of `bits`. The last is signed, and takes all that is left."""
    sizes = {"depth": Constant(depth), "plane": Constant(plane_bytes(depth))}
    loop = Op(
        _digits, **sizes, lanes=processor.vector_bits() // 32, count=count, bits=Constant(bits, I32)
    )
    return Step(loop, count * plane_bytes(depth), U8, count * depth / 8)


def _digits(block: Block, depth: Value, plane: Value, lanes: int, count: int, bits: Value) -> None:
    writer = block.writer
    with block.each_row() as (source, target), writer.loop(0, depth, lanes) as at:
        rest = (source + at * I32.size).load(I32, lanes)
        for number in range(count):
            digit = rest if number == count - 1 else rest & (bits.like(1) << bits) - 1
            (target + plane * number + at * I16.size).store(digit.to(I16))
            rest >>= bits


def indices(depth: int, group: int, levels: int, spaced: bool, entries: int) -> Step:
    """From bytes that count from 0, in twos if `spaced`, to the offsets of tables."""
    turns = -(-depth // group)
    sizes = {"depth": Constant(depth), "turns": Constant(turns)}
    factors = {"levels": Constant(levels, U16), "unit": Constant(entries >> spaced, U16)}
    loop = Op(_indices, **sizes, **factors, group=group, lanes=processor.vector_bits() // 8)
    return Step(loop, round_up(turns, LINE) * U16.size, U8, depth / 24 + 4)


def _indices(
    block: Block, depth: Value, turns: Value, levels: Value, unit: Value, group: int, lanes: int
) -> None:
    writer = block.writer
    # The last turns take up to `group - 1` inputs past the end, which must choose a real table.
    with block.each_row() as (source, _):
        (source + depth).store(writer.number(0))
    with block.each_row() as (source, target), writer.loop(0, turns, lanes) as at:
        # x86 cannot multiply bytes, so these go two to a lane. No index that is used carries.
        index, *others = ((source + turns * k + at).load(U16, lanes // 2) for k in range(group))
        for member in others:
            index = index * levels + member
        (target + at * U16.size).store(index.view(U8).to(U16) * unit)


def pairs(instruction: Paired, depth: int, offsets: tuple[int, int]) -> Step:
    """The row term is what the instruction sums for a neuron whose weights are all `offsets`."""
    first, second = (Constant(offset, instruction.x) for offset in offsets)
    size = round_up(depth * instruction.x.size, LINE)
    loop = Op(_pairs, instruction=instruction, depth=Constant(depth), first=first, second=second)
    return Step(loop, LINE + size, U8, size / 24 + 8)


def _pairs(block: Block, instruction: Paired, depth: Value, first: Value, second: Value) -> None:
    writer, lane = block.writer, instruction.x
    count = instruction.lanes * instruction.group
    w = [offset.splat(count).view(I32) for offset in (first, second)]
    with block.each_row() as (source, target):
        sums = Variable(instruction.zeros(writer, I32))
        with writer.loop(0, depth, count) as at:
            x = writer.first(depth - at, count).choose(
                (source + at * lane.size).load(lane, count), 0
            )
            (target + at * lane.size + LINE).store(x)
            # Each even lane meets the odd lane above it. The odd lanes' sums are dropped.
            above = (x.view(Lane("u", 64)) >> 32).view(I32)
            sums.set(instruction.accumulate(sums.get(), [x.view(I32), above], w))
        target.store(sums.get().view(Lane("u", 64)).to(I32).sum())
