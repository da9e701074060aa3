"""From what `macsim sim` was given, a model or a topology, to a simulation and its report."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from macsim.arch.spec import parse_unit
from macsim.errors import MacsimError
from macsim.flow.duration import MAX_HOURS
from macsim.flow.progress import Progress
from macsim.flow.simulation import Simulation
from macsim.flow.summary import Report, describe_simulation
from macsim.flow.system import System
from macsim.flow.topology import Counting, simulate_topology

if TYPE_CHECKING:
    from macsim.flow.workload import Workload

_TOPOLOGIES = (".csv", ".tsv", ".txt")
_SEEDED_BATCHES = 4


@dataclass(frozen=True, kw_only=True)
class SimRequest:
    """`conversion` holds the keywords of a model's `Request`."""

    workload: Path
    system: System
    data: Path | None = None
    conversion: dict[str, Any] = field(default_factory=dict)
    timing: Counting = "physical"
    values: bool = False
    trace: bool | range = False
    skip_zeros: bool = False
    multiplier: Path | None = None
    faults: list[str] | None = None
    max_hours: float = MAX_HOURS

    def run(self, progress: Progress) -> tuple[Simulation, Report]:
        if self.workload.suffix.lower() == ".cfg":
            raise MacsimError(
                f"{self.workload} is a config, not a workload; "
                f"write macsim sim TOPOLOGY.csv --config {self.workload}"
            )
        if self.workload.suffix.lower() not in _TOPOLOGIES:
            return self._model(progress)
        unused = {"data": self.data, **self._on_values, **self.conversion, "bits": None}
        _refuse(unused, f"is for a model, but {self.workload} is a topology and has only shapes")
        result = self._products(self.workload, _parse_bits(self.conversion.get("bits")), progress)
        return result, describe_simulation(result) | {"topology": True}

    @property
    def _on_values(self) -> dict[str, Any]:
        return {"skip_zeros": self.skip_zeros, "multiplier": self.multiplier, "fault": self.faults}

    def _products(
        self, topology: Any, bits: tuple[int, int] | None, progress: Progress
    ) -> Simulation:
        return simulate_topology(
            topology,
            parse_unit(self.system.arch, "a topology, which has only shapes,"),
            memory=self.system.memory,
            energy=self.system.prices,
            bits=bits,
            timing=self.timing,
            values=self.values,
            trace=self.trace,
            max_hours=self.max_hours,
            progress=progress,
        )

    def _model(self, progress: Progress) -> tuple[Simulation, Report]:
        from macsim.arch.products import gemms_of
        from macsim.flow.request import Request
        from macsim.flow.simulate import simulate

        if self.timing != "physical":
            parse_unit(self.system.arch, "SCALE-Sim's timing")
            _refuse(self._on_values, "needs stepped registers, which SCALE-Sim's timing has not")
        if self.data is None:
            _refuse({"skip_zeros": self.skip_zeros}, "counts the zeros in real rows (--data)")
        request = Request(self.workload, self.data, **self.conversion)
        workload = request.open(progress, shapes_only=True)
        if self.timing != "physical":
            rows = 1 if workload.x is None else len(workload.rows)
            gemms = [gemm.stacked(rows) for gemm in gemms_of(workload.network)]
            result = self._products(gemms, None, progress)
            return result, describe_simulation(result) | {"topology": True, "simulated_rows": rows}
        seeded = self.values and workload.x is None
        rows_of = self._seeded(workload) if seeded else workload
        result = simulate(
            workload.network,
            rows_of.x,
            self.system.arch,
            trace=self.trace,
            memory=self.system.memory,
            energy=self.system.prices,
            skip_zeros=self.skip_zeros,
            multiplier=self.multiplier,
            faults=self.faults,
            labels=workload.labels,
            max_hours=self.max_hours,
            progress=progress,
        )
        report = describe_simulation(result) | {"topology": False, "seeded": seeded}
        if result.outputs is not None and not seeded:
            # Defects have a table of their own, so this one is of the exact unit.
            report |= workload.report(None if result.effects else result.outputs)
        return result, report

    def _seeded(self, workload: "Workload") -> "Workload":
        import numpy as np

        from macsim.arch import schedule_for
        from macsim.flow.stimulus import random_rows

        network = workload.network
        shape = _SEEDED_BATCHES * schedule_for(network, self.system.arch).batch, network.inputs
        codes = random_rows(np.random.default_rng(0), network.input.format, shape)
        return replace(workload, x=network.input.decode(codes))


def _refuse(options: dict[str, Any], reason: str) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise MacsimError(f"--{name.replace('_', '-')} {reason}; leave it out")


def _parse_bits(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([0-9]{1,9})(?::([0-9]{1,9}))?", text.strip())):
        raise MacsimError(
            f"cannot read --bits {text!r}; for a topology give one width, such as 8, or those of "
            "the inputs and the weights, such as 8:4"
        )
    return int(match[1]), int(match[2] or match[1])
