"""The order in which an engine reads a layer's inputs: a nest of loops, as plain data.

    output y, output x      a position of the layer's pool, or of its convolution if it has none
      pool y, pool x        a tap of the pool's window. Each turn down to here is a *visit*
        group, fold         up to LANES filters of one group, which share their inputs
          kernel y, kernel x, channel       one *beat* each, in the order of the weights

Each loop moves a `Place` by a fixed stride, so counters and adders can follow the nest. A dense
layer has one visit and one group, and only its folds and channels turn. A visit in the pool's
padding is the convolution at a position off its own map. The pool ignores its sums.

`macsim.hdl.walk` and `macsim.cycle.walk` follow the `plan_walks` of a network, row after row.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from macsim.fixed.arrays import Codes
from macsim.network import Layer, MacStage, Patches, Stage

LOOPS = (
    *("output_y", "output_x", "pool_y", "pool_x"),
    *("group", "fold"),
    *("kernel_y", "kernel_x", "channel"),
)
GROUP, FOLD = LOOPS.index("group"), LOOPS.index("fold")


class Place(NamedTuple):
    """Where a beat reads. A layer that never meets padding keeps all but `address` still."""

    address: int = 0  #: of its first element, counted in elements
    y: int = 0
    x: int = 0
    fill: int = 0  #: the row of `fill_table` that stands in for it in the padding


@dataclass(frozen=True)
class Walk:
    """One layer's loops. `counts` and `strides` have an entry for each of `LOOPS`."""

    counts: tuple[int, ...]
    strides: tuple[Place, ...]
    base: int  #: the address of the row's first element
    start: Place
    size: tuple[int, int]  #: a beat is in the padding unless its y and x are 0 or more, and less
    take: int  #: the elements in a beat, which are neighbours in one word of the memory
    filters: int  #: in each group
    last_lanes: int  #: lanes in use in a group's last fold
    fills: tuple[tuple[int, ...], ...] = ()  #: its rows of `fill_table`; none if it has no padding

    @property
    def visits(self) -> int:
        return math.prod(self.counts[:GROUP])

    @property
    def groups(self) -> int:
        return self.counts[GROUP]

    @property
    def folds(self) -> int:
        """In one visit."""
        return self.groups * self.counts[FOLD]

    @property
    def beats(self) -> int:
        """In one fold."""
        return math.prod(self.counts[FOLD + 1 :])

    @property
    def steps(self) -> int:
        """The beats of the whole layer."""
        return math.prod(self.counts)

    @cached_property
    def end(self) -> Place:
        return Place(*self.places(np.array(self.steps - 1)).tolist())

    @cached_property
    def jumps(self) -> tuple[Place, ...]:
        """For each loop, how the place moves when it turns and those inside it start again."""
        strides = np.array(self.strides)
        spans = strides * (np.array(self.counts)[:, None] - 1)
        inside = spans.sum(axis=0) - spans.cumsum(axis=0)
        return tuple(Place(*jump) for jump in (strides - inside).tolist())

    def places(self, steps: NDArray[np.int64]) -> NDArray[np.int64]:
        """The `Place` of each of these beats, along a new last axis."""
        turns = np.stack(np.unravel_index(steps, self.counts), axis=-1)
        return np.asarray(turns @ np.array(self.strides) + self.start)

    def listing(self, most: int | None = None) -> tuple[Codes, NDArray[np.bool_], Codes]:
        """For each beat, or the first `most`: its address, whether it is padding, and its fill."""
        address, y, x, fill = self.places(np.arange(min(self.steps, most or self.steps))).T
        return address, (y < 0) | (y >= self.size[0]) | (x < 0) | (x >= self.size[1]), fill

    def by_fold(self, codes: Codes, lanes: int) -> Codes:
        """`[...][neuron]` as the lanes hold it, `[...][fold][lane]`, with zeros in idle lanes."""
        split = codes.reshape(*codes.shape[:-1], self.groups, self.filters)
        spare = [(0, 0)] * (split.ndim - 1) + [(0, -self.filters % lanes)]
        return np.pad(split, spare).reshape(*codes.shape[:-1], self.folds, lanes)

    def fold_of(self, neurons: Codes, lanes: int) -> tuple[Codes, Codes]:
        """Each neuron's fold within a visit, and its lane."""
        group, within = np.divmod(neurons, self.filters)
        return group * self.counts[FOLD] + within // lanes, within % lanes


