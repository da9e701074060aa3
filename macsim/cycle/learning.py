"""The cycle model of the perceptron that learns, driven by a script of rows and accesses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.arch.learning import Learner
from macsim.cycle import learning_step as step
from macsim.cycle.traffic import Traffic
from macsim.errors import MacsimError, whole
from macsim.fixed import Format
from macsim.fixed.arrays import Codes, bounded
from macsim.fixed.modes import rounding_offsets

MOST_EPOCHS = 10**6
_CHUNK = 2**20  # clocks between two reports of progress


@dataclass(frozen=True)
class Script:
    """What is offered at the ports, in order and `laps` times over. A reset starts it again.

    Each of `steps` is (ROW, a row of `codes`, flags), (READ, address, whether to clear the errors)
    or (LOAD, address, code).
    """

    codes: Codes
    steps: NDArray[np.int64]
    laps: int = 1

    @classmethod
    def training(cls, x: Format, codes: ArrayLike, targets: ArrayLike, epochs: int) -> "Script":
        """Every row in order, `epochs` times."""
        rows = x.check(codes, "x")
        if rows.ndim != 2 or rows.size == 0:
            raise MacsimError(
                f"x has shape {rows.shape}; give [rows][inputs], with at least one of each"
            )
        if np.shape(targets) != (len(rows),):
            raise MacsimError(
                f"the targets have shape {np.shape(targets)}; give one for each of {len(rows)} rows"
            )
        if not np.isin(targets, (0, 1)).all():
            raise MacsimError("each target says whether the neuron should fire; give True or False")
        flags = np.asarray(targets, np.int64) * step.TARGET
        steps = np.column_stack([np.full(len(rows), step.ROW), np.arange(len(rows)), flags])
        return cls(rows, steps, whole(epochs, "epochs", 1, MOST_EPOCHS))

    def of_kind(self, *kinds: int) -> NDArray[np.int64]:
        """The steps of one lap that are of these kinds."""
        return self.steps[np.isin(self.steps[:, 0], kinds)]


@dataclass(frozen=True)
class LearningRun:
    """What came out since the last reset, and the codes that the model holds at the end.

    An answer is made of FIRED and MISTAKE. A reply is a code and the count of errors beside it.
    `cycles` leaves out the clearing after a reset, and clocks with nothing to do.
    `pins` and `phases` have an element for each clock if they were asked for.
    """

    answers: NDArray[np.uint8]
    replies: NDArray[np.int64]
    weights: tuple[int, ...]
    bias: int
    errors: int
    cycles: int
    pins: NDArray[np.uint8]
    phases: NDArray[np.uint8]


def _constants(learner: Learner) -> step.Constants:
    rule = learner.rule
    return step.Constants(
        learner.inputs,
        int(rule.rate),
        int(rule.strict),
        rule.w.min,
        rule.w.max,
        2**learner.error_bits - 1,
        *learner.shifts,
        rounding_offsets(rule.rounding, rule.x.frac),
    )


def _check(learner: Learner, script: Script) -> None:
    """The compiled model checks no index."""
    if script.codes.shape[1:] != (learner.inputs,) or len(script.steps) == 0:
        raise MacsimError(f"a script needs at least one step, and rows of {learner.inputs} codes")
    bounded(script.steps[:, 0], "kinds", step.ROW, step.LOAD)
    bounded(script.of_kind(step.ROW)[:, 1], "rows", 0, len(script.codes) - 1)
    addresses = script.of_kind(step.READ, step.LOAD)[:, 1]
    bounded(addresses, "addresses", 0, 2 ** learner.inputs.bit_length() - 1)


def run_learner(
    learner: Learner,
    script: Script,
    traffic: Traffic | None = None,
    *,
    pins: bool = False,
    progress: Callable[[float], None] = lambda done: None,
) -> LearningRun:
    """Step from power-up to the end of `script`. Sums of over 63 bits run at Python's speed."""
    _check(learner, script)
    traffic, compiled = traffic or Traffic(), learner.sum_bits < 64
    word: Any = np.int64 if compiled else object
    code = np.int16 if compiled and learner.rule.x.bits < 16 else word
    rows, reads = (len(script.of_kind(kind)) * script.laps for kind in (step.ROW, step.READ))
    bench = step.Bench(
        codes=np.array(script.codes, code, order="C"),
        steps=np.array(script.steps, word, order="C"),
        laps=script.laps,
        pattern=traffic.pattern.astype(word),
        resets=np.array([*sorted(set(traffic.resets)), -1], word),
        answers=np.zeros(rows, np.uint8),
        replies=np.zeros((reads, 2), np.int64),
        pins=np.zeros(_CHUNK, np.uint8),
        phases=np.zeros(_CHUNK, np.uint8),
    )
    r, weights, row = (np.zeros(size, word) for size in (step.REGISTERS, *[learner.inputs] * 2))
    run, constants = step.compiled_clocks if compiled else step.clocks, _constants(learner)
    record = [np.zeros((2, 0), np.uint8)]
    while not r[step.DONE]:
        progress(int(r[step.ANSWERS]) / max(rows, 1))
        clocks = run(r, weights, row, constants, bench)
        if pins:
            record.append(np.stack([bench.pins[:clocks], bench.phases[:clocks]]))
    bias, errors, cycles = (int(r[at]) for at in (step.BIAS, step.ERRORS, step.BUSY))
    seen, phases = np.hstack(record)
    return LearningRun(
        bench.answers, bench.replies, tuple(weights.tolist()), bias, errors, cycles, seen, phases
    )
