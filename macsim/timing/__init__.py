"""Checks kernels and times them side by side.

`suite.bench` turns `settings` into `problem`s. For each, `race` checks the `contenders` and `peers`
against the `reference`, and gives those that are right to the `timer`. Only the timer is imported
here, since Numba reads its settings when it is first imported.
"""

from macsim.timing.timer import Timing, compare, wait_until_idle

__all__ = ["Timing", "compare", "wait_until_idle"]
