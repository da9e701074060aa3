"""A trace of signals, clock by clock, as a VCD waveform or a CSV table."""

import io
import os
import re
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

_CELL = re.compile(r"(?P<cell>cell(?P<row>[0-9]+)_[0-9]+)_(?P<register>\w+)")
# How a file of each kind starts. In a table, an array's ports come before its cells.
_CSV_MARK = re.compile(rb"clock,(rst,s_axis_tvalid,s_axis_tready,issue,|[\w,]*cell0_0_)")
_VCD_MARK = re.compile(rb"(?s).{0,112}\$version macsim ")


def check_trace(path: str | os.PathLike[str]) -> None:
    """Refuse now a path that `write_trace` would refuse later."""
    check_file(path, _kind(path)[1])


def write_trace(path: str | os.PathLike[str], clocks: range, signals: Signals) -> None:
    write, ours = _kind(path)
    write_file(path, lambda file: write(file, clocks, signals), ours)


def _kind(path: str | os.PathLike[str]) -> tuple[_Writer, Ours]:
    kinds = {
        ".csv": (_write_csv, _CSV_MARK),
        ".vcd": (_write_vcd, _VCD_MARK),
    }
    if (suffix := Path(path).suffix.lower()) not in kinds:
        raise MacsimError(f"{path}: a trace is written as .vcd or .csv; end the name in one")
    write, mark = kinds[suffix]

    def ours(existing: Path) -> bool:
        with existing.open("rb") as file:
            return mark.match(file.read(2**16)) is not None

    return write, ours


def _write_csv(file: BinaryIO, clocks: range, signals: Signals) -> None:
    table = np.column_stack([np.array(clocks, np.int64), *(codes for _, codes in signals.values())])
    header = ",".join(["clock", *signals])
    np.savetxt(file, table, fmt="%d", delimiter=",", header=header, comments="")


def _scoped(name: str) -> tuple[tuple[str, ...], str]:
    """A signal's scope, and its name there. A viewer then lists one cell's registers at a time."""
    if cell := _CELL.fullmatch(name):
        return ("macsim", f"row{cell['row']}", cell["cell"]), cell["register"]
    return ("macsim",), name


def _write_vcd(file: BinaryIO, clocks: range, signals: Signals) -> None:
    """The clock has a period of 10 ns, and signals change on its rising edges."""
    from vcd import VCDWriter

    widths = [format.bits for format, _ in signals.values()]
    columns = [codes for _, codes in signals.values()]
    table = np.stack(columns, axis=1, dtype=np.uint64, casting="unsafe")
    table &= np.array([(1 << bits) - 1 for bits in widths], np.uint64)

    text = io.TextIOWrapper(file, "ascii", newline="\n")
    version, start = f"macsim {__version__}", 10 * clocks.start
    with VCDWriter(text, "1 ns", date="", version=version, init_timestamp=start) as writer:
        clk = writer.register_var("macsim", "clk", "wire", 1)
        variables = [
            writer.register_var(*_scoped(name), "wire", bits)
            for name, bits in zip(signals, widths, strict=True)
        ]
        if clocks:
            for variable, code in zip([clk, *variables], [1, *table[0].tolist()], strict=True):
                writer.change(variable, start, code)
            writer.change(clk, start + 5, 0)

    # The later clocks are written a whole one at a time, which is several times faster.
    heads = ["b" * (bits > 1) for bits in widths]
    tails = [f"{' ' * (bits > 1)}{variables[k].ident}\n" for k, bits in enumerate(widths)]
    for clock, before, row in zip(clocks[1:], table, table[1:], strict=False):
        changed = np.flatnonzero(row != before)
        pairs = zip(changed.tolist(), row[changed].tolist(), strict=True)
        lines = "".join([f"{heads[k]}{code:b}{tails[k]}" for k, code in pairs])
        text.write(f"#{10 * clock}\n1{clk.ident}\n{lines}#{10 * clock + 5}\n0{clk.ident}\n")
    text.detach()
