"""A copy of the model that is trained to give the model's outputs while it is made cheaper."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from macsim.conversion.risk import leads, logits
from macsim.fixed.arrays import Values
from macsim.network import Function, Model

# A weight's cost is this many cells times the logarithm of its effect, down to the knee.
_PULL, _KNEE = 4.0, 0.05
_BATCH, _JUDGED = 192, 2048
_LEAD = 3.0  # The median lead of the best class, once scores are softened.
_RATE, _MOST_RATE = 0.12, 0.03


@dataclass(frozen=True, eq=False)
class Trainee:
    """`function((x - centre) @ weights + bias)`. Weights that are not `kept` stay zero."""

    weights: Values
    bias: Values
    function: Function
    centre: Values
    kept: NDArray[np.bool_]

    def sums(self, x: Values) -> Values:
        return (x - self.centre) @ self.weights + self.bias


Student = list[Trainee]


def student_of(model: Model, x: Values, functions: list[Function]) -> Student:
    student = []
    for layer, function in zip(model.layers, functions, strict=True):
        centre = x.mean(axis=0)
        kept = (layer.weights != 0) & (np.ptp(x, axis=0) > 0)[:, None]
        student.append(Trainee(layer.weights * kept, layer.sums(centre), function, centre, kept))
        x = function(student[-1].sums(x))
    return student


def forward(student: Student, x: Values) -> tuple[list[Values], list[Values]]:
    """Each layer's input and then the output; and each layer's sums."""
    values, sums = [x], []
    for layer in student:
        sums.append(layer.sums(values[-1]))
        values.append(layer.function(sums[-1]))
    return values, sums


def backward(student: Student, sums: list[Values], slope: Values) -> list[Values]:
    """From a slope at the output, that at each layer's sums."""
    slopes: list[Values] = []
    for layer, z in zip(student[::-1], sums[::-1], strict=True):
        if slopes:
            slope = slopes[0] @ student[-len(slopes)].weights.T
        slopes.insert(0, slope * layer.function.derivative(z))
    return slopes


class Lesson:
    """The model's `scores` on the training rows, and the loss for missing them.

    If it `decides` a class, the loss is the divergence of softened probabilities. Otherwise it is
    half the squared relative error.
    """

    def __init__(self, scores: Values, decides: bool) -> None:
        self.decides, self.outputs = decides, scores.shape[1]
        if decides:
            self.unit = np.full(1, np.median(leads(scores)) / _LEAD or 1.0)
        else:
            spread = scores.std(axis=0)
            self.unit = np.where(spread > 0, spread, spread.max() or 1.0) * np.sqrt(self.outputs)
        self.targets = self._seen(scores)

    def _seen(self, outputs: Values) -> Values:
        if not self.decides:
            return np.asarray(outputs / self.unit)
        z = logits(outputs) / self.unit
        powers = np.exp(z - z.max(axis=1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=1, keepdims=True))

    def loss(self, outputs: Values) -> float:
        """On the first rows."""
        seen, targets = self._seen(outputs), self.targets[: len(outputs)]
        if self.decides:
            return float(np.sum(targets * np.log((targets + 1e-30) / (seen + 1e-30))) / len(seen))
        return float(np.sum((seen - targets) ** 2) / 2 / len(seen))

    def slope(self, outputs: Values, rows: slice) -> Values:
        missed = self._seen(outputs) - self.targets[rows]
        return np.asarray(missed[:, -self.outputs :] / self.unit)

    def sampled_slope(self, count: int) -> Values:
        """Random slopes for the first rows, whose covariance is the loss's curvature."""
        targets = self.targets[:count]
        signs = np.random.default_rng(0).choice([-1.0, 1.0], targets.shape)
        if self.decides:
            signs *= np.sqrt(targets)
            signs -= targets * signs.sum(axis=1, keepdims=True)
        return np.asarray(signs[:, -self.outputs :] / self.unit)


def trained(
    student: Student,
    x: Values,
    lesson: Lesson,
    steps: int,
    settled: NDArray[np.bool_] | None = None,
    price: float = 0,
) -> Student:
    """After `steps` of Adam, at a rate that falls to nothing.

    The first layer's `settled` neurons keep their weights. A `price` draws small weights to zero.
    """
    before = student
    student = [replace(one, weights=one.weights.copy(), bias=one.bias.copy()) for one in student]
    values, sums = forward(student, x[:_JUDGED])
    # Steps are in units of each input's and each sum's spread, and shrink with the loss.
    loss = max(lesson.loss(values[-1]), 0)
    rate = min(_RATE * np.sqrt(loss), _MOST_RATE)
    arrays, sizes, knees = [], [], []
    for layer, given, z in zip(student, values, sums, strict=False):
        spread, size = given.std(axis=0), z.std(axis=0)
        size = np.maximum(size, size.mean()) if layer is student[-1] and lesson.decides else size
        spread = np.where(spread > 0, np.maximum(spread, np.ptp(given, axis=0) / 8), np.inf)
        arrays += [layer.weights, layer.bias]
        knees.append(_KNEE * (size + 1e-100) / np.minimum(spread, 1e100)[:, None])
        share = np.minimum(3 / np.sqrt(np.maximum(layer.kept.sum(axis=0), 1)), 1)
        sizes += [rate * layer.kept * share * size / spread[:, None], rate * size]
    if settled is not None:
        sizes[0] = sizes[0] * ~settled
    means, squares = ([np.zeros_like(one) for one in arrays] for _ in range(2))
    starts = np.random.default_rng(int(student[0].kept.sum())).integers(len(x) - _BATCH, size=steps)
    for step, start in enumerate(starts, start=1):
        rows = slice(start, start + _BATCH)
        values, sums = forward(student, x[rows])
        slopes = backward(student, sums, lesson.slope(values[-1], rows) / _BATCH)
        gradients = []
        for layer, given, slope, knee in zip(student, values, slopes, knees, strict=False):
            gradients += [(given - layer.centre).T @ slope, slope.sum(axis=0)]
            if price:  # The slope of a cost that grows with the logarithm of each weight.
                gradients[-2] += (
                    _PULL * price * np.sign(layer.weights) / (np.abs(layer.weights) + knee)
                )
        pace = min(step / 10, 2 * (1 - step / (steps + 1)), 1) * np.sqrt(1 - 0.99**step)
        for array, size, mean, square, gradient in zip(
            arrays, sizes, means, squares, gradients, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            array -= pace * size * mean / np.sqrt(square + 1e-300)
    # A price may raise the loss a little. More than that is training gone astray.
    worst = loss + 2 * price * sum(layer.kept.sum() for layer in student)
    return student if lesson.loss(forward(student, x[:_JUDGED])[0][-1]) <= worst else before
