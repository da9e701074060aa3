"""A roofline: each layer's rate against its reuse, under the limits of the cells and of DRAM."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import NDArray

from macsim.report.timeline_plot import INK, STALL, WORK, short

_MOST_NAMED = 12
_APART = 0.045  # of the axes: two numbers any nearer would overlap


def roofline(
    names: Sequence[str],
    macs: Sequence[int],
    dram_bytes: Sequence[int],
    cycles: Sequence[int],
    multipliers: int,
    bandwidth: float | None,
) -> Figure:
    """A dot for each layer, larger for more clocks. `bandwidth` is in bytes a clock."""
    work, moved, clocks = (np.array(counts, np.float64) for counts in (macs, dram_bytes, cycles))
    shown = np.flatnonzero((work > 0) & (clocks > 0))
    work, moved, clocks = work[shown], moved[shown], clocks[shown]
    rate, share = work / clocks, clocks / max(clocks.sum(), 1)
    ridge = [multipliers / bandwidth] if bandwidth else []
    known = [*(work[moved > 0] / moved[moved > 0]), *ridge] or [1.0]
    left, right = min(known) / 4, max(known) * 4
    # A layer that moves nothing has no place on the scale, so it points off the right end.
    reuse = np.where(moved > 0, work / np.maximum(moved, 1), right / 1.2)

    figure = Figure((10.5, 5.2), dpi=130, layout="constrained")
    axes, key = figure.subplots(1, 2, width_ratios=(2, 1))
    axes.set(xscale="log", yscale="log", xlim=(left, right))
    axes.set_ylim(min(rate.min(initial=multipliers) / 2.5, multipliers / 10), multipliers * 2)
    _roof(axes, multipliers, bandwidth)
    starved = reuse < (ridge[0] if ridge else 0)
    for chosen, colour, marker, label in (
        (~starved & (moved > 0), WORK, "o", "compute-bound"),
        (starved, STALL, "o", "memory-bound"),
        (moved == 0, WORK, ">", "no DRAM traffic"),
    ):
        if chosen.any():
            sizes = 25 + 125 * np.sqrt(share[chosen] / share.max())
            dots = reuse[chosen], rate[chosen], sizes, colour
            axes.scatter(*dots, marker=marker, alpha=0.7, edgecolors="white", zorder=3)
            axes.plot([], [], marker, color=colour, label=label)
    if len(shown):
        figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    key.set_axis_off()
    _name(axes, key, [names[i] for i in shown.tolist()], np.column_stack([reuse, rate]), share)

    axes.set(xlabel="MACs a byte of DRAM traffic", ylabel="MACs a clock")
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(color="#e8e8e8")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _roof(axes: Axes, multipliers: int, bandwidth: float | None) -> None:
    left, right = axes.get_xlim()
    ridge = multipliers / bandwidth if bandwidth else left
    start = left * bandwidth if bandwidth else multipliers
    axes.plot([left, ridge, right], [start, multipliers, multipliers], color=INK, linewidth=1.5)
    dram = f"{bandwidth:,g} B a clock from DRAM" if bandwidth else "no limit on DRAM"
    count = f"{multipliers:,} multiplier{'s' * (multipliers != 1)}"
    axes.set_title(f"Roofline: {count}, {dram}", fontweight="bold", size=11)


def _name(
    axes: Axes, key: Axes, names: list[str], points: NDArray[np.float64], share: NDArray[np.float64]
) -> None:
    """Number the longest layers, and list them. Those too near to tell apart share a number."""
    ends = np.log([axes.get_xlim(), axes.get_ylim()])
    places = np.log(points) / (ends[:, 1] - ends[:, 0])
    left, groups = np.ones(len(names), bool), list[tuple[float, int, int]]()
    while left.any() and len(groups) < _MOST_NAMED:
        longest = int(np.argmax(share * left))
        near = left & (np.hypot(*(places - places[longest]).T) < _APART)
        groups.append((share[near].sum(), longest, int(near.sum()) - 1))
        left &= ~near
    lines = []
    for number, (total, layer, others) in enumerate(sorted(groups, key=lambda g: -g[0]), start=1):
        x, y = points[layer]
        axes.annotate(
            str(number), (x, y), (0, -15), textcoords="offset points", ha="center", size=8
        )
        more = f" and {others} more" * bool(others)
        lines.append((str(number), short(names[layer], 30 - len(more)) + more, total))
    if left.any():
        lines.append(("", f"{left.sum()} more", share[left].sum()))
    cells = [("", "Layer", "Clocks"), *((a, b, f"{total:.1%}") for a, b, total in lines)]
    for row, line in enumerate(cells):
        style = {"size": 9, "weight": "normal" if row else "bold", "va": "top"}
        for x, align, text in zip((0.05, 0.09, 1), ("right", "left", "right"), line, strict=True):
            key.text(x, 1 - 0.065 * row, text, style, ha=align, parse_math=False)
