"""The threads that share a call's rows. The caller is one of them, so it never waits in line.

Numba's own threading layers die either in a forked child or under concurrent callers.
"""

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from numba import config

from macsim.errors import MacsimError


def size() -> int:
    """The most threads that one call uses: NUMBA_NUM_THREADS."""
    return max(1, int(config.NUMBA_NUM_THREADS))


def check_threads(threads: int | None) -> None:
    if threads is not None and threads not in range(1, size() + 1):
        raise MacsimError(
            f"cannot use {threads!r} threads; give from 1 to {size()}, or raise NUMBA_NUM_THREADS"
        )


def _renew() -> None:
    """Threads start on first use, and a forked child inherits none."""
    global _helpers
    _helpers = ThreadPoolExecutor(max(1, size() - 1), thread_name_prefix="macsim")


_helpers: ThreadPoolExecutor
_renew()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)


def share(work: Callable[[], bool], threads: int) -> bool:
    """Run `work` on up to `threads` threads, and tell whether it succeeded on all.

    `work` must take from a common supply until none is left, as a busy helper never joins in.
    """
    futures, held = [], [work]
    with contextlib.suppress(RuntimeError):  # No thread can start, as when Python is exiting.
        for _ in range(threads - 1):
            futures.append(_helpers.submit(lambda: held[0]()))
    results = [work()]
    results += [future.result() for future in futures if not future.cancel()]
    held.clear()  # A cancelled task stays in the queue, and must not keep the arrays alive.
    return all(results)
