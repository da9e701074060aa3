"""The clock rate and the critical path, from nextpnr's report."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from macsim.flow.synthesis.netlist import Bit, Netlist, bits_of

#: What nextpnr adds to a cell's name as it packs it.
_PACKED = re.compile(r"(_LC|_DFFLC|_RAM|_DSP|\$CARRY|\$CCU2_\w+|\$DPRAM_\w+|\$RAMW_SLICE)$")


@dataclass(frozen=True)
class CriticalPath:
    start: str
    end: str
    through: tuple[str, ...]  #: the signals on the way that kept their names
    logic_ns: float
    routing_ns: float
    cells: int


def read_timing(
    report: dict[str, Any], netlist: Netlist
) -> tuple[float | None, CriticalPath | None]:
    """The slowest clock's rate in MHz, and the path that sets it."""
    paths = {
        (path["from"].split(" ", 1)[-1], path["to"].split(" ", 1)[-1]): path["path"]
        for path in report.get("critical_paths", ())
    }
    ends = {end for pair in paths for end in pair}
    tied = next((end for end in ends if end.startswith("$PACKER")), "")
    rates = [
        (rate["achieved"], paths.get((clock, clock)))
        for clock, rate in report.get("fmax", {}).items()
        if clock != tied
    ]
    # nextpnr takes an iCE40 DSP block with no register for one on a clock that is tied low, and
    # leaves the paths through it out of the clock rate. So the slowest ways in and out are joined.
    for clock in ends - {tied, "<async>"}:
        if (clock, tied) in paths and (tied, clock) in paths:
            steps = paths[clock, tied] + paths.get((tied, tied), []) + paths[tied, clock]
            rates.append((1000 / sum(step["delay"] for step in steps), steps))
    if not rates:
        return None, None
    rate, steps = min(rates, key=lambda pair: pair[0])
    return round(rate, 2), _describe(steps, netlist) if steps else None


def _describe(steps: list[dict[str, Any]], netlist: Netlist) -> CriticalPath:
    wires = [step for step in steps if step["type"] == "routing"]
    logic = [step for step in steps if step["type"] in ("clk-to-q", "source", "logic", "setup")]
    names = [netlist.names.get(_bit(step["net"], netlist)) for step in wires]
    start = names[0] or _cell_name(wires[0]["from"]["cell"], netlist)
    end = _cell_name(steps[-1]["to"]["cell"], netlist)
    through = [name for name, _ in groupby(filter(None, names)) if name not in (start, end)]
    return CriticalPath(
        _shown(start),
        _shown(end),
        tuple(map(_shown, through)),
        round(sum(step["delay"] for step in logic), 2),
        round(sum(step["delay"] for step in wires), 2),
        sum(step["type"] == "logic" for step in steps),
    )


def _bit(net: str, netlist: Netlist) -> Bit:
    nets = netlist.module["netnames"]
    name, index = net, 0
    if net not in nets and (indexed := re.fullmatch(r"(.*)\[(\d+)\]", net)):
        name, index = indexed[1], int(indexed[2])
    wire = nets.get(name, {"bits": ()})
    bits: dict[int, Bit] = dict(enumerate(wire["bits"], wire.get("offset", 0)))
    return bits.get(index, "x")


def _cell_name(packed: str, netlist: Netlist) -> str:
    """The register or memory that a packed cell holds."""
    name = _PACKED.sub("", packed)
    if cell := netlist.cells.get(name):
        outputs = bits_of(cell, "output")
        if cell["type"] == "SB_LUT4":  # It shares its logic cell with the flip-flop that it feeds.
            fed = (other["connections"] for other in netlist.cells.values())
            outputs = [ports["Q"][0] for ports in fed if ports.get("D") == outputs and "Q" in ports]
        if known := [netlist.names[bit] for bit in outputs if bit in netlist.names]:
            return known[0]
    if name.startswith(("timed.multiplier_", "multiplier_")):
        return "a multiplier"
    return re.split(r"_(?:SB_|LUT4|CCU2C|TRELLIS_|MULT18)|\.\d+\.\d+", name)[0]


def _shown(name: str) -> str:
    if name in ("caught", "fed"):
        return "an output's register" if name == "caught" else "an input's register"
    name = re.sub(r"\._+\d+_?$", " (an unnamed register)", name)
    return name.removeprefix("timed.").removeprefix("u_engine.")
