"""Yosys's part: from `design.v` to a netlist of the device's cells."""

import re
from dataclasses import dataclass
from importlib.resources import files

from macsim.arch.area.dsps import choose
from macsim.arch.devices import Device
from macsim.flow.synthesis.multipliers import Multiplier, find_multipliers
from macsim.flow.synthesis.netlist import Netlist
from macsim.flow.synthesis.parts import TOOLCHAINS, count_cells
from macsim.flow.synthesis.tools import Runner

IN_LOGIC = files(__package__) / "in_logic.v.jinja"

_LARGE_RAMS_FIRST = ("memory_libmap -lib +/ice40/spram.txt", "techmap -map +/ice40/spram_map.v")
_NOT_PRODUCTS = re.compile(r"//.*|/\*(?s:.*?)\*/|@\s*\*|\(\*|\*\)")


@dataclass(frozen=True)
class Mapped:
    netlist: Netlist
    in_dsps: list[Multiplier]
    in_logic: list[Multiplier]


def map_design(runner: Runner, verilog: str, top: str, device: Device, abc: bool) -> Mapped:
    """Write `netlist.json` and `netlist.v`. Without clocked multipliers, the script is plain."""
    runner.write("design.v", verilog)
    script = ["read_verilog design.v"]
    multipliers: list[Multiplier] = []
    if "posedge" in verilog and "*" in _NOT_PRODUCTS.sub("", verilog):
        script += _flattened(top)
        runner.yosys("survey", [*script, "write_json survey.json"], "Finding the multipliers")
        multipliers = find_multipliers(Netlist.read(runner.folder / "survey.json", top), device)
    in_dsps = choose(multipliers, device.resources.dsps)
    in_logic = [multiplier for multiplier in multipliers if multiplier not in in_dsps]
    if in_logic:
        runner.write("in_logic.v", IN_LOGIC.read_text(encoding="utf-8"))
        cells = " ".join(f"c:{multiplier.cell}" for multiplier in in_logic)
        script += [f"techmap -map in_logic.v {cells}", "rename -hide w:*multiplier_*.genblk*"]
    synth = synth_command(top, device, dsps=bool(in_dsps), abc=abc)
    ways = [[synth]]
    if device.resources.large_rams and "posedge" in verilog:
        # Yosys's own costs pass a large RAM over unless it saves 32 block RAMs.
        ways.insert(0, [f"{synth} -run :map_ram", *_LARGE_RAMS_FIRST, f"{synth} -run map_ram:"])
    for way in ways:
        writing = ["write_json netlist.json", "write_verilog -noattr netlist.v"]
        runner.yosys("synth", [*script, *way, *writing], "Synthesizing in Yosys")
        netlist = Netlist.read(runner.folder / "netlist.json", top)
        if "large_rams" not in device.excess(count_cells(netlist.kinds, device)):
            break
    return Mapped(netlist, in_dsps, in_logic)


def _flattened(top: str) -> list[str]:
    """Commands that leave each multiplier at its true width, under a name that every run gives."""
    return [
        f"hierarchy -top {top}",
        "proc",
        "flatten",
        "opt -nodffe -nosdff",
        "wreduce",
        "opt_clean",
        "rename -enumerate -pattern multiplier_% t:$mul",
    ]


def synth_command(top: str, device: Device, *, dsps: bool = False, abc: bool = True) -> str:
    words = [TOOLCHAINS[device.family].synth, "-top", top]
    if device.family == "ice40":
        words += ["-dsp"] * dsps + ["-spram"] * bool(device.resources.large_rams)
        words += ["-noabc"] * (not abc)
    elif not dsps:
        words.append("-nodsp")
    return " ".join(words)
