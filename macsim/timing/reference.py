"""The right answer to a problem, found without the kernels, and exact comparison with it."""

import numpy as np
from numpy.typing import ArrayLike

from macsim.errors import CheckFailed, MacsimError
from macsim.fixed.arrays import Codes, place
from macsim.network import golden
from macsim.timing.loops import plain_loop
from macsim.timing.problem import Problem

_GOLDEN_MACS = 2**15


def reference(problem: Problem) -> Codes:
    """Every accumulator code. The golden model is too slow for that, so it confirms a corner."""
    mac, x, weights = problem.mac, problem.x, problem.weights
    largest = max(map(abs, mac.product_range)) * len(weights)
    if problem.lossless and largest <= 2**53:  # Then no sum is rounded, in any order.
        expected: Codes = (x.astype(np.float64) @ weights.astype(np.float64)).astype(np.int64)
    else:
        expected = plain_loop(weights, mac, lossless=problem.lossless, scalar=False)(x)
    if neurons := _GOLDEN_MACS // (3 * len(weights)):
        corner = golden.matmul(x[:3], weights[:, :neurons], mac)
        if wrong := mismatch(corner, expected[:3, :neurons]):
            raise CheckFailed(
                f"the golden model and the benchmark's reference differ ({wrong}); "
                "please report this as a bug"
            )
    return expected


def mismatch(result: ArrayLike, expected: Codes) -> str:
    """How `result` differs from `expected`, or nothing. Floats must hold the very integers."""
    got = np.asarray(result)
    if got.shape != expected.shape or got.dtype.kind not in "iufO":
        raise MacsimError(
            f"returned {type(result).__name__} of shape {got.shape} and type {got.dtype}; "
            f"return accumulator codes of shape {expected.shape}"
        )
    if got.dtype.kind == "f":
        # Comparing as floats alone would round the expected codes too.
        with np.errstate(invalid="ignore"):
            codes = got.astype(expected.dtype)
        wrong = (codes != expected) | (codes != got)
    else:
        wrong = got != expected
    if not wrong.any():
        return ""
    where, index = place("y", wrong)
    return (
        f"{np.count_nonzero(wrong):,} of {wrong.size:,} results differ; "
        f"{where} is {got[index]}, not {expected[index]}"
    )
