"""Sums of many shifted terms, as a balanced tree of adders, each no wider than it must be."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from amaranth.hdl import Const, Module, Value

from macsim.fixed import Format
from macsim.hdl.codes import shape_of
from macsim.hdl.pipeline import register, wire


@dataclass(frozen=True)
class Term:
    """`sign * value * 2**shift`, where `value` stays within `low..high`."""

    value: Value
    low: int
    high: int
    shift: int = 0
    sign: int = 1


def signed_digits(number: int) -> Iterator[tuple[int, int]]:
    """The fewest `(shift, sign)` pairs whose signed powers of two add up to `number`.

    >>> list(signed_digits(7))
    [(0, -1), (3, 1)]
    """
    shift = 0
    while number:
        if number & 1:
            sign = 2 - number % 4
            yield shift, sign
            number -= sign
        number, shift = number >> 1, shift + 1


def _add(m: Module, a: Term, b: Term, name: str) -> Term:
    if a.sign < b.sign:
        a, b = b, a
    shift = min(a.shift, b.shift)
    up_a, up_b = a.shift - shift, b.shift - shift
    left, right = a.value.shift_left(up_a), b.value.shift_left(up_b)
    if a.sign == b.sign:
        value, least, most = left + right, b.low, b.high
    else:
        value, least, most = left - right, -b.high, -b.low
    low, high = (a.low << up_a) + (least << up_b), (a.high << up_a) + (most << up_b)
    return Term(
        wire(m, value, name, shape_of(Format.covering(low, high))), low, high, shift, a.sign
    )


def reaches(m: Module, terms: Sequence[Term], threshold: int, stages: int) -> Value:
    """Whether the terms add up to `threshold` or more, after `stages` evenly spread registers."""
    terms = sorted(terms, key=lambda term: term.shift) or [Term(Const(0), 0, 0)]
    levels = (len(terms) - 1).bit_length() + 1  # The comparison is the last.
    cuts = [-(-stage * levels // stages) for stage in range(1, stages + 1)]

    def cut(value: Value, level: int, name: str) -> Value:
        for stage in range(cuts.count(level)):
            value = register(m, value, f"{name}_stage{cuts.index(level) + stage + 1}")
        return value

    for level in range(1, levels):
        pairs = [terms[k : k + 2] for k in range(0, len(terms), 2)]
        terms = []
        for k, (term, *other) in enumerate(pairs):
            name = f"sum{level}_{k}"
            term = _add(m, term, other[0], name) if other else term
            terms.append(replace(term, value=cut(term.value, level, name)))
    [total] = terms
    least = -(-threshold >> total.shift)
    return cut(total.value >= least if total.sign > 0 else total.value <= -least, levels, "fires")
