"""`quantize`: from real numbers of any type to the codes of a format, exactly."""

import contextlib
import functools
import math
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.errors import MacsimError
from macsim.fixed import Format, Overflow, Rounding
from macsim.fixed.arrays import Codes, numbers, place
from macsim.fixed.modes import check_modes, rounding_offsets
from macsim.kernels import lowering
from macsim.kernels.lowering import EXACT_IN_FLOAT
from macsim.kernels.program import Program


def quantize(
    values: ArrayLike,
    format: Format | str,
    rounding: Rounding = "half_even",
    overflow: Overflow = "saturate",
) -> Codes:
    """The codes for `values`, in an array of the same shape and of the format's dtype.

    Infinities saturate. NaN is an error, and so is an infinity that would have to wrap.

    >>> quantize([0.40625, -1.5, 9], "s8.4")
    array([  6, -24, 127], dtype=int8)
    """
    format = Format.parse(format)
    check_modes(rounding, overflow)
    array = _exactly(values)
    if array.dtype.kind == "O" or array.itemsize > 8 or (format.narrow and overflow == "wrap"):
        return _one_by_one(array, format, rounding, overflow)
    long = array.dtype.kind != "f" and array.itemsize == 8 and _beyond_float(array)
    program = _program(format, rounding, overflow, array.dtype, long)
    if array.flags.fnc:
        with contextlib.suppress(MacsimError):  # Its message would name the transposed place.
            return program(array.T, array.size).reshape(array.shape[::-1]).T
    return program(array, array.size).reshape(array.shape)


@functools.lru_cache(maxsize=256)
def _program(
    format: Format, rounding: Rounding, overflow: Overflow, dtype: np.dtype[Any], long: bool
) -> Program:
    ops = (lowering.cast_integer if long else lowering.cast_real)(format, rounding, overflow)
    return Program(ops, dtype, None, format.dtype, functools.partial(_check, overflow=overflow))


def _beyond_float(array: NDArray[Any]) -> bool:
    return bool(array.min(initial=0) <= -EXACT_IN_FLOAT or array.max(initial=0) >= EXACT_IN_FLOAT)


def _exactly(values: ArrayLike) -> NDArray[Any]:
    """`values` as an array of numbers, which are objects where float64 might have rounded them."""
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        return numbers(values, "values")
    with contextlib.suppress(TypeError, ValueError):  # `numbers` says what is wrong.
        array = np.asarray(values)
        if array.dtype.kind == "O" or (array.dtype == np.float64 and _beyond_float(array)):
            array = np.asarray(values, dtype=object)
            if all(isinstance(item, Real | Decimal) for item in array.flat):
                return array
        values = array
    return numbers(values, "values")


def _check(array: NDArray[Any], overflow: Overflow) -> None:
    if (missing := np.asarray(array != array)).any():
        raise MacsimError(f"{place('values', missing)[0]} is NaN; replace it with a number")
    if overflow == "wrap" and (endless := np.asarray(abs(array) == math.inf)).any():
        raise MacsimError(
            f"{place('values', endless)[0]} is infinite, so it cannot wrap; "
            "replace it with a finite number, or use overflow='saturate'"
        )


def _one_by_one(
    array: NDArray[Any], format: Format, rounding: Rounding, overflow: Overflow
) -> Codes:
    """On Python integers, for numbers that fit no lane and for wrapping by other than 2**bits."""
    _check(array, overflow)
    low, high = format.limits(overflow)
    positive, negative, odd = rounding_offsets(rounding, 2)
    up, down = max(format.frac + 1, 0), max(-format.frac - 1, 0)

    def code(value: Any) -> int:
        if format.bipolar:
            return 1 if value >= 0 else -1
        if abs(value) == math.inf:
            return high if value > 0 else low
        top, bottom = (int(value), 1) if isinstance(value, Integral) else value.as_integer_ratio()
        # Two bits below the point decide every rounding: the half, and whether more follows.
        halves, rest = divmod(top << up, bottom << down)
        n = 2 * halves + (rest > 0)
        n = (n + (negative if n < 0 else positive) + (odd & n >> 2)) >> 2
        return low + (n - low) % format.levels if overflow == "wrap" else min(max(n, low), high)

    codes = np.array([code(value) for value in array.ravel().tolist()], format.dtype)
    return codes.reshape(array.shape)
