"""A script for the learning hardware, together with all that the golden model says must return."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.arch.learning import Learner
from macsim.cycle.learning import Script
from macsim.cycle.learning_step import CLASSIFY, FIRED, LOAD, MISTAKE, READ, ROW, TARGET
from macsim.fixed.arrays import Codes
from macsim.flow.stimulus import random_rows
from macsim.network.golden_learning import learn


def _columns(*columns: ArrayLike) -> NDArray[np.int64]:
    return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.int64).reshape(
        -1, len(columns)
    )


class Lessons:
    """Grows from a reset on. Each update is followed by a read of every weight and the bias.

    `held` is the golden model's weights and then its bias. `kinds` counts the rows, and `clocks`
    is about how long they take without stalls.
    """

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.held = [0] * (learner.inputs + 1)
        self.kinds: Counter[str] = Counter()
        self.errors = self.updates = self.clocks = 0
        self.answers: list[int] = []
        self._rows: list[Codes] = []
        self._steps: list[NDArray[np.int64]] = []
        self._replies: list[NDArray[np.int64]] = []
        self.read()

    @property
    def script(self) -> Script:
        codes = np.array(self._rows, np.int64).reshape(-1, self.learner.inputs)
        return Script(codes, np.concatenate(self._steps))

    @property
    def replies(self) -> NDArray[np.int64]:
        return np.concatenate(self._replies)

    def read(self, addresses: Sequence[int] | None = None, *, clear: bool = False) -> None:
        """Read these addresses, or all. `clear` zeroes the count of errors first."""
        addresses = range(len(self.held)) if addresses is None else addresses
        self.errors *= not clear
        codes = [self.held[at] if at < len(self.held) else 0 for at in addresses]
        self._steps.append(_columns(READ, addresses, clear))
        self._replies.append(_columns(codes, self.errors))
        self.clocks += len(codes)

    def load(self, codes: Sequence[int], start: int = 0) -> None:
        addresses = range(start, start + len(codes))
        for at, code in zip(range(start, len(self.held)), codes, strict=False):
            self.held[at] = code
        self._steps.append(_columns(LOAD, addresses, codes))
        self.clocks += len(codes)

    def row(self, kind: str, codes: Codes, target: bool | None, *, classify: bool = False) -> None:
        """Offer a row. With no `target` it gets the one that makes its answer a mistake."""
        *weights, bias = self.held
        neuron = self.learner.rule, weights, bias, codes.tolist()
        if target is None:
            target = not learn(*neuron, False).fired
        lesson = learn(*neuron, target)
        mistake = lesson.fired != target
        self._steps.append(_columns(ROW, len(self._rows), TARGET * target + CLASSIFY * classify))
        self._rows.append(codes)
        self.answers.append(FIRED * lesson.fired + MISTAKE * mistake)
        self.errors = min(self.errors + mistake, 2**self.learner.error_bits - 1)
        self.kinds[kind] += 1
        self.clocks += self.learner.cycles(1, mistake and not classify)
        if mistake and not classify:
            self.held = [*lesson.weights, lesson.bias]
            self.updates += 1
            self.read()


def _halfway_row(learner: Learner, row: Codes) -> Codes:
    """`row`, moved to where a weight's change lies halfway between two codes, if it can."""
    x, rate = learner.rule.x, int(learner.rule.rate)
    bit = x.frac - (rate & -rate).bit_length()
    if not 0 <= bit < x.bits:
        return row
    moved: Codes = np.clip((row.astype(np.int64) >> bit | 1) << bit, x.min, x.max)
    return moved


def corner_lessons(learner: Learner) -> Lessons:
    """What data seldom brings: loaded weights, the furthest sums, saturation, and ties."""
    x, w, inputs = learner.rule.x, learner.rule.w, learner.inputs
    lessons, rng = Lessons(learner), np.random.default_rng(0)
    first, second, third = random_rows(rng, x, (3, inputs))
    lessons.load(random_rows(rng, w, (inputs + 1,)).tolist())
    lessons.row("random", first, None)
    lessons.row("random", second, None, classify=True)
    if (beyond := 2 ** inputs.bit_length() - 1) > inputs:
        lessons.load([w.max], beyond)
        lessons.read([beyond])
    lessons.read()
    for most, other in ((w.min, w.max), (w.max, w.min)):
        for code in (x.max, x.min):
            lessons.load([most] * (inputs + 1))
            lessons.row("extreme", np.full(inputs, code), True, classify=True)
            # The many weights decide the answer, so these two are pushed beyond their end.
            lessons.load([other])
            lessons.load([other], inputs)
            lessons.row("extreme", np.full(inputs, code), None)
    for bias in (0, 1 if learner.rule.strict else -1):
        lessons.load([0] * inputs + [bias])
        lessons.row("tie", _halfway_row(learner, third), None)
    return lessons


def add_training(lessons: Lessons, training: Script, rows: int, clocks: float) -> None:
    """Learn from zero weights, for at most `rows` rows, or two and as many as fit `clocks`.

    The count of errors is read, and cleared, after each epoch.
    """
    inputs, epoch = lessons.learner.inputs, len(training.steps)
    lessons.load([0] * (inputs + 1))
    for done in range(min(rows, epoch * training.laps)):
        if done >= 2 and lessons.clocks >= clocks:
            break
        if done % epoch == 0:
            lessons.read([inputs])
            lessons.read([inputs], clear=True)
        _, row, flags = training.steps[done % epoch].tolist()
        lessons.row("data", training.codes[row], bool(flags & TARGET))
    lessons.read()
