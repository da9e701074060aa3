"""The windows of a path's convolutions and pools, and the order in which its rows are held.

A TRANSPOSE moves nothing: the steps after it are told where their elements are. A PAD joins the
convolution that follows it, and is otherwise a convolution of one pixel itself.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.network import Patches
from macsim.network.patches import MAX_ELEMENTS
from macsim.readers.tflite.graph import damaged
from macsim.readers.tflite.path import CONVOLUTIONS, REDUCTIONS, WINDOWED, Order, Step

#: What may come before the convolution that takes an input channels first.
_AFFINE = ("QUANTIZE", "ADD", "SUB", "MUL", "DIV")
_LAYOUT = "transpose only the model's input or output, or a map on its way to a dense layer"


def laid_out(steps: list[Step]) -> tuple[list[Step], int]:
    """The steps with their windows and orders, and the output's channels if they come first."""
    placed: list[Step] = []
    order: Order = None
    held: tuple[int, int, int] | None = None  # The height, width and channels of the last map.
    for step in steps:
        with step.operator.blamed():
            if step.name == "TRANSPOSE":
                order, transposed = _transposed(step, order), step
            elif step.name in WINDOWED:
                first = all(one.name in _AFFINE and one.fused == "NONE" for one in placed)
                step, held = _windowed(step, order, held, first)
                if step.name in CONVOLUTIONS and placed and placed[-1].name == "PAD":
                    step = _after_padding(step, placed.pop())
                order = None
                placed.append(step)
            else:
                placed.append(replace(step, order=order))
                if step.name == "FULLY_CONNECTED":
                    order, held = None, None
    if order is None:
        return placed, 0
    with transposed.operator.blamed():
        if not held or not np.array_equal(order, _turned(len(order), held[2])):
            raise MacsimError(f"the output is in neither order of a map; {_LAYOUT}")
    return placed, held[2]


def input_map(steps: list[Step]) -> Patches | None:
    """The pixels of the input, if it reaches a window before any dense layer."""
    own = next(step for step in steps if step.patches or step.name == "FULLY_CONNECTED").patches
    return own and Patches(own.size, own.channels, channels_first=own.channels_first)


def _turned(elements: int, columns: int) -> NDArray[np.intp]:
    """The places in a matrix of so many columns, read a column at a time."""
    return np.arange(elements).reshape(-1, columns).T.ravel()


def _row_shape(step: Step) -> tuple[int, ...]:
    shape = step.x.shape[1:]
    if (
        not shape
        or not 0 < step.width <= MAX_ELEMENTS
        or np.prod(shape, dtype=object) != step.width
    ):
        raise MacsimError(
            f"its input of shape {step.x.shape} does not have one row of at most "
            f"{MAX_ELEMENTS:,} values for each of the batch; keep the batch as the first axis"
        )
    return shape


def _transposed(step: Step, order: Order) -> Order:
    shape, axes = _row_shape(step), (step.setting(1).ravel() % len(step.x.shape)).tolist()
    if sorted(axes) != list(range(len(step.x.shape))) or step.x.size != step.y.size:
        raise damaged(f"it orders the axes of {step.x.shape} as {axes}, to give {step.y.shape}")
    if axes[0] and step.x.shape[0] > 1:
        raise MacsimError("it moves the batch's axis; keep that first")
    plain = np.arange(step.width)
    moved = (plain if order is None else order).reshape(1, *shape).transpose(axes).ravel()
    return None if np.array_equal(moved, plain) else moved


def _windowed(
    step: Step, order: Order, held: tuple[int, int, int] | None, first: bool
) -> tuple[Step, tuple[int, int, int]]:
    """The step with its windows, and the map that it gives."""
    shape = _row_shape(step)
    if len(shape) not in ((2, 3) if step.name in (*REDUCTIONS, "PAD") else (3,)):
        raise MacsimError(f"its input {step.x.shape} is no map; use one or two dimensions")
    height, width, channels = (1, *shape)[-3:]
    patches = Patches((height, width), channels, **_window(step, shape))
    if order is not None:
        if not first or not np.array_equal(order, _turned(step.width, height * width)):
            raise MacsimError(f"a TRANSPOSE has changed the order of its map; {_LAYOUT}")
        patches = replace(patches, channels_first=True)
    filters = channels
    if step.name in CONVOLUTIONS:
        weights, bias, _ = step.convolution(channels)
        filters = step.filters(weights.stored()).shape[3]
        if bias and bias.size != filters:
            raise damaged(f"its bias does not fit {filters} filters")
    if step.y.size * step.width != step.x.size * patches.positions * filters:
        raise damaged(f"its output is {step.y.shape}, not {(*patches.output, filters)} for a row")
    # A map of one dimension may lie along either axis, and converters change between them.
    turned = held not in (None, (height, width, channels))
    if turned:
        if held != (width, height, channels) or min(height, width) > 1:
            raise MacsimError(
                f"a map of {held} is reshaped to {shape} before it; reshape only to flatten"
            )
        patches = _on_its_side(patches)
    return replace(step, patches=patches, turned=turned), (*patches.output, filters)


def _window(step: Step, shape: tuple[int, ...]) -> dict[str, Any]:
    """The arguments of `Patches` after the map's own."""
    if step.name == "PAD":
        pads = step.setting(1)
        if pads.shape != (len(shape) + 1, 2) or pads[[0, -1]].any():
            raise MacsimError("it pads the batch or the channels; pad only the height and width")
        return {"padding": pads[[-3, -2]].T.ravel().tolist()}
    if step.name in REDUCTIONS:
        axes = set((step.setting(1).ravel() % len(step.x.shape)).tolist())
        sides = step.x.shape
        if any(sides[axis] > 1 for axis in axes & {0, len(shape)}):
            raise MacsimError(
                "it reduces the batch or the channels; pool only the height and width"
            )
        kernel = [sides[axis] if axis in axes else 1 for axis in range(1, len(shape))]
        return {"kernel": (1, *kernel)[-2:]}
    options = step.operator.options

    def pair(down: str, across: str, default: int = 0) -> tuple[int, int]:
        return int(options.get(down, default)), int(options.get(across, default))

    if options.get("Padding") not in (0, 1):
        raise damaged("its padding is neither SAME nor VALID")
    filtered = step.name in CONVOLUTIONS
    return {
        "kernel": step.convolution(shape[2])[0].shape[1:3]
        if filtered
        else pair("FilterHeight", "FilterWidth"),
        "stride": pair("StrideH", "StrideW"),
        "dilation": pair("DilationHFactor", "DilationWFactor", 1),
        "padding": step.padding if options["Padding"] else "same",
    }


def _on_its_side(patches: Patches) -> Patches:
    top, left, bottom, right = patches.padding
    pairs = {
        name: getattr(patches, name)[::-1] for name in ("size", "kernel", "stride", "dilation")
    }
    return replace(patches, padding=(left, top, right, bottom), **pairs)


def _after_padding(step: Step, pad: Step) -> Step:
    assert step.patches is not None
    assert pad.patches is not None
    padding = np.add(step.patches.padding, pad.patches.padding).tolist()
    size, first = pad.patches.size, pad.patches.channels_first
    patches = replace(step.patches, size=size, padding=padding, channels_first=first)
    return replace(
        step, patches=patches, x=pad.x, width=pad.width, operands=(pad.x, *step.operands[1:])
    )
