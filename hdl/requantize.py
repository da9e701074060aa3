"""Requantizing in four clocks: two to multiply, one to shift, and one to round and clamp.

Nothing as wide as the product is added after it. Its dropped bits decide one carry, and the bits
above the output's range only say that it is beyond a clamp.
"""

from collections.abc import Mapping, Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Value, signed, unsigned

from macsim.arch.contents import Span
from macsim.fixed import Format, Rounding
from macsim.fixed.modes import rounding_offsets
from macsim.hdl.codes import shape_holding, truth_table
from macsim.hdl.multipliers import long_product
from macsim.hdl.pipeline import choose, later, register, wire


def _rounds_up(rounding: Rounding, rest: Value, half: Value, odd: Value, negative: Value) -> Value:
    """Whether a floored number gains 1. `half` is its first dropped bit, and `rest` any other."""
    above, below, even = rounding_offsets(rounding, 2)
    carries = [
        (bits & 3) + (below if bits & 8 else above) + (even & bits >> 2) >> 2 for bits in range(16)
    ]
    return truth_table(Cat(rest, half, odd, negative), carries, Const(1).shape())


def _dropped(m: Module, shift: Value, span: Span) -> Value:
    """A clock after `shift`, a bit for each place up to its longest: whether that is dropped."""
    always = Const((1 << span.low) - 1, span.low)
    if span.low == span.high:
        return always
    masks = [(1 << max(places - span.low, 0)) - 1 for places in range(1 << len(shift))]
    further = truth_table(shift, masks, unsigned(span.high - span.low))
    return Cat(always, register(m, further, "dropped"))


def requantize(
    m: Module,
    x: Value,
    format: Format,
    entry: Mapping[str, Value],
    spans: Mapping[str, Span],
    roundings: Sequence[Rounding],
    layer: Value,
) -> Value:
    """The value for the unit's last register. `x` and `entry` are as they come, before clock 1.

    `layer` picks from `roundings`, and is as it is after clock 4.
    """
    slope, slopes = entry["slope"], spans["slope"]
    if "negative_slope" in entry:
        slope = Mux(x < 0, entry["negative_slope"], slope)
        slopes = Span.covering([slopes, spans["negative_slope"]])
    products, shifts, zeros = (
        Span(format.min, format.max).times(slopes),
        *(spans[key] for key in ("shift", "zero_point")),
    )
    # Clocks 1 to 3: the operands, the partial products, and their sum.
    product = long_product(m, register(m, x, "x"), later(m, slope, 1, "slope"), products)
    product = wire(m, product, "whole", signed(len(product) + (not products.signed)))
    shift = later(m, entry["shift"], 2, "shift")
    dropped = _dropped(m, shift, shifts)
    further = Const(0)
    if shifts.low != shifts.high:
        further = register(
            m, shift - shifts.low, "further", shape_holding(Span(0, shifts.high - shifts.low))
        )

    # Clock 4: shift. The clamp's ends move by the zero point, so that adding it can wait.
    ends = Span(min(spans["low"].low - zeros.high, -1), spans["high"].high - zeros.low)
    bits = min(ends.bits, max(len(product) - shifts.low, 1))
    doubled = product.shift_left(1)
    shifted = register(m, doubled.shift_right(shifts.low) >> further, "shifted", signed(bits + 1))
    rest = register(m, (doubled & dropped).any(), "rest")
    negative = register(m, product[-1], "negative")
    upper = (product ^ product[-1].replicate(len(product)))[bits - 1 : len(product)]
    kept = ~Cat(dropped, Const(0, len(upper)))
    beyond = register(m, (upper & kept).any(), "beyond")
    zero, low, high = (later(m, entry[key], 3, key) for key in ("zero_point", "low", "high"))

    def moved(end: Value, name: str) -> Value:
        if isinstance(end, Const) and isinstance(zero, Const):
            return Const(end.value - zero.value)
        return register(m, end - zero, name, shape_holding(ends))

    under, over = moved(low, "under"), moved(high, "over")
    zero, low, high = (
        later(m, value, 1, name) for value, name in ((zero, "offset"), (low, "min"), (high, "max"))
    )

    # Clock 5: compare and round side by side. At or past an end, the carry changes nothing.
    half, floor = shifted[0], shifted.shift_right(1)
    carries = {
        one: _rounds_up(one, rest, half, floor[0], negative) for one in dict.fromkeys(roundings)
    }
    carry = (
        choose(layer, [carries[one] for one in roundings])
        if len(carries) > 1
        else carries[roundings[0]]
    )
    output = shape_holding(Span(spans["low"].low, spans["high"].high))
    rounded = wire(m, floor + zero + carry, "rounded", output)
    below, above = Mux(beyond, negative, floor < under), Mux(beyond, ~negative, floor >= over)
    return Mux(below, low, Mux(above, high, rounded))
