"""More rows like the data, for the model to label: a few hundred are too few to train on."""

import numpy as np

from macsim.fixed.arrays import Values

_REACH = 0.55  # How far a row moves toward another.
_TAIL = 0.05
_SPREAD, _NOISE = 0.6, 0.3


def mixtures(
    rows: Values, groups: Values, grid: Values, count: int, rng: np.random.Generator
) -> Values:
    """`count` rows like `rows`. Rows with equal `groups` are of a kind.

    Each feature stays on its `grid`, where that is not NaN.

    Each is a row moved toward any other, which fills the borders between classes. To that come
    the difference between two rows of its kind and some noise, as new rows would differ.
    """
    order = np.argsort(groups, kind="stable")
    rows, groups = rows[order], groups[order]
    base, other = rng.integers(len(rows), size=(2, count))
    first, end = (np.searchsorted(groups, groups[base], side) for side in ("left", "right"))
    one, two = rng.integers(first, end, size=(2, count))
    reach, spread, noise = rng.random((3, count, 1))
    mixed = rows[base] + _REACH * reach**2 * (rows[other] - rows[base])
    mixed += _SPREAD * spread * (rows[one] - rows[two])
    mixed += _NOISE * noise * rows.std(axis=0) * rng.standard_normal(mixed.shape)
    low, high = _limits(rows, grid)
    # At random, so that a flag is sometimes set by a row that it is only partly moved toward.
    snapped = low + grid * np.floor((mixed - low) / grid + rng.random(mixed.shape))
    return np.asarray(np.clip(np.where(grid > 0, snapped, mixed), low, high))


def _limits(rows: Values, grid: Values) -> tuple[Values, Values]:
    """Each feature's range, and as much again as its tails are long. It gains no new sign."""
    low, lower, higher, high = np.quantile(rows, [0, _TAIL, 1 - _TAIL, 1], axis=0)
    tails = np.array([lower - low, high - higher])
    # A grid that has shown nearly all of its points is likely to have no others.
    seen = np.array([len(np.unique(column)) for column in rows.T])
    whole = np.floor(tails / grid) * grid * (seen < 0.7 * (high - low) / grid)
    below, above = np.where(grid > 0, whole, tails)
    return np.where((low >= 0) & (low < below), low * (grid > 0), low - below), high + above
