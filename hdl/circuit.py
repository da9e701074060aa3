"""A circuit as Amaranth logic, with registers wherever an edge crosses into a later stage."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Value

from macsim.arch.circuit import Circuit
from macsim.arch.circuit import nodes as n
from macsim.arch.circuit.cost import is_chain
from macsim.arch.circuit.polarity import Polarities
from macsim.arch.devices import Family
from macsim.hdl.adders import Operand, add, bits_of, offset, reaches
from macsim.hdl.pipeline import register, wire


def emit(
    m: Module,
    circuit: Circuit,
    inputs: Sequence[Value],
    stages: Sequence[int] | None = None,
    latency: int | None = None,
    family: Family | None = None,
) -> list[Value]:
    """Add a finished circuit to `m`, and return its outputs, each in its node's own shape.

    `stages[node]` is how many clocks after the inputs a node is computed. All the outputs come
    `latency` clocks after the inputs, by default in the last of those stages. Registers have no
    reset and no enable; an `EnableInserter` around `m` gives them one. With a `family`, they
    are arranged to suit its cells.
    """
    stages = [0] * len(circuit) if stages is None else stages
    latency = max(stages, default=0) if latency is None else latency
    nets = _Nets(m, circuit, stages, latency, family)
    for index, node in enumerate(circuit.nodes):
        if isinstance(node, n.Input):
            nets.define(index, Value.cast(inputs[node.index]))
        elif isinstance(node, n.Add):
            args = [nets.read(a, stages[index]) for a in node.args]
            flipped = nets.is_only_stored(index) and nets.is_flipped(index)
            nets.define(index, add(nets.nodes, node, args, nets.bits.twins(node), flipped), flipped)
        elif not isinstance(node, n.Constant):
            nets.define(index, _logic(nets, node, stages[index]))
    return [nets.read(index, latency).plain() for index in circuit.outputs]


class _Nets:
    """Each node's value in each stage that reads it."""

    def __init__(
        self,
        m: Module,
        circuit: Circuit,
        stages: Sequence[int],
        latency: int,
        family: Family | None,
    ) -> None:
        self.m, self.nodes, self.bits = m, circuit.nodes, Polarities(circuit.nodes)
        self._latency, self._family = latency, family
        self._first = [
            0 if isinstance(node, n.Input) else stage
            for node, stage in zip(circuit.nodes, stages, strict=True)
        ]
        self._copies: dict[int, list[Operand]] = {}
        self._read_at_once = {a for a in circuit.outputs if self._first[a] == latency}
        self._votes = [0] * len(circuit)
        complements = any(isinstance(node, n.Add) and node.inverted for node in circuit.nodes)
        for node, stage in zip(circuit.nodes, stages, strict=True):
            self._read_at_once.update(a for a in node.args if self._first[a] == stage)
            if isinstance(node, n.Add) and complements and is_chain(circuit.nodes, node):
                for index, minus in zip(node.args, (False, node.sign < 0), strict=False):
                    if stages[index] < stage:
                        self._votes[index] += 1 if node.inverted != minus else -1

    def is_flipped(self, index: int) -> bool:
        """Registers hold a node's complement if that is what most chains after them read."""
        return self._votes[index] > 0

    def is_only_stored(self, index: int) -> bool:
        """Whether nothing but its register reads a node, which then needs no wire of its own."""
        return index not in self._read_at_once

    def _stores_carry(self, index: int) -> bool:
        """Whether a sum's top bit would go from an iCE40's carry chain straight to a register.

        That takes two cells and the wire between them. Its complement needs only the chain's own
        last cell, and is put right in the next stage, where a top bit has time to spare.
        """
        node, inner = self.nodes[index], self._first[index] + 1 < self._latency
        if self._family != "ice40" or not inner or not self.is_only_stored(index):
            return False
        if not (isinstance(node, n.Add) and is_chain(self.nodes, node)):
            return False
        a, b = (self.nodes[k] for k in node.args[:2])
        bare = not (a.signed or b.signed) and node.width > max(a.width, b.width + node.shift)
        return bare and not (node.sign < 0) ^ node.inverted ^ self.is_flipped(index)

    def _name(self, index: int) -> str:
        return f"{type(self.nodes[index]).__name__.lower()}{index}"

    def define(self, index: int, value: Value, flipped: bool = False) -> None:
        node = self.nodes[index]
        if not (isinstance(node, n.Add) and self.is_only_stored(index)):
            value = wire(self.m, value, self._name(index), Shape(node.width, node.signed))
        self._copies[index] = [Operand(value, flipped)]

    def read(self, index: int, stage: int) -> Operand:
        node = self.nodes[index]
        if isinstance(node, n.Constant):
            return Operand(Const(node.low, Shape(node.width, node.signed)))
        copies, first = self._copies[index], self._first[index]
        if stage < first:
            raise ValueError(f"node {index} of stage {first} is read in stage {stage}")
        while first + len(copies) <= stage:
            flipped, shape = self.is_flipped(index), Shape(node.width, node.signed)
            name = f"{self._name(index)}_stage{first + len(copies)}" + "_not" * flipped
            value = copies[-1].value if copies[-1].flipped == flipped else ~copies[-1].value
            if len(copies) == 1 and self._stores_carry(index):
                held = register(self.m, value ^ 1 << node.width - 1, f"held_{name}", shape)
                value = wire(self.m, Cat(held[:-1], ~held[-1]), name, shape)
            else:
                value = register(self.m, value, name, shape)
            copies.append(Operand(value, flipped))
        return copies[stage - first]


def _lookup(node: n.Lookup, address: Value) -> Value:
    columns = []
    for place in range(node.width):
        column = sum((entry >> place & 1) << k for k, entry in enumerate(node.entries))
        if column in (0, (1 << len(node.entries)) - 1):
            columns.append(Const(column & 1, 1))
        elif len(address) == 1:
            columns.append(~address if column & 1 else address)
        else:
            columns.append(Const(column, len(node.entries)).bit_select(address, 1))
    return Cat(columns)


def _logic(nets: _Nets, node: n.Node, stage: int) -> Value:
    args = [nets.read(index, stage).plain() for index in node.args]
    a, first = args[0], nets.nodes[node.args[0]]
    match node:
        case n.Offset():
            return offset(node, a)
        case n.Invert():
            return ~a
        case n.Shift():
            if node.left > 0:
                return a.shift_left(node.left)
            return bits_of(a, -node.left, node.width - node.left)
        case n.Wrap():
            return a
        case n.Clamp():
            kept = bits_of(a, 0, node.width)
            if first.high > node.high:
                kept = Mux(reaches(a, first, node.high + 1), node.high, kept)
            if first.low < node.low:
                kept = Mux(reaches(a, first, node.low), kept, node.low)
            return kept
        case n.Reaches():
            return reaches(a, first, node.threshold)
        case n.Compare():
            return a >= args[1]
        case n.Select():
            return Mux(*args)
        case n.Lookup():
            return _lookup(node, Cat(args))
        case n.Multiply():
            return a * args[1]
    raise TypeError(f"{node} has no logic")
