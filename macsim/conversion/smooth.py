"""Sigmoid, tanh and softmax as integer stages, each with a bound on its error."""

import functools
import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from macsim.conversion.tables import Fit, fit
from macsim.conversion.weights import TooWide
from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format
from macsim.fixed.arrays import Values
from macsim.network import Approximation, Function, Requantize, Softmax, Table
from macsim.network.activations import Activation
from macsim.network.stages import MAX_SHIFT

SQUASHING: tuple[Activation, ...] = ("sigmoid", "tanh")
LEAST_BITS, MOST_BITS = 2, 16


def _check_bits(name: str, bits: int) -> None:
    if bits not in range(LEAST_BITS, MOST_BITS + 1):
        raise MacsimError(f"{name} gives from {LEAST_BITS} to {MOST_BITS} bits, not {bits!r}")


def multipliers(ratio: Values, most: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Multipliers and shifts for `ratio`: as few bits as are exact, or else `most`."""
    for bits in range(1, most + 1):
        shift = np.clip(bits - np.frexp(ratio)[1], 0, MAX_SHIFT - 1)
        scaled = np.ldexp(ratio, shift)
        if (np.abs(scaled - np.rint(scaled)) <= 1e-12 * scaled).all():
            break
    return np.rint(scaled).astype(np.int64), shift.astype(np.int64)


@functools.cache
def _squashing_table(name: Activation, bits: int) -> tuple[Fit, int, int]:
    """The table, its input's fraction bits, and the input that stands for 0."""
    # tanh(z) is 2 * sigmoid(2 * z) - 1, so in codes the two are the same curve.
    steep = int(name == "tanh")
    format = Format(bits, bits - steep, signed=bool(steep))
    frac = bits - (bits <= 6)  # A coarser input keeps a narrow table small enough to be direct.
    zero = math.ceil((math.log(2) * (bits + 1) + 0.25) * 2**frac)
    function = Function(name)

    def curve(position: Values) -> Values:
        return function(np.ldexp(position - zero, -frac - steep)) / format.step

    return fit(curve, 2 * zero + 1, format, 0.95), frac + steep, zero


def squash(
    name: Activation, given: Encoding, bits: int, layer: str
) -> tuple[tuple[Requantize, Table], Approximation]:
    """Sigmoid into `uN.N`, or tanh into `sN.(N-1)`, for codes with no zero point."""
    _check_bits(name, bits)
    (table, error), frac, zero = _squashing_table(name, bits)
    # One code this large already reaches the table's end.
    ratio = np.minimum(np.ldexp(given.step, frac), 2 ** zero.bit_length())
    multiplier, shift = multipliers(ratio, max(1, min(bits + 8, 62 - given.format.bits)))
    if int(multiplier.max()) << given.format.bits > 2**62:
        raise TooWide(
            f"the sums of layer {layer!r} are too large for {name} within 64 bits; "
            "use fewer bits, or scale the data down"
        )
    position = Encoding(Format.covering(0, 2 * zero, frac), 1.0, zero, channels=given.channels)
    output = Encoding(table.output.format, channels=given.channels)

    # An inexact multiplier stretches z, and z times the slope is at most 0.224 of the range.
    missed = np.abs(np.ldexp(multiplier, -shift) - ratio)
    stretch = np.minimum(missed / ratio * 0.23 * 2**bits, missed * 2.0**given.format.bits / 2)
    # The format stops one code short of 1, so the error there comes as near to 1 as sums can reach.
    worst = max(1.0, error + float(stretch.max()))
    stages = (
        Requantize(multiplier, shift, position, "half_up", high=2 * zero),
        replace(table, output=output),
    )
    return stages, Approximation(layer, name, worst, table.bits)


@functools.cache
def _halving_table(bits: int) -> Fit:
    """`2**-f` for `f` in 0..1, in units of `2**-(bits + 3)`."""
    size, format = 2 ** (bits + 1), Format(bits + 4, signed=False)
    # Half an input code is worth up to 1.4 of these units, and the rounding half a unit.
    return fit(lambda position: 2 ** (bits + 3 - position / size), size, format, 2.5)


def softmax(
    given: Encoding, bits: int, layer: str, with_class: bool = False
) -> tuple[Softmax, Approximation]:
    """Into `uN.N`, for scores that share one scale."""
    _check_bits("softmax", bits)
    table, error = _halving_table(bits)
    count, guard = given.channels, given.channels.bit_length()
    vanishing = (table.output.format.bits + guard) * table.size  # The exponent of a zero weight.
    ratio = min(float(given.step[0]) * math.log2(math.e) * table.size, vanishing)
    furthest = int(min(vanishing / ratio + 2, max(1, given.format.max - given.format.min)))
    most = max(1, min(bits + 8, 60 - furthest.bit_length()))
    multiplier, shift = (int(one) for one in multipliers(np.array(ratio), most))
    stage = Softmax(count, bits, multiplier, shift, furthest, guard, table, with_class)

    # Weights that are each off by a share s move a probability by at most s / (2 - 2s). Each also
    # loses under one unit, of a sum of at least the largest weight.
    share = error / (2 ** (bits + 2) - 1)
    floors = count / 2 ** (bits + 3 + guard)
    missed = abs(math.ldexp(multiplier, -shift) - ratio)
    stretch = min(missed / ratio * (1 + math.log(count)), missed * furthest / table.size)
    worst = 0.5 + 2**bits * (share / (2 - 2 * share) + floors / (1 - floors) + stretch)
    return stage, Approximation(layer, "softmax", max(1.0, worst), table.bits)
