"""Dot, matrix-vector and matrix-matrix products of codes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from macsim.errors import MacsimError
from macsim.fixed import Format, Mac
from macsim.fixed.arrays import Codes, integers
from macsim.kernels import lowering, unpacked
from macsim.kernels.peak import peak
from macsim.kernels.pool import check_threads
from macsim.kernels.program import Product, Program
from macsim.kernels.step import Op
from macsim.kernels.strategy import Chooser, Strategy, result_lane
from macsim.kernels.vectors import Lane

_INT32 = np.dtype(np.int32)


class Prepared:
    """Weights checked and packed once. Calling it with `x` gives `bias + x @ weights`.

    `accumulator` is the format of the results and `dtype` their type. `strategy` says which
    kernel runs, and why. Any number of threads may call it at once.
    """

    def __init__(
        self,
        weights: ArrayLike,
        mac: Mac,
        bias: ArrayLike | None = None,
        *,
        strategy: str | None = None,
        threads: int | None = None,
    ) -> None:
        check_threads(threads)
        self.shape, matrix, start = _checked(weights, mac, bias)
        chooser = Chooser(matrix, mac, start)
        choice = chooser.choose(strategy)
        self.mac, self.strategy, self._threads = mac, choice.strategy, threads
        self.accumulator: Format = chooser.accumulator
        self.dtype = result_lane(self.accumulator).dtype
        self._product, self._loop = choice.build(), (choice.plan.tiling, choice.plan.macs)
        self._programs: dict[np.dtype[Any], Program] = {}
        # Only an accumulator that can overflow needs these again, to count how often it does.
        self._lossy = (matrix.astype(mac.w.dtype), start) if chooser.overflows else None
        self._counter: Product | None = None

    def __call__(self, x: ArrayLike) -> Codes:
        codes = integers(x, "x")
        if (program := self._programs.get(codes.dtype)) is None:
            program = self._program(self._product, codes.dtype, self.dtype)
            self._programs[codes.dtype] = program
        return self._run(program, codes)

    def overflows(self, x: ArrayLike) -> Codes:
        """For each result, at how many of its additions the overflow rule changed the sum."""
        if self._lossy is None:
            return np.zeros_like(self(x), np.int64)[()]
        if self._counter is None:
            chooser = Chooser(self._lossy[0], self.mac, self._lossy[1])
            self._counter = chooser.stepwise("", counts=True).build()
        codes = integers(x, "x")
        return self._run(self._program(self._counter, codes.dtype, np.dtype(np.int64)), codes)

    def peak(self) -> tuple[Callable[[], object], int]:
        """A call that runs only the strategy's inner loop, on one thread, and the MACs it does."""
        return peak(*self._loop)

    def _run(self, program: Program, codes: Codes) -> Codes:
        if codes.ndim == len(self.shape) == 2 and codes.shape[1] == self.shape[0]:
            return program(codes, len(codes))
        return _batched(codes, self.shape, program)

    def _program(self, product: Product, source: np.dtype[Any], target: np.dtype[Any]) -> Program:
        parts: list[Op | Product] = [*lowering.check_codes(self.mac.x, Lane.of(source)), product]
        explain = partial(self.mac.x.check, name="x")
        return Program(parts, source, self.shape[0], target, explain, self._threads)

    def __repr__(self) -> str:
        return f"<Prepared {self.shape} weights into {self.accumulator}, by {self.strategy}>"


def _checked(
    weights: ArrayLike, mac: Mac, bias: ArrayLike | None
) -> tuple[tuple[int, ...], Codes, Codes]:
    """The weights' shape, the weights as a matrix, and a bias for each neuron."""
    if not isinstance(mac, Mac):
        raise MacsimError(f"mac must be a Mac, such as Mac('s8.4', 's8.4'), not {mac!r}")
    codes = mac.w.check(weights, "weights")
    if codes.ndim not in (1, 2):
        raise MacsimError(
            f"weights have shape {codes.shape}; give a vector or a matrix [inputs][neurons]"
        )
    matrix = codes if codes.ndim == 2 else codes[:, None]
    return codes.shape, matrix, mac.check_bias(bias, matrix.shape[1])


def _batched(x: Codes, shape: tuple[int, ...], multiply: Callable[[Codes, int], Codes]) -> Codes:
    """`multiply` for `x` of any number of axes, and weights of `shape`."""
    if x.shape[-1:] != shape[:1]:
        raise MacsimError(
            f"cannot multiply x of shape {x.shape} by weights of shape {shape}; "
            f"the last axis of x must have {shape[0]} codes, as weights are [inputs][neurons]"
        )
    batch = x.shape[:-1]
    return multiply(x, math.prod(batch)).reshape(batch + shape[1:])[()]


def strategies(weights: ArrayLike, mac: Mac, bias: ArrayLike | None = None) -> list[Strategy]:
    """Every strategy that is exact for these operands on this processor, best first."""
    _, matrix, start = _checked(weights, mac, bias)
    return [choice.strategy for choice in Chooser(matrix, mac, start).choices()]


def prepare(
    weights: ArrayLike,
    mac: Mac,
    bias: ArrayLike | None = None,
    *,
    strategy: str | None = None,
    threads: int | None = None,
) -> Prepared:
    """Pack `weights[inputs][neurons]` for many calls. Later changes to the array have no effect.

    `strategy` names one of `strategies` in place of the best. `threads` is the most to use.

    >>> prepare([[1, -2], [3, 4]], Mac("int4", "int4"), bias=[100, 0])([5, 6])
    array([123,  14], dtype=int32)
    """
    return Prepared(weights, mac, bias, strategy=strategy, threads=threads)


def matmul(x: ArrayLike, weights: ArrayLike, mac: Mac, bias: ArrayLike | None = None) -> Codes:
    """The accumulator codes of `bias + x @ weights`, with shapes as in `numpy.matmul`.

    `weights` has one or two axes. The result is int32 if that holds the accumulator's format,
    or else int64, or uint64 for a `u64` accumulator.

    >>> matmul([[7, 7, -8]], [7, 7, 7], Mac("int4", "int4", acc="int7"))  # 49, 63 (saturated), 7
    array([7], dtype=int32)
    """
    codes, given = integers(x, "x"), integers(weights, "weights")
    rows = math.prod(codes.shape[:-1])
    if not (isinstance(mac, Mac) and mac.acc is None and unpacked.pays(rows, given)):
        return Prepared(given, mac, bias)(codes)
    shape, matrix, start = _checked(given, mac, bias)
    # The formats alone often prove that int32 will do, with no look at the weights.
    most = len(matrix) * max(map(abs, mac.product_range))
    small = most < 2**31 and (
        bias is None or most + max(int(start.max(initial=0)), -int(start.min(initial=0))) < 2**31
    )
    dtype = _INT32 if small else result_lane(mac.accumulator(matrix, start)).dtype
    if dtype.kind == "u":
        return Prepared(given, mac, bias)(codes)
    mac.x.check(codes, "x")
    return _batched(
        codes,
        shape,
        lambda x, rows: unpacked.multiply(x.reshape(rows, len(matrix)), matrix, start, dtype),
    )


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
