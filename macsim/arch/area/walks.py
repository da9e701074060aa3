"""What follows a convolution's loops, as `macsim.hdl.walk` and `macsim.hdl.rom` build it."""

from collections.abc import Sequence

from macsim.arch.area.bill import Bill, index_bits
from macsim.arch.walk import Walk, fill_table


def walker(bill: Bill, walks: Sequence[Walk], words: int, width: int) -> None:
    """The address generator, for a memory of `words` words of `width` codes."""
    loops = [max(counts) for counts in zip(*(walk.counts for walk in walks), strict=True)]
    turning, padded = sum(count > 1 for count in loops), any(walk.fills for walk in walks)
    bill.counters(*loops, len(walks), 2**turning)
    bill.registers(index_bits(len(walks)) + 3, 1 + padded)

    # Each running sum has a register for its jump, which is chosen by the loops that end.
    sums = [words, width * any(walk.take < width for walk in walks), len(fill_table(walks))]
    outputs = [index_bits(count) for count in sums if count > 1]
    sides = [index_bits(max(walk.size[k] for walk in walks) + 2) + 1 for k in range(2 * padded)]
    for bits in (*outputs, *sides):
        bill.adder(bits)
        bill.add("gates", bits * turning / 3, bits)
    bill.registers(sum(outputs) * padded)
    for bits in sides:
        bill.comparator(bits, inverts=False)


def rereading(bill: Bill, walks: Sequence[Walk], depth: int) -> None:
    """What a memory of `depth` words adds to its counter to give each layer's at each visit."""
    if (visits := max(walk.visits for walk in walks)) > 1:
        bill.counters(visits, len(walks), 4)
        bill.add("gates", 2 * index_bits(depth))
