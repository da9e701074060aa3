"""What a user's multiplier and stuck bits do to a network's answers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from macsim.arch import schedule_for
from macsim.arch.defects import Defects
from macsim.arch.multiplier import Errors
from macsim.arch.schedule import Schedule
from macsim.conversion.comparison import Task, judged, measure
from macsim.fixed.arrays import Codes
from macsim.flow.progress import Progress
from macsim.flow.simulate import step_rows
from macsim.kernels import CompiledNetwork


@dataclass(frozen=True)
class Effect:
    """Fractions, each None where it does not apply, against the same unit with no defect."""

    name: str
    accuracy: float | None
    agreement: float | None  #: rows that keep their class
    relative_error: float | None
    changed_outputs: float


@dataclass(frozen=True)
class Effects:
    """`each` has every defect alone and then, if there are several, `all` together.

    `multiplier` says how a product table was read, and `errors` how far it is from exact.
    """

    exact_accuracy: float | None
    each: tuple[Effect, ...]
    multiplier: str | None
    errors: Errors | None


def measure_effects(
    schedule: Schedule,
    codes: Codes,
    labels: ArrayLike | None,
    defects: Defects,
    together: Codes,
    progress: Progress,
) -> Effects:
    """`together` is what the whole network gave for `codes` with all the defects."""
    network = judged(schedule.network)
    same = network is schedule.network
    scoring = schedule if same else schedule_for(network, schedule.arch)
    exact = network.output.decode(CompiledNetwork(network).run_codes(codes))
    task, cases = Task.of(network, len(codes), labels), defects.alone()
    if len(cases) > 1:
        cases["all"] = defects
    effects = []
    for number, (name, case) in enumerate(cases.items(), start=1):
        if same and number == len(cases):
            stepped = together
        else:
            stepped = step_rows(scoring, codes, progress, f"Stepping {name}", defects=case).codes
        outputs = network.output.decode(stepped)
        found, changed = measure(network, task, outputs, exact), float(np.mean(outputs != exact))
        effects.append(Effect(name, found.accuracy, found.agreement, found.relative_error, changed))
    formats = schedule.datapath.x, schedule.datapath.w
    return Effects(
        found.source_accuracy, tuple(effects), defects.found(*formats), defects.errors(*formats)
    )
