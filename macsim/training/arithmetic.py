"""The numbers that a perceptron learns in: float32, float64, or a fixed-point format."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from macsim.errors import MacsimError
from macsim.fixed import Format, Rounding
from macsim.fixed.arrays import Values, finite
from macsim.fixed.modes import rounding_offsets
from macsim.network.learning import LearningRule
from macsim.training import sweep
from macsim.training.sweep import Array

FLOATS = ("float32", "float64")
_INPUT_BITS = 16
_MOST_INTERPRETED = 64  # Products in an epoch.


def parse_format(format: Format | str) -> Format | str:
    """One of `FLOATS`, or a fixed-point format."""
    if (name := str(getattr(format, "__name__", format)).strip().lower()) in FLOATS:
        return name
    try:
        return Format.parse(format)
    except MacsimError as error:
        raise MacsimError(f"{error}; learning also takes float32 and float64") from None


def check_rate(rate: Any) -> None:
    if not isinstance(rate, numbers.Real) or not 0 < float(rate) < math.inf:
        raise MacsimError(f"the rate must be a finite number above 0, such as 0.1, not {rate!r}")


def choose_input(x: Array) -> Format:
    """The narrowest format that holds `x` exactly, or else the finest of 16 bits that covers it."""
    low, high = float(finite(x, "x").min()), float(x.max())
    signed = low < 0
    finest = _INPUT_BITS - signed - math.frexp(max(-low, high))[1]
    codes = np.ldexp(x, finest, dtype=np.float64)
    if (codes % 1).any():
        return Format(_INPUT_BITS, finest, signed)
    used = int(np.bitwise_or.reduce(codes.astype(np.int64), axis=None))
    spare = (used & -used).bit_length() - 1 if used else finest
    frac = max(finest - spare, min(finest, 0))
    return Format.covering(int(math.ldexp(low, frac)), int(math.ldexp(high, frac)), frac)


@dataclass(frozen=True)
class Floating:
    dtype: np.dtype[Any]
    constants: sweep.Real

    def rows(self, x: Array) -> Array:
        with np.errstate(over="ignore"):  # The loops report what is not finite.
            return np.ascontiguousarray(x, self.dtype)

    def weights(self, values: Values) -> Array:
        return self.rows(values).copy()

    def nearest(self, weights: Values) -> Array:
        return weights.astype(self.dtype)

    def weight_values(self, weights: Array) -> Values:
        return weights.copy()

    def row_values(self, rows: Array) -> Values:
        return rows

    def score_values(self, scores: Array) -> Values:
        return scores


@dataclass(frozen=True)
class FixedPoint:
    rule: LearningRule

    @property
    def constants(self) -> sweep.Fixed:
        rule, right = self.rule, max(self.rule.x.frac, 0)
        offsets = rounding_offsets(rule.rounding, right)
        left = right - rule.x.frac
        return sweep.Fixed(rule.rate, rule.strict, left, right, *offsets, rule.w.min, rule.w.max)

    def rows(self, x: Array) -> Array:
        """Codes, which are Python's integers if a sum might not fit in 64 bits."""
        from macsim.kernels import quantize

        format, constants = self.rule.x, self.constants
        codes = quantize(finite(x, "x"), format)
        largest = max(format.max, -format.min)
        reach = (x.shape[1] * largest << constants.left) + (2 << constants.right)
        if reach << self.rule.w.bits - 1 >= 2**63:
            return codes.astype(object)
        return np.ascontiguousarray(codes, np.int16 if format.max < 2**15 else np.int64)

    def weights(self, values: Values) -> Array:
        from macsim.kernels import quantize

        return np.ascontiguousarray(quantize(values, self.rule.w), np.int64)

    def nearest(self, weights: Values) -> Array:
        return np.clip(np.rint(weights), self.rule.w.min, self.rule.w.max).astype(np.int64)

    def weight_values(self, weights: Array) -> Values:
        return weights.astype(np.float64) * self.rule.w.step

    def row_values(self, rows: Array) -> Values:
        return rows.astype(np.float64) * self.rule.x.step

    def score_values(self, scores: Array) -> Values:
        return np.ldexp(scores.astype(np.float64), -self.rule.w.frac - self.constants.right)


Arithmetic: TypeAlias = Floating | FixedPoint


def choose_arithmetic(
    format: Format | str,
    rate: float,
    strict: bool,
    input: Format | str | None,
    x: Array,
    rounding: Rounding = "half_even",
) -> Arithmetic:
    """Fixed point takes the rows in the format `input`, or in one chosen for `x`."""
    check_rate(rate)
    if isinstance(format := parse_format(format), Format):
        rule = LearningRule.of(input or choose_input(x), format, rate, strict=bool(strict))
        return FixedPoint(replace(rule, rounding=rounding))
    with np.errstate(over="ignore"):
        step = np.dtype(format).type(rate)
    if not 0 < step < math.inf:
        fault = "rounds to zero in" if step == 0 else "is beyond"
        raise MacsimError(f"the rate {rate} {fault} {format}; use a rate nearer to 1")
    return Floating(np.dtype(format), sweep.Real(step, bool(strict)))


def loops_for(rows: Array, neurons: int) -> Any:
    """The module whose loops suit the job. Both give the same bits."""
    if rows.dtype == object or (
        rows.dtype.kind == "f" and rows.size * neurons <= _MOST_INTERPRETED
    ):
        return sweep
    from macsim.training import compiled

    return compiled
