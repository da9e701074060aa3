"""What values a model's tensors take: seen on rows of data, or derived from the input's format."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.conversion.bounds import Range, sum_bounds
from macsim.conversion.grids import common_unit, grid_unit
from macsim.errors import MacsimError
from macsim.fixed import Format
from macsim.fixed.arrays import Values, extremes
from macsim.network import Model

_GRID_ROWS = 2048
_MOST_LISTED = 2**16
_RANDOM_ROWS = 1024
_SAMPLE_ROWS = 2048

FEW_ROWS = 10  #: Fewer say little about how the data vary.


@dataclass(frozen=True, eq=False)
class Calibration:
    """Nothing here depends on a width, so one calibration serves every width that is tried."""

    rows: NDArray[Any]
    inputs: Range
    sums: tuple[Range, ...]  # For each layer, before its activation.
    centres: tuple[Values, ...]  # For each layer, a typical row of its input.
    fixed: bool = False  # The input's format was given, so any of its rows may come.
    proven: bool = False  # No input of the format leaves these ranges.
    complete: bool = False  # The rows are all the inputs of the format.

    @cached_property
    def sample(self) -> Values | None:
        """Rows to fit ranges and weights to, if these are data and there are enough of them."""
        if self.proven or len(self.rows) < FEW_ROWS:
            return None
        # At random, since sorted or periodic data could fall in step with evenly spaced rows.
        chosen = np.random.default_rng(0).permutation(len(self.rows))[:_SAMPLE_ROWS]
        return self.rows[np.sort(chosen)].astype(np.float64)

    @cached_property
    def grids(self) -> tuple[Values, ...]:
        """Spacings that hold each feature exactly (NaN for none): one for all, then one each."""
        low, high = self.inputs
        rows = spaced(self.rows, _GRID_ROWS)
        own = np.array([grid_unit(column) for column in np.vstack([rows, low, high]).T])
        # A feature that is constant or seldom active shows little of its grid; the others may.
        evidence = np.where(low < high, own, low)
        shared = None if np.isnan(evidence).any() else common_unit(evidence, 2**16)
        # Any one value lies on some grid, so a fraction that was seen once proves nothing.
        own[((rows != 0).sum(axis=0) < 2) & (own % 1 != 0)] = np.nan
        return (own,) if shared is None else (np.full_like(own, shared), own)


def spaced(rows: NDArray[Any], most: int) -> Values:
    """At most `most` rows, from all parts of the data."""
    return rows[:: -(-len(rows) // most)].astype(np.float64)


def blocks(model: Model, rows: NDArray[Any]) -> Iterator[Values]:
    """The rows a block at a time, so that the hidden layers' memory does not grow with them."""
    size = max(1, 2**21 // max(model.inputs, *(layer.neurons for layer in model.layers)))
    for start in range(0, len(rows), size):
        yield rows[start : start + size].astype(np.float64)


def from_rows(model: Model, rows: NDArray[Any]) -> Calibration:
    sums: list[Range] = [(np.array(np.inf), np.array(-np.inf))] * len(model.layers)
    centres = [np.zeros(layer.inputs) for layer in model.layers]
    for values in blocks(model, rows):
        for index, layer in enumerate(model.layers):
            with np.errstate(over="ignore", invalid="ignore"):
                centres[index] += values.sum(axis=0) / len(rows)
                z, (low, high) = layer.sums(values), sums[index]
            sums[index] = np.minimum(low, z.min(axis=0)), np.maximum(high, z.max(axis=0))
            if not (np.abs(sums[index]) < 1e150).all():
                raise MacsimError(f"the sums of layer {index + 1} pass 1e150; scale the data down")
            values = layer.function(z)
    least, most = extremes(rows)
    return Calibration(rows, (least, most), tuple(sums), tuple(centres))


def from_format(model: Model, format: Format) -> Calibration:
    """Ranges for every input of `format`. The rows are all such inputs, or else a random few."""
    shape = (format.levels,) * model.inputs

    def values(indices: NDArray[Any]) -> Values:
        return format.values(format.min + indices * format.spacing)

    if model.inputs <= 16 and format.levels**model.inputs <= _MOST_LISTED:
        every = np.indices(shape).reshape(model.inputs, -1).T
        return replace(from_rows(model, values(every)), fixed=True, proven=True, complete=True)
    rows = values(np.random.default_rng(0).integers(format.levels, size=(_RANDOM_ROWS, len(shape))))
    box = values(np.zeros(model.inputs, np.int64)), values(np.array(shape) - 1)
    # Real inputs seldom fill their format, and tend to lie near zero.
    centres = from_rows(model, np.zeros((1, model.inputs))).centres
    sums = tuple(sum_bounds(model.layers, box))
    return Calibration(rows, box, sums, centres, fixed=True, proven=True)
