"""The real-valued activations."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from macsim.fixed.arrays import Values

Activation: TypeAlias = Literal["none", "relu", "step", "strict_step", "sign"]

ACTIVATIONS: dict[Activation, Callable[[Values], Values]] = {
    "none": lambda z: z,
    "relu": lambda z: np.maximum(z, 0.0),
    "step": lambda z: np.where(z >= 0, 1.0, 0.0),
    "strict_step": lambda z: np.where(z > 0, 1.0, 0.0),
    "sign": lambda z: np.where(z >= 0, 1.0, -1.0),
}

#: The activations with two outputs, and those outputs.
STEPS: dict[Activation, tuple[int, int]] = {"step": (0, 1), "strict_step": (0, 1), "sign": (-1, 1)}


def log_softmax(z: Values) -> Values:
    shifted = z - z.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


#: A classifier's last step. It does not change the class, so the integer network leaves it out.
Head: TypeAlias = Literal["softmax", "log_softmax", "sigmoid"]

HEADS: dict[Head, Callable[[Values], Values]] = {
    "softmax": lambda z: np.exp(log_softmax(z)),
    "log_softmax": log_softmax,
    "sigmoid": lambda z: np.exp(-np.logaddexp(0.0, -z)),
}
