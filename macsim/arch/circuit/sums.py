"""Sums of constant multiples of nodes."""

from collections.abc import Sequence

from macsim.arch.circuit.digits import signed_digits
from macsim.arch.circuit.graph import Circuit
from macsim.arch.devices import Family


def lower_sums(
    circuit: Circuit,
    inputs: Sequence[int],
    columns: Sequence[Sequence[int]],
    constants: Sequence[int],
    family: Family,
    *,
    pipelined: bool = False,
) -> list[int]:
    """For each column of weights, the node for `inputs @ column + constant`."""
    outputs = []
    for column, constant in zip(columns, constants, strict=True):
        terms = [
            (shift, sign, a)
            for a, weight in zip(inputs, column, strict=True)
            for shift, sign in signed_digits(weight)
        ] or [(0, 1, circuit.constant(0))]
        while len(terms) > 1:
            (s, p, a), (t, q, b) = sorted(terms[:2])
            terms = [*terms[2:], (s, p, circuit.add(a, b, t - s, p * q))]
        [(shift, sign, a)] = terms
        if sign < 0:
            a, total = circuit.invert(a)
            constant -= total << shift
        outputs.append(circuit.offset(circuit.shift(a, shift), constant))
    return outputs
