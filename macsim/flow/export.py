"""Exports an integer network for other tools."""

import importlib
import json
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
    network: IntegerNetwork,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    built: str | os.PathLike[str] | None = None,
) -> list[Path]:
    """Write all that is needed to recompute the network's outputs, and return the files.

    `format` is `npz`, `hex` (a folder), `c` or `qonnx`. By default the path's suffix decides:
    `.npz`, `.hex`, `.h` or `.onnx`. Only an earlier export of the same format is replaced.

    With `built`, the folder of a loadable design, the format is `image`: a folder with the bytes
    that make that design run this network.
    """
    if isinstance(network, Model):
        raise MacsimError("a float Model has no integers to export; call macsim.convert first")
    if not isinstance(network, IntegerNetwork):
        raise MacsimError(
            f"export takes a Network, not a {type(network).__name__}; "
            "get one from macsim.convert or macsim.load"
        )
    format = choose_format(path, format, built)
    if built is not None:
        return _export_image(network, Path(path), Path(built))
    writer = _FORMATS[format][1]
    write = getattr(importlib.import_module(f"macsim.writers.{writer}"), f"write_{writer}")
    files: list[Path] = write(network, Path(path))
    return files


def _export_image(network: IntegerNetwork, path: Path, built: Path) -> list[Path]:
    from macsim.arch.loading import image
    from macsim.flow.summary import describe_encodings
    from macsim.flow.synthesis.source import Source
    from macsim.readers.network import read_network
    from macsim.writers.files import check_kind, staged_folder

    source = Source.read(built)
    arch = source.report.get("arch")
    if not source.loadable:
        raise MacsimError(f"the design in {built} has fixed weights; build it with --loadable")
    files = {
        "image.bin": image(read_network(built / "network.macsim"), network, str(arch)),
        "encodings.json": (json.dumps(describe_encodings(network), indent=2) + "\n").encode(),
    }
    check_kind(path, "image.bin")
    with staged_folder(path) as folder:
        for name, content in files.items():
            (folder / name).write_bytes(content)
    return [path / name for name in files]


def choose_format(path: str | os.PathLike[str], format: str | None, built: object = None) -> str:
    wanted = str(format).lower() == "image"
    if built is not None and (wanted or format is None):
        suffix = Path(path).suffix.lower()
        if not wanted and any(suffix in suffixes for suffixes, _ in _FORMATS.values()):
            raise MacsimError(
                f"--for writes an image, which is a folder and not a {suffix} export; "
                "name a folder, or leave out --for"
            )
        return "image"
    if built is not None or wanted:
        raise MacsimError(
            "an image is made for one loadable design; give --for DIR, and no other --format"
        )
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


def export_file(
    source: Path, path: Path, format: str | None, built: Path | None
) -> dict[str, object]:
    """Export the network in the file `source`, and report what was written."""
    from macsim.flow.loading import load
    from macsim.flow.summary import describe

    format, network = choose_format(path, format, built), load(source)
    if not isinstance(network, IntegerNetwork):
        raise MacsimError(
            f"{source} is a float model, which has no integers to export; first run "
            f"`macsim convert {source} --data FILE -o NET.macsim`, and export NET.macsim"
        )
    files = [str(file) for file in export(network, path, format, built=built)]
    return {"format": format, "output": str(path), "files": files, "network": describe(network)}
