"""The largest of some codes: a tree of comparators or, where each has two values, an OR."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from macsim.arch.circuit.cost import FABRICS
from macsim.arch.circuit.graph import Circuit
from macsim.arch.circuit.narrow import choice_of
from macsim.arch.devices import Family

T = TypeVar("T")


def tree(items: Sequence[T], join: Callable[..., T], fan: int = 2) -> T:
    """Neighbours joined `fan` at a time, level by level, so that earlier items stay on the left."""
    while len(items) > 1:
        runs = (items[k : k + fan] for k in range(0, len(items), fan))
        items = [join(*run) if len(run) > 1 else run[0] for run in runs]
    return items[0]


def maximum(circuit: Circuit, codes: Sequence[int], family: Family) -> int:
    safest = max(codes, key=lambda a: (circuit[a].low, circuit[a].high))
    low, high = circuit[safest].low, max(circuit[a].high for a in codes)
    rivals = [a for a in dict.fromkeys(codes) if a == safest or circuit[a].high > low]
    if len(rivals) == 1:
        return safest
    if high - low == 1 or all({*(choice_of(circuit, a) or ())} == {low, high} for a in rivals):

        def either(*flags: int) -> int:
            return circuit.table(flags, lambda *bits: any(bits))

        flags = [circuit.reaches(a, high) for a in rivals if circuit[a].high == high]
        return circuit.lookup([tree(flags, either, FABRICS[family].lut_inputs)], (low, high))

    def larger(a: int, b: int) -> int:
        x, y = circuit[a], circuit[b]
        within = max(x.low, y.low), max(x.high, y.high)
        return circuit.select(circuit.compare(a, b), a, b, within=within)

    return tree(rivals, larger)
