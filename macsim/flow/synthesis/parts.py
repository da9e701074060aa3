"""What the tools need to know about each device and its family."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from macsim.arch.devices import Device, Resources


@dataclass(frozen=True)
class Toolchain:
    synth: str  #: Yosys's command
    placer: str = ""
    packer: str = ""
    constraints: str = ""  #: the suffix of a file of pins, which is also nextpnr's option for it
    routed: tuple[str, str] = ("", "")  #: nextpnr's option for its result, and that file
    bitstream: str = ""


TOOLCHAINS = {
    "ice40": Toolchain(
        "synth_ice40",
        "nextpnr-ice40",
        "icepack",
        "pcf",
        ("--asc", "routed.asc"),
        "bitstream.bin",
    ),
    "ecp5": Toolchain(
        "synth_ecp5",
        "nextpnr-ecp5",
        "ecppack",
        "lpf",
        ("--textcfg", "routed.config"),
        "bitstream.bit",
    ),
    "xc7": Toolchain("synth_xilinx -family xc7 -flatten -noiopad -noclkbuf"),
}


@dataclass(frozen=True)
class Part:
    """A device in its usual package, at the slowest speed grade."""

    options: tuple[str, ...]
    package: str
    pins: int


PARTS = {
    "up5k": Part(("--up5k",), "sg48", 39),
    "hx8k": Part(("--hx8k",), "ct256", 206),
    "ecp5-25k": Part(("--25k", "--speed", "6"), "CABGA381", 197),
    "ecp5-85k": Part(("--85k", "--speed", "6"), "CABGA381", 205),
    "xc7": Part((), "xc7a35tcsg324-1", 210),
}

#: For each start of a cell type's name, the resource that it takes and how many. The first wins.
_CELLS = {
    "SB_LUT4": ("logic_cells", 1),
    "SB_DFF": ("flip_flops", 1),
    "SB_MAC16": ("dsps", 1),
    "SB_RAM40": ("block_rams", 1),
    "SB_SPRAM": ("large_rams", 1),
    "CCU2C": ("logic_cells", 2),
    "TRELLIS_DPR16X4": ("logic_cells", 6),
    "TRELLIS_FF": ("flip_flops", 1),
    "MULT18X18D": ("dsps", 1),
    "DP16KD": ("block_rams", 1),
    "PDPW16KD": ("block_rams", 1),
    "LUT": ("logic_cells", 1),
    "INV": ("logic_cells", 1),
    "SRL": ("logic_cells", 1),
    "FD": ("flip_flops", 1),
    "DSP48": ("dsps", 1),
    "RAMB18": ("block_rams", 1),
    "RAMB36": ("block_rams", 2),
    "RAM32X1S": ("logic_cells", 1),
    "RAM64X1S": ("logic_cells", 1),
    "RAM32X1D": ("logic_cells", 2),
    "RAM64X1D": ("logic_cells", 2),
    "RAM128X1S": ("logic_cells", 2),
    "RAM": ("logic_cells", 4),
}


def count_cells(cells: Mapping[str, int], device: Device) -> Resources:
    """What a netlist's cells take. Packing can only raise the count of logic cells."""
    used: Counter[str] = Counter()
    for kind, number in cells.items():
        if start := next((start for start in _CELLS if kind.startswith(start)), None):
            resource, each = _CELLS[start]
            used[resource] += each * number
    if device.family == "ice40":
        used["logic_cells"] = max(used["logic_cells"], used["flip_flops"], cells.get("SB_CARRY", 0))
    return Resources(**used)
