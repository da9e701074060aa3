"""What a network's shape says about its unrolled logic, before any search for adders."""

from macsim.arch.circuit import estimate_cells
from macsim.arch.devices import Family
from macsim.arch.unrolled_stages import rule_of
from macsim.errors import MacsimError
from macsim.fixed import Format
from macsim.network import Argmax, IntegerNetwork, MacStage, Requantize, Stage, Table, Thresholds

#: How many adders, one after another, make a stage of a pipeline that is given no clock.
_DEFAULT_DEPTH = 2


def _levels(count: int) -> int:
    return (count - 1).bit_length()


def _depth(stage: Stage) -> int:
    """About how many adders' time it takes."""
    if isinstance(stage, MacStage):
        digits = -(-stage.mac.w.bits // 3)
        if stage.mac.acc is not None and rule_of(stage).saturates:
            return _levels(digits) + 2 * stage.inputs
        return _levels(stage.inputs * digits) + 1 + (stage.mac.shift > 0)
    if isinstance(stage, Requantize):
        return 4
    if isinstance(stage, Thresholds):
        count = int(stage.thresholds.shape[1])
        return 1 if count <= 3 else 2 * count.bit_length()
    if isinstance(stage, Table):
        return 2 + 4 * stage.degree
    if isinstance(stage, Argmax):
        return 3 * _levels(stage.inputs) // 2
    return 3 * _levels(stage.inputs) + _depth(stage.table) + 2 * stage.bits + 10


def default_stages(network: IntegerNetwork) -> int:
    return -(-sum(map(_depth, network.stages)) // _DEFAULT_DEPTH)


def _cells(stage: Stage, given: Format, family: Family) -> int:
    bits = stage.output.format.bits
    if isinstance(stage, MacStage):
        rule = rule_of(stage)
        each = bits * ((rule.shift > 0) + 2 * rule.saturates)
        return estimate_cells(stage.weights, given, family) + each * int(stage.weights.size)
    if isinstance(stage, Requantize):
        slope = int(abs(stage.multiplier).max())
        return stage.inputs * (given.bits * (slope.bit_length() // 3) + 2 * bits)
    if isinstance(stage, Thresholds):
        count = int(stage.thresholds.shape[1])
        return stage.inputs * given.bits * (count.bit_length() + count // 10)
    if isinstance(stage, Table):
        return stage.inputs * (stage.bits // 10 + 2 * stage.degree * stage.shift * bits)
    if isinstance(stage, Argmax):
        return 3 * stage.inputs * given.bits
    shares = stage.weight_bits * (2 * stage.bits + 10) + 10 * given.bits
    return stage.inputs * (shares + _cells(stage.table, given, family) // stage.table.inputs)


def rough_cells(network: IntegerNetwork, family: Family) -> int:
    """The logic cells with no registers, to within a small factor."""
    given = [network.input, *(stage.output for stage in network.stages)]
    pairs = zip(network.stages, given, strict=False)
    return sum(_cells(stage, encoding.format, family) for stage, encoding in pairs)


def check_size(network: IntegerNetwork, family: Family, most: int, purpose: str) -> None:
    if (cells := rough_cells(network, family)) > most:
        lanes = min(64, max(layer.neurons for layer in network.layers))
        raise MacsimError(
            f"unrolled, the network's {network.macs:,} weights would take about "
            f"{round(cells, -3):,} logic cells (an estimate), and the limit for {purpose} is "
            f"{most:,}; use vector:{lanes}, which keeps the weights in memory, or narrower formats"
        )
