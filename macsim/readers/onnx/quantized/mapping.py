"""The stages that only maps need: pools on codes, and a first layer that takes the input's map."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from macsim.fixed import Encoding
from macsim.network import Conv, MacStage, Pool, Requantize, Stage, Thresholds
from macsim.network.integer import passing
from macsim.readers.onnx.chain import Chain


def has_windows(chain: Chain) -> bool:
    return bool(chain.pools) or any(isinstance(layer, Conv) for layer in chain.layers)


def pools(chain: Chain, given: Encoding) -> tuple[Pool, ...]:
    """The pools on the chain's codes. A sum is encoded as the average of a whole window."""
    stages = []
    for kind, windows in chain.pools:
        row, count = given.repeated(windows.elements), windows.taps if kind == "sum" else 1
        scale, zero = (windows.map_of(one[None])[0, 0] for one in (row.scale, row.zero_point))
        given = Encoding(Pool.format_for(kind, windows, given.format), scale / count, zero * count)
        stages.append(Pool(kind, windows, given))
    return tuple(stages)


def begun(stages: Sequence[Stage], input: Encoding) -> list[Stage]:
    """The same, with a 1x1 convolution in front of any stages before the first window.

    Engines would otherwise give those stages a square matrix as wide as the whole input.
    """
    early: list[Requantize | Thresholds] = []
    for stage in stages:
        if not isinstance(stage, Requantize | Thresholds):
            break
        early.append(stage)
    first, *others = stages[len(early) :] or (None,)
    if not early or not isinstance(first, MacStage | Pool) or first.patches is None:
        return list(stages)
    places = first.patches.map_of(np.arange(first.inputs)[None])[0]
    last = replace(first, patches=replace(first.patches, channels_first=False))
    moved = [_at(stage, places) for stage in early]
    entry = passing(input.format, first.patches, "input")
    return [entry, *moved, last, *filter(None, others)]


def _at(stage: Requantize | Thresholds, places: NDArray[np.int64]) -> Stage:
    """The stage for the elements at `places[pixel][channel]`, by channel if pixels are alike."""
    columns = [stage.output.scale, stage.output.zero_point]
    if isinstance(stage, Thresholds):
        columns += [stage.thresholds]
    else:
        columns += [stage.multiplier, stage.shift, stage.negative_multiplier, stage.low, stage.high]
    alike = all((column[places] == column[places[0]]).all() for column in columns)
    scale, zero, *own = (column[places[0] if alike else places.ravel()] for column in columns)
    output = Encoding(stage.output.format, scale, zero)
    if isinstance(stage, Thresholds):
        return Thresholds(own[0], output)
    return Requantize(own[0], own[1], output, stage.rounding, *own[2:])
