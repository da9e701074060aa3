"""A chain on codes, split into integer sums and a real function of each sum."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format, Mac
from macsim.fixed.arrays import Values
from macsim.fixed.formats import BIPOLAR
from macsim.network import Dense, Function, MacStage
from macsim.readers.onnx.chain import Chain
from macsim.readers.onnx.quantizer import narrowest

_LARGEST_WEIGHT = 2**16


@dataclass(frozen=True, eq=False)
class Sums:
    """`after(function(unit * n + offset))`, where `n` is `codes @ weights`, or just the codes.

    The layers `after` act on each channel alone, so the whole is monotonic in `n`.
    """

    given: Encoding
    weights: NDArray[np.int64] | None
    unit: Values
    offset: Values
    function: Function
    after: tuple[Dense, ...]
    name: str

    @classmethod
    def of(cls, chain: Chain, given: Encoding) -> "Sums":
        first, *after = chain.closed().layers
        for layer in after:
            if not is_diagonal(layer):
                raise MacsimError(
                    f"the input of {title(layer)} is not quantized; "
                    "put a quantizer before every matrix product"
                )
        weights, unit = (None, first.weights.diagonal()) if is_diagonal(first) else _factor(first)
        return cls(given, weights, unit, first.bias, first.function, tuple(after), first.name)

    def __call__(self, n: NDArray[np.int64]) -> Values:
        values = self.function(self.unit * n + self.offset)
        for layer in self.after:
            values = layer.function(values * layer.weights.diagonal() + layer.bias)
        return values

    @property
    def decodes(self) -> bool:
        """Whether the values are just what the given codes stand for."""
        if self.weights is not None or self.after or self.function.name != "none":
            return False
        scale, zero = self.given.scale, self.given.zero_point
        return bool(((self.unit == scale) & (self.offset == -zero * scale)).all())

    def start(self, bias: NDArray[np.int64] | None = None) -> tuple[list[MacStage], Format]:
        """The stage that gives `n + bias`, if there are weights, and the format of the result."""
        if self.weights is None:
            return [], self.given.format
        mac = Mac(self.given.format, _format(self.weights))
        stage = MacStage(self.weights, bias, mac, abs(self.unit), self.name or "dense")
        return [stage], stage.output.format


def title(layer: Dense) -> str:
    return f"the layer {layer.name!r}" if layer.name else f"a layer of {layer.neurons} neurons"


def is_diagonal(layer: Dense) -> bool:
    off = np.count_nonzero(layer.weights) - np.count_nonzero(layer.weights.diagonal())
    return layer.inputs == layer.neurons and not off


def _format(weights: NDArray[np.int64]) -> Format:
    bipolar = (abs(weights) == 1).all()
    return BIPOLAR if bipolar else narrowest(int(weights.min()), int(weights.max()))


def _factor(layer: Dense) -> tuple[NDArray[np.int64], Values]:
    """The smallest whole weights, and for each neuron the real value of a weight of 1."""
    largest = abs(layer.weights).max(axis=0)
    ratios = layer.weights / np.where(largest, largest, 1.0)
    counts = np.array([_denominator(column) for column in ratios.T])
    if not counts.all():
        raise MacsimError(
            f"the weights of {title(layer)} are in float, or otherwise "
            "not whole multiples of one scale for each neuron; "
            "quantize them to at most 16 bits, per tensor or per neuron, and its input per tensor"
        )
    weights, unit = np.rint(ratios * counts).astype(np.int64), largest / counts
    unit = np.where(largest, unit, unit.max())
    # A negative gain turns the code -8 into 8, which would take one more bit.
    signs = np.where(weights.max(axis=0) > -weights.min(axis=0), -1, 1)
    signs = min(np.ones_like(signs), signs, -signs, key=lambda one: _format(weights * one).bits)
    return weights * signs, unit * signs


def _denominator(ratios: Values) -> int:
    """The least number that makes all `ratios` whole, or 0 if no weight could be that large."""
    count = 1
    while (misses := abs(ratios * count - np.rint(ratios * count))).max() > 1e-12 * count:
        worst = Fraction(ratios[misses.argmax()] * count)
        factor = worst.limit_denominator(_LARGEST_WEIGHT // count).denominator
        if factor == 1:
            return 0
        count *= factor
    return count
