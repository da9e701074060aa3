"""Writes a matplotlib figure as PNG, SVG or PDF, with a mark by which to know the file again."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from macsim.errors import MacsimError
from macsim.writers.files import check_file, write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MARK = "macsim figure"

# The metadata that holds the mark, and the bytes that it then has in the file.
_KINDS: dict[str, tuple[dict[str, str | None], str]] = {
    "png": ({"Software": _MARK}, f"tEXtSoftware\0{_MARK}"),
    "svg": ({"Creator": _MARK, "Date": None}, f"<dc:title>{_MARK}</dc:title>"),
    "pdf": ({"Creator": _MARK, "CreationDate": None}, f"/Creator ({_MARK})"),
}


def check_figure(path: str | os.PathLike[str]) -> None:
    """Refuse now a path that `write_figure` would refuse later."""
    _kind(path)
    check_file(path, _has_mark)


def write_figure(path: str | os.PathLike[str], figure: "Figure") -> None:
    """Write `figure` in the form that `path` ends in."""
    kind = _kind(path)
    metadata = _KINDS[kind][0]
    write_file(path, lambda file: figure.savefig(file, format=kind, metadata=metadata), _has_mark)


def _kind(path: str | os.PathLike[str]) -> str:
    if (kind := Path(path).suffix.lower()[1:]) not in _KINDS:
        raise MacsimError(f"cannot tell how to write {path}; end its name with .png, .svg or .pdf")
    return kind


def _has_mark(path: Path) -> bool:
    with path.open("rb") as file:
        return _KINDS[_kind(path)][1].encode() in file.read(2**26)
