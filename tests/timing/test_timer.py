import pytest

from macsim.errors import MacsimError
from macsim.timing import Timing, compare


class Clock:
    """Time that passes only in the calls that it makes."""

    def __init__(self):
        self.now, self.log = 0, ""

    def call(self, name, seconds, first=0):
        def run():
            self.now += seconds + (name not in self.log) * first
            self.log += name

        return run


def test_rounds_interleave_and_rotate():
    clock = Clock()
    calls = {"a": clock.call("a", 4, first=100), "b": clock.call("b", 1)}
    timings = compare(calls, rounds=3, round_seconds=2, clock=lambda: clock.now)
    assert timings == {"a": Timing(104, (4, 4, 4)), "b": Timing(1, (1, 1, 1))}
    assert clock.log.endswith("abb" + "bba" + "abb")


def test_statistics():
    timing = Timing(9, (5, 1, 4, 2, 100))
    assert (timing.best, timing.median, timing.spread) == (1, 4, 0.75)
    assert Timing(9, (3,)).spread == 0


def test_no_rounds():
    with pytest.raises(MacsimError, match="at least 1"):
        compare({}, rounds=0)


def test_settling_comes_before_each_turn_and_is_not_timed():
    clock = Clock()
    calls, settle = {"a": clock.call("a", 4)}, clock.call(".", 50)
    timings = compare(calls, 2, round_seconds=0, clock=lambda: clock.now, settle=settle)
    assert timings == {"a": Timing(4, (4, 4))}
    assert clock.log.endswith(".a.a")
