"""Convolutions and pools in a QONNX graph, whose maps are `[row][channel][y][x]`."""

import math
from typing import Any

import numpy as np

from macsim.fixed import Format
from macsim.network import MacStage, Patches, Pool
from macsim.writers.qonnx_graph import DOUBLE, FLOAT, INT64, Graph, Tensor, holding


def window_attributes(patches: Patches) -> dict[str, Any]:
    """Those of an ONNX convolution or pool."""
    attributes = {"kernel_shape": patches.kernel, "strides": patches.stride}
    dilations = {"dilations": patches.dilation} if max(patches.dilation) > 1 else {}
    return {**attributes, "pads": patches.padding, **dilations}


def onnx_filters(weights: Any, patches: Patches) -> Any:
    """`[tap and channel][filter]` as `[filter][channel][y][x]`."""
    return weights.reshape(*patches.kernel, -1, weights.shape[1]).transpose(3, 2, 0, 1)


def as_row(graph: Graph, x: Tensor, channels_first: bool = False) -> Tensor:
    if graph.map is None:
        return x
    elements, graph.map = math.prod(graph.map), None
    x = x if channels_first else graph.add("Transpose", x, perm=(0, 2, 3, 1))
    return graph.reshape(x, elements)


def as_map(graph: Graph, x: Tensor, patches: Patches) -> Tensor:
    shape = (patches.channels, *patches.size)
    if graph.map == shape and not patches.channels_first:
        return x
    x, graph.map = as_row(graph, x), shape
    if patches.channels_first or patches.channels == 1:
        return graph.reshape(x, *shape)
    x = graph.reshape(x, *patches.size, patches.channels)
    return graph.add("Transpose", x, perm=(0, 3, 1, 2))


def convolve(graph: Graph, x: Tensor, stage: MacStage, patches: Patches) -> Tensor:
    """The accumulators, for a stage that neither rounds nor overflows."""
    mac, groups, neurons = stage.mac, stage.groups, stage.output.channels
    filters, fill = onnx_filters(stage.weights, patches), np.asarray(stage.fill)
    # ONNX pads with 0, so the fill is taken from the codes, and its products join the bias.
    fills = np.repeat(fill.reshape(groups, -1), neurons // groups, axis=0).astype(object)
    lost = (filters.sum(axis=(2, 3), dtype=np.int64) * fills).sum(axis=1) << -mac.shift
    bias, (low, high) = stage.bias + lost, mac.reach(stage.weights)
    moved = (high - low, mac.x.max - mac.x.min, abs(bias).max()) if fill.any() else ()
    kind = holding(low, high, *mac.reach(stage.weights, stage.bias), mac.x.min, mac.x.max, *moved)
    stored = graph.constant(filters, holding(mac.w.min, mac.w.max), "weights")
    weights = graph.quant(stored, mac.w, filters.shape)
    kind = DOUBLE if DOUBLE in (kind, weights.kind) else FLOAT
    x, weights = (
        graph.offset(graph.cast(as_map(graph, x, patches), kind), -fill),
        graph.cast(weights, kind),
    )
    if kind == FLOAT:
        sums = graph.add("Conv", x, weights, group=groups, **window_attributes(patches))
    else:
        columns = graph.add("Transpose", _windows(graph, x, patches, 0), perm=(0, 1, 3, 5, 2, 4))
        columns = graph.reshape(columns, groups, stage.depth, patches.positions)
        matrices = graph.reshape(weights, neurons // groups, stage.depth)
        sums = graph.reshape(graph.add("MatMul", matrices, columns), neurons, *patches.output)
    graph.map = (neurons, *patches.output)
    if mac.shift:
        sums = graph.add("Mul", sums, 2.0**-mac.shift)
    return graph.add("Add", sums, graph.constant(bias[:, None, None], kind, "bias"))


def pool(graph: Graph, x: Tensor, stage: Pool, given: Format) -> Tensor:
    patches, format = stage.patches, Pool.format_for(stage.reduce, stage.patches, given)
    x = graph.cast(as_map(graph, x, patches), holding(format.min, format.max))
    attributes, graph.map = window_attributes(patches), (patches.channels, *patches.output)
    if stage.reduce == "max":
        if x.kind == FLOAT and np.less(patches.padding, patches.kernel * 2).all():
            return graph.add("MaxPool", x, **attributes)
        windows = _windows(graph, x, patches, given.min)
        return graph.add("ReduceMax", windows, axes=(3, 5), keepdims=0)
    if x.kind == FLOAT:
        ones = np.ones((patches.channels, 1, *patches.kernel))
        return graph.add("Conv", x, ones, group=patches.channels, **attributes)
    axes = graph.constant((3, 5), INT64)
    return graph.add("ReduceSum", _windows(graph, x, patches, 0), axes, keepdims=0)


def _windows(graph: Graph, x: Tensor, patches: Patches, fill: int) -> Tensor:
    """`[row][channel][y][tap down][x][tap across]`, for what runtimes' own operators refuse."""
    pads = graph.constant((0, 0, *patches.padding[:2], 0, 0, *patches.padding[2:]), INT64)
    x = graph.add("Pad", x, pads, fill)
    for k in (1, 0):
        starts = np.arange(patches.output[k]) * patches.stride[k]
        places = np.add.outer(starts, np.arange(patches.kernel[k]) * patches.dilation[k])
        x = graph.add("Gather", x, graph.constant(places, INT64), axis=2 + k)
    return x
