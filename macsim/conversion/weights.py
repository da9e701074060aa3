"""A layer's weights and bias as integers."""

import math
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from macsim.conversion.arithmetic import Arithmetic, rounded_up
from macsim.conversion.clipping import AMPLE_BITS
from macsim.conversion.compensation import Sample, compensated
from macsim.conversion.grids import SLACK, common_unit, subdivisions
from macsim.conversion.windows import by_weight, mac_stage, parts, weighted
from macsim.errors import MacsimError
from macsim.fixed import TERNARY, Encoding, Format, Mac
from macsim.fixed.arrays import Values
from macsim.network import Conv, Dense, MacStage
from macsim.network.activations import STEPS
from macsim.network.exact import firing_bias

MULTIPLIER_BITS = 5

# A bias may be as large as this many of the largest products, or as one for each input. Past that
# the weights give way. A hidden layer rounds its sums anyway, so it gains less from a finer unit.
_HIDDEN_BIAS_ROOM, _LAST_BIAS_ROOM = 16, 1024
_INVISIBLE = 2.0**-24  # Products that move a sum by less than this share are dropped.
_SHRINKS = 0.9 ** np.arange(12)  # Finer units that are tried, which clip the largest weights.
_TABULATED = ("sigmoid", "tanh")
_ALIKE = 4  # Outputs within this factor of each other in size can share a scale.

#: Whether a layer's neurons have a scale each, share one, or share one if they are alike in size.
Scales: TypeAlias = Literal["own", "shared", "alike"]


class TooWide(MacsimError):
    """The sums of a layer would not fit 64 bits."""


@dataclass(frozen=True, eq=False)
class Tensor:
    """A layer's input: for each feature its encoding, a typical code, and whether it can change."""

    encoding: Encoding
    centre: NDArray[np.int64]
    varies: NDArray[np.bool_]

    @classmethod
    def of(
        cls, encoding: Encoding, centre: Values, extremes: NDArray[np.int64] | None = None
    ) -> "Tensor":
        """`centre` holds values, and `extremes` the lowest and the highest codes that can occur."""
        format = encoding.format
        low, high = (format.min, format.max) if extremes is None else extremes
        codes = np.clip(np.rint(centre / encoding.step) + encoding.zero_point, low, high)
        return cls(encoding, codes.astype(np.int64), np.broadcast_to(low < high, codes.shape))


@dataclass(frozen=True, eq=False)
class Totals:
    """A pool's sums, to be rescaled as accumulators are. `ends` is as `reach` gives it."""

    output: Encoding
    ends: NDArray[np.int64]
    name: str


Sums: TypeAlias = MacStage | Totals


@dataclass(frozen=True, eq=False)
class Plan:
    """How one layer is to be converted."""

    layer: Dense
    name: str
    input_bits: int
    bits: int  #: of the weights
    last: bool
    scales: Scales = "own"
    arithmetic: Arithmetic = field(default_factory=Arithmetic)
    fixed_input: int | Format | None = None
    fixed_weights: int | Format | None = None

    @property
    def format(self) -> Format:
        """That of the weights."""
        return self.fixed_weights if isinstance(self.fixed_weights, Format) else Format(self.bits)

    @property
    def unscaled(self) -> bool:
        """Whether the weights' format holds their real values."""
        return isinstance(self.fixed_weights, Format) and self.fixed_weights != TERNARY


def quantize_layer(
    plan: Plan, given: Tensor, sample: Sample | None = None, *, smallest: bool = True
) -> tuple[MacStage, bool]:
    """The layer's MAC stage, and whether its weights are exact.

    Exact weights become the smallest integers that serve, or the largest if not `smallest`.
    Others are fitted to `sample`, along with their biases, or without one rounded to nearest.
    A step neuron's bias is set so that it fires when its accumulator is 0 or more.
    """
    layer, format = plan.layer, given.encoding.format
    weights = layer.weights * by_weight(layer, given.encoding.step * given.varies)
    # Sums are measured from a typical row. The weights' rounding errors then vanish at that row,
    # however far from zero it is.
    centre = given.encoding.decode(given.centre)
    level = weighted(layer, centre, layer.weights) + layer.bias
    slack = SLACK * (weighted(layer, np.abs(centre), np.abs(layer.weights)) + np.abs(layer.bias))

    size = np.abs(level) + np.linalg.norm(weights, axis=0) * format.levels / 4
    alike = size.max() <= _ALIKE * size.min(initial=np.inf, where=size > 0)
    shared = layer.activation not in STEPS and (
        plan.scales == "shared" or (plan.scales == "alike" and alike)
    )
    unit, exact = np.empty(layer.neurons), np.empty(layer.neurons, dtype=bool)
    for group in [slice(None)] if shared else [slice(j, j + 1) for j in range(layer.neurons)]:
        unit[group], exact[group] = _unit(
            plan, format, weights[:, group], level[group], slack[group].max(), smallest
        )

    codes = np.clip(np.rint(weights / unit), plan.format.min, plan.format.max)
    start = level / unit
    if sample is not None and not plan.unscaled:
        groups = layer.groups if isinstance(layer, Conv) else 1
        # Groups are fitted apart, so they could not agree on a finer unit.
        shrinks = _SHRINKS[: 1 if plan.bits >= AMPLE_BITS or (shared and groups > 1) else None]
        typical = by_weight(layer, given.centre)
        for columns, neurons in parts(weights.shape, groups):
            if not len(loose := np.flatnonzero(~exact[neurons]) + neurons.start):
                continue
            own = Sample(sample.codes[:, columns], sample.sums[:, loose])
            units = _allowed(plan, np.outer(shrinks, unit[loose]))
            codes[:, loose], unit[loose] = compensated(
                weights[:, loose], units, plan.format, own, shared
            )
            # The bias leaves the sums no error on average.
            drift = (own.codes.mean(axis=0) - typical[:, neurons.start]) @ codes[:, loose]
            start[loose] = own.sums.mean(axis=0) / unit[loose] - drift
    swing = np.abs(codes).sum(axis=0) * (format.max - format.min)
    if layer.activation in STEPS:
        start = np.clip(start, -swing - 1, swing + 1)  # Any further out decides the same.
        tie = exact & (np.abs(start - np.rint(start)) <= np.minimum(slack / unit, 0.01))
        start = firing_bias(np.where(tie, np.rint(start), start), layer.activation)
    _check_width(plan, float((swing + np.abs(start)).max()))
    integers = codes.astype(np.int64)
    bias = np.rint(start).astype(np.int64) - weighted(layer, given.centre, integers)
    mac = Mac(format, plan.format)
    scale = unit / (format.step * plan.format.step)
    stage = mac_stage(layer, integers, bias, mac, scale, plan.name, given.encoding.zero_point)
    return stage, bool(exact.all())


