"""Additions and comparisons, written so that Yosys maps each to the cells counted for it."""

from collections.abc import Sequence
from itertools import groupby

from amaranth.hdl import Cat, Const, Mux, Value

from macsim.arch.circuit import nodes as n
from macsim.arch.circuit.cost import GATE_BITS, is_chain, is_wiring, trailing_zeros

_BIT = (Const(0, 1), Const(1, 1))


def bits_of(value: Value, start: int, stop: int) -> Value:
    """Bits of `value`, which is extended as far as they reach."""
    width = len(value)
    if stop <= width:
        return value if (start, stop) == (0, width) else value[start:stop]
    more = stop - max(start, width)
    fill = [value[-1]] * more if value.shape().signed else [Const(0, more)]
    return Cat(value[min(start, width) :], *fill)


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


def add(nodes: Sequence[n.Node], node: n.Add, args: Sequence[Value]) -> Value:
    a, b, *carry_in = args
    low, bits = bits_of(a, 0, node.shift), node.width - node.shift
    if bits <= 0:
        return low
    if is_wiring(nodes, node):
        return Cat(low, b)
    x, y = bits_of(a, node.shift, node.width), bits_of(b, 0, bits)
    one = node.carry + (node.sign < 0)
    carry = carry_in[0] if carry_in else _BIT[one]
    # The carry enters through one more low bit. Even when it is zero, that keeps Yosys from
    # merging this adder and its neighbours into a far larger compressor tree.
    if not is_chain(nodes, node):
        total = _gates(x, y if node.sign > 0 else ~y, carry)
    elif node.inverted:
        carry = ~carry if carry_in else _BIT[1 - one]
        total = (~(Cat(carry, ~x) + Cat(carry, ~y if node.sign > 0 else y)))[1 : bits + 1]
    elif node.sign > 0:
        total = (Cat(carry, x) + Cat(carry, y))[1 : bits + 1]
    else:
        first = (carry, _BIT[1]) if carry_in else (_BIT[0], _BIT[1 - one])
        total = (Cat(first[0], x) - Cat(first[1], y))[1 : bits + 1]
    return Cat(low, total) if node.shift else total


def offset(node: n.Offset, a: Value) -> Value:
    place = min(trailing_zeros(node.constant), node.width)
    upper = bits_of(a, place, node.width)
    constant = Const(node.constant >> place, len(upper))
    if len(upper) <= GATE_BITS + 1:
        upper = ~upper if len(upper) == 1 else _gates(upper, constant, _BIT[0])
    else:
        upper = (Cat(_BIT[0], upper) + Cat(_BIT[0], constant))[1:]
    return Cat(bits_of(a, 0, place), upper)
