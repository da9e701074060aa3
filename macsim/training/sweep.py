"""Rosenblatt's rule as loops that run both as they stand and compiled (see `compiled`).

Python runs them on jobs too small to repay starting Numba, and on integers beyond 64 bits.

    x        [rows][inputs]
    weights  [neurons][inputs + 1]     each neuron's bias comes last

A float sum starts at the bias. Whole blocks of `LANES` products are summed lane by lane, the lanes
are folded in halves, and the products left over are added in order. So a short row is summed just
as the textbook does it, and no result depends on the processor's vector width.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

LANES = 16
_AHEAD_BYTES = 4096


class Real(NamedTuple):
    """The rule in floating point. `rate` has the weights' type."""

    rate: Any
    strict: bool


class Fixed(NamedTuple):
    """A `LearningRule` as shifts, the offsets of `rounding_offsets`, and the weights' limits."""

    rate: int
    strict: bool
    left: int
    right: int
    positive: int
    negative: int
    odd: int
    low: int
    high: int


def sum_blocks(row: Array, w: Array, blocks: int) -> Any:
    lanes = row[:LANES] * w[:LANES]
    for start in range(LANES, blocks * LANES, LANES):
        lanes += row[start : start + LANES] * w[start : start + LANES]
    while (half := len(lanes) // 2) > 0:
        lanes = lanes[:half] + lanes[half:]
    return lanes[0]


def real_score(row: Array, w: Array, rule: Any) -> Any:
    z, blocks = w[len(row)], len(row) // LANES
    if blocks:
        z += sum_blocks(row, w, blocks)
    for j in range(blocks * LANES, len(row)):
        z += row[j] * w[j]
    return z


def fixed_score(row: Array, w: Array, rule: Any) -> Any:
    total = 0
    for j in range(len(row)):
        total += row[j] * w[j]
    return (total << rule.left) + (w[len(row)] << rule.right)


def real_update(row: Array, w: Array, up: bool, rule: Any) -> None:
    step = rule.rate if up else -rule.rate
    for j in range(len(row)):
        w[j] += step * row[j]
    w[len(row)] += step


def fixed_update(row: Array, w: Array, up: bool, rule: Any) -> None:
    step = rule.rate if up else -rule.rate
    for j in range(len(row)):
        n = (step * row[j]) << rule.left
        n += (rule.negative if n < 0 else rule.positive) + (rule.odd & n >> rule.right)
        w[j] = min(max(w[j] + (n >> rule.right), rule.low), rule.high)
    w[len(row)] = min(max(w[len(row)] + step, rule.low), rule.high)


def score(row: Array, w: Array, rule: Any) -> Any:
    return (real_score if isinstance(rule, Real) else fixed_score)(row, w, rule)


def update(row: Array, w: Array, up: bool, rule: Any) -> None:
    (real_update if isinstance(rule, Real) else fixed_update)(row, w, up, rule)


def prefetch(array: Array, index: int) -> None:
    """Compiled, this starts to load `array[index]` into the cache."""


def scores(x: Array, weights: Array, rule: Any, out: Array) -> None:
    for i in range(len(x)):
        for k in range(len(weights)):
            out[i, k] = score(x[i], weights[k], rule)


def sweep(
    x: Array,
    targets: Array,
    order: Array,
    start: int,
    most: int,
    weights: Array,
    rule: Any,
    updates: Array,
    drift: Array,
    seen: int,
) -> tuple[int, int]:
    """Learn from the rows `order[start:]` until `most` were wrong. Neuron `targets[i]` should fire.

    Returns the next place in `order` and the count of wrong rows, which is -1 if a sum was not
    finite. That check stands in for a pass over `x`, as NaN and infinities always reach the sum.
    Unless it is empty, `drift` gains each change times the rows before it, `seen` at `order[0]`.
    """
    wrong = 0
    ahead = min(2 + _AHEAD_BYTES // (x.shape[1] * x.itemsize), 32)
    for place in range(start, len(order)):
        if place + ahead < len(order):
            prefetch(x, order[place + ahead])
            prefetch(targets, order[place + ahead])
        row, target, erred = x[order[place]], targets[order[place]], False
        for k in range(len(weights)):
            w = weights[k]
            z = score(row, w, rule)
            if z - z != 0:
                return place, -1
            if (z > 0 if rule.strict else z >= 0) != (target == k):
                if len(drift):
                    for j in range(len(w)):
                        drift[k, j] -= float(seen + place) * np.float64(w[j])
                update(row, w, target == k, rule)
                if len(drift):
                    for j in range(len(w)):
                        drift[k, j] += float(seen + place) * np.float64(w[j])
                updates[k] += 1
                erred = True
        wrong += erred
        if wrong == most:
            return place + 1, wrong
    return len(order), wrong


def shuffle(order: Array, draws: Array) -> None:
    """Fisher and Yates's shuffle, from a random 32-bit number for each place."""
    for i in range(len(order) - 1, 0, -1):
        j = (np.int64(draws[i]) * (i + 1)) >> 32
        order[i], order[j] = order[j], order[i]
