"""Every contender on one problem, checked, timed in the same rounds, and checked again."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from macsim import kernels
from macsim.fixed.arrays import Codes
from macsim.timing.contenders import Call, Contender
from macsim.timing.peers import limited_to
from macsim.timing.problem import Problem
from macsim.timing.results import Entry, Race
from macsim.timing.runner import Runner
from macsim.timing.timer import compare, wait_until_idle

# A call may take this many times as long as the chosen kernel's, within these bounds in seconds.
# They are generous, as a blocked kernel is slower on few rows. A steady one needs no such room.
_PATIENCE, _SHORTEST, _LONGEST, _STEADY = 8, 0.12, 2.0, 0.006

_ORDER = ("right", "wrong", "failed", "skipped")


@dataclass(frozen=True)
class Pace:
    """The timer's settings."""

    rounds: int
    round_seconds: float
    clock: Callable[[], float] = time.perf_counter


def race(
    problem: Problem,
    expected: Codes,
    contenders: Sequence[Contender],
    strategies: Sequence[str],
    threads: int,
    pace: Pace,
) -> Race:
    """`strategies` are those that apply, the chosen one first."""
    settle = wait_until_idle if threads > 1 else lambda: None
    with limited_to(threads):
        runners, limit = [], _LONGEST
        for contender in sorted(contenders, key=lambda one: one.name != strategies[0]):
            settle()
            allowed = _STEADY if contender.steady else limit
            runners.append(Runner(contender, problem, expected, threads, allowed, pace.clock))
            if contender.name == strategies[0]:
                limit = min(max(_PATIENCE * runners[0].seconds, _SHORTEST), _LONGEST)

        peaks = {name: _peak(problem, name) for name in strategies}
        calls = {str(number): one.call for number, one in enumerate(runners) if one.right}
        timings = compare(
            calls | {name: call for name, (call, _) in peaks.items()},
            pace.rounds,
            round_seconds=pace.round_seconds,
            clock=pace.clock,
            settle=settle,
        )
        # A kernel that keeps state, or writes to its operands, may be right only at first.
        for runner in runners:
            runner.check()

    variants: dict[str, list[Entry]] = {}
    for number, runner in enumerate(runners):
        timing = timings[str(number)] if runner.right else None
        variants.setdefault(runner.entry.name, []).append(replace(runner.entry, timing=timing))
    peak, fastest = max((macs / timings[name].best, name) for name, (_, macs) in peaks.items())
    return Race(
        mac=problem.mac,
        accumulator=problem.accumulator,
        shape=problem.shape,
        threads=threads,
        chosen=strategies[0],
        peak=peak * threads / 1e9,
        peak_strategy=fastest,
        entries=tuple(sorted(map(_best, variants.values()), key=_rank)),
    )


def _peak(problem: Problem, strategy: str) -> tuple[Call, int]:
    return kernels.prepare(problem.weights, problem.mac, strategy=strategy).peak()


def _rank(entry: Entry) -> tuple[int, float]:
    return _ORDER.index(entry.status), -entry.gmacs


def _best(variants: list[Entry]) -> Entry:
    best = min(variants, key=_rank)
    wrong = ", ".join(entry.detail for entry in variants if entry.status == "wrong")
    if best.status == "right" and wrong:
        return replace(best, reason=f"gave wrong answers as {wrong}")
    return best
