"""Reads SCALE-Sim's topology files: a matrix product or a convolution on each row."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import replace

from macsim.arch.gemm import Gemm, Window
from macsim.errors import MacsimError
from macsim.readers.cells import is_number, quoted
from macsim.readers.files import reading
from macsim.readers.sheet import SEPARATORS, open_sheet
from macsim.readers.topology_columns import NEUTRAL, PRODUCT, Columns
from macsim.readers.typed import at_line, read_text, whole_number

MAX_BYTES = 16 * 2**20
MAX_LAYERS = 100_000

_RATIO = re.compile(r"([0-9]{1,9}) *: *([0-9]{1,9})(?::00)?")  # A spreadsheet sees a time in 2:4.


def read_topology(path: str | os.PathLike[str]) -> tuple[Gemm, ...]:
    """The layers in a topology file, in order. docs/scalesim.md describes the format."""
    with reading(path) as file:
        text = read_text(file, MAX_BYTES, "a topology")
        with open_sheet(io.BytesIO(text.encode()), None) as sheet:
            # The sheet's idea of a title suits data: it would drop a layer with a short row.
            lines = replace(sheet, skip=0, header=["whole", "file"]).lines()
            rows = [(number, sheet.split(line)) for number, line in _limited(lines)]
        if layers := tuple(_layers(rows)):
            return layers
        raise MacsimError("it has no layers; give rows of name,M,N,K, such as fc1,64,32,16")


def _limited(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    for count, line in enumerate(lines):
        if count > MAX_LAYERS:
            raise MacsimError(f"it has more than {MAX_LAYERS:,} layers; split it")
        yield line


def _layers(rows: list[tuple[int, list[str]]]) -> Iterator[Gemm]:
    columns, count = None, 0
    first_header = next((line for line, cells in rows if Columns.is_header(cells)), 0)
    for line, typed in rows:
        with at_line(line):
            if Columns.is_header(typed):
                columns = Columns.named(typed)
                continue
            cells = _uncommented(typed)
            numbers = sum(map(is_number, cells))
            above_table = columns is None and numbers < (len(PRODUCT) if first_header else 1)
            if _is_title(cells) or (above_table and not _hides_sizes(cells)):
                continue
            if columns is None or not columns.places:
                columns = Columns.shaped(cells, columns)
            yield _layer(cells, columns, f"layer{count}")
            count += 1


def _uncommented(cells: list[str]) -> list[str]:
    kept = []
    for cell in cells:
        text, *comment = re.split(r"(?:^|\s)(?:#|//)", cell, maxsplit=1)
        kept.append(text.strip())
        if comment and (len(kept) > 1 or not text):
            break
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _is_title(cells: list[str]) -> bool:
    return not cells or (len(cells) == 1 and not _hides_sizes(cells))


def _hides_sizes(cells: list[str]) -> bool:
    """Whether a row ends in sizes that another separator than the file's has kept together."""
    last = re.split(f"[{SEPARATORS}]+", cells[-1].strip(SEPARATORS))[-len(PRODUCT) :]
    return len(last) == len(PRODUCT) and all(map(str.isdigit, last))


def _layer(cells: list[str], columns: Columns, unnamed: str) -> Gemm:
    fields = columns.fields(cells)
    name = fields.get("name") or unnamed
    for index, cell in enumerate(cells):
        if cell != name and (_RATIO.fullmatch(cell) or index == columns.places.get("sparsity")):
            _refuse_sparsity(cell)
    for field, neutral in NEUTRAL.items():
        if fields.get(field) and whole_number(fields[field], field, 0) != neutral:
            raise MacsimError(
                f"a {field} of {fields[field]} is not modelled; set it to {neutral}, and give "
                "the sizes that it results in"
            )
    sizes = [whole_number(fields.get(field, ""), field) for field in columns.sizes]
    if columns.sizes == PRODUCT:
        m, n, k = sizes
        return Gemm(name, m, n, k)
    height, width, filter_height, filter_width, channels, filters, stride = sizes
    second = fields.get("second stride")
    across = whole_number(second, "second stride") if second else None
    groups = channels if "DP" in name else 1
    window = Window(height, width, filter_height, filter_width, channels // groups, stride, across)
    return Gemm.convolution(name, window, filters, groups)


def _refuse_sparsity(cell: str) -> None:
    ratio = _RATIO.fullmatch(cell)
    if cell and not (ratio and 0 < int(ratio[1]) <= int(ratio[2])):
        raise MacsimError(f"{quoted(cell)} is no N:M sparsity ratio; write 1:1, or leave it out")
    if ratio and int(ratio[1]) < int(ratio[2]):
        raise MacsimError(
            f"N:M sparsity ({cell}) is not modelled; write 1:1 to simulate the layer as dense"
        )
