"""Codes as hardware values: their shapes, their form on a port, and their rounding."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Mux, Shape, Value

from macsim.arch.contents import Span
from macsim.fixed import Format, Overflow, Rounding
from macsim.fixed.modes import rounding_offsets


def shape_of(format: Format) -> Shape:
    """A code's shape on a port: two's complement, or for bipolar one bit that is 1 for +1."""
    return Shape(format.bits, format.signed and not format.bipolar)


def shape_holding(span: Span) -> Shape:
    """The narrowest shape for arithmetic on the numbers of `span`."""
    return Shape(Span(span.low, span.high).bits, span.signed)


def truth_table(index: Value, entries: Sequence[int], shape: Shape) -> Value:
    """`entries[index]`, as one look-up table for each bit."""
    columns = (
        sum((entry >> bit & 1) << row for row, entry in enumerate(entries))
        for bit in range(shape.width)
    )
    bits = Cat(Const(column, len(entries)).bit_select(index, 1) for column in columns)
    return bits.as_signed() if shape.signed else bits


def from_port(bits: Value, format: Format) -> Value:
    """The code that a port's bits stand for."""
    return Cat(Const(1, 1), ~bits).as_signed() if format.bipolar else bits


def to_port(code: Value, format: Format) -> Value:
    """The bits to assign to a port of `shape_of(format)`."""
    return ~code[1] if format.bipolar else code


def rounding_term(value: Value, shift: int, rounding: Rounding) -> Value:
    """What to add to `value` so that dropping its low `shift` bits rounds it."""
    positive, negative, odd = rounding_offsets(rounding, shift)
    if odd:
        return Mux(value.shift_right(shift)[:1], positive + odd, positive)
    return Const(positive) if positive == negative else Mux(value < 0, negative, positive)


def rescale(value: Value, shift: int, rounding: Rounding) -> Value:
    """`value * 2**-shift`, rounded."""
    if shift <= 0:
        return value.shift_left(-shift)
    return (value + rounding_term(value, shift, rounding)).shift_right(shift)


def clamp(value: Value, low: Value | int, high: Value | int) -> Value:
    return Mux(value < low, low, Mux(value > high, high, value))


def fit(value: Value, format: Format, overflow: Overflow) -> Value:
    """`value`, which is at least as wide as `format`, brought into its range."""
    if overflow != "wrap":
        return clamp(value, *format.limits(overflow))
    return value[: format.bits].as_signed() if format.signed else value[: format.bits]
