"""What may follow a network's scores: its softmax or sigmoid, and the choice of a class."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from macsim.conversion.smooth import MOST_BITS, softmax, squash
from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format
from macsim.network import Argmax, IntegerNetwork, Requantize, Stage, Thresholds, Transpose
from macsim.network.activations import Head

N = TypeVar("N", bound=IntegerNetwork)


def with_head(
    network: N,
    probabilities: bool = False,
    argmax: bool = False,
    bits: int | None = None,
    head: Head | None = None,
) -> N:
    """The network up to its scores, and then what is asked for.

    With both, the class follows the probabilities as one more output. `bits` is their width, by
    default that of the last layer's weights. `head` is by default the network's own.
    """
    scoring, last = network.scoring, network.scoring.layers[-1].dense
    scores, head = scoring.output, head or network.head
    had_head = network.head is not None and network.left_out is None
    notes = network.approximations[: len(network.approximations) - had_head]
    if (argmax or probabilities) and isinstance(scoring.stages[-1], Transpose):
        raise MacsimError(
            "this network gives a map with its channels first, which no softmax or argmax can "
            "follow; leave them out, or end the model in a dense layer or a global pool"
        )
    sigmoid = head == "sigmoid" or scores.channels == 1
    if (argmax or not sigmoid) and (argmax or probabilities) and not scores.uniform:
        raise MacsimError(
            "these scores do not share one scale, so hardware cannot compare them; "
            "convert the model again with --task classification"
        )
    if argmax and (network.regression or (probabilities and sigmoid)):
        raise MacsimError(
            "argmax can follow a classifier's scores or its softmax, but not a sigmoid or a "
            "regression; leave one of them out"
        )

    stages: tuple[Stage, ...] = ()
    if probabilities:
        if scores.format.levels == 2:
            raise MacsimError(
                "this network ends in a step, which gives a decision and no score, so it has no "
                "probabilities; leave them out, or train it with --hidden"
            )
        bits = int(np.clip(last.mac.w.bits, 2, MOST_BITS)) if bits is None else bits
        if sigmoid:
            centring, centred = _centred(scoring.stages[-1].output)
            after, note = squash("sigmoid", centred, bits, last.name)
            head, stages = "sigmoid", (*centring, *after)
        else:
            stage, note = softmax(scores, bits, last.name, argmax)
            head, stages = "softmax", (stage,)
        notes += (note,)
    elif argmax and scores.channels > 1:
        stages = (Argmax(scores.channels),)
    elif argmax:
        stages = (Thresholds(scores.zero_point[:, None] + 1, Encoding(Format(1, signed=False))),)
    head = None if network.regression and not probabilities else head
    return replace(
        network,
        stages=scoring.stages + stages,
        head=head,
        head_stages=len(stages),
        approximations=notes,
    )


def _centred(scores: Encoding) -> tuple[tuple[Stage, ...], Encoding]:
    """A stage that takes any zero point off the codes, and what they then mean."""
    if not scores.zero_point.any():
        return (), scores
    format, zero = scores.format, scores.zero_point
    wider = Format.covering(format.min - int(zero.max()), format.max - int(zero.min()), format.frac)
    return (Requantize(1, 0, Encoding(wider, scores.scale, -zero)),), Encoding(wider, scores.scale)
