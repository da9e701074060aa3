"""A trace of signals, clock by clock, as a VCD waveform or a CSV table."""

import io
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np

from macsim import __version__
from macsim.errors import MacsimError
from macsim.fixed import Format
from macsim.fixed.arrays import Codes
from macsim.writers.files import Ours, check_file, write_file

Signals: TypeAlias = Mapping[str, tuple[Format, Codes]]
_Writer: TypeAlias = Callable[[BinaryIO, range, Signals], None]


def check_trace(path: str | os.PathLike[str]) -> None:
    """Refuse now a path that `write_trace` would refuse later."""
    check_file(path, _kind(path)[1])


def write_trace(path: str | os.PathLike[str], clocks: range, signals: Signals) -> None:
    write, ours = _kind(path)
    write_file(path, lambda file: write(file, clocks, signals), ours)


def _kind(path: str | os.PathLike[str]) -> tuple[_Writer, Ours]:
    kinds = {
        ".csv": (_write_csv, b"clock,rst,s_axis_tvalid,s_axis_tready,issue,"),
        ".vcd": (_write_vcd, b"$version macsim "),
    }
    if (suffix := Path(path).suffix.lower()) not in kinds:
        raise MacsimError(f"{path}: a trace is written as .vcd or .csv; end the name in one")
    write, mark = kinds[suffix]

    def ours(existing: Path) -> bool:
        with existing.open("rb") as file:
            return mark in file.read(128)

    return write, ours


def _write_csv(file: BinaryIO, clocks: range, signals: Signals) -> None:
    table = np.column_stack([np.array(clocks, np.int64), *(codes for _, codes in signals.values())])
    header = ",".join(["clock", *signals])
    np.savetxt(file, table, fmt="%d", delimiter=",", header=header, comments="")


def _write_vcd(file: BinaryIO, clocks: range, signals: Signals) -> None:
    """The clock has a period of 10 ns, and signals change on its rising edges."""
    from vcd import VCDWriter

    table = np.column_stack([codes for _, codes in signals.values()])
    changed = np.ones(table.shape, bool)
    changed[1:] = table[1:] != table[:-1]
    widths = [format.bits for format, _ in signals.values()]

    text = io.TextIOWrapper(file, "ascii", newline="\n")
    version, start = f"macsim {__version__}", 10 * clocks.start
    with VCDWriter(text, "1 ns", date="", version=version, init_timestamp=start) as writer:
        clk = writer.register_var("macsim", "clk", "wire", 1)
        variables = [
            writer.register_var("macsim", name, "wire", bits)
            for name, bits in zip(signals, widths, strict=True)
        ]
        for clock, row, changes in zip(clocks, table, changed, strict=True):
            writer.change(clk, 10 * clock, 1)
            for k in np.flatnonzero(changes).tolist():
                writer.change(variables[k], 10 * clock, int(row[k]) % (1 << widths[k]))
            writer.change(clk, 10 * clock + 5, 0)
    text.detach()
