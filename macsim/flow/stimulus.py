"""Rows that data seldom holds and that hardware gets wrong: extremes, and ties."""

import itertools

import numpy as np
from numpy.typing import NDArray

from macsim import kernels
from macsim.fixed import Format
from macsim.fixed.arrays import Codes
from macsim.network import IntegerNetwork, Layer, Reduction, Requantize, Thresholds

MOST_ROWS = 96  # of each kind
_ATTEMPTS = 8  # at each tie


def random_rows(rng: np.random.Generator, format: Format, shape: tuple[int, ...]) -> Codes:
    levels = rng.integers(0, format.levels, shape, dtype=np.int64)
    return (format.min + levels * format.spacing).astype(format.dtype)


def count_rows(format: Format, inputs: int) -> int:
    """How many rows there are, or some number above 2**32."""
    return int(format.levels ** min(inputs, 33))


def every_row(format: Format, inputs: int) -> Codes:
    """All rows, in the order of a truth table."""
    codes = range(format.min, format.max + 1, format.spacing)
    return np.array(list(itertools.product(codes, repeat=inputs)), format.dtype)


def _distinct(rows: Codes) -> Codes:
    return rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]


def extreme_rows(network: IntegerNetwork) -> Codes:
    """Rows at the format's ends: those that drive accumulators furthest, then seeded ones."""
    format, dense = network.input.format, network.layers[0].dense
    rng = np.random.default_rng(0)
    heaviest = np.argsort(-np.abs(dense.weights.astype(np.int64)).sum(axis=0), kind="stable")
    upward = dense.weights.T[heaviest[: MOST_ROWS // 3]] > 0
    first, *others = np.stack([upward, ~upward], axis=1)
    flat = np.repeat([[True], [False]], network.inputs, axis=1)
    high = np.concatenate([first, flat, *others, rng.random((MOST_ROWS, network.inputs)) < 0.5])
    return _distinct(np.where(high, format.max, format.min).astype(format.dtype))[:MOST_ROWS]


def _ties(
    stage: Requantize | Thresholds | Reduction, codes: Codes, outputs: Codes
) -> NDArray[np.bool_]:
    """Where a code is at a threshold or just under it, is halfway between two outputs, or
    shares first place.
    """
    codes = codes.astype(np.int64)
    if isinstance(stage, Reduction):
        top = codes == codes.max(axis=1, keepdims=True)
        return np.asarray(top & (top.sum(axis=1, keepdims=True) > 1))
    if isinstance(stage, Thresholds):
        tied = np.zeros(codes.shape, bool)
        for level in stage.thresholds.T:
            tied |= (codes == level) | (codes + 1 == level)
        return tied
    product = codes * np.where(codes < 0, stage.negative_multiplier, stage.multiplier)
    halfway = 2 * (product & (1 << stage.shift) - 1) == 1 << stage.shift
    return np.asarray(halfway & (stage.low < outputs) & (outputs < stage.high))


def _steer(
    rng: np.random.Generator, layer: Layer, stage: Requantize | Thresholds, count: int
) -> Codes:
    """Seeded rows, each nudged input by input until one neuron is on a tie, if it can be."""
    dense, format = layer.dense, layer.dense.mac.x
    rows = random_rows(rng, format, (count, dense.inputs)).astype(np.int64)
    every = np.arange(count)
    neuron = every % layer.neurons
    if isinstance(stage, Thresholds):
        level = rng.integers(0, stage.thresholds.shape[1], count)
        target = stage.thresholds[neuron, level] - rng.integers(0, 2, count)
    else:
        # The smallest tie is half of 2**shift, less the multiplier's own factors of two.
        multiplier = stage.multiplier[neuron]
        target = (1 << stage.shift[neuron]) // np.maximum(2 * (multiplier & -multiplier), 1)
        target *= np.sign(multiplier) * rng.choice([1, 3], count)
    weights = dense.weights.T[neuron].astype(np.int64)
    missing = target - dense.bias[neuron] - (rows * weights).sum(axis=1)
    for column in np.argsort(-np.abs(weights), axis=1, kind="stable").T:
        weight, code = weights[every, column], rows[every, column]
        steps = np.rint(missing / np.where(weight, weight * format.spacing, np.inf))
        moved = np.clip(code + steps * format.spacing, format.min, format.max).astype(np.int64)
        rows[every, column] = moved
        missing -= (moved - code) * weight
    return rows.astype(format.dtype)


def tie_rows(network: IntegerNetwork) -> Codes:
    """Rows on which some stage meets a tie, taken in turn from each stage that has any.

    The first layer's ties are solved for. Those further in are searched for among seeded rows.
    """
    format, first = network.input.format, network.layers[0]
    rng = np.random.default_rng(1)
    widest = max(network.inputs, *(layer.neurons for layer in network.layers))
    count = int(np.clip(min(2**32 // network.macs, 2**21 // widest), 16, 2**14))
    pool = random_rows(rng, format, (count, network.inputs))
    if first.after and isinstance(first.after[0], Requantize | Thresholds):
        pool = np.concatenate(
            [_steer(rng, first, first.after[0], min(count, _ATTEMPTS * MOST_ROWS)), pool]
        )
    codes, found = pool, []
    for stage in network.stages:
        outputs = kernels.apply(stage, codes)
        if isinstance(stage, Requantize | Thresholds | Reduction):
            found.append(np.flatnonzero(_ties(stage, codes, outputs).any(axis=1))[: 4 * MOST_ROWS])
        codes = outputs
    picks = [row for turn in itertools.zip_longest(*found) for row in turn if row is not None]
    return _distinct(pool[np.array(picks, np.intp)])[:MOST_ROWS]
