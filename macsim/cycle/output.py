"""The output stage's parameters as one flat table, and its arithmetic on one neuron."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.arch.output import pool_taps, visits
from macsim.fixed.modes import rounding_offsets
from macsim.kernels.driver import address_of, call_step
from macsim.kernels.jit import inline
from macsim.network import ChannelStage, Layer, Pool, Requantize, Table

#: In the tag of a code on its way out.
VALID, LAST = 1, 4

_END, _REQUANTIZE, _THRESHOLDS, _TABLE, _POOL, _ELEMENT, _RETURN, _AGAIN = range(8)
#: A place in the table has the layer's visit above these bits.
_PLACE_BITS = 36
_LOWEST = -(2**63)


def _stacked(*columns: Any) -> NDArray[np.int64]:
    return np.stack(np.broadcast_arrays(*columns), axis=1, dtype=np.int64)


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
    return _stacked(*columns)


def _closed(columns: list[NDArray[np.int64]], rows: int, kind: int) -> NDArray[np.int64]:
    return np.hstack([*columns, np.full((rows, 1), kind)])


def _alike(
    layer: Layer, stages: Sequence[ChannelStage], shared: list[int]
) -> list[NDArray[np.int64]]:
    """Each channel's columns for `stages`, or its way to each element's if those differ."""
    columns, neurons = [_rows(stage, shared) for stage in stages], layer.neurons
    if all(len(rows) == neurons for rows in columns):
        return columns
    tiled = [np.tile(rows, (layer.outputs // len(rows), 1)) for rows in columns]
    elements = _closed(tiled, layer.outputs, _RETURN)
    firsts = len(shared) + np.arange(neurons) * elements.shape[1]
    shared += elements.ravel().tolist()
    return [_stacked(_ELEMENT, firsts, neurons * elements.shape[1], pool_taps(layer))]


def _pooling(pool: Pool, lanes: int, skipped: int, shared: list[int]) -> NDArray[np.int64]:
    """Each channel's columns for `pool`. Its windows and its running codes go in `shared`."""
    patches, windows = pool.patches, len(shared)
    shared += [patches.taps, pool.reduce == "sum", patches.padded]
    shared += [patches.output[1], patches.kernel[1]]
    for k in range(2):
        shared += [patches.stride[k], patches.dilation[k], patches.padding[k], patches.size[k]]
    running = len(shared) + np.arange(patches.channels) * lanes
    shared += [0] * (patches.channels * lanes)
    return _stacked(_POOL, windows, running, skipped)


def _layer(layer: Layer, lanes: int, shared: list[int]) -> NDArray[np.int64]:
    stages: Any = layer.output_stages
    cut = next((k for k, stage in enumerate(stages) if isinstance(stage, Pool)), -1)
    columns = _alike(layer, stages[cut + 1 :], shared)
    if layer.pool:
        pooling = _pooling(layer.pool, lanes, sum(one.shape[1] for one in columns), shared)
        columns = [*_alike(layer, stages[:cut], shared), pooling, *columns]
    flat = _closed(columns, layer.neurons, _END).ravel()
    if visits(layer) == 1:
        return flat
    return np.append(flat[:-1], [_AGAIN, visits(layer), len(flat) - 1, _END])


def output_table(layers: Sequence[Layer], lanes: int = 1) -> tuple[NDArray[np.int64], int]:
    """What neurons share, then each neuron's stages, closed by `_END`; and where those start.

    `finish` keeps each lane's running pools in it. They need no reset: a window's first tap starts
    them afresh.
    """
    shared: list[int] = []
    parts = [_layer(layer, lanes, shared) for layer in layers]
    return np.concatenate([np.array(shared, np.int64), *parts]), len(shared)


@inline
def rounded(value: int, shift: int, positive: int, negative: int, odd: int) -> int:
    return (value + (negative if value < 0 else positive) + (odd & value >> shift)) >> shift


@inline
def _within(table: NDArray[np.int64], axis: int, position: int, tap: int) -> bool:
    pixel = position * table[axis] + tap * table[axis + 1] - table[axis + 2]
    return bool((pixel >= 0) & (pixel < table[axis + 3]))


@inline
def _pool(
    table: NDArray[np.int64], windows: int, running: int, visit: int, code: int
) -> tuple[int, bool]:
    """The pool so far, with `code` in it, and whether that ends a window."""
    taps, sums = table[windows], table[windows + 1]
    position, tap = visit // taps, visit % taps
    if table[windows + 2]:
        across, wide = table[windows + 3], table[windows + 4]
        inside = _within(table, windows + 5, position // across, tap // wide)
        if not inside & _within(table, windows + 9, position % across, tap % wide):
            code = 0 if sums else _LOWEST
    if tap:
        code = code + table[running] if sums else max(code, table[running])
    table[running] = code
    return code, tap == taps - 1


@inline
def finish(table: NDArray[np.int64], at: int, code: int, lane: int) -> tuple[int, int, bool]:
    """A neuron's output for the accumulator `code`, the next neuron's `at`, and whether it gives
    an output at all. It gives none before a pool's last tap.

    Sums come in the order of `macsim.arch.output`. A row's first `at` is the table's start, and the
    one after its last sum is the table's length. Those between also count the layer's visits, so
    `at` is all that a reset must put back. Lanes may repeat the same `at`, in any order.
    """
    visit, at, back, given = at >> _PLACE_BITS, at & (1 << _PLACE_BITS) - 1, 0, True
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
        elif table[at] == _THRESHOLDS:
            reached = 0
            for level in range(table[at + 3]):
                reached += code >= table[at + 4 + level]
            code = table[at + 1] + reached * table[at + 2]
            at += 4 + table[at + 3]
        elif table[at] == _POOL:
            code, given = _pool(table, table[at + 1], table[at + 2] + lane, visit, code)
            at += 4 if given else 4 + table[at + 3]
        elif table[at] == _ELEMENT:
            at, back = table[at + 1] + visit // table[at + 3] * table[at + 2], at + 4
        elif table[at] == _RETURN:
            at = back
        elif visit + 1 < table[at + 1]:
            visit, at = visit + 1, at - table[at + 2] - 1
            break
        else:
            visit, at = 0, at + 3
    return code, at + 1 + (visit << _PLACE_BITS), given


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
