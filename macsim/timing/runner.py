"""One contender on one problem: prepared, given as many rows as it can take, and checked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from macsim.errors import MacsimError
from macsim.fixed.arrays import Codes
from macsim.timing.contenders import Bind, Call, Contender, Inapplicable
from macsim.timing.problem import Problem
from macsim.timing.reference import mismatch
from macsim.timing.results import Entry
from macsim.timing.settings import Shape

T = TypeVar("T")


class Runner:
    """`entry` tells how it stands. While that is right, `call` runs it on `entry.shape`.

    A call may take about `limit` seconds. The contender sees only copies of the operands.
    """

    def __init__(
        self,
        contender: Contender,
        problem: Problem,
        expected: Codes,
        threads: int,
        limit: float,
        clock: Callable[[], float],
    ) -> None:
        self._contender, self._problem, self._clock = contender, problem, clock
        self.entry = Entry(contender.name, contender.kind, "right", contender.detail)
        self.seconds = 0.0
        with self._reporting():
            _, inputs, neurons = problem.shape
            if (neurons := min(neurons, contender.row_macs // inputs)) == 0:
                raise Inapplicable(f"too slow for over {contender.row_macs:,} inputs")
            _, cold = self._prepare(neurons, threads)
            bind, warm = self._prepare(neurons, threads)
            self._first_use = max(0.0, cold - warm)
            rows, result = self._grow(bind, limit)
            self._expected = expected[:rows, :neurons]
            self.entry = replace(
                self.entry,
                shape=Shape(rows, inputs, neurons),
                threads=threads if contender.threaded else 1,
                compile_seconds=self._first_use,
                prepare_seconds=warm,
            )
            self._judge(result)

    @property
    def right(self) -> bool:
        return self.entry.status == "right"

    @property
    def call(self) -> Call:
        # Only a user's kernel pays for a guard, which costs a fraction of a microsecond.
        return self._guarded if self._contender.kind == "own" else self._call

    def check(self) -> None:
        if self.right:
            with self._reporting():
                self._judge(self._call())

    def _judge(self, result: object) -> None:
        if wrong := mismatch(self._contender.codes(result), self._expected):
            self.entry = replace(self.entry, status="wrong", reason=wrong)

    def _guarded(self) -> None:
        try:
            self._call()
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        kind = "" if isinstance(error, MacsimError) else f"{type(error).__name__}: "
        self.entry = replace(self.entry, status="failed", reason=f"{kind}{error}"[:300])

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Inapplicable as why:
            self.entry = replace(self.entry, status="skipped", reason=str(why), detail="")
        except MemoryError:
            if self._contender.kind in ("macsim", "loop"):
                raise  # That is the shape's fault, and no bug.
            self._fail(MacsimError("ran out of memory"))
        except Exception as error:
            self._fail(error)

    def _timed(self, call: Callable[[], T]) -> tuple[T, float]:
        start = self._clock()
        return call(), self._clock() - start

    def _prepare(self, neurons: int, threads: int) -> tuple[Bind, float]:
        part = self._problem.copy_weights(neurons)
        _ = part.lossless, part.accumulator  # These proofs are the benchmark's work.
        return self._timed(lambda: self._contender.prepare(part, threads))

    def _grow(self, bind: Bind, limit: float) -> tuple[int, object]:
        """Take more rows by steps, since a few rows say little about the rate on many."""
        rows, total = 1, len(self._problem.x)
        while True:
            self._call: Call = bind(self._problem.x[:rows].copy())
            # Twice, since any step may compile, and one interruption must not end the growth.
            (result, first), (_, second) = self._timed(self._call), self._timed(self._call)
            self.seconds = min(first, second)
            self._first_use += first - second if first > 2 * second else 0
            if rows == total or 2 * self.seconds > limit:
                return rows, result
            rows = int(rows * limit / max(self.seconds, limit / 16))
            rows = total if 2 * rows > total else rows
