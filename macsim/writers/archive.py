"""Zips of arrays, whose bytes depend on their content alone."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from numpy.lib import format as npy
from numpy.typing import NDArray


def write_archive(file: BinaryIO, members: Mapping[str, bytes | NDArray[Any]], mark: bytes) -> None:
    """Write a zip with `mark` as its comment. It is uncompressed, since zlib's builds differ."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = mark
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)  # Dated 1980.
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            # The size tells zipfile whether the member needs zip64.
            entry.file_size = len(content) if isinstance(content, bytes) else content.nbytes
            with archive.open(entry, "w") as stream:
                if isinstance(content, bytes):
                    stream.write(content)
                else:
                    little = content.astype(content.dtype.newbyteorder("<"), copy=False)
                    npy.write_array(stream, little, allow_pickle=False)


def has_mark(path: Path, mark: bytes) -> bool:
    """Whether `write_archive` wrote `path` with this mark. A zip ends with its comment."""
    ending = len(mark).to_bytes(2, "little") + mark
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(ending), 0))
        return file.read() == ending
