"""The one way that macsim compiles with Numba: serial, without the GIL, and cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile an entry point, which Python calls."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inline(function: F) -> F:
    """Compile a step that other kernels call."""
    return cast(F, numba.njit(forceinline=True, error_model="numpy")(function))
