"""An activation beside its fixed-point form."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from macsim.fixed import Format
from macsim.fixed.arrays import Values
from macsim.flow.network import Network
from macsim.flow.summary import Report
from macsim.network import Function
from macsim.network.activations import Activation

_MOST_POINTS = 2**20
_SHOWN = (-2.0, -1.0, 0.0, 1.0, 2.0)


def fixed_activation(
    function: Activation | Function,
    bits: int = 8,
    input: Format | str | None = None,
    channels: int | None = None,
) -> Network:
    """A network that is just this activation, from sums in the format `input` to `bits` bits.

    The input covers -16 to 16 by default, in steps as fine as the output's. There is one channel,
    or for softmax two. `.approximations[0].worst_error` bounds the error, in output codes.

    >>> fixed_activation("sigmoid").run([[-2], [0], [2]]).round(2).ravel().tolist()
    [0.12, 0.5, 0.88]
    """
    from macsim.conversion.alone import activation_network

    function = function if isinstance(function, Function) else Function(function)
    if input is None:
        frac = bits if bits in range(2, 17) else 8
        input = Format(frac + 5, frac)
    channels = 1 + (function.name == "softmax") if channels is None else channels
    return Network.of(activation_network(function, Format.parse(input), bits, channels))


@dataclass(frozen=True)
class Curve:
    """An activation's true and fixed-point values. Softmax is that of `z` against a score of 0."""

    function: Function
    network: Network
    z: Values
    true: Values
    fixed: Values

    @classmethod
    def of(cls, function: Function, bits: int, input: Format | str | None = None) -> "Curve":
        """On every code of the input, or on about a million that are evenly spread."""
        network = fixed_activation(function, bits, input)
        format = network.input.format
        stride = format.spacing * -(-format.levels // _MOST_POINTS)
        return cls._at(function, network, np.arange(format.min, format.max + 1, stride))

    @classmethod
    def _at(cls, function: Function, network: Network, codes: Any) -> "Curve":
        z = network.input.format.values(codes)
        rows = np.pad(z[:, None], ((0, 0), (0, network.inputs - 1)))
        rows = network.input.decode(network.encode(rows))
        return cls(function, network, z, function(rows)[:, 0], network.run(rows)[:, 0])

    @property
    def errors(self) -> Values:
        """In output codes."""
        return np.asarray((self.fixed - self.true) / self.network.output.step[0])

    def report(self) -> Report:
        network, [bound] = self.network, self.network.approximations
        codes = network.encode(np.repeat(np.array(_SHOWN)[:, None], network.inputs, axis=1))
        shown = self._at(self.function, network, np.unique(codes[:, 0]))
        rows = np.pad(shown.z[:, None], ((0, 0), (0, network.inputs - 1)))
        slopes = self.function.derivative(rows).reshape(len(rows), -1)[:, 0]
        columns = {"z": shown.z, "true": shown.true, "fixed": shown.fixed, "derivative": slopes}
        return {
            "activation": str(self.function),
            "input": str(network.input.format),
            "output": str(network.output.format),
            "output_step": float(network.output.step[0]),
            "worst_error": bound.worst_error,
            "measured_error": float(np.abs(self.errors).max()),
            "measured_inputs": len(self.z),
            "table_bits": bound.table_bits,
            "values": {name: column.tolist() for name, column in columns.items()},
        }
