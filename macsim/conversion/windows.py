"""A convolution as the dense layer that it is on its windows.

A layer's *features* are what has a scale of its own in its input: a convolution's channels, or a
dense layer's inputs. A dense layer is one group with one window.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.fixed import Mac
from macsim.fixed.arrays import Codes, Values
from macsim.network import Conv, Dense, Function, MacStage
from macsim.network.activations import RECTIFYING

BLOCK_VALUES = 2**21
_NEVER_NEGATIVE = (*RECTIFYING, "sigmoid", "step", "strict_step")


def convolutional(layers: Sequence[Dense]) -> bool:
    return any(isinstance(layer, Conv) for layer in layers)


def padded(layer: Dense) -> bool:
    """Whether its input needs a code for 0."""
    return isinstance(layer, Conv) and layer.patches.padded


def pools(layer: Dense) -> bool:
    return isinstance(layer, Conv) and layer.pool is not None


def averaged(layer: Dense) -> TypeGuard[Conv]:
    return isinstance(layer, Conv) and layer.pool is not None and layer.pool.kind == "average"


def pooled(layer: Dense, sums: Values) -> Values:
    """What is rescaled into the layer's output codes: its sums, their maxima, or its averages.

    No activation ever falls, so it may as well follow a max pool.
    """
    return layer.finish(layer.function(sums) if averaged(layer) else sums)


def remaining(layer: Dense) -> Function:
    """The function that gives the layer's outputs from `pooled`."""
    if not averaged(layer):
        return layer.function
    return Function("relu" if layer.activation in _NEVER_NEGATIVE else "none")


def by_feature(layer: Dense, rows: NDArray[Any]) -> NDArray[Any]:
    """Rows of its input as `[pixel of any row][feature]`."""
    if not isinstance(layer, Conv):
        return rows
    return layer.patches.map_of(rows).reshape(-1, layer.patches.channels)


def by_element(layer: Dense, features: NDArray[Any]) -> NDArray[Any]:
    """A row of its input, in which each element has its feature's entry."""
    if not isinstance(layer, Conv):
        return features
    spread = np.repeat if layer.patches.channels_first else np.tile
    return spread(features, layer.inputs // len(features))


def enclosing(layer: Dense, low: NDArray[Any], high: NDArray[Any]) -> NDArray[Any]:
    """Each feature's lowest and highest, from those of each element."""
    ends = by_feature(layer, low[None]).min(axis=0), by_feature(layer, high[None]).max(axis=0)
    return np.array(ends)


def by_weight(layer: Dense, features: NDArray[Any]) -> NDArray[Any]:
    """The entry of the feature that each weight multiplies."""
    if not isinstance(layer, Conv):
        return np.broadcast_to(features[:, None], layer.weights.shape)
    each = np.tile(features.reshape(layer.groups, -1), layer.patches.taps).T
    return np.repeat(each, layer.neurons // layer.groups, axis=1)


def weighted(layer: Dense, features: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    """Each neuron's sum of products with `weights`, on a window that has `features` throughout."""
    if not isinstance(layer, Conv):
        return np.asarray(features @ weights)
    return np.asarray((by_weight(layer, features) * weights).sum(axis=0))


def influence(layer: Dense, channels: int) -> Dense:
    """A layer with one weight from each of its input's `channels`, as large as all that it has."""
    if not isinstance(layer, Conv) and channels == layer.inputs:
        return layer
    groups = layer.groups if isinstance(layer, Conv) else 1
    norms = np.linalg.norm(layer.weights.reshape(-1, channels // groups, layer.neurons), axis=0)
    weights = np.zeros((channels, layer.neurons))
    for inputs, neurons in parts(norms.shape, groups):
        weights[inputs, neurons] = norms[:, neurons]
    return Dense(weights, layer.bias)


def parts(shape: tuple[int, ...], groups: int) -> Iterator[tuple[slice, slice]]:
    """For weights of this shape: each group's columns of `windows`, and its neurons."""
    depth, each = shape[0], shape[1] // groups
    for group in range(groups):
        yield slice(group * depth, (group + 1) * depth), slice(group * each, (group + 1) * each)


def windows(layer: Dense, codes: Codes, picks: NDArray[np.intp], fill: Codes) -> Codes:
    """The inputs of the sums `picks`, which count `[row][position]`, as `[group][tap][channel]`."""
    if not isinstance(layer, Conv):
        return codes
    rows, positions = np.divmod(picks, layer.positions)
    pixels = layer.patches.pixels[positions]
    taken = layer.patches.map_of(codes)[rows[:, None], pixels].astype(np.int64)
    taken[pixels < 0] = fill
    return taken.reshape(*pixels.shape, layer.groups, -1).swapaxes(1, 2).reshape(len(picks), -1)


def mac_stage(
    layer: Dense, weights: Codes, bias: Codes, mac: Mac, scale: Values, name: str, fill: ArrayLike
) -> MacStage:
    """A stage of the layer's shape."""
    if not isinstance(layer, Conv):
        return MacStage(weights, bias, mac, scale, name)
    return MacStage(weights, bias, mac, scale, name, layer.patches, layer.groups, fill)


def blockwise(
    layer: Dense, work: Callable[[NDArray[Any]], NDArray[Any]], rows: NDArray[Any]
) -> NDArray[Any]:
    """`work(rows)`, on few enough rows at a time for a convolution's windows."""
    if not isinstance(layer, Conv):
        return work(rows)
    size = max(1, BLOCK_VALUES // layer.working)
    return np.concatenate([work(rows[at : at + size]) for at in range(0, len(rows), size)])
