"""Rosenblatt's rule in fixed point: the specification that kernels and hardware both follow."""

from dataclasses import dataclass
from fractions import Fraction

from macsim.errors import MacsimError
from macsim.fixed import Format, Mac, Rounding
from macsim.network.exact import Number, exactly


@dataclass(frozen=True)
class LearningRule:
    """One neuron that learns from rows of codes of `x`. Weights, bias and rate are codes of `w`.

    It fires when the exact `z = x · weights + bias` is 0 or more, or with `strict`, above 0. With
    `e = target - output`, which is -1, 0 or +1, each weight then gains `e * rate * x`, rounded to
    `w`'s fraction, and the bias gains `e * rate`. Both saturate. Labels of -1 and +1 give the same
    updates, since there a mistake adds `rate * target * x`.
    """

    x: Format
    w: Format
    rate: int
    strict: bool = False
    rounding: Rounding = "half_even"

    def __post_init__(self) -> None:
        Mac(self.x, self.w, rounding=self.rounding)
        if not self.w.signed or self.w.bipolar:
            raise MacsimError(f"weights that learn cannot be {self.w}; use a format such as s16.8")
        if not 1 <= self.rate <= self.w.max:
            raise MacsimError(f"the rate's code must be from 1 to {self.w.max}, not {self.rate}")

    @classmethod
    def of(
        cls, x: Format | str, w: Format | str, rate: Number, *, strict: bool = False
    ) -> "LearningRule":
        """The rule whose rate is the value of `w` nearest to `rate`.

        >>> LearningRule.of("u1.0", "s8.4", 0.1).rate
        2
        """
        format = Format.parse(w)
        code = round(exactly(rate) / Fraction(format.step))
        if exactly(rate) <= 0:
            raise MacsimError(f"the rate must be above 0, not {rate}")
        if code == 0:
            raise MacsimError(
                f"the rate {rate} rounds to zero in {format}, whose step is {format.step:g}, so "
                "nothing would be learned; raise the rate, or use more fraction bits"
            )
        if code > format.max and format.signed:
            raise MacsimError(
                f"the rate {rate} is beyond {format}; lower it, or use more integer bits"
            )
        return cls(Format.parse(x), format, code, strict)
