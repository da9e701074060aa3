"""What was proved about a design, by which method, and what that covers."""

from typing import Any

from macsim.report.section import Section

_METHODS = {"algebra": "algebra", "simulation": "every row", "sat": "SAT"}
_SUBJECTS = {"graph": "the graph", "amaranth": "the Amaranth design", "verilog": "the Verilog"}


def proof_section(report: dict[str, Any]) -> Section:
    """From a report that holds what `prove` returned."""
    proof = report["proof"]
    layers = [(f"{number}: {one['name']}", one) for number, one in enumerate(proof["layers"], 1)]
    parts = [*layers, *(("all layers", one) for one in proof["whole"])]
    rows: list[tuple[str, ...]] = [
        (name, one["status"], _METHODS[one["method"]], _SUBJECTS[one["covers"]], one["detail"])
        for name, one in parts
    ]
    return Section("Proof", ("Layer", "Result", "Method", "Of", "Detail"), rows, _notes(proof))


def _notes(proof: dict[str, Any]) -> tuple[str, ...]:
    if proof["status"] == "refuted":
        row = proof["counterexample"]
        where = f", on the input codes {', '.join(map(str, row))}" if row else ""
        return (f"Refuted: the design differs from the network{where}.",)
    if proof["status"] == "not proved":
        return ("Not proved: no method covers every layer, and none found a wrong output.",)
    subjects = " and ".join(_SUBJECTS[name] for name in dict.fromkeys(proof["covers"]))
    notes = [f"Proved for every input row: {subjects}."]
    if "verilog" not in proof["covers"]:
        notes.append(
            "The Verilog is written from the graph of adders, tables and comparisons. "
            "That step is tested on sample rows, and not proved."
        )
    if proof["clocked"]:
        notes.append("The pipeline is tested under stalls and resets, but not proved for all.")
    return tuple(notes)
