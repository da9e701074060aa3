"""Proofs that a step neuron or an unrolled network equals its definition on every input."""

from macsim.flow.proof.whole import check_provable, prove

__all__ = ["check_provable", "prove"]
