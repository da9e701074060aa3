"""Exact sums of codes, and the thresholds that part the rows that fire from the others."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from macsim.fixed.arrays import Codes, Values
from macsim.network.stages import INT64

Flags: TypeAlias = NDArray[np.bool_]
Integers: TypeAlias = NDArray[np.int64]

_BLOCK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Answers:
    """Rows of a layer's input codes, and `[neurons][rows]`: whether each neuron is to fire."""

    codes: Codes
    fires: Flags


@dataclass(frozen=True, eq=False)
class Neuron:
    """Fires when `codes @ weights >= threshold`."""

    weights: Integers
    threshold: int


def sums_of(codes: Codes, weights: Integers) -> Integers:
    """`weights @ codes.T` without error, for `weights[inputs]` or `weights[neurons][inputs]`.

    A kernel would be compiled for each new shape, and these shapes are used once.
    """
    largest = max(int(codes.max()), -int(codes.min())) * int(np.abs(weights).sum(axis=-1).max())
    kind = np.float64 if largest < 2**53 else np.int64
    factors, size = weights.astype(kind), max(1, _BLOCK_VALUES // codes.shape[1])
    sums = np.empty((*weights.shape[:-1], len(codes)), np.int64)
    for start in range(0, len(codes), size):
        sums[..., start : start + size] = factors @ codes[start : start + size].astype(kind).T
    return sums


def gap(sums: Integers, fires: Flags) -> tuple[Integers, Integers]:
    """The lowest and the highest threshold that change no row. They cross if there is none."""
    off = np.where(fires, -INT64.max, sums).max(axis=-1)
    return off + 1, np.where(fires, sums, INT64.max).min(axis=-1)


def best_threshold(sums: Integers, fires: Flags, wanted: int) -> tuple[int, int]:
    """The threshold nearest `wanted` of those that change the fewest rows, and how many that is.

    >>> best_threshold(np.array([0, 2, 4, 6, 8]), np.array([0, 1, 0, 1, 1], bool), 9)
    (6, 1)
    """
    low, high = map(int, gap(sums, fires))
    if low <= high:
        return min(max(wanted, low), high), 0
    on, off = np.sort(sums[fires]), np.sort(sums[~fires])
    options = np.concatenate([on, off + 1, [min(max(wanted, -INT64.max), INT64.max)]])
    changed = np.searchsorted(on, options) + len(off) - np.searchsorted(off, options)
    best = np.lexsort((np.abs(options - float(wanted)), changed))[0]
    return int(options[best]), int(changed[best])


def closest(sums: Integers | Values, fires: Flags, count: int) -> NDArray[np.intp]:
    """The indices of the `count` lowest rows that fire, and of the highest that do not."""
    found = []
    for side, sign in ((np.flatnonzero(fires), 1), (np.flatnonzero(~fires), -1)):
        if len(side) > count:
            keys = sign * sums[side]
            # A partition alone would break ties differently on different processors.
            near = np.flatnonzero(keys <= np.partition(keys, count)[count])
            side = side[near[np.argsort(keys[near], kind="stable")[:count]]]
        found.append(side)
    return np.concatenate(found)
