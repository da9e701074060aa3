"""Limits that the user puts on the arithmetic: scales that are shifts, and a fixed accumulator."""

import math
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from macsim.conversion.calibration import spaced
from macsim.conversion.compensation import Sample
from macsim.conversion.windows import parts
from macsim.errors import MacsimError
from macsim.fixed import Format, Mac, Overflow, Rounding
from macsim.fixed.arrays import Codes, Values
from macsim.fixed.modes import check_modes
from macsim.kernels import matmul
from macsim.network import MacStage

_LEAST_BITS, _MOST_BITS = 4, 48  # More would leave no room to rescale within 64 bits.
_ROWS = 256


@dataclass(frozen=True)
class Arithmetic:
    """With no `accumulator` width, each layer's is derived and neither rounds nor overflows."""

    power_of_two: bool = False
    accumulator: int | None = None
    rounding: Rounding = "half_even"
    overflow: Overflow = "saturate"

    def __post_init__(self) -> None:
        check_modes(self.rounding, self.overflow)
        bits = self.accumulator
        if bits is None:
            if (self.rounding, self.overflow) != (Arithmetic.rounding, Arithmetic.overflow):
                raise MacsimError(
                    "rounding and overflow apply to an accumulator of fixed width; "
                    "give the accumulator's bits too, or leave them out"
                )
        elif not (isinstance(bits, Integral) and _LEAST_BITS <= bits <= _MOST_BITS):
            raise MacsimError(
                f"accumulator must be a whole number of bits from {_LEAST_BITS} to {_MOST_BITS}, "
                f"not {bits!r}"
            )


def rounded_up(values: Values, bits: int = 1) -> Values:
    """The least numbers of `bits` significant bits that are at least `values`.

    >>> rounded_up(np.array([0.25, 0.3, 5])).tolist()
    [0.25, 0.5, 8.0]
    """
    mantissa, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.ceil(mantissa * 2**bits), exponent - bits))


def with_accumulator(stage: MacStage, arithmetic: Arithmetic, sample: Sample | None) -> MacStage:
    """An exact `stage` with the accumulator asked for. Products lose as few low bits as can be."""
    if arithmetic.accumulator is None:
        return stage
    exact, bits = stage.mac, int(arithmetic.accumulator)
    peak: float = max(map(abs, exact.reach(stage.weights, stage.bias)))
    # A window is a small part of a row, so it takes many more to meet the largest sums.
    most = _ROWS * stage.positions
    rows = None if sample is None else spaced(sample.codes, most)
    if rows is not None:
        margin = 1.25 + 2 / math.sqrt(max(len(rows) / stage.positions, min(len(rows), _ROWS / 4)))
        peak = min(peak, _largest_partial_sum(stage, rows) * margin)
    limit = Format(bits).max
    room = max(limit - stage.depth, limit / 2)  # Rounding may add a code with each product.
    shift = 0 if peak <= limit else math.ceil(math.log2(peak / room))
    format = Format(bits, exact.frac - shift)
    mac = Mac(exact.x, exact.w, format, arithmetic.rounding, arithmetic.overflow)

    def starting_at(bias: Values) -> MacStage:
        codes = np.clip(np.rint(bias), -limit, limit).astype(np.int64)
        return replace(stage, bias=codes, mac=mac)

    narrow = starting_at(stage.bias / 2.0**shift)
    if rows is None or not shift:
        return narrow
    # The bias makes up for what rounding the products adds on average.
    codes = rows.astype(np.int64)
    lost = _sums(stage, codes) / 2.0**shift - _sums(narrow, codes)
    return starting_at(narrow.bias + lost.mean(axis=0))


def _sums(stage: MacStage, windows: Codes) -> Codes:
    each = [
        matmul(windows[:, columns], stage.weights[:, neurons], stage.mac, stage.bias[neurons])
        for columns, neurons in parts(stage.weights.shape, stage.groups)
    ]
    return np.hstack(each)


def _largest_partial_sum(stage: MacStage, rows: Values) -> float:
    peak = float(np.abs(stage.bias).max())
    for columns, neurons in parts(stage.weights.shape, stage.groups):
        sums = np.tile(stage.bias[neurons].astype(np.float64), (len(rows), 1))
        for column, weights in zip(rows.T[columns], stage.weights[:, neurons], strict=True):
            sums += np.outer(column, weights)
            peak = max(peak, sums.max(), -sums.min())
    return float(peak)
