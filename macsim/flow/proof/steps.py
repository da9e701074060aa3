"""A layer as rows of neurons, each row on the outputs of the one before.

A convolution has a neuron for each filter at each position. A pool is a row of its own. Windows
come from the golden model, so they share nothing with the generator.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from macsim.flow.proof.neurons import Largest, Neuron, Sum
from macsim.flow.proof.rows import Inputs
from macsim.flow.proof.verdict import Undecided
from macsim.network import Layer, MacStage, Patches, Pool, golden
from macsim.network.stages import ChannelStage

#: Each has sample rows of its own, on which all the others run too, so time grows as the square.
MOST_NEURONS = 1024

Step = Callable[[Inputs], list[Neuron]]


def windows(patches: Patches) -> Iterator[list[list[int] | None]]:
    """At each position, the places in the row of each pixel's channels, or None in the padding."""
    return golden.windows(patches, list(range(patches.elements)))


def sums_of(stage: MacStage) -> Iterator[Sum]:
    """In the order of its outputs."""
    filters = list(zip(stage.weights.T.tolist(), stage.bias.tolist(), strict=True))
    if stage.patches is None or stage.fill is None:
        yield from (Sum(range(stage.depth), w, bias, stage.mac) for w, bias in filters)
        return
    fill = stage.fill.tolist()
    padding, channels = range(-len(fill), 0), len(fill) // stage.groups
    for window in windows(stage.patches):
        for number, (weights, bias) in enumerate(filters):
            first = number * stage.groups // len(filters) * channels
            places = [at for pixel in window for at in (pixel or padding)[first : first + channels]]
            yield Sum(places, weights, bias, stage.mac, fill)


def pooled(stage: Pool) -> Iterator[Sum]:
    """The sum of the codes under each window, in the order of its outputs."""
    for window in windows(stage.patches):
        for places in zip(*filter(None, window), strict=True):
            yield Sum(places, [1] * len(places))


def _neurons(sums: Sequence[Sum], stages: Sequence[ChannelStage], inputs: Inputs) -> list[Neuron]:
    return [Neuron(one, stages, number, inputs) for number, one in enumerate(sums)]


def _largest(sums: Sequence[Sum], inputs: Inputs) -> list[Neuron]:
    return [Largest(one, (), number, inputs) for number, one in enumerate(sums)]


def steps_of(layer: Layer) -> list[Step]:
    dense, pool = layer.dense, layer.pool
    count = max(dense.positions * layer.neurons, layer.outputs)
    if dense.patches and count > MOST_NEURONS:
        raise Undecided(
            f"algebra is tried on maps of up to {MOST_NEURONS:,} codes, and its map has {count:,}"
        )
    stages = [stage for stage in layer.output_stages if not isinstance(stage, Pool)]
    before = layer.output_stages.index(pool) if pool else len(stages)
    steps: list[Step] = [partial(_neurons, list(sums_of(dense)), stages[:before])]
    if pool and pool.reduce == "sum":
        steps.append(partial(_neurons, list(pooled(pool)), stages[before:]))
    elif pool:
        steps.append(partial(_largest, list(pooled(pool))))
        if after := stages[before:]:
            steps.append(partial(_neurons, [Sum([at], [1]) for at in range(layer.outputs)], after))
    return steps
