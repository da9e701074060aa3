"""A circuit as Amaranth logic, with registers wherever an edge crosses into a later stage."""

from collections.abc import Sequence
from itertools import groupby

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Value

from macsim.arch.circuit import Circuit
from macsim.arch.circuit import nodes as n
from macsim.arch.circuit.cost import GATE_BITS, is_chain, is_wiring, trailing_zeros
from macsim.hdl.pipeline import register, wire

_BIT = (Const(0, 1), Const(1, 1))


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
        self.m, self.nodes = m, circuit.nodes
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


def _bits(value: Value, start: int, stop: int) -> Value:
    """Bits of `value`, which is extended as far as they reach."""
    width = len(value)
    if stop <= width:
        return value if (start, stop) == (0, width) else value[start:stop]
    more = stop - max(start, width)
    fill = [value[-1]] * more if value.shape().signed else [Const(0, more)]
    return Cat(value[min(start, width) :], *fill)


def _reaches(value: Value, node: n.Node, threshold: int) -> Value:
    """`value >= threshold` as gates, which take a third of the cells of a carry chain."""
    if not node.low < threshold <= node.high:
        return Const(threshold <= node.low, 1)
    if node.signed:
        value, threshold = Cat(value[:-1], ~value[-1]), threshold + (1 << node.width - 1)
    result, places = None, range(trailing_zeros(threshold), node.width)
    for bit, run in groupby(places, lambda place: threshold >> place & 1):
        span = list(run)
        part = value[span[0] : span[-1] + 1]
        if result is not None:
            part = Cat(part, result)
        result = part.all() if bit else part.any()
    return result


def _gates(x: Value, y: Value, carry: Value) -> Value:
    bits = []
    for place in range(len(x)):
        p, q = x[place], y[place]
        differ = p ^ q
        bits.append(differ ^ carry)
        carry = Mux(differ, carry, p)
    return Cat(bits)


def _add(nodes: Sequence[n.Node], node: n.Add, args: Sequence[Value]) -> Value:
    a, b, *carry_in = args
    low, bits = _bits(a, 0, node.shift), node.width - node.shift
    if bits <= 0:
        return low
    if is_wiring(nodes, node):
        return Cat(low, b)
    x, y = _bits(a, node.shift, node.width), _bits(b, 0, bits)
    one = node.carry + (node.sign < 0)
    carry = carry_in[0] if carry_in else _BIT[one]
    # The carry enters through one more low bit. Even when it is zero, that keeps Yosys from
    # merging this adder and its neighbours into a far larger compressor tree.
    if not is_chain(nodes, node):
        total = _gates(x, y if node.sign > 0 else ~y, carry)
    elif node.inverted:
        carry = ~carry if carry_in else _BIT[1 - one]
        total = (~(Cat(carry, ~x) + Cat(carry, ~y if node.sign > 0 else y)))[1 : bits + 1]
    elif node.sign > 0:
        total = (Cat(carry, x) + Cat(carry, y))[1 : bits + 1]
    else:
        first = (carry, _BIT[1]) if carry_in else (_BIT[0], _BIT[1 - one])
        total = (Cat(first[0], x) - Cat(first[1], y))[1 : bits + 1]
    return Cat(low, total) if node.shift else total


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
            return _add(nets.nodes, node, args)
        case n.Offset():
            place = min(trailing_zeros(node.constant), node.width)
            upper = _bits(a, place, node.width)
            constant = Const(node.constant >> place, len(upper))
            if len(upper) <= GATE_BITS + 1:
                upper = ~upper if len(upper) == 1 else _gates(upper, constant, _BIT[0])
            else:
                upper = (Cat(_BIT[0], upper) + Cat(_BIT[0], constant))[1:]
            return Cat(_bits(a, 0, place), upper)
        case n.Invert():
            return ~a
        case n.Shift():
            if node.left > 0:
                return a.shift_left(node.left)
            return _bits(a, -node.left, node.width - node.left)
        case n.Wrap():
            return a
        case n.Clamp():
            kept = _bits(a, 0, node.width)
            if first.high > node.high:
                kept = Mux(_reaches(a, first, node.high + 1), node.high, kept)
            if first.low < node.low:
                kept = Mux(_reaches(a, first, node.low), kept, node.low)
            return kept
        case n.Reaches():
            return _reaches(a, first, node.threshold)
        case n.Compare():
            return a >= args[1]
        case n.Select():
            return Mux(*args)
        case n.Lookup():
            return _lookup(node, Cat(args))
        case n.Multiply():
            return a * args[1]
    raise TypeError(f"{node} has no logic")
