"""Runs rows through whichever engine a schedule is for."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from macsim.arch import Schedule, SystolicSchedule
from macsim.arch.defects import Defects
from macsim.cycle.traffic import Traffic
from macsim.cycle.vector import Run, run_vector


def run_engine(
    schedule: Schedule,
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
    run: Callable[..., Run] = run_vector
    if isinstance(schedule, SystolicSchedule):
        from macsim.cycle.systolic_engine import run_systolic as run
    return run(schedule, codes, traffic, pins=pins, trace=trace, defects=defects, progress=progress)
