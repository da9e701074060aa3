"""A built folder, read with care: its names and its Verilog end up in other programs."""

import hashlib
import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from macsim.errors import MacsimError
from macsim.flow.image import IMAGE_FILE
from macsim.readers.files import reading

_COMMENT_OR_TEXT = re.compile(r'"(?:\\.|[^"\\\n])*"|\\\S*|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_OUTWARD = re.compile(r'(?<![A-Za-z_])\$[A-Za-z_]\w*|`\w*|\b(?:import|export)\s*"')
_READ_VECTORS = re.compile(r'\$fopen\("tb/\w+\.hex", "r"\)')
_IN_DESIGNS = frozenset({"$signed", "$unsigned"})
_IN_TESTBENCHES = _IN_DESIGNS | {
    *("$display", "$write", "$finish", "$finish_and_return", "$fscanf", "$rewind", "$feof"),
    *("`ifdef", "`ifndef", "`else", "`endif"),
}


@dataclass(frozen=True)
class Source:
    folder: Path
    top: str
    verilog: str
    report: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "Source":
        if not (folder / "report.json").exists():
            raise MacsimError(
                f"{folder} is not a folder with a report.json; give one that macsim build, demo "
                "or neuron wrote"
            )
        with reading(folder / "report.json") as file:
            try:
                report = json.load(file)
            except (ValueError, RecursionError):
                raise MacsimError("this is not JSON; build the folder again") from None
            path = report.get("verilog") if isinstance(report, dict) else None
            named = re.fullmatch(r"rtl/([A-Za-z]\w{0,63})\.v", str(path), re.ASCII)
            if not named:
                raise MacsimError(
                    "it names no Verilog file in rtl/; give a folder that macsim build, demo or "
                    "neuron wrote"
                )
        return cls(folder, named[1], _closed(folder / named[0], _IN_DESIGNS), report)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.verilog.encode()).hexdigest()

    @property
    def cycles_per_row(self) -> float | None:
        cycles = self.report.get("cycles_per_row") or (None if "posedge" in self.verilog else 1)
        return cycles if isinstance(cycles, int | float) and 0 < cycles < math.inf else None

    @property
    def device(self) -> str:
        """The one that it was built for, if any."""
        match self.report:
            case {"area": {"device": str(name)}}:
                return name
        return "up5k"

    @property
    def loadable(self) -> bool:
        return (self.folder / IMAGE_FILE).exists()

    def testbench(self) -> str:
        return _closed(self.folder / "tb" / f"{self.top}_tb.v", _IN_TESTBENCHES)


def _closed(path: Path, allowed: frozenset[str]) -> str:
    """The Verilog in `path`, if it cannot reach other files or programs."""
    with reading(path) as file:
        text = file.read().decode("utf-8", "replace")
        code = _READ_VECTORS.sub("0", text) if "$fscanf" in allowed else text
        code = _COMMENT_OR_TEXT.sub(_blank, code)
        for use in _OUTWARD.finditer(code):
            if use[0] not in allowed:
                line = code.count("\n", 0, use.start()) + 1
                raise MacsimError(
                    f"line {line} uses {use[0]}, which macsim never writes and will not run; "
                    "remove it, or build the folder again"
                )
    return text


def _blank(found: re.Match[str]) -> str:
    """Comments and strings go, and lines keep their numbers. A macro acts even in a name."""
    kept = {'"': '""', "\\": "`" * ("`" in found[0])}.get(found[0][0], " ")
    return kept + "\n" * found[0].count("\n")
