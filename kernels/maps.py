"""Steps that move the pixels of a map: padding, pooling and transposing."""

import numpy as np
from numpy.typing import NDArray

from macsim.kernels import processor
from macsim.kernels.program import Product
from macsim.kernels.step import Array, Block, Constant, Op, Place, Step
from macsim.kernels.vectors import I32, I64, Lane, Pointer, Value, Variable
from macsim.network import Patches, Pool

Size = tuple[int, int]

_MOST_UNROLLED = 9


def extent(patches: Patches, positions: Size) -> Size:
    """How far the first `positions` windows reach, from the start of the padding."""
    down, across = ((positions[k] - 1) * patches.stride[k] + patches.span[k] for k in range(2))
    return down, across


def used(patches: Patches) -> Size:
    """The map's size without the last lines and columns, which no window reaches."""
    reach = extent(patches, patches.output)
    down, across = (min(reach[k] - patches.padding[k], patches.size[k]) for k in range(2))
    return down, across


def transposing(lines: int, length: int, lane: Lane) -> Step:
    """From `[lines][length]` to `[length][lines]`."""
    loop = Op(_transpose, lines=Constant(lines), length=Constant(length), lane=lane)
    return Step(loop, lines * length, lane, lines * length)


def _transpose(block: Block, lines: Value, length: Value, lane: Lane) -> None:
    writer = block.writer
    with (
        block.each_row() as (source, target),
        writer.loop(0, length) as at,
        writer.loop(0, lines) as line,
    ):
        code = (source + (line * length + at) * lane.size).load(lane)
        (target + (at * lines + line) * lane.size).store(code)


def padding(
    patches: Patches, planar: bool, size: Size, fill: NDArray[np.int64], ops: list[Op], lane: Lane
) -> Step:
    """A map of `size` that starts with the padding, each element having been through `ops`.

    It is written in runs, in order, so that each run mends what the last vector before it spoilt.
    """
    (height, width), (top, left) = patches.size, patches.padding[:2]
    planes, pixel = (patches.channels, 1) if planar else (1, patches.channels)
    pitch, count = size[1] * pixel, processor.vector_bits() // max(lane.bits, 16)
    before = min(left, size[1]) * pixel
    inside = min(width * pixel, pitch - before)
    # A line's runs: where each goes, where it comes from, whether that is the fill, and its length.
    plane, y = np.divmod(np.arange(planes * size[0]), size[0])
    blank, edge = (y < top) | (y >= top + height), plane * pitch
    at, zero = np.arange(len(y)) * pitch, 0 * y
    runs = np.array(
        [
            [at, edge, zero + 1, np.where(blank, pitch, before)],
            [at + before, (plane * height + y - top) * width * pixel, zero, ~blank * inside],
            [at + before + inside, edge, zero + 1, ~blank * (pitch - before - inside)],
        ]
    )
    runs = runs.transpose(2, 0, 1).reshape(-1, 4)
    runs = runs[runs[:, 3] > 0] * [lane.size, lane.size, 1, lane.size]
    edges = np.repeat(fill, pitch) if planar else np.tile(fill, size[1])
    loop = Op(
        _pad,
        runs=Constant(runs),
        run_count=Constant(len(runs)),
        fill=Constant(edges, lane),
        ops=ops,
        count=count,
    )
    elements = len(y) * pitch
    return Step(loop, elements + count, lane, 4 * len(runs) + elements / count)


def _pad(
    block: Block, runs: Array, run_count: Value, fill: Array, ops: list[Op], count: int
) -> None:
    writer, lane = block.writer, fill.lane
    with block.each_row() as (source, target), writer.loop(0, run_count) as run:
        to, start, filled, length = (runs.load(run * 4 + k, 0) for k in range(4))
        origin = source.unless(filled > 0, fill.start) + start
        with writer.loop(0, length, count * lane.size) as at:
            codes = Place(block, at).apply(ops, (origin + at).load(lane, count))
            (target + to + at).store(codes.to(lane))


def pooling(stage: Pool, lane: Lane, size: Size | None = None) -> Product:
    """For codes in `lane`, on a map that may have been cut down to `size`."""
    patches, channels = stage.patches, stage.patches.channels
    pixels, skips = patches.pixels.astype(np.int64), stage.reduce == "sum" and patches.padded
    if stage.reduce == "max":  # A pixel that is met twice changes nothing.
        pixels = np.where(pixels < 0, pixels.max(axis=1, keepdims=True), pixels)
    if size is not None:
        pixels -= np.maximum(pixels, 0) // patches.size[1] * (patches.size[1] - size[1])
    format = stage.output.format
    total = lane if stage.reduce == "max" else Lane.holding(format.min, format.max, least=16)
    count = min(processor.vector_bits() // total.bits, 1 << channels.bit_length() - 1)
    loop = Op(
        _pool,
        offsets=Constant(pixels * (channels * lane.size), I32 if patches.elements < 2**27 else I64),
        positions=Constant(patches.positions),
        taps=patches.taps if patches.taps <= _MOST_UNROLLED else Constant(patches.taps),
        channels=Constant(channels),
        lane=lane,
        total=total,
        count=count,
        adds=stage.reduce == "sum",
        skips=skips,
    )
    steps = [Step(loop, patches.positions * channels, total, pixels.size * -(-channels // count))]
    if patches.channels_first:
        steps.insert(0, transposing(channels, patches.elements // channels, lane))
    return Product([], lane, steps, [], in_place=True, follows=True)


def _pool(
    block: Block,
    offsets: Array,
    positions: Value,
    taps: Value | int,
    channels: Value,
    lane: Lane,
    total: Lane,
    count: int,
    adds: bool,
    skips: bool,
) -> None:
    writer = block.writer

    def pixel(column: Pointer, index: Value) -> Value:
        offset = offsets.load(index, 0).to(I64)
        codes = (column + (offset.most(0) if skips else offset)).load(lane, count).to(total)
        return codes & (offset >= 0).choose(writer.number(-1, total), 0) if skips else codes

    def window(column: Pointer, first: Value) -> Value:
        result = Variable(pixel(column, first))

        def take(tap: Value | int) -> None:
            codes = pixel(column, first + tap)
            result.set(result.get() + codes if adds else result.get().most(codes))

        if isinstance(taps, int):
            for number in range(1, taps):
                take(number)
        else:
            with writer.loop(1, taps) as tap:
                take(tap)
        return result.get()

    with (
        block.each_row() as (source, target),
        writer.loop(0, positions) as position,
        writer.loop(0, channels, count) as start,
    ):
        channel = start.least(channels - count)
        result = window(source + channel * lane.size, position * taps)
        (target + (position * channels + channel) * total.size).store(result)
