"""Matrix products by their shapes alone, and how an architecture cuts one into folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from macsim.arch.spec import Arch, Vector
from macsim.errors import MacsimError, whole

#: Counts of cycles and bits must fit 64-bit integers with room to spare.
MAX_SIZE = 10**12
MAX_MACS = 10**17

Axis: TypeAlias = Literal["m", "n", "k"]


def _check_sizes(shape: object, *fields: str) -> None:
    # Python's integers replace numpy's, whose products wrap.
    for field in fields:
        size = whole(getattr(shape, field), field.replace("_", " "), high=MAX_SIZE)
        object.__setattr__(shape, field, size)


@dataclass(frozen=True)
class Window:
    """The convolution that a product stands for. `height` and `width` include any padding."""

    height: int
    width: int
    filter_height: int
    filter_width: int
    channels: int  #: that one filter sees
    stride: int = 1
    stride_across: int | None = None  #: where it differs from the stride down

    def __post_init__(self) -> None:
        _check_sizes(self, "height", "width", "filter_height", "filter_width", "channels", "stride")
        if self.stride_across is not None:
            _check_sizes(self, "stride_across")
        if self.stride_across == self.stride:
            object.__setattr__(self, "stride_across", None)
        if self.filter_height > self.height or self.filter_width > self.width:
            raise MacsimError(
                f"the {self.filter_height}x{self.filter_width} filter is larger than the "
                f"{self.height}x{self.width} input; include the padding in the input's size"
            )

    @classmethod
    def giving(
        cls, positions: Sequence[int], kernel: Sequence[int], stride: Sequence[int], channels: int
    ) -> "Window":
        """The least input that has so many positions. Pairs are (down, across)."""
        height, width = ((positions[k] - 1) * stride[k] + kernel[k] for k in range(2))
        # A single position makes its stride free, and SCALE-Sim has only one for both sides.
        down, across = (stride[k] if positions[k] > 1 else stride[1 - k] for k in range(2))
        return cls(height, width, kernel[0], kernel[1], channels, down, across)

    @property
    def strides(self) -> tuple[int, int]:
        """The stride down and the stride across."""
        return self.stride, self.stride_across or self.stride

    @property
    def positions(self) -> tuple[int, int]:
        """The output's height and width."""
        down, across = self.strides
        return (
            (self.height - self.filter_height) // down + 1,
            (self.width - self.filter_width) // across + 1,
        )

    @property
    def touched(self) -> int:
        """How many of the input's elements lie under some position of the filter."""
        sides = self.filter_height, self.filter_width
        down, across = (
            (count - 1) * min(stride, side) + side
            for count, stride, side in zip(self.positions, self.strides, sides, strict=True)
        )
        return down * across * self.channels


@dataclass(frozen=True)
class Widths:
    """The bits of an input, a weight, a partial sum and a finished output."""

    x: int = 8
    w: int = 8
    acc: int = 32
    y: int = 8


@dataclass(frozen=True)
class Gemm:
    """`x[m][k] @ w[k][n]`, done `groups` times on separate operands, as a depthwise layer is."""

    name: str
    m: int
    n: int
    k: int
    groups: int = 1
    window: Window | None = None
    widths: Widths = Widths()

    def __post_init__(self) -> None:
        _check_sizes(self, "m", "n", "k", "groups")
        if self.macs > MAX_MACS:
            raise MacsimError(
                f"{self.name} has {self.macs:.1e} multiplications and the limit is "
                f"{MAX_MACS:.0e}; check its sizes, or split it"
            )

    @classmethod
    def convolution(cls, name: str, window: Window, filters: int, groups: int = 1) -> "Gemm":
        """`filters` filters in each of `groups` groups."""
        down, across = window.positions
        depth = window.filter_height * window.filter_width * window.channels
        return cls(name, down * across, filters, depth, groups, window)

    def stacked(self, rows: int) -> "Gemm":
        """The product for `rows` rows of a network, given this one for a single row."""
        return self if rows <= 1 else replace(self, m=self.m * rows, window=None)

    @property
    def macs(self) -> int:
        return self.groups * self.m * self.n * self.k

    @property
    def inputs(self) -> int:
        """The distinct input elements of one group. Overlapping windows share theirs."""
        return self.window.touched if self.window else self.m * self.k


@dataclass(frozen=True)
class Tiling:
    """A product on a grid of `rows` by `columns` multipliers, one group of it.

    One axis lies `down` the rows and one `across` the columns, and the third is `streamed`
    through in time. A fold is one tile of the first two. Folds run with the row fold innermost,
    so a sum over several row folds is finished before the next columns start.

    A vector unit is a grid with a column for each lane and a row for each of its products. It
    takes the rows of `x` one after another, so there `m` is the outermost loop.
    """

    gemm: Gemm
    rows: int
    columns: int
    down: Axis
    across: Axis
    streamed: Axis

    @classmethod
    def of(cls, gemm: Gemm, arch: Arch) -> "Tiling":
        if isinstance(arch, Vector):
            return cls(gemm, arch.width, arch.lanes, "k", "n", "m")
        return cls(gemm, arch.rows, arch.columns, *_AXES[arch.dataflow])

    def size(self, axis: Axis) -> int:
        return {"m": self.gemm.m, "n": self.gemm.n, "k": self.gemm.k}[axis]

    @property
    def row_folds(self) -> int:
        return -(-self.size(self.down) // self.rows)

    @property
    def column_folds(self) -> int:
        return -(-self.size(self.across) // self.columns)

    @property
    def folds(self) -> int:
        return self.row_folds * self.column_folds

    @property
    def steps(self) -> int:
        """How many operands stream past each cell in a fold."""
        return self.size(self.streamed)

    @property
    def mapping_efficiency(self) -> float:
        """The share of the cells that have work, over all folds."""
        used = self.size(self.down) * self.size(self.across)
        return used / (self.folds * self.rows * self.columns)


_AXES: dict[str, tuple[Axis, Axis, Axis]] = {
    "os": ("m", "n", "k"),
    "ws": ("k", "n", "m"),
    "is": ("k", "m", "n"),
}
