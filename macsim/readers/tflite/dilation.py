"""Dilated convolutions, from the three operators that converters write for them.

SPACE_TO_BATCH_ND pads a map and deals its pixels out to several smaller ones, a plain convolution
runs on each, and BATCH_TO_SPACE_ND gathers the results and crops them.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.readers.tflite.graph import damaged
from macsim.readers.tflite.path import CONVOLUTIONS, Step

_REMEDY = "convert the model with a fixed batch size of 1"


def with_dilations(steps: list[Step]) -> list[Step]:
    found: list[Step] = []
    for step in steps:
        found.append(step)
        if step.name == "BATCH_TO_SPACE_ND" and len(found) > 2:
            split, conv, _ = found[-3:]
            if split.name == "SPACE_TO_BATCH_ND" and conv.name in CONVOLUTIONS:
                with split.operator.blamed():
                    found[-3:] = [_joined(split, conv, step)]
    return found


def _blocks(step: Step) -> tuple[NDArray[Any], NDArray[Any]]:
    """The block's sides, and the padding or cropping at both ends of each."""
    block, ends = step.setting(1), step.setting(2)
    rank = len(step.x.shape) - 2
    if rank not in (1, 2) or (block.shape, ends.shape) != ((rank,), (rank, 2)) or block.min() < 1:
        raise damaged(f"its blocks do not fit the shape {step.x.shape}")
    return block, ends


def _joined(split: Step, conv: Step, gather: Step) -> Step:
    (block, pads), (again, crops) = _blocks(split), _blocks(gather)
    options, shape = conv.operator.options, split.x.shape
    plain = ("Padding", "StrideH", "StrideW", "DilationHFactor", "DilationWFactor")
    # A line may have been given its second axis on either side.
    axes = [0, 1] if len(block) == 2 else [int(conv.x.shape[1:2] == (1,))]
    expanded = [1, 1]
    for place, axis in enumerate(axes):
        expanded[axis] = split.y.shape[1:][place] if len(split.y.shape) == len(shape) else 0
    if (
        not np.array_equal(block, again)
        or any(options.get(name) != 1 for name in plain)
        or (pads < crops).any()
        or conv.x.shape[1:] != (*expanded, shape[-1])
    ):
        raise MacsimError(f"it and the operators after it are no dilated convolution; {_REMEDY}")
    size, dilation, padding = np.ones(2, int), np.ones(2, int), np.zeros((2, 2), int)
    size[axes], dilation[axes], padding[axes] = shape[1:-1], block, pads - crops
    x = replace(conv.x, shape=(shape[0], *size.tolist(), shape[-1]))
    dilated = {**options, "DilationHFactor": dilation[0], "DilationWFactor": dilation[1]}
    return replace(
        conv,
        operator=replace(conv.operator, options=dilated),
        operands=(x, *conv.operands[1:]) if conv.operands[0] is conv.x else conv.operands,
        x=x,
        y=replace(conv.y, shape=gather.y.shape),
        width=split.width,
        padding=tuple(padding.T.ravel().tolist()),
    )
