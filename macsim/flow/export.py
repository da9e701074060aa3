"""Exports an integer network for other tools."""

import importlib
import os
from pathlib import Path

from macsim.errors import MacsimError
from macsim.network import IntegerNetwork, Model

# Each format's suffixes and writer. A writer is imported only when it is used.
_FORMATS = {
    "npz": ((".npz",), "npz"),
    "hex": ((".hex",), "memories"),
    "c": ((".h", ".hpp"), "header"),
    "qonnx": ((".onnx", ".qonnx"), "qonnx"),
}


def export(
    network: IntegerNetwork, path: str | os.PathLike[str], format: str | None = None
) -> list[Path]:
    """Write all that is needed to recompute the network's outputs, and return the files.

    `format` is `npz`, `hex` (a folder), `c` or `qonnx`. By default the path's suffix decides:
    `.npz`, `.hex`, `.h` or `.onnx`. Only an earlier export of the same format is replaced.
    """
    if isinstance(network, Model):
        raise MacsimError("a float Model has no integers to export; call macsim.convert first")
    if not isinstance(network, IntegerNetwork):
        raise MacsimError(
            f"export takes a Network, not a {type(network).__name__}; "
            "get one from macsim.convert or macsim.load"
        )
    writer = _FORMATS[choose_format(path, format)][1]
    write = getattr(importlib.import_module(f"macsim.writers.{writer}"), f"write_{writer}")
    files: list[Path] = write(network, Path(path))
    return files


def choose_format(path: str | os.PathLike[str], format: str | None) -> str:
    known = ", ".join(_FORMATS)
    if format is not None:
        if (name := str(format).lower()) not in _FORMATS:
            raise MacsimError(f"unknown export format {format!r}; use one of {known}")
        return name
    for name, (suffixes, _) in _FORMATS.items():
        if Path(path).suffix.lower() in suffixes:
            return name
    raise MacsimError(
        f"cannot tell how to write {path}; end its name with .npz, .hex, .h or .onnx, "
        f"or give --format, one of {known}"
    )


def export_file(source: Path, path: Path, format: str | None) -> dict[str, object]:
    """Export the network in the file `source`, and report what was written."""
    from macsim.flow.loading import load
    from macsim.flow.summary import describe

    format, network = choose_format(path, format), load(source)
    if not isinstance(network, IntegerNetwork):
        raise MacsimError(
            f"{source} is a float model, which has no integers to export; first run "
            f"`macsim convert {source} --data FILE -o NET.macsim`, and export NET.macsim"
        )
    files = [str(file) for file in export(network, path, format)]
    return {"format": format, "output": str(path), "files": files, "network": describe(network)}
