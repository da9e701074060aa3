"""The step that puts each element of a block through a chain of operations.

    a row   | vector | vector | vector | rest |     the rest is read and written under a mask

A step of one channel, whose rows lie end to end, runs its vectors down the rows instead.
"""

from macsim.kernels import processor
from macsim.kernels.step import Block, Constant, Op, Place, Step
from macsim.kernels.vectors import Lane, Pointer, Value


def elementwise(ops: list[Op], source: Lane, target: Lane, channels: int | None) -> Step:
    """`channels` is None for elements that lie end to end and share all their constants."""
    lanes = [source, target]
    for op in ops:
        found = (getattr(item, "lane", item) for item in op.arguments.values())
        lanes += [lane for lane in found if isinstance(lane, Lane)]
    widest = max(lane.bits for lane in lanes)
    # Two registers of 64-bit lanes narrow into one of 32. No processor has wider lanes.
    count = processor.vector_bits() // min(widest, 32) if widest <= 64 else 1
    width = None if channels is None else Constant(channels)
    loop = Op(_loop, ops=ops, source=source, target=target, count=count, channels=width)
    channels = 1 if channels is None else channels
    return Step(loop, channels, target, cost=channels * (len(ops) + 1) / count)


def _loop(
    block: Block, ops: list[Op], source: Lane, target: Lane, count: int, channels: Value | None
) -> None:
    writer = block.writer

    def sweep(inputs: Pointer, outputs: Pointer, length: Value) -> None:
        def vector(at: Value, mask: Value | None) -> None:
            x = (inputs + at * source.size).load(source, count, mask)
            y = Place(block, at, mask).apply(ops, x)
            (outputs + at * target.size).store(y.to(target), mask)

        whole = length - length % count
        with writer.loop(0, whole, count) as at:
            vector(at, None)
        if count > 1:
            with writer.builder.if_then((whole < length).raw):
                vector(whole, writer.first(length - whole, count))

    if channels is None:
        sweep(block.source, block.target, block.rows)
        return
    with block.each_row() as (inputs, outputs):
        sweep(inputs, outputs, channels)
