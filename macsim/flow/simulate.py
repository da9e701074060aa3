"""Cycle-level simulation of a network on an architecture."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from macsim.arch import DEFAULT_ARCH, Timing, Vector, VectorSchedule
from macsim.errors import MacsimError
from macsim.fixed.arrays import Codes, Values
from macsim.flow.progress import Progress, silent
from macsim.network import IntegerNetwork

if TYPE_CHECKING:
    from macsim.cycle import Run, Trace


@dataclass(frozen=True, repr=False)
class Simulation(Timing):
    """A run's timing, and its outputs as codes and as real values, if it was given rows."""

    codes: Codes | None = None
    outputs: Values | None = None
    trace: "Trace | None" = None

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the trace as a waveform or as a table, as `path` ends in `.vcd` or `.csv`."""
        from macsim.writers.traces import write_trace

        if self.trace is None:
            raise MacsimError("this simulation kept no trace; run it with trace=True")
        write_trace(path, self.trace.clocks, self.trace.signals)

    def __repr__(self) -> str:
        return (
            f"Simulation({self.arch}, rows={self.rows}, cycles={self.cycles}, "
            f"latency={self.latency}, cycles_per_row={self.cycles_per_row}, "
            f"utilization={self.utilization:.3f})"
        )


def step_rows(
    schedule: VectorSchedule, codes: ArrayLike, progress: Progress, **recording: Any
) -> "Run":
    from macsim.cycle import run_vector

    step = "Running the cycle model"
    progress(step)
    return run_vector(schedule, codes, progress=lambda done: progress(step, done), **recording)


def simulate(
    network: IntegerNetwork,
    x: ArrayLike | None = None,
    arch: Vector | str = DEFAULT_ARCH,
    *,
    trace: bool | range = False,
    progress: Progress = silent,
) -> Simulation:
    """Step real-valued rows `x` through `arch`, clock by clock, with no stall on either stream.

    `trace` is a range of clocks whose signals to keep, or True for those of the first row.
    With no `x`, one row's timing comes from the schedule's closed form.
    """
    require_network(network)
    schedule = VectorSchedule(network, arch)
    if not isinstance(trace, bool | range):
        raise MacsimError(f"trace is True or a range of clocks, such as range(100), not {trace!r}")
    window = range(schedule.latency) if trace is True else None if trace is False else trace
    if x is None:
        if window is not None:
            raise MacsimError("a trace shows real values, so it needs rows; give data")
        return Simulation(**vars(schedule.timing()))
    from macsim.kernels import encode

    run = step_rows(schedule, encode(network.input, x), progress, trace=window)
    outputs = network.output.decode(run.codes)
    return Simulation(**vars(run.timing), codes=run.codes, outputs=outputs, trace=run.trace)


def require_network(network: object) -> None:
    if not isinstance(network, IntegerNetwork):
        raise MacsimError(
            f"this takes a Network, not a {type(network).__name__}; "
            "make one with macsim.convert(model, x), or macsim.load a .macsim file"
        )
