"""A network's stages as the parts of one program, with no work that a pool would discard."""

from collections.abc import Iterable, Sequence

from macsim.fixed import Format
from macsim.kernels import bands, lowering
from macsim.kernels.convolutions import convolution
from macsim.kernels.maps import Size, pooling, used
from macsim.kernels.program import Product, fuse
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


def _same_map(stage: MacStage, later: Sequence[Stage]) -> tuple[list[Stage], Pool | None]:
    """The next stages that treat all of its positions alike, and the one pool among them."""
    tail: list[Stage] = []
    pool, layer = None, Layer(stage, ())
    for one in later:
        if isinstance(one, Pool) and pool is None and layer.takes(one):
            pool = one
        elif not (isinstance(one, ChannelStage) and one.inputs == layer.neurons):
            break
        tail.append(one)
    return tail, pool


class _Chain:
    """`parts` so far, which give codes of `format`, on a map that may be cut down to `size`."""

    def __init__(
        self, format: Format, parts: Iterable[Op | Product] = (), size: Size | None = None
    ) -> None:
        self.format, self.parts, self.size = format, list(parts), size
        self.strategies: list[Strategy] = []

    def add(self, stage: Stage) -> None:
        """Any stage but a convolution."""
        if isinstance(stage, MacStage):
            choice = Chooser(stage.weights, stage.mac, stage.bias).choose()
            self.strategies.append(choice.strategy)
            self.parts.append(choice.build())
        elif isinstance(stage, Pool):
            last = self.parts[-1] if self.parts else None
            ready = last.steps[-1].lane if isinstance(last, Product) and not last.after else None
            self.parts.append(pooling(stage, ready or Lane.of(self.format.dtype), self.size))
            self.size = None
            if stage.reduce == "max":
                return  # It gives codes that it was given, wherever it has been moved to.
        elif isinstance(stage, Reduction):
            self.parts.append(reduction(stage))
        else:
            self.parts += lowering.channel_stage(stage, self.format.min, self.format.max)
        self.format = stage.output.format

    def convolve(self, stage: MacStage, later: Sequence[Stage]) -> int:
        """Add a convolution, and tell how many of the `later` stages went into its bands."""
        assert stage.patches is not None
        (tail, pool), filters = _same_map(stage, later), stage.output.channels
        size = used(pool.patches) if pool else stage.patches.output
        self.format, self.size = stage.output.format, size if pool else None
        if pool and not bands.divides(pool, bands.axis_of(size)):
            tail, pool = tail[: tail.index(pool)], None
        large = size[0] * size[1] * filters > 2 * bands.BAND_ELEMENTS
        # Bands must give narrow codes, which a later step then widens into the caller's array.
        if not (large and tail and tail[-1].output.format.bits <= 32):
            strategy, product, _ = convolution(stage, size)
            self.strategies.append(strategy)
            self.parts.append(product)
            return 0
        cut = bands.Bands.of(size, filters, pool)
        strategy, product, advance = convolution(stage, size, cut.size)
        *first, sums = product.steps
        inner = _Chain(
            self.format, [Product([], product.operand, [sums], product.after, True)], cut.size
        )
        for one in tail:
            inner.add(cut.pool if one is pool and cut.pool else one)
        steps = fuse(inner.parts, product.operand, None, Lane.of(inner.format.dtype))
        banded = bands.Banded(steps, cut, advance[cut.axis])
        self.strategies.append(strategy)
        self.parts.append(product._replace(steps=[*first, banded], after=[]))
        self.format, self.size = inner.format, None if pool else self.size
        return len(tail)


def lowered(network: IntegerNetwork) -> tuple[list[Op | Product], tuple[Strategy, ...]]:
    """The parts, and the kernel of each MAC stage."""
    chain, stages = _Chain(network.input.format), _pooled_early(network.stages)
    while stages:
        stage = stages.pop(0)
        if isinstance(stage, MacStage) and stage.patches:
            del stages[: chain.convolve(stage, stages)]
        else:
            chain.add(stage)
    return chain.parts, tuple(chain.strategies)
