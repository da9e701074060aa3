"""A synthesis report as tables and sentences."""

from typing import Any

from macsim.arch.devices import RESOURCE_NAMES
from macsim.report.section import Section, clocks, count


def synthesis_sections(report: dict[str, Any]) -> list[Section]:
    parts = (_area(report), _timing(report), _check(report), _tools(report))
    return [section for section in parts if section]


def written(report: dict[str, Any], folder: object) -> list[str]:
    """The lines that say where the results are, and what they are good for."""
    lines = [f"Scripts and logs: {folder}"]
    if report["device"] == "xc7":
        lines.append("vivado.tcl there is untested. Only Vivado can give a clock rate.")
    if report["bitstream"]:
        wrapped = "holds the timing wrapper, and its" if report["wrapper"] else "is whole, but its"
        lines += [
            f"Bitstream: {report['bitstream']}",
            f"It shows that the design places and routes. It {wrapped} pins were chosen freely, so "
            "do not load it onto a board: it could drive a pin against another chip. "
            "Use --board for that.",
        ]
    return lines


def _area(report: dict[str, Any]) -> Section | None:
    if report["logic_cells"] is None:
        return None
    wrapper = report["wrapper"]
    rows: list[tuple[str, ...]] = []
    for key, name in RESOURCE_NAMES.items():
        used, has = report[key], report["available"][key]
        if used or has:
            row = name[0].upper() + name[1:], f"{used:,}", f"{has:,}", f"{used / (has or 1):.0%}"
            rows.append((*row, f"+{wrapper[key]:,}") if wrapper else row)
    notes = []
    if not report["packed"]:
        notes.append("These are Yosys's counts, before packing.")
    if any((multipliers := report["multipliers"]).values()):
        notes.append(
            f"Multipliers: {multipliers['dsp']:,} in DSP blocks, {multipliers['logic']:,} in logic."
        )
    if wrapper:
        notes.append("The wrapper puts a register on every port, for timing only.")
    columns = ("Resource", "Design", "Device", "Share", *["Wrapper"] * bool(wrapper))
    return Section(f"Area on the {report['device']}", columns, rows, tuple(notes))


def _timing(report: dict[str, Any]) -> Section | None:
    if report["fmax_mhz"] is None:
        return None
    rows: list[tuple[str, ...]] = [("Highest clock", f"{report['fmax_mhz']:.2f} MHz")]
    if report["clock_mhz"]:
        met = "met" if report["meets_clock"] else "missed"
        rows.append(("Target", f"{report['clock_mhz']:g} MHz, {met}"))
    if report["rows_per_second"]:
        rate = (
            f"{report['rows_per_second']:,.0f} (clocks a row: {clocks(report['cycles_per_row'])})"
        )
        rows.append(("Rows a second", rate))
    if path := report["critical_path"]:
        through = path["through"]
        through = [*through[:3], "...", *through[-3:]] if len(through) > 7 else through
        delay = (
            f"{path['logic_ns']:.1f} ns in logic ({count(path['cells'], 'cell')}), "
            f"{path['routing_ns']:.1f} ns in routing"
        )
        rows += [("Critical path", " -> ".join([path["start"], *through, path["end"]]))]
        rows += [("Its delay", delay)]
    notes = [
        f"This is nextpnr's timing analysis with seed {report['seed']}, not a test on a board."
    ]
    if report["device"] == "up5k" and report["dsps"]:
        notes.append("nextpnr leaves out the delay inside the UP5K's DSP blocks.")
    return Section("Timing", (), rows, tuple(notes))


def _check(report: dict[str, Any]) -> Section | None:
    if not (check := report["netlist_check"]):
        return None
    verdict = "passes" if check["passed"] else f"fails, with {check['mismatches']:,} mismatches"
    rows: list[tuple[str, ...]] = [
        ("Netlist", check["netlist"]),
        ("Testbench", f"{verdict}, in {check['simulator'].title()}"),
    ]
    return Section("Check", (), rows)


def _tools(report: dict[str, Any]) -> Section:
    sources = {"yowasp": "YoWASP", "path": "on PATH"}
    rows: list[tuple[str, ...]] = [
        (name, f"{tool['version'] or 'version unknown'}, {sources[tool['source']]}")
        for name, tool in report["tools"].items()
    ]
    return Section("Tools", (), rows)
