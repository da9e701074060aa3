"""The processor and the libraries that a benchmark ran on."""

import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from macsim import __version__, kernels
from macsim.timing.peers import LIBRARIES, blas


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M):
            return found[1]
    return platform.processor() or platform.machine()


def describe_machine() -> dict[str, Any]:
    versions = {"macsim": __version__, "python": platform.python_version()}
    for name in ("numpy", "numba", *LIBRARIES):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {
        "processor": _processor(),
        "instruction_set": kernels.instruction_set(),
        "most_threads": kernels.most_threads(),
        "blas": blas(),
        "versions": versions,
    }
