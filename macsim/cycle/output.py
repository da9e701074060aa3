"""The output stage's parameters as one flat table, and its arithmetic on one neuron."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.fixed.modes import rounding_offsets
from macsim.kernels.driver import address_of, call_step
from macsim.kernels.jit import inline
from macsim.network import ChannelStage, Layer, Requantize, Table

#: In the tag of a code on its way out.
VALID, LAST = 1, 4

_END, _REQUANTIZE, _THRESHOLDS, _TABLE = range(4)


def _rows(stage: ChannelStage, coefficients: list[int]) -> NDArray[np.int64]:
    """For each channel: the kind of stage, then its parameters in the order that `finish` reads.

    A table's own are shared by its channels, so they are added to `coefficients`.
    """
    columns: list[Any]
    if isinstance(stage, Requantize):
        offsets = np.array([rounding_offsets(stage.rounding, s) for s in stage.shift.tolist()])
        slopes, limits = (stage.multiplier, stage.negative_multiplier), (stage.low, stage.high)
        columns = [_REQUANTIZE, *slopes, stage.shift, *offsets.T, stage.output.zero_point, *limits]
    elif isinstance(stage, Table):
        format, kind = stage.output.format, np.full(stage.inputs, _TABLE)
        sizes = len(coefficients), stage.size - 1, stage.shift, stage.degree, stage.dropped
        columns = [kind, *sizes, format.min, format.max]
        coefficients += stage.coefficients.ravel().tolist()
    else:
        format, levels = stage.output.format, stage.thresholds.T
        columns = [_THRESHOLDS, format.min, format.spacing, len(levels), *levels]
    return np.stack(np.broadcast_arrays(*columns), axis=1, dtype=np.int64)


def output_table(layers: Sequence[Layer]) -> tuple[NDArray[np.int64], int]:
    """Tables' coefficients, then each neuron's stages, closed by `_END`; and where those start."""
    coefficients: list[int] = []
    parts = [
        np.hstack(
            [
                *(_rows(stage, coefficients) for stage in layer.output_stages),
                np.full((layer.neurons, 1), _END),
            ]
        )
        for layer in layers
    ]
    return np.concatenate([np.array(coefficients, np.int64), *map(np.ravel, parts)]), len(
        coefficients
    )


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
        elif table[at] == _TABLE:
            code, shift, degree = min(max(code, 0), table[at + 2]), table[at + 3], table[at + 4]
            row, t, code = (
                table[at + 1] + (code >> shift) * (degree + 1),
                code & (1 << shift) - 1,
                0,
            )
            for done in range(degree + 1):
                code = code * t + (table[row + degree - done] << shift * done)
            code = min(max(code >> table[at + 5], table[at + 6]), table[at + 7])
            at += 8
        else:
            reached = 0
            for level in range(table[at + 3]):
                reached += code >= table[at + 4 + level]
            code = table[at + 1] + reached * table[at + 2]
            at += 4 + table[at + 3]
    return code, at + 1


@inline
def put_out(m: Any, s: Any, r: Any, tick: int, code: int, last: bool) -> None:
    """Send on a neuron of the last layer, which leaves the output stage at `tick`."""
    if not s.reducer:
        slot = 2 * (tick & s.outputs_mask)
        m.outputs[slot], m.outputs[slot + 1] = VALID + LAST * last, code
        return
    m.row[0, r.row_at] = code
    r.row_at = 0 if last else r.row_at + 1
    if last:
        source, target = address_of(m.row[0]), address_of(m.row[1])
        call_step(s.reducer, (s.reducer_constants, source, 0, target, 0, 1, 0, 0))
        for k in range(s.reducer_outputs):
            slot = 2 * (tick + s.reducer_latency + k & s.outputs_mask)
            m.outputs[slot] = VALID + LAST * (k == s.reducer_outputs - 1)
            m.outputs[slot + 1] = m.row[1, k]
