"""Writes a network as a folder of `$readmemh` files, with their sizes and all other settings."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from macsim.errors import MacsimError
from macsim.network import IntegerNetwork
from macsim.writers.files import MANIFEST, staged_folder
from macsim.writers.parts import Array, Part, about, parts, quoted

_INDEX, _PARAMETERS = "network.json", "network.vh"


def write_memories(network: IntegerNetwork, path: Path) -> list[Path]:
    if path.is_file():
        raise MacsimError(f"{path} is a file, but a hex export is a folder; choose another name")
    if (path / MANIFEST).exists() and not (path / _PARAMETERS).exists():
        raise MacsimError(
            f"{path} holds another command's files, which this would replace; choose another folder"
        )
    index, parameters = about(network), ["// Written by macsim export. Include it in a module."]
    with staged_folder(path) as folder:
        for part in parts(network):
            memories = {}
            for name, array in part.arrays.items():
                memories[name] = memory = _describe(f"{part.stem}_{name}.hex", array)
                heading = f"// {_title(part)}: {name}, {memory['shape']} of {memory['format']}\n"
                (folder / memory["file"]).write_bytes((heading + _words(array)).encode())
            index[part.stem] = part.settings | {"memories": memories}
            parameters += ["", f"// {_title(part)}", *_parameters(part)]
        (folder / _INDEX).write_bytes(json.dumps(index, indent=1).encode() + b"\n")
        (folder / _PARAMETERS).write_bytes("\n".join([*parameters, ""]).encode())
        return [path / file.name for file in sorted(folder.iterdir())]


def _title(part: Part) -> str:
    layer = part.settings.get("layer")
    return part.stem if layer is None else f"{part.stem}, in layer {quoted(layer)}"


def _bits(array: Array) -> int:
    return array.format.bits if array.format else 64


def _describe(file: str, array: Array) -> dict[str, Any]:
    return {
        "file": file,
        "shape": list(array.values.shape),
        "format": str(array.format or "float64"),
        "bits": _bits(array),
    }


def _words(array: Array) -> str:
    """One word a line: two's complement, a bipolar code's one bit, or a float64's 64 bits."""
    values, bits = array.values.ravel(), _bits(array)
    if array.format is None:
        values = values.view(np.uint64)
    elif array.format.bipolar:
        values = values > 0
    mask, digits = (1 << bits) - 1, f"0{(bits + 3) // 4}x"
    return "".join(f"{word & mask:{digits}}\n" for word in values.tolist())


def _parameters(part: Part) -> list[str]:
    settings = {name: one for name, one in part.settings.items() if name != "layer"}
    for name, array in part.arrays.items():
        settings |= {f"{name}_bits": _bits(array), f"{name}_words": array.values.size}
    return [
        f"localparam {f'{part.stem}_{name}'.upper()} = {_literal(setting)};"
        for name, setting in settings.items()
    ]


def _literal(setting: int | str) -> str:
    if isinstance(setting, str):
        return f'"{setting}"'
    return str(setting) if abs(setting) < 2**31 else f"64'sh{setting % 2**64:x}"
