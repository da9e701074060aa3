"""The operators that slide a window over a map: convolutions and pools, in 1 or 2 dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from macsim.errors import MacsimError
from macsim.network import Patches, Pooling
from macsim.network.activations import RECTIFYING
from macsim.readers.onnx import maps
from macsim.readers.onnx.chain import Chain
from macsim.readers.onnx.layers import affine
from macsim.readers.onnx.layout import listed
from macsim.readers.onnx.node import PADDING, Handler, Node

_AUTO_PADS = {"VALID": "valid", "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


@dataclass(frozen=True)
class _Tensor:
    """A tensor `[rows][channel][...]` of `rank` further axes, as the map of `chain`."""

    chain: Chain
    pixels: Patches
    rank: int
    turned: bool  # Whether the map's height is the tensor's last axis.
    borders: tuple[int, ...]  # What a Pad has added: top, left, bottom and right of the map.

    @classmethod
    def of(cls, chain: Chain) -> "_Tensor":
        rank = len(chain.shape) - 2
        if rank not in (1, 2) or chain.shape[0] != chain.batch:
            raise MacsimError(
                f"its input has the shape {list(chain.shape)}, and only maps of one or two "
                "dimensions are supported; give it [rows, channels, height, width]"
            )
        places = chain.places.reshape(chain.shape[1], -1, chain.shape[-1])
        _, down, across = (axis[[0, -1]].tolist() for axis in np.nonzero(places >= 0))
        inner = places[:, down[0] : down[1] + 1, across[0] : across[1] + 1]
        if inner.size != chain.width or inner.min() < 0:
            raise MacsimError(f"its input has padded channels; {PADDING}")
        if chain.padded and chain.border != 0:
            raise MacsimError("its input is padded with something other than zero; pad with zeros")
        before = down[0], across[0]
        after = places.shape[1] - 1 - down[1], places.shape[2] - 1 - across[1]
        mapped, turned = maps.as_map(chain, inner)
        assert mapped.map is not None
        borders = (*before[::-1], *after[::-1]) if turned else (*before, *after)
        return cls(mapped, mapped.map, rank, turned, borders)

    def pair(self, given: Sequence[int], unit: int = 1) -> tuple[int, int]:
        """One number for each of the tensor's axes, as (down, across)."""
        if len(given) != self.rank:
            raise ValueError(f"{list(given)} does not fit {self.rank} axes")
        *_, down, across = unit, *given
        return (across, down) if self.turned else (down, across)

    def window(self, node: Node, kernel: Sequence[int]) -> dict[str, Any]:
        """The node's stride, dilation and padding, without that of a Pad."""
        stride = self.pair(node.attribute("strides", [1] * self.rank))
        dilation = self.pair(node.attribute("dilations", [1] * self.rank))
        pads, mode = node.attribute("pads", [0] * 2 * self.rank), node.attribute("auto_pad")
        before, after = self.pair(pads[: self.rank], 0), self.pair(pads[self.rank :], 0)
        padding: tuple[int, ...] = before + after
        if mode not in (None, "", "NOTSET"):
            if mode not in _AUTO_PADS or any(padding):
                raise MacsimError(f"auto_pad={mode} with pads={pads} is not supported; give pads")
            size, first = self.pair(self.chain.shape[2:]), self.pair(kernel)
            padding = Patches(size, 1, first, stride, "same", dilation).pads(_AUTO_PADS[mode])
        return {"stride": stride, "dilation": dilation, "padding": padding}

    def bordered(self, padding: Sequence[int]) -> tuple[int, ...]:
        return tuple(map(sum, zip(padding, self.borders, strict=True)))

    def result(self, chain: Chain) -> Chain:
        """The chain's map, as a tensor with the axes of this one."""
        assert chain.map is not None
        places = maps.places_of(chain.map).swapaxes(1, 1 + self.turned)
        shape = (self.chain.shape[0], len(places), *places.shape[-self.rank :])
        return replace(chain.arranged(places), shape=shape)


def conv(node: Node) -> Chain:
    tensor, weights, groups = _Tensor.of(node.chain()), node.reals(1), node.attribute("group", 1)
    if weights.ndim != tensor.rank + 2 or weights.shape[1] * groups != tensor.pixels.channels:
        raise MacsimError(
            f"its weights have shape {list(weights.shape)} and group={groups}, but its input has "
            f"shape {list(tensor.chain.shape)}; export the model again"
        )
    kernel = list(weights.shape[2:])
    node.require("kernel_shape", kernel, f"its weights are {kernel}, so export the model again")
    window = tensor.window(node, kernel)
    window["padding"] = tensor.bordered(window["padding"])
    filters = weights.reshape(*weights.shape[:2], -1, kernel[-1]).transpose(2, 3, 1, 0)
    filters = filters.swapaxes(0, int(tensor.turned))
    chain = tensor.result(maps.convolve(tensor.chain, filters, node.name, groups, **window))
    if not node.has(2):
        return chain
    return affine(chain, 1.0, node.reals(2).reshape(len(weights), *[1] * tensor.rank))


