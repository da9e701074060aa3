"""A network in the formats of loadable hardware, which are sized for any weights."""

from dataclasses import fields, replace

from numpy.typing import ArrayLike

from macsim.arch.contents import Span
from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format, Mac
from macsim.fixed.formats import MAX_BITS
from macsim.network import (
    IntegerNetwork,
    Layer,
    MacStage,
    Patches,
    Pool,
    Requantize,
    Table,
    Thresholds,
    Transpose,
)
from macsim.network.integer import Stage
from macsim.network.reductions import Softmax

_SOFTMAX_LOGIC = ("bits", "guard", "table", "with_class")
_REMEDY = "convert it as the built network was, or build the hardware for this one"


def misfit(layer: Layer, reason: str) -> MacsimError:
    return MacsimError(
        f"layer {layer.dense.name!r} does not fit the built hardware: {reason}; {_REMEDY}"
    )


def _roomy(stage: MacStage, x: Format) -> Mac:
    """An exact accumulator holds any sum of products, and a bias as large or twice this one."""
    mac = stage.mac
    if mac.acc is not None:
        return Mac(x, mac.w, mac.acc, mac.rounding, mac.overflow)
    products = stage.depth * max(map(abs, Mac(x, mac.w).product_range))
    bias = max(products, 2 * int(stage.bias.max()), -2 * int(stage.bias.min()))
    bits = min(Span(-products - bias, products + bias).bits, MAX_BITS)
    return Mac(x, mac.w, Format(bits, mac.frac), overflow="wrap")


def _like(built: IntegerNetwork, stages: list[Stage]) -> IntegerNetwork:
    return IntegerNetwork(
        built.input, stages, built.classes, None, built.head, built.regression, built.head_stages
    )


def _with_mac(stage: MacStage, mac: Mac, scale: ArrayLike) -> MacStage:
    shape = stage.patches, stage.groups, stage.fill
    return MacStage(stage.weights, stage.bias, mac, scale, stage.name, *shape)


def _taking(stage: Stage, format: Format) -> Stage:
    """A pool or a transpose is as wide as its input needs."""
    if not isinstance(stage, Pool | Transpose):
        return stage
    try:
        stage.check_input(format)
    except MacsimError:
        if isinstance(stage, Pool):
            format = Pool.format_for(stage.reduce, stage.patches, format)
        return replace(stage, output=Encoding(format, stage.output.scale, stage.output.zero_point))
    return stage


def _growing(stage: Stage, before: Format, format: Format) -> Stage:
    """Around a sum pool, a `Requantize` that keeps its input's bits was sized by the weights.

    So it gains the bits that its input gains, from `before` to `format`. Its clamp stays.
    """
    own = stage.output.format
    if not isinstance(stage, Requantize) or own.bits < before.bits - 1:
        return stage
    wider = Format(
        max(own.bits, min(own.bits + format.bits - before.bits, 62)), own.frac, own.signed
    )
    return replace(stage, output=Encoding(wider, stage.output.scale, stage.output.zero_point))


def _lone_pool(network: IntegerNetwork, layer: Layer) -> Pool | None:
    """The network's own stage, if `layer` is only there to pass codes on to that pool."""
    own, pool = layer.dense.patches, layer.pool
    if own is None or pool is None or any(stage is layer.dense for stage in network.stages):
        return None
    return replace(pool, patches=replace(pool.patches, channels_first=own.channels_first))


def widened(built: IntegerNetwork) -> IntegerNetwork:
    """`built`, with accumulators sized from its formats and shapes. Its codes are the same."""
    stages: list[Stage] = []

    def given() -> Format:
        return (stages[-1].output if stages else built.input).format

    try:
        for layer in built.layers:
            dense, after = layer.dense, layer.after
            if pool := _lone_pool(built, layer):
                after = (pool, *after[1:])
            else:
                stages.append(_with_mac(dense, _roomy(dense, given()), dense.scale))
            sums = layer.pool is not None and layer.pool.reduce == "sum"
            for stage, before in zip(after, layer.formats, strict=False):
                grown = _growing(stage, before, given()) if sums else stage
                stages.append(_taking(grown, given()))
        return _like(built, stages)
    except MacsimError as error:
        raise MacsimError(
            f"loadable hardware needs accumulators that hold any sum, and with those {error}"
        ) from None


def _same_windows(what: str, built: Patches | None, own: Patches | None) -> None:
    if built is None or own is None:
        if own is not built:
            kinds = ("dense" if one is None else "a convolution" for one in (own, built))
            raise MacsimError("it is {}, not {}".format(*kinds))
        return
    for field in fields(own):
        if (its := getattr(own, field.name)) != (wanted := getattr(built, field.name)):
            raise MacsimError(f"its {what} has {field.name} {its}, not {wanted}")


