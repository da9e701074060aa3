"""Operations on exact forms with proved bounds."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from macsim.flow.proof.forms import Algebra, Form, Range, combine

_MOST_SPLIT_BITS = 8


@dataclass(frozen=True, slots=True)
class Value:
    """A form, and bounds that have been proved on it."""

    form: Form
    low: int
    high: int

    @classmethod
    def of(cls, number: int) -> "Value":
        return cls(Form({}, number), number, number)

    def plus(self, other: "Value", factor: int = 1) -> "Value":
        ends = factor * other.low, factor * other.high
        return Value(
            self.form.plus(other.form, factor), self.low + min(ends), self.high + max(ends)
        )

    def offset(self, constant: int) -> "Value":
        return Value(self.form.offset(constant), self.low + constant, self.high + constant)

    @property
    def codes(self) -> range:
        """The values that it may take."""
        stride = self.form.stride
        return range(self.low + (self.form.constant - self.low) % stride, self.high + 1, stride)


class Arithmetic:
    """Operations on values, each exact for every input."""

    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra

    def tight(self, a: Value) -> Value:
        low, high = self.algebra.bounds(a.form)
        return Value(a.form, max(low, a.low), min(high, a.high))

    def floor(self, a: Value, shift: int) -> Value:
        low, high = a.low >> shift, a.high >> shift
        return Value.of(low) if low == high else Value(self.algebra.floor(a.form, shift), low, high)

    def wrap(self, a: Value, width: int, signed: bool) -> Value:
        """What `width` wires hold of `a`."""
        low = -(signed << width - 1)
        high = low + (1 << width) - 1
        if not low <= a.low <= a.high <= high:
            a = self.tight(a)
        turns = self.floor(a.offset(-low), width)
        wrapped = a.plus(turns, -(1 << width))
        return Value(wrapped.form, max(low, wrapped.low), min(high, wrapped.high))

    def reaches(self, a: Value) -> Value:
        codes = self.tight(a).codes
        within = int(codes[0] >= 0), int(codes[-1] >= 0)
        if within == (0, 1) and codes[-1] - codes[0] == codes.step:
            return Value(a.form.offset(-codes[0]).over(codes.step), 0, 1)
        return Value(self.algebra.atom("reaches", [a.form], (), within), *within)

    def clamp(self, a: Value, low: int, high: int) -> Value:
        a = self.tight(a)
        if low <= a.low and a.high <= high:
            return a
        within = min(max(a.low, low), high), min(max(a.high, low), high)
        return Value(self.algebra.atom("clamp", [a.form], (low, high), within), *within)

    def select(self, flag: Value, a: Value, b: Value) -> Value:
        if flag.low == flag.high:
            return a if flag.low else b
        within, gap = (min(a.low, b.low), max(a.high, b.high)), a.form.plus(b.form, -1)
        if not gap.terms:
            return Value(b.form.plus(flag.form, gap.constant), *within)
        return Value(self.algebra.atom("select", [flag.form, a.form, b.form], (), within), *within)

    def multiply(self, a: Value, b: Value) -> Value:
        for first, second in ((a, b), (b, a)):
            if first.low == first.high:
                return Value.of(0).plus(second, first.low)
        ends = [p * q for p in (a.low, a.high) for q in (b.low, b.high)]
        within = min(ends), max(ends)
        return Value(self.algebra.atom("product", [a.form, b.form], (), within), *within)

    def lookup(self, args: Sequence[Value], widths: Sequence[int], entries: Sequence[int]) -> Value:
        """A table is affine if its entries are, in its operands or else in their bits."""
        args = [self.tight(a) for a in args]
        fit, within = _fit(args, widths, entries)
        if fit is None and max(widths) > 1 and sum(widths) <= _MOST_SPLIT_BITS:
            bits = [
                self.wrap(self.floor(a, place), 1, False)
                for a, width in zip(args, widths, strict=True)
                for place in range(width)
            ]
            fit, _ = _fit(bits, [1] * len(bits), entries)
        if fit is None:
            places = itertools.accumulate(widths, initial=0)
            address = combine(
                (self.wrap(a, width, False).form, 1 << place)
                for a, width, place in zip(args, widths, places, strict=False)
            )
            fit = self.algebra.atom("lookup", [address], entries, within)
        return Value(fit, *within)


def _fit(
    args: Sequence[Value], widths: Sequence[int], entries: Sequence[int]
) -> tuple[Form | None, Range]:
    """The affine form that equals the table on every address in reach, if any, and its range."""
    steps, addresses, place = [], [0], 0
    for a, width in zip(args, widths, strict=True):
        steps.append(len(addresses))
        addresses = [low | code % (1 << width) << place for code in a.codes for low in addresses]
        place += width
    found = [entries[address] for address in addresses]
    parts, expected = [], found[:1]
    for a, step in zip(args, steps, strict=True):
        if len(codes := a.codes) > 1:
            slope = found[step] - found[0]
            parts.append((a.form.offset(-codes[0]).over(codes.step), slope))
            expected = [start + slope * k for k in range(len(codes)) for start in expected]
    return combine(parts, found[0]) if expected == found else None, (min(found), max(found))
