"""A flat module, as Yosys's `write_json` gives it."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

Cell: TypeAlias = dict[str, Any]
Bit: TypeAlias = int | str  #: a net's number, or a constant such as "0"

#: Names that Yosys made up, from the cells nearby or from a counter.
_MADE_UP = re.compile(
    r"\$|multiplier_\d|\.\d+\.\d|_(SB_|LUT4|CCU2C|TRELLIS_|PFUMX|L6MUX|MULT18|DP16KD)|(^|\.)_+\d+_?$"
)


@dataclass(frozen=True)
class Netlist:
    module: dict[str, Any]

    @classmethod
    def read(cls, path: Path, top: str) -> "Netlist":
        return cls(json.loads(path.read_bytes())["modules"][top])

    @property
    def cells(self) -> dict[str, Cell]:
        return dict(self.module["cells"])

    def ports(self, direction: str) -> dict[str, int]:
        """The width of each `input`, `output` or `inout`."""
        ports = self.module["ports"].items()
        return {name: len(port["bits"]) for name, port in ports if port["direction"] == direction}

    @property
    def pins(self) -> int:
        return sum(len(port["bits"]) for port in self.module["ports"].values())

    @property
    def kinds(self) -> Counter[str]:
        return Counter(cell["type"] for cell in self.cells.values())

    @cached_property
    def names(self) -> dict[Bit, str]:
        """For each net that has a name from the Verilog, the one nearest to where it is made."""
        best: dict[Bit, str] = {}
        named = [name for name in self.module["netnames"] if not _MADE_UP.search(name)]
        for name in sorted(named, key=lambda name: ("__" not in name, name.count("."), -len(name))):
            best |= dict.fromkeys(self.module["netnames"][name]["bits"], name)
        return {bit: name for bit, name in best.items() if isinstance(bit, int)}


def bits_of(cell: Cell, direction: str) -> list[Bit]:
    """The nets on a cell's inputs or outputs."""
    ports = [port for port, way in cell.get("port_directions", {}).items() if way == direction]
    return [bit for port in ports for bit in cell["connections"].get(port, ())]


def parameter(cell: Cell, name: str) -> int:
    return int(cell["parameters"][name], 2)
