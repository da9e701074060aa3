"""An activation's curve against its fixed-point form."""

from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from macsim.flow.activation import Curve
from macsim.network import Function
from macsim.network.activations import Activation

_REACH = 8  # Every activation has settled by here.
_POINTS = 4096
_TRUE, _FIXED = "#E69F00", "#0072B2"


def _visible(curve: Curve) -> np.ndarray[tuple[int], np.dtype[np.intp]]:
    near = np.flatnonzero(np.abs(curve.z) <= _REACH)
    near = near if len(near) > 4 else np.arange(len(curve.z))
    return near[:: -(-len(near) // _POINTS)]


def _draw(axes: Axes, curve: Curve) -> None:
    some, output = _visible(curve), curve.network.output.format
    axes.plot(curve.z[some], curve.true[some], color=_TRUE, linewidth=3, label="real")
    label = f"fixed point, {output.bits} bit{'s' * (output.bits > 1)}"
    axes.plot(
        curve.z[some],
        curve.fixed[some],
        color=_FIXED,
        linewidth=1,
        drawstyle="steps-mid",
        label=label,
    )
    bound = curve.network.approximations[0].worst_error
    axes.set(title=f"{curve.function}: within {bound:.2g} LSB", xlabel="z", ylabel="output")
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)


def draw_activation(axes: Axes, name: str, bits: int = 8) -> None:
    _draw(axes, Curve.of(Function(cast(Activation, name)), bits))


def plot(curve: Curve) -> Figure:
    """The curve, and below it the error."""
    figure = Figure((7, 6), dpi=130, layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    _draw(top, curve)
    some = _visible(curve)
    bottom.plot(curve.z[some], curve.errors[some], color=_FIXED, linewidth=0.6)
    top.set(xlabel="")
    bottom.set(xlabel="z", ylabel="error, LSB")
    bottom.spines[["top", "right"]].set_visible(False)
    return figure
