"""What a benchmark is asked to run, read from text or from Python and checked."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from macsim.errors import MacsimError
from macsim.fixed import Format, Mac, Overflow, Rounding

#: The most elements in x, the weights or the result. Every contender holds copies of its own.
MAX_ELEMENTS = 2**25

MacLike: TypeAlias = Mac | Format | str
ShapeLike: TypeAlias = str | Sequence[int]

DEFAULT_SHAPE = "1000x512x512"
DEFAULT_MACS = (
    Mac("s16", "s16"),
    Mac("s8", "s8"),
    Mac("s4", "s4"),
    Mac("bipolar", "bipolar"),
    Mac("s8.4", "s8.4", acc="s20.4"),
)


class Shape(NamedTuple):
    """The product `x[rows][inputs] @ weights[inputs][neurons]`."""

    rows: int
    inputs: int
    neurons: int

    @property
    def macs(self) -> int:
        return self.rows * self.inputs * self.neurons

    def __str__(self) -> str:
        return "x".join(map(str, self))


def is_whole(number: object) -> bool:
    return isinstance(number, int | np.integer) and not isinstance(number, bool)


def several(things: Any) -> list[Any]:
    """A list, from many things or from one."""
    return (
        list(things) if isinstance(things, Iterable) and not isinstance(things, str) else [things]
    )


def read_shape(shape: ShapeLike) -> Shape:
    sizes = several(shape)
    if isinstance(shape, str) and re.fullmatch(r"[0-9]{1,18}(x[0-9]{1,18})*", shape.lower()):
        sizes = [int(size) for size in shape.lower().split("x")]
    if len(sizes) != 3 or not all(is_whole(size) and size >= 1 for size in sizes):
        raise MacsimError(
            f"cannot read the shape {shape!r}; write ROWSxINPUTSxNEURONS, each at least 1, "
            f"such as {DEFAULT_SHAPE}"
        )
    read = Shape(*map(int, sizes))
    if (largest := read.macs // min(read)) > MAX_ELEMENTS:
        raise MacsimError(
            f"the shape {read} needs an array of {largest:,} elements, and the limit is "
            f"{MAX_ELEMENTS:,} each for x, the weights and the result; use a smaller shape"
        )
    return read


def read_shapes(shapes: ShapeLike | Iterable[ShapeLike]) -> list[Shape]:
    listed = several(shapes)
    if listed and all(map(is_whole, listed)):
        return [read_shape(listed)]
    return [read_shape(shape) for shape in listed]


def read_mac(mac: MacLike) -> Mac:
    """A `Mac` as it is, or the exact one for `X:W`, or for one format on both sides."""
    if isinstance(mac, Mac):
        return mac
    x, colon, w = str(mac).partition(":")
    return Mac(x, w if colon else x)


def combine_macs(
    formats: Sequence[str], accs: Sequence[str], roundings: Sequence[str], overflows: Sequence[str]
) -> list[Mac]:
    """Every combination of a command line's choices. The accumulator `exact` is the derived one."""
    if (roundings or overflows) and set(accs) <= {"exact"}:
        raise MacsimError(
            "an exact sum never rounds or overflows; give an accumulator too, such as --acc s16.4"
        )
    if not formats and not accs:
        return list(DEFAULT_MACS)
    modes = itertools.product(roundings or ["half_even"], overflows or ["saturate"])
    macs = [
        pair
        if acc == "exact"
        else Mac(pair.x, pair.w, acc, cast(Rounding, rounding), cast(Overflow, overflow))
        for pair, acc, (rounding, overflow) in itertools.product(
            map(read_mac, formats or ["s8.4"]), accs or ["exact"], modes
        )
    ]
    return list(dict.fromkeys(macs))
