"""Narrower weights for step neurons, from among the scalings of their real weights."""

from dataclasses import dataclass

import numpy as np

from macsim.conversion.step_sums import (
    Answers,
    Flags,
    Integers,
    Neuron,
    best_threshold,
    closest,
    gap,
    sums_of,
)
from macsim.fixed.arrays import Codes, Values

_SCREEN_ROWS = 64  # on each side of the boundary
_PEAKS = 64


@dataclass(frozen=True, eq=False)
class Boundary:
    """A source neuron, in terms of codes: `z = (codes - centre) @ weights + level`."""

    weights: Values
    level: float
    centre: Integers

    def unit(self, weights: Integers) -> float:
        """What 1 stands for in whole weights that imitate this neuron's."""
        total = float(np.abs(weights).sum())
        return (float(np.abs(self.weights).sum()) / total if total else 0.0) or 1.0

    def threshold(self, weights: Integers) -> int:
        """The threshold that puts the boundary of `weights` where this one is."""
        offset = np.clip(np.ceil(-self.level / self.unit(weights)), -(2.0**62), 2.0**62)
        return int(self.centre @ weights) + int(offset)


def narrower(
    neurons: list[Neuron], sources: list[Boundary], data: Answers, guards: Answers
) -> list[Neuron]:
    """Each neuron's coarsest scaling that changes no row of `data`, and no more `guards` than it.

    The narrowest weights that merely part the data could lie anywhere between its rows.
    """
    weights = np.array([neuron.weights for neuron in neurons])
    sums, guard_sums = sums_of(data.codes, weights), sums_of(guards.codes, weights)
    allowed = [
        int(((guard_sums[j] >= neuron.threshold) != guards.fires[j]).sum())
        for j, neuron in enumerate(neurons)
    ]
    for j, source in enumerate(sources):
        near = _near(data, j, sums[j]), _near(guards, j, guard_sums[j])
        weights[j] = _screened(weights[j], source, *near, allowed[j])

    sums, guard_sums = sums_of(data.codes, weights), sums_of(guards.codes, weights)
    chosen = []
    for j, (neuron, source) in enumerate(zip(neurons, sources, strict=True)):
        threshold, changed = best_threshold(sums[j], data.fires[j], source.threshold(weights[j]))
        kept = not changed and ((guard_sums[j] >= threshold) != guards.fires[j]).sum() <= allowed[j]
        other = not np.array_equal(weights[j], neuron.weights)
        chosen.append(Neuron(weights[j], threshold) if kept and other else neuron)
    return chosen


def _near(answers: Answers, neuron: int, sums: Integers) -> tuple[Codes, Flags]:
    rows = closest(sums, answers.fires[neuron], _SCREEN_ROWS)
    return answers.codes[rows], answers.fires[neuron, rows]


def _screened(
    weights: Integers,
    source: Boundary,
    data: tuple[Codes, Flags],
    guards: tuple[Codes, Flags],
    allowed: int,
) -> Integers:
    """The first scaling that passes on the rows nearest the boundary, or else `weights`."""
    peak = int(np.abs(weights).max())
    if not peak:
        return weights
    peaks = np.unique(np.rint(np.geomspace(1, peak, _PEAKS)))
    shape = source.weights / np.abs(source.weights).max()
    options = np.rint(peaks[:, None] * shape).astype(np.int64)
    low, high = gap(sums_of(data[0], options), data[1])
    for index in np.flatnonzero(low <= high):
        option: Integers = options[index]
        threshold = min(max(source.threshold(option), int(low[index])), int(high[index]))
        if ((sums_of(guards[0], option) >= threshold) != guards[1]).sum() <= allowed:
            return option
    return weights
