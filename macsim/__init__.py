"""Bit-exact simulation of MAC arrays and fixed-point neurons, from a model to verified Verilog."""

import importlib
import os
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# In a checkout, `hdl/` and `kernels/` lie beside this package instead of inside it.
_checkout = os.path.dirname(__path__[0])  # noqa: PTH120
if os.path.isfile(f"{_checkout}/kernels/jit.py"):  # noqa: PTH113
    __path__.append(_checkout)

# Names load on first use, so that a command pays only for what it needs.
_HOMES = {
    "macsim.errors": ("CheckFailed", "MacsimError"),
    "macsim.fixed": ("Encoding", "Format", "Mac"),
    "macsim.network": ("Dense", "Model"),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'macsim' has no attribute {name!r}")
    globals()[name] = found = getattr(importlib.import_module(_HOME_OF[name]), name)
    return found


def __dir__() -> list[str]:
    return __all__
