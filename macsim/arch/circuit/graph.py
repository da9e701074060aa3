"""A circuit: nodes in an order in which they can be computed, and the methods that add them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.arch.circuit import cost, evaluation
from macsim.arch.circuit.nodes import (
    Add,
    Clamp,
    Compare,
    Constant,
    Input,
    Invert,
    Lookup,
    Multiply,
    Node,
    Offset,
    Reaches,
    Select,
    Shift,
    Wrap,
)
from macsim.arch.circuit.polarity import count_inverters
from macsim.arch.devices import Family
from macsim.fixed import Format

Range = tuple[int, int]


class Circuit:
    """Combinational integer logic. A node is known by its index, which each method returns.

    Equal nodes are made once, and a node that can have only one value becomes a constant.

    >>> circuit = Circuit()
    >>> x = circuit.input(Format(4))
    >>> circuit = circuit.finish([circuit.clamp(circuit.add(x, x, 1), 0, 15)])
    >>> circuit.evaluate([[-2], [3], [7]]).tolist()
    [[0], [9], [15]]
    """

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.inputs: list[int] = []
        self.outputs: list[int] = []
        self._known: dict[Node, int] = {}
        self._arrivals: dict[Family, list[float]] = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: int) -> Node:
        return self.nodes[index]

    def append(self, node: Node) -> int:
        if node.low == node.high and not isinstance(node, Input):
            node = Constant((), node.low, node.high)
        index = self._known.setdefault(node, len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
        return index

    def port(self, low: int, high: int) -> int:
        """A new input, which the user of the circuit keeps within `low..high`."""
        self.inputs.append(self.append(Input((), low, high, len(self.inputs))))
        return self.inputs[-1]

    def input(self, format: Format) -> int:
        """The code on a new input. A bipolar input itself is one bit, which is 1 for +1."""
        if format.bipolar:
            return self.lookup([self.port(0, 1)], (-1, 1))
        return self.port(format.min, format.max)

    def to_port(self, a: int, format: Format) -> int:
        """What a port of `format` carries for the code `a`: the code, or one bit if bipolar."""
        return self.reaches(a, 0) if format.bipolar else a

    def constant(self, value: int) -> int:
        return self.append(Constant((), value, value))

    def add(
        self,
        a: int,
        b: int,
        shift: int = 0,
        sign: int = 1,
        *,
        carry: int = 0,
        carry_in: int | None = None,
        within: Range | None = None,
    ) -> int:
        """`a + ((sign * b + carry + carry_in) << shift)`; see `Add`.

        `within` is a range that the caller has proved, where the operands' own say less.
        """
        x, y = self[a], self[b]
        if carry_in is None and isinstance(y, Constant):
            return self.offset(a, sign * y.low + carry << shift)
        if carry_in is None and isinstance(x, Constant) and sign > 0:
            return self.offset(self.shift(b, shift), x.low + (carry << shift))
        least, most = (y.low, y.high) if sign > 0 else (-y.high, -y.low)
        low = x.low + (least + carry << shift)
        high = x.high + (most + carry + (carry_in is not None) << shift)
        if within:
            low, high = max(low, within[0]), min(high, within[1])
        args = (a, b) if carry_in is None else (a, b, carry_in)
        return self.append(Add(args, low, high, shift, sign, carry))

    def subtract(self, a: int, b: int, shift: int = 0, *, within: Range | None = None) -> int:
        """`a - (b << shift)`."""
        return self.add(a, b, shift, -1, within=within)

    def offset(self, a: int, constant: int) -> int:
        """`a + constant`."""
        x = self[a]
        if not constant:
            return a
        if isinstance(x, Offset):
            return self.offset(x.args[0], x.constant + constant)
        if isinstance(x, Lookup):
            return self.lookup(x.args, [entry + constant for entry in x.entries])
        return self.append(Offset((a,), x.low + constant, x.high + constant, constant))

    def invert(self, a: int) -> tuple[int, int]:
        """`a` with every bit inverted, and the `total` for which that is `total - a`."""
        x = self[a]
        total = -1 if x.signed else (1 << x.width) - 1
        return self.append(Invert((a,), total - x.high, total - x.low, total)), total

    def shift(self, a: int, left: int) -> int:
        """`floor(a * 2**left)`."""
        x = self[a]
        if not left:
            return a
        if isinstance(x, Shift) and (x.left > 0 or left < 0):
            return self.shift(x.args[0], x.left + left)
        low, high = (end << left if left > 0 else end >> -left for end in (x.low, x.high))
        return self.append(Shift((a,), low, high, left))

    def wrap(self, a: int, bits: int, signed: bool = False) -> int:
        """The low `bits` bits of `a`."""
        x, low = self[a], -(1 << bits - 1) if signed else 0
        if low <= x.low and x.high < low + (1 << bits):
            return a
        if isinstance(x, Constant):
            return self.constant(low + (x.low - low) % (1 << bits))
        return self.append(Wrap((a,), low, low + (1 << bits) - 1))

    def bits(self, a: int, start: int, count: int = 1) -> int:
        """`count` bits of `a` from `start` up, unsigned."""
        return self.wrap(self.shift(a, -start), count)

    def clamp(self, a: int, low: int, high: int) -> int:
        x = self[a]
        if low <= x.low and x.high <= high:
            return a
        return self.append(Clamp((a,), min(max(x.low, low), high), min(max(x.high, low), high)))

    def reaches(self, a: int, threshold: int) -> int:
        """1 if `a >= threshold`, else 0."""
        x = self[a]
        if not x.low < threshold <= x.high:
            return self.constant(int(threshold <= x.low))
        if (x.low, x.high) == (0, 1):
            return a
        if isinstance(x, Offset):
            return self.reaches(x.args[0], threshold - x.constant)
        if isinstance(x, Lookup):
            return self.lookup(x.args, [int(entry >= threshold) for entry in x.entries])
        return self.append(Reaches((a,), 0, 1, threshold))

    def compare(self, a: int, b: int) -> int:
        """1 if `a >= b`, else 0."""
        x, y = self[a], self[b]
        if isinstance(y, Constant):
            return self.reaches(a, y.low)
        return self.append(Compare((a, b), int(x.low >= y.high), int(x.high >= y.low)))

    def select(self, flag: int, a: int, b: int, *, within: Range | None = None) -> int:
        """`a` if `flag`, which is 0 or 1, else `b`."""
        if isinstance(self[flag], Constant) or a == b:
            return a if self[flag].low else b
        low, high = within or (min(self[a].low, self[b].low), max(self[a].high, self[b].high))
        return self.append(Select((flag, a, b), low, high))

    def lookup(self, args: Sequence[int], entries: Sequence[int]) -> int:
        """`entries[address]`, with an entry for each pattern of the operands' bits."""
        if len(entries) != 1 << sum(self[a].width for a in args):
            raise ValueError("a table needs one entry for each pattern of its operands' bits")
        if len(args) == 1 and tuple(entries) == (0, 1) and not self[args[0]].signed:
            return args[0]
        return self.append(Lookup(tuple(args), min(entries), max(entries), tuple(entries)))

    def table(self, args: Sequence[int], function: Callable[..., int]) -> int:
        """`function` of the operands' values, as a table. It sees only values in their ranges."""
        columns = []
        for x in (self[a] for a in reversed(args)):
            size = 1 << x.width
            codes = (n - size if x.signed and 2 * n >= size else n for n in range(size))
            columns.append([min(max(code, x.low), x.high) for code in codes])
        return self.lookup(args, [int(function(*row[::-1])) for row in product(*columns)])

    def multiply(self, a: int, b: int) -> int:
        x, y = self[a], self[b]
        ends = [p * q for p in (x.low, x.high) for q in (y.low, y.high)]
        return self.append(Multiply((a, b), min(ends), max(ends)))

    def finish(self, outputs: Sequence[int]) -> "Circuit":
        """A circuit with these outputs, all the inputs, and only the nodes between them."""
        live = {*outputs, *self.inputs}
        for index in range(len(self) - 1, -1, -1):
            if index in live:
                live.update(self.nodes[index].args)
        result, moved = Circuit(), {old: new for new, old in enumerate(sorted(live))}
        for old in moved:
            node = self.nodes[old]
            result.nodes.append(replace(node, args=tuple(moved[a] for a in node.args)))
        result.inputs = [moved[a] for a in self.inputs]
        result.outputs = [moved[a] for a in outputs]
        return result

    def values(self, rows: ArrayLike) -> list[NDArray[np.int64]]:
        """Each node's value on `rows[row][input]`, cut to its width as in hardware."""
        return evaluation.values(self.nodes, rows)

    def evaluate(self, rows: ArrayLike) -> NDArray[np.int64]:
        """`[row][output]` for `rows[row][input]`. Past 63 bits they are Python integers."""
        values = self.values(rows)
        return np.stack([values[a] for a in self.outputs], axis=1)

    def cells(self, family: Family) -> int:
        """An estimate of the logic cells, with no registers."""
        inverters = cost.FABRICS[family].needs_inverters and count_inverters(
            self.nodes, self.outputs
        )
        return cost.cells(self.nodes, family) + inverters

    def delay(self, index: int, family: Family) -> float:
        """An estimate of the nanoseconds through one node, routing included."""
        return cost.delay(self.nodes, self.nodes[index], family)

    def arrivals(self, family: Family) -> list[float]:
        """The nanoseconds from the inputs to each node."""
        times = self._arrivals.setdefault(family, [])
        for index in range(len(times), len(self)):
            start = max((times[a] for a in self.nodes[index].args), default=0.0)
            times.append(start + self.delay(index, family))
        return times
