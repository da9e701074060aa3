import numpy as np
import pytest

import macsim as ms
from macsim import Conv, Dense, Model, Pooling
from macsim.network import Pool, Requantize, Transpose


def conv(rng, kernel, channels, filters, activation="relu", **settings):
    shape = (*np.atleast_1d(kernel), channels // settings.get("groups", 1), filters)
    weights = rng.normal(size=shape) / np.sqrt(np.prod(shape[:-1]))
    return Conv(weights, rng.normal(size=filters) / 4, activation, **settings)


def ended(rng, *layers):
    inputs = layers[-1].outputs
    return Model([*layers, Dense(rng.normal(size=(inputs, 4)) / inputs**0.5)], regression=True)


def two(rng, activation="relu", pool=None):
    first = conv(rng, (3, 3), 2, 4, activation, size=6, padding=1, pool=pool)
    return ended(rng, first, conv(rng, (2, 2), 4, 4, size=first.output_size, padding=1))


def error(network, model, x):
    wanted = model.run(x)
    return np.linalg.norm(network.run(x, "golden") - wanted) / np.linalg.norm(
        wanted - wanted.mean(0)
    )


def rows(rng, model, count=300):
    return rng.normal(size=(count, model.inputs))


POOLS = {
    "none": None,
    "max": Pooling("max", 2),
    "average": Pooling("average", 2),
    "edges": Pooling("average", 3, 2, 1),
}


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("activation", ["none", "relu", "leaky_relu", "clipped_relu", "tanh"])
def test_activations_and_pools_follow_the_model(activation, pool, rng):
    model = two(rng, activation, POOLS[pool])
    x = rows(rng, model)
    network = ms.convert(model, x[20:], bits=8, max_drop=100)
    assert len(network.layers) == 3
    assert error(network, model, x[:20]) < 0.04
