"""When batches of rows enter, run and leave an engine that is double-buffered at both ends.

Every event comes a fixed time after the latest of some earlier events. One batch is therefore a
matrix in max-plus algebra, and any number of batches is a power of that matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

_NEVER = -(1 << 256)


class _Events(NamedTuple):
    """The first clock on which each thing is true of the latest batch, or of the one before it."""

    filled: int  #: its rows are all in
    started: int
    released: int  #: its half of the input buffer takes new rows
    released_before: int
    freed: int  #: its half of the result buffer has been read
    freed_before: int
    sent: int  #: the next batch's results may follow


def _after(matrix: Sequence[_Events], events: _Events) -> _Events:
    """`matrix[k]` is what follows from event `k` alone, if that is at clock 0."""
    follow = ([clock + at for clock in one] for one, at in zip(matrix, events, strict=True))
    return _Events(*map(max, zip(*follow, strict=True)))


@dataclass(frozen=True)
class BatchFlow:
    """An engine's distances in clocks, with input always on offer and output always taken."""

    batch: int  #: rows in a full one
    beats: int  #: input beats in a row
    period: int  #: from a batch's start to the next, at the least
    release: int  #: from its start until its inputs may be overwritten
    finish: int  #: from its start until its results may be read
    results: int  #: to read a row's results
    pitch: int  #: from one row's first result to the next row's
    tail: int  #: from reading a row's last result to its last output beat

    def _reading(self, rows: int) -> int:
        return (rows - 1) * self.pitch + self.results

    def _next(self, last: _Events, rows: int) -> _Events:
        filled = max(last.filled, last.released_before) + rows * self.beats
        started = max(filled, last.started + self.period, last.freed_before)
        sending = max(started + self.finish, last.sent)
        return _Events(
            filled=filled,
            started=started,
            released=started + self.release,
            released_before=last.released,
            freed=sending + self._reading(rows),
            freed_before=last.freed,
            sent=sending + rows * self.pitch,
        )

    def run(self, rows: int) -> tuple[int, int]:
        """The clock on which the last batch of `rows` rows starts, and the clocks of the run."""
        full, rest = divmod(rows - 1, self.batch)
        size = len(_Events._fields)
        alone = [_Events(*(0 if j == k else _NEVER for j in range(size))) for k in range(size)]
        events, matrix = alone[0], [self._next(event, self.batch) for event in alone]
        while full:
            if full & 1:
                events = _after(matrix, events)
            matrix, full = [_after(matrix, column) for column in matrix], full >> 1
        events = self._next(events, rest + 1)
        return events.started, events.freed + self.tail

    def latency(self, rows: int) -> int:
        """The first row's clocks in an idle engine, when its batch has `rows` rows."""
        return rows * self.beats + self.finish + self.results + self.tail

    @property
    def two_batches(self) -> int:
        """The clocks of two batches in a long run: the slowest stage, or a buffer's round trip."""
        stage = max(self.period, self.batch * self.beats, self.batch * self.pitch)
        trips = self.release + self.batch * self.beats, self.finish + self._reading(self.batch)
        return max(2 * stage, *trips)
