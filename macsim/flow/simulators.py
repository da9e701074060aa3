"""The three simulators that can run a design on its vectors."""

import re
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from macsim.errors import CheckFailed, MacsimError
from macsim.flow.designs import Hardware, write_template
from macsim.flow.progress import Progress
from macsim.flow.replay import replay
from macsim.flow.vectors import Vectors

WAITING_FOR_YOSYS = "Writing Verilog (on first use Yosys compiles itself, in up to 30 s)"


@dataclass(frozen=True)
class Simulator(ABC):
    """`overhead` and `rate` estimate its speed: `rate / (overhead + multipliers)` clocks a second.

    They are fixed, so that the same inputs are always verified on the same rows.
    """

    name: str
    rate: float
    overhead: float

    def seconds(self, design: Hardware, rows: float) -> float:
        overhead = self.overhead if design.clocked else 2
        return rows * design.clocks_per_row * (overhead + design.multipliers) / self.rate

    @abstractmethod
    def missing(self) -> list[str]:
        """What it needs and does not find, such as programs on PATH."""

    @abstractmethod
    def run(self, design: Hardware, vectors: Vectors, progress: Progress) -> tuple[int, str]:
        """How many mismatches there were, and a description of the first."""


class Embedded(Simulator):
    def missing(self) -> list[str]:
        return []

    def run(self, design: Hardware, vectors: Vectors, progress: Progress) -> tuple[int, str]:
        return replay(design, vectors, lambda done: progress("Simulating in Amaranth", done))


@dataclass(frozen=True)
class External(Simulator):
    """Runs the emitted Verilog under the emitted testbench, with the commands of the Makefile."""

    programs: tuple[str, ...]
    compile: str
    start: str

    def missing(self) -> list[str]:
        if "make" in self.programs and " " in tempfile.gettempdir():
            return ["a TMPDIR with no space in its path"]
        return [program for program in self.programs if not shutil.which(program)]

    def commands(self, design: Hardware, work: str) -> list[list[str]]:
        fields = {"top": f"{design.name}_tb", "rtl": design.verilog_path, "work": work}
        lines = (self.compile, self.start)
        return [[word.format(**fields) for word in line.split()] for line in lines]

    def run(self, design: Hardware, vectors: Vectors, progress: Progress) -> tuple[int, str]:
        title = self.name.title()
        limit = 600 + 30 * self.seconds(design, vectors.clocks / design.clocks_per_row)
        with tempfile.TemporaryDirectory(prefix="macsim-") as work:
            progress(WAITING_FOR_YOSYS)
            design.write(Path(work), vectors)
            shutil.copy(f"{work}/tb/main.cpp", work)
            compile, start = self.commands(design, work)
            progress(f"Compiling the Verilog in {title}")
            done = self._call(compile, work, limit)
            if done.returncode == 0:
                progress(f"Simulating the Verilog in {title}")
                done = self._call(start, work, limit)
        verdict = re.search(r"^(PASS|FAIL): (\d+) mismatches", done.stdout, re.MULTILINE)
        if not verdict:
            lines = (done.stderr or done.stdout).strip().splitlines()[:8]
            raise CheckFailed(
                f"{title} could not run the Verilog; choose another with --simulator. It said:\n"
                + "\n".join(lines)
            )
        if verdict[1] == "PASS":
            return 0, ""
        return max(1, int(verdict[2])), done.stdout.splitlines()[0]

    def _call(
        self, command: list[str], work: str, limit: float
    ) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                command, cwd=work, capture_output=True, text=True, errors="replace", timeout=limit
            )
        except subprocess.TimeoutExpired:
            raise CheckFailed(
                f"{command[0]} had not ended after {limit:,.0f} s; choose another --simulator"
            ) from None


AMARANTH = Embedded("amaranth", rate=2.0e5, overhead=24)
ICARUS = External(
    "icarus",
    rate=6e5,
    overhead=16,
    programs=("iverilog", "vvp"),
    compile="iverilog -g2005 -s {top} -o {work}/sim {rtl} tb/{top}.v",
    start="vvp -n {work}/sim",
)
VERILATOR = External(
    "verilator",
    rate=1e8,
    overhead=48,
    programs=("verilator", "make", "c++"),
    # Optimising Verilator's own library would take longer than most runs do.
    compile="verilator --cc --exe --build -j 2 -Wno-fatal -Wno-lint -MAKEFLAGS OPT_GLOBAL=-O0 "
    "-MAKEFLAGS OPT_FAST=-O1 --top-module {top} --Mdir {work}/obj -o sim {rtl} tb/{top}.v "
    "{work}/main.cpp",
    start="{work}/obj/sim",
)
SIMULATORS = {simulator.name: simulator for simulator in (AMARANTH, ICARUS, VERILATOR)}


def choose_simulator(name: str, icarus_seconds: float) -> Simulator:
    """The simulator called `name`. For `auto`, the quickest on PATH that runs Verilog, if any."""
    if name == "auto":
        # Verilator spends a few seconds compiling, in which Icarus would finish a small job.
        order = (ICARUS, VERILATOR) if icarus_seconds < 4 else (VERILATOR, ICARUS)
        return next((simulator for simulator in order if not simulator.missing()), AMARANTH)
    if name not in SIMULATORS:
        raise MacsimError(f"unknown simulator {name!r}; use auto, {', '.join(SIMULATORS)}")
    if missing := SIMULATORS[name].missing():
        raise MacsimError(
            f"{name} needs {' and '.join(missing)}; provide that (on Debian: "
            "apt install iverilog verilator g++ make), or use the simulator amaranth"
        )
    return SIMULATORS[name]


def write_makefile(design: Hardware, folder: Path) -> None:
    def spelled(command: list[str]) -> str:
        return " ".join(f'"{word}"' if "$" in word else word for word in command)

    recipes = {
        simulator.name: [spelled(command) for command in simulator.commands(design, "$$work")]
        for simulator in (ICARUS, VERILATOR)
    }
    write_template("Makefile", folder / "Makefile", recipes=recipes, verilog=design.verilog_path)
