"""A map of how much each cell of an array works, and the names of a run's other pictures."""

import textwrap

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from macsim.report.roofline_plot import roofline
from macsim.report.timeline_plot import LayerSpan, timeline

__all__ = ["LayerSpan", "roofline", "timeline", "utilization_map"]

_MOST_LABELLED, _MOST_RULED = 16, 64  # cells along a side
_IDLE = "#d9d9d9"


def utilization_map(share: ArrayLike, title: str) -> Figure:
    """`share[row][column]` is the share of the clocks on which that cell works."""
    cells = np.atleast_2d(np.asarray(share, np.float64))
    rows, columns = cells.shape
    # Cells are square, unless that would make the map a sliver.
    pitch = min(0.8, 6.4 / max(rows, columns))
    width, height = max(columns * pitch, 1.6), max(rows * pitch, 1.6)
    figure = Figure((max(width + 2, 6), height + 1.4), dpi=130, layout="compressed")
    axes = figure.subplots()
    image = axes.imshow(
        np.ma.masked_equal(cells, 0),
        cmap="viridis",
        vmin=0,
        vmax=1,
        interpolation="nearest",
        aspect=(height / rows) / (width / columns),
    )
    axes.set(xlabel="Column", ylabel="Row", facecolor=_IDLE)
    for axis, count in ((axes.xaxis, columns), (axes.yaxis, rows)):
        axis.set_major_locator(MaxNLocator(16, integer=True, steps=[1, 2, 5], min_n_ticks=1))
        if count <= _MOST_RULED:
            axis.set_ticks(np.arange(1, count) - 0.5, minor=True)
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
    axes.grid(which="minor", color="white", linewidth=0.5)
    axes.tick_params(which="both", length=0, labelsize=9)
    axes.spines[:].set_visible(False)
    if max(rows, columns) <= _MOST_LABELLED:
        for (row, column), value in np.ndenumerate(cells):
            colour = "white" if 0 < value < 0.6 else "black"
            axes.text(column, row, _percent(value), ha="center", va="center", size=8, color=colour)
    scale = figure.colorbar(image, format=PercentFormatter(1), aspect=5 * height)
    scale.set_label("Clocks at work")
    idle = int((cells == 0).sum())
    summary = (
        f"mean {_percent(cells.mean())}%, from {_percent(cells.min())}% to {_percent(cells.max())}%"
        + f"; {idle:,} of {cells.size:,} cells never work (grey)" * bool(idle)
    )
    figure.suptitle(textwrap.fill(title, 52, max_lines=2), fontweight="bold", parse_math=False)
    figure.supxlabel(summary.capitalize(), size=9)
    return figure


def _percent(share: float) -> str:
    if 0 < share < 0.001:
        return "<0.1"
    return f"{100 * share:.0f}" if share >= 0.1 else f"{100 * share:.2g}"
