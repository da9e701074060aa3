"""The points that a network can be expected to lose on new rows.

A count of errors on a few hundred rows moves by whole rows, and a search finds the network on
which it happens to be low. This forecast comes from thousands of mixtures of the rows instead.
"""

from dataclasses import replace

import numpy as np

from macsim.conversion.calibration import Calibration
from macsim.conversion.comparison import Task, judged, measure, wanted
from macsim.conversion.mixtures import mixtures
from macsim.fixed.arrays import Values
from macsim.kernels import CompiledNetwork
from macsim.network import IntegerNetwork, Model
from macsim.network.activations import log_softmax, softmax

_ROWS, _PROBES, _PROBE_VALUES = 8192, 16384, 2**21
_BANDS = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.6])  # Quantiles of the lead of the best class.
_TEMPERATURES = 2.0 ** np.arange(-6, -0.9, 0.25)  # Relative to the median lead.

# New rows hold surprises that mixtures do not, so even the closest call counts this much.
_CHANGE = 0.25
#: The shares of the budget that the forecast may use: for accuracy, agreement and relative error.
_SHARES = {"accuracy": 0.75, "agreement": 0.7, "values": 0.9}


def logits(scores: Values) -> Values:
    """A score for each class, also where one output decides between two."""
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def leads(scores: Values) -> Values:
    """By how much each row's best class beats the next."""
    best = np.sort(logits(scores), axis=1)
    return np.asarray(best[:, -1] - best[:, -2])


class Forecast:
    """For `model` on data like the calibration rows. The truth of `task`, if any, is theirs."""

    def __init__(self, model: Model, calibration: Calibration, task: Task) -> None:
        self.model, self.calibration, self.task = model, calibration, replace(task, truth=None)
        some = np.random.default_rng(0).permutation(len(calibration.rows))[:_ROWS]
        self.rows = rows = calibration.rows[np.sort(some)].astype(np.float64)
        self.decides = task.classifier and task.known
        scores = model.scores(rows)
        self.groups = logits(scores).argmax(axis=1) * float(task.classifier)
        self.probes = self.mixed(min(_PROBES, _PROBE_VALUES // model.inputs), seed=1)
        self.scores = wanted(model, self.probes, model.regression)
        self.share = _SHARES["values"]
        if not self.decides:
            return
        self.weights = _like(leads(self.scores), leads(scores))
        self.chances = np.eye(logits(scores).shape[1])[logits(self.scores).argmax(axis=1)]
        self.share = _SHARES["agreement"]
        if task.truth is not None and task.truth.ndim == 1:
            self.share, truth = _SHARES["accuracy"], task.truth[np.sort(some)]
            self.chances = softmax(logits(self.scores) / _temperature(scores, truth))

    def mixed(self, count: int, seed: int) -> Values:
        grid = self.calibration.grids[-1]
        return mixtures(self.rows, self.groups, grid, count, np.random.default_rng(seed))

    def of_outputs(self, outputs: Values) -> float:
        """From the outputs on `probes`."""
        if not self.decides:
            error = (outputs - self.scores).var(axis=0) + (outputs - self.scores).mean(axis=0) ** 2
            spread = self.scores.var(axis=0)
            relative = np.sqrt(np.mean(error / np.where(spread > 0, spread, np.inf)))
            return float(100 * relative / (5 if self.task.classifier else 1))
        chosen = self.chances[np.arange(len(outputs)), logits(outputs).argmax(axis=1)]
        lost = self.chances.max(axis=1) - chosen
        return float(100 * self.weights @ np.minimum(lost + _CHANGE * (lost > 0), 1))

    def of(self, network: IntegerNetwork) -> float:
        outputs = CompiledNetwork(judged(network)).run(self.probes)
        if self.decides:
            return self.of_outputs(outputs)
        return measure(judged(network), self.task, outputs, self.scores).drop or 0.0


def _like(probes: Values, real: Values) -> Values:
    """Weights that make close calls as common among the probes as among the real rows."""
    edges = np.quantile(probes, _BANDS)
    bands, size = np.searchsorted(edges, probes), len(edges) + 1
    counts = np.bincount(bands, minlength=size)
    # A few rows may well miss a band, so some probes count as rows too.
    shares = np.bincount(np.searchsorted(edges, real), minlength=size) + 30 * counts / len(probes)
    weights = shares[bands] / counts[bands]
    return np.asarray(weights / weights.sum())


def _temperature(scores: Values, truth: Values) -> float:
    """What the scores are divided by for their softmax to predict the labels best."""
    tried = _TEMPERATURES * (np.median(leads(scores)) or 1.0)
    picked = np.arange(len(scores)), truth.astype(np.intp)
    return float(max(tried, key=lambda one: log_softmax(logits(scores) / one)[picked].sum()))
