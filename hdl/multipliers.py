"""Products, each in the form that maps best: a look-up table, a selector, adders or DSP blocks."""

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Value

from macsim.arch.area.multipliers import ADDED_BITS, DSP_BITS, SELECTED_BITS
from macsim.arch.contents import Span
from macsim.hdl.codes import shape_holding, truth_table
from macsim.hdl.pipeline import choose, register, wire

#: How many partial products the second clock adds in about the time that the first takes.
_MOST_PARTS = 3


def _codes(shape: Shape) -> list[int]:
    """What each pattern of bits stands for."""
    return [Const(bits, shape).value for bits in range(1 << shape.width)]


def product(a: Value, b: Value, span: Span | None = None) -> Value:
    """`a * b`, which is known to lie in `span`. Narrow operands take no DSP block."""
    narrow, wide = sorted((a, b), key=len)
    if len(narrow) > SELECTED_BITS:
        return a * b
    shape = (a * b).shape() if span is None else shape_holding(span)
    if len(wide) <= SELECTED_BITS:
        products = [x * y for y in _codes(b.shape()) for x in _codes(a.shape())]
        return truth_table(Cat(a, b), products, shape)
    twice = wide.shift_left(1)
    multiples = {0: 0, 1: wide, 2: twice, 3: twice + wide, -1: -wide, -2: (-wide).shift_left(1)}
    return choose(narrow, [multiples[code] for code in _codes(narrow.shape())])


def _limbs(value: Value, bits: int) -> list[tuple[int, Value]]:
    """Parts of at most `bits` bits, with their places. Only the last has the sign."""
    *places, top = range(0, len(value), bits)
    return [
        *((place, value[place : place + bits]) for place in places),
        (top, value.shift_right(top)),
    ]


def _added(m: Module, x: Value, digits: Value, name: str) -> Value:
    """`x * digits`. An adder and the selector after it share their logic cells."""
    if len(digits) == 1:
        return product(digits, x)
    total: Value = Mux(digits[0], x, 0)
    for k in range(1, len(digits)):
        upper = total.shift_right(k)
        changed = upper - x if digits.shape().signed and k == len(digits) - 1 else upper + x
        row = wire(m, Mux(digits[k], changed, upper), f"{name}_row{k}")
        row = row[: len(x) + 1 + (row.shape().signed and not x.shape().signed)]
        total = Cat(total[:k], row)
        total = total.as_signed() if changed.shape().signed else total
    return total


def long_product(m: Module, x: Value, slope: Value, span: Span) -> Value:
    """`x * slope` two clocks later: partial products, and then their sum, which lies in `span`."""
    narrow, wide = sorted((x, slope), key=len)
    if isinstance(slope, Const) and slope.value.bit_count() <= 2:
        size, sign = abs(slope.value), x if slope.value >= 0 else -x
        parts = [(k, sign) for k in range(size.bit_length()) if size >> k & 1] or [(0, Const(0))]
    elif len(narrow) <= SELECTED_BITS:
        parts = [(0, product(x, slope))]
    elif len(narrow) <= ADDED_BITS:
        parts = [
            (place, _added(m, wide, digits, f"part{place}"))
            for place, digits in _limbs(narrow, max(2, -(-len(narrow) // _MOST_PARTS)))
        ]
    else:
        parts = [
            (i + j, product(a, b))
            for i, a in _limbs(x, DSP_BITS)
            for j, b in _limbs(slope, DSP_BITS)
        ]
    terms = [register(m, part, f"part{k}").shift_left(at) for k, (at, part) in enumerate(parts)]
    return register(m, sum(terms[1:], terms[0]), "product", shape_holding(span))
