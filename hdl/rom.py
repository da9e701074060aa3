"""Read-only memories with a registered output, which synthesis tools place in block RAM."""

import itertools
from collections.abc import Mapping, Sequence

from amaranth.hdl import Const, Module, Shape, Value
from amaranth.lib.memory import Memory

from macsim.fixed.formats import bits_needed
from macsim.hdl.pipeline import named

#: Wider words are split over several memories, since simulators limit a literal's width.
MAX_WORD_BITS = 2048


def read_words(
    m: Module, name: str, address: Value, rows: Sequence[Sequence[int]], shapes: Sequence[Shape]
) -> list[Value]:
    """The elements of `rows[address]`, one clock later. Element 0 is in a word's low bits."""
    per_bank = MAX_WORD_BITS // max(shape.width for shape in shapes)
    elements = []
    for bank, first in enumerate(range(0, len(shapes), per_bank)):
        fields = shapes[first : first + per_bank]
        *offsets, width = itertools.accumulate((shape.width for shape in fields), initial=0)
        masks = [(1 << shape.width) - 1 for shape in fields]
        words = [
            sum(
                (code & mask) << offset
                for code, mask, offset in zip(
                    row[first : first + per_bank], masks, offsets, strict=True
                )
            )
            for row in rows
        ]
        label = name if len(shapes) <= per_bank else f"{name}_{bank}"
        m.submodules[label] = memory = Memory(shape=width, depth=max(len(words), 2), init=words)
        port = named(memory.read_port(), label)
        m.d.comb += port.addr.eq(address)
        for shape, offset in zip(fields, offsets, strict=True):
            bits = port.data[offset : offset + shape.width]
            elements.append(bits.as_signed() if shape.signed else bits)
    return elements


def read_table(
    m: Module, name: str, address: Value, columns: Mapping[str, Sequence[int]]
) -> dict[str, Value]:
    """Each column's entry at `address`, one clock later. A constant column takes no memory."""
    entries = {key: Const(column[0]) for key, column in columns.items()}
    stored = {key: column for key, column in columns.items() if min(column) != max(column)}
    if stored:
        ranges = [(min(column), max(column)) for column in stored.values()]
        shapes = [Shape(bits_needed(low, high, low < 0), low < 0) for low, high in ranges]
        rows = list(zip(*stored.values(), strict=True))
        entries.update(zip(stored, read_words(m, name, address, rows, shapes), strict=True))
    return entries
