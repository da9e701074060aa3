"""The step that puts each element of a block through a chain of operations.

    a row   | vector | vector | vector |
                                  | vector |     the last overlaps the one before it

Short rows get short vectors, so none needs a mask, which AVX2 lacks for bytes. Narrow rows are
taken a column of vectors at a time, with its constants in registers.
A step of one channel, whose rows lie end to end, runs its vectors down the rows instead.
On a map, whose channels go round, each run of a few pixels is taken as a row.
"""

import math
from dataclasses import replace
from typing import Any

from macsim.kernels import processor
from macsim.kernels.step import Block, Constant, Op, Place, Step
from macsim.kernels.vectors import Lane, Pointer, Value

_NARROW_BYTES = 512
_SMALL_MAP_BYTES = 2**15


def elementwise(ops: list[Op], source: Lane, target: Lane, channels: int | None) -> Step:
    """`channels` is None for elements that lie end to end and share all their constants."""
    lanes = [source, target]
    for op in ops:
        found = (getattr(item, "lane", item) for item in op.arguments.values())
        lanes += [lane for lane in found if isinstance(lane, Lane)]
    widest = max(lane.bits for lane in lanes)
    # Several registers of wide lanes narrow into one. No processor has lanes over 64 bits.
    bits = processor.vector_bits()
    count = bits // min(widest, 32 if bits != 256 else 16) if widest <= 64 else 1
    sizes = {"ops": ops, "source": source, "target": target}
    if channels is None:
        return Step(Op(_flat, **sizes, count=count), 1, target, (len(ops) + 1) / count)
    run = _run_length(ops, channels, count)
    count = min(count, 1 << max(run, 1).bit_length() - 1)
    down = run * source.size <= _NARROW_BYTES
    if run == channels:
        loop = Op(_rows, **sizes, count=count, channels=Constant(channels), down=down)
    else:
        down = run == count or (down and channels * source.size <= _SMALL_MAP_BYTES)
        runs = Constant(channels // run)
        loop = Op(_maps, **sizes, count=count, channels=Constant(run), down=down, runs=runs)
    loop = loop.replace(lambda constant: constant.repeated(run))
    return Step(loop, channels, target, cost=-(-channels // count) * (len(ops) + 1))


def _run_length(ops: list[Op], elements: int, count: int) -> int:
    """A short divisor of the row after which all constants repeat, and which suits the vectors."""
    items = (item for op in ops for item in op.arguments.values())
    periods = [item.channels for item in items if isinstance(item, Constant) and item.channels]
    if not periods:
        return elements
    period = math.lcm(*periods)
    runs = (run for run in range(period, elements, period) if elements % run == 0)
    return next((run for run in runs if run % count == 0 or run >= 4 * count), elements)


def _maps(
    block: Block, source: Lane, target: Lane, channels: Value, runs: Value, **rest: Any
) -> None:
    strides = channels * source.size, channels * target.size
    with block.each_row() as (inputs, outputs):
        one = replace(block, source=inputs, target=outputs, rows=runs)
        one = replace(one, source_stride=strides[0], target_stride=strides[1])
        _rows(one, source=source, target=target, channels=channels, **rest)


def _flat(block: Block, ops: list[Op], source: Lane, target: Lane, count: int) -> None:
    writer, length = block.writer, block.rows

    def vector(at: Value, mask: Value | None) -> None:
        x = (block.source + at * source.size).load(source, count, mask)
        y = Place(block, at, mask).apply(ops, x)
        (block.target + at * target.size).store(y.to(target), mask)

    whole = length - length % count
    with writer.loop(0, whole, count) as at:
        vector(at, None)
    if count > 1:
        with writer.builder.if_then((whole < length).raw):
            vector(whole, writer.first(length - whole, count))


def _rows(
    block: Block,
    ops: list[Op],
    source: Lane,
    target: Lane,
    count: int,
    channels: Value,
    down: bool,
) -> None:
    writer = block.writer

    def column(start: Value) -> tuple[Place, list[Op]]:
        place = Place(block, start.least(channels - count))
        return place, place.bind(ops, count)

    def vector(place: Place, bound: list[Op], inputs: Pointer, outputs: Pointer) -> None:
        x = (inputs + place.channel * source.size).load(source, count)
        (outputs + place.channel * target.size).store(place.apply(bound, x).to(target))

    if down:
        with writer.loop(0, channels, count) as start:
            here = column(start)
            with block.each_row() as row:
                vector(*here, *row)
    else:
        with block.each_row() as row, writer.loop(0, channels, count) as start:
            vector(*column(start), *row)
