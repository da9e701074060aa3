"""Where Yosys puts a memory. It takes the cheapest of logic and each kind of RAM, by its prices."""

from typing import NamedTuple

import numpy as np

from macsim.arch.area.bill import Bill, Kind, index_bits
from macsim.arch.contents import Contents
from macsim.arch.devices import Family


class Ram(NamedTuple):
    kind: Kind
    price: int  #: where a bit of RAM in flip-flops costs 1
    shapes: tuple[tuple[int, int], ...]  #: words, and bits in each
    byte: int  #: the bits under one write enable; 0 if a word has only one
    takes: int = 1  #: how many of `kind`


_18K = ((16384, 1), (8192, 2), (4096, 4), (2048, 9), (1024, 18), (512, 36))
_RAMS: dict[Family, tuple[Ram, ...]] = {
    "ice40": (
        Ram("block_rams", 64, ((2048, 2), (1024, 4), (512, 8)), 0),
        Ram("block_rams", 64, ((256, 16),), 1),
    ),
    "ecp5": (Ram("circuit", 4, ((16, 4),), 0, 6), Ram("block_rams", 128, _18K, 9)),
    "xc7": (
        Ram("circuit", 8, ((32, 6), (64, 3)), 0, 4),
        Ram("block_rams", 129, _18K, 9),
        Ram("block_rams", 257, (*((2 * words, bits) for words, bits in _18K), (512, 72)), 9, 2),
    ),
}
_LARGE = Ram("large_rams", 2048, ((16384, 16),), 4)
#: The price of a bit of ROM in logic.
_ROM_PRICE: dict[Family, float] = {"ice40": 1 / 16, "ecp5": 1 / 16, "xc7": 1 / 64}
#: The hardware splits wider words over several memories.
_WORD_BITS = 2048


class Placing(NamedTuple):
    price: float
    ram: Ram
    blocks: int
    banks: int  #: that are read side by side, of which a multiplexer takes one


def _cheapest(rams: tuple[Ram, ...], depth: int, width: int, enables: int) -> Placing:
    placings = []
    for ram in rams:
        for words, bits in ram.shapes:
            banks, byte = -(-depth // words), min(ram.byte or bits, bits) if enables else 1
            padded = enables * -(-width // (enables * byte)) * byte if enables else width
            blocks = -(-banks * padded // bits)
            steering = (banks - 1) * width + banks * enables * (banks > 1)
            placings.append(Placing(blocks * ram.price + steering / 2, ram, blocks, banks))
    return min(placings, key=lambda placing: placing.price)


def _place(bill: Bill, placing: Placing, width: int) -> None:
    bill.add(placing.ram.kind, placing.blocks * placing.ram.takes)
    bill.add("selectors", (placing.banks - 1) * width)
    if placing.ram.kind == "circuit":
        bill.add("flip_flops", width)
    elif placing.banks > 1:
        bill.registers(index_bits(placing.banks))


def ram(bill: Bill, depth: int, width: int, enables: int = 1, copies: int = 1) -> None:
    """A memory with a port to write and one to read. Its `copies` share their addresses."""
    depth, one = max(depth, 2), bill.empty()
    placing = _cheapest(_RAMS[bill.family], depth, width, enables)
    # These block RAMs do not say what is read from a word that is being written, so Yosys delays
    # each write and passes it round the block.
    bypassed = placing.ram.kind == "block_rams" and bill.family != "xc7"
    if placing.price + 2 + 12 * bypassed >= depth * width:
        one.registers(depth * width)
        one.add("selectors", (depth - 1) * width, width)
        one.add("gates", depth * enables)
    else:
        _place(one, placing, width)
        one.add("gates", placing.banks * enables * (placing.banks > 1))
        if bypassed:
            one.registers(width + width // enables + 2 * enables)
            one.add("gates", width + enables)
            bill.registers(index_bits(depth))
            bill.add("gates", index_bits(depth))
    bill.include(one, copies)


def _changing_bits(contents: Contents) -> list[int]:
    """For each field, a mask of the bits that are not the same in every word."""
    words = contents.words
    masks = np.bitwise_or.reduce(words ^ words[0], axis=0).tolist()
    pairs = zip(masks, contents.fields, strict=True)
    return [int(mask != 0) if span.bipolar else mask & (1 << span.bits) - 1 for mask, span in pairs]


def _distinct_bits(contents: Contents, masks: list[int]) -> int:
    """Columns of bits that are equal share their logic and their register."""
    bits = np.unpackbits(contents.packed(), axis=1, count=contents.width, bitorder="little")
    columns = {column.tobytes() for column in bits.T[bits.min(axis=0) != bits.max(axis=0)]}
    return len(columns) if any(masks) else 0


def stored(bill: Bill, contents: Contents, loadable: bool = False) -> float:
    """A ROM, or a RAM that the loader fills. Returns the share of its bits that need registers."""
    depth, rams = max(contents.depth, 2), _RAMS[bill.family]
    if loadable:
        rams += (_LARGE,) * bool(bill.device.resources.large_rams)
        for first in range(0, 8 * contents.word_bytes, _WORD_BITS):
            width = min(8 * contents.word_bytes - first, _WORD_BITS)
            _loaded(bill, rams, depth, width, min(contents.width - first, width))
        return 1.0
    masks = _changing_bits(contents)
    if not (width := sum(mask.bit_count() for mask in masks)):
        return 0.0
    placing = _cheapest(tuple(one for one in rams if one.kind != "circuit"), depth, width, 0)
    if placing.price + 2 < depth * width * _ROM_PRICE[bill.family]:
        _place(bill, placing, width)
    else:
        width = _distinct_bits(contents, masks)
        bill.add("gates" if depth <= 16 else "tables", width * max(depth / 16, 1), width)
    return width / contents.width


def _loaded(bill: Bill, rams: tuple[Ram, ...], depth: int, width: int, read: int) -> None:
    placing = _cheapest(rams, depth, width, width // 8)
    bill.add("gates", index_bits(depth) + width // 8)
    if placing.price + 2 < depth * width:
        _place(bill, placing, read)
        bill.add("gates", placing.banks * width // 8 * (placing.banks > 1))
    else:
        bill.registers(depth * read)
        bill.add("selectors", (depth - 1) * read, read)
        bill.add("gates", depth * width // 8)
