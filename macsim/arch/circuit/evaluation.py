"""A circuit's values on many rows at once, each cut to the width that its wires have."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.arch.circuit import nodes as n


def compute(nodes: Sequence[n.Node], node: n.Node, args: Sequence[Any]) -> Any:
    """One node with operands, on arrays of their values."""
    a = args[0]
    match node:
        case n.Add():
            value = a + (node.sign * args[1] + node.carry + sum(args[2:]) << node.shift)
        case n.Offset():
            value = a + node.constant
        case n.Invert():
            value = node.total - a
        case n.Shift():
            value = a << node.left if node.left > 0 else a >> -node.left
        case n.Wrap():
            value = a
        case n.Clamp():
            value = np.minimum(np.maximum(a, node.low), node.high)
        case n.Reaches():
            value = (a >= node.threshold).astype(np.int64).astype(a.dtype)
        case n.Compare():
            value = (a >= args[1]).astype(np.int64).astype(a.dtype)
        case n.Select():
            value = np.where(a != 0, args[1], args[2])
        case n.Lookup():
            address, place = np.zeros(len(a), np.int64), 0
            for index, arg in zip(node.args, args, strict=True):
                address |= (arg & (1 << nodes[index].width) - 1).astype(np.int64) << place
                place += nodes[index].width
            value = np.array(node.entries, a.dtype)[address]
        case n.Multiply():
            value = a * args[1]
        case _:
            raise TypeError(f"{node} has no operands")
    return _cut(node, value)


def _cut(node: n.Node, value: Any) -> Any:
    width = node.width
    half = node.signed << width - 1
    return (value + half & (1 << width) - 1) - half


def values(nodes: Sequence[n.Node], rows: ArrayLike) -> list[NDArray[np.int64]]:
    dtype = object if any(node.width > 62 for node in nodes) else np.int64
    columns = np.array(rows, dtype).T
    results: list[Any] = []
    for node in nodes:
        if isinstance(node, n.Input):
            results.append(_cut(node, columns[node.index]))
        elif isinstance(node, n.Constant):
            results.append(np.full(columns.shape[1], node.low, dtype))
        else:
            results.append(compute(nodes, node, [results[a] for a in node.args]))
    return results
