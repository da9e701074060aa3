"""One-bit terms, which would waste most of an adder each if they were added one at a time."""

from collections import defaultdict
from collections.abc import Sequence

from macsim.arch.circuit.digits import digit_count
from macsim.arch.circuit.graph import Circuit
from macsim.arch.circuit.nodes import Lookup
from macsim.arch.circuit.sharing import Column

Bit = tuple[int, int, int]  #: a node of 0 or 1, its shift and its sign
Word = tuple[list[int], int, int]  #: such nodes from the lowest up, the shift and the sign


def is_bit(circuit: Circuit, a: int) -> bool:
    return (circuit[a].low, circuit[a].high) == (0, 1)


def choice_of(circuit: Circuit, a: int) -> tuple[int, int] | None:
    """If one bit chooses the value of `a`, as it does a bipolar code's, those for 0 and for 1."""
    x = circuit[a]
    if isinstance(x, Lookup) and len(x.entries) == 2 and is_bit(circuit, x.args[0]):
        return x.entries[0], x.entries[1]
    return None


def count_triples(circuit: Circuit, column: Column, shared: bool) -> tuple[Column, int]:
    """The same sum, with a full adder for three bits whose weights are equal in size.

    That pays where the weight has several digits. If the bits are `shared` with many other sums,
    it also pays for fixed groups of three, which have only four patterns of signs between them.
    Returns the new column and a constant to add to it.
    """
    result, constant = dict(column), 0
    bits = [a for a in column if is_bit(circuit, a)]

    def count(triple: Sequence[int]) -> int:
        nonlocal constant
        weight, operands = result[triple[0]], []
        for a in triple:
            same = result.pop(a) == weight
            operands.append(a if same else circuit.invert(a)[0])
            constant -= 0 if same else weight
        total = circuit.add(operands[0], operands[1], carry_in=operands[2])
        result[total] = weight
        return total

    for k in range(0, len(bits) - 2, 3) if shared else ():
        if len({abs(column[a]) for a in bits[k : k + 3]}) == 1:
            count(bits[k : k + 3])
    groups = defaultdict(list)
    for a in () if shared else bits:
        if digit_count(column[a]) > 1:
            groups[abs(column[a])].append(a)
    while groups:
        size = min(groups)
        group = groups.pop(size)
        while len(group) >= 3:
            total = count([group.pop(0) for _ in range(3)])
            weight = result.pop(total)
            for place, others in enumerate((group, groups[2 * size])):
                others.append(circuit.bits(total, place))
                result[others[-1]] = weight << place
    return result, constant


def pack(bits: Sequence[Bit], starts: Sequence[int]) -> tuple[list[Word], list[Bit]]:
    """Bits of one sign at successive shifts as words, and the bits left to be carries in.

    Each term but the lowest starts one adder at its own shift, and so has room for one carry.
    `starts` are the shifts of the sum's other terms.
    """
    heap, room = defaultdict(list), defaultdict[int, int](int)
    for a, shift, sign in bits:
        heap[shift, sign].append(a)
    for shift in starts:
        room[shift] += 1
    room[min([*starts, *(shift for _, shift, _ in bits)], default=0)] -= 1
    words: list[Word] = []
    carries: list[Bit] = []
    growing: dict[tuple[int, int], list[list[int]]] = defaultdict(list)
    for (shift, sign), nodes in sorted(heap.items()):
        for word in growing[shift, sign][: len(nodes)]:
            word.append(nodes.pop())
            growing[shift + 1, sign].append(word)
        while nodes:
            if room[shift] > 0:
                room[shift] -= 1
                carries.append((nodes.pop(), shift, sign))
            else:
                room[shift] += 1
                words.append(([nodes.pop()], shift, sign))
                growing[shift + 1, sign].append(words[-1][0])
    return words, carries
