"""A training run as a picture: the decision boundary, errors by epoch, and the activation."""

import os

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from macsim.flow.train import Training
from macsim.network.interface import class_indices
from macsim.report.activation_plot import draw_activation
from macsim.report.train import title
from macsim.writers.figures import write_figure

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ("#e69f00", "#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
_MARKERS, _INK = "os^DvP*", "#333333"
_GRID, _MOST_POINTS, _MOST_NAMED = 400, 2000, 10


def save_plot(training: Training, path: str | os.PathLike[str]) -> None:
    """Write a .png, .svg or .pdf."""
    with rc_context({"text.parse_math": False}):  # Users' names may hold dollar signs.
        write_figure(path, plot(training))


def plot(training: Training) -> Figure:
    report, flat = training.report, training.model.inputs == 2
    figure = Figure((4.4 * (2 + flat), 4.5), dpi=130)
    figure.set_layout_engine("constrained", w_pad=0.15, h_pad=0.1)
    *first, errors, activation = figure.subplots(1, 2 + flat)
    figure.suptitle(_printable(title(report)), fontweight="bold")
    if flat:
        _draw_boundary(first[0], training)
    _draw_errors(errors, report["errors_per_epoch"], report["training_rows"])
    if len(report["classes"]) > 2 and not report["hidden"]:
        errors.set_ylabel(f"Rows wrong in some neuron, of {report['training_rows']:,}")
    step = "strict_step" if report.get("strict") else "step"
    own = training.model.layers[0].activation
    draw_activation(activation, step if own == "none" else own)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _printable(text: object) -> str:
    return "".join(c if c.isprintable() else " " for c in str(text))[:80]


def _draw_boundary(axes: Axes, training: Training) -> None:
    examples, model = training.examples, training.model
    count = len(examples.classes)
    wheel = [to_hex(colormaps["turbo"](k / count)) for k in range(count)]
    colours = list(_COLOURS[:count]) if count <= len(_COLOURS) else wheel
    low, high = examples.x.min(axis=0).astype(float), examples.x.max(axis=0).astype(float)
    room = np.where(high > low, (high - low) * (0.3 if examples.bits else 0.08), 1.0)
    across, up = np.linspace(low - room, high + room, _GRID).T
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    scores = model.scores(grid)
    places = class_indices(scores).reshape(_GRID, _GRID)
    extent = (across[0], across[-1], up[0], up[-1])
    shades = ListedColormap(colours)
    axes.imshow(
        places, shades, vmin=-0.5, vmax=count - 0.5, alpha=0.18, origin="lower", extent=extent,
        aspect="auto", interpolation="nearest",
    )  # fmt: skip
    # A step's own outputs would give a staircase, where its sums give the line.
    sums = model.layers[0].sums(grid) if len(model.layers) == 1 else scores
    for k in range(sums.shape[1]):
        lead = sums[:, k] - (np.delete(sums, k, axis=1).max(axis=1) if count > 2 else 0)
        if lead.min() < 0 < lead.max():
            axes.contour(across, up, lead.reshape(_GRID, _GRID), [0], colors=_INK, linewidths=1.2)

    shown = np.random.default_rng(0).permutation(len(examples.x))[:_MOST_POINTS]
    size = np.clip(3000 / len(shown), 10, 110)
    for place, label in enumerate(examples.classes.tolist()):
        points = examples.x[shown[examples.places[shown] == place]]
        marker = _MARKERS[place % len(_MARKERS)]
        axes.scatter(
            points[:, 0],
            points[:, 1],
            size,
            colours[place],
            marker=marker,
            edgecolors="white",
            linewidths=0.4,
            label=f" {_printable(label)}",
            zorder=3,
        )
    if count <= _MOST_NAMED:
        axes.legend(fontsize="small", markerscale=(36 / size) ** 0.5, framealpha=0.85)
    names = [_printable(name) for name in examples.features or ("x0", "x1")]
    axes.set(title="Decision boundary", xlabel=names[0], ylabel=names[1])
    if examples.bits:
        axes.set(xticks=[0, 1], yticks=[0, 1])


def _draw_errors(axes: Axes, errors: list[int], rows: int) -> None:
    marker = "o" if len(errors) <= 40 else ""
    axes.plot(range(1, len(errors) + 1), errors, marker=marker, color=_COLOURS[1], clip_on=False)
    axes.set(title="Errors by epoch", xlabel="Epoch", ylabel=f"Wrong rows, of {rows:,}")
    axes.set_ylim(0, max(*errors, 1) * 1.1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(
            MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        )
    axes.grid(axis="y", color="#e5e5e5")
