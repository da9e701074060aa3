"""The integer stages that combine or reorder the pixels of a map."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from macsim.errors import MacsimError, whole
from macsim.fixed import Encoding, Format
from macsim.fixed.arrays import Frozen
from macsim.network.patches import Patches

PoolKind: TypeAlias = Literal["max", "sum"]


@dataclass(frozen=True, eq=False)
class Pool(Frozen):
    """In each channel, the largest code or the sum of the codes under each window.

    Padding takes no part, so codes that are summed should have no zero point. An average is a sum
    and then a `Requantize`. `output` has the map's channels, and a format that holds any result.
    """

    reduce: PoolKind
    patches: Patches
    output: Encoding

    def __post_init__(self) -> None:
        if self.reduce not in get_args(PoolKind):
            raise MacsimError(f"unknown pool {self.reduce!r}; use max or sum")
        if self.output.channels != self.patches.channels:
            raise MacsimError(
                f"its output has {self.output.channels} channels, not {self.patches.channels}"
            )
        self.patches.check_pool()

    @staticmethod
    def format_for(reduce: PoolKind, patches: Patches, format: Format) -> Format:
        """The narrowest format that holds any result for codes of `format`."""
        if reduce == "max":
            return format
        low, high = min(format.min, 0) * patches.taps, max(format.max, 0) * patches.taps
        return Format.covering(low, high, format.frac)

    @property
    def inputs(self) -> int:
        return self.patches.elements

    def check_input(self, format: Format) -> None:
        least, own = self.format_for(self.reduce, self.patches, format), self.output.format
        if own.min > least.min or own.max < least.max or (own.bipolar and not least.bipolar):
            raise MacsimError(f"its output is {own}, which cannot hold every result; use {least}")


@dataclass(frozen=True, eq=False)
class Transpose(Frozen):
    """A map of `channels` channels, put channels first. It can only end a network.

    `output` has an entry for each element, in the new order.
    """

    channels: int
    output: Encoding

    def __post_init__(self) -> None:
        if self.inputs % whole(self.channels, "channels"):
            raise MacsimError(f"{self.inputs} elements are not a map of {self.channels} channels")

    @classmethod
    def of(cls, encoding: Encoding, channels: int, elements: int) -> "Transpose":
        """For a row of `elements` codes in `encoding`."""
        whole_row = encoding.repeated(elements)
        scale, zero_point = (
            column.reshape(-1, channels).T.ravel()
            for column in (whole_row.scale, whole_row.zero_point)
        )
        return cls(channels, Encoding(encoding.format, scale, zero_point))

    @property
    def inputs(self) -> int:
        return self.output.channels

    def check_input(self, format: Format) -> None:
        if format != self.output.format:
            raise MacsimError(f"its output is {self.output.format}, but it is given {format}")
