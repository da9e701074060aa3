"""Numba kernels."""

from macsim.kernels.plain import CompiledNetwork, apply, dot, encode, matmul, prepare, quantize

__all__ = ["CompiledNetwork", "apply", "dot", "encode", "matmul", "prepare", "quantize"]
