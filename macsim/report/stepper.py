"""One self-contained HTML page that steps through a small array's registers, clock by clock."""

import re
from typing import TYPE_CHECKING, Any

import jinja2

from macsim import __version__
from macsim.arch.spec import Arch, Vector, parse_unit
from macsim.errors import MacsimError

if TYPE_CHECKING:
    from macsim.cycle import Trace

MAX_CELLS = 256
MAX_CELL_CLOCKS = 100_000
MAX_CLOCKS = 5_000

#: In the first bytes of every page, to know it again.
MARK = '<meta name="generator" content="macsim stepper'

_CELL = re.compile(r"(?:cell([0-9]+)_|lane)([0-9]+)_(\w+)")
_PORT = re.compile(r"(left|top|bias|x|y)_?([0-9]+)")
_FLAG = re.compile(r"en|rst|issue|first|load|swap|\w*(valid|ready|last)")

# What travels along the rows, what travels down the columns, and what stays.
_FLOWS = {
    "os": "Inputs x move right and weights w move down. Each sum stays in its cell's acc, "
    "then leaves to the right through result and handoff.",
    "ws": "Weights come down through w_pass, wait in w_shadow and stay in w. "
    "Inputs x move right, and sums move down through acc.",
    "is": "Inputs come down through x_pass, wait in x_shadow and stay in x. "
    "Weights w move right, and sums move down through acc.",
    "vector": "Every lane takes the same inputs x and its own weights w, and sums one neuron.",
}


def most_clocks(arch: Arch | str) -> int:
    """The longest trace that a page holds. An array too large for a page is refused."""
    unit = parse_unit(arch, "a page of cells")
    if unit.multipliers > MAX_CELLS:
        raise MacsimError(
            f"{unit} has {unit.multipliers:,} cells, and a page steps through at most "
            f"{MAX_CELLS}; use a smaller array, or write the trace as .vcd"
        )
    return min(MAX_CLOCKS, MAX_CELL_CLOCKS // unit.multipliers)


def stepper_page(arch: Arch | str, trace: "Trace", title: str) -> str:
    """Cells' signals are named `cell{row}_{column}_{register}`, or `lane{lane}_{register}`."""
    unit = parse_unit(arch, "a page of cells")
    if not 0 < len(trace.clocks) <= (most := most_clocks(unit)):
        raise MacsimError(
            f"the trace has {len(trace.clocks):,} clocks, and a page for {unit} holds from 1 to "
            f"{most:,}; choose such a window, or write the trace as .vcd"
        )
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("macsim.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template("stepper.html.jinja").render(
        **_layout(unit, trace),
        title=title,
        arch=str(unit),
        clocks=trace.clocks,
        version=__version__,
        # As text, since JavaScript's numbers hold only 53 bits.
        codes={name: " ".join(map(str, trace[name].tolist())) for name in trace.signals},
    )


def _layout(arch: Arch, trace: "Trace") -> dict[str, Any]:
    """Each signal's place: in a cell, on an edge, or among the controls."""
    if isinstance(arch, Vector):
        rows, columns, flow = 1, arch.lanes, "vector"
    else:
        rows, columns, flow = arch.rows, arch.columns, arch.dataflow
    cells: list[list[list[Any]]] = [[[] for _ in range(columns)] for _ in range(rows)]
    counts = {"left": rows, "right": rows, "top": columns, "bottom": columns}
    edges: dict[str, list[list[Any]]] = {
        side: [[] for _ in range(count)] for side, count in counts.items()
    }
    sides = {"left": "left", "top": "top", "bias": "top", "y": "bottom"}
    sides |= {"os": {"y": "right"}, "vector": {"x": "left"}}.get(flow, {})
    controls: list[Any] = []
    for name, (format, _) in trace.signals.items():
        place, label = controls, name
        if (cell := _CELL.fullmatch(name)) and int(cell[1] or 0) < rows and int(cell[2]) < columns:
            place, label = cells[int(cell[1] or 0)][int(cell[2])], cell[3]
        elif (port := _PORT.fullmatch(name)) and port[1] in sides:
            edge, index = edges[sides[port[1]]], int(port[2]) * (flow != "vector")
            place = edge[index] if index < len(edge) else controls
        flag = format.bits == 1 and _FLAG.fullmatch(label) is not None
        # As wide as its longest code, so that nothing moves from clock to clock.
        digits = max(len(str(code)) for code in (trace[name].min(), trace[name].max()))
        place.append(
            {"name": name, "label": label, "format": format, "flag": flag, "digits": digits}
        )
    if not all(cell for row in cells for cell in row):
        raise MacsimError(f"the trace lacks some cells of {arch}; give one from that architecture")
    return {
        "cells": cells,
        "edges": edges,
        "controls": controls,
        "flow": flow,
        "story": _FLOWS[flow],
        "registers": [signal["label"] for signal in cells[0][0]],
    }
