"""A chain on codes, split into integer sums and a real function of each sum."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format, Mac
from macsim.fixed.arrays import Values
from macsim.fixed.formats import BIPOLAR
from macsim.network import Conv, Dense, Function, MacStage, Patches, Pool, Stage
from macsim.readers.onnx.chain import Chain
from macsim.readers.onnx.quantizer import narrowest

_LARGEST_WEIGHT = 2**16
_LINEAR = Function("none")


@dataclass(frozen=True, eq=False)
class Sums:
    """`after(function(unit * n + offset))`, where `n` is `codes @ weights`, or just the codes.

    The layers `after` act on each channel alone, so the whole is monotonic in `n`. That lets any
    max pool among them act on `n` itself. On a map, `unit` and `offset` go round the row.
    """

    given: Encoding
    weights: NDArray[np.int64] | None
    unit: Values
    offset: Values
    function: Function = _LINEAR
    after: tuple[Dense, ...] = ()
    name: str = ""
    conv: Conv | None = None  # Where the weights lie, if they are filters.
    fill: NDArray[np.int64] | None = None
    pools: tuple[Patches, ...] = ()
    averaged: bool = False  # Whether the given codes are the sums of an average pool.

    @classmethod
    def of(cls, chain: Chain, given: Encoding) -> "Sums":
        """`given` is the encoding of the codes after the chain's own pools."""
        if not chain.layers:
            line = chain.by_channel() or (chain.gain, chain.offset)
            return cls(given, None, *line, averaged=chain.averaged)
        layers = chain.closed().layers
        first, *after = layers
        for layer in after:
            if not is_diagonal(layer) or layer.neurons != first.neurons:
                raise MacsimError(
                    f"the input of {title(layer)} is not quantized; "
                    "put a quantizer before every matrix product"
                )
        conv, fill = first if isinstance(first, Conv) else None, _fill(chain, given.format)
        pools, signs = _max_pools(layers)
        # Without a MAC stage, the codes keep their order and their channels.
        kept = not conv or (given.channels == conv.neurons and not conv.patches.channels_first)
        weights, unit = None, gains(first)
        if not (is_diagonal(first) and kept and (unit * signs > 0 if pools else unit).all()):
            weights, unit = _factor(first)
            if pools:
                flips = np.where(unit * signs < 0, -1, 1)
                weights, unit = weights * flips, unit * flips
        rest = first.function, tuple(after), first.name, conv, fill, pools
        return cls(given, weights, unit, first.bias, *rest, chain.averaged)

    def __call__(self, n: NDArray[np.int64]) -> Values:
        values = self.function(self.unit * n + self.offset)
        for layer in self.after:
            values = layer.function(values * gains(layer) + layer.bias)
        return values

    def repeated(self, elements: int) -> "Sums":
        """With a unit and an offset for each element of a map."""
        if self.conv:
            raise MacsimError(
                "its scale differs between the pixels of a map; quantize per tensor or per channel"
            )
        return replace(
            self, unit=np.resize(self.unit, elements), offset=np.resize(self.offset, elements)
        )

    @property
    def decodes(self) -> bool:
        """Whether the values are just what the given codes stand for."""
        if self.weights is not None or self.after or self.pools or self.function.name != "none":
            return False
        count = max(self.given.channels, len(self.unit))
        given = self.given.repeated(count)
        unit, offset = (np.resize(one, count) for one in (self.unit, self.offset))
        return bool(((unit == given.scale) & (offset == -given.zero_point * given.scale)).all())

    @property
    def resting(self) -> NDArray[np.int64]:
        """`n`, when every code is its zero point."""
        zero = self.given.zero_point
        if self.weights is None:
            return np.resize(zero, len(self.unit))
        if self.conv is None:
            return np.resize(zero, len(self.weights)) @ self.weights
        patches, groups = self.conv.patches, self.conv.groups
        pixel = patches.map_of(np.resize(zero, (1, patches.elements)))[0, 0].reshape(groups, -1)
        under = np.tile(pixel.T, (patches.taps, 1)).repeat(len(self.unit) // groups, axis=1)
        return np.asarray((under * self.weights).sum(axis=0))

    def start(self, bias: NDArray[np.int64] | None = None) -> tuple[list[Stage], Format]:
        """The stages that give `n + bias`, and its format. A bias needs weights."""
        stages: list[Stage] = []
        output = self.given
        if self.weights is not None:
            mac, scale = Mac(self.given.format, _format(self.weights)), abs(self.unit)
            name = self.name or ("conv" if self.conv else "dense")
            patches, groups = (self.conv.patches, self.conv.groups) if self.conv else (None, 1)
            stages.append(
                MacStage(self.weights, bias, mac, scale, name, patches, groups, self.fill)
            )
            output = stages[0].output
        return [*stages, *(Pool("max", windows, output) for windows in self.pools)], output.format


def title(layer: Dense) -> str:
    return f"the layer {layer.name!r}" if layer.name else f"a layer of {layer.neurons} neurons"


def gains(layer: Dense) -> Values:
    """What a diagonal layer multiplies each channel by."""
    return layer.weights[0] if isinstance(layer, Conv) else layer.weights.diagonal()


def is_diagonal(layer: Dense) -> bool:
    """Whether each neuron takes just the value in its own place."""
    if isinstance(layer, Conv):
        patches = layer.patches
        alone = len(layer.weights) == 1 and layer.groups == layer.neurons
        return alone and patches.output == patches.size and not patches.padded
    off = np.count_nonzero(layer.weights) - np.count_nonzero(layer.weights.diagonal())
    return layer.inputs == layer.neurons and not off


def _fill(chain: Chain, format: Format) -> NDArray[np.int64] | None:
    if chain.fill is None:
        return None
    codes, (low, high) = np.rint(chain.fill), (0, 0) if format.bipolar else (format.min, format.max)
    if not ((abs(chain.fill - codes) < 1e-6) & (low <= codes) & (codes <= high)).all():
        raise MacsimError(
            f"no code of the input of {title(chain.layers[0])} stands for the 0 in its padding; "
            "put a quantizer straight before it, with a range that includes 0"
        )
    return np.asarray(codes, np.int64)


def _max_pools(layers: tuple[Dense, ...]) -> tuple[tuple[Patches, ...], Values]:
    """Their pools, and in each channel the sign with which those follow the first layer's sums."""
    pools: list[Patches] = []
    signs = direction = np.ones(layers[0].neurons)
    for number, layer in enumerate(layers):
        direction = np.where(gains(layer) < 0, -direction, direction) if number else direction
        if isinstance(layer, Conv) and layer.pool and layer.pooled:
            if layer.pool.kind != "max" or (pools and (signs != direction).any()):
                raise MacsimError(
                    f"the input of the {layer.pool.kind} pool before it is not quantized; "
                    "put a quantizer before that pool"
                )
            pools.append(layer.pooled)
            signs = direction
    return tuple(pools), signs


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
    unit = np.where(largest, unit, unit.max() or 1.0)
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