def _walk(layer: Layer, lanes: int, width: int, base: int, first_fill: int) -> Walk:
    stage, own = layer.dense, layer.dense.patches
    filters = layer.neurons // stage.groups
    folds, last_lanes = -(-filters // lanes), (filters - 1) % lanes + 1
    if own is None or stage.fill is None:
        counts = (1, 1, 1, 1, 1, folds, 1, 1, -(-stage.depth // width))
        strides = (*[Place()] * (len(LOOPS) - 1), Place(width))
        return Walk(counts, strides, base, Place(base), (1, 1), width, filters, last_lanes)

    pool = layer.pool.patches if layer.pool else Patches(own.output, 1)
    channels, (down, across, deeper) = own.channels // stage.groups, own.steps
    take = 1 if own.channels_first else math.gcd(width, channels)
    padded = own.padded or pool.padded
    varied = padded and len(set(stage.fill.tolist())) > 1

    def move(y: int = 0, x: int = 0, channel: int = 0) -> Place:
        address = y * down + x * across + channel * deeper
        return Place(address, y * padded, x * padded, channel // take * varied)

    def moves(by: Sequence[int], scale: Sequence[int] = own.stride) -> tuple[Place, Place]:
        return move(y=by[0] * scale[0]), move(x=by[1] * scale[1])

    corner = move(*(-own.padding[k] - pool.padding[k] * own.stride[k] for k in range(2)))
    fills = stage.fill.reshape(-1, take)[: None if varied else int(padded)]
    return Walk(
        counts=(*pool.output, *pool.kernel, stage.groups, folds, *own.kernel, channels // take),
        strides=(
            *(*moves(pool.stride), *moves(pool.dilation)),
            *(move(channel=channels), Place()),
            *(*moves(own.dilation, (1, 1)), move(channel=take)),
        ),
        base=base,
        start=corner._replace(address=corner.address + base, fill=first_fill * padded),
        size=own.size if padded else (1, 1),
        take=take,
        filters=filters,
        last_lanes=last_lanes,
        fills=tuple(map(tuple, np.tile(fills, width // take).tolist())),
    )


def plan_walks(
    layers: Sequence[Layer], lanes: int, bases: Sequence[int], width: int = 1
) -> tuple[Walk, ...]:
    """Each layer's walk over a row that starts at its word in `bases`. Words hold `width` codes."""
    walks: list[Walk] = []
    for layer, base in zip(layers, bases, strict=True):
        walks.append(_walk(layer, lanes, width, base * width, sum(len(w.fills) for w in walks)))
    return tuple(walks)


def fill_table(walks: Sequence[Walk]) -> Codes:
    """`[Place.fill][element]`: the codes that a beat in the padding takes. It may be empty."""
    return np.array([row for walk in walks for row in walk.fills], np.int64)


def leap(walks: Sequence[Walk], number: int) -> Place:
    """How the place moves from layer `number`'s last beat to the first of the next, or of a row."""
    following = walks[(number + 1) % len(walks)]
    return Place(*(to - at for to, at in zip(following.start, walks[number].end, strict=True)))


def visit_sums(
    layer: Layer, codes: Codes, sums: Codes, apply: Callable[[Stage, Codes], Codes]
) -> Codes:
    """The accumulators `[row][visit and neuron]`, from a layer's input `codes` and its own `sums`.

    `apply` is an engine's way to run one stage.
    """
    stage, own = layer.dense, layer.dense.patches
    if layer.pool is None or own is None:
        return sums
    pool = layer.pool.patches
    if pool.padded:
        sides = zip(own.padding, pool.padding, own.stride * 2, strict=True)
        top, left, bottom, right = (pad + more * step for pad, more, step in sides)
        wider = replace(own, padding=(top, left, bottom, right))
        fields = stage.weights, stage.bias, stage.mac, stage.scale, stage.name
        sums = apply(MacStage(*fields, wider, stage.groups, stage.fill), codes)
        pool = replace(pool, size=wider.output, padding=(0, 0, 0, 0))
    return pool.gather(sums).reshape(len(sums), pool.positions * pool.taps * layer.neurons)
