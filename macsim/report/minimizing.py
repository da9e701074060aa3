"""What `--minimize` traded for area, and which rows its accuracy was measured on."""

from macsim.flow.summary import Report
from macsim.report.section import Section, count

_COLUMNS = ("Layer", "Inputs used", "Neurons used", "Pruned", "Digits a weight", "Input bits")
_FAMILIES = {"ice40": "iCE40", "ecp5": "ECP5", "xc7": "Xilinx 7"}


def traded(report: Report) -> Section:
    """It has no rows unless the network was minimized for unrolled hardware."""
    if not (trade := (report["conversion"] or {}).get("area")):
        return Section("Traded for area", _COLUMNS, [])
    cells = (
        "The sums, multipliers and tables alone take an estimated "
        f"{trade['cells_after']:,} {_FAMILIES[trade['family']]} cells"
    )
    if trade["untraded"]:
        notes = [f"Only the widths were narrowed, since {trade['untraded']}. {cells}."]
    else:
        notes = [
            f"{cells}, against {trade['cells_before']:,} with only narrow widths.",
            "The weights were retrained on the model's outputs, so hidden neurons differ from it.",
        ]
    if changed := [layer["name"] for layer in trade["layers"] if layer["became_relu"]]:
        notes.append(f"The leaky ReLU became a ReLU in {', '.join(changed)}.")
    return Section("Traded for area", _COLUMNS, list(map(_row, trade["layers"])), tuple(notes))


def _row(layer: Report) -> tuple[str, ...]:
    kept = layer["weights"] - layer["weights_pruned"]
    return (
        layer["name"],
        f"{layer['inputs_used']:,} of {layer['inputs']:,}",
        f"{layer['neurons_used']:,} of {layer['neurons']:,}",
        f"{layer['weights_pruned']:,} of {layer['weights']:,}",
        f"{layer['signed_digits'] / max(kept, 1):.2f}",
        " to ".join(map(str, sorted(set(layer["input_bits"])))),
    )


def held_out(report: Report) -> tuple[str, ...]:
    """The note on the rows that the accuracy is for."""
    conversion = report["conversion"] or {}
    if conversion.get("measured_on_held_out_rows"):
        return ("Those rows were held out, and the network was chosen on the others.",)
    if conversion.get("measured_on_validation_rows"):
        rejected = count(conversion["rejected"], "smaller network")
        return (
            f"Nothing was fitted to those rows, but {rejected}"
            " missed the budget on them, so new rows may lose a little more.",
        )
    return ()
