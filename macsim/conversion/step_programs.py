"""Integer programs for a step neuron's weights, solved by HiGHS on the rows that matter.

The variables are the weights, the threshold, and then whatever the objective needs.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.conversion.step_sums import Flags, Integers, closest, gap, sums_of
from macsim.fixed.arrays import Codes, Values

#: The solver's bounds stay within this. Near 2**31 it stalls, whatever its limit on nodes.
LARGEST = 2**17

_ROUNDS = 40
_NARROWEST_NODES, _NEAREST_NODES = 1000, 50
_NEAREST_SEARCHES = 4
_TOLERANCE = 1e-6


class Program:
    """The weights that part `codes` as `fires` does. `guide` holds real weights that nearly do.

    Few rows bind, so it starts with those nearest the guide's boundary and adds any that a
    solution gets wrong. A solution is returned only if it is right on all rows in exact integers.
    `searches` counts the solves in whole numbers, which are the costly ones.
    """

    def __init__(self, codes: Codes, fires: Flags, guide: Values) -> None:
        self._codes, self._fires, self._guide = codes, fires, guide
        self._inputs, self.searches = codes.shape[1], 0
        self._values = codes - np.rint(codes.mean(axis=0))  # Small numbers suit the solver.
        self._held = closest(self._values @ guide, fires, 2 * self._inputs)

    def narrowest(self, low: Integers, high: Integers) -> Integers | None:
        """Of least rank, and then of least total magnitude. Each weight has its guide's sign."""
        inputs, signs = self._inputs, np.sign(self._guide)
        # One more variable bounds every weight's rank.
        ranks = np.hstack([np.diag(-2 * signs), np.zeros((inputs, 1)), np.ones((inputs, 1))])
        limits = ranks, -(signs < 0).astype(float)
        first = self._solve(np.r_[np.zeros(inputs + 1), 1], limits, low, high, proof=True)
        if first is None:
            return None
        least, most = within(int(rank(first)))
        low, high = np.maximum(low, least), np.minimum(high, most)
        second = self._solve(np.r_[signs, 0, 0], limits, low, high, proof=True)
        return first if second is None else second

    def nearest(self, low: Integers, high: Integers) -> Integers | None:
        """Weights near the guide, by the sum of their distances."""
        inputs, same = self._inputs, np.eye(self._inputs)
        # One more variable for each weight bounds its distance.
        sides = [np.hstack([sign * same, np.zeros((inputs, 1)), same]) for sign in (1, -1)]
        stride = int(max(-low.min(), high.max())) // LARGEST + 1  # Wider weights move in strides.
        limits = np.vstack(sides), np.r_[self._guide, -self._guide] / stride
        cost = np.r_[np.zeros(inputs + 1), np.ones(inputs)]
        found = self._solve(cost, limits, -(-low // stride), high // stride, proof=False)
        return None if found is None else found * stride

    def _solve(
        self,
        cost: NDArray[Any],
        limits: tuple[NDArray[Any], NDArray[Any]],
        low: Integers,
        high: Integers,
        *,
        proof: bool,
    ) -> Integers | None:
        """Minimise `cost`, where `limits` is `(A, b)` for `A @ variables >= b`."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        inputs, others = self._inputs, len(cost) - self._inputs
        bounds = Bounds(np.r_[low, [-np.inf] * others], np.r_[high, [np.inf] * others])
        nodes, slack = (_NARROWEST_NODES, 0.0) if proof else (_NEAREST_NODES, 0.5)
        whole = False  # Rows are gathered with real weights first, which is far cheaper.
        for _ in range(_ROUNDS):
            if not proof and self.searches == _NEAREST_SEARCHES:
                break
            self.searches += whole
            fires = self._fires[self._held]
            rows = np.zeros((len(fires), len(cost)))
            rows[:, :inputs], rows[:, inputs] = self._values[self._held], -1
            parted = LinearConstraint(
                rows, np.where(fires, 0, -np.inf), np.where(fires, np.inf, -1)
            )
            found = milp(
                cost,
                constraints=[parted, LinearConstraint(*limits)],
                integrality=np.r_[[whole] * inputs, False, [whole and proof] * (others - 1)],
                bounds=bounds,
                options={"node_limit": nodes, "mip_rel_gap": slack},
            ).x
            if found is None:
                return None
            weights: Integers = np.clip(np.rint(found[:inputs]), low, high).astype(np.int64)
            if whole or np.abs(found[:inputs] - weights).max() < _TOLERANCE:
                least, most = gap(sums_of(self._codes, weights), self._fires)
                if least <= most:
                    return weights
            z = self._values @ found[:inputs] - found[inputs]
            near = np.setdiff1d(closest(z, self._fires, inputs), self._held)
            if (np.where(self._fires, z, -1 - z)[near] < -_TOLERANCE).any():
                self._held = np.concatenate([self._held, near])
            elif whole:
                break
            else:
                whole = True
        return None


def rank(weights: Integers) -> Integers:
    """The place of the widest weight in 0, -1, 1, -2, 2..., the order in which formats gain them.

    >>> rank(np.array([[1, -2], [2, -1]]))
    array([3, 4])
    """
    return np.asarray((2 * np.abs(weights) - (weights < 0)).max(axis=-1))


def within(rank: int) -> tuple[int, int]:
    """The lowest and the highest weight of at most that rank."""
    return -((rank + 1) // 2), rank // 2
