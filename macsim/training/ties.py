"""A learned neuron as a model, deciding as it did. Near `z = 0`, that hangs on how sums round."""

import numpy as np
from numpy.typing import NDArray

from macsim.fixed.arrays import Values
from macsim.network import Dense

_TIE, _CLEAR = 1e-5, 1e-9  # Shares of the sum of a row's terms' sizes.
_MOST_TIES, _MOST_UPDATES = 4096, 2000


def settled(layer: Dense, x: Values, fires: NDArray[np.bool_]) -> Dense:
    """`layer`, moved by a little if that makes it fire on just those rows, and it did not."""
    z = _sums(layer, x)
    if np.array_equal(layer.function(z) > 0, fires):
        return layer
    peaks = np.maximum(x.max(axis=0), -x.min(axis=0)).astype(np.float64)
    size = float(peaks @ np.abs(layer.weights[:, 0]) + abs(layer.bias[0]))
    low, high = z[~fires].max(initial=-size), z[fires].min(initial=size)
    if high - low > _CLEAR * size:
        return Dense(layer.weights, layer.bias - (low + high) / 2, layer.function, layer.name)

    # Ties lie on both sides, so the boundary must tilt. The perceptron's own rule finds how.
    tied = np.flatnonzero(np.abs(z) <= _TIE * size)[:_MOST_TIES]
    units = np.append(np.where(peaks > 0, peaks, 1), 1)
    rows = np.column_stack([x[tied], np.ones(len(tied))]) / units
    rows *= np.where(fires[tied], 1, -1)[:, None]
    tilt = np.zeros(len(units))
    for _ in range(_MOST_UPDATES * bool(len(tied))):
        slack = rows @ tilt
        if slack.min() >= 1:
            tilt *= (2 * np.abs(z[tied]).max() + _CLEAR * size) / units
            weights, bias = layer.weights + tilt[:-1, None], layer.bias + tilt[-1]
            moved = Dense(weights, bias, layer.function, layer.name)
            return moved if np.array_equal(_sums(moved, x) > 0, fires) else layer
        tilt += rows[slack.argmin()]
    return layer


def _sums(layer: Dense, x: Values) -> Values:
    blocks = np.array_split(x, x.size // 2**16 + 1)
    return np.concatenate([layer.sums(block.astype(np.float64))[:, 0] for block in blocks])
