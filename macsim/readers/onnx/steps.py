"""The operators that make step activations: a comparison with a constant, and what follows it.

A comparison's truth values are read as the outputs 0 and 1 of a step.
"""

import math
from dataclasses import replace

import numpy as np
import onnx

from macsim.errors import MacsimError
from macsim.network import Conv
from macsim.network.activations import Activation
from macsim.readers.onnx import classifier, layout
from macsim.readers.onnx.chain import Chain, Decision, Operand
from macsim.readers.onnx.layers import affine
from macsim.readers.onnx.node import Handler, Node

_OPPOSITE: dict[Activation, Activation] = {"step": "strict_step", "strict_step": "step"}


def compare(node: Node) -> Chain:
    """Greater, GreaterOrEqual, Less or LessOrEqual, with a constant on either side."""
    side = int(isinstance(node.operand(0), np.ndarray))
    threshold, chain = node.reals(1 - side), node.scores(side)
    if chain.head == "sigmoid" and not chain.normalized and (abs(threshold - 0.5) < 0.5).all():
        chain, threshold = replace(chain, head=None), np.log(threshold / (1 - threshold))
    else:
        chain = node.chain(side)
    sign = 1.0 if node.operator.startswith("Greater") != bool(side) else -1.0
    step: Activation = "step" if node.operator.endswith("OrEqual") else "strict_step"
    return affine(chain, sign, -sign * threshold).activate(step)


def _is_truth(operand: Operand) -> bool:
    if not isinstance(operand, Chain) or operand.head or not operand.layers:
        return False
    last = operand.layers[-1]
    pooled = isinstance(last, Conv) and last.pool is not None
    return last.activation in _OPPOSITE and not (operand.waiting or pooled)


def _truth(node: Node) -> Chain:
    if not _is_truth(chain := node.scores()):
        raise MacsimError("it must follow a comparison with a constant, such as GreaterOrEqual")
    return chain


def _with_step(chain: Chain, sign: float, step: Activation) -> Chain:
    *earlier, last = chain.layers
    layer = last.like(sign * last.weights, sign * last.bias, step)
    return replace(chain, layers=(*earlier, layer))


def negate(node: Node) -> Chain:
    chain = _truth(node)
    return _with_step(chain, -1.0, _OPPOSITE[chain.layers[-1].activation])


def where(node: Node) -> Chain:
    """One constant where a step fires, and another where it does not."""
    chain, on, off = _truth(node), node.reals(1), node.reals(2)
    chosen = affine(chain, on - off, off)
    if chain.layers[-1].activation == "step" and (on == 1).all() and (off == -1).all():
        return replace(_with_step(chain, 1.0, "sign"), shape=chosen.shape)
    return chosen


def cast(node: Node) -> Operand:
    """Any type of number holds 0 and 1."""
    if _is_truth(node.operand(0)) and node.unread["to"].i != onnx.TensorProto.STRING:
        node.unread.clear()
        return node.operand(0)
    return layout.cast(node)


def gather(node: Node) -> Operand:
    """A single step may pick one of two labels."""
    index = node.operand(1)
    if not (isinstance(index, Chain) and _is_truth(index) and index.width == 1):
        return classifier.gather(node)
    labels = node.constant(0).take([0, 1], node.attribute("axis", 0))
    if math.prod(labels.shape) != 2:
        raise MacsimError("it picks more than a label; give it a flat list of two labels")
    return Decision("", index, labels.ravel())


def decides(scores: Chain, fired: Chain) -> bool:
    """Whether `fired` is just whether a single score is above 0, which is how it gives a class."""
    alike = scores.width == 1 and scores.source is fired.source
    return alike and scores.activate("strict_step").layers == fired.layers


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("Greater", "GreaterOrEqual", "Less", "LessOrEqual"), compare),
    "Not": negate,
    "Where": where,
    "Cast": cast,
    "Gather": gather,
}
