"""One activation on its own, as a network that takes a neuron's sums."""

import numpy as np

from macsim.conversion.requantizing import rescale, worst_error
from macsim.conversion.smooth import LEAST_BITS, MOST_BITS, SQUASHING, softmax, squash
from macsim.conversion.steps import step_stage
from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format, Mac
from macsim.network import Approximation, Function, IntegerNetwork, MacStage, Stage
from macsim.network.activations import STEPS
from macsim.network.exact import firing_bias

MOST_CHANNELS = 4096


def activation_network(
    function: Function, input: Format, bits: int, channels: int
) -> IntegerNetwork:
    """`function` of `channels` sums in the format `input`. A ReLU's output covers all of them."""
    name, least = function.name, 1 + (function.name == "softmax")
    if bits not in range(LEAST_BITS, MOST_BITS + 1):
        raise MacsimError(
            f"an activation gives from {LEAST_BITS} to {MOST_BITS} bits, not {bits!r}"
        )
    if channels not in range(least, MOST_CHANNELS + 1):
        raise MacsimError(f"{name} takes from {least} to {MOST_CHANNELS} sums, not {channels!r}")
    bias = int(firing_bias(0, name)) if name in STEPS else 0
    identity = np.eye(channels, dtype=np.uint8)
    sums = MacStage(identity, bias, Mac(input, Format(1, signed=False)), name="sums")
    after: tuple[Stage, ...]
    if name in STEPS:
        after, note = (step_stage(name, channels),), Approximation(sums.name, name, 0.0)
    elif name in SQUASHING:
        after, note = squash(name, sums.output, bits, sums.name)
    elif name == "softmax":
        stage, note = softmax(sums.output, bits, sums.name)
        after = (stage,)
    else:
        low, high = (np.full(channels, end * input.step) for end in (input.min, input.max))
        scaling = rescale(sums, (low, high), function, bits)
        after = (scaling,)
        note = Approximation(sums.name, str(function), worst_error(sums, scaling, function))
    head = name if name in ("sigmoid", "softmax") else None
    return IntegerNetwork(
        Encoding(input, channels=channels),
        [sums, *after],
        head=head,
        head_stages=len(after) if head else 0,
        approximations=[note],
    )
