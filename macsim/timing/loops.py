"""Plain Numba loops, which share no arithmetic with the kernels or the golden model.

One step is exact for every `Mac` in 64 unsigned bits: a product is a sign and a magnitude, and
the accumulator is held as its distance above its lowest code.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from macsim.fixed import Format, Mac
from macsim.fixed.arrays import Codes
from macsim.kernels.jit import inline, kernel

_ALL = 2**64 - 1

# Whether a magnitude rounds up at a tie, or at any remainder: when positive, and when negative.
_UP = {
    "floor": (False, True),
    "ceil": (True, False),
    "toward_zero": (False, False),
    "half_up": (True, False),
    "half_down": (False, True),
    "half_even": (False, False),
    "half_away": (True, True),
    "half_toward_zero": (False, False),
}


class _Rule(NamedTuple):
    """A `Mac` as uint64s, so that one compiled loop serves them all."""

    right: Any
    kept: Any  # No bits, if the shift drops all 64.
    dropped: Any
    positive: Any  # A greater remainder rounds a positive product up.
    negative: Any
    even: Any
    left: Any
    shiftable: Any  # A greater magnitude loses bits to the left shift.
    survives: Any  # No bits, if the left shift loses all 64.
    wraps: Any
    low: Any
    span: Any


def _rule(mac: Mac, accumulator: Format) -> _Rule:
    right, left = max(mac.shift, 0), max(-mac.shift, 0)
    half, most = (1 << right) // 2, (1 << right) - 1
    down, up = (half, half - 1) if right and mac.rounding.startswith("half") else (most, 0)
    positive, negative = (min(up if rises else down, _ALL) for rises in _UP[mac.rounding])
    low, high = accumulator.limits(mac.overflow if mac.acc else "wrap")
    rule = _Rule(
        right=min(right, 63),
        kept=_ALL * (right < 64),
        dropped=min(most, _ALL),
        positive=positive,
        negative=negative,
        even=mac.rounding == "half_even" and right > 0,
        left=min(left, 63),
        shiftable=_ALL >> left,
        survives=_ALL * (left < 64),
        wraps=mac.acc is None or mac.overflow == "wrap",
        low=low & _ALL,
        span=high - low,
    )
    return _Rule(*map(np.uint64, rule))


@inline
def _step(total: Any, code: Any, weight: Any, rule: _Rule) -> Any:
    a, b = np.int64(code), np.int64(weight)
    negative = (a < 0) != (b < 0)
    exact = np.uint64(abs(a)) * np.uint64(abs(b))
    size = exact >> rule.right & rule.kept
    limit = (rule.negative if negative else rule.positive) - (size & rule.even)
    size += np.uint64(exact & rule.dropped > limit)
    term = size << rule.left & rule.survives
    if rule.wraps:
        return (total - term if negative else total + term) & rule.span
    term = rule.span if size > rule.shiftable else term
    return total - min(term, total) if negative else total + min(term, rule.span - total)


@kernel
def _step_each_neuron(x: Any, columns: Any, rule: _Rule, out: Any) -> None:
    for row in range(len(x)):
        for neuron in range(len(columns)):
            total = np.uint64(0) - rule.low
            for k in range(x.shape[1]):
                total = _step(total, x[row, k], columns[neuron, k], rule)
            out[row, neuron] = total + rule.low


@kernel
def _step_all_neurons(x: Any, weights: Any, rule: _Rule, out: Any) -> None:
    for row in range(len(x)):
        for neuron in range(out.shape[1]):
            out[row, neuron] = np.uint64(0) - rule.low
        for k in range(x.shape[1]):
            code = x[row, k]
            for neuron in range(out.shape[1]):
                out[row, neuron] = _step(out[row, neuron], code, weights[k, neuron], rule)
        for neuron in range(out.shape[1]):
            out[row, neuron] += rule.low


@kernel
def _add_each_neuron(x: Any, columns: Any, rule: _Rule, out: Any) -> None:
    for row in range(len(x)):
        for neuron in range(len(columns)):
            total = np.uint64(0)
            for k in range(x.shape[1]):
                # The mask is all ones. The compiler cannot know that, and so cannot use SIMD.
                total = total + np.uint64(x[row, k]) * np.uint64(columns[neuron, k]) & rule.kept
            out[row, neuron] = total


@kernel
def _add_all_neurons(x: Any, weights: Any, rule: _Rule, out: Any) -> None:
    for row in range(len(x)):
        for neuron in range(out.shape[1]):
            out[row, neuron] = 0
        for k in range(x.shape[1]):
            code = np.uint64(x[row, k])
            for neuron in range(out.shape[1]):
                out[row, neuron] += code * np.uint64(weights[k, neuron])


def plain_loop(
    weights: Codes, mac: Mac, *, lossless: bool, scalar: bool
) -> Callable[[Codes], Codes]:
    """A call from `x` to `x @ weights`. With `lossless`, nothing may round or overflow.

    With `scalar` it does one MAC at a time. Otherwise neurons are innermost, where the compiler
    is free to use SIMD.
    """
    accumulator = mac.accumulator(weights)
    loop: Callable[..., None]
    if scalar:
        loop = _add_each_neuron if lossless else _step_each_neuron
    else:
        loop = _add_all_neurons if lossless else _step_all_neurons
    rule, laid_out = _rule(mac, accumulator), np.array(weights.T if scalar else weights, order="C")
    size = 4 if lossless and accumulator.bits <= 32 else 8

    def run(x: Codes) -> Codes:
        out = np.empty((len(x), weights.shape[1]), f"u{size}")
        loop(x, laid_out, rule, out)
        return out.view(f"i{size}") if accumulator.signed else out

    return run
