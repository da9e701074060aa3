"""One step neuron, with all its products at once."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from amaranth.hdl import EnableInserter, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from macsim.arch.circuit import Circuit, lower_sums
from macsim.arch.devices import Family
from macsim.arch.spec import Unrolled
from macsim.arch.unrolled_cuts import Cutter
from macsim.errors import MacsimError
from macsim.fixed import Format, Mac
from macsim.hdl.circuit import emit
from macsim.hdl.codes import shape_of, to_port
from macsim.network import IntegerNetwork, MacStage, Thresholds
from macsim.network.exact import Number, exact_unit, exactly, firing_bias


class StepNeuron(wiring.Component):
    """Fires when `x · weights + bias >= 0`, or with `strict` when it is above 0.

    Weights and bias are real values, and a float counts as the decimal that it prints as.
    Constant weights become shifts and adds that decide exactly as those decimals do. With
    `loadable`, a format, the weights are registers of that format with a multiplier each, and a
    reset restores the ones given here. The adders are chosen for the cells of `family`.

    Ports:
        x: one code of the format `input` for each weight.
        y: 1 when it fires, `latency` clocks after `x`. With no `stages` it is combinational.
        en: only with `stages`. Low freezes them. It is high if left unconnected in Amaranth.
        load_en, load_address, load_code: only if loadable. They write the weight at an address
            below `len(weights)`, or the bias, in `bias_format`, at that address. An `x` from the
            next clock on meets the new code.
    """

    x: Any
    y: Signal
    en: Signal
    load_en: Signal
    load_address: Signal
    load_code: Signal

    def __init__(
        self,
        weights: Sequence[Number],
        bias: Number,
        input: Format | str,
        *,
        strict: bool = False,
        stages: int = 0,
        loadable: Format | str | None = None,
        family: Family = "ice40",
    ) -> None:
        if not isinstance(stages, int) or stages < 0 or len(weights) == 0:
            raise MacsimError("a StepNeuron needs at least one weight, and 0 or more stages")
        self.input, self.latency, self._strict = Format.parse(input), stages, strict
        self.family = Unrolled(family=family).family
        self._mac = None if loadable is None else Mac(self.input, loadable)
        values = [exactly(weight) for weight in weights]
        unit = exact_unit(values) if self._mac is None else Fraction(self._mac.w.step)
        self._weights = [int(value / unit) for value in values]
        # A strict step's threshold is 1, so that a loaded bias means the same in either kind.
        start = exactly(bias) / unit / Fraction(self.input.step)
        self._bias = firing_bias(start, "strict_step" if strict else "step") + strict

        members = {"x": In(data.ArrayLayout(shape_of(self.input), len(values))), "y": Out(1)}
        if stages:
            members["en"] = In(1, init=1)
        if self._mac is not None:
            if inexact := [value for value in values if value % unit]:
                raise MacsimError(
                    f"the weight {float(inexact[0])} is not a value of {self._mac.w}; "
                    "round it to that format, or use one with more fraction bits"
                )
            self._mac.w.check(self._weights, "the code of weights")
            reach = max(len(values) * max(map(abs, self._mac.product_range)), abs(self._bias)) + 1
            self.bias_format = Format.covering(-reach, reach, self._mac.frac)
            members |= {
                "load_en": In(1),
                "load_address": In(range(len(values) + 1)),
                "load_code": In(shape_of(self.bias_format)),
            }
        super().__init__(members)

    @classmethod
    def of(cls, network: IntegerNetwork, *, stages: int = 0) -> "StepNeuron":
        """The constant-weight neuron for a network that is one step neuron."""
        match network.stages:
            case (MacStage() as dense, Thresholds() as step) if (
                step.thresholds.size == 1 and dense.mac.acc is None
            ):
                bias = int(dense.bias[0]) - int(step.thresholds[0, 0])
                codes = replace(network.input.format, frac=0)
                return cls(dense.weights[:, 0].tolist(), bias, codes, stages=stages)
        raise MacsimError(f"{network} is not one exact step neuron; use a VectorEngine for it")

    def elaborate(self, platform: object) -> Module:
        m, circuit, ports = Module(), Circuit(), list(self.x)
        terms = [circuit.input(self.input) for _ in ports]
        weights, bias = self._weights, self._bias
        if self._mac is not None:
            ports += self._registers(m, self._mac)
            terms = [circuit.multiply(code, circuit.input(self._mac.w)) for code in terms]
            terms.append(circuit.input(self.bias_format))
            weights, bias = [1] * len(terms), 0
        start, pipelined = bias - self._strict, self.latency > 0
        [z] = lower_sums(circuit, terms, [weights], [start], self.family, pipelined=pipelined)
        circuit = circuit.finish([circuit.reaches(z, 0)])
        stages = Cutter(circuit, self.family).cut(self.latency).first
        pipeline = Module() if pipelined else m
        m.d.comb += self.y.eq(*emit(pipeline, circuit, ports, stages, self.latency, self.family))
        if pipelined:
            m.submodules.pipeline = EnableInserter(self.en)(pipeline)
        return m

    def _registers(self, m: Module, mac: Mac) -> list[Signal]:
        """The weights, and then the bias."""
        registers = []
        for address, first in enumerate(self._weights):
            init = max(first, 0) if mac.w.bipolar else first
            registers.append(Signal(shape_of(mac.w), name=f"weight{address}", init=init))
            with m.If(self.load_en & (self.load_address == address)):
                m.d.sync += registers[-1].eq(to_port(self.load_code, mac.w))
        bias = Signal(shape_of(self.bias_format), init=self._bias)
        with m.If(self.load_en & (self.load_address == len(registers))):
            m.d.sync += bias.eq(self.load_code)
        return [*registers, bias]
