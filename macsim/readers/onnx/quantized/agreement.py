"""The check of an integer network against the file that it was read from."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.fixed.arrays import Codes, Values
from macsim.network import IntegerNetwork, MacStage, Stage, golden
from macsim.network.activations import HEADS
from macsim.network.interface import labels_of
from macsim.readers.onnx.chain import Quantized
from macsim.readers.onnx.quantized.rescaling import FRACTION
from macsim.readers.onnx.reference import Reference

ROWS = 16
#: Large maps get fewer rows, so that about this many codes are checked.
CODES = 100_000
#: What the reference's float rounding may move a value by, as a share of its tensor's largest.
TOLERANCE = 1e-5


def check(
    network: IntegerNetwork,
    points: Sequence[Quantized],
    parts: Sequence[Sequence[Stage]],
    reference: Reference,
) -> None:
    """`parts` holds the stages that lead to each of `points`, and then to the outputs.

    Each part starts from the reference's codes, so that one rounded tie does not spread.
    """
    format, rng = network.input.format, np.random.default_rng(0)
    rows = min(max(CODES // sum(point.chain.width for point in points), 2), ROWS)
    levels = rng.uniform(format.min - 1, format.max + 1, (rows, network.inputs))
    x = (levels - network.input.zero_point) * network.input.step
    wanted = [name for point in points for name in (point.chain.tensor, point.tensor)]
    tensors = [one.astype(np.float64) for one in reference.tensors(x, wanted)]
    codes = golden.encode(network.input, x)
    for point, part, before, after in zip(points, parts, tensors[::2], tensors[1::2], strict=False):
        quantizer, ours = point.quantizer, _run(part, codes)
        before, after = point.chain.own(before), point.chain.own(after)
        unsigned = quantizer.format.bipolar and point is points[0] and not part and format.min == 0
        theirs = after if point.holds_codes else after / quantizer.scale + quantizer.zero_point
        codes = np.rint(theirs).clip(quantizer.low, quantizer.high).astype(np.int64)
        slack = TOLERANCE * abs(before).max()
        low, high = quantizer(before - slack), quantizer(before + slack)
        if unsigned:
            low, high, codes = ((one + 1) // 2 for one in (low, high, codes))
        excused = (low <= np.minimum(ours, codes)) & (np.maximum(ours, codes) <= high)
        _require((ours == codes) | excused, point.node)
    scores = network.output.decode(_run(parts[-1], codes))
    _check_outputs(network, scores, *reference(x))


def _check_outputs(
    network: IntegerNetwork, scores: Values, outputs: Values, labels: NDArray[Any] | None
) -> None:
    ours = scores if network.head is None else HEADS[network.head](scores)
    slack = TOLERANCE * max(abs(outputs).max(), abs(scores).max(), network.output.step.max())
    # A bias with a fraction is rounded, and so is a sum that moves to another neuron's scale.
    slack += 2 * network.output.step.max() * (network.output.format.bits > FRACTION)
    _require(abs(ours - outputs) <= slack, "the outputs")
    if labels is not None and network.head is None:
        ranked = np.sort(np.hstack([scores, -scores]) if network.outputs == 1 else scores)
        tied = ranked[:, -1] - ranked[:, -2] <= 2 * slack
        same = labels_of(scores, network.classes) == labels
        _require(same | tied, "the labels")


def _run(stages: Sequence[Stage], codes: Codes) -> Codes:
    return reduce(_apply, stages, codes)


def _apply(codes: Codes, stage: Stage) -> Codes:
    if not isinstance(stage, MacStage) or stage.patches is None or stage.fill is None:
        return golden.apply(stage, codes)
    # The golden model takes too long on a convolution, and these sums cannot overflow.
    weights = stage.weights.reshape(stage.depth, stage.groups, -1).swapaxes(0, 1).astype(np.int64)
    sums = stage.patches.grouped(codes.astype(np.int64), stage.groups, stage.fill) @ weights
    rows = sums.swapaxes(0, 1).reshape(-1, len(stage.bias)) + stage.bias
    return np.asarray(rows.reshape(len(codes), -1))


def _require(agree: NDArray[np.bool_], place: str) -> None:
    if not agree.all():
        raise MacsimError(
            f"{place}: as read, {(~agree).sum()} of {agree.size} sample values differ from those "
            "of ONNX's reference evaluator; export the model before it is quantized, and report "
            "this file as a bug in macsim"
        )
