"""Yosys's part: from `design.v` to a netlist of the device's cells."""

import re
from dataclasses import dataclass

from macsim.arch.devices import Device
from macsim.flow.synthesis.multipliers import Multiplier, choose, find_multipliers
from macsim.flow.synthesis.netlist import Netlist
from macsim.flow.synthesis.parts import TOOLCHAINS
from macsim.flow.synthesis.tools import Runner

_NOT_PRODUCTS = re.compile(r"//.*|/\*(?s:.*?)\*/|@\s*\*|\(\*|\*\)")
_LIBRARIES = {
    "ice40": "+/ice40/cells_sim.v",
    "ecp5": "+/ecp5/cells_sim.v +/ecp5/cells_bb.v",
    "xc7": "+/xilinx/cells_sim.v +/xilinx/cells_xtra.v",
}


@dataclass(frozen=True)
class Mapped:
    netlist: Netlist
    in_dsps: list[Multiplier]
    in_logic: list[Multiplier]


def map_design(runner: Runner, verilog: str, top: str, device: Device, abc: bool) -> Mapped:
    """Write `netlist.json` and `netlist.v`. With no multiplier, this is Yosys's plain script."""
    runner.write("design.v", verilog)
    script = ["read_verilog design.v"]
    multipliers: list[Multiplier] = []
    if "*" in _NOT_PRODUCTS.sub("", verilog):
        script += _flattened(top, device)
        runner.yosys("survey", [*script, "write_json survey.json"], "Finding the multipliers")
        multipliers = find_multipliers(Netlist.read(runner.folder / "survey.json", top), device)
    in_dsps = choose(multipliers, device.resources.dsps)
    in_logic = [multiplier for multiplier in multipliers if multiplier not in in_dsps]
    if in_logic:
        script += [
            "# These multipliers stay in logic.",
            f"alumacc {' '.join(f'c:{multiplier.cell}' for multiplier in in_logic)}",
        ]
    script += [
        synth_command(top, device, dsps=bool(in_dsps), abc=abc),
        "write_json netlist.json",
        "write_verilog -noattr netlist.v",
    ]
    runner.yosys("synth", script, "Synthesizing in Yosys")
    return Mapped(Netlist.read(runner.folder / "netlist.json", top), in_dsps, in_logic)


def _flattened(top: str, device: Device) -> list[str]:
    """Commands that leave each multiplier at its true width, under a name that every run gives."""
    return [
        f"read_verilog -lib -specify {_LIBRARIES[device.family]}",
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
    return " ".join(words)
