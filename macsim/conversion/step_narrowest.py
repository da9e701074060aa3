"""The narrowest integer weights that give a step neuron's answers on a list of all its inputs."""

import math

import numpy as np

from macsim.conversion.step_programs import LARGEST, Program, rank, within
from macsim.conversion.step_rows import MOST_LISTED, combinations
from macsim.conversion.step_sums import Flags, Integers, closest, sums_of
from macsim.fixed import Format
from macsim.fixed.arrays import Codes, Values

_FEW_INPUTS, _MOST_INPUTS = 8, 32
_MOST_CANDIDATES = 2**12
_MOST_UNIT_CANDIDATES = 2**16  # Weights of magnitude 1 make every gate, so they are always tried.
_MOST_CUTS = 100


def narrowest(codes: Codes, fires: Flags, guide: Values, format: Format) -> Integers | None:
    """Weights in `format` that part the rows as `fires` does, or None if none are found.

    They have the least `rank`, and then the least total magnitude. Each is 0 or has the sign of
    its real weight in `guide`, which excludes nothing when the rows are all combinations.
    Small weights are tried in that order, and an integer program takes over from there.

    >>> rows = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    >>> narrowest(rows, rows.all(axis=1), np.array([0.2, 0.1]), Format(8))
    array([1, 1])
    """
    if fires.all() or not fires.any():
        return np.zeros(len(guide), np.int64)
    if len(guide) > _MOST_INPUTS:
        return None
    low = np.where(guide < 0, max(format.min, -LARGEST), 0)
    high = np.where(guide > 0, min(format.max, LARGEST), 0)
    top, most, cuts = 2, _MOST_UNIT_CANDIDATES, 0
    while cuts < _MOST_CUTS:
        lows, highs = np.clip([low, high], *within(top))
        if math.prod((highs - lows + 1).tolist()) > most:
            break
        box = combinations([np.arange(a, b + 1) for a, b in zip(lows, highs, strict=True)])
        box = box[np.lexsort((np.abs(box).sum(axis=1), rank(box)))]
        while len(box) and cuts < _MOST_CUTS:
            if (difference := _confused(codes, fires, box[0])) is None:
                return np.array(box[0])
            box, cuts = box[box @ difference > 0], cuts + 1
        if not len(box) and top >= max(rank(low), rank(high)):
            return None
        top, most = 2 * top, _MOST_CANDIDATES
    return Program(codes, fires, guide).narrowest(low, high) if _tractable(codes) else None


def _tractable(codes: Codes) -> bool:
    """Whether a program will be quick. Many inputs of many values each make a hard lattice."""
    sizes = (len(np.unique(column)) for column in codes.T)
    return codes.shape[1] <= _FEW_INPUTS or math.prod(sizes) <= MOST_LISTED


def _confused(codes: Codes, fires: Flags, weights: Integers) -> Integers | None:
    """A row that fires less one that does not, if `weights` fail to put the first higher.

    Rows that are alike are chosen, since their difference rules out most other weights too.
    """
    sums = sums_of(codes, weights)
    on, off = closest(sums, fires, 1)
    if sums[on] > sums[off]:
        return None
    on = _most_alike(codes, fires & (sums == sums[on]), off)
    off = _most_alike(codes, ~fires & (sums == sums[off]), on)
    return np.asarray(codes[on].astype(np.int64) - codes[off].astype(np.int64))


def _most_alike(codes: Codes, among: Flags, row: int) -> int:
    rows = np.flatnonzero(among)
    return int(rows[(codes[rows] != codes[row]).sum(axis=1).argmin()])