def _kind(node: Node) -> Literal["max", "average"]:
    return "max" if "Max" in node.operator else "average"


def pool(node: Node) -> Chain:
    if any(node.proto.output[1:]):
        raise MacsimError("its output Indices is not supported; export without it")
    node.attribute("storage_order")  # It concerns only the indices.
    tensor, kernel = _Tensor.of(node.chain()), node.attribute("kernel_shape", [])
    valid = "auto_pad" in node.unread and node.unread["auto_pad"].s == b"VALID"
    pooling = Pooling(
        _kind(node),
        tensor.pair(kernel),
        count_padding=bool(node.attribute("count_include_pad", 0)),
        ceil=bool(node.attribute("ceil_mode", 0)),
        **tensor.window(node, kernel),
    )
    size = tensor.pair(tensor.chain.shape[2:])
    windows, _ = pooling.on(size, 1)
    if valid and windows.padded:
        raise MacsimError("runtimes disagree on ceil_mode with auto_pad=VALID; give pads instead")
    if any(tensor.borders):
        pooling = _with_borders(pooling, tensor, windows)
    return tensor.result(maps.pool(tensor.chain, pooling))


def _with_borders(pooling: Pooling, tensor: _Tensor, windows: Patches) -> Pooling:
    """The pool with a Pad's zeros as its own padding, where that gives the same."""
    chain, own = tensor.chain, windows.pads(pooling.padding)
    if pooling.kind == "max":
        same = (
            bool(chain.layers) and chain.layers[-1].activation in RECTIFYING and not chain.waiting
        )
    else:
        same = pooling.count_padding or not any(own)
    joined = replace(pooling, padding=tensor.bordered(own), count_padding=pooling.kind != "max")
    if not same or joined.on(tensor.pixels.size, 1)[0].output != windows.output:
        raise MacsimError("the zeros of the Pad before it are not like its padding; use its pads")
    return joined


def global_pool(node: Node) -> Chain:
    tensor = _Tensor.of(node.chain())
    return tensor.result(maps.pool(tensor.chain, Pooling(_kind(node))))


def reduction(node: Node) -> Chain:
    """ReduceMean or ReduceMax over one or both axes of a map, channels first or last."""
    chain, keep = node.chain(), node.attribute("keepdims", 1)
    node.attribute("noop_with_empty_axes")  # Having no axes is refused either way.
    rank = len(chain.shape)
    axes = {range(rank)[axis] for axis in listed(node, "axes") or ()}
    places = chain.places.reshape(-1, *chain.shape[1:])
    candidates = [axis for axis in (1, rank - 1) if axis not in axes]
    if rank not in (3, 4) or not axes or 0 in axes or not candidates:
        raise MacsimError(
            f"it reduces the axes {sorted(axes)} of the shape {list(chain.shape)}; "
            "reduce only the height or width of a map"
        )
    # Where either end could hold the channels, neighbouring channels are neighbouring values.
    channel = min(candidates, key=lambda axis: np.ptp(places, axis).max() or chain.width)
    if pixels := chain.map:
        gaps = (np.unique(np.diff(places, axis=axis)).tolist() for axis in axes)
        if pixels.channels > 1 and [pixels.steps[2]] in gaps:
            raise MacsimError("it reduces a map's channels; reduce only its height or width")
        channel = min(channel, *candidates, key=lambda axis: chain.shape[axis] != pixels.channels)
    moved = np.moveaxis(places, channel, 1)
    tensor = _Tensor.of(replace(chain.arranged(moved), shape=(chain.shape[0], *moved.shape[1:])))
    kernel = [n if a in axes else 1 for a, n in enumerate(chain.shape) if a not in (0, channel)]
    chain = tensor.result(maps.pool(tensor.chain, Pooling(_kind(node), tensor.pair(kernel))))
    places = np.moveaxis(chain.places.reshape(1, *chain.shape[1:]), 1, channel)
    shape = places.shape if keep else places.squeeze(tuple(axes)).shape
    return replace(chain.arranged(places), shape=(chain.shape[0], *shape[1:]))


HANDLERS: dict[str, Handler] = {
    "Conv": conv,
    **dict.fromkeys(("MaxPool", "AveragePool"), pool),
    **dict.fromkeys(("GlobalMaxPool", "GlobalAveragePool"), global_pool),
    **dict.fromkeys(("ReduceMax", "ReduceMean"), reduction),
}
