"""The kinds of node in a circuit. Each is one integer, computed from earlier nodes."""

from dataclasses import dataclass


def width_of(low: int, high: int) -> int:
    """The bits that hold `low..high`: two's complement if `low` is negative, else unsigned.

    >>> width_of(0, 255), width_of(-128, 127), width_of(-1, 128)
    (8, 8, 9)
    """
    return max(high, ~low).bit_length() + 1 if low < 0 else max(high.bit_length(), 1)


@dataclass(frozen=True, slots=True)
class Node:
    """A value that always lies in `low..high`. `args` are the indices of its operands."""

    args: tuple[int, ...]
    low: int
    high: int

    @property
    def signed(self) -> bool:
        return self.low < 0

    @property
    def width(self) -> int:
        return width_of(self.low, self.high)


@dataclass(frozen=True, slots=True)
class Input(Node):
    """The circuit's input number `index`."""

    index: int


@dataclass(frozen=True, slots=True)
class Constant(Node):
    """The number `low`, which is also `high`."""


@dataclass(frozen=True, slots=True)
class Add(Node):
    """`a + ((sign * b + carry) << shift)`, on one carry chain. The bits below `shift` are wires.

    `carry` is 0 or `sign`. A third operand, of 0 or 1, is a carry in too, and is added to it;
    `carry` is then 0 in an addition and -1 in a subtraction.

    `inverted` does not change the value: the chain works on the complements of the operands, and
    its result is complemented again. That saves inverters where the complements are at hand.
    """

    shift: int
    sign: int
    carry: int = 0
    inverted: bool = False


@dataclass(frozen=True, slots=True)
class Offset(Node):
    """`a + constant`."""

    constant: int


@dataclass(frozen=True, slots=True)
class Invert(Node):
    """`total - a`, which is `a` with every bit inverted: `total` is -1 or `2**width - 1`."""

    total: int


@dataclass(frozen=True, slots=True)
class Shift(Node):
    """`floor(a * 2**left)`. A negative `left` drops low bits."""

    left: int


@dataclass(frozen=True, slots=True)
class Wrap(Node):
    """The low `width` bits of `a`, read as this node is signed or not."""


@dataclass(frozen=True, slots=True)
class Clamp(Node):
    """`min(max(a, low), high)`."""


@dataclass(frozen=True, slots=True)
class Reaches(Node):
    """1 if `a >= threshold`, else 0."""

    threshold: int


@dataclass(frozen=True, slots=True)
class Compare(Node):
    """1 if `a >= b`, else 0."""


@dataclass(frozen=True, slots=True)
class Select(Node):
    """`b` if the one bit `a` is 1, else `c`."""


@dataclass(frozen=True, slots=True)
class Lookup(Node):
    """`entries[address]`. The address is the operands' bits in a row, the first operand lowest."""

    entries: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Multiply(Node):
    """`a * b`."""
