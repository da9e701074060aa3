"""The golden model of learning: Rosenblatt's rule on Python integers, one row at a time."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from macsim.fixed import Mac
from macsim.fixed.cast import fit, rescale
from macsim.network.golden import dot
from macsim.network.learning import LearningRule


class Lesson(NamedTuple):
    """The neuron's answer to a row, and its codes once it has learned from that row."""

    fired: bool
    weights: tuple[int, ...]
    bias: int


def learn(
    rule: LearningRule, weights: Sequence[int], bias: int, row: Sequence[int], target: bool
) -> Lesson:
    """`target` is whether the neuron should fire.

    >>> learn(LearningRule.of("u2.0", "s8.0", 1, strict=True), (0, 0), 0, (1, 2), True)
    Lesson(fired=False, weights=(1, 2), bias=1)
    """
    z = dot(row, weights, Mac(rule.x, rule.w)) * Fraction(rule.x.step) + bias
    fired = z > 0 if rule.strict else z >= 0
    if (error := int(target) - fired) == 0:
        return Lesson(fired, tuple(weights), bias)
    changes = (rescale(error * rule.rate * code, rule.x.frac, rule.rounding) for code in row)
    learned = (
        fit(w + change, rule.w, "saturate") for w, change in zip(weights, changes, strict=True)
    )
    return Lesson(fired, tuple(learned), fit(bias + error * rule.rate, rule.w, "saturate"))
