"""Interleaved timing, so that a change in clock speed or load falls on every contender alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from macsim.errors import MacsimError


@dataclass(frozen=True)
class Timing:
    """Seconds a call in each round. `first` is the call before them, which may have compiled."""

    first: float
    rounds: tuple[float, ...]

    @property
    def best(self) -> float:
        return min(self.rounds)

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    @property
    def spread(self) -> float:
        """The interquartile range of the rounds, as a fraction of their median."""
        if len(self.rounds) < 2 or self.median == 0:
            return 0.0
        low, _, high = statistics.quantiles(self.rounds, method="inclusive")
        return (high - low) / self.median


def compare(
    calls: Mapping[str, Callable[[], object]],
    rounds: int = 15,
    *,
    round_seconds: float = 0.02,
    clock: Callable[[], float] = time.perf_counter,
    settle: Callable[[], None] = lambda: None,
) -> dict[str, Timing]:
    """Time each call in every round. A quick one repeats until it has run for `round_seconds`.

    Each round starts with a different call, so that none always has the same place. `settle`
    runs, untimed, before each turn: give `wait_until_idle` if the calls use threads.
    """
    if rounds < 1:
        raise MacsimError(f"cannot time {rounds} rounds; ask for at least 1")

    def seconds(name: str, repeats: int) -> float:
        call, start = calls[name], clock()
        for _ in range(repeats):
            call()
        return clock() - start

    def enough_repeats(name: str) -> int:
        repeats = 1
        while seconds(name, repeats) < round_seconds:
            repeats *= 2
        return repeats

    names = list(calls)
    first = {name: seconds(name, 1) for name in names}
    repeats = {name: enough_repeats(name) for name in names}
    taken: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            settle()
            taken[name].append(seconds(name, repeats[name]) / repeats[name])
        names = names[1:] + names[:1]
    return {name: Timing(first[name], tuple(taken[name])) for name in calls}


def wait_until_idle() -> None:
    """Wait for this process's other threads to sleep, or for a quarter of a second.

    The threads of BLAS and ONNX Runtime spin after a call, on cores that the next contender needs.
    """
    nap = 0.01  # Other threads' time is counted only at the scheduler's ticks.
    for _ in range(25):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 4:
            return
