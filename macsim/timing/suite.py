"""`macsim.bench`: a race for each combination of `Mac`, shape and thread count."""

import itertools
from collections.abc import Callable, Iterable, Mapping

from macsim.errors import MacsimError, whole
from macsim.kernels import STRATEGIES, most_threads
from macsim.timing.contenders import OwnKernel
from macsim.timing.field import applicable, field
from macsim.timing.machine import describe_machine
from macsim.timing.problem import Problem
from macsim.timing.race import Pace, race
from macsim.timing.reference import reference
from macsim.timing.results import Results
from macsim.timing.settings import (
    DEFAULT_MACS,
    DEFAULT_SHAPE,
    MacLike,
    ShapeLike,
    read_mac,
    read_shapes,
    several,
)

_ROUND_SECONDS = 0.003


def bench(
    macs: MacLike | Iterable[MacLike] = DEFAULT_MACS,
    shapes: ShapeLike | Iterable[ShapeLike] = DEFAULT_SHAPE,
    kernels: str | Iterable[str] | None = None,
    threads: int | Iterable[int] = 1,
    *,
    own: Mapping[str, OwnKernel] | None = None,
    rounds: int = 5,
    seed: int = 0,
    extremes: bool = True,
    progress: Callable[[str, float], None] = lambda step, fraction: None,
) -> Results:
    """Check kernels bit for bit, and time those that are right. Give one or many of each setting.

    `macs` are `Mac`s, or formats such as "s8" or "u8:s4" (x, then w) for exact sums. A shape is
    "ROWSxINPUTSxNEURONS" or three numbers. `kernels` names those to run, or the groups "macsim"
    (the chosen strategy), "strategies", "loops" and "peers"; by default, all of them run.

    `own` adds kernels by name: functions like `macsim.matmul(x, weights, mac)`, or objects whose
    `prepare(weights, mac)` gives a function of `x`. With `extremes`, two rows of `x` reach one
    neuron's highest and lowest sums.
    """
    cases = list(itertools.product(map(read_mac, several(macs)), read_shapes(shapes)))
    why = " (the cores, or NUMBA_NUM_THREADS)"
    counts = [whole(count, "threads", 1, most_threads(), why) for count in several(threads)]
    pace = Pace(whole(rounds, "rounds", 1, 1000), _ROUND_SECONDS)
    seed = whole(seed, "seed", 0, 2**63 - 1)
    wanted, users = None if kernels is None else several(kernels), {} if own is None else own
    if not isinstance(users, Mapping):
        raise MacsimError("`own` must map names to kernels, such as {'mine': function}")
    if not (cases and counts and (wanted != [] or users)):
        raise MacsimError(
            "nothing to run; give at least one format, shape, kernel and thread count"
        )

    # A sum that is too wide is refused before anything is timed. Operands are not kept, as those
    # of many cases might not fit in memory.
    strategies = [applicable(Problem.random(*case, seed)) for case in cases]

    races = []
    for number, (mac, shape) in enumerate(cases):
        problem = Problem.random(mac, shape, seed, extremes)
        contenders = field(problem, strategies[number], STRATEGIES, wanted, users)
        progress(f"Checking and timing {mac.x} by {mac.w}, {shape}", number / len(cases))
        expected = reference(problem)
        races += [
            race(problem, expected, contenders, strategies[number], count, pace) for count in counts
        ]
    return Results(tuple(races), seed, pace.rounds, describe_machine())
