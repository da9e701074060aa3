"""Constant-weight networks as combinational logic: the circuit, its costs, and its making."""

from macsim.arch.circuit.digits import signed_digits
from macsim.arch.circuit.estimate import estimate_cells
from macsim.arch.circuit.graph import Circuit
from macsim.arch.circuit.layers import lower_layer
from macsim.arch.circuit.sums import lower_sums

__all__ = ["Circuit", "estimate_cells", "lower_layer", "lower_sums", "signed_digits"]
