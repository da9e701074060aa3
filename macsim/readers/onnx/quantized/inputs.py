"""The encoding of the input, from the first quantizer and the affine steps before it."""

from dataclasses import replace

import numpy as np

from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format
from macsim.fixed.arrays import Values
from macsim.fixed.mac import MAX_OPERAND_BITS
from macsim.network import Dense
from macsim.readers.onnx.chain import Chain, Quantized
from macsim.readers.onnx.quantized.rescaling import FRACTION
from macsim.readers.onnx.quantized.sums import is_diagonal, title


def line(chain: Chain) -> tuple[Values, Values]:
    """The gain and offset that the input gets before it is quantized."""
    for layer in chain.layers:
        if not is_diagonal(layer):
            raise MacsimError(
                f"the input of {title(layer)} is not quantized; "
                "quantize the model's input too, or export the model before it is quantized"
            )
    if chain.layers or chain.head or not chain.gain.all():
        raise MacsimError(
            "the input goes through more than scaling and shifting before it is quantized; "
            "put a quantizer first"
        )
    return chain.gain, chain.offset


def direct(first: Quantized) -> Encoding | None:
    """An encoding that stands for the quantizer, if any does. Bipolar codes may become 0 and 1."""
    (gain, offset), quantizer = line(first.chain), first.quantizer
    format, shift = quantizer.format, offset / quantizer.scale
    if (gain < 0).any():
        return None
    if format.bipolar:
        edge = -offset / gain
        if not edge.any():
            return Encoding(format, quantizer.scale / gain)
        # The edge is a tie, which goes to even: a hair less of a step makes it go up.
        step = 2 * abs(edge) * np.where(edge > 0, 1 - 2.0**-40, 1.0)
        return Encoding("u1.0", step, (edge < 0) * 1) if edge.all() else None
    whole = (abs(shift - np.rint(shift)) <= 2.0**-22 * abs(shift)).all()
    unclamped = (quantizer.low, quantizer.high) == (format.min, format.max)
    if not (whole and unclamped and quantizer.rounding == "half_even"):
        return None
    zero = quantizer.zero_point + np.rint(shift).astype(np.int64)
    return Encoding(format, quantizer.scale / gain, zero)


def fine(first: Quantized) -> Encoding:
    """A finer encoding of the quantizer's range, on which a stage can do what the file does."""
    (gain, offset), quantizer = line(first.chain), first.quantizer
    bits = min(quantizer.format.bits + 2 + FRACTION, MAX_OPERAND_BITS)
    fraction = max(bits - quantizer.format.bits - 2, 0)
    middle = (offset / quantizer.scale + quantizer.zero_point) * np.sign(gain) * 2**fraction
    step = quantizer.scale / abs(gain) / 2**fraction
    return Encoding(Format(bits), step, np.rint(middle).astype(np.int64))


def on_codes(chain: Chain, gain: Values | float, offset: Values | float) -> Chain:
    """The same chain for other codes `c`, where it took `c * gain + offset`."""
    if not chain.layers:
        return replace(chain, gain=chain.gain * gain, offset=chain.offset + chain.gain * offset)
    first, *others = chain.closed().layers
    gains, offsets = (np.broadcast_to(one, first.inputs) for one in (gain, offset))
    weights, bias = first.weights * gains[:, None], first.bias + offsets @ first.weights
    layers = (Dense(weights, bias, first.function, first.name), *others)
    return replace(chain.closed(), layers=layers)
