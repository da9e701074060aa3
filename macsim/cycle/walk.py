"""The address generator's clock: it follows the loops of `macsim.arch.walk`, a beat at a time.

Its registers and its program share one flat array:

    ADDRESS _Y _X FILL _HEIGHT _WIDTH   the present beat, and the size of its layer's map
    _LOOPS                              where that layer's loops start
    for each layer, its loops that turn, innermost first:    left, count - 1, a jump (4 words)
        and then the way to the next layer:    -1, where its loops start, a jump, height, width
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.arch.walk import Walk, leap
from macsim.kernels.jit import inline

ADDRESS, _Y, _X, FILL, _HEIGHT, _WIDTH, _LOOPS = range(7)
_REGISTERS, _LOOP_WORDS = 7, 6


def walker(walks: Sequence[Walk]) -> NDArray[np.int64]:
    """The generator at the first beat. Its second half is a copy, for `restart`."""
    words, links = [*walks[0].start, *walks[0].size, _REGISTERS], []
    for number, walk in enumerate(walks):
        for count, jump in zip(walk.counts[::-1], walk.jumps[::-1], strict=True):
            words += [count - 1, count - 1, *jump] if count > 1 else []
        links.append(len(words) + 1)
        words += [-1, 0, *leap(walks, number), *walks[(number + 1) % len(walks)].size]
        words[links[-1]] = len(words)
    words[links[-1]] = _REGISTERS
    return np.array(words * 2, np.int64)


@inline
def in_padding(w: Any) -> bool:
    """Whether the beat takes row `w[FILL]` of the fill table, and not element `w[ADDRESS]`."""
    return bool((w[_Y] | w[_X] | w[_HEIGHT] - 1 - w[_Y] | w[_WIDTH] - 1 - w[_X]) < 0)


@inline
def advance(w: Any) -> None:
    """Move on to the next beat. The first layer follows the last."""
    at = w[_LOOPS]
    while w[at] == 0:
        w[at] = w[at + 1]
        at += _LOOP_WORDS
    if w[at] > 0:
        w[at] -= 1
    else:
        w[_LOOPS], w[_HEIGHT], w[_WIDTH] = w[at + 1], w[at + 6], w[at + 7]
    address, y, x, fill = w[at + 2], w[at + 3], w[at + 4], w[at + 5]
    w[ADDRESS] += address
    w[_Y] += y
    w[_X] += x
    w[FILL] += fill


@inline
def restart(w: Any, size: int) -> None:
    """Go back to the first beat. `size` is the array's length."""
    for at in range(size // 2):
        w[at] = w[size // 2 + at]
