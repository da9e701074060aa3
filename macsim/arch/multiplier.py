"""A user's multiplier as a table of products, and how such a table is indexed."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.errors import MacsimError
from macsim.fixed import Format
from macsim.fixed.arrays import finite, place

MAX_TABLE_BITS = 8
MAX_PRODUCT_BITS = 32

Products: TypeAlias = NDArray[np.int64]

_SIDES = [1 << bits for bits in range(1, MAX_TABLE_BITS + 1)]
_UNSIGNED, _BY_PATTERN, _FROM_LOWEST = "unsigned", "signed by bit pattern", "signed from the lowest"


class Errors(NamedTuple):
    """How far a table is from the exact products, with every pair of codes counted once."""

    mean_absolute: float
    worst: int
    wrong: float  #: the share of products that are not exact

    @classmethod
    def of(cls, products: Products, x: Format, w: Format) -> "Errors":
        errors = np.abs(products - np.outer(codes_of(x), codes_of(w)))
        return cls(float(errors.mean()), int(errors.max()), float((errors != 0).mean()))


def codes_of(format: Format) -> Products:
    return np.arange(format.min, format.max + 1, dtype=np.int64)


def whole_products(data: ArrayLike, name: str) -> Products:
    """`data` as integers. Floats will do if they are whole."""
    array = finite(data, name)
    size = np.abs(array.astype(np.float64))
    if (bad := (size != np.trunc(size)) | (size >= 2**MAX_PRODUCT_BITS)).any():
        where, index = place(name, bad)
        raise MacsimError(
            f"{where} is {array[index]}; give products of codes, which are whole numbers of at "
            f"most {MAX_PRODUCT_BITS} bits"
        )
    return array.astype(np.int64)


@dataclass(frozen=True, eq=False)
class Multiplier:
    """`products[code - x.min][code - w.min]`. `found` says how the source was indexed."""

    products: Products
    x: Format
    w: Format
    found: str

    @classmethod
    def of(cls, table: ArrayLike) -> "Multiplier":
        """From a matrix with a row for each `x`, a square one laid flat, or rows of x, w, product.

        >>> Multiplier.of(np.outer([0, 1, 2, 3], [0, 1, -2, -1])).found
        'x is 2 bits, unsigned; w is 2 bits, signed by bit pattern'
        """
        array = np.squeeze(whole_products(table, "table"))
        if array.shape[1:] == (3,) and array.size:
            return _from_list(array)
        if array.ndim == 1 and (side := round(array.size**0.5)) ** 2 == array.size:
            array = array.reshape(side, side)
        if array.ndim != 2 or not set(array.shape) <= set(_SIDES):
            raise MacsimError(
                f"a product table of shape {array.shape} fits no multiplier; give a matrix whose "
                f"sides are powers of two from 2 to {_SIDES[-1]}, or three columns x,w,product"
            )
        orders = _UNSIGNED, _BY_PATTERN, _FROM_LOWEST
        if (multiplier := _clearly_nearest(array, orders, orders)) is None:
            raise MacsimError(
                "cannot tell how the product table is indexed, since it is not clearly nearest to "
                "the exact products of unsigned codes, or of signed ones; give three columns "
                "x,w,product, with negative codes where they are signed"
            )
        return multiplier

    @property
    def errors(self) -> Errors:
        return Errors.of(self.products, self.x, self.w)

    def takes(self, x: Format, w: Format) -> bool:
        return _reaches(self.x, x) and _reaches(self.w, w)

    def table(self, x: Format, w: Format) -> Products:
        """The products of formats that it `takes`. An unsigned side is given magnitudes."""
        (rows, x_signs), (columns, w_signs) = _operands(self.x, x), _operands(self.w, w)
        return self.products[np.ix_(rows, columns)] * np.outer(x_signs, w_signs)


def _reaches(side: Format, format: Format) -> bool:
    lowest = side.min if side.signed else -side.max
    return lowest <= format.min and format.max <= side.max


def _operands(side: Format, format: Format) -> tuple[Products, Products]:
    """Each code's place along a side of the table, and the sign that goes round the multiplier."""
    codes = codes_of(format)
    if side.signed:
        return codes - side.min, np.ones_like(codes)
    return np.abs(codes), np.where(codes < 0, -1, 1)


def _indexed(matrix: Products, x_order: str, w_order: str) -> Multiplier:
    """`matrix` read in these orders. Its products may be bit patterns of the other signedness."""
    orders = x_order, w_order
    x, w = (
        Format(side.bit_length() - 1, signed=order != _UNSIGNED)
        for side, order in zip(matrix.shape, orders, strict=True)
    )
    for axis, order in enumerate(orders):
        if order == _BY_PATTERN:
            matrix = np.roll(matrix, matrix.shape[axis] // 2, axis)
    found = f"x is {x.bits} bits, {x_order}; w is {w.bits} bits, {w_order}"
    readings = [Multiplier(matrix, x, w, found)]
    for bits in (x.bits + w.bits, 16, 32):
        meant, stored = (Format(bits, signed=(x.signed or w.signed) != flip) for flip in (0, 1))
        if stored.min <= matrix.min() and matrix.max() <= stored.max:
            products = (matrix - meant.min) % meant.levels + meant.min
            readings.append(Multiplier(products, x, w, found))
    return min(readings, key=lambda reading: reading.errors.mean_absolute)


def _clearly_nearest(
    matrix: Products, x_orders: tuple[str, ...], w_orders: tuple[str, ...]
) -> Multiplier | None:
    """The reading with under half the mean error of every other, and of a table of zeros."""
    readings = [_indexed(matrix, *orders) for orders in itertools.product(x_orders, w_orders)]
    best, *others = sorted(readings, key=lambda reading: reading.errors.mean_absolute)
    rivals = [Errors.of(0 * matrix, best.x, best.w), *(other.errors for other in others)]
    clear = all(2 * best.errors.mean_absolute < rival.mean_absolute for rival in rivals)
    return best if clear else None


def _from_list(rows: NDArray[Any]) -> Multiplier:
    """Rows of x, w, product. Codes mean what they say, unless they are clearly bit patterns."""
    x, w = (Format.covering(int(codes.min()), int(codes.max())) for codes in rows.T[:2])
    for name, format, codes in zip("xw", (x, w), rows.T, strict=False):
        if format.bits > MAX_TABLE_BITS:
            raise MacsimError(
                f"{name} runs from {codes.min()} to {codes.max()}, which is over {MAX_TABLE_BITS} "
                "bits; give a narrower multiplier, with its columns in the order x,w,product"
            )
    at = rows[:, 0] - x.min, rows[:, 1] - w.min
    matrix, given = np.zeros((x.levels, w.levels), np.int64), np.zeros((x.levels, w.levels), bool)
    matrix[at], given[at] = rows[:, 2], True
    if (differs := matrix[at] != rows[:, 2]).any():
        first, second, _ = rows[differs.argmax()]
        raise MacsimError(f"x = {first}, w = {second} has two different products; keep one")
    if not given.all():
        row, column = place("", ~given)[1]
        raise MacsimError(
            f"x = {row + x.min}, w = {column + w.min} has no product; give one for every x from "
            f"{x.min} to {x.max} and every w from {w.min} to {w.max}"
        )
    orders = [(_FROM_LOWEST,) if side.signed else (_UNSIGNED, _BY_PATTERN) for side in (x, w)]
    return _clearly_nearest(matrix, *orders) or _indexed(matrix, orders[0][0], orders[1][0])
