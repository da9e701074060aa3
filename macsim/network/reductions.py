"""The stages that look at a whole row. They can only end a network."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format
from macsim.fixed.arrays import Frozen, bounded
from macsim.network.maps import Transpose
from macsim.network.stages import MAX_SHIFT, Table


@dataclass(frozen=True, eq=False, init=False)
class Argmax(Frozen):
    """The index of a row's first largest code."""

    inputs: int

    def __init__(self, inputs: int) -> None:
        self._settle(inputs=int(bounded(inputs, "inputs", 2, 2**31)))

    @cached_property
    def output(self) -> Encoding:
        return Encoding(Format.covering(0, self.inputs - 1))

    def check_input(self, format: Format) -> None:
        """Codes of any format can be compared."""


@dataclass(frozen=True, eq=False, init=False)
class Softmax(Frozen):
    """Each code's share of a row, in units of `2**-bits`, by powers of two.

    A code that lies `d` below the row's largest, or `furthest` if that is less, has the exponent
    `u = d * multiplier / 2**shift`, rounded with ties up. Its weight is
    `(table(u % table.size) << guard) >> u // table.size`. The share is that weight over the sum of
    all, rounded with ties up and at most `2**bits - 1`. The table must fall, by at most half.

    `with_class` adds a last output: the index of the first largest code.
    """

    inputs: int
    bits: int
    multiplier: int
    shift: int
    furthest: int
    guard: int
    table: Table
    with_class: bool

    def __init__(
        self,
        inputs: int,
        bits: int,
        multiplier: int,
        shift: int,
        furthest: int,
        guard: int,
        table: Table,
        with_class: bool = False,
    ) -> None:
        fields = {
            "inputs": (inputs, 2, 2**20),
            "bits": (bits, 1, 32),
            "multiplier": (multiplier, 0, 2**31),
            "shift": (shift, 0, MAX_SHIFT - 1),
            "furthest": (furthest, 1, 2**62),
            "guard": (guard, 0, 32),
        }
        numbers = {
            name: int(bounded(n, name, low, high)) for name, (n, low, high) in fields.items()
        }
        self._settle(**numbers, table=table, with_class=bool(with_class))
        first = int(table.coefficients[0, 0]) >> table.guard
        if table.size.bit_count() != 1 or table.output.format.signed or first < 1:
            raise MacsimError("softmax needs a positive table whose size is a power of two")
        if (
            self.furthest * self.multiplier > 2**61
            or self.weight_bits + max(self.bits + 1, self.inputs.bit_length()) > 52
        ):
            raise MacsimError("softmax's numbers need too many bits; use narrower scores or shares")

    @property
    def weight_bits(self) -> int:
        """A weight's width, which is also the shift that makes any weight zero."""
        return self.table.output.format.bits + self.guard

    @cached_property
    def output(self) -> Encoding:
        if not self.with_class:
            return Encoding(Format(self.bits, self.bits, signed=False), channels=self.inputs)
        format = Format(max(self.bits, (self.inputs - 1).bit_length()), signed=False)
        return Encoding(format, [2.0**-self.bits] * self.inputs + [1.0])

    def check_input(self, format: Format) -> None:
        if format.bits > 63:
            raise MacsimError(f"differences of {format} codes need over 63 bits; narrow them first")


Reduction: TypeAlias = Argmax | Softmax | Transpose
