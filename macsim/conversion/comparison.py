"""How close an integer network comes to the labels, and to the model it was made from."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.conversion.labels import read_truth
from macsim.errors import MacsimError
from macsim.fixed.arrays import Values, finite
from macsim.kernels import CompiledNetwork
from macsim.network import IntegerNetwork, Model, Thresholds
from macsim.network.interface import as_rows, class_indices

# What is only presumed to be a classifier may be a regression, so its values must stay close too.
# They get this many times the budget.
_SCORE_SLACK = 5
_MOST_LISTED = 1000


@dataclass(frozen=True)
class Comparison:
    """Fractions, each None where it does not apply.

    `agreement` is the share of rows that get the model's class. `relative_error` is each output's
    RMS error over its RMS value in the model, averaged as an RMS over the outputs; it is given
    unless the model is known to be a classifier. `classifier` says whether predicted labels
    make sense. `drop` is the points lost against the model, by the measure that fits.
    """

    rows: int
    classifier: bool
    accuracy: float | None = None
    source_accuracy: float | None = None
    agreement: float | None = None
    relative_error: float | None = None
    drop: float | None = None
    #: The first rows, counted from 0, that do not get the model's class, and how many there are.
    changed_rows: tuple[int, ...] = field(default=(), compare=False)
    changed: int = field(default=0, compare=False)

    def within(self, max_drop: float) -> bool:
        return self.drop is None or self.drop <= max_drop + 1e-9


@dataclass(frozen=True, eq=False)
class Task:
    """What a model is for, as far as its classes and the labels tell."""

    classifier: bool
    known: bool  # False if `classifier` is only presumed.
    truth: NDArray[Any] | None = None  # As `read_truth` gives it.

    @classmethod
    def of(cls, model: Model | IntegerNetwork, rows: int, labels: ArrayLike | None) -> "Task":
        named = model.classes is not None
        if model.regression:
            return cls(False, True)
        if labels is None:
            return cls(named or model.outputs > 1, named)
        truth = read_truth(labels, rows, model.outputs, model.classes)
        # Zeros and ones for one output may as well be targets as classes.
        return cls(truth is not None, named or truth is None or model.outputs > 1, truth)


def checked_rows(x: ArrayLike, inputs: int) -> NDArray[Any]:
    rows = as_rows(finite(x, "x"), inputs)
    if not len(rows):
        raise MacsimError("x has no rows; give at least one row of data")
    return rows


def judged(network: IntegerNetwork) -> IntegerNetwork:
    """The part of a network that is measured: a classifier's class comes from its scores."""
    return network if network.regression else network.scoring


def wanted(model: Model, rows: NDArray[Any], regression: bool) -> Values:
    """What that part should give."""
    return model.run(rows) if regression else model.scores(rows)


def compare(
    network: IntegerNetwork,
    x: ArrayLike,
    labels: ArrayLike | None = None,
    model: Model | None = None,
    outputs: Values | None = None,
) -> Comparison:
    """`outputs` are the network's real-valued outputs on `x`, if they are already computed."""
    rows = checked_rows(x, network.inputs)
    if judged(network) is not network:
        network, outputs = judged(network), None
    task = Task.of(network, len(rows), labels)
    outputs = CompiledNetwork(network).run(rows) if outputs is None else finite(outputs, "outputs")
    scores = None if model is None else wanted(model, rows, network.regression)
    for name, array in (("outputs", outputs), ("the model's outputs", scores)):
        if array is not None and array.shape != (len(rows), network.outputs):
            raise MacsimError(
                f"{name} have shape {array.shape}, not {(len(rows), network.outputs)}; "
                "compare a network with its own model, on the same rows"
            )
    return measure(network, task, outputs, scores)


def measure(
    network: IntegerNetwork, task: Task, outputs: Values, scores: Values | None
) -> Comparison:
    """Compare the network's `outputs` with the task's labels and with the model's `scores`."""
    steps = isinstance(network.stages[-1], Thresholds) and network.output.format.levels == 2

    def matching(values: Values | None, truth: NDArray[Any] | None) -> float | None:
        if values is None or truth is None or not task.classifier:
            return None
        if truth.ndim == 2 and not steps and (truth.sum(axis=1) == 1).all():
            truth = truth.argmax(axis=1)
        if truth.ndim == 1:
            return float(np.mean(class_indices(values) == truth))
        return float(np.mean(((values > 0) == truth).all(axis=1)))

    decided = None if scores is None else scores > 0 if steps else class_indices(scores)
    measurable = not task.classifier or not (task.known or steps)
    comparison = Comparison(
        rows=len(outputs),
        classifier=task.classifier,
        accuracy=matching(outputs, task.truth),
        source_accuracy=matching(scores, task.truth),
        agreement=matching(outputs, decided),
        relative_error=_relative_error(outputs, scores)
        if measurable and scores is not None
        else None,
    )
    if scores is None or decided is None:
        return comparison
    # Outputs that never change class, or are too unlike to share a scale, hardly look like scores.
    scorelike = network.output.uniform and bool((decided != decided[0]).any() or len(scores) < 10)
    error = (comparison.relative_error or 0.0) / (_SCORE_SLACK if scorelike else 1)
    if not task.classifier:
        lost = comparison.relative_error or 0.0
    elif comparison.accuracy is not None and comparison.source_accuracy is not None:
        lost = comparison.source_accuracy - comparison.accuracy
    else:
        lost = 1 - (comparison.agreement or 0.0)
    ours = outputs > 0 if steps else class_indices(outputs)
    differ = (ours != decided).reshape(len(ours), -1).any(axis=1) & (task.classifier or steps)
    changed = np.flatnonzero(differ)
    return replace(
        comparison,
        drop=100 * (max(lost, error) if error else lost),
        changed_rows=tuple(changed[:_MOST_LISTED].tolist()),
        changed=len(changed),
    )


def _relative_error(outputs: Values, scores: Values) -> float:
    errors, sizes = np.sum((outputs - scores) ** 2, axis=0), np.sum(scores**2, axis=0)
    # An output that is always zero is measured against the others, or else against itself.
    sizes = np.where(sizes > 0, sizes, sizes.max() or errors.max() or 1.0)
    return float(np.sqrt(np.mean(errors / sizes)))
