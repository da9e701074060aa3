"""Dot, matrix-vector and matrix-matrix products of codes."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from macsim.errors import MacsimError
from macsim.fixed import Format, Mac
from macsim.fixed.arrays import Codes, integers
from macsim.kernels import lowering
from macsim.kernels.program import Program
from macsim.kernels.strategy import Strategy, choose, result_lane
from macsim.kernels.vectors import Lane


class Prepared:
    """Weights checked and packed once. Calling it with `x` gives `bias + x @ weights`.

    `accumulator` is the format of the results and `dtype` their type. `strategy` says which
    kernel runs, and why. Any number of threads may call it at once.
    """

    def __init__(self, weights: ArrayLike, mac: Mac, bias: ArrayLike | None = None) -> None:
        if not isinstance(mac, Mac):
            raise MacsimError(f"mac must be a Mac, such as Mac('s8.4', 's8.4'), not {mac!r}")
        codes = mac.w.check(weights, "weights")
        if codes.ndim not in (1, 2):
            raise MacsimError(
                f"weights have shape {codes.shape}; give a vector or a matrix [inputs][neurons]"
            )
        matrix = codes if codes.ndim == 2 else codes[:, None]
        start = mac.check_bias(bias, matrix.shape[1])
        self.mac = mac
        self.shape: tuple[int, ...] = codes.shape
        self.accumulator: Format = mac.accumulator(matrix, start)
        self.dtype = result_lane(self.accumulator).dtype
        self.strategy: Strategy
        self.strategy, self._product = choose(matrix, mac, start, self.accumulator)
        self._programs: dict[np.dtype[Any], Program] = {}

    def __call__(self, x: ArrayLike) -> Codes:
        codes, depth = integers(x, "x"), self.shape[0]
        if codes.shape[-1:] != (depth,):
            raise MacsimError(
                f"cannot multiply x of shape {codes.shape} by weights of shape {self.shape}; "
                f"the last axis of x must have {depth} codes, as weights are [inputs][neurons]"
            )
        program = self._programs.get(codes.dtype) or self._program(codes.dtype)
        if codes.ndim == len(self.shape) == 2:
            return program(codes, codes)
        batch = codes.shape[:-1]
        sums = program(codes.reshape(math.prod(batch), depth), codes)
        return sums.reshape(batch + self.shape[1:])[()]

    def _program(self, dtype: np.dtype[Any]) -> Program:
        check = lowering.check_codes(self.mac.x, Lane.of(dtype))
        explain = partial(self.mac.x.check, name="x")
        program = Program([*check, self._product], dtype, self.shape[0], self.dtype, explain)
        return self._programs.setdefault(dtype, program)

    def __repr__(self) -> str:
        return f"<Prepared {self.shape} weights into {self.accumulator}, by {self.strategy}>"


def prepare(weights: ArrayLike, mac: Mac, bias: ArrayLike | None = None) -> Prepared:
    """Pack `weights[inputs][neurons]` for many calls. Later changes to the array have no effect.

    >>> prepare([[1, -2], [3, 4]], Mac("int4", "int4"), bias=[100, 0])([5, 6])
    array([123,  14], dtype=int32)
    """
    return Prepared(weights, mac, bias)


def matmul(x: ArrayLike, weights: ArrayLike, mac: Mac, bias: ArrayLike | None = None) -> Codes:
    """The accumulator codes of `bias + x @ weights`, with shapes as in `numpy.matmul`.

    `weights` has one or two axes. The result is int32 if that holds the accumulator's format,
    or else int64, or uint64 for a `u64` accumulator.

    >>> matmul([[7, 7, -8]], [7, 7, 7], Mac("int4", "int4", acc="int7"))  # 49, 63 (saturated), 7
    array([7], dtype=int32)
    """
    return Prepared(weights, mac, bias)(x)


def dot(x: ArrayLike, w: ArrayLike, mac: Mac, bias: ArrayLike | None = None) -> np.integer[Any]:
    """One neuron's accumulator code, for two vectors of codes.

    >>> int(dot([1, 2, 3], [4, 5, -6], Mac("int4", "int4")))
    -4
    """
    inputs, weights = integers(x, "x"), integers(w, "weights")
    if inputs.ndim != 1 or weights.ndim != 1:
        raise MacsimError(
            f"dot takes two vectors, not shapes {inputs.shape} and {weights.shape}; "
            "use matmul for matrices"
        )
    total: np.integer[Any] = matmul(inputs[None], weights, mac, bias)[0]
    return total
