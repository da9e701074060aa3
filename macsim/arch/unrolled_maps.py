"""Convolutions and pools as logic: one copy for each position that the output depends on."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from macsim.arch.circuit import Circuit, lower_sums
from macsim.arch.circuit.copies import Copies, alike
from macsim.arch.circuit.maximum import maximum
from macsim.arch.devices import Family
from macsim.network import IntegerNetwork, MacStage, Patches, Pool, Stage
from macsim.network.stages import ChannelStage

Build = Callable[[Circuit, list[int]], list[int]]
Mask = NDArray[np.bool_]


def patches_of(stage: Stage) -> Patches | None:
    return stage.patches if isinstance(stage, MacStage | Pool) else None


def needed(network: IntegerNetwork) -> list[Mask]:
    """For each stage, the elements of its output that are built. No pixel is split."""
    masks = [np.ones(network.outputs, bool)]
    for stage in reversed(network.stages[1:]):
        if patches := patches_of(stage):
            read = patches.pixels[_rows(masks[-1], patches.positions)]
            mask = np.zeros((1, patches.elements), bool)
            patches.map_of(mask)[0, read[read >= 0]] = True
            masks.append(mask[0])
        else:
            masks.append(
                masks[-1] if isinstance(stage, ChannelStage) else np.ones(stage.inputs, bool)
            )
    return masks[::-1]


def repeats(network: IntegerNetwork) -> list[float]:
    """For each stage, how many times over its logic is built.

    A window counts as the share of it that lies inside the map. A pool counts the pairs of pixels
    that it joins.
    """
    counts: list[float] = []
    for stage, mask in zip(network.stages, needed(network), strict=True):
        if patches := patches_of(stage):
            inside = patches.pixels[_rows(mask, patches.positions)] >= 0
            taps = int(np.count_nonzero(inside))
            counts.append(taps - len(inside) if isinstance(stage, Pool) else taps / patches.taps)
        elif isinstance(stage, ChannelStage):
            counts.append(int(np.count_nonzero(mask)) / stage.inputs)
        else:
            counts.append(1)
    return counts


def _rows(mask: Mask, positions: int) -> Mask:
    return np.asarray(mask.reshape(positions, -1).any(axis=1))


def _pixels(circuit: Circuit, image: NDArray[np.int64]) -> list[list[int]]:
    """`image[pixel][channel]`, with the nodes of each channel alike."""
    columns = (alike(circuit, column) for column in image.T.tolist())
    return [list(pixel) for pixel in zip(*columns, strict=True)]


def _windows(patches: Patches, mask: Mask) -> Iterator[list[int] | None]:
    for used, taps in zip(_rows(mask, patches.positions), patches.pixels, strict=True):
        yield taps.tolist() if used else None


def convolve(
    circuit: Circuit, codes: Sequence[int], stage: MacStage, mask: Mask, build: Build
) -> list[int]:
    """What `build` makes of each window, `[tap][channel]`. What is not needed becomes 0."""
    assert stage.patches is not None
    assert stage.fill is not None
    pixels = _pixels(circuit, stage.patches.map_of(np.array([codes]))[0])
    pixels.append([circuit.constant(code) for code in stage.fill.tolist()])
    copies, unused = Copies(circuit, build), [circuit.constant(0)] * stage.output.channels
    return [
        code
        for taps in _windows(stage.patches, mask)
        for code in (copies.on([a for tap in taps for a in pixels[tap]]) if taps else unused)
    ]


def each_pixel(
    circuit: Circuit, codes: Sequence[int], channels: int, mask: Mask, build: Build
) -> list[int]:
    """What `build` makes of each pixel's channels. What is not needed becomes 0."""
    pixels = _pixels(circuit, np.reshape(codes, (-1, channels)))
    copies, unused = Copies(circuit, build), [circuit.constant(0)] * channels
    pairs = zip(pixels, _rows(mask, len(pixels)), strict=True)
    return [code for pixel, used in pairs for code in (copies.on(pixel) if used else unused)]


def pool(
    circuit: Circuit, codes: Sequence[int], stage: Pool, mask: Mask, family: Family, pipelined: bool
) -> list[int]:
    def add_up(circuit: Circuit, terms: list[int]) -> list[int]:
        return lower_sums(circuit, terms, [[1] * len(terms)], [0], family, pipelined=pipelined)

    image = stage.patches.map_of(np.array([codes]))[0]
    pixels = _pixels(circuit, image) if stage.reduce == "sum" else image.tolist()
    sums, pooled = Copies(circuit, add_up), []
    for taps in _windows(stage.patches, mask):
        if taps is None:
            pooled += [circuit.constant(0)] * stage.patches.channels
            continue
        for terms in zip(*(pixels[tap] for tap in taps if tap >= 0), strict=True):
            pooled += sums.on(terms) if stage.reduce == "sum" else [maximum(circuit, terms, family)]
    return pooled
