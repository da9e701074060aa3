"""Rows that data seldom holds and that hardware gets wrong: extremes, and ties."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim import kernels
from macsim.arch.output import visits
from macsim.fixed import Format
from macsim.fixed.arrays import Codes
from macsim.network import Argmax, IntegerNetwork, Layer, Pool, Requantize, Softmax, Thresholds

MOST_ROWS = 96  # of each kind
_ATTEMPTS = 8  # at each tie
#: Rows are fewer where they would hold more codes than this, at any stage.
_MOST_CODES = 2**21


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
    firsts = {row.tobytes(): number for number, row in reversed(list(enumerate(rows)))}
    return rows[sorted(firsts.values())]


def _fullest(layer: Layer) -> NDArray[np.intp]:
    """The positions with the least padding, of those that the layer's output depends on."""
    if (patches := layer.dense.patches) is None:
        return np.zeros(1, np.intp)
    used = np.unique(layer.pool.patches.pixels) if layer.pool else np.arange(patches.positions)
    used = used[used >= 0]
    inside = (patches.pixels[used] >= 0).sum(axis=1)
    return np.asarray(used[inside == inside.max()], np.intp)


def _operands(layer: Layer, neurons: Codes, positions: Codes) -> tuple[Codes, Codes]:
    """`[neuron][weight]`: the element that it multiplies, or -1 in padding; and the code there."""
    dense, patches, shape = layer.dense, layer.dense.patches, (len(neurons), layer.dense.depth)
    if patches is None or dense.fill is None:
        return np.broadcast_to(np.arange(dense.depth), shape), np.zeros(shape, np.int64)
    each, (_, across, deeper) = patches.channels // dense.groups, patches.steps
    channels = np.add.outer(neurons // (layer.neurons // dense.groups) * each, np.arange(each))
    pixels = patches.pixels[positions][:, :, None]
    elements = np.where(pixels < 0, -1, pixels * across + channels[:, None] * deeper)
    return elements.reshape(shape), np.tile(dense.fill[channels], patches.taps)


def _put(rows: NDArray[Any], elements: Codes, codes: NDArray[Any]) -> None:
    """Write each row's `codes` to its `elements`, except those in the padding."""
    inside = elements >= 0
    rows[np.nonzero(inside)[0], elements[inside]] = codes[inside]


def extreme_rows(network: IntegerNetwork) -> Codes:
    """Rows at the format's ends: those that drive accumulators furthest, then seeded ones."""
    format, layer, dense = network.input.format, network.layers[0], network.layers[0].dense
    rng, most = np.random.default_rng(0), int(np.clip(_MOST_CODES // network.inputs, 4, MOST_ROWS))
    heaviest = np.argsort(-np.abs(dense.weights.astype(np.int64)).sum(axis=0), kind="stable")
    seeded, neurons = rng.random((most, network.inputs)) < 0.5, heaviest[: most // 3]
    # A filter is driven at one position, and the rest of its row is seeded.
    upward, positions = seeded[: len(neurons)].copy(), rng.choice(_fullest(layer), len(neurons))
    _put(upward, _operands(layer, neurons, positions)[0], dense.weights.T[neurons] > 0)
    first, *others = np.stack([upward, ~upward], axis=1)
    flat = np.repeat([[True], [False]], network.inputs, axis=1)
    high = np.concatenate([first, flat, *others, seeded])
    return _distinct(np.where(high, format.max, format.min).astype(format.dtype))[:most]


def _ties(
    stage: Requantize | Thresholds | Argmax | Softmax, codes: Codes, outputs: Codes
) -> NDArray[np.bool_]:
    """Where a code is at a threshold or just under it, is halfway between two outputs, or
    shares first place.
    """
    codes = codes.astype(np.int64).reshape(-1, stage.inputs)
    if isinstance(stage, Argmax | Softmax):
        top = codes == codes.max(axis=1, keepdims=True)
        return np.asarray(top & (top.sum(axis=1, keepdims=True) > 1))
    if isinstance(stage, Thresholds):
        tied = np.zeros(codes.shape, bool)
        for level in stage.thresholds.T:
            tied |= (codes == level) | (codes + 1 == level)
        return tied
    product = codes * np.where(codes < 0, stage.negative_multiplier, stage.multiplier)
    halfway = 2 * (product & (1 << stage.shift) - 1) == 1 << stage.shift
    outputs = outputs.reshape(codes.shape)
    return np.asarray(halfway & (stage.low < outputs) & (outputs < stage.high))


def _winning(pool: Pool, codes: Codes, tied: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For each output of a max pool, whether one of the `tied` codes is that maximum."""
    under = pool.patches.gather(codes.astype(np.int64), np.iinfo(np.int64).min)
    wins = pool.patches.gather(tied) & (under == under.max(axis=2, keepdims=True))
    return np.asarray(wins.reshape(len(codes), -1))


def _steer(
    rng: np.random.Generator, layer: Layer, stage: Requantize | Thresholds, count: int
) -> Codes:
    """Seeded rows, each nudged input by input until one neuron is on a tie, if it can be."""
    dense, format = layer.dense, layer.dense.mac.x
    rows = random_rows(rng, format, (count, dense.inputs)).astype(np.int64)
    every = np.arange(count)
    neuron, fullest = every % layer.neurons, _fullest(layer)
    position = fullest[every // layer.neurons % len(fullest)]
    entry = (position * layer.neurons + neuron) % stage.inputs
    if isinstance(stage, Thresholds):
        level = rng.integers(0, stage.thresholds.shape[1], count)
        target = stage.thresholds[entry, level] - rng.integers(0, 2, count)
    else:
        # The smallest tie is half of 2**shift, less the multiplier's own factors of two.
        multiplier = stage.multiplier[entry]
        target = (1 << stage.shift[entry]) // np.maximum(2 * (multiplier & -multiplier), 1)
        target *= np.sign(multiplier) * rng.choice([1, 3], count)
    weights = dense.weights.T[neuron].astype(np.int64)
    elements, fill = _operands(layer, neuron, position)
    x = np.where(elements < 0, fill, np.take_along_axis(rows, elements, axis=1))
    missing = target - dense.bias[neuron] - (x * weights).sum(axis=1)
    weights[elements < 0] = 0
    for column in np.argsort(-np.abs(weights), axis=1, kind="stable").T:
        weight, code = weights[every, column], x[every, column]
        steps = np.rint(missing / np.where(weight, weight * format.spacing, np.inf))
        moved = np.clip(code + steps * format.spacing, format.min, format.max).astype(np.int64)
        x[every, column] = moved
        missing -= (moved - code) * weight
    _put(rows, elements, x)
    return rows.astype(format.dtype)


def _widest(layer: Layer) -> int:
    """The most codes that a row has in the layer, counting each window's."""
    dense = layer.dense
    sums = max(dense.positions, visits(layer)) * layer.neurons
    return max(dense.inputs, dense.positions * dense.depth * dense.groups, sums)


def tie_rows(network: IntegerNetwork) -> Codes:
    """Rows on which some stage meets a tie, taken in turn from each stage that has any.

    The first layer's ties are solved for. Those further in are searched for among seeded rows.
    Before a max pool, only a tie that wins its window counts.
    """
    format, first = network.input.format, network.layers[0]
    rng = np.random.default_rng(1)
    widest = max(map(_widest, network.layers))
    count = int(np.clip(min(max(2**32 // network.macs, 16), _MOST_CODES // widest), 2, 2**14))
    pool = random_rows(rng, format, (count, network.inputs))
    if first.after and isinstance(first.after[0], Requantize | Thresholds):
        pool = np.concatenate(
            [_steer(rng, first, first.after[0], min(count, _ATTEMPTS * MOST_ROWS)), pool]
        )
    codes, found = pool, []
    for stage, following in itertools.zip_longest(network.stages, network.stages[1:]):
        outputs = kernels.apply(stage, codes)
        if isinstance(stage, Requantize | Thresholds | Argmax | Softmax):
            tied = _ties(stage, codes, outputs).reshape(codes.shape)
            if isinstance(following, Pool) and following.reduce == "max":
                tied = _winning(following, outputs, tied)
            found.append(np.flatnonzero(tied.any(axis=1))[: 4 * MOST_ROWS])
        codes = outputs
    picks = [row for turn in itertools.zip_longest(*found) for row in turn if row is not None]
    return _distinct(pool[np.array(picks, np.intp)])[:MOST_ROWS]
