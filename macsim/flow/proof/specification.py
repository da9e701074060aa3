"""A network as the plainest Verilog, for a SAT solver to compare the real design with.

It follows the definitions of the stages and shares nothing with the generator. Every wire is
signed, and wide enough for the bounds that plain interval arithmetic gives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from macsim.fixed import Format, Rounding
from macsim.fixed.modes import Overflow
from macsim.flow.proof.neurons import Sum
from macsim.flow.proof.steps import pooled, sums_of
from macsim.network import (
    Argmax,
    IntegerNetwork,
    MacStage,
    Pool,
    Requantize,
    Softmax,
    Table,
    Thresholds,
    Transpose,
)


@dataclass(frozen=True)
class _Number:
    """A wire or a literal, and a bound on its magnitude."""

    text: str
    size: int


def _literal(number: int) -> _Number:
    digits = f"{number.bit_length() + 1}'sd{abs(number)}"
    return _Number(f"(-{digits})" if number < 0 else digits, abs(number))


class _Module:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def wire(self, expression: str, size: int) -> _Number:
        name = f"n{len(self.lines)}"
        self.lines.append(f"  wire signed [{size.bit_length()}:0] {name} = {expression};")
        return _Number(name, size)

    def add(self, a: _Number, b: _Number) -> _Number:
        return self.wire(f"{a.text} + {b.text}", a.size + b.size)

    def times(self, a: _Number, b: _Number) -> _Number:
        return self.wire(f"{a.text} * {b.text}", a.size * b.size)

    def floor(self, a: _Number, shift: int) -> _Number:
        return self.wire(f"{a.text} >>> {shift}", (a.size >> shift) + 1)

    def remainder(self, a: _Number, bits: int) -> _Number:
        return self.wire(f"{a.text} & {_literal(2**bits - 1).text}", 2**bits - 1)

    def test(self, a: _Number, relation: str, b: _Number) -> _Number:
        return self.choose(f"{a.text} {relation} {b.text}", _literal(1), _literal(0))

    def choose(self, condition: str, a: _Number, b: _Number) -> _Number:
        return self.wire(f"({condition}) ? {a.text} : {b.text}", max(a.size, b.size))

    def clamp(self, a: _Number, low: int, high: int) -> _Number:
        least, most = _literal(low).text, _literal(high).text
        expression = f"{a.text} < {least} ? {least} : {a.text} > {most} ? {most} : {a.text}"
        return self.wire(expression, max(abs(low), abs(high)))

    def rescale(self, a: _Number, shift: int, rounding: Rounding) -> _Number:
        if shift <= 0:
            return self.times(a, _literal(2**-shift))
        below, rest = self.floor(a, shift), self.remainder(a, shift).text
        half, negative = _literal(2 ** (shift - 1)).text, f"{a.text} < 2'sd0"
        upward = {
            "floor": "0",
            "down": "0",
            "ceil": "1",
            "up": "1",
            "toward_zero": negative,
            "away": f"!({negative})",
            "even": f"{below.text}[0]",
        }[rounding.removeprefix("half_")]
        if rounding.startswith("half"):
            condition = f"{rest} > {half} || {rest} == {half} && {upward}"
        else:
            condition = f"{rest} != 0 && {upward}"
        return self.add(below, self.choose(condition, _literal(1), _literal(0)))

    def fit(self, a: _Number, format: Format, overflow: Overflow) -> _Number:
        low, high = format.limits(overflow)
        if overflow != "wrap":
            return self.clamp(a, low, high)
        return self.add(self.remainder(self.add(a, _literal(-low)), format.bits), _literal(low))

    def larger(self, a: _Number, b: _Number) -> _Number:
        return self.choose(f"{a.text} > {b.text}", a, b)

    def dot(self, one: Sum, row: Sequence[_Number]) -> _Number:
        mac, total = one.mac, _literal(one.bias)
        for code, weight in zip(one.operands(row, _literal), one.weights, strict=True):
            product = self.times(code, _literal(weight))
            if mac.acc is None:
                total = self.add(total, product)
            else:
                total = self.add(total, self.rescale(product, mac.shift, mac.rounding))
                total = self.fit(total, mac.acc, mac.overflow)
        return total

    def requantize(self, stage: Requantize, channel: int, code: _Number) -> _Number:
        slopes = (int(stage.multiplier[channel]), int(stage.negative_multiplier[channel]))
        product = self.choose(
            f"{code.text} >= 2'sd0", *(self.times(code, _literal(slope)) for slope in slopes)
        )
        scaled = self.rescale(product, int(stage.shift[channel]), stage.rounding)
        shifted = self.add(scaled, _literal(int(stage.output.zero_point[channel])))
        return self.clamp(shifted, int(stage.low[channel]), int(stage.high[channel]))

    def thresholds(self, stage: Thresholds, channel: int, code: _Number) -> _Number:
        format = stage.output.format
        total = _literal(format.min)
        for level in stage.thresholds[channel].tolist():
            reached = self.test(code, ">=", _literal(level))
            total = self.add(total, self.times(reached, _literal(format.spacing)))
        return total

    def table(self, stage: Table, code: _Number) -> _Number:
        held = self.clamp(code, 0, stage.size - 1)
        segment, rest = self.floor(held, stage.shift), self.remainder(held, stage.shift)
        total, power = _literal(0), _literal(1)
        for degree, column in enumerate(stage.coefficients.T.tolist()):
            coefficient = _literal(0)
            for index, entry in enumerate(column):
                scaled = _literal(entry << stage.shift * (stage.degree - degree))
                coefficient = self.choose(f"{segment.text} == {index}", scaled, coefficient)
            total = self.add(total, self.times(coefficient, power))
            power = self.times(power, rest)
        return self.fit(self.floor(total, stage.dropped), stage.output.format, "saturate")

    def argmax(self, row: Sequence[_Number]) -> _Number:
        top, place = row[0], _literal(0)
        for index, code in enumerate(row[1:], start=1):
            above = f"{code.text} > {top.text}"
            top, place = self.choose(above, code, top), self.choose(above, _literal(index), place)
        return place


def specification(network: IntegerNetwork, name: str) -> str:
    """A module whose `y` is the network's output for `x`, and whose `legal` is high when every
    element of `x` is a code. The network must not end in a softmax.
    """
    module, format = _Module(), network.input.format
    row, legal = [], ["1'b1"]
    for index in range(network.inputs):
        bits = f"x[{(index + 1) * format.bits - 1}:{index * format.bits}]"
        if format.bipolar:
            code = module.choose(bits, _literal(1), _literal(-1))
        else:
            code = module.wire(f"$signed({bits})" if format.signed else bits, 2**format.bits - 1)
        row.append(code)
        if format.narrow:
            legal.append(f"{code.text} == {module.clamp(code, format.min, format.max).text}")
    for stage in network.stages:
        match stage:
            case MacStage():
                row = [module.dot(one, row) for one in sums_of(stage)]
            case Pool():
                join = module.larger if stage.reduce == "max" else module.add
                row = [reduce(join, one.operands(row, _literal)) for one in pooled(stage)]
            case Transpose():
                row = [code for k in range(stage.channels) for code in row[k :: stage.channels]]
            case Requantize():
                row = [module.requantize(stage, at % stage.inputs, x) for at, x in enumerate(row)]
            case Thresholds():
                row = [module.thresholds(stage, at % stage.inputs, x) for at, x in enumerate(row)]
            case Table():
                row = [module.table(stage, code) for code in row]
            case Argmax():
                row = [module.argmax(row)]
            case Softmax():
                raise ValueError("a softmax has no plain specification")
    output = network.output.format
    if output.bipolar:
        row = [module.test(code, ">", _literal(0)) for code in row]
    return "\n".join(
        [
            f"module {name}(input [{network.inputs * format.bits - 1}:0] x,",
            f"  output [{len(row) * output.bits - 1}:0] y, output legal);",
            *module.lines,
            *(
                f"  assign y[{(index + 1) * output.bits - 1}:{index * output.bits}] = {code.text};"
                for index, code in enumerate(row)
            ),
            f"  assign legal = {' && '.join(legal)};",
            "endmodule\n",
        ]
    )
