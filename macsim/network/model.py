"""A real-valued model: what the user brings, before any format is chosen."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.errors import MacsimError
from macsim.fixed import Format
from macsim.fixed.arrays import Frozen, Values, finite, frozen, per_channel
from macsim.network.activations import HEADS, STEPS, Activation, Function, Head
from macsim.network.interface import (
    Label,
    as_rows,
    check_classes,
    check_features,
    check_purpose,
    labels_of,
    targets_of,
)


@dataclass(frozen=True, eq=False, init=False)
class Dense(Frozen):
    """`activation(x @ weights + bias)`. Weights are `[inputs][neurons]`; a flat list is one neuron.

    The activation is `step` (fires at `z >= 0`), `strict_step` (at `z > 0`), `sign` (a step with
    outputs -1 and +1), `relu`, `clipped_relu`, `leaky_relu`, `sigmoid`, `tanh`, `none`, or in a
    last layer `softmax`. A `Function` gives one with another slope or ceiling.
    """

    weights: NDArray[np.float64]
    bias: NDArray[np.float64]
    function: Function
    name: str

    def __init__(
        self,
        weights: ArrayLike,
        bias: ArrayLike | None = None,
        activation: Activation | Function | None = None,
        name: str = "",
    ) -> None:
        prefix = f"layer {name!r}: " if name else ""
        matrix = finite(weights, f"{prefix}weights")
        if matrix.ndim not in (1, 2) or matrix.size == 0:
            raise MacsimError(
                f"{prefix}weights have shape {matrix.shape}; give a matrix [inputs][neurons]"
            )
        matrix = matrix.reshape(len(matrix), -1)
        offsets = finite(0.0 if bias is None else bias, f"{prefix}bias")
        self._settle(
            weights=frozen(matrix, np.float64),
            bias=per_channel(offsets, f"{prefix}bias", matrix.shape[1], np.float64),
            function=activation
            if isinstance(activation, Function)
            else Function(activation or "none"),
            name=str(name),
        )

    @property
    def activation(self) -> Activation:
        return self.function.name

    @property
    def inputs(self) -> int:
        return int(self.weights.shape[0])

    @property
    def neurons(self) -> int:
        return int(self.weights.shape[1])

    def sums(self, x: Values) -> Values:
        """`z`, before the activation."""
        return x @ self.weights + self.bias

    def __call__(self, x: Values) -> Values:
        return self.function(self.sums(x))

    def __repr__(self) -> str:
        return f"Dense({self.inputs} -> {self.neurons}, {self.function})"


@dataclass(frozen=True)
class Source:
    """Where a model was read from, and a way to run that original without macsim's reader.

    `run` takes `[rows][inputs]` and returns what `Model.run` should, or None, and what
    `Model.predict` should, or None.
    """

    name: str
    reference: str
    run: Callable[[Values], tuple[Values | None, NDArray[Any] | None]]


@dataclass(frozen=True, eq=False, init=False)
class Model(Frozen):
    """A chain of real-valued layers, computed in float64.

    `classes` holds a label for each output, or two for a single output. It is None when the
    model is not known to be a classifier. `head` is a classifier's final softmax or sigmoid,
    which conversion leaves out unless `keep_head`. A last layer's softmax or sigmoid becomes a head
    that is kept. `regression` says that the outputs matter as values. `input` is the format that
    the inputs are known to have, with which conversion needs no data.

    >>> Model([Dense([1, 1], -1.5, "step")]).predict([[0, 1], [1, 1]])
    array([0, 1])
    """

    layers: tuple[Dense, ...]
    head: Head | None
    classes: tuple[Label, ...] | None
    features: tuple[str, ...] | None
    regression: bool
    keep_head: bool
    input: Format | None
    source: Source | None = field(compare=False, repr=False)

    def __init__(
        self,
        layers: Sequence[Dense],
        *,
        head: Head | None = None,
        classes: Sequence[Label] | None = None,
        features: Sequence[str] | None = None,
        regression: bool = False,
        keep_head: bool = False,
        input: Format | str | None = None,
        source: Source | None = None,
    ) -> None:
        listed = isinstance(layers, Sequence) and all(isinstance(one, Dense) for one in layers)
        if not listed or not layers:
            raise MacsimError("a model takes a list of layers, such as [Dense(w, b, 'relu')]")
        for number, (before, after) in enumerate(itertools.pairwise(layers), start=1):
            if before.neurons != after.inputs:
                raise MacsimError(
                    f"layer {number} has {before.neurons} neurons, but layer {number + 1} takes "
                    f"{after.inputs} inputs; weights are [inputs][neurons], so try a transpose"
                )
        *earlier, last = layers
        if head is None and last.activation in ("sigmoid", "softmax"):
            head, keep_head = last.activation, True
            last = Dense(last.weights, last.bias, name=last.name)
        if any(layer.activation == "softmax" for layer in (*earlier, last)):
            raise MacsimError(
                "softmax can only be a model's last step; use another activation there"
            )
        if head in ("softmax", "log_softmax") and last.neurons == 1:
            raise MacsimError("a softmax of a single output is constant; use a sigmoid")
        check_purpose(head, classes, regression, keep_head)
        # A sigmoid whose values are wanted may well end something other than a classifier.
        if classes is None and head and not regression and not (keep_head and head == "sigmoid"):
            classes = range(max(last.neurons, 2))
        elif classes is None and last.neurons == 1 and not regression:
            classes = STEPS.get(last.activation)
        self._settle(
            layers=(*earlier, last),
            head=head,
            classes=check_classes(classes, last.neurons),
            features=check_features(features, layers[0].inputs),
            regression=bool(regression),
            keep_head=bool(keep_head and head),
            input=None if input is None else Format.parse(input),
            source=source,
        )

    @property
    def inputs(self) -> int:
        return self.layers[0].inputs

    @property
    def outputs(self) -> int:
        return self.layers[-1].neurons

    def with_features(self, features: Sequence[str] | None) -> "Model":
        """The same model, with names for its inputs."""
        return replace(self, features=features)  # type: ignore[arg-type]

    def for_task(self, task: str | None) -> "Model":
        """The same model, declared to be for `classification` or for `regression`."""
        if task == "regression":
            classes = None if self.head else self.classes
            return replace(self, regression=True, keep_head=True, classes=classes)
        if task == "classification":
            classes = self.classes or tuple(range(max(self.outputs, 2)))
            return replace(self, classes=classes, regression=False)
        if task is not None:
            raise MacsimError(f"unknown task {task!r}; use classification or regression")
        return self

    def scores(self, x: ArrayLike) -> Values:
        """The last layer's outputs, `[rows][outputs]`: what an integer network approximates."""
        rows = as_rows(finite(x, "x"), self.inputs)
        scores = np.empty((len(rows), self.outputs))
        # In blocks, so that memory for the hidden layers does not grow with the rows.
        block = max(1, 2**21 // max(self.inputs, *(layer.neurons for layer in self.layers)))
        for start in range(0, len(rows), block):
            values = rows[start : start + block]
            for layer in self.layers:
                values = layer(values)
            scores[start : start + block] = values
        return scores

    def run(self, x: ArrayLike) -> Values:
        """The scores, through the head if there is one."""
        scores = self.scores(x)
        return scores if self.head is None else HEADS[self.head](scores)

    def predict(self, x: ArrayLike) -> NDArray[Any]:
        """Each row's class label, or a regression's values."""
        if self.regression:
            return targets_of(self.run(x))
        return labels_of(self.scores(x), self.classes)
