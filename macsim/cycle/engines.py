"""Runs rows through whichever engine a schedule is for."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from macsim.arch import SystolicSchedule, UnrolledSchedule
from macsim.arch.defects import Defects
from macsim.arch.schedule import StreamSchedule
from macsim.arch.spec import parse_unit
from macsim.cycle.traffic import Traffic
from macsim.cycle.vector import Run, run_vector


def run_engine(
    schedule: StreamSchedule,
    codes: ArrayLike,
    traffic: Traffic | None = None,
    *,
    pins: bool = False,
    trace: range | None = None,
    defects: Defects | None = None,
    progress: Callable[[float], None] | None = None,
) -> Run:
    """Step rows of input codes through the engine, by default with no stall on either stream.

    `pins` records the handshakes of every clock, and `trace` the registers of those clocks.
    `defects` change the values and never the timing.
    """
    if isinstance(schedule, UnrolledSchedule):
        from macsim.cycle.unrolled import run_unrolled

        if defects:
            parse_unit(schedule.arch, "a defect")
        return run_unrolled(schedule, codes, traffic, pins=pins, trace=trace, progress=progress)
    run: Callable[..., Run] = run_vector
    if isinstance(schedule, SystolicSchedule):
        from macsim.cycle.systolic_engine import run_systolic as run
    return run(schedule, codes, traffic, pins=pins, trace=trace, defects=defects, progress=progress)
