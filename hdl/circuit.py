"""A circuit as Amaranth logic, with registers wherever an edge crosses into a later stage."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Value

from macsim.arch.circuit import Circuit
from macsim.arch.circuit import nodes as n
from macsim.arch.circuit.cost import is_chain
from macsim.arch.circuit.polarity import Polarities
from macsim.hdl.adders import add, bits_of, offset, reaches
from macsim.hdl.pipeline import register, wire


def emit(
    m: Module,
    circuit: Circuit,
    inputs: Sequence[Value],
    stages: Sequence[int] | None = None,
    latency: int | None = None,
) -> list[Value]:
    """Add a finished circuit to `m`, and return its outputs, each in its node's own shape.

    `stages[node]` is how many clocks after the inputs a node is computed. All the outputs come
    `latency` clocks after the inputs, by default in the last of those stages. Registers have no
    reset and no enable; an `EnableInserter` around `m` gives them one.
    """
    stages = [0] * len(circuit) if stages is None else stages
    latency = max(stages, default=0) if latency is None else latency
    nets = _Nets(m, circuit, stages)
    for index, node in enumerate(circuit.nodes):
        if isinstance(node, n.Input):
            nets.define(index, Value.cast(inputs[node.index]), 0)
        elif not isinstance(node, n.Constant):
            nets.define(index, _logic(nets, node, stages[index]), stages[index])
    return [nets.read(index, latency) for index in circuit.outputs]


class _Nets:
    """Each node's value in each stage that reads it."""

    def __init__(self, m: Module, circuit: Circuit, stages: Sequence[int]) -> None:
        self.m, self.nodes, self.bits = m, circuit.nodes, Polarities(circuit.nodes)
        self._copies: dict[int, list[Value]] = {}
        self._first: dict[int, int] = {}
        # Registers hold a node's complement if that is what most chains after them read.
        self._votes = [0] * len(circuit)
        complements = any(isinstance(node, n.Add) and node.inverted for node in circuit.nodes)
        for node, stage in zip(circuit.nodes, stages, strict=True):
            if isinstance(node, n.Add) and complements and is_chain(circuit.nodes, node):
                for index, minus in zip(node.args, (False, node.sign < 0), strict=False):
                    if stages[index] < stage:
                        self._votes[index] += 1 if node.inverted != minus else -1

    def define(self, index: int, value: Value, stage: int) -> None:
        node = self.nodes[index]
        name = f"{type(node).__name__.lower()}{index}"
        self._copies[index] = [wire(self.m, value, name, Shape(node.width, node.signed))]
        self._first[index] = stage

    def read(self, index: int, stage: int) -> Value:
        node = self.nodes[index]
        if isinstance(node, n.Constant):
            return Const(node.low, Shape(node.width, node.signed))
        copies, first = self._copies[index], self._first[index]
        if stage < first:
            raise ValueError(f"node {index} of stage {first} is read in stage {stage}")
        flipped = self._votes[index] > 0
        while first + len(copies) <= stage:
            name = f"{copies[0].name}_stage{first + len(copies)}"
            value = ~copies[0] if flipped and len(copies) == 1 else copies[-1]
            copies.append(register(self.m, value, name + "_not" * flipped))
        return ~copies[stage - first] if flipped and stage > first else copies[stage - first]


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
    args = [nets.read(index, stage) for index in node.args]
    a, first = args[0], nets.nodes[node.args[0]]
    match node:
        case n.Add():
            return add(nets.nodes, node, args, nets.bits.twins(node))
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
