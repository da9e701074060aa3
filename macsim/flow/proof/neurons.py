"""Proves one output of a layer equal to its definition, or finds a row on which it is not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from macsim.fixed import Mac
from macsim.flow.proof.curves import Definition, Differs, compare
from macsim.flow.proof.forms import Form, Range, combine
from macsim.flow.proof.reductions import follows_winner
from macsim.flow.proof.rewriting import rewrite
from macsim.flow.proof.rows import Inputs, Rows
from macsim.flow.proof.values import Value
from macsim.flow.proof.verdict import Refuted, Undecided
from macsim.network import golden
from macsim.network.stages import ChannelStage

T = TypeVar("T")


@dataclass(frozen=True)
class Sum:
    """Of the codes at `places` in a row. A negative place counts from the end of `fill`."""

    places: Sequence[int]
    weights: Sequence[int]
    bias: int = 0
    mac: Mac = Mac("int8", "int8")  # noqa: RUF009 - Without an accumulator it is exact at any width.
    fill: Sequence[int] = ()

    def operands(self, row: Sequence[T], fixed: Callable[[int], T]) -> list[T]:
        return [row[at] if at >= 0 else fixed(self.fill[at]) for at in self.places]


class Neuron:
    """The definition of the element `channel` of a row: a sum, and the stages after it."""

    def __init__(
        self, own: Sum, stages: Sequence[ChannelStage], channel: int, inputs: Inputs
    ) -> None:
        self.inputs, self.channel, self.stages, self._sum = inputs, channel, stages, own
        self.weights, self.bias, self.mac = own.weights, own.bias, own.mac
        self.operands = own.operands(inputs.codes, Value.of)
        self._scale = 1 << max(-self.mac.shift, 0)
        pairs = zip(self.operands, self.weights, strict=True)
        #: Its sum, were nothing to round or overflow.
        self.total = combine(((x.form, w * self._scale) for x, w in pairs if w), self.bias)

    @property
    def is_affine(self) -> bool:
        return not self.stages and not self.inexact

    @cached_property
    def inexact(self) -> str | None:
        """Why its accumulator may differ from `total`, if it may."""
        if self.mac.shift > 0:
            return "its accumulator rounds each product, so its sum is not affine"
        if self.mac.acc is not None:
            lowest, highest = self.mac.acc.limits(self.mac.overflow)
            low = high = self.bias
            for x, weight in zip(self.operands, self.weights, strict=True):
                ends = x.low * weight * self._scale, x.high * weight * self._scale
                low, high = low + min(ends), high + max(ends)
                if low < lowest or high > highest:
                    return "its accumulator can overflow, so its sum is not affine"
        return None

    def bounds(self) -> Range:
        """Bounds on its output, from the definition alone."""
        acc = self.mac.acc
        sums = (
            (acc.min, acc.max) if acc and self.inexact else self.inputs.algebra.bounds(self.total)
        )
        return Definition(self.stages, self.channel).bounds(*sums)

    def expected(self, codes: list[list[int]]) -> list[int]:
        """The golden model's output for rows of input codes."""
        definition = Definition(self.stages, self.channel)
        windows = (self._sum.operands(row, int) for row in codes)
        sums = (golden.dot(row, self.weights, self.mac, self.bias) for row in windows)
        return [definition.trace(total)[-1] for total in sums]

    def prove(self, output: Form) -> Range:
        """Bounds on `output`, once it is proved. Otherwise this raises `Refuted` or `Undecided`."""
        inputs, total, suspect = self.inputs, self.total, 0
        if not (reason := self.inexact):
            if not self.stages and output == total:
                return inputs.algebra.bounds(total)
            try:
                curve = rewrite(inputs.algebra, output, total)
                return compare(curve, Definition(self.stages, self.channel))
            except Differs as fault:
                reason, suspect = f"{fault}, but no row with that sum was found", fault.total
            except Undecided as fault:
                reason = str(fault)
        return self._by_rows(output, reason, suspect)

    def _by_rows(self, output: Form, reason: str, suspect: int) -> Range:
        """Try every row if they are few, and else look for a wrong one near the sum `suspect`."""
        inputs, total = self.inputs, self.total
        used = [x.form for x, weight in zip(self.operands, self.weights, strict=True) if weight]
        if (rows := inputs.every_row([output, *used])) is not None:
            return self._try(output, rows)
        some = inputs.rows_near(total, suspect), inputs.extremes(total), inputs.some_rows()
        self._try(output, np.concatenate(some))
        raise Undecided(f"neuron {self.channel}: {reason}")

    def _try(self, output: Form, rows: Rows) -> Range:
        codes, given = self.inputs.codes_on(rows), self.inputs.evaluate([output], rows)
        expected = self.expected(codes)
        for words, row, [code], right in zip(rows.tolist(), codes, given, expected, strict=True):
            if code != right:
                detail = f"neuron {self.channel} gives {code}, and should give {right}"
                raise Refuted(detail, row, words)
        return min(expected), max(expected)


class Largest(Neuron):
    """The largest of its operands."""

    is_affine = False

    def bounds(self) -> Range:
        return max(x.low for x in self.operands), max(x.high for x in self.operands)

    def expected(self, codes: list[list[int]]) -> list[int]:
        return [max(self._sum.operands(row, int)) for row in codes]

    def prove(self, output: Form) -> Range:
        scores = [x.form for x in self.operands]
        if follows_winner(self.inputs.algebra, scores, output, scores):
            return self.bounds()
        return self._by_rows(output, "it was not shown to be the largest code in its window", 0)
