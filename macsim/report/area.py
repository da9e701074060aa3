"""An area estimate as a table."""

from typing import Any

from macsim.arch.devices import RESOURCE_NAMES
from macsim.report.section import Section


def area_section(report: dict[str, Any]) -> Section:
    """`report` is what `describe_area` gives."""
    has, device = report["available"], report["device"]
    keys = [key for key in RESOURCE_NAMES if report[key]] or ["logic_cells"]

    def row(name: str, counts: dict[str, int]) -> tuple[str, ...]:
        return _capital(name), *(f"{counts[key]:,}" if counts[key] else "" for key in keys)

    parts = sorted(report["parts"].items(), key=lambda part: -part[1]["logic_cells"])
    rows = [*(row(*part) for part in parts), row("total", report)]
    rows.append((f"Share of the {device}", *(f"{report[key] / has[key]:.0%}" for key in keys)))
    over = [f"{count:,} {RESOURCE_NAMES[key]}" for key, count in report["excess"].items()]
    notes = [f"It is not expected to fit: it has {' and '.join(over)} too many."] * bool(over)
    if (multipliers := report["multipliers"])["logic"]:
        notes.append(
            f"Multipliers: {multipliers['dsp']:,} in DSP blocks, {multipliers['logic']:,} in logic."
        )
    if report["fmax_mhz"] < report.get("clock_mhz", 0):
        notes.append(f"It is not expected to reach the {report['clock_mhz']:g} MHz asked for.")
    notes.append(
        f"Roughly {report['fmax_mhz']:.0f} MHz and {report['rows_per_second']:,.0f} rows a second. "
        "These are all estimates, which macsim synth can check."
    )
    columns = ("Part", *(_capital(RESOURCE_NAMES[key]) for key in keys))
    title = f"Estimated area of {report['arch']} on the {device}"
    return Section(title, columns, rows, tuple(notes))


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
