"""How much the loss rises when a layer's weights move, to second order, neuron by neuron."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from macsim.conversion.area.student import Lesson, Student, Trainee, backward, forward
from macsim.fixed.arrays import Values

ROWS, _LEAST_ROWS, _ROW_WEIGHTS = 3072, 384, 2**26
_MOST_BLOCK, _LEAST_BLOCK, _BLOCK_VALUES = 128, 16, 2**19
_DAMPING = 0.003


@dataclass(frozen=True, eq=False)
class Curvature:
    """Of one layer: its input `x`, its `sums`, and how much each sum matters in each row."""

    x: Values
    sums: Values
    slopes: Values

    @property
    def emphasis(self) -> Values:
        # A row in which a neuron is idle counts a little, since a change may wake it.
        squares = self.slopes**2
        return np.asarray((squares + 0.03 * squares.mean(axis=0)) / len(squares))

    @property
    def centres(self) -> Values:
        """`[inputs][neurons]`: the row about which each neuron's bias makes up for a change."""
        emphasis = self.emphasis
        return np.asarray(self.x.T @ (emphasis / np.maximum(emphasis.sum(axis=0), 1e-300)))

    def blocks(self, kept: NDArray[np.bool_]) -> Iterator[tuple[NDArray[np.intp], Values]]:
        """Some inputs of each neuron, `[neurons][n]`, and their Hessians, `[neurons][n][n]`.

        Every kept weight is in one block. Large layers have small blocks, which bounds the work.
        """
        size = int(np.clip(_BLOCK_VALUES // max(kept.sum(), 1), _LEAST_BLOCK, _MOST_BLOCK))
        order = np.argsort(~kept.T, axis=1, kind="stable")[:, : kept.sum(axis=0).max()]
        roots, centres = np.sqrt(self.emphasis.T), self.centres
        columns, variance = np.ascontiguousarray(self.x.T), self.x.var(axis=0)
        for start in range(0, order.shape[1], size):
            inputs = order[:, start : start + size]
            hessians = np.tile(np.eye(inputs.shape[1]), (len(inputs), 1, 1))
            for neuron, some in enumerate(inputs):
                if not len(some := some[kept[some, neuron]]):
                    continue
                part = (columns[some] - centres[some, neuron, None]) * roots[neuron]
                damping = _DAMPING * variance[some] * (roots[neuron] @ roots[neuron]) + 1e-100
                hessians[neuron, : len(some), : len(some)] = part @ part.T + np.diag(damping)
            yield inputs, hessians


def moved(
    layer: Trainee, weights: Values, kept: NDArray[np.bool_], curvature: Curvature
) -> Trainee:
    """With other weights, and the biases that make up for them best."""
    change = (weights - layer.weights) * (curvature.centres - layer.centre[:, None])
    return replace(layer, weights=weights, kept=kept, bias=layer.bias - change.sum(axis=0))


def curvatures(student: Student, x: Values, lesson: Lesson) -> list[Curvature]:
    weights = sum(layer.weights.size for layer in student)
    values, sums = forward(student, x[: min(max(_ROW_WEIGHTS // weights, _LEAST_ROWS), ROWS)])
    slopes = backward(student, sums, lesson.sampled_slope(len(sums[0])))
    return [Curvature(*parts) for parts in zip(values, sums, slopes, strict=False)]
