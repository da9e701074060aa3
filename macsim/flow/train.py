"""`macsim train`: from labelled rows to a model, a report, and perhaps hardware that learns."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from macsim.fixed import Encoding, Format
from macsim.flow.progress import Progress, silent
from macsim.flow.summary import Report
from macsim.flow.train_perceptron import Learned, learn_perceptron
from macsim.flow.train_request import Examples, Request, open_examples
from macsim.network import Dense, Model
from macsim.network.interface import class_indices
from macsim.training.arithmetic import FixedPoint
from macsim.training.mlp import train_mlp

if TYPE_CHECKING:
    from macsim.flow.build import Pages, Settings

ACTIVATION = "tanh"
_BIT = Format(1, signed=False)


@dataclass(frozen=True, eq=False)
class Training:
    """`model` takes the rows as they were given: any scaling is folded into its first layer."""

    model: Model
    examples: Examples
    report: Report
    perceptron: Learned | None


def train(request: Request, progress: Progress = silent) -> Training:
    progress("Reading the data")
    examples, learned = open_examples(request), None
    progress("Learning")
    if request.sizes:
        layers, details = _learn_network(request, examples, progress)
    else:
        learned = learn_perceptron(request, examples, progress)
        layers, details = [learned.layer], learned.report
    scaling, input = examples.scaling, None if examples.scaling else details.get("input")
    model = Model(
        [scaling.fold(layers[0]) if scaling else layers[0], *layers[1:]],
        head=None if learned else "sigmoid" if layers[-1].neurons == 1 else "softmax",
        classes=examples.classes.tolist(),
        features=examples.features,
        input=input or (_BIT if examples.bits else None),
    )
    progress("Measuring the accuracy")
    right = class_indices(model.scores(examples.x)) == examples.places
    measured = examples.held_out if len(examples.held_out) else examples.training
    report = {
        "converged": details["errors_per_epoch"][-1] == 0,
        "accuracy": float(right[measured].mean()),
        "training_accuracy": float(right[examples.training].mean()),
        "data": examples.name,
        "training_rows": len(examples.training),
        "held_out_rows": len(examples.held_out),
        "inputs": model.inputs,
        "features": examples.features,
        "classes": model.classes,
        "hidden": request.sizes,
        "format": str(request.numbers),
        "seed": request.seed,
        "shuffled": examples.shuffled,
        "scaling": scaling and {"offset": scaling.offset.tolist(), "scale": scaling.scale.tolist()},
        **details,
        **_parameters(model),
    }
    return Training(model, examples, report, learned)


def _learn_network(
    request: Request, examples: Examples, progress: Progress
) -> tuple[list[Dense], Report]:
    activation = request.activation or ACTIVATION
    fitted = train_mlp(
        examples.prepared(np.float32 if request.numbers == "float32" else np.float64),
        examples.places[examples.training],
        request.sizes,
        activation,
        request.rate,
        request.epochs,
        request.seed,
        examples.shuffled,
        lambda done: progress("Learning", done),
    )
    report = {"errors_per_epoch": fitted.errors, "rate": fitted.rate, "activation": activation}
    return fitted.layers, report


def _parameters(model: Model) -> Report:
    """Weights are flat for one neuron, `[inputs][neurons]` for a layer, or a list of layers."""
    weights: list[NDArray[Any]] = [layer.weights for layer in model.layers]
    biases: list[NDArray[Any]] = [layer.bias for layer in model.layers]
    if len(model.layers) > 1:
        return {"weights": [w.tolist() for w in weights], "bias": [b.tolist() for b in biases]}
    if model.outputs == 1:
        return {"weights": weights[0][:, 0].tolist(), "bias": float(biases[0][0])}
    return {"weights": weights[0].tolist(), "bias": biases[0].tolist()}


def with_hardware(
    training: Training, settings: "Settings", pages: "Pages", progress: Progress = silent
) -> Training:
    """Build and verify a neuron that learns from the same rows in the same order."""
    from macsim.flow.learning import build_learner

    learned, examples = training.perceptron, training.examples
    assert learned is not None
    learner, arithmetic = learned.learner, learned.learner.arithmetic
    assert isinstance(arithmetic, FixedPoint)
    codes, targets = learned.rows.astype(np.int64), examples.places[examples.training] == 1
    epochs, learned_codes = len(learner.errors), learner.weights[0]
    format, model = arithmetic.rule.x, training.model
    meaning: dict[str, Any] = {"classes": model.classes, "features": model.features}
    if scaling := examples.scaling:
        zero_point = np.rint(-scaling.offset / scaling.scale / format.step).astype(np.int64)
        meaning["input"] = Encoding(format, scaling.scale, zero_point)
    built = build_learner(
        arithmetic.rule, codes, targets, epochs, settings, pages, progress, learned_codes, meaning
    ).report
    shared = ("verified", "mismatches", "verilog_simulated", "verilog", "verification")
    kept = ("weights", "bias", "weight_codes", "bias_code", "cycles")
    report = {key: built[key] for key in shared} | {"hardware": {key: built[key] for key in kept}}
    return replace(training, report=training.report | report)
