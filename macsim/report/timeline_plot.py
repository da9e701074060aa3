"""A timeline of a run: where every layer's clocks go, and one layer's first folds up close."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from macsim.arch.systolic import GemmSchedule
from macsim.arch.usage import MemoryUse

CLOSE_UP_FOLDS = 8

WORK, STALL, INK = "#0072b2", "#d55e00", "#333333"
_LOAD, _DRAIN, _OVERHEAD = "#f0d020", "#009e73", "#c8c8c8"
_NAMES_APART = 1 / 55  # of the overview's width


@dataclass(frozen=True)
class LayerSpan:
    """A layer that starts on the clock `start`, and takes `cycles` with its `stall_cycles`.

    A fold starts every `period` clocks. It loads for `fill` clocks, streams for `steps` (by
    default, the whole period) and drains for `drain`. `stalls` holds the waits of the first folds;
    without it, the layer's stalls are spread evenly.
    """

    name: str
    start: int
    cycles: int
    stall_cycles: int
    folds: int
    period: int
    fill: int
    drain: int
    stalls: tuple[int, ...] = ()
    steps: int | None = None

    @classmethod
    def of(cls, schedule: GemmSchedule, start: int, use: MemoryUse | None = None) -> "LayerSpan":
        stalled = use.stall_cycles if use else 0
        folds = use.timeline(0, CLOSE_UP_FOLDS) if use else ()
        return cls(
            *(schedule.gemm.name, start, schedule.cycles + stalled, stalled),
            *(schedule.folds, schedule.period, schedule.fill, schedule.drain),
            stalls=tuple(fold.stall_cycles for fold in folds),
            steps=schedule.tiling.steps,
        )

    @property
    def streams(self) -> int:
        return self.period if self.steps is None else self.steps

    def stall(self, fold: int) -> int:
        if fold < len(self.stalls):
            return self.stalls[fold]
        rest, folds = self.stall_cycles - sum(self.stalls), self.folds - len(self.stalls)
        fold -= len(self.stalls)
        return rest * (fold + 1) // folds - rest * fold // folds


def short(name: str, most: int) -> str:
    """`name` on one line, without its middle if it is long."""
    name = " ".join(name.split())
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-((most - 1) // 2) :]}"


def timeline(layers: Sequence[LayerSpan], close_up: int | None = None) -> Figure:
    """`close_up` is the index of the layer whose folds are drawn. By default it is the longest."""
    figure = Figure((11, 7.2), dpi=130, layout="constrained")
    above, below = figure.subplots(2, 1, height_ratios=(1, 1.25))
    for axes in (above, below):
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5]))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.tick_params(labelsize=9)
        axes.spines[["top", "right"]].set_visible(False)
    if ran := [layer for layer in layers if layer.cycles]:
        _overview(above, ran)
        longest = max(ran, key=lambda layer: layer.cycles)
        _folds(below, longest if close_up is None else layers[close_up])
    return figure


def _legend(axes: Axes, colours: dict[str, str]) -> None:
    keys = [Patch(color=colour, label=label) for label, colour in colours.items()]
    axes.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)


def _overview(axes: Axes, layers: Sequence[LayerSpan]) -> None:
    """A column for each layer, as wide as its clocks, so that an area is a count of clocks."""
    starts, cycles, stalls, streams = np.array(
        [(one.start, one.cycles, one.stall_cycles, one.folds * one.streams) for one in layers],
        np.float64,
    ).T
    streams = np.minimum(streams, cycles - stalls)
    parts = {
        "streaming": (streams, WORK),
        "fill, drain, gaps": (cycles - streams - stalls, _OVERHEAD),
        "stalled": (stalls, STALL),
    }
    first, last = starts.min(), (starts + cycles).max()
    edges = np.column_stack([starts, starts + cycles]).ravel()
    heights = [np.repeat(100 * clocks / cycles, 2) for clocks, _ in parts.values()]
    axes.stackplot(edges, heights, colors=[colour for _, colour in parts.values()], linewidth=0)
    wide = cycles > (last - first) / 300
    axes.vlines([*starts[wide], *(starts + cycles)[wide]], 0, 100, "white", linewidth=0.6)
    axes.set(xlim=(first, last), ylim=(0, 100), xlabel="Clock", ylabel="Share of the layer, %")
    total = cycles.sum()
    _legend(axes, {f"{name}, {n.sum() / total:.1%}": colour for name, (n, colour) in parts.items()})

    middles, named = starts + cycles / 2, list[int]()
    for index in np.argsort(-cycles, kind="stable").tolist():
        if (np.abs(middles[named] - middles[index]) >= _NAMES_APART * (last - first)).all():
            named.append(index)
    top = axes.secondary_xaxis("top")
    top.spines["top"].set_visible(False)
    level = cycles.min() > (last - first) / 7
    names = [short(layers[index].name, 18) for index in named]
    top.set_xticks(middles[named], names, size=8, rotation=0 if level else 90, parse_math=False)
    count = f"{len(layers):,} layer{'s' * (len(layers) != 1)}"
    axes.set_title(f"{count}, {last - first:,.0f} clocks", loc="left", fontweight="bold", size=11)


def _pieces(begin: int, end: int, period: int, waited: list[int]) -> Iterator[tuple[int, int]]:
    """Stall-free clocks as starts and lengths in real time. A stall freezes the whole array."""
    for fold, delay in enumerate(waited):
        low = max(begin, fold * period)
        high = end if fold == len(waited) - 1 else min(end, (fold + 1) * period)
        if low < high:
            yield low + delay, high - low


def _folds(axes: Axes, layer: LayerSpan) -> None:
    count = min(layer.folds, CLOSE_UP_FOLDS)
    stalls = [layer.stall(fold) for fold in range(count)]
    waited = list(itertools.accumulate(stalls))
    phases = {"load": (layer.fill, _LOAD), "stream": (layer.streams, WORK)}
    phases["drain"] = layer.drain, _DRAIN
    for fold, stall in enumerate(stalls):
        clock, band = fold * layer.period, (fold - 0.35, 0.7)
        # The outline keeps a short phase in sight beside a long one.
        if stall:
            bar = clock + waited[fold] - stall, stall
            axes.broken_barh([bar], band, color=STALL, linewidth=0.6)
            axes.axvspan(bar[0], sum(bar), color=STALL, alpha=0.1, linewidth=0)
        for length, colour in phases.values():
            bars = list(_pieces(clock, clock + length, layer.period, waited))
            order = 1 if colour == WORK else 2
            axes.broken_barh(bars, band, color=colour, linewidth=0.6, zorder=order)
            clock += length
    labels = {f"{name}, {length:,}": colour for name, (length, colour) in phases.items() if length}
    _legend(axes, labels | ({"stall": STALL} if any(stalls) else {}))
    axes.set(ylabel="Fold", yticks=range(count), ylim=(max(count, 3) - 0.4, -0.6))
    axes.set_xlabel("Clocks into the layer")
    axes.margins(x=0.01)
    axes.grid(axis="x", color="#e8e8e8")
    axes.set_axisbelow(True)
    folds = f"{layer.folds:,} fold{'s' * (layer.folds != 1)}"
    which = folds if count == layer.folds else f"the first {count} of {folds}"
    title = f"{short(layer.name, 50)}: {which}"
    axes.set_title(title, loc="left", fontweight="bold", size=11, parse_math=False)
