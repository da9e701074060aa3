"""Turns shared adders and planned trees into nodes, each with its exact range."""

from collections.abc import Sequence

from macsim.arch.circuit.cost import FABRICS
from macsim.arch.circuit.digits import signed_digits
from macsim.arch.circuit.graph import Circuit
from macsim.arch.circuit.narrow import is_bit, pack
from macsim.arch.circuit.polarity import Polarities
from macsim.arch.circuit.trees import Term, absorb, adders_of, plan_tree
from macsim.arch.devices import Family


class Builder:
    """Adds nodes with the exact ranges of their linear forms."""

    def __init__(
        self, circuit: Circuit, inputs: Sequence[int], family: Family, pipelined: bool
    ) -> None:
        self.circuit, self.fabric, self.pipelined = circuit, FABRICS[family], pipelined
        self.polarities = Polarities(circuit.nodes) if self.fabric.needs_inverters else None
        #: How far each node moves as each input goes from its lowest value to its highest.
        self.forms: dict[int, dict[int, int]] = {}
        arrivals, level = circuit.arrivals(family), self.fabric.chain_ns + self.fabric.lut_ns
        first = max((arrivals[a] for a in inputs), default=0) - 3 * level
        first = max(first, min((arrivals[a] for a in inputs), default=0))
        self.depths = {a: max(int((arrivals[a] - first) / level), 0) for a in inputs}

    def settle(self) -> None:
        if self.polarities:
            self.polarities.improve()

    def _form(self, a: int) -> dict[int, int]:
        return self.forms.get(a) or {a: self.circuit[a].high - self.circuit[a].low}

    def add(
        self,
        a: int,
        b: int,
        shift: int,
        sign: int,
        carry: int = 0,
        carry_in: int | None = None,
        inverted: bool = False,
    ) -> int:
        form, cancelled = dict(self._form(a)), 0
        for operand, scale in ((b, sign << shift), (carry_in, 1 << shift)):
            for key, step in () if operand is None else self._form(operand).items():
                before = form.get(key, 0)
                form[key] = before + step * scale
                if before * step * scale < 0:
                    cancelled += min(abs(before), abs(step * scale))
        x, y = self.circuit[a], self.circuit[b]
        least, most = (y.low, y.high) if sign > 0 else (-y.high, -y.low)
        low = x.low + (least + carry << shift) + cancelled
        high = x.high + (most + carry + (carry_in is not None) << shift) - cancelled
        index = self.circuit.add(
            a, b, shift, sign, carry=carry, carry_in=carry_in, within=(low, high)
        )
        self.forms[index] = form
        self.depths[index] = 1 + max(self.depths.get(a, 0), self.depths.get(b, 0))
        if self.polarities:
            self.polarities.follow(index, inverted)
        return index

    def _term(self, a: int, shift: int, sign: int) -> Term:
        x = self.circuit[a]
        inverters = self.polarities.inverters(a) if self.polarities else (0, 0)
        return Term(a, shift, sign, x.low, x.high, self.depths.get(a, 0), inverters)

    def _terms(self, parts: Sequence[tuple[int, int]]) -> tuple[list[Term], list[Term]]:
        """The terms to add, and the one-bit terms to be carries in."""
        circuit = self.circuit
        digits = [(a, shift, sign) for a, weight in parts for shift, sign in signed_digits(weight)]
        wide = [digit for digit in digits if not is_bit(circuit, digit[0])]
        bits = [digit for digit in digits if is_bit(circuit, digit[0])]
        words, carries = pack(bits, [shift for _, shift, _ in wide])
        for (word, *higher), shift, sign in words:
            depth = max(self.depths.get(a, 0) for a in (word, *higher))
            for place, bit in enumerate(higher, 1):
                word = self.add(word, bit, place, 1)
            self.depths[word] = depth
            wide.append((word, shift, sign))
        plus = [k for k, (_, _, sign) in enumerate(wide) if sign > 0]
        if plus and not self.polarities and not carries:
            # The lowest term's sign is the sum's, and here inverting a sum takes a cell a bit.
            k = min(plus, key=lambda k: wide[k][1])
            (a, shift, _), lowest = wide[k], min(shift for _, shift, _ in wide)
            wide[k] = circuit.shift(a, shift - lowest), lowest, 1
            self.depths[wide[k][0]] = self.depths.get(a, 0)
            self.forms[wide[k][0]] = {key: s << shift - lowest for key, s in self._form(a).items()}
        return [self._term(*digit) for digit in wide], [self._term(*digit) for digit in carries]

    def total(self, parts: Sequence[tuple[int, int]], constant: int) -> int:
        """The node for `constant` and the sum of each node times its weight."""
        circuit, shared = self.circuit, len(self.forms)
        if not parts:
            return circuit.constant(constant)
        root = plan_tree(*self._terms(parts), self.fabric, self.pipelined)
        adders = adders_of(root)
        for term in adders:
            if term.parts and (bit := term.carry_in):
                # A chain adds its carry to its first operand, and subtracts with a carry of -1.
                term.carry = -(term.parts[1].sign != term.sign)
                if bit.sign != term.sign:
                    bit.node = circuit.invert(bit.node)[0]
                    constant -= term.sign << bit.shift
                constant -= term.sign * term.carry << bit.shift
        absorb(adders, constant + ((root.sign < 0) << root.shift))
        for term in adders:
            assert term.parts
            a, b = term.parts
            carry_in = term.carry_in.node if term.carry_in else None
            if carry_in is None:
                constant -= term.sign * term.carry << b.shift
            shift, sign = b.shift - a.shift, a.sign * b.sign
            term.node = self.add(a.node, b.node, shift, sign, term.carry, carry_in, term.inverted)
        while len(self.forms) > shared:  # The forms of a whole layer's trees would fill memory.
            self.forms.popitem()
        result = root.node
        if root.sign < 0:
            result, total = circuit.invert(result)
            constant -= total << root.shift
        if self.polarities:
            self.polarities.hold(result)
        return circuit.offset(circuit.shift(result, root.shift), constant)
