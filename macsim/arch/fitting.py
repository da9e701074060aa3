"""A network in the formats of loadable hardware, which are sized for any weights."""

from macsim.arch.contents import Span
from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format, Mac
from macsim.fixed.formats import MAX_BITS
from macsim.network import IntegerNetwork, Layer, MacStage, Requantize, Table, Thresholds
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
    products = stage.inputs * max(map(abs, Mac(x, mac.w).product_range))
    bias = max(products, 2 * int(stage.bias.max()), -2 * int(stage.bias.min()))
    bits = min(Span(-products - bias, products + bias).bits, MAX_BITS)
    return Mac(x, mac.w, Format(bits, mac.frac), overflow="wrap")


def _like(built: IntegerNetwork, stages: list[Stage]) -> IntegerNetwork:
    return IntegerNetwork(
        built.input, stages, built.classes, None, built.head, built.regression, built.head_stages
    )


def widened(built: IntegerNetwork) -> IntegerNetwork:
    """`built`, with accumulators sized from its formats and shapes. Its codes are the same."""
    stages: list[Stage] = []
    try:
        for layer in built.layers:
            dense, x = layer.dense, (stages[-1].output if stages else built.input).format
            mac = _roomy(dense, x)
            stages += [MacStage(dense.weights, dense.bias, mac, dense.scale, dense.name)]
            stages += layer.after
        return _like(built, stages)
    except MacsimError as error:
        raise MacsimError(
            f"loadable hardware needs accumulators that hold any sum, and with those {error}"
        ) from None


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
    return MacStage(stage.weights, stage.bias, mac, wide.scale, stage.name)


def _bare(table: Table) -> Table:
    return Table(table.coefficients, table.shift, table.guard, Encoding(table.output.format))


def _after(built: Stage, stage: Stage) -> Stage:
    """`stage`, which is of the same kind as `built`, with the output format of `built`."""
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
    for old, wide, layer in zip(built.layers, widened(built).layers, network.layers, strict=True):
        try:
            stages.append(_dense(old.dense, wide.dense, layer.dense))
            if _kinds(layer) != _kinds(old):
                raise MacsimError(f"its sums go through {_kinds(layer)}, not {_kinds(old)}")
            stages += map(_after, old.after, layer.after)
        except MacsimError as error:
            raise misfit(layer, str(error)) from None
    return _like(built, stages)
