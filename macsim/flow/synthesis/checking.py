"""Runs a folder's testbench on what Yosys made of its design."""

import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from macsim.arch.devices import Device
from macsim.errors import MacsimError
from macsim.flow.synthesis.source import Source
from macsim.flow.synthesis.tools import Runner, Tool, ToolFailed
from macsim.readers.files import reading

#: Lines of netlist times lines of vectors, up to which Icarus ends before Verilator has compiled.
_ICARUS_WORK = 1e8
_DEFINES = ("-DNETLIST", "-DNO_ICE40_DEFAULT_ASSIGNMENTS")
_PROGRAMS = {"icarus": ("iverilog", "vvp"), "verilator": ("verilator", "make", "c++")}


@dataclass(frozen=True)
class NetlistCheck:
    netlist: str  #: `final`, or `before RAM and DSP mapping`
    simulator: str
    passed: bool
    mismatches: int
    first_mismatch: str


def simulators() -> list[str]:
    """Those that are installed, of which there must be one."""
    if found := [name for name, needs in _PROGRAMS.items() if all(map(shutil.which, needs))]:
        return found
    raise MacsimError(
        "checking the netlist needs Icarus Verilog or Verilator; install one "
        "(on Debian: apt install iverilog verilator g++ make), or leave the check out"
    )


def copy_testbench(source: Source, folder: Path) -> None:
    (folder / "tb").mkdir()
    (folder / "tb" / "testbench.v").write_bytes(source.testbench().encode())
    for path in (source.folder / "tb").glob("*.hex"):
        with reading(path) as file, (folder / "tb" / path.name).open("wb") as copy:
            shutil.copyfileobj(file, copy)


def check_netlist(runner: Runner, top: str, device: Device) -> NetlistCheck:
    """Simulate the netlist in the runner's folder, which `copy_testbench` has prepared."""
    step = "Preparing the netlist for simulation"
    if device.family == "ice40":
        runner.yosys("models", ["write_file cells.v +/ice40/cells_sim.v"], step)
        which, files = "final", ["cells.v", "netlist.v"]
    else:
        # Yosys has no models of these families' RAM and DSP blocks, so it stops short of them.
        *before, synth = (runner.folder / "synth.ys").read_text().splitlines()[:-2]
        stop = "map_ram" if device.family == "ecp5" else "map_memory"
        script = [
            *before,
            f"{synth.replace(' -nodsp', '')} -nodsp -run :{stop}",
            "maccmap -unmap",
            "techmap t:$alu",
            "opt_clean -purge",
            "write_verilog -noattr generic.v",
        ]
        runner.yosys("generic", script, step)
        which, files = "before RAM and DSP mapping", ["generic.v"]
    simulator = _quickest(runner.folder, files[-1])
    output = _simulate(runner, simulator, f"{top}_tb", [*files, "tb/testbench.v"])
    verdict = re.search(r"^(PASS|FAIL): (\d+) mismatches", output, re.MULTILINE)
    if not verdict:
        raise ToolFailed(f"the testbench gave no verdict. Its log is {runner.folder / 'check.log'}")
    passed = verdict[1] == "PASS"
    first = "" if passed else output.splitlines()[0][:200]
    return NetlistCheck(which, simulator, passed, int(verdict[2]), first)


def _quickest(folder: Path, netlist: str) -> str:
    lines = [
        path.read_bytes().count(b"\n") for path in (folder / netlist, *folder.glob("tb/*.hex"))
    ]
    return simulators()[0 if lines[0] * max(lines[1:], default=0) < _ICARUS_WORK else -1]


def _simulate(runner: Runner, simulator: str, top: str, files: list[str]) -> str:
    from macsim.flow.designs import write_template

    # The simulator's files are large and tied to this machine, so the folder does not keep them.
    calls = len(runner.commands)
    with tempfile.TemporaryDirectory(prefix="macsim-") as work:
        if simulator == "icarus":
            compile = ["iverilog", "-g2005", *_DEFINES, "-s", top, "-o", f"{work}/sim", *files]
            start = ["vvp", "-n", f"{work}/sim"]
        else:
            write_template("main.cpp", runner.folder / "tb/main.cpp", name=top.removesuffix("_tb"))
            shutil.copy(runner.folder / "tb/main.cpp", work)
            compile = ["verilator", "--cc", "--exe", "--build", "-j", "2", "--no-timing"]
            compile += ["-Wno-fatal", "-Wno-lint", "-Wno-style", "-MAKEFLAGS", "OPT_GLOBAL=-O0"]
            compile += ["-MAKEFLAGS", "OPT_FAST=-O0", *_DEFINES, "--top-module", top]
            compile += ["--Mdir", f"{work}/obj", "-o", "sim", *files, f"{work}/main.cpp"]
            start = [f"{work}/obj/sim"]
        title = simulator.title()
        try:
            tool = Tool(compile[0], (compile[0],))
            runner.run(tool, compile[1:], "compile", f"Compiling the netlist in {title}")
            tool = Tool(start[0], (start[0],))
            return runner.run(tool, start[1:], "check", f"Simulating the netlist in {title}", False)
        finally:
            for command in runner.commands[calls:]:
                command[:] = [word.replace(work, ".") for word in command]
                command[:] = ["../tb/main.cpp" if w == "./main.cpp" else w for w in command]
