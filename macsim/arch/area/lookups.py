"""What synthesis leaves of a listed function. A smooth one repeats itself, so it shrinks a lot."""

from macsim.arch.circuit import Circuit, nodes
from macsim.arch.circuit.cost import FABRICS, cells
from macsim.arch.devices import Family

#: The cells for a choice between two smaller tables. Many choices fit into the table below them.
_CHOICE = 0.6


def _distinct_parts(node: nodes.Lookup, leaf: int) -> float:
    """A cell for each different run of `leaf` entries in a bit, and less for each longer run."""
    columns = [bytes(entry >> bit & 1 for entry in node.entries) for bit in range(node.width)]
    total, size = 0.0, leaf
    while size < 2 * len(node.entries):
        runs = {column[k : k + size] for column in columns for k in range(0, len(column), size)}
        changing = sum(
            run[: size // 2] != run[size // 2 :] or (size == leaf and len(set(run)) > 1)
            for run in runs
        )
        total, size = total + changing * (1 if size == leaf else _CHOICE), 2 * size
    return total


def shrunk_cells(circuit: Circuit, family: Family) -> float:
    """The cells of `circuit`, with its large look-up tables counted by their distinct parts."""
    leaf, total = 1 << FABRICS[family].lut_inputs, float(circuit.cells(family))
    for index, node in enumerate(circuit.nodes):
        if isinstance(node, nodes.Lookup) and len(node.entries) > leaf:
            listed = cells(circuit.nodes[: index + 1], family) - cells(
                circuit.nodes[:index], family
            )
            total -= max(listed - _distinct_parts(node, leaf), 0)
    return total
