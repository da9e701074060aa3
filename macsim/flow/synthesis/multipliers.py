"""Finds a netlist's multipliers, and what each would gain from DSP blocks."""

from collections.abc import Sequence
from dataclasses import dataclass

from macsim.arch.area.dsps import blocks_for
from macsim.arch.devices import Device
from macsim.flow.synthesis.netlist import Bit, Netlist, parameter


@dataclass(frozen=True)
class Multiplier:
    cell: str
    widths: tuple[int, int]  #: of its operands, the wider first
    blocks: int  #: the DSP blocks that it would take; 0 if it is too narrow for one
    saving: int  #: the one-bit partial products that it has in logic


def find_multipliers(netlist: Netlist, device: Device) -> list[Multiplier]:
    found = []
    for name, cell in netlist.cells.items():
        if cell["type"] == "$mul":
            a, b = sorted((cell["connections"][port] for port in "AB"), key=len, reverse=True)
            blocks = blocks_for(len(a), len(b), parameter(cell, "Y_WIDTH"), device.family)
            found.append(Multiplier(name, (len(a), len(b)), blocks, _live(a) * _live(b)))
    return found


def _live(operand: Sequence[Bit]) -> int:
    """Zeros, and copies of a sign, cost next to nothing."""
    return len({bit for bit in operand if isinstance(bit, int)}) + operand.count("1") // 2
