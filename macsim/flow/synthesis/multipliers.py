"""Shares out the DSP blocks. Left alone, Yosys takes as many as it likes."""

from collections.abc import Sequence
from dataclasses import dataclass

from macsim.arch.devices import Device
from macsim.flow.synthesis.netlist import Bit, Netlist, parameter
from macsim.flow.synthesis.parts import TOOLCHAINS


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
            blocks = _blocks(len(a), len(b), parameter(cell, "Y_WIDTH"), device)
            found.append(Multiplier(name, (len(a), len(b)), blocks, _live(a) * _live(b)))
    return found


def _live(operand: Sequence[Bit]) -> int:
    """Zeros, and copies of a sign, cost next to nothing."""
    return len({bit for bit in operand if isinstance(bit, int)}) + operand.count("1") // 2


def _blocks(wide: int, narrow: int, product: int, device: Device) -> int:
    """What Yosys cuts a product into."""
    if narrow < 2 or product < {"ice40": 11, "ecp5": 2, "xc7": 9}[device.family]:
        return 0

    def slices(width: int, most: int) -> int:
        if width <= most:
            return 1
        if device.family == "xc7":  # Its blocks are signed, so each lower slice loses a bit.
            return 1 + -(-(width - most) // 17)
        return -(-width // most)

    first, second = TOOLCHAINS[device.family].dsp
    return slices(wide, first) * slices(narrow, second)


def choose(multipliers: Sequence[Multiplier], blocks: int) -> list[Multiplier]:
    """Those that save the most logic with `blocks` DSP blocks: a knapsack, solved exactly."""
    wanting = [multiplier for multiplier in multipliers if multiplier.blocks]
    if sum(multiplier.blocks for multiplier in wanting) <= blocks:
        return wanting
    best: list[tuple[int, tuple[Multiplier, ...]]] = [(0, ())] * (blocks + 1)
    for multiplier in wanting:
        for room in range(blocks, multiplier.blocks - 1, -1):
            saving, chosen = best[room - multiplier.blocks]
            if saving + multiplier.saving > best[room][0]:
                best[room] = saving + multiplier.saving, (*chosen, multiplier)
    return list(best[blocks][1])
