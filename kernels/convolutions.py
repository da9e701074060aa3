"""A convolution as a product: which words of its map a tile reads, and the weights that meet them.

Too few filters would leave lanes idle. So several positions side by side, or several groups, can
form one *bundle*: a wider product over all their inputs, with zeros where a filter does not reach.

    inputs        a  b  c  d
    position 0    w0 w1 w2 .
    position 1    .  w0 w1 w2
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.fixed.arrays import Codes
from macsim.kernels import maps, windows
from macsim.kernels.maps import Size
from macsim.kernels.packing import panels, spans
from macsim.kernels.program import Product
from macsim.kernels.step import Constant, Op, Step
from macsim.kernels.strategy import Chooser, Strategy
from macsim.kernels.tiling import Tiling, cut, tile_op
from macsim.network import MacStage

_MOST_PADDED = 2**28
_MOST_SIDE_BY_SIDE = 16


class Convolution(NamedTuple):
    """The product's last step makes the sums. Its next line and column read `advance` bytes on."""

    strategy: Strategy
    product: Product
    advance: Size


def convolution(stage: MacStage, size: Size | None = None, band: Size | None = None) -> Convolution:
    """With `size`, only so many lines and columns of the output are wanted.

    With `band`, the last step makes just that part of them.
    """
    layout = _Layout(stage, size, band)
    choice = Chooser(stage.weights, stage.mac, stage.bias, layout.tiled).choose()
    before, lane, steps, after, *_ = choice.build()
    patches, fill = layout.patches, stage.fill
    assert fill is not None
    if layout.pads:
        steps = [maps.padding(patches, layout.planar, layout.padded, fill, before, lane), *steps]
        before = []
    if patches.channels_first and not layout.planar:
        steps = [
            maps.transposing(patches.channels, patches.elements // patches.channels, lane),
            *steps,
        ]
    advance = (
        patches.stride[0] * layout.down * lane.size,
        patches.stride[1] * layout.across * lane.size,
    )
    return Convolution(choice.strategy, Product(before, lane, steps, after, follows=True), advance)


class _Bundle(NamedTuple):
    """`words` start at these elements from a window's corner.

    `rows[position][group][tap and channel]` says where in those words each input lies.
    """

    positions: int
    groups: int
    words: NDArray[np.int64]
    rows: NDArray[np.int64]


class _Layout:
    """The map that tiles read. It is `planar` if channels first, and `pads` if it is a copy."""

    def __init__(self, stage: MacStage, size: Size | None, band: Size | None) -> None:
        assert stage.patches is not None
        self.patches = patches = stage.patches
        whole = size or patches.output
        self.size, self.groups = band or whole, stage.groups
        self.filters = stage.output.channels
        self.depthwise = 1 < stage.groups == patches.channels == self.filters
        self.planar = patches.channels_first and stage.groups == 1
        reach = maps.extent(patches, whole)
        self.pads = any(patches.padding[k] or reach[k] > patches.size[k] for k in range(2))
        self.padded = height, width = reach if self.pads else patches.size
        if (elements := height * width * patches.channels) > _MOST_PADDED:
            raise MacsimError(
                f"{stage.name}: with its padding the map holds {elements:,} elements, and the "
                f"limit is {_MOST_PADDED:,}; pad it less"
            )
        pixel = 1 if self.planar else patches.channels
        self.down, self.across = width * pixel, pixel
        self.channel = height * width if self.planar else 1

    def bundle(self, tiling: Tiling, positions: int, groups: int) -> _Bundle:
        patches, length = self.patches, tiling.instruction.group
        y, x = (np.arange(patches.kernel[k]) * patches.dilation[k] for k in range(2))
        taps = np.add.outer(y * self.down, x * self.across).ravel()
        if self.depthwise:
            rows = np.broadcast_to(np.arange(len(taps)) * length, (positions, 1, len(taps)))
            return _Bundle(positions, groups, taps, rows)
        each = patches.channels // self.groups
        channels = np.arange(groups * each).reshape(groups, 1, each) * self.channel
        one = (channels + taps[:, None]).reshape(groups, -1)
        inputs = np.add.outer(np.arange(positions) * patches.stride[1] * self.across, one)
        if tiling.each_product is not None:  # Its products must stay in their order.
            return _Bundle(1, 1, one[0], np.arange(one.size).reshape(inputs.shape))
        starts = [0]
        for offset in np.unique(inputs).tolist():
            if offset >= starts[-1] + length:
                starts.append(offset)
        words = np.array(starts)
        word = np.searchsorted(words, inputs, "right") - 1
        return _Bundle(positions, groups, words, word * length + inputs - words[word])

    def bundles(self, tiling: Tiling) -> Iterator[_Bundle]:
        """Those that are exact and may pay."""
        instruction, width = tiling.instruction, self.size[1]
        widest, groups = panels(instruction, False)[0], self.groups
        yield self.bundle(tiling, 1, groups if self.depthwise else 1)
        if self.depthwise and self.patches.stride[1] > 1:
            return
        if not self.depthwise:
            if tiling.each_product is not None:
                return
            for count in range(2, min(groups, widest * groups // self.filters) + 1):
                if groups % count == 0:
                    yield self.bundle(tiling, 1, count)
        for count in range(2, min(width, _MOST_SIDE_BY_SIDE, widest // self.filters) + 1):
            bundle = self.bundle(tiling, count, groups)
            # A line's last bundle may overlap the one before, unless a later pass adds to both.
            depth = len(bundle.words) * instruction.group
            once = len(tiling.planes) == 1 and tiling.pass_turns(depth) == len(bundle.words)
            if once or width % count == 0:
                yield bundle

    def neurons(self, bundle: _Bundle) -> int:
        return bundle.positions * bundle.groups * self.filters // self.groups

    def cycles(self, tiling: Tiling, bundle: _Bundle) -> float:
        """An estimate for one map. A core loads two vectors or words in a cycle."""
        instruction, total = tiling.instruction, 0.0
        count = self.size[0] * -(-self.size[1] // bundle.positions)
        for width, left, right in spans(self.neurons(bundle), panels(instruction, False)):
            columns, rows = width // instruction.neurons, windows.height(instruction, width)
            loads = columns + 1 + rows * (columns if self.depthwise else 1)
            turn = max(rows * columns * instruction.cycles, loads / 2, 4)
            tile = len(bundle.words) * turn + rows * (columns + 3) + 10
            total += -(-(right - left) // width) * -(-count // rows) * tile
        return total * len(tiling.planes) * self.groups / bundle.groups

    def spread(self, bundle: _Bundle, weights: Codes, length: int) -> Codes:
        """A bundle's matrix, for words of `length` inputs, from the weights of its groups."""
        shape = len(bundle.words) * length, *bundle.rows.shape[:2]
        split = weights.reshape(len(weights), shape[2], -1)
        matrix = np.zeros((*shape, split.shape[2]), weights.dtype)
        for position, group in itertools.product(*map(range, shape[1:])):
            matrix[bundle.rows[position, group], position, group] = split[:, group]
        return matrix.reshape(len(matrix), -1)

    def corners(self, bundle: _Bundle, source: int, target: int) -> NDArray[np.int64]:
        """Where each bundle starts in the map and in the output, from their elements' sizes."""
        (height, width), (down, across) = self.size, self.patches.stride
        y = np.arange(height)[:, None]
        x = np.arange(0, width, bundle.positions).clip(max=width - bundle.positions)
        inputs = (y * down * self.down + x * across * self.across) * source
        outputs = (y * width + x) * self.filters * target
        return np.stack([inputs.ravel(), outputs.ravel()], axis=1)

    def tiled(self, tiling: Tiling, weights: list[Codes], start: Codes) -> Step:
        instruction = tiling.instruction
        bundle = min(self.bundles(tiling), key=lambda one: self.cycles(tiling, one))
        neurons, size = self.neurons(bundle), instruction.x.size
        filters, channels = neurons // bundle.positions, self.patches.channels
        blocks: list[NDArray[np.uint8]] = []
        passes, packed = [], 0
        for skip in range(0, self.filters, filters):
            own = (matrix[:, skip : skip + filters] for matrix in weights)
            pieces, cuts = cut(tiling, [self.spread(bundle, m, instruction.group) for m in own])
            x = skip * channels // self.filters * size
            passes += [
                (x, packed + w, turns, shift, at // instruction.word.size, skip, number == 0)
                for number, (at, w, turns, shift) in enumerate(cuts)
            ]
            blocks += pieces
            packed += sum(map(len, pieces))
        corners = self.corners(bundle, size, tiling.total.size)
        found = spans(neurons, panels(instruction, False))
        loop = Op(
            windows.loops,
            **tile_op(
                tiling, blocks, np.tile(start, bundle.positions), None, passes, neurons
            ).arguments,
            corners=Constant(np.concatenate([corners, [(0, -1)] * windows.TALLEST])),
            corner_count=Constant(len(corners)),
            words=Constant(bundle.words * size),
            widths=tuple(width for width, left, right in found if left < right),
            ragged=neurons % instruction.neurons > 0,
            depthwise=self.depthwise,
        )
        elements = self.size[0] * self.size[1] * self.filters
        return Step(loop, elements, tiling.total, self.cycles(tiling, bundle))
