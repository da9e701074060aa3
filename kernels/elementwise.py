"""The step that puts each element of a block through a chain of operations.

    a row   | vector | vector | vector |
                                  | vector |     the last overlaps the one before it

Only a row shorter than a vector needs a mask, and not in a program's scratch, where rows are
padded. Narrow rows are taken a column of vectors at a time, with its constants in registers.
A step of one channel, whose rows lie end to end, runs its vectors down the rows instead.
"""

from macsim.kernels import processor
from macsim.kernels.step import LINE, Block, Constant, Op, Place, Step
from macsim.kernels.vectors import Lane, Pointer, Value

_NARROW_BYTES = 512


def elementwise(
    ops: list[Op], source: Lane, target: Lane, channels: int | None, padded: tuple[bool, bool]
) -> Step:
    """`channels` is None for elements that lie end to end and share all their constants.

    `padded` says whether the source, and the target, is a program's scratch.
    """
    lanes = [source, target]
    for op in ops:
        found = (getattr(item, "lane", item) for item in op.arguments.values())
        lanes += [lane for lane in found if isinstance(lane, Lane)]
    widest = max(lane.bits for lane in lanes)
    # Several registers of wide lanes narrow into one. No processor has lanes over 64 bits.
    bits = processor.vector_bits()
    count = bits // min(widest, 32 if bits != 256 else 16) if widest <= 64 else 1
    sizes = {"ops": ops, "source": source, "target": target, "count": count}
    if channels is None:
        return Step(Op(_flat, **sizes), 1, target, (len(ops) + 1) / count)
    short = channels < count
    masks = tuple(
        short and not (spare and count * lane.size <= LINE)
        for spare, lane in zip(padded, (source, target), strict=True)
    )
    down = channels * source.size <= _NARROW_BYTES
    loop = Op(_rows, **sizes, channels=Constant(channels), short=short, masks=masks, down=down)
    return Step(loop, channels, target, cost=-(-channels // count) * (len(ops) + 1))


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
    short: bool,
    masks: tuple[bool, bool],
    down: bool,
) -> None:
    writer = block.writer
    mask = writer.first(channels, count) if short else None

    def column(start: Value) -> tuple[Place, list[Op]]:
        place = Place(block, start if short else start.least(channels - count), mask)
        return place, place.bind(ops, count)

    def vector(place: Place, bound: list[Op], inputs: Pointer, outputs: Pointer) -> None:
        x = (inputs + place.channel * source.size).load(source, count, mask if masks[0] else None)
        y = place.apply(bound, x).to(target)
        (outputs + place.channel * target.size).store(y, mask if masks[1] else None)

    if down:
        with writer.loop(0, channels, count) as start:
            here = column(start)
            with block.each_row() as row:
                vector(*here, *row)
    else:
        with block.each_row() as row, writer.loop(0, channels, count) as start:
            vector(*column(start), *row)