def _unit(
    plan: Plan, format: Format, weights: Values, level: Values, slack: float, smallest: bool
) -> tuple[float, bool]:
    """What the weight 1 stands for in neurons that share a scale, and whether they are exact."""
    if plan.unscaled:
        step = format.step * plan.format.step
        held = np.clip(np.rint(weights / step), plan.format.min, plan.format.max) * step
        return step, bool((held == weights).all())
    limit, span = plan.format.max, format.max - format.min
    peak, offset = float(np.abs(weights).max()), float(np.abs(level).max())
    shifts = plan.arithmetic.power_of_two and plan.layer.activation not in STEPS
    if peak * span * len(weights) <= _INVISIBLE * offset and not (shifts and offset):
        return offset / limit or 1.0, True
    unit = common_unit(weights, limit)
    if plan.layer.activation in STEPS:
        return unit or peak / limit, unit is not None
    room = max(len(weights), _LAST_BIAS_ROOM if plan.last else _HIDDEN_BIAS_ROOM)
    finest = max(peak / limit, offset / (limit * span * room))
    finest = float(_allowed(plan, np.array(finest)))
    if plan.layer.activation in _TABULATED:
        return finest, False
    if shifts and unit is not None and unit != rounded_up(np.array(unit)):
        return finest, not (weights % finest).any()
    most = 0 if unit is None else int(unit / finest * (1 + 1e-12))
    if unit is None or most == 0:
        return finest, False
    # A multiple of the weights may make the bias exact as well. If none does, the largest is best.
    count = subdivisions(level / unit, most, min(slack / unit, 0.1 / most)) if smallest else None
    if shifts and count and count.bit_count() > 1:
        count = None
    return unit / (count or most), True


def _allowed(plan: Plan, units: Values) -> Values:
    """The nearest units, no finer than `units`, that the layer can have."""
    if plan.arithmetic.power_of_two:
        return rounded_up(units)
    # A table's input has a fixed scale, so the weights make its multiplier small and exact.
    return rounded_up(units, MULTIPLIER_BITS) if plan.layer.activation in _TABULATED else units


def _check_width(plan: Plan, largest: float) -> None:
    scaled = plan.layer.activation not in (*STEPS, *("none", "relu") * plan.last)
    needed = math.frexp(largest)[1] + 1 + scaled * (MULTIPLIER_BITS + 1)
    if needed > 64:
        raise TooWide(
            f"at {plan.bits} bits the sums of layer {plan.name!r} need {needed} bits"
            f"{' when rescaled' * scaled}, and the limit is 64; use fewer bits"
        )


def reach(stage: Sums) -> NDArray[np.int64]:
    """The lowest and the highest accumulator of each neuron, as two rows."""
    if isinstance(stage, Totals):
        return stage.ends
    weights, format = stage.weights.astype(np.int64), stage.mac.x
    up, down = np.maximum(weights, 0).sum(axis=0), np.minimum(weights, 0).sum(axis=0)
    ends = [up * format.min + down * format.max, up * format.max + down * format.min]
    if (acc := stage.mac.acc) is None:
        return np.asarray(stage.bias + np.array(ends))
    rounding = np.array([[-1], [1]]) * stage.depth * (stage.mac.shift > 0)
    sums = stage.bias + (np.array(ends) >> stage.mac.shift) + rounding
    # Once a sum has overflowed on the way, it may end anywhere.
    if stage.mac.can_overflow(stage.weights, stage.bias):
        sums[:] = [[acc.min], [acc.max]]
    return np.asarray(np.clip(sums, acc.min, acc.max))
