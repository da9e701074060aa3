"""A network's stages as the parts of one program, with no work that a pool would discard."""

import itertools
from collections.abc import Iterable, Sequence
from typing import cast

from macsim.kernels import lowering
from macsim.kernels.convolutions import convolution
from macsim.kernels.maps import pooling, used
from macsim.kernels.program import Product
from macsim.kernels.reductions import reduction
from macsim.kernels.step import Op
from macsim.kernels.strategy import Chooser, Strategy
from macsim.kernels.vectors import Lane
from macsim.network import (
    ChannelStage,
    IntegerNetwork,
    Layer,
    MacStage,
    Pool,
    Reduction,
    Requantize,
    Stage,
    Thresholds,
)


def _keeps_order(stage: Stage, channels: int) -> bool:
    """Whether it treats all pixels alike, and never gives a larger code a smaller result."""
    if isinstance(stage, Requantize):
        rising = min(stage.multiplier.min(), stage.negative_multiplier.min()) >= 0
        return bool(rising) and stage.inputs == channels
    return isinstance(stage, Thresholds) and stage.inputs == channels


def _pooled_early(stages: Iterable[Stage]) -> list[Stage]:
    """Each max pool moved ahead of the stages that keep order, which then have less to do."""
    moved: list[Stage] = []
    for stage in stages:
        at = len(moved)
        if isinstance(stage, Pool) and stage.reduce == "max" and not stage.patches.channels_first:
            while at and _keeps_order(moved[at - 1], stage.patches.channels):
                at -= 1
        moved.insert(at, stage)
    return moved


def _pool_after(stage: MacStage, later: Sequence[Stage]) -> Pool | None:
    """The pool that alone reads this convolution's map, if one does."""
    between = tuple(itertools.takewhile(lambda one: isinstance(one, ChannelStage), later))
    pool = later[len(between)] if len(between) < len(later) else None
    layer = Layer(stage, cast(tuple[ChannelStage, ...], between))
    return pool if isinstance(pool, Pool) and layer.takes(pool) else None


def lowered(network: IntegerNetwork) -> tuple[list[Op | Product], tuple[Strategy, ...]]:
    """The parts, and the kernel of each MAC stage."""
    parts: list[Op | Product] = []
    strategies, format, stages = [], network.input.format, _pooled_early(network.stages)
    size = None  # Of a map that is cut down to what its pool reads.
    for number, stage in enumerate(stages):
        if isinstance(stage, MacStage):
            if stage.patches is None:
                choice = Chooser(stage.weights, stage.mac, stage.bias).choose()
                strategy, product = choice.strategy, choice.build()
            else:
                pool = _pool_after(stage, stages[number + 1 :])
                size = used(pool.patches) if pool else None
                strategy, product = convolution(stage, size)
            strategies.append(strategy)
            parts.append(product)
        elif isinstance(stage, Pool):
            last = parts[-1] if parts else None
            ready = last.steps[-1].lane if isinstance(last, Product) and not last.after else None
            parts.append(pooling(stage, ready or Lane.of(format.dtype), size))
            size = None
            if stage.reduce == "max":
                continue  # It gives codes that it was given, wherever it has been moved to.
        elif isinstance(stage, Reduction):
            parts.append(reduction(stage))
        else:
            parts += lowering.channel_stage(stage, format.min, format.max)
        format = stage.output.format
    return parts, tuple(strategies)
