"""Whether a hyperplane separates two sets of rows, and by how wide a margin.

Each row gains an input fixed at 1, and is negated if it should not fire. Weights `w` then separate
the rows `A` if `A w > 0`. Both searches work on a few rows at a time, and add those that their
answer gets wrong. Few rows that cannot be separated settle it for all, and a margin is always
measured on all.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from macsim.fixed.arrays import Values

SECONDS = 4.0
_BLOCK = 2**20
_BATCH = 64
_MOST_MARGIN_INPUTS = 1024  # Least squares cannot be interrupted, so it must be small.
_LEAST_GAP = 1e-9  # Of a feature's size. The solver cannot tell less from none.

Indices: TypeAlias = NDArray[np.intp]
#: Weights or None, and which of the rows must be kept.
_Solution: TypeAlias = tuple[Values | None, NDArray[np.bool_] | slice]


@dataclass(frozen=True)
class Separation:
    """`separable` is None if time ran out. Unless `widest`, a wider margin may exist."""

    separable: bool | None
    radius: float
    margin: float | None = None
    widest: bool = False

    @property
    def bound(self) -> float | None:
        """Novikoff's bound on the updates from zero weights, which any true margin gives."""
        return None if self.margin is None else (self.radius / self.margin) ** 2


class _OutOfTime(Exception):
    pass


class Rows:
    """Rows to separate in one or several ways, all within `seconds`."""

    def __init__(self, x: Values, seconds: float = SECONDS) -> None:
        import scipy.optimize

        self._x, self._solvers = x, scipy.optimize
        squares = max(np.einsum("ij,ij->i", block, block).max() for block in self._blocks())
        self._radius = float(np.sqrt(squares + 1))
        self._batch = max(_BATCH, x.shape[1])
        self._deadline = time.monotonic() + seconds

    def separate(self, fires: NDArray[np.bool_], guess: Values) -> Separation:
        """`guess` is weights and then a bias. If they separate the rows, no program is needed."""
        signs = np.where(fires, 1.0, -1.0)
        guess = guess.astype(np.float64)
        z = self._sums(guess)
        guess[-1] -= (z[fires].min() + z[~fires].max()) / 2
        margin = self._margin(signs, guess)
        chosen = np.argsort(signs * z)[: self._batch]
        with suppress(_OutOfTime):
            # Least squares is far quicker. If it fails, it has found the rows to blame.
            if self._x.shape[1] <= _MOST_MARGIN_INPUTS:
                found, chosen = self._search(signs, chosen, self._shortest_weights)
                widest = 0 if found is None else self._margin(signs, found)
                if widest > 0 and widest >= margin * (1 - 1e-6):
                    return Separation(True, self._radius, widest, widest=True)
            if margin <= 0:
                found, _ = self._search(signs, chosen, self._any_weights)
                if found is None:
                    return Separation(False, self._radius)
                margin = self._margin(signs, found)
        if margin <= 0:
            return Separation(None, self._radius)
        return Separation(True, self._radius, margin)

    def _blocks(self) -> Iterator[Values]:
        size = max(1, _BLOCK // self._x.shape[1])
        for start in range(0, len(self._x), size):
            yield self._x[start : start + size].astype(np.float64)

    def _sums(self, w: Values) -> Values:
        return np.asarray(np.concatenate([block @ w[:-1] for block in self._blocks()]) + w[-1])

    def _margin(self, signs: Values, w: Values) -> float:
        return float((signs * self._sums(w)).min() / (np.linalg.norm(w) or 1))

    def _seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise _OutOfTime
        return left

    def _search(
        self, signs: Values, chosen: Indices, solve: Callable[[Values], _Solution]
    ) -> tuple[Values | None, Indices]:
        """Weights with `A w >= 1` or None, and the rows that the answer rests on."""
        while True:
            self._seconds_left()
            rows = np.column_stack([self._x[chosen], np.ones(len(chosen))]) * signs[chosen, None]
            w, needed = solve(rows)
            if w is None:
                return None, chosen[needed]
            slack = signs * self._sums(w)
            slack[chosen] = np.inf
            worst = np.argsort(slack)[: self._batch]
            if not len(worst := worst[slack[worst] < 1 - 1e-7]):
                return w, chosen
            chosen = np.concatenate([chosen[needed], worst])

    def _any_weights(self, rows: Values) -> _Solution:
        """The linear program: the greatest `t` with `A w >= t`, for weights from -1 to 1.

        It always has a solution, which solvers find more surely than a proof that there is none.
        The columns are evened out, since they drop tiny entries.
        """
        sizes = np.abs(rows).max(axis=0)
        sizes[sizes == 0] = 1
        result: Any = self._solvers.linprog(
            np.append(np.zeros(rows.shape[1]), -1.0),
            A_ub=np.column_stack([-rows / sizes, np.ones(len(rows))]),
            b_ub=np.zeros(len(rows)),
            bounds=(-1, 1),
            method="highs-ipm" if len(rows) > _BATCH else "highs",
            options={"time_limit": self._seconds_left()},
        )
        if not result.success:
            raise _OutOfTime
        w, t = result.x[:-1] / sizes, result.x[-1]
        return w / t if t > _LEAST_GAP else None, slice(None)

    def _shortest_weights(self, rows: Values) -> _Solution:
        """Least distance programming, by Lawson and Hanson's reduction to least squares."""
        system = np.vstack([rows.T, np.ones(len(rows))])
        wanted = np.append(np.zeros(rows.shape[1]), 1.0)
        try:
            mixture, _ = self._solvers.nnls(system, wanted, maxiter=10 * len(rows))
        except RuntimeError:
            return None, slice(None)
        residual = system @ mixture - wanted
        return residual[:-1] / -residual[-1] if residual[-1] < -1e-13 else None, mixture > 0
