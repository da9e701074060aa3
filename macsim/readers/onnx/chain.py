"""What a tensor that depends on the model's input holds: the layers that lead to it."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from macsim.fixed.arrays import Values
from macsim.network import Dense
from macsim.network.activations import Activation, Function, Head
from macsim.readers.onnx.quantizer import Quantizer


@dataclass(frozen=True, eq=False)
class Chain:
    """`head(layers(x) * gain + offset)`, for each row `x` of a batch.

    Whatever `shape` is, the elements in C order are one row after another, so reshaping costs
    nothing. `gain` and `offset` wait for the next layer when the last one cannot take them.
    """

    tensor: str  # The graph's tensor that holds these values.
    shape: tuple[int, ...]
    gain: Values
    offset: Values
    layers: tuple[Dense, ...] = ()
    head: Head | None = None
    head_node: str = ""
    classes: NDArray[Any] | None = None
    normalized: bool = False  # Rows were rescaled after the head; `tensor` is from before that.
    source: "Quantized | None" = None  # Whose codes `x` holds, if it is not the model's input.

    @property
    def width(self) -> int:
        """The elements in one row."""
        return len(self.gain)

    @property
    def batch(self) -> int:
        return int(np.prod(self.shape)) // self.width

    @property
    def _waiting(self) -> bool:
        return bool((self.gain != 1).any() or self.offset.any())

    @property
    def _linear(self) -> bool:
        return bool(self.layers) and self.layers[-1].activation == "none"

    def affine(self, gain: Values | float, offset: Values | float) -> "Chain":
        """Times `gain`, plus `offset`, element by element."""
        if not self._linear:
            return replace(self, gain=self.gain * gain, offset=self.offset * gain + offset)
        last = self.layers[-1]
        return self.with_last(last.weights * gain, last.bias * gain + offset)

    def dense(self, weights: Values, name: str) -> "Chain":
        """Times a matrix `[inputs][neurons]`."""
        layer = Dense(weights * self.gain[:, None], self.offset @ weights, name=name)
        return self._ending((*self.layers, layer))

    def activate(self, activation: Activation | Function) -> "Chain":
        name = activation.name if isinstance(activation, Function) else activation
        # These undo nothing of a ReLU before them, so they can take its place.
        replaces = name in ("relu", "clipped_relu") and not self._waiting
        rectified = bool(self.layers) and self.layers[-1].activation == "relu"
        *earlier, last = (
            self if self._linear or (replaces and rectified) else self._diagonal()
        ).layers
        return self._ending((*earlier, Dense(last.weights, last.bias, activation, last.name)))

    def closed(self) -> "Chain":
        """The same values from `layers` alone, with no gain or offset waiting."""
        if self.layers and not self._waiting:
            return self
        commutes = (self.gain >= 0).all() and not self.offset.any()
        if self.layers and self.layers[-1].activation == "relu" and commutes:
            last = self.layers[-1]
            return self.with_last(last.weights * self.gain, last.bias * self.gain)
        return self._diagonal()

    def with_last(self, weights: Values, bias: Values) -> "Chain":
        """With other weights and biases in the last layer."""
        *earlier, last = self.layers
        return self._ending((*earlier, Dense(weights, bias, last.function, last.name)))

    def _diagonal(self) -> "Chain":
        return self.dense(np.eye(self.width), "")

    def _ending(self, layers: tuple[Dense, ...]) -> "Chain":
        width = layers[-1].neurons
        shape = self.shape if width == self.width else (*self.shape[:-1], width)
        return replace(
            self, shape=shape, gain=np.ones(width), offset=np.zeros(width), layers=layers
        )


@dataclass(frozen=True, eq=False)
class Quantized:
    """The codes that `quantizer` gives the values of `chain`."""

    chain: Chain
    quantizer: Quantizer
    node: str
    tensor: str
    holds_codes: bool  # Whether `tensor` holds the codes themselves, or what they stand for.


@dataclass(frozen=True, eq=False)
class Decision:
    """For each row, the element of `classes` at the place of its largest score."""

    tensor: str
    scores: Chain
    classes: NDArray[Any]


#: A tensor of the graph. An array is a constant.
Operand: TypeAlias = Chain | Decision | NDArray[Any]
