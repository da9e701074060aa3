"""Models for the tests of conversion, and what their networks compute."""

import itertools

import numpy as np

from macsim import Dense, Model
from macsim.kernels import CompiledNetwork

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def mlp(rng, *sizes, hidden="relu", last="none", **settings):
    shapes = list(itertools.pairwise(sizes))
    activations = [hidden] * (len(shapes) - 1) + [last]
    layers = [
        Dense(rng.normal(size=shape) / np.sqrt(shape[0]), rng.normal(size=shape[1]) / 4, activation)
        for shape, activation in zip(shapes, activations, strict=True)
    ]
    return Model(layers, **settings)


def edited(model, index, weights=None, bias=None):
    layers = list(model.layers)
    old = layers[index]
    weights, bias = old.weights if weights is None else weights, old.bias if bias is None else bias
    layers[index] = Dense(weights, bias, old.activation)
    return Model(layers, classes=model.classes)


def run(network, x):
    return CompiledNetwork(network).run(np.asarray(x))


def error(network, model, x):
    """The worst output's RMS error, as a share of that output's standard deviation."""
    scores = model.scores(x)
    return (np.sqrt(np.mean((run(network, x) - scores) ** 2, axis=0)) / scores.std(axis=0)).max()
