# amaranth: UnusedElaboratable=no
"""An unrolled network as hardware: combinational, or pipelined behind AXI4-Stream ports."""

from collections.abc import AsyncIterator
from typing import Any

from amaranth.hdl import Value

from macsim.arch import Unrolled, UnrolledSchedule
from macsim.cycle import Run
from macsim.fixed.arrays import Codes
from macsim.flow.designs import Design, stressed_run
from macsim.flow.replay import combinational_checks, stream_checks
from macsim.flow.vectors import Answers, Vectors, Words
from macsim.hdl import AxiStream, UnrolledEngine, UnrolledLogic
from macsim.network import IntegerNetwork


class UnrolledDesign(Design):
    schedule: UnrolledSchedule
    clocks_per_row = 1

    def __init__(self, schedule: UnrolledSchedule, name: str) -> None:
        super().__init__(schedule.network, name)
        self.schedule = schedule
        self.multipliers = schedule.operations

    def vectors_of(self, answers: Answers, run: Run | None) -> Vectors:
        """Vectors under the traffic of `run`, which recorded its pins."""
        return Vectors(
            Words.of(answers.codes, self.network.input.format),
            Words.of(answers.outputs, self.network.output.format),
            run.pins if run and self.clocked else None,
        )

    @property
    def interface(self) -> dict[str, Any]:
        return super().interface | {"stages": self.schedule.stages}

    @property
    def _shape(self) -> str:
        network = self.network
        return "-".join(map(str, [network.inputs, *(one.outputs for one in network.layers)]))

    def _packing(self, source: str, sink: str) -> str:
        network = self.network
        return (
            f"{source} holds {network.inputs} x {network.input.format} and {sink} holds "
            f"{network.outputs} x {network.output.format}, element 0 lowest."
        )


class CombinationalDesign(UnrolledDesign):
    clocked = False
    testbench = "combinational_tb.v"

    def __init__(self, network: IntegerNetwork, arch: Unrolled, name: str) -> None:
        self.top = UnrolledLogic(network, arch)
        super().__init__(self.top.schedule, name)
        # With no registers to stop them, changes ripple through each layer many times.
        self.multipliers *= len(network.layers) ** 2

    @property
    def summary(self) -> str:
        return f"A {self._shape} network as combinational logic.\n{self._packing('x', 'y')}"

    def vectors(self, answers: Answers) -> tuple[Vectors, None]:
        return self.vectors_of(answers, None), None

    def checks(self, context: Any, vectors: Vectors, reset: Value) -> AsyncIterator[str]:
        return combinational_checks(context, self.top, vectors)


class NeuronDesign(CombinationalDesign):
    def __init__(self, network: IntegerNetwork, name: str) -> None:
        super().__init__(network, Unrolled(0), name)

    @property
    def summary(self) -> str:
        return (
            "A combinational step neuron: y is 1 when it fires.\n"
            f"x holds {self.network.inputs} x {self.network.input.format}, element 0 lowest."
        )


class PipelinedDesign(UnrolledDesign):
    clocked = True
    testbench = "stream_tb.v"

    def __init__(self, network: IntegerNetwork, arch: Unrolled, name: str) -> None:
        self.top = AxiStream(UnrolledEngine(network, arch))
        super().__init__(self.top.engine.schedule, name)

    @property
    def summary(self) -> str:
        return (
            f"A {self._shape} network on unrolled:{self.schedule.stages}, with AXI4-Stream ports.\n"
            f"{self._packing('s_axis_tdata', 'm_axis_tdata')}\n"
            f"A row takes {self.schedule.latency} clocks, and one can start on every clock. "
            "The reset is synchronous and active high."
        )

    def vectors(self, answers: Answers) -> tuple[Vectors, Codes]:
        run = stressed_run(self.schedule, answers.codes)
        return self.vectors_of(answers, run), run.codes

    def checks(self, context: Any, vectors: Vectors, reset: Value) -> AsyncIterator[str]:
        return stream_checks(context, self.top, vectors, reset, 1, False)

    @property
    def interface(self) -> dict[str, Any]:
        return super().interface | {
            "in_beats": 1,
            "out_beats": 1,
            "lanes": 0,
            "width": self.network.inputs,
            "systolic": False,
            "lone_latency": self.schedule.latency,
        }


def unrolled_design(network: IntegerNetwork, arch: Unrolled, name: str) -> UnrolledDesign:
    return (CombinationalDesign if arch.stages == 0 else PipelinedDesign)(network, arch, name)
