"""What each node costs on each family of FPGA, in logic cells and in nanoseconds."""

from collections.abc import Sequence
from dataclasses import dataclass

from macsim.arch.circuit import nodes as n
from macsim.arch.devices import Family


@dataclass(frozen=True)
class Fabric:
    """The iCE40's times are an HX part's. An UltraPlus takes about 2.5 times as long."""

    lut_inputs: int
    lut_ns: float  #: one look-up table and the wire to it
    chain_ns: float  #: into a carry chain and out of it
    carry_ns: float  #: along it, for each bit
    chain_step: int  #: a chain takes cells in multiples of this
    chain_cells: int  #: and this many more to start and end it
    needs_inverters: bool = False  #: to subtract
    lead_ns: float = 0.0  #: saved for each bit along which a chain runs beside the one it reads
    counter_lead_ns: float = 0.0  #: saved by a full adder, which merges with the gates before it

    def chain(self, bits: int) -> int:
        return -(-bits // self.chain_step) * self.chain_step + self.chain_cells

    def tree(self, bits: int) -> tuple[int, int]:
        """The tables, and the levels of them, that bring `bits` bits down to one."""
        levels = 1
        while self.lut_inputs**levels < bits:
            levels += 1
        return max(-(-(bits - 1) // (self.lut_inputs - 1)), 1), levels


GATE_BITS = 3

FABRICS: dict[Family, Fabric] = {
    "ice40": Fabric(
        4, 1.2, 1.5, 0.15, 1, 0, needs_inverters=True, lead_ns=0.1, counter_lead_ns=0.4
    ),
    "ecp5": Fabric(4, 1.0, 1.5, 0.04, 2, 4),
    "xc7": Fabric(6, 0.6, 1.0, 0.03, 1, 0),
}


def trailing_zeros(number: int) -> int:
    return (number & -number).bit_length() - 1


def is_wiring(nodes: Sequence[n.Node], node: n.Add) -> bool:
    """Whether an addition only sets its operands side by side."""
    a = nodes[node.args[0]]
    plain = node.sign > 0 and not node.carry and len(node.args) == 2
    return plain and not a.signed and a.width <= node.shift


def is_chain(nodes: Sequence[n.Node], node: n.Node) -> bool:
    """Whether a node is an addition on a carry chain. The shortest are cheaper as gates."""
    return (
        isinstance(node, n.Add)
        and node.width - node.shift > GATE_BITS
        and not is_wiring(nodes, node)
    )


def _compared_bits(a: n.Node, threshold: int) -> int:
    """How many bits of `a` decide whether it reaches `threshold`."""
    if not a.low < threshold <= a.high:
        return 0
    return a.width - trailing_zeros(threshold + (a.signed << a.width - 1))


def _lookup_columns(node: n.Lookup, bits: int) -> int:
    """How many distinct result bits need logic: all but constants and bits of the address."""
    columns = {tuple(entry >> k & 1 for entry in node.entries) for k in range(node.width)}
    wires = {tuple(address >> k & 1 for address in range(1 << bits)) for k in range(bits + 1)}
    return len(columns - wires - {(1,) * (1 << bits)})


def _price(nodes: Sequence[n.Node], node: n.Node, fabric: Fabric) -> tuple[int, float]:
    def chain(bits: int) -> tuple[int, float]:
        if bits <= GATE_BITS:
            return max(bits, 0), fabric.lut_ns
        return fabric.chain(bits), fabric.chain_ns + bits * fabric.carry_ns

    args = [nodes[a] for a in node.args]
    match node:
        case n.Add() if not is_wiring(nodes, node):
            bits = node.width - node.shift
            return chain(bits + (len(args) == 3 and bits > 2))
        case n.Invert() if not fabric.needs_inverters and is_chain(nodes, args[0]):
            return node.width, fabric.lut_ns
        case n.Offset():
            bits = node.width - trailing_zeros(node.constant)
            if bits == 1:  # An inverter.
                return 0, 0.0
            return (max(bits, 0), fabric.lut_ns) if bits <= fabric.lut_inputs else chain(bits)
        case n.Clamp():
            ends = (_compared_bits(args[0], end) for end in (node.low, node.high + 1))
            trees = [fabric.tree(bits) for bits in ends if bits > 1]
            levels = 1 + max((levels for _, levels in trees), default=0)
            return node.width + sum(luts for luts, _ in trees), levels * fabric.lut_ns
        case n.Reaches():
            bits = _compared_bits(args[0], node.threshold)
            luts, levels = fabric.tree(bits) if bits > 1 else (0, 0)
            return luts, levels * fabric.lut_ns
        case n.Compare():
            bits = max(a.width for a in args)
            luts, time = chain(bits + 1)
            return luts + bits * fabric.needs_inverters, time
        case n.Select():
            return node.width, fabric.lut_ns
        case n.Lookup() if (bits := sum(a.width for a in args)) > 1:
            extra = max(bits - fabric.lut_inputs, 0)
            luts = _lookup_columns(node, bits) * ((3 << extra) // 2)
            return luts, (1 + extra * 0.7) * fabric.lut_ns
        case n.Multiply():
            narrow, wide = sorted(a.width for a in args)
            tables = 1 + 1.5 * (narrow - 1).bit_length()
            return 5 * narrow * wide // 2, tables * fabric.lut_ns + chain(node.width)[1]
    return 0, 0.0


def delay(nodes: Sequence[n.Node], node: n.Node, family: Family) -> float:
    return _price(nodes, node, FABRICS[family])[1]


def lead(nodes: Sequence[n.Node], source: int, node: n.Node, family: Family) -> float:
    """How long before its operand `source` is complete a node can start.

    A chain gives its low bits first, so the carry of a chain that reads it follows close behind.
    """
    before, fabric = nodes[source], FABRICS[family]
    if isinstance(node, n.Add) and len(node.args) == 3 and node.width <= 2:
        return fabric.counter_lead_ns
    if not (is_chain(nodes, before) and is_chain(nodes, node)):
        return 0.0
    assert isinstance(before, n.Add)
    assert isinstance(node, n.Add)
    lowest = max(before.shift, node.shift * (source == node.args[0]))
    return fabric.lead_ns * max(min(before.width - lowest, node.width - node.shift), 0)


def cells(nodes: Sequence[n.Node], family: Family) -> int:
    """The logic cells, other than inverters."""
    return sum(_price(nodes, node, FABRICS[family])[0] for node in nodes)
