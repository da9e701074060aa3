"""The chains between a file's quantizers, joined into one checked integer network."""

from collections.abc import Sequence

import numpy as np

from macsim.errors import MacsimError
from macsim.fixed import Encoding
from macsim.network import IntegerNetwork, Stage, Thresholds, Transpose
from macsim.network.interface import Label
from macsim.readers.onnx.chain import Chain, Quantized
from macsim.readers.onnx.node import HIDDEN
from macsim.readers.onnx.quantized import inputs, mapping
from macsim.readers.onnx.quantized.agreement import check
from macsim.readers.onnx.quantized.stages import to_codes, to_values
from macsim.readers.onnx.quantized.sums import Sums, is_diagonal
from macsim.readers.onnx.reference import Reference


def scoring(end: Chain) -> Chain:
    """The chain that ends in the model's head, if nothing but quantizers follows that."""
    chain = end
    while chain.source is not None and not chain.head:
        unmoved = np.array_equal(
            chain.places, chain.source.chain.places
        ) and not mapping.has_windows(chain)
        elementwise = unmoved and all(map(is_diagonal, chain.layers))
        if not (elementwise and Sums.of(chain, chain.source.quantizer.encoding).decodes):
            break
        chain = chain.source.chain
    return chain if chain.head and not chain.is_mask else end


def integer_network(
    scores: Chain,
    reference: Reference,
    classes: Sequence[Label] | None,
    features: Sequence[str] | None,
    regression: bool,
) -> IntegerNetwork:
    """The network up to `scores`, which has a quantizer before it."""
    points: list[Quantized] = []
    while source := (points[0].chain if points else scores).source:
        points.insert(0, source)
    parts: list[tuple[Stage, ...]] = []
    place = points[0].node
    try:
        input, stages = _entry(points[0], points[1].chain if points[1:] else scores)
        parts.append(stages)
        given = stages[-1].output if stages else input
        for number, point in enumerate([*points[1:], None]):
            place = point.node if point else f"the output {scores.tensor!r}"
            chain = _activated(point.chain) if point else scores
            if given.format != points[number].quantizer.format:
                chain = inputs.on_codes(chain, 2.0, -1.0)  # 0 and 1 in place of -1 and +1.
            pools = mapping.pools(chain, given)
            sums = Sums.of(chain, pools[-1].output if pools else given)
            stages = to_codes(sums, point.quantizer) if point else to_values(sums, bool(chain.head))
            parts.append((*pools, *stages))
            given = parts[-1][-1].output if parts[-1] else given
        if scores.map and scores.order is not None:
            parts[-1] += (Transpose.of(given, scores.map.channels, scores.width),)
    except MacsimError as error:
        raise MacsimError(f"{place}: {error}") from None
    if classes is None and scores.head and not regression:
        classes = range(max(scores.width, 2))
    joined = mapping.begun([stage for part in parts for stage in part], input)
    network = IntegerNetwork(input, joined, classes, features, scores.head, regression)
    check(network, points, parts, reference)
    return network


def _entry(first: Quantized, following: Chain) -> tuple[Encoding, tuple[Stage, ...]]:
    """The input's encoding, and any stages between it and the first quantizer's codes."""
    if (encoding := inputs.direct(first)) is not None:
        # A window's padding lies between -1 and +1, where 0 and 1 have no code.
        if encoding.format != first.quantizer.format and mapping.has_windows(following):
            ones = np.ones((encoding.channels, 1), np.int64)
            return encoding, (Thresholds(ones, first.quantizer.encoding),)
        return encoding, ()
    encoding = inputs.fine(first)
    chain = inputs.on_codes(first.chain, encoding.scale, -encoding.zero_point * encoding.scale)
    return encoding, to_codes(Sums.of(chain, encoding), first.quantizer)


def _activated(chain: Chain) -> Chain:
    if chain.head not in (None, "sigmoid"):
        raise MacsimError(
            f"it follows {chain.head_node}, which is supported only as a classifier's last step; "
            f"{HIDDEN}, or end the model there"
        )
    return chain.activate("sigmoid") if chain.head else chain
