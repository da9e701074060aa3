"""Logic that is searched for once, and then copied onto other operands of the same kinds."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from macsim.arch.circuit.graph import Circuit, Range
from macsim.arch.circuit.narrow import choice_of
from macsim.arch.circuit.nodes import Constant, Wrap

#: An operand's range or, if one bit chooses it, its values for 0 and for 1.
_Kind = tuple[int, int, bool]


def alike(circuit: Circuit, codes: Sequence[int]) -> list[int]:
    """The same values, with one range for all that are neither constant nor chosen by a bit.

    Codes near a map's border often have narrower ranges, which would each need their own search.
    """
    ranges: dict[int, Range] = {
        a: (circuit[a].low, circuit[a].high)
        for a in codes
        if not isinstance(circuit[a], Constant) and not choice_of(circuit, a)
    }
    low = min((low for low, _ in ranges.values()), default=0)
    high = max((high for _, high in ranges.values()), default=0)
    narrower = {a for a, ends in ranges.items() if ends != (low, high)}
    return [circuit.append(Wrap((a,), low, high)) if a in narrower else a for a in codes]


class Copies:
    """Adds to `circuit` what `build` would, but calls it only once for each kind of operands."""

    def __init__(self, circuit: Circuit, build: Callable[[Circuit, list[int]], list[int]]) -> None:
        self._circuit, self._build = circuit, build
        self._originals: dict[tuple[_Kind, ...], Circuit] = {}

    def on(self, operands: Sequence[int]) -> list[int]:
        circuit, kinds, sources = self._circuit, [], []
        for a in operands:
            x, choice = circuit[a], choice_of(circuit, a)
            kinds.append((*choice, True) if choice else (x.low, x.high, False))
            if x.low != x.high:
                sources.append(x.args[0] if choice else a)
        if (key := tuple(kinds)) not in self._originals:
            self._originals[key] = self._original(key)
        original = self._originals[key]
        moved = dict(zip(original.inputs, sources, strict=True))
        for index, node in enumerate(original.nodes):
            if index not in moved:
                moved[index] = circuit.append(
                    replace(node, args=tuple(moved[a] for a in node.args))
                )
        return [moved[a] for a in original.outputs]

    def _original(self, kinds: Sequence[_Kind]) -> Circuit:
        circuit = Circuit()

        def operand(first: int, second: int, chosen: bool) -> int:
            if chosen:
                return circuit.lookup([circuit.port(0, 1)], (first, second))
            return circuit.constant(first) if first == second else circuit.port(first, second)

        return circuit.finish(self._build(circuit, [operand(*kind) for kind in kinds]))