def _dense(built: MacStage, wide: MacStage, stage: MacStage) -> MacStage:
    def arithmetic(mac: Mac) -> str:
        if mac.acc is None:
            return "are exact"
        rounding = f"drop {mac.shift} bits of each product ({mac.rounding}) and " * bool(mac.shift)
        return f"{rounding}{mac.overflow} at {Format(mac.acc.bits, 0, mac.acc.signed)}"

    mac = wide.mac
    if stage.weights.shape != built.weights.shape:
        shapes = (" x ".join(map(str, one.weights.shape)) for one in (stage, built))
        raise MacsimError("it is {}, not {}".format(*shapes))
    _same_windows("convolution", built.patches, stage.patches)
    if arithmetic(stage.mac) != arithmetic(built.mac):
        raise MacsimError(f"its sums {arithmetic(stage.mac)}, but those {arithmetic(built.mac)}")
    try:
        mac.w.check(stage.weights)
    except MacsimError:
        raise MacsimError(f"its weights are {stage.mac.w}, and the room is for {mac.w}") from None
    if mac.can_overflow(stage.weights, stage.bias) and not mac.can_overflow(
        built.weights, built.bias
    ):
        low, high = mac.reach(stage.weights, stage.bias)
        raise MacsimError(f"its sums reach from {low} to {high}, which is beyond {mac.acc}")
    return _with_mac(stage, mac, wide.scale)


def _bare(table: Table) -> Table:
    return Table(table.coefficients, table.shift, table.guard, Encoding(table.output.format))


def _after(built: Stage, stage: Stage) -> Stage:
    """`stage`, which is of the same kind as `built`, with the output format of `built`."""
    if isinstance(stage, Pool) and isinstance(built, Pool):
        if stage.reduce != built.reduce:
            raise MacsimError(f"its pool takes the {stage.reduce}, not the {built.reduce}")
        _same_windows("pool", built.patches, stage.patches)
        return built
    if isinstance(stage, Transpose) and isinstance(built, Transpose):
        if stage.channels != built.channels:
            raise MacsimError(f"it gives {stage.channels} channels first, not {built.channels}")
        return built
    if stage.inputs != built.inputs:
        name = type(stage).__name__
        raise MacsimError(f"its {name} has {stage.inputs} entries, not {built.inputs}")
    room, format = built.output.format, stage.output.format
    if isinstance(stage, Requantize) and isinstance(built, Requantize):
        if stage.rounding != built.rounding:
            raise MacsimError(f"it rounds {stage.rounding}, not {built.rounding}")
        if room.min <= stage.low.min() and stage.high.max() <= room.max:
            output = Encoding(room, built.output.scale, stage.output.zero_point)
            slope, negative = stage.multiplier, stage.negative_multiplier
            ends = stage.low, stage.high
            return Requantize(slope, stage.shift, output, stage.rounding, negative, *ends)
    if Span.of(format) != Span.of(room):
        raise MacsimError(f"it gives {format}, not {room}")
    if isinstance(stage, Thresholds) and isinstance(built, Thresholds):
        if (count := stage.thresholds.shape[1]) > (most := built.thresholds.shape[1]):
            raise MacsimError(f"it has {count} thresholds a neuron, not {most}")
        return Thresholds(stage.thresholds, built.output)
    if isinstance(stage, Table) and isinstance(built, Table) and _bare(stage) != _bare(built):
        raise MacsimError("its table is another function, and tables are not loaded")
    if isinstance(stage, Softmax) and isinstance(built, Softmax):
        if any(getattr(stage, key) != getattr(built, key) for key in _SOFTMAX_LOGIC):
            raise MacsimError("its softmax has another width or table, and those are not loaded")
        return stage
    return built


def _kinds(layer: Layer) -> str:
    return ", ".join(type(stage).__name__ for stage in layer.after) or "nothing"


def fitted(built: IntegerNetwork, network: IntegerNetwork) -> IntegerNetwork:
    """A network with the codes of `network` and the formats of `widened(built)`."""
    if len(network.layers) != len(built.layers):
        raise MacsimError(
            f"the network has {len(network.layers)} layer(s), and the hardware was built for "
            f"{len(built.layers)}; {_REMEDY}"
        )
    if Span.of(network.input.format) != Span.of(built.input.format):
        raise misfit(
            network.layers[0], f"it takes {network.input.format}, not {built.input.format}"
        )
    stages: list[Stage] = []
    hardware = widened(built)
    for old, wide, layer in zip(built.layers, hardware.layers, network.layers, strict=True):
        try:
            dense, pool = _dense(old.dense, wide.dense, layer.dense), _lone_pool(hardware, wide)
            if pool and not _lone_pool(network, layer):
                raise MacsimError("it has weights, and the hardware has only a pool there")
            if _kinds(layer) != _kinds(old):
                raise MacsimError(f"its sums go through {_kinds(layer)}, not {_kinds(old)}")
            after = list(map(_after, wide.after, layer.after))
            stages += [pool, *after[1:]] if pool else [dense, *after]
        except MacsimError as error:
            raise misfit(layer, str(error)) from None
    return _like(built, stages)
