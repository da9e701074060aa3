"""Proves a requantizer's slope at once, however many codes lie along it.

With the product written as `(2 * u + parity << shift) + fraction`, rounding depends only on the
parity and on whether the fraction is zero, under a half, a half or over. In each of those cases the
circuit must reduce to `2 * u` and the golden model's constant.
"""

import math
from collections.abc import Callable, Iterator

from macsim.fixed.cast import rescale
from macsim.flow.proof.forms import Algebra, Form, combine
from macsim.flow.proof.rewriting import Curve
from macsim.flow.proof.values import Arithmetic, Value
from macsim.flow.proof.verdict import Undecided
from macsim.network import Requantize

#: Codes at each end of a slope that are left to be compared one by one.
_MARGIN = 4
#: A shorter slope is as quickly compared that way.
_FEWEST_CODES = 256


def _restate(source: Algebra, form: Form, target: Algebra, unknown: Callable[[int], Form]) -> Form:
    """`form` in `target`, simplified there. `unknown(c)` stands for `c` times its one unknown."""
    exact, forms = Arithmetic(target), dict[int, Form]()

    def value(old: Form) -> Value:
        parts = ((forms[a], c) if a else (unknown(c), 1) for a, c in old.terms.items())
        new = combine(parts, old.constant)
        return Value(new, *target.bounds(new))

    for index in filter(None, source.cone([form])):
        atom = source.atoms[index]
        a, *rest = map(value, atom.args)
        match atom.kind:
            case "floor":
                forms[index] = exact.floor(a, *atom.numbers).form
            case "reaches":
                forms[index] = exact.reaches(a).form
            case "clamp":
                forms[index] = exact.clamp(a, *atom.numbers).form
            case "select" if a.low == a.high:
                forms[index] = rest[a.low < 1].form
            case "lookup" if a.low == a.high and 0 <= a.low < len(atom.numbers):
                forms[index] = Form({}, atom.numbers[a.low])
            case _:
                args = [a.form, *(one.form for one in rest)]
                forms[index] = target.atom(atom.kind, args, atom.numbers, source.ranges[index])
    return value(form).form


def _holds(curve: Curve, first: int, last: int, stage: Requantize, channel: int) -> bool:
    """Whether the curve is the unclamped slope from `first` to `last`, whose sums share a sign."""
    sums, narrowed = curve.sums, Algebra()
    count = narrowed.atom("variable", (), (), (first, last))
    form = _restate(curve.algebra, curve.form, narrowed, count.times)
    slope = int((stage.multiplier if sums[first] > 0 else stage.negative_multiplier)[channel])
    common = math.gcd(slope, 1 << int(stage.shift[channel]))
    slope, shift = slope // common, int(stage.shift[channel]) - common.bit_length() + 1
    ends = sorted(sums[end] * slope >> shift + 1 for end in (first, last))
    half, size = 1 << shift >> 1, 1 << shift
    # Where the sums move in even steps, the fraction's lowest bits never change.
    grain = math.gcd(sums.step, size)
    fixed, pace = sums[0] * slope % grain, slope * sums.step // grain
    for parity in (0, 1):
        for low, high in {(0, 0), (1, half - 1), (half, half), (half + 1, size - 1)}:
            within = -((fixed - low) // grain), (high - fixed) // grain
            if within[0] > within[1]:
                continue
            case = Algebra()
            u = case.atom("variable", (), [0], (ends[0], ends[1]))
            fraction = case.atom("variable", (), [1], within).times(grain).offset(fixed)
            moved = fraction.plus(u, 2 * size).offset(parity * size - sums[0] * slope).over(grain)

            def unknown(coefficient: int, moved: Form = moved) -> Form:
                if coefficient % pace:
                    raise Undecided("it reads the sum other than through the product")
                return moved.times(coefficient // pace)

            pair = 1 if ends[0] >= 0 else -1  # Any `u` of the right sign rounds alike.
            rounded = rescale((2 * pair + parity << shift) + low, shift, stage.rounding) - 2 * pair
            wanted = u.times(2).offset(rounded + int(stage.output.zero_point[channel]))
            if _restate(narrowed, form, case, unknown) != wanted:
                return False
    return True


def proved_slopes(curve: Curve, stage: Requantize, channel: int) -> Iterator[tuple[int, int]]:
    """The first and last index into the curve's sums of each stretch that is proved, in order."""
    sums, zero = curve.sums, int(stage.output.zero_point[channel])
    low, high = int(stage.low[channel]) - zero + _MARGIN, int(stage.high[channel]) - zero - _MARGIN
    for sign, slopes in ((-1, stage.negative_multiplier), (1, stage.multiplier)):
        if not (slope := int(slopes[channel])) or low > high:
            continue
        size = 1 << int(stage.shift[channel])
        # The sums whose exact quotient lies within `low..high`.
        least, most = (low * size, high * size) if slope > 0 else (high * size, low * size)
        least, most = -(-least // slope), most // slope
        least, most = (max(least, 1), most) if sign > 0 else (least, min(most, -1))
        first = max(-((sums[0] - least) // sums.step), 0)
        last = (min(most, sums[-1]) - sums[0]) // sums.step
        if min(last - first, (last - first) * sums.step * abs(slope) // size) < _FEWEST_CODES:
            continue
        try:
            if _holds(curve, first, last, stage, channel):
                yield first, last
        except Undecided:
            continue


def ties(sums: range, stage: Requantize, channel: int) -> Iterator[int]:
    """The indices of the few sums nearest to zero that lie halfway between two codes."""
    size = 1 << int(stage.shift[channel])
    for sign, slopes in ((-1, stage.negative_multiplier), (1, stage.multiplier)):
        first = size // 2 // math.gcd(int(slopes[channel]), size)
        yield from (sums.index(tie) for odd in (1, 3) if (tie := sign * odd * first) in sums)
