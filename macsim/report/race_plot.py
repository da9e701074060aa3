"""A benchmark's results as a picture: a panel for each race, on one logarithmic scale."""

import math
import os
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from macsim.report import races
from macsim.timing.results import Entry, Race, Results
from macsim.writers.figures import write_figure

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = {
    "macsim's choice": "#0072b2",
    "other strategies": "#56b4e9",
    "peers": "#e69f00",
    "plain loops": "#8c8c8c",
    "your kernels": "#009e73",
}
_GROUPS = {
    "macsim": "other strategies",
    "peer": "peers",
    "loop": "plain loops",
    "own": "your kernels",
}
_WRONG, _INK = "#d55e00", "#333333"
_PEAK: dict[str, Any] = {"color": _INK, "linestyle": "--", "linewidth": 0.9}


def save_plot(results: Results, path: str | os.PathLike[str]) -> None:
    """Write a .png, .svg or .pdf."""
    write_figure(path, plot(results))


def plot(results: Results) -> Figure:
    panels = results.races
    columns = math.ceil(math.sqrt(len(panels) / 2))
    heights = [
        max(len(_shown(race)) for race in panels[start : start + columns]) + 1
        for start in range(0, len(panels), columns)
    ]
    inches = 0.9 + 0.24 * sum(heights) + 1.0 * len(heights)
    figure = Figure((7.2 * columns, inches), dpi=130)
    figure.set_layout_engine("constrained", w_pad=0.2, h_pad=0.1)
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)

    rates = [rate for race in panels for entry in race.entries for rate in entry.rates]
    rates += [race.peak for race in panels]
    low, high = min(rates) / 2, max(rates) * 1.5
    for number, race in enumerate(panels):
        axes = figure.add_subplot(grid[divmod(number, columns)])
        axes.set(xscale="log", xlim=(min(low, high / 100), high))
        axes.set_ylim(heights[number // columns] - 1.3, -0.7)
        _panel(axes, race)

    used = {_group(race, entry) for race in panels for entry in _shown(race)}
    keys = [
        Line2D([], [], color=colour, marker="o", linestyle="", label=name)
        for name, colour in _COLOURS.items()
        if name in used
    ]
    keys.append(Line2D([], [], label="measured peak", **_PEAK))
    figure.legend(handles=keys, loc="outside lower center", ncols=3 * columns, frameon=False)
    figure.suptitle(f"Bit-exact MAC kernels on {races.machine(results)}", fontweight="bold")
    return figure


def _shown(race: Race) -> list[Entry]:
    return [entry for entry in race.entries if entry.status != "skipped"]


def _group(race: Race, entry: Entry) -> str:
    return "macsim's choice" if entry.name == race.chosen else _GROUPS[entry.kind]


def _columns(axes: Axes, y: int, cells: tuple[str, str], **style: Any) -> None:
    """Figures to the right of a panel. Offsets in points stay put as the layout resizes it."""
    style |= {"ha": "right", "va": "center", "size": 9, "textcoords": "offset points"}
    for points, cell in zip((48, 92), cells, strict=True):
        axes.annotate(
            cell, (1, y), (points, 0), ("axes fraction", "data"), annotation_clip=False, **style
        )


def _panel(axes: Axes, race: Race) -> None:
    """Dots, since a bar's length means nothing on a logarithmic scale. Ticks mark the rounds."""
    entries, beside = _shown(race), axes.get_yaxis_transform()
    for y, entry in enumerate(entries):
        weight = "bold" if entry.name == race.chosen else "normal"
        words = {"transform": beside, "va": "center", "size": 9, "weight": weight}
        # A user's name for a kernel is text, and never a formula.
        axes.text(-0.015, y, entry.label[:32], words, ha="right", parse_math=False)
        if not entry.rates:
            axes.text(0.015, y, f"{entry.status}, so not timed", words, color=_WRONG)
            continue
        colour = _COLOURS[_group(race, entry)]
        axes.hlines(y, axes.get_xlim()[0], entry.gmacs, colour, alpha=0.35, linewidth=1.5)
        axes.plot(entry.rates, [y] * len(entry.rates), "|", color=colour, markersize=6)
        axes.plot(entry.gmacs, y, "o", color=colour, markersize=7)
        _columns(axes, y, (races.figure(entry.gmacs), races.share(race, entry)), weight=weight)
    _columns(axes, -1, ("GMAC/s", "of peak"), color="#666666")
    axes.axvline(race.peak, **_PEAK)
    axes.set_title(f"{races.work(race)}\n{races.size(race)}", loc="left", size=10)
    axes.set_xlabel("GMAC/s", size=9, labelpad=1)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{rate:g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks([])
    axes.tick_params(labelsize=9)
    axes.grid(axis="x", color="#e8e8e8")
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
