"""The arithmetic on one vector that every cast and output stage is made of.

Each function takes the vector, its place, and its `Op`'s arguments. It works in the lanes of its
constants, so whoever chooses those must prove that they are wide enough.
"""

import math

from macsim.fixed import Rounding
from macsim.kernels.step import Array, Place
from macsim.kernels.vectors import F64, I8, I32, Lane, Value, Variable


def accept_range(x: Value, place: Place, low: Value, high: Value, zero: bool = True) -> Value:
    """Refuse integers outside `low..high`, and 0 unless `zero`."""
    outside = (x - low).to(Lane("u", x.lane.bits)) > high - low
    place.refuse(outside if zero else outside | x.equals(0))
    return x


def accept_real(x: Value, place: Place, infinite: bool) -> Value:
    """Refuse NaN, and infinities unless `infinite`."""
    if x.lane.kind == "f":
        place.refuse(~(x.equals(x) if infinite else x.unary("fabs") < math.inf))
    return x


def add(x: Value, place: Place, term: Value) -> Value:
    return x.to(term.lane) + term


def multiply(x: Value, place: Place, factor: Value, negative: Value | None = None) -> Value:
    """`x * factor`, or `x * negative` where that is given and `x < 0`."""
    x = x.to(factor.lane)
    return x * (factor if negative is None else (x < 0).choose(negative, factor))


def shrink(x: Value, place: Place, factor: Value) -> Value:
    """`x * factor`, except that a product too small for a float64 stays tiny instead of zero."""
    x = x.to(F64)
    product = x * factor
    return product.equals(0).choose(x, product)


def divide(x: Value, place: Place, divisor: Value) -> Value:
    return x.to(F64) / divisor


def nearest_quotient(
    x: Value, place: Place, divisor: Array, inverse: Value, low: Value, high: Value, sure: Value
) -> Value:
    """The int32 nearest to `clamp(x / divisor)`, as if divided in float64.

    Multiplying by `inverse` is much quicker, and agrees where it lands within `sure` of an integer.
    """
    product = clamp(x.to(inverse.lane) * inverse, place, low, high)
    rounded = product.unary("rint")
    quotient = Variable(rounded.to(I32))
    with x.writer.builder.if_then(
        ((product - rounded).unary("fabs") > sure).any().raw, likely=False
    ):
        exact = x.to(F64) / divisor.load(place.channel, x.count)
        quotient.set(clamp(exact, place, low.to(F64), high).nearest(I32))
    return quotient.get()


def nearest(x: Value, place: Place, lane: Lane) -> Value:
    return x.nearest(lane)


def saturate(x: Value, place: Place, lane: Lane) -> Value:
    """Into a narrower lane."""
    return x.most(lane.min).least(lane.max).to(lane)


def sign(x: Value, place: Place) -> Value:
    """The bipolar code."""
    return (x >= 0).choose(x.writer.number(1, I8), -1)


def clamp(x: Value, place: Place, low: Value, high: Value) -> Value:
    """NaN becomes `low`, so that what follows is defined even for input that was refused."""
    return x.to(low.lane).most(low).least(high)


def wrap(x: Value, place: Place, low: Value, high: Value) -> Value:
    """For a range of a power of two."""
    return ((x.to(low.lane) - low) & (high - low)) + low


def wrap_real(x: Value, place: Place, lane: Lane) -> Value:
    """The low bits of a whole float64 of any size. Every step is exact."""
    period = 2.0**lane.bits
    rest = x - (x * (1 / period)).unary("rint") * period
    return (rest < period / 2).choose(rest, -period / 2).to(lane)


def round_real(x: Value, place: Place, rounding: Rounding) -> Value:
    """The whole float64 that `x` rounds to."""
    if directed := {"floor": "floor", "ceil": "ceil", "toward_zero": "trunc"}.get(rounding):
        return x.unary(directed)
    nearest = x.unary("rint")
    if rounding == "half_even":
        return nearest
    # Adding a half to anything but a tie could itself round.
    half = x.like(0.5)
    if rounding in ("half_up", "half_down"):
        nudge = half if rounding == "half_up" else half * -1
    else:
        nudge = (x > 0 if rounding == "half_away" else x < 0).choose(half, -0.5)
    return (x - nearest).unary("fabs").equals(0.5).choose(x + nudge, nearest)


def shift_right(
    x: Value, place: Place, shift: Value, positive: Value, negative: Value | None, odd: Value | None
) -> Value:
    """The formula of `rounding_offsets`. Terms that make no difference are None."""
    x = x.to(shift.lane)
    total = x + (positive if negative is None else (x < 0).choose(negative, positive))
    return (total if odd is None else total + (x >> shift & odd)) >> shift


def polynomial(
    x: Value, place: Place, table: Array, degree: int, last: Value, shift: Value, dropped: Value
) -> Value:
    """A `Table`'s value before its clamp, from `table[segment][power]`, in the lanes of `shift`."""
    x = clamp(x, place, last.like(0), last).to(shift.lane)
    row, t = (x >> shift) * (degree + 1), x & (shift.like(1) << shift) - 1
    total = table.gather(row + degree)
    for done in range(1, degree + 1):
        total = total * t + (table.gather(row + (degree - done)) << shift * done)
    return total >> dropped


def count_reached(x: Value, place: Place, table: Array, count: Value) -> Value:
    """How many of `table[count][channels]` are at most `x`, by trying each."""
    x, channels = x.to(table.lane), table.channels
    reached = Variable(x.like(0))
    with x.writer.loop(0, count) as level:
        reached.set(reached.get() + (x >= table.load(level * channels + place.channel, x.count)))
    return reached.get()


def search_reached(x: Value, place: Place, table: Array, count: Value, halvings: Value) -> Value:
    """The same by binary search, which finds the count's `halvings` bits from the top."""
    x, channels = x.to(table.lane), table.channels
    columns = x.writer.indices(x.count) + place.channel
    reached = Variable(columns.like(0))
    with x.writer.loop(0, halvings) as turn:
        probe = reached.get() + (halvings.like(1) << halvings - turn - 1)
        probe = probe.least(count)
        threshold = table.gather((probe - 1) * channels + columns)
        reached.set((x >= threshold).choose(probe, reached.get()))
    return reached.get()
