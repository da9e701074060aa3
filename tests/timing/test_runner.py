import numpy as np
import pytest

from macsim.fixed import Mac
from macsim.timing.contenders import Contender
from macsim.timing.problem import Problem
from macsim.timing.reference import reference
from macsim.timing.runner import Runner
from macsim.timing.settings import Shape

PROBLEM = Problem.random(Mac("s8", "s8"), Shape(1000, 10, 6))


def run(per_row, per_call=0, **more):
    """A runner with a limit of 100, on a clock that moves only in its contender."""
    now, costs = [0], {"prepare": 500, "call": 7000}

    def prepare(problem, threads):
        now[0] += 3 + costs.pop("prepare", 0)

        def call(x):
            now[0] += per_call + per_row * len(x) + costs.pop("call", 0)
            return x.astype(np.int64) @ problem.weights

        return lambda x: lambda: call(x)

    contender = Contender("it", "peer", prepare, **more)
    return Runner(contender, PROBLEM, reference(PROBLEM), 1, 100, lambda: now[0]).entry


@pytest.mark.parametrize(
    ("per_row", "per_call", "rows"), [(1 / 16, 0, 1000), (0, 40, 1000), (2, 0, 50), (300, 0, 1)]
)
def test_slow_contenders_get_fewer_rows(per_row, per_call, rows):
    entry = run(per_row, per_call)
    assert (entry.status, entry.shape) == ("right", (rows, 10, 6))
    assert (entry.compile_seconds, entry.prepare_seconds) == (7500, 3)


def test_the_slowest_get_fewer_neurons_or_none():
    assert run(0, row_macs=25).shape == (1000, 10, 2)
    assert run(0, row_macs=9).status == "skipped"
