"""The forms of a product, as `macsim.hdl.multipliers` and the synthesis flow build them."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from macsim.arch.area.bill import Bill, Product
from macsim.arch.area.dsps import blocks_for, choose
from macsim.arch.contents import Span

#: The widest operand that is a selector, that is a few adders, and that every DSP block takes.
SELECTED_BITS, ADDED_BITS, DSP_BITS = 2, 8, 16
_MOST_PARTS = 3
#: A DSP block with its registers outside it takes as long as this many look-up tables.
_DSP_TABLES = {"ice40": 5, "ecp5": 7, "xc7": 8}


def multiplier(bill: Bill, a: int, b: int, bits: int, count: int = 1, operands: int = 0) -> None:
    """`a * b` into a register of `bits`. It alone reads `operands` bits of registers before it."""
    narrow, wide = sorted((a, b))
    blocks = blocks_for(wide, narrow, bits, bill.family)
    bill.products[Product(wide, narrow, bits, operands, blocks)] += count


def product(bill: Bill, a: int, b: int, bits: int, count: int = 1, operands: int = 0) -> None:
    """The same, where a narrow operand is a selector."""
    narrow, wide = sorted((a, b))
    if narrow > SELECTED_BITS:
        multiplier(bill, a, b, bits, count, operands)
        return
    bill.registers(count * operands)
    # All but the iCE40 have tables of five inputs.
    if wide <= SELECTED_BITS + (bill.family != "ice40") or narrow == 1:
        bill.add("gates", count * bits, count * bits)
    else:
        bill.add("multiples", count * bits, count * bits)
        bill.path(2, wide)


def _limbs(bits: int, most: int) -> list[int]:
    return [min(most, bits - place) for place in range(0, bits, most)]


def long_product(bill: Bill, x: int, slopes: Span, bits: int) -> None:
    """Partial products in registers, and then their sum of `bits` bits."""
    narrow, wide = sorted((x, slopes.bits))
    rows = max(2, -(-narrow // _MOST_PARTS))
    if slopes.low == slopes.high and slopes.low.bit_count() <= 2:
        bill.registers(x)
        parts = max(slopes.low.bit_count(), 1)
    elif narrow <= SELECTED_BITS:
        product(bill, wide, narrow, wide + narrow)
        parts = 1
    elif narrow <= ADDED_BITS:
        limbs = _limbs(narrow, rows)
        for digits in limbs:
            bill.add("gates", wide)
            bill.add("rows", (digits - 1) * (wide + 1), wide + digits)
        bill.path(2, wide + rows)
        parts = len(limbs)
    else:
        pairs = [(a, b) for a in _limbs(x, DSP_BITS) for b in _limbs(slopes.bits, DSP_BITS)]
        for a, b in pairs:
            product(bill, a, b, a + b)
        parts = len(pairs)
    if parts == 1:
        bill.registers(min(bits, x) if slopes.low == slopes.high else bits)
        return
    low = min(rows if narrow <= ADDED_BITS else DSP_BITS, bits)
    bill.registers(low)
    bill.adder(bits - low)
    bill.add("gates", 2 * (parts - 2) * min(bits - low, 2 * DSP_BITS) * 0.75)
    bill.path(parts - 2, bits - low)


def _in_logic(bill: Bill, wide: int, rows: int) -> int:
    """A tree of carry chains with a row for each bit. Returns how many are in series."""
    if rows <= 3:
        bill.add("gates", wide)
        bill.add("rows", (rows - 1) * (wide + 1))
        return rows - 1
    bill.adder(wide + rows - rows // 2, held=False)
    return 1 + max(_in_logic(bill, wide, rows // 2), _in_logic(bill, wide, rows - rows // 2))


@lru_cache(256)
def _chosen(wanted: tuple[tuple[Product, int], ...], blocks: int) -> tuple[Product, ...]:
    return tuple(choose([one for one, count in wanted for _ in range(count)], blocks))


def settle(bills: Iterable[Bill], blocks: int) -> tuple[int, int]:
    """Share out `blocks` DSP blocks. Returns how many multipliers got some, and how many none."""
    waiting = [(bill, *entry) for bill in bills for entry in bill.products.items()]
    wanted = tuple((one, min(count, blocks)) for _, one, count in waiting)
    chosen = Counter(_chosen(wanted, blocks))
    placed = chosen.total()
    for bill, one, count in waiting:
        served = min(count, chosen[one])
        chosen[one] -= served
        bill.add("dsps", served * one.blocks)
        if served and one.blocks > 1:
            bill.adder(one.bits - DSP_BITS, served * (one.blocks - 1), held=False)
        # Yosys leaves the registers in the ECP5's blocks unused.
        if served and (bill.family == "ecp5" or one.blocks > 1):
            bill.registers(served * (one.bits + one.registers))
            bill.path(_DSP_TABLES[bill.family])
        if count > served:
            logic = bill.empty()
            series = _in_logic(logic, one.wide, one.narrow)
            logic.add("flip_flops", one.bits)
            logic.registers(one.registers)
            logic.path(1, one.bits, *[1] * (series - 1))
            bill.include(logic, count - served)
        del bill.products[one]
    return placed, sum(count for *_, count in waiting) - placed
