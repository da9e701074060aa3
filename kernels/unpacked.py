"""Exact products straight from the caller's weights, for jobs too small to repay packing them."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from macsim.fixed.arrays import Codes
from macsim.kernels.jit import kernel

# Rough costs in nanoseconds: of choosing a strategy, of packing a weight, and here of a loop and
# of each byte of weights in it.
_PLANNING, _PACKING, _LOOP, _BYTE = 400_000, 1.2, 3, 0.06


def pays(rows: int, weights: Codes) -> bool:
    if not (weights.ndim and weights.size and weights.flags.forc):
        return False
    length = len(weights) if weights.flags.f_contiguous else weights.shape[-1]
    each_row = weights.size // length * _LOOP + weights.nbytes * _BYTE
    return bool(rows * each_row < _PLANNING + weights.size * _PACKING)


# Sums wrap in `out`'s type, so they are exact if the result fits it. LLVM then narrows the lanes.


@kernel
def _across(x: NDArray[Any], weights: NDArray[Any], out: NDArray[Any]) -> None:
    for row in range(x.shape[0]):
        for k in range(weights.shape[0]):
            code = np.int64(x[row, k])
            for neuron in range(weights.shape[1]):
                out[row, neuron] += code * np.int64(weights[k, neuron])


@kernel
def _along(x: NDArray[Any], neurons: NDArray[Any], out: NDArray[Any]) -> None:
    for row in range(x.shape[0]):
        for neuron in range(neurons.shape[0]):
            total = out[row, neuron]
            for k in range(neurons.shape[1]):
                total = out.dtype.type(total + np.int64(x[row, k]) * np.int64(neurons[neuron, k]))
            out[row, neuron] = total


@functools.cache
def _entry(
    along: bool, x: np.dtype[Any], w: np.dtype[Any], out: np.dtype[Any]
) -> Callable[..., None]:
    """One signature for writable and read-only operands, aligned or not."""
    operands = (
        numba.types.Array(numba.from_dtype(one), 2, "C", True, aligned=False) for one in (x, w)
    )
    loops: Any = _along if along else _across
    entry: Callable[..., None] = loops.compile((*operands, numba.from_dtype(out)[:, ::1]))
    return entry


def multiply(x: Codes, weights: Codes, bias: Codes, dtype: np.dtype[Any]) -> Codes:
    """`bias + x @ weights`, for checked matrices whose result fits `dtype`, int32 or int64."""
    out = np.empty((len(x), weights.shape[1]), dtype)
    out[...] = bias
    along = weights.flags.f_contiguous
    entry = _entry(along, x.dtype, weights.dtype, dtype)
    entry(np.ascontiguousarray(x), weights.T if along else weights, out)
    return out
