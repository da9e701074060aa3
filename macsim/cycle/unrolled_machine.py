"""An unrolled pipeline's circuit and registers, as the tables that its compiled loop steps."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from macsim.arch import UnrolledSchedule
from macsim.arch.circuit import nodes as n
from macsim.cycle import unrolled_step as loop

#: The most moves in one call, which keeps a node's operands in the cache.
BLOCK = 256
_INT64_BITS = 63
_SHIFTS = (loop.ADD, loop.AFFINE, loop.RIGHT)


def _operation(node: n.Node, entries: list[int]) -> tuple[int, int, int, int]:
    """A node's kind and its three numbers. A table's entries are added to `entries`."""
    match node:
        case n.Add():  # -b is (b ^ -1) + 1.
            return loop.ADD, node.shift, -(node.sign < 0), node.carry + (node.sign < 0)
        case n.Input():
            return loop.INPUT, node.index, 0, 0
        case n.Constant():
            return loop.CONSTANT, node.low, 0, 0
        case n.Offset():
            return loop.AFFINE, 0, 0, node.constant
        case n.Invert():
            return loop.AFFINE, 0, -1, node.total + 1
        case n.Shift() if node.left < 0:
            return loop.RIGHT, -node.left, 0, 0
        case n.Shift():
            return loop.AFFINE, node.left, 0, 0
        case n.Wrap():
            return loop.AFFINE, 0, 0, 0
        case n.Clamp():
            return loop.CLAMP, node.low, node.high, 0
        case n.Reaches():
            return loop.REACHES, node.threshold, 0, 0
        case n.Compare():
            return loop.COMPARE, 0, 0, 0
        case n.Select():
            return loop.SELECT, 0, 0, 0
        case n.Lookup():
            entries += node.entries
            return loop.LOOKUP, len(entries) - len(node.entries), 0, 0
        case n.Multiply():
            return loop.MULTIPLY, 0, 0, 0
    raise TypeError(f"{node} has no model")


class Machine:
    """`registers` holds each node's chain of registers in turn. They start at zero."""

    def __init__(self, schedule: UnrolledSchedule) -> None:
        nodes, outputs = schedule.circuit.nodes, schedule.circuit.outputs
        first, last, self._lead = schedule.cuts.first, schedule.cuts.last, schedule.stages
        final = {a: index for index, node in enumerate(nodes) for a in node.args}
        final |= dict.fromkeys(outputs, len(nodes))
        widths = [node.width for node in nodes]
        slot_of: list[int] = []

        def operand(a: int, stage: int) -> tuple[int, int, int]:
            return slot_of[a], 0 if last[a] == first[a] else stage - first[a], widths[a]

        program, numbers, entries = [], [], [0]
        free: list[int] = []
        operands: list[tuple[int, int, int]] = []
        slots = registers = 0
        for index, node in enumerate(nodes):
            if not free:
                free, slots = [slots], slots + 1
            slot_of.append(free.pop())
            kind, *three = _operation(node, entries)
            start, depth = len(operands), last[index] - first[index]
            operands += [operand(a, first[index]) for a in node.args]
            program.append((kind, slot_of[index], start, len(operands), registers, depth))
            numbers.append((*three, node.signed << widths[index] - 1, (1 << widths[index]) - 1))
            registers += depth
            free += [slot_of[a] for a in dict.fromkeys(node.args) if final[a] == index]

        # The rare circuit with wider nodes runs the same loop uncompiled, on Python's integers.
        shifts = (
            p for (kind, *_), (p, *_) in zip(program, numbers, strict=True) if kind in _SHIFTS
        )
        largest = max(abs(number) for row in numbers for number in row)
        wide = max(largest.bit_length(), max(shifts, default=0)) > _INT64_BITS
        self._dtype = object if wide else np.int64
        self._step = cast(Any, loop.step).py_func if wide else loop.step
        self._outputs = [operand(a, self._lead) for a in outputs]
        self.registers = np.zeros(registers, self._dtype)
        self._slots = np.zeros((slots, self._lead + BLOCK), self._dtype)
        self._tables = (
            np.array(program, np.int64),
            np.array(numbers, self._dtype),
            np.array([*operands, *[(0, 0, 0)] * 3], np.int64),
            np.array(entries, self._dtype),
        )

    def move(self, rows: NDArray[Any], watch: bool) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """Move once for each of up to `BLOCK` rows on the input port.

        Gives `[move][output]` and, if `watch`, `[move][register]`, both as before each move.
        """
        count, lead = len(rows), self._lead
        inputs = np.ascontiguousarray(rows.T).astype(self._dtype)
        seen = np.zeros((len(self.registers) * watch, count), self._dtype)
        self._step(*self._tables, self.registers, self._slots, lead, inputs, seen)
        outputs = [self._slots[slot, lead - lag :][:count] for slot, lag, _ in self._outputs]
        return np.array(outputs, np.int64).T, seen.T
