"""Additions and comparisons, written so that Yosys maps each to the cells counted for it."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Mux, Value, unsigned

from macsim.arch.circuit import nodes as n
from macsim.arch.circuit.cost import GATE_BITS, is_chain, is_wiring, trailing_zeros

_BIT = (Const(0, 1), Const(1, 1))


class Operand(NamedTuple):
    """A number that is `value`, or its complement if `flipped`.

    Amaranth builds an expression anew for each use, so complements are put off until they are
    known not to cancel.
    """

    value: Value
    flipped: bool = False

    def plain(self) -> Value:
        return ~self.value if self.flipped else self.value

    def pieces(self, start: int, stop: int, inverted: bool = False) -> list[Value]:
        """Its bits, extended as far as they reach."""
        value, shape = self.value, self.value.shape()
        width, flip = shape.width, inverted != self.flipped
        whole = start == 0 and stop >= width
        kept = value if whole else value[min(start, width) : min(stop, width)]
        more = stop - max(start, width)
        if more <= 0:
            return [~kept if flip else kept]
        if self.flipped and not shape.signed:
            return [~kept if flip else kept, Const(-inverted, unsigned(more))]
        pieces = [kept, *([value[-1]] * more if shape.signed else [Const(0, more)])]
        return [~Cat(*pieces)] if flip else pieces

    def bits(self, start: int, stop: int) -> Value:
        return _joined(self.pieces(start, stop))


def _joined(pieces: Sequence[Value]) -> Value:
    return Cat(*pieces) if len(pieces) > 1 else pieces[0]


def bits_of(value: Value, start: int, stop: int) -> Value:
    """Bits of `value`, which is extended as far as they reach."""
    return Operand(value).bits(start, stop)


def reaches(value: Value, node: n.Node, threshold: int) -> Value:
    """`value >= threshold` as gates, which take a third of the cells of a carry chain."""
    if not node.low < threshold <= node.high:
        return Const(threshold <= node.low, 1)
    if node.signed:
        value, threshold = Cat(value[:-1], ~value[-1]), threshold + (1 << node.width - 1)
    result, places = None, range(trailing_zeros(threshold), node.width)
    for bit, run in groupby(places, lambda place: threshold >> place & 1):
        span = list(run)
        part = value[span[0] : span[-1] + 1]
        if result is not None:
            part = Cat(part, result)
        result = part.all() if bit else part.any()
    return result


def _gates(x: Value, y: Value, carry: Value) -> Value:
    bits = []
    for place in range(len(x)):
        p, q = x[place], y[place]
        differ = p ^ q
        bits.append(differ ^ carry)
        carry = Mux(differ, carry, p)
    return Cat(bits)


def _chain(node: n.Add, x: list[Value], y: list[Value], carry: Value, bits: int) -> Value:
    """`x + y + carry` on a carry chain, with `y` inverted in a plain subtraction.

    An inverted node is given both sides as its chain reads them, and gives the complement.
    """
    # The carry enters through one more low bit. Even when it is zero, that keeps Yosys from
    # merging this adder and its neighbours into a far larger compressor tree.
    fixed = isinstance(carry, Const)
    if node.inverted:
        carry = _BIT[1 - carry.value] if fixed else ~carry
    if node.inverted or node.sign > 0:
        total = Cat(carry, *x) + Cat(carry if fixed else _BIT[1], *y)
    else:
        first = (_BIT[0], _BIT[1 - carry.value]) if fixed else (carry, _BIT[1])
        total = Cat(first[0], *x) - Cat(first[1], *y)
    return total[1 : bits + 1]


def add(
    nodes: Sequence[n.Node],
    node: n.Add,
    args: Sequence[Operand],
    twins: Sequence[int],
    flipped: bool = False,
) -> Value:
    """The sum, or its complement if `flipped`.

    `twins` are the places at which one and the same bit would enter both sides of the chain.
    nextpnr's iCE40 router may never finish such a cell, so the chain is cut there: the sum is the
    carry from below, and that bit is the carry on.
    """
    a, b, *carry_in = args
    result, bits = a.pieces(0, node.shift, flipped) if node.shift else [], node.width - node.shift
    if bits <= 0 or is_wiring(nodes, node):
        return Cat(*result, *b.pieces(0, max(bits, 1), flipped))
    carry = carry_in[0].plain() if carry_in else _BIT[node.carry + (node.sign < 0)]
    if not is_chain(nodes, node):
        y = b.bits(0, bits)
        total = _gates(a.bits(node.shift, node.width), y if node.sign > 0 else ~y, carry)
        return Cat(*result, ~total if flipped else total)

    def part(start: int, stop: int, cut: bool) -> Value:
        x = a.pieces(node.shift + start, node.shift + stop, node.inverted)
        y = b.pieces(start, stop, node.inverted and node.sign > 0)
        if cut:
            x.append(_BIT[node.inverted])
            y.append(_BIT[node.inverted or node.sign < 0])
        total = _chain(node, x, y, carry, stop - start + cut)
        return ~total if node.inverted != flipped else total

    start = 0
    for stop in twins:
        result.append(part(start, stop, True) if stop > start else ~carry if flipped else carry)
        carry, start = a.bits(node.shift + stop, node.shift + stop + 1), stop + 1
    if start < bits:
        result.append(part(start, bits, False))
    return _joined(result)


def offset(node: n.Offset, a: Value) -> Value:
    place = min(trailing_zeros(node.constant), node.width)
    upper = bits_of(a, place, node.width)
    constant = Const(node.constant >> place, len(upper))
    if len(upper) <= GATE_BITS + 1:
        upper = ~upper if len(upper) == 1 else _gates(upper, constant, _BIT[0])
    else:
        upper = (Cat(_BIT[0], upper) + Cat(_BIT[0], constant))[1:]
    return Cat(bits_of(a, 0, place), upper)
