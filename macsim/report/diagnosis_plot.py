"""A picture of where a converted network loses accuracy."""

from matplotlib.figure import Figure

from macsim.flow.summary import Report

_BAR, _WORST = "#0072B2", "#D55E00"
# Each panel's key, title, factor, and which end is the worse.
_PANELS = (
    ("range_used", "Range used, %", 100, min),
    ("clipped", "Clipped, %", 100, max),
    ("snr_db", "SNR, dB", 1, min),
    ("headroom_bits", "Headroom, bits", 1, min),
    ("drop", "Loss alone, points", 1, max),
)


def plot(report: Report) -> Figure:
    """A panel for each measure and a bar for each layer, the worst in another colour."""
    layers = report["diagnosis"]
    figure = Figure((12, 1.4 + 0.4 * len(layers)), dpi=130, layout="constrained")
    panels = figure.subplots(1, len(_PANELS), sharey=True)
    for axes, (key, title, factor, worse) in zip(panels, _PANELS, strict=True):
        values = [layer[key] for layer in layers]
        known = {value for value in values if value is not None}
        worst = worse(known) if len(known) > 1 else float("nan")
        bars = axes.barh(
            range(len(layers)),
            [factor * (value or 0) for value in values],
            color=[_WORST if value == worst else _BAR for value in values],
        )
        texts = ["exact" if value is None else f"{factor * value:.3g}" for value in values]
        axes.bar_label(bars, texts, padding=3)
        axes.margins(x=0.45)
        axes.set(title=title, xticks=[])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].set_yticks(range(len(layers)), [layer["name"] for layer in layers], parse_math=False)
    panels[0].invert_yaxis()
    return figure
