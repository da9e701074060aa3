"""Writes a `.macsim` file."""

import io
import json
import os
from pathlib import Path

from macsim.network import IntegerNetwork, layout
from macsim.writers.archive import has_mark, write_archive
from macsim.writers.files import check_file, write_file

_MARK = b"macsim network"


def network_bytes(network: IntegerNetwork) -> bytes:
    """The file's content. The same network always gives the same bytes."""
    manifest, arrays = layout.flatten(network)
    file = io.BytesIO()
    write_archive(file, {layout.MANIFEST: json.dumps(manifest, indent=1).encode(), **arrays}, _MARK)
    return file.getvalue()


def check_network(path: str | os.PathLike[str]) -> None:
    """Refuse now a path that `save_network` would refuse later."""
    check_file(path, _is_network)


def save_network(network: IntegerNetwork, path: str | os.PathLike[str]) -> None:
    """Write `network` to `path`, which must be new or hold another saved network."""
    write_file(path, network_bytes(network), _is_network)


def _is_network(path: Path) -> bool:
    return has_mark(path, _MARK)
