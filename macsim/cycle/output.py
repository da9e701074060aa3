"""The output stage's parameters as one flat table, and its arithmetic on one neuron."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.fixed.modes import rounding_offsets
from macsim.kernels.jit import inline
from macsim.network import ChannelStage, Layer, Requantize

_END, _REQUANTIZE, _THRESHOLDS = range(3)


def _rows(stage: ChannelStage) -> NDArray[np.int64]:
    """For each channel: the kind of stage, then its parameters in the order that `finish` reads."""
    columns: list[Any]
    if isinstance(stage, Requantize):
        offsets = np.array([rounding_offsets(stage.rounding, s) for s in stage.shift.tolist()])
        slopes, limits = (stage.multiplier, stage.negative_multiplier), (stage.low, stage.high)
        columns = [_REQUANTIZE, *slopes, stage.shift, *offsets.T, stage.output.zero_point, *limits]
    else:
        format, levels = stage.output.format, stage.thresholds.T
        columns = [_THRESHOLDS, format.min, format.spacing, len(levels), *levels]
    return np.stack(np.broadcast_arrays(*columns), axis=1, dtype=np.int64)


def output_table(layers: Sequence[Layer]) -> NDArray[np.int64]:
    """Every neuron's stages, neuron after neuron, each list closed by `_END`."""
    parts = [
        np.hstack([*map(_rows, layer.after), np.full((layer.neurons, 1), _END)]) for layer in layers
    ]
    return np.concatenate([part.ravel() for part in parts])


@inline
def rounded(value: int, shift: int, positive: int, negative: int, odd: int) -> int:
    return (value + (negative if value < 0 else positive) + (odd & value >> shift)) >> shift


@inline
def finish(table: NDArray[np.int64], at: int, code: int) -> tuple[int, int]:
    """A neuron's output for the accumulator `code`, and where the next neuron's stages start."""
    while table[at] != _END:
        if table[at] == _REQUANTIZE:
            product = code * table[at + (2 if code < 0 else 1)]
            code = rounded(product, table[at + 3], table[at + 4], table[at + 5], table[at + 6])
            code = min(max(code + table[at + 7], table[at + 8]), table[at + 9])
            at += 10
        else:
            reached = 0
            for level in range(table[at + 3]):
                reached += code >= table[at + 4 + level]
            code = table[at + 1] + reached * table[at + 2]
            at += 4 + table[at + 3]
    return code, at + 1
