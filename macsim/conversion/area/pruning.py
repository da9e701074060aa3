"""Weights removed where that saves more than it loses, while the others make up for them.

This is the optimal brain surgeon (Hassibi and Stork, 1993) within each neuron.
"""

from dataclasses import replace

import numpy as np

from macsim.conversion.area.costs import GROWTH, NEURON, TYPICAL_BITS
from macsim.conversion.area.curvature import ROWS, Curvature, curvatures, moved
from macsim.conversion.area.student import Lesson, Student, Trainee
from macsim.fixed.arrays import Values

_WEIGHT = TYPICAL_BITS + GROWTH
_MOST_AT_ONCE = 0.2  # Of a neuron's weights. The curvature holds only nearby.
_SOURCE_SHARE = 0.7


def pruned(student: Student, x: Values, lesson: Lesson, price: float) -> Student:
    """`price` is the loss that one cell is worth."""
    result: Student = []
    costs = np.full(len(student[0].weights), _WEIGHT)
    found = curvatures(student, x, lesson)
    for index, (layer, curvature) in enumerate(zip(student, found, strict=True)):
        if index:
            # A neuron goes with the last weight that reads it, so each bears a part of its cost.
            source = _WEIGHT * result[-1].kept.sum(axis=0) + NEURON
            costs = _WEIGHT + _SOURCE_SHARE * source / np.maximum(layer.kept.sum(axis=1), 1)
        result.append(_thinned(layer, curvature, price * costs))
    return tidied(result, x)


def _thinned(layer: Trainee, curvature: Curvature, worth: Values) -> Trainee:
    weights, kept = layer.weights.copy(), layer.kept.copy()
    neurons = np.arange(weights.shape[1])
    for inputs, hessians in curvature.blocks(layer.kept):
        where = inputs, neurons[:, None]
        w, live, inverse = weights[where], kept[where], np.linalg.inv(hessians)
        for _ in range(int(np.ceil(_MOST_AT_ONCE * inputs.shape[1]))):
            diagonal = np.where(live, np.einsum("nii->ni", inverse), 1)
            ratio = np.where(live, w**2 / (2 * diagonal * worth[inputs]), np.inf)
            if not len(some := np.flatnonzero(ratio.min(axis=1) < 1)):
                break
            least = ratio[some].argmin(axis=1)
            row = inverse[some, least]
            share = row / diagonal[some, least, None]
            w[some] -= w[some, least, None] * share
            inverse[some] -= share[:, :, None] * row[:, None, :]
            live[some, least] = False
        weights[where], kept[where] = w * live, live
    return moved(layer, weights, kept, curvature)


def tidied(student: Student, x: Values) -> Student:
    """Without the weights that read a constant, or that lead to no output."""
    student, x = list(student), x[:ROWS]
    for index, layer in enumerate(student):
        constant = np.ptp(x, axis=0) == 0
        bias = layer.bias + ((x[0] - layer.centre) * constant) @ layer.weights
        kept = layer.kept & ~constant[:, None]
        student[index] = layer = replace(layer, weights=layer.weights * kept, kept=kept, bias=bias)
        x = layer.function(layer.sums(x))
    for index in reversed(range(len(student) - 1)):
        layer = student[index]
        kept = layer.kept & student[index + 1].kept.any(axis=1)
        student[index] = replace(layer, weights=layer.weights * kept, kept=kept)
    return student
