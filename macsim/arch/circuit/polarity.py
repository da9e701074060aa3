"""Which adders work on complements, so that an iCE40 needs few inverters.

Its carry chain cannot invert an operand, but the table that makes a bit can give the complement
for nothing. So a bit costs an inverter only if chains read it both ways, or read an input's
complement. A literal here is twice a bit's number, plus one for its complement.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from macsim.arch.circuit import nodes as n
from macsim.arch.circuit.cost import is_chain, is_wiring, trailing_zeros

_FIXED = -2  # A constant bit, and as -1 its complement.
_FEWEST_CHAINS = 6
_SWEEPS = 300


class Polarities:
    """Follows some chains of a circuit, and counts how often they read each literal."""

    def __init__(self, nodes: list[n.Node]) -> None:
        self.nodes = nodes
        self._literals: dict[int, list[int]] = {}
        self._reads: list[int] = []
        self._chains: dict[int, list[int]] = {}

    def _new(self, count: int, given: bool = False) -> list[int]:
        first = len(self._reads)
        self._reads += [int(given), 0] * count
        return list(range(first, len(self._reads), 2))

    def literals(self, index: int, stop: int | None = None) -> list[int]:
        """A node's bits from the lowest up, cut or extended to `stop` of them."""
        node = self.nodes[index]
        if index not in self._literals:
            self._literals[index] = self._trace(node)[: node.width]
        bits = self._literals[index]
        if stop is None:
            return bits
        return bits[:stop] + [bits[-1] if node.signed else _FIXED] * (stop - len(bits))

    def _trace(self, node: n.Node) -> list[int]:
        match node:
            case n.Add() if is_wiring(self.nodes, node):
                return self.literals(node.args[0], node.shift) + self.literals(
                    node.args[1], node.width
                )
            case n.Add():
                return self.literals(node.args[0], node.shift) + self._new(node.width - node.shift)
            case n.Offset() if trailing_zeros(node.constant) == node.width - 1:
                *low, top = self.literals(node.args[0], node.width)
                return [*low, top ^ 1]
            case n.Invert():
                return [bit ^ 1 for bit in self.literals(node.args[0], node.width)]
            case n.Shift() if node.left > 0:
                return [_FIXED] * node.left + self.literals(node.args[0])
        return self._new(node.width, isinstance(node, n.Input))

    def inverters(self, index: int) -> tuple[int, int]:
        """Masks of the bits that a new plain read, and a new inverted one, would pay for."""
        masks, reads = [0, 0], self._reads
        for place, bit in enumerate(self.literals(index)):
            if bit >= 0 and (not reads[bit]) != (not reads[bit ^ 1]):
                masks[bool(reads[bit])] |= 1 << place
        return masks[0], masks[1]

    def twins(self, node: n.Add) -> list[int]:
        """The places in an adder at which both sides are one bit, after any inversion."""
        a = self.literals(node.args[0], node.width)[node.shift :]
        b = self.literals(node.args[1], node.width - node.shift)
        minus = node.sign < 0
        return [k for k, (p, q) in enumerate(zip(a, b, strict=False)) if p >= 0 and p == q ^ minus]

    def hold(self, index: int) -> None:
        """Note that something reads a node as it is."""
        for bit in self.literals(index):
            if bit >= 0:
                self._reads[bit] += 1

    def follow(self, index: int, inverted: bool = False) -> None:
        node = self.nodes[index]
        if index in self._chains or not is_chain(self.nodes, node):
            return
        assert isinstance(node, n.Add)
        a, b, *carry_in = node.args
        read = self.literals(a, node.width)[node.shift :] + [self.literals(c)[0] for c in carry_in]
        read += [bit ^ (node.sign < 0) for bit in self.literals(b, node.width - node.shift)]
        self._chains[index] = [bit for bit in dict.fromkeys(read) if bit >= 0]
        for bit in self._chains[index]:
            self._reads[bit ^ inverted] += 1
        if inverted != node.inverted:
            self.nodes[index] = replace(node, inverted=inverted)

    def count(self) -> int:
        """The inverters."""
        return sum(map(all, zip(self._reads[::2], self._reads[1::2], strict=True)))

    def improve(self) -> None:
        """Choose again which of the chains are inverted."""
        if len(self._chains) < _FEWEST_CHAINS:
            return
        from macsim.arch.circuit.annealing import anneal_polarities

        nodes: Sequence[n.Add] = self.nodes  # type: ignore[assignment]
        flags = np.array([nodes[index].inverted for index in self._chains], np.int64)
        ends = np.cumsum([0, *map(len, self._chains.values())])
        read = np.array([bit for bits in self._chains.values() for bit in bits], np.int64)
        reads = np.array(self._reads, np.int64)
        anneal_polarities(flags, ends, read, reads, _SWEEPS)
        self._reads = reads.tolist()
        for index, flag in zip(self._chains, flags.tolist(), strict=True):
            if flag != nodes[index].inverted:
                self.nodes[index] = replace(nodes[index], inverted=bool(flag))


def count_inverters(nodes: list[n.Node], outputs: Sequence[int]) -> int:
    polarities = Polarities(nodes)
    for index, node in enumerate(nodes):
        polarities.literals(index)
        polarities.follow(index, isinstance(node, n.Add) and node.inverted)
    for index in outputs:
        polarities.hold(index)
    return polarities.count()
