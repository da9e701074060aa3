"""A layer of perceptrons as it learns: its weights, their average and pocket, and its history."""

from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.fixed.arrays import Values, finite
from macsim.network import Dense
from macsim.training.arithmetic import Arithmetic, loops_for
from macsim.training.sweep import Array
from macsim.training.ties import settled

Keep: TypeAlias = Literal["last", "pocket", "average"]

# The products that an epoch may spend on judging weights for the pocket, and a call's own cost.
_POCKET_WORK, _CALL_WORK = 2**22, 2**14


class Snapshot(NamedTuple):
    """The weights `[neurons][inputs]` and biases after an epoch, or after learning from `row`.

    Epochs count from 1 and rows from 0. `errors` counts the epoch's wrong rows so far.
    """

    epoch: int
    row: int | None
    errors: int
    weights: Values
    bias: Values


class Learner:
    """One neuron for two classes, and otherwise one for each class against the rest.

    `rows` are always as `arithmetic.rows` gives them, and `places` are indices of classes.
    """

    def __init__(
        self,
        arithmetic: Arithmetic,
        inputs: int,
        classes: int,
        *,
        keep: Collection[str] = (),
        history: str | None = "epoch",
        seed: int | None = None,
        start: Values | None = None,
    ) -> None:
        """`keep` names the weights to track besides the last. A `seed` shuffles every epoch."""
        shape = (1 if classes == 2 else classes, inputs + 1)
        self.arithmetic, self.recording = arithmetic, history
        zero = arithmetic.nearest(np.zeros(shape))
        self.weights = zero if start is None else arithmetic.weights(start)
        self.updates = np.zeros(shape[0], np.int64)
        self.errors: list[int] = []
        self.history: list[Snapshot] = []
        self._seen = 0
        self._drift = np.zeros(shape if "average" in keep else (0, 0))
        self._pocket = self.weights.copy() if "pocket" in keep else None
        self._random = None if seed is None else np.random.default_rng(seed)

    @property
    def converged(self) -> bool:
        return self.errors[-1:] == [0]

    def learn(
        self,
        rows: Array,
        places: NDArray[np.int32],
        epochs: int,
        progress: Callable[[float], None] = lambda done: None,
    ) -> None:
        """Run that many epochs, or until one has no error."""
        loops = loops_for(rows, len(self.weights))
        targets = places - 1 if len(self.weights) == 1 else places
        order = np.arange(len(rows))
        if self._pocket is not None:
            self._fewest = self.mistakes(rows, places, self._pocket)
        for epoch in range(epochs):
            progress(epoch / epochs)
            if self._random is not None:
                draws = self._random.bit_generator.random_raw(len(rows) // 2 + 1)
                loops.shuffle(order, draws.astype("<u8", copy=False).view("<u4"))
            self._epoch(loops, rows, places, targets, order)
            if self.converged:
                break

    def _epoch(self, loops: Any, rows: Array, places: Array, targets: Array, order: Array) -> None:
        place = errors = 0
        judged, constants = self._pocket_interval(rows), self.arithmetic.constants
        most = 1 if self.recording == "update" else judged
        while place < len(rows):
            weights = self.weights.astype(object) if rows.dtype == object else self.weights
            with np.errstate(all="ignore"):
                place, wrong = loops.sweep(
                    rows, targets, order, place, most, weights, constants,
                    self.updates, self._drift, self._seen,
                )  # fmt: skip
            if wrong < 0 or (weights.dtype.kind == "f" and not np.isfinite(weights).all()):
                raise _overflow(rows)
            self.weights = weights.astype(self.weights.dtype, copy=False)
            errors += wrong
            if wrong and self.recording == "update":
                self._record(int(order[place - 1]), errors)
            due = self._pocket is not None and (errors % judged == 0 or place == len(rows))
            if due and (mistakes := self.mistakes(rows, places, self.weights)) <= self._fewest:
                self._pocket, self._fewest = self.weights.copy(), mistakes
        if self.recording == "epoch":
            self._record(None, errors)
        self.errors.append(errors)
        self._seen += len(rows)

    def _pocket_interval(self, rows: Array) -> int:
        """The wrong rows between two judgements, each of which is a pass over all rows."""
        if self._pocket is None:
            return len(rows) + 1
        affordable = _POCKET_WORK // (rows.size * len(self.weights) + _CALL_WORK)
        expected = self.errors[-1] if self.errors else len(rows)
        return expected // affordable + 1 if affordable else len(rows) + 1

    def _record(self, row: int | None, errors: int) -> None:
        values = self.arithmetic.weight_values(self.weights)
        epoch = len(self.errors) + 1
        self.history.append(Snapshot(epoch, row, errors, values[:, :-1], values[:, -1]))

    def kept(self, keep: str) -> Array:
        """The last weights, the best that were judged, or their mean over every row seen."""
        if keep == "average":
            return self.arithmetic.nearest(self.weights - self._drift / self._seen)
        return (
            self._pocket if keep == "pocket" and self._pocket is not None else self.weights
        ).copy()

    def scores(self, rows: Array, weights: Array) -> Array:
        """`[rows][neurons]`, summed just as in learning."""
        weights = weights.astype(object) if rows.dtype == object else weights
        out = np.empty((len(rows), len(weights)), weights.dtype)
        with np.errstate(all="ignore"):
            loops_for(rows, len(weights)).scores(rows, weights, self.arithmetic.constants, out)
        if out.dtype.kind == "f" and not np.isfinite(out).all():
            raise _overflow(rows)
        return out

    def decide(self, rows: Array, weights: Array) -> NDArray[np.intp]:
        z = self.scores(rows, weights)
        if len(weights) > 1:
            return np.asarray(z.argmax(axis=1))
        return (z[:, 0] > 0 if self.arithmetic.constants.strict else z[:, 0] >= 0).astype(np.intp)

    def mistakes(self, rows: Array, places: Array, weights: Array) -> int:
        return int(np.count_nonzero(self.decide(rows, weights) != places))

    def settled_layer(self, weights: Array, classes: Array, rows: Array) -> Dense:
        """As `layer`, and deciding `rows` as the learner does, though a model sums in float64."""
        layer = self.layer(weights, classes)
        if len(weights) > 1:
            return layer
        return settled(layer, self.arithmetic.row_values(rows), self.decide(rows, weights) > 0)

    def layer(self, weights: Array, classes: Array) -> Dense:
        """A step for two classes, and otherwise a score for each."""
        values = self.arithmetic.weight_values(weights).astype(np.float64)
        w, b = values[:, :-1].T, values[:, -1]
        if len(weights) > 1:
            return Dense(w, b, name="perceptron")
        if self.arithmetic.constants.strict:
            return Dense(w, b, "strict_step", "perceptron")
        return Dense(w, b, "sign" if classes.tolist() == [-1, 1] else "step", "perceptron")


def _overflow(rows: Array) -> MacsimError:
    finite(rows, "x")
    return MacsimError(f"a sum overflowed {rows.dtype}; scale the features down, or lower the rate")
