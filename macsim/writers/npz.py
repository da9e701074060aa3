"""Writes a network's integers and scales as a NumPy `.npz` file."""

from pathlib import Path

import numpy as np

from macsim.network import IntegerNetwork
from macsim.writers.archive import has_mark, write_archive
from macsim.writers.files import write_file
from macsim.writers.parts import about, parts

_MARK = b"macsim export"


def write_npz(network: IntegerNetwork, path: Path) -> list[Path]:
    members = {f"{name}.npy": np.asarray(fact) for name, fact in about(network).items()}
    for part in parts(network):
        content = part.settings | {name: array.values for name, array in part.arrays.items()}
        members |= {f"{part.stem}_{name}.npy": np.asarray(one) for name, one in content.items()}
    write_file(
        path, lambda file: write_archive(file, members, _MARK), lambda old: has_mark(old, _MARK)
    )
    return [path]
