"""`macsim train` for a perceptron: learn, choose the weights to keep, and explain the outcome."""

from dataclasses import dataclass

import numpy as np

from macsim.fixed import Format
from macsim.fixed.arrays import Values
from macsim.flow.progress import Progress
from macsim.flow.summary import Report
from macsim.flow.train_request import FEW_ROWS, Examples, Request
from macsim.network import Dense
from macsim.training.arithmetic import FixedPoint, choose_arithmetic
from macsim.training.learner import Learner
from macsim.training.preparation import REACH
from macsim.training.separation import Rows
from macsim.training.sweep import Array

RATE, EPOCHS = 0.1, 100
_MOST_SHOWN_INPUTS = 8
_CANDIDATES, _POCKET_LEAD = ["average", "pocket"], 0.02


@dataclass(frozen=True, eq=False)
class Learned:
    """`layer` takes the scaled rows, and `rows` are those, as the learner saw them."""

    layer: Dense
    learner: Learner
    rows: Array
    report: Report


def learn_perceptron(request: Request, examples: Examples, progress: Progress) -> Learned:
    x = examples.prepared(np.float32 if request.numbers == "float32" else np.float64)
    places, rate = examples.places[examples.training], request.rate or RATE
    arithmetic = choose_arithmetic(
        request.numbers, rate, request.strict, _input(request, examples), x
    )
    rows = arithmetic.rows(x)
    # The hardware repeats one order and holds only its last weights.
    textbook = request.hardware or (examples.bits and len(examples.x) < FEW_ROWS)
    choices = [request.keep] if request.keep else ["last"] if textbook else _CANDIDATES
    learner = Learner(
        arithmetic,
        x.shape[1],
        len(examples.classes),
        keep=choices,
        history="epoch"
        if x.shape[1] <= _MOST_SHOWN_INPUTS and len(examples.classes) == 2
        else None,
        seed=request.seed if examples.shuffled and not request.hardware else None,
    )
    learner.learn(rows, places, request.epochs or EPOCHS, lambda done: progress("Learning", done))
    keep = choices[0] if len(choices) == 1 else _better(learner, rows, places)
    weights = learner.kept(keep)
    layer = learner.settled_layer(weights, examples.classes, rows)
    plain = learner.layer(weights, examples.classes)
    moved = (layer.bias != plain.bias).any() or (layer.weights != plain.weights).any()
    progress("Measuring the margin" if learner.converged else "Looking for a separating line")
    rule = arithmetic.rule if isinstance(arithmetic, FixedPoint) else None
    report = {
        "errors_per_epoch": learner.errors,
        "rate": rule.rate * rule.w.step if rule else rate,
        "input": rule and str(rule.x),
        "strict": request.strict,
        "kept": keep,
        "moved_for_ties": bool(moved),
        "updates": int(learner.updates.sum()),
        **_separation(learner, arithmetic.row_values(rows), places, examples),
        "history": [
            {"weights": one.weights[0].tolist(), "bias": float(one.bias[0])}
            for one in learner.history
        ],
    }
    return Learned(layer, learner, rows, report)


def _better(learner: Learner, rows: Array, places: Array) -> str:
    """The average carries over better to new rows, so the pocket must beat it clearly."""
    average, pocket = (learner.mistakes(rows, places, learner.kept(k)) for k in _CANDIDATES)
    lead = 0 if learner.converged else _POCKET_LEAD * len(rows)
    return "pocket" if average - pocket > lead else "average"


def _input(request: Request, examples: Examples) -> Format | str | None:
    if examples.scaling and isinstance(request.numbers, Format):
        bits = 8 if request.numbers.bits <= 16 else 16
        return Format(bits, bits - REACH.bit_length())
    if request.input is not None:
        from macsim.conversion.inputs import check_range

        check_range(examples.x, Format.parse(request.input))
    return request.input


def _separation(learner: Learner, x: Values, places: Array, examples: Examples) -> Report:
    """Of more than two classes, each against the rest: the least margin, and the bounds' sum."""
    rows, found = Rows(x), []
    guesses = learner.arithmetic.weight_values(learner.weights)
    unseparated = None
    # The class that took the most updates is the likeliest to settle the matter.
    for neuron in np.argsort(-learner.updates, kind="stable"):
        place = neuron if len(guesses) > 1 else 1
        found.append(rows.separate(places == place, guesses[neuron]))
        if found[-1].separable is False:
            unseparated = examples.classes.tolist()[place] if len(guesses) > 1 else None
            break
    answers = {one.separable for one in found}
    separable = False if False in answers else None if None in answers else True
    return {
        "separable": separable,
        "inseparable_class": unseparated,
        "radius": found[0].radius,
        "margin": min(one.margin or 0 for one in found) if separable else None,
        "margin_is_widest": all(one.widest for one in found) if separable else None,
        "bound": sum(one.bound or 0 for one in found) if separable else None,
    }
