"""How a MAC unit departs from exact arithmetic: a user's own multiplier, and stuck bits."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from macsim.arch.datapath import Datapath
from macsim.arch.multiplier import Errors, Multiplier, Products, codes_of, whole_products
from macsim.arch.spec import Arch, Vector
from macsim.errors import MacsimError, whole
from macsim.fixed import Format, Mac

Register: TypeAlias = Literal["x", "w", "product", "acc"]
Function: TypeAlias = Callable[[Products, Products], ArrayLike]

#: A function is called once, on every pair of codes, so this bounds both operands together.
MAX_FUNCTION_BITS = 20

_FAULT = re.compile(r" *([0-9]{1,9}) *, *([0-9]{1,9}) *: *(\w+) *: *([0-9]{1,9}) *= *([0-9]) *")


@dataclass(frozen=True)
class Fault:
    """Bit `bit` of one cell's `register` always reads `value`.

    A stuck `x` or `w` is the bit at that cell's multiplier, and its neighbours get the true code.
    On a vector unit the column is the lane, and the row is the product within it.
    """

    row: int
    column: int
    register: Register
    bit: int
    value: int

    def __post_init__(self) -> None:
        if self.register not in get_args(Register):
            raise MacsimError(
                f"the fault {self} names no register; use x, w, product or acc, as in 3,5:acc:12=1"
            )
        for name, most in (("row", None), ("column", None), ("bit", None), ("value", 1)):
            number = whole(getattr(self, name), f"the {name} of the fault {self}", 0, most)
            object.__setattr__(self, name, number)

    @classmethod
    def parse(cls, text: "str | Fault") -> "Fault":
        """Read `ROW,COLUMN:REGISTER:BIT=VALUE`. A `Fault` is returned as it is.

        >>> Fault.parse("3,5:acc:12=1")
        Fault(row=3, column=5, register='acc', bit=12, value=1)
        """
        if isinstance(text, Fault):
            return text
        if not (match := _FAULT.fullmatch(str(text).strip().lower())):
            raise MacsimError(
                f"cannot read the fault {text!r}; write ROW,COLUMN:REGISTER:BIT=VALUE, "
                "such as 3,5:acc:12=1"
            )
        row, column, register, bit, value = match.groups()
        return cls(int(row), int(column), cast(Register, register), int(bit), int(value))

    def __str__(self) -> str:
        return f"{self.row},{self.column}:{self.register}:{self.bit}={self.value}"


@dataclass(frozen=True, eq=False)
class Defects:
    """`products` replaces every multiplier. With any defect, sums wrap at their registers.

    A bare array is already laid out as `table` gives it. `Defects.of` takes any other layout.
    """

    products: Multiplier | Function | Products | None = None
    faults: tuple[Fault, ...] = ()

    @classmethod
    def of(
        cls,
        multiplier: Multiplier | Function | ArrayLike | None = None,
        faults: str | Fault | Iterable[str | Fault] | None = None,
    ) -> "Defects":
        """From a product table or a function `f(x, w)` of arrays of codes, and from faults.

        `macsim.readers.products.read_defects` is the same, and also takes a table's path.
        """
        if isinstance(multiplier, str | os.PathLike):
            raise MacsimError("a product table's file is read by read_defects; call that instead")
        if faults is None:
            faults = ()
        listed = [faults] if isinstance(faults, str) or not isinstance(faults, Iterable) else faults
        parsed = tuple(dict.fromkeys(map(Fault.parse, listed)))
        if multiplier is None or isinstance(multiplier, Multiplier) or callable(multiplier):
            return cls(multiplier, parsed)
        return cls(Multiplier.of(multiplier), parsed)

    def __bool__(self) -> bool:
        return self.products is not None or bool(self.faults)

    def alone(self) -> dict[str, "Defects"]:
        """Each defect by itself, under its name."""
        multiplier = {} if self.products is None else {"multiplier": Defects(self.products)}
        return multiplier | {str(fault): Defects(None, (fault,)) for fault in self.faults}

    def table(self, x: Format, w: Format) -> Products | None:
        """The product of each pair of codes, at `[code - x.min][code - w.min]`."""
        if self.products is None:
            return None
        self._require(x, w, "the unit")
        if isinstance(self.products, Multiplier):
            return self.products.table(x, w)
        pairs = np.meshgrid(codes_of(x), codes_of(w), indexing="ij")
        given = self.products(*pairs) if callable(self.products) else self.products
        table = whole_products(given, "the multiplier's products")
        if table.shape != pairs[0].shape:
            raise MacsimError(
                f"the multiplier gave products of shape {table.shape} for codes of shape "
                f"{pairs[0].shape}; give one for each pair of codes"
            )
        return table

    def errors(self, x: Format, w: Format) -> Errors | None:
        """The multiplier's error over the codes of these formats."""
        table = self.table(x, w)
        return None if table is None else Errors.of(table, x, w)

    def found(self, x: Format, w: Format) -> str | None:
        """How a table was taken to be indexed, and how it is fitted to these formats."""
        if not isinstance(table := self.products, Multiplier):
            return None
        sides = ("x", x, table.x), ("w", w, table.w)
        folded = " and ".join(name for name, ours, side in sides if ours.signed > side.signed)
        return table.found + f"; sign and magnitude for {folded}" * bool(folded)

    def registers(self, datapath: Datapath) -> dict[Register, Format]:
        """A cell's registers. The product's grows if the multiplier's results need more bits."""
        x, w = datapath.x, datapath.w
        product = Format(min(x.bits + w.bits, 64), signed=x.signed or w.signed)
        if (table := self.table(x, w)) is not None:
            ends = int(table.min()), int(table.max()), product.min, product.max
            product = Format.covering(min(ends), max(ends))
        return {"x": x, "w": w, "product": product, "acc": datapath.acc}

    def check(self, arch: Arch, datapath: Datapath, macs: Mapping[str, Mac] | None = None) -> None:
        """Refuse what this unit cannot have. With each layer's `macs`, a misfit is named."""
        for name, mac in (macs or {}).items():
            self._require(mac.x, mac.w, f"layer {name!r}")
        registers, vector = self.registers(datapath), isinstance(arch, Vector)
        rows, columns = (
            (arch.width, arch.lanes) if isinstance(arch, Vector) else (arch.rows, arch.columns)
        )
        seen: dict[tuple[int, int, str, int], Fault] = {}
        for fault in self.faults:
            if fault.row >= rows or fault.column >= columns:
                raise MacsimError(
                    f"the fault {fault} lies outside {arch}; give a row"
                    f"{' (a product of a lane)' * vector} from 0 to {rows - 1} and a column"
                    f"{' (a lane)' * vector} from 0 to {columns - 1}"
                )
            if fault.bit >= (bits := registers[fault.register].bits):
                raise MacsimError(
                    f"the fault {fault} lies outside its register, since {fault.register} has "
                    f"{bits} bits here; give a bit from 0 to {bits - 1}"
                )
            # A lane has one accumulator for all of its products.
            row = 0 if vector and fault.register == "acc" else fault.row
            other = seen.setdefault((row, fault.column, fault.register, fault.bit), fault)
            if other.value != fault.value:
                raise MacsimError(
                    f"the faults {other} and {fault} hold one bit at both 0 and 1; keep one"
                )

    def _require(self, x: Format, w: Format, user: str) -> None:
        table = self.products
        if isinstance(table, Multiplier) and not table.takes(x, w):
            # A width in --layer means unsigned inputs and signed weights.
            widths = f"{table.x.bits - table.x.signed}:{table.w.bits}"
            raise MacsimError(
                f"{user} multiplies {x} inputs by {w} weights, but the product table is for "
                f"{table.x} by {table.w}; convert the model with --layer all={widths}, "
                "or give a table that holds these codes"
            )
        if callable(table) and x.bits + w.bits > MAX_FUNCTION_BITS:
            raise MacsimError(
                f"{user} multiplies {x} inputs by {w} weights, but a multiplier's function takes "
                f"at most {MAX_FUNCTION_BITS} bits together; convert the model with fewer bits"
            )
