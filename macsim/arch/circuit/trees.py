"""The order in which one sum's terms are added.

An adder takes a cell for each bit from the higher of its operands' lowest bits to the top of its
result. The lowest bits add up to the same in every tree, so the tops decide: small terms go
first, as in a Huffman code, each with the partner that wastes the least of a bit or of inverters.
"""

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from macsim.arch.circuit.cost import Fabric
from macsim.arch.circuit.nodes import width_of

_PARTNERS = 8


@dataclass(slots=True)
class Term:
    """`sign * value << shift`. The value is a node's, or else the sum of two other terms."""

    node: int
    shift: int
    sign: int
    low: int
    high: int
    depth: int
    #: The bits that need an inverter to be read as they are, and to be read inverted.
    inverters: tuple[int, int] = (0, 0)
    parts: "tuple[Term, Term] | None" = None
    carry_in: "Term | None" = None
    carry: int = 0
    inverted: bool = False

    @property
    def span(self) -> int:
        return self.high - self.low << self.shift


def _ordered(a: Term, b: Term) -> tuple[Term, Term]:
    """The lower term first, since its low bits pass by the adder and its sign is the result's."""
    return (a, b) if (a.shift, -a.sign) <= (b.shift, -b.sign) else (b, a)


def _range(a: Term, b: Term) -> tuple[int, int]:
    up = b.shift - a.shift
    if a.sign == b.sign:
        return a.low + (b.low << up), a.high + (b.high << up)
    return a.low - (b.high << up), a.high - (b.low << up)


def _inverters(a: Term, b: Term) -> tuple[int, int]:
    """How many the adder needs if it is plain, and if it is inverted."""
    up, minus = b.shift - a.shift, a.sign != b.sign
    return (
        (a.inverters[0] >> up).bit_count() + b.inverters[minus].bit_count(),
        (a.inverters[1] >> up).bit_count() + b.inverters[not minus].bit_count(),
    )


def _waste(a: Term, b: Term, fabric: Fabric, registers: float) -> float:
    a, b = _ordered(a, b)
    low, high = _range(a, b)
    top = fabric.chain(width_of(low, high) + a.shift - b.shift) + b.shift
    waste = top - 0.6 * (math.log2(high - low + 1) + a.shift) + registers * abs(a.depth - b.depth)
    return waste + 0.8 * min(_inverters(a, b))


def _join(a: Term, b: Term, spare: dict[tuple[int, int], list[Term]]) -> Term:
    a, b = _ordered(a, b)
    plain, inverted = _inverters(a, b)
    passing = (1 << b.shift - a.shift) - 1
    term = Term(-1, a.shift, a.sign, *_range(a, b), 1 + max(a.depth, b.depth))
    term.inverters = a.inverters[0] & passing, a.inverters[1] & passing
    term.parts, term.inverted = (a, b), inverted < plain
    wanted = -a.sign if term.inverted else a.sign
    if bits := spare and (spare[b.shift, wanted] or spare[b.shift, -wanted]):
        term.carry_in = bits.pop()
        if a.sign == b.sign:
            term.high += passing + 1
        else:
            term.low -= passing + 1
    return term


def plan_tree(terms: Sequence[Term], bits: Sequence[Term], fabric: Fabric, pipelined: bool) -> Term:
    """One term for the sum of `terms` and of the one-bit terms `bits`, which become carries in.

    The tree has the least possible depth if `pipelined`, and otherwise at most one level more.
    """
    spare: dict[tuple[int, int], list[Term]] = defaultdict(list)
    for bit in bits:
        spare[bit.shift, bit.sign].append(bit)
    queue = sorted(terms, key=lambda term: -term.span)
    # A tree of depth D exists as long as the sum of 2**depth over the terms is at most 2**D.
    load = sum(1 << term.depth for term in queue)
    room = (1 << (load - 1).bit_length() + (not pipelined)) - load
    registers = 0.5 if pipelined else 0.05
    while len(queue) > 1:
        a, fits = queue.pop(), []
        for k in range(len(queue) - 1, -1, -1):
            if abs((1 << a.depth) - (1 << queue[k].depth)) <= room:
                fits.append(k)
                if len(fits) == _PARTNERS:
                    break
        if not fits:
            queue.append(a)
            a = queue.pop(min(range(len(queue)), key=lambda k: (queue[k].depth, -k)))
            fits = [min(range(len(queue)), key=lambda k: (queue[k].depth, -k))]
        b = queue.pop(min(fits, key=lambda k: _waste(a, queue[k], fabric, registers)))
        room -= abs((1 << a.depth) - (1 << b.depth))
        insort(queue, _join(a, b, spare), key=lambda term: -term.span)
    if left := [bit for group in spare.values() for bit in group]:
        return plan_tree([*queue, *left], [], fabric, pipelined)
    return queue[0]


def adders_of(root: Term) -> list[Term]:
    """The sums in a tree, each after its parts."""
    found, pending = [], [root]
    while pending:
        if (term := pending.pop()).parts:
            found.append(term)
            pending += term.parts
    return found[::-1]


def absorb(adders: Sequence[Term], constant: int) -> None:
    """Set the unused carries in so that they add `constant`, or else as many low bits of it."""
    slots = []
    for term in adders:
        if term.parts and not term.carry_in:
            b = term.parts[1]
            slots.append((b.shift, b.sign, term))
    slots.sort(key=lambda slot: -slot[0])
    # Counted from all the negative carries on, each carry adds a power of two or nothing.
    target = constant + sum(1 << shift for shift, sign, _ in slots if sign < 0)
    total = sum(1 << shift for shift, _, _ in slots)
    for bits in range(total.bit_length() + 1, 0, -1) if constant else ():
        left, chosen = target % (1 << bits), []
        for shift, _, _ in slots:
            chosen.append(left >= 1 << shift)
            left -= chosen[-1] << shift
        if not left:
            for (_, sign, term), adds in zip(slots, chosen, strict=True):
                term.carry = sign * term.sign * (adds == (sign > 0))
            return
