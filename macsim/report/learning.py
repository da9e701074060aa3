"""The README and the HTML report of a build of the perceptron that learns."""

from macsim.flow.summary import Report
from macsim.report.pages import render
from macsim.report.section import Section, count
from macsim.report.wording import sections

_MOST_SHOWN = 16


def _listed(numbers: list[float]) -> str:
    """The first few and the last, if there are many."""
    texts = [f"{number:.10g}" for number in numbers]
    if len(texts) > _MOST_SHOWN:
        texts[_MOST_SHOWN - 2 : -1] = ["..."]
    return ", ".join(texts)


def learning_sections(report: Report) -> list[Section]:
    rule, errors = report["rule"], report["errors_per_epoch"]
    setup: list[tuple[str, ...]] = [
        ("Inputs", f"{report['inputs']:,} x {rule['input']}"),
        ("Weights and bias", f"{rule['weights']}, saturating"),
        ("Rate", f"{rule['rate']:.10g}"),
        ("Fires at", "z > 0" if rule["strict"] else "z >= 0"),
        ("Rounding of a change", rule["rounding"]),
    ]
    outcome: list[tuple[str, ...]] = [
        ("Errors by epoch", _listed(errors)),
        ("Weights", _listed(report["weights"])),
        ("Bias", _listed([report["bias"]])),
        ("Cycles", f"{report['cycles']:,}"),
    ]
    timing = (
        f"A row takes {report['cycles_per_row']:,} cycles, and an update "
        f"{report['cycles_per_update']:,} more."
    )
    title = f"Learning from {count(report['rows'], 'row')} for {count(len(errors), 'epoch')}"
    # Of a network's sections, only that on verification applies.
    checked = {key: report[key] for key in ("verification", "mismatches", "verilog_simulated")}
    [verification] = sections(checked)
    clocks = f"{report['verification']['clocks']:,}, with back-pressure and resets"
    verification.rows.insert(2, ("Clocks", clocks))
    return [Section("Rule", (), setup), Section(title, (), outcome, (timing,)), verification]


def pages(report: Report, interface: Report) -> dict[str, str]:
    return render("learning.md", report, interface, learning_sections(report))
