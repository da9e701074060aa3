"""From a pruned student to an integer network. After each step, the rest of it is retrained."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from macsim.conversion.area.curvature import ROWS, curvatures, moved
from macsim.conversion.area.pruning import tidied
from macsim.conversion.area.rounding import rounded
from macsim.conversion.area.student import Lesson, Student, Trainee, trained
from macsim.conversion.area.widths import input_encoding, shifted, tabulated
from macsim.conversion.arithmetic import rounded_up
from macsim.conversion.assembly import completed
from macsim.conversion.calibration import Calibration
from macsim.conversion.fixing import layer_names
from macsim.conversion.layering import through
from macsim.conversion.requantizing import full_width, worst_error
from macsim.conversion.smooth import SQUASHING
from macsim.fixed import Encoding, Format, Mac
from macsim.fixed.arrays import Codes, Values
from macsim.kernels import apply, encode
from macsim.network import Approximation, IntegerNetwork, MacStage, Model, Stage

_UNITS_AN_OCTAVE, _UNIT_VALUES = 8, 2**21
# Retraining wins back most of what pruning loses, but less of what a digit or a bit does.
# So those are sold at these shares of the price.
_DIGIT_SHARE, _BIT_SHARE = 0.8, 0.6
_GROUPS = 3


@dataclass(frozen=True, eq=False)
class Job:
    """`x` are the training rows, and `most` each layer's greatest width."""

    model: Model
    calibration: Calibration
    x: Values
    lesson: Lesson
    steps: int  #: of training, after each change
    most: tuple[int, ...]
    input: Format | None
    shared: bool  #: whether the outputs share a scale
    power_of_two: bool


def finished(job: Job, student: Student, price: float) -> IntegerNetwork:
    """`price` is the loss that one cell is worth."""
    lesson, names = job.lesson, layer_names(job.model)
    given = first = _input(job, student, price)
    codes = encode(first, job.x)
    stages: list[Stage] = []
    notes: list[Approximation] = []
    for index, name in enumerate(names):
        x = given.decode(codes)
        student = trained(tidied(student, x), x, lesson, 2 * job.steps)
        dense, (layer, *rest) = _dense(job, student, given, codes, price, index, name)
        sums, function = apply(dense, codes[:ROWS]), layer.function
        if not rest:
            stages.append(dense)
            if function.name != "none":
                stages.append(last := full_width(dense, function))
                notes.append(Approximation(name, str(function), worst_error(dense, last, function)))
            break
        values = function(dense.output.decode(sums))
        emphasis, bit = _stakes(rest, values, lesson, price)
        sums = sums[: len(emphasis)]
        squashes = function.name in SQUASHING
        choose = partial(tabulated, price=_BIT_SHARE * price) if squashes else shifted
        dense, (after, note) = choose(dense, sums, function, emphasis, bit, job.most[index + 1])
        stages += [dense, *after]
        notes += [note] * (function.name != "none")
        student, given, codes = rest, after[-1].output, through([dense, *after], codes)
    return completed(job.model, first, stages, notes, job.most[-1])


def _stakes(student: Student, x: Values, lesson: Lesson, price: float) -> tuple[Values, Values]:
    """The loss for a squared error in each element of `x`, and the worth of each input's bit."""
    slopes = curvatures(student, x, lesson)[0].slopes @ student[0].weights.T
    squares = slopes**2
    emphasis = (squares + 0.1 * squares.mean(axis=0)) / 2 / len(squares)
    return emphasis, _BIT_SHARE * price * student[0].kept.sum(axis=1)


def _input(job: Job, student: Student, price: float) -> Encoding:
    if job.input is not None:
        return Encoding(job.input, channels=job.model.inputs)
    emphasis, bit = _stakes(student, job.x, job.lesson, price)
    x, grid = job.x[: len(emphasis)], job.calibration.grids[-1]
    return input_encoding(x, emphasis, bit.sum(), grid, job.most[0], job.power_of_two)


def _dense(
    job: Job, student: Student, given: Encoding, codes: Codes, price: float, index: int, name: str
) -> tuple[MacStage, Student]:
    """The first layer in integers, and the student that has made up for it."""
    x, limit, last = given.decode(codes), Format(job.most[index]).max, len(student) == 1
    widths = np.log2(np.ptp(codes.astype(np.int64), axis=0) + 1.0)
    shared = job.shared and last
    shifts = job.power_of_two or student[0].function.name in SQUASHING
    weights, unit = np.zeros_like(student[0].weights), np.ones_like(student[0].bias)
    settled = np.zeros(len(unit), bool)
    # Neurons are rounded a group at a time, the largest first, and the others are retrained.
    order = np.argsort(-student[0].kept.sum(axis=0), kind="stable")
    groups = 1 if last else int(np.clip(student[0].kept.any(axis=0).sum(), 1, _GROUPS))
    for group in np.array_split(order, groups):
        layer, curvature = student[0], curvatures(student, x, job.lesson)[0]
        some = np.isin(np.arange(len(unit)), group)
        units = _units(layer, given, limit, shared, shifts)
        part = replace(layer, kept=layer.kept & some)
        whole, each = rounded(
            part, curvature, given.step, widths, units, limit, _DIGIT_SHARE * price, shared
        )
        weights[:, some], unit[some], settled = whole[:, some], each[some], settled | some
        real = np.where(some, weights * unit / given.step[:, None], layer.weights)
        student = [moved(layer, real, layer.kept, curvature), *student[1:]]
        student = trained(student, x, job.lesson, job.steps, settled)
    layer = student[0]
    at = layer.centre / given.step + given.zero_point
    bias = np.rint(layer.bias / unit - at @ weights).astype(np.int64)
    mac = Mac(given.format, Format(max(int(np.abs(weights).max()).bit_length() + 1, 2)))
    return MacStage(weights.astype(np.int64), bias, mac, unit / given.format.step, name), student


def _units(layer: Trainee, given: Encoding, limit: int, shared: bool, shifts: bool) -> Values:
    """Rows of values that the weight 1 might stand for, from the largest weight downward."""
    peak = np.abs(layer.weights * given.step[:, None]).max(axis=0)
    # A neuron with hardly any weights must still hold its bias in a sum of modest width.
    peak = np.maximum(peak, np.abs(layer.bias) / (4 * given.format.levels * len(layer.weights)))
    peak = np.where(layer.kept.any(axis=0), peak, np.abs(layer.bias))
    peak = np.full_like(peak, peak.max()) if shared else peak
    peak = np.where(peak > 0, peak, 1.0)
    octaves = limit.bit_length()
    if shifts:
        return np.outer(2.0 ** -np.arange(octaves + 1), rounded_up(peak))
    each = int(np.clip(_UNIT_VALUES // (octaves * layer.weights.size), 1, _UNITS_AN_OCTAVE))
    return np.outer(2.0 ** (0.5 - np.arange((octaves + 0.5) * each + 1) / each), peak)
