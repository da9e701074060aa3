"""A path of float operators as a real-valued model."""

import numpy as np

from macsim.errors import MacsimError
from macsim.fixed.arrays import Values, finite
from macsim.network import Function, Model
from macsim.network.activations import Activation
from macsim.readers.onnx.chain import Chain
from macsim.readers.tflite.graph import damaged
from macsim.readers.tflite.path import Step, check_operators, check_shapes, split_head

_ACTIVATIONS: dict[str, Activation] = {
    "RELU": "relu",
    "RELU6": "clipped_relu",
    "LOGISTIC": "sigmoid",
    "TANH": "tanh",
}
_ARITHMETIC = ("ADD", "SUB", "MUL", "DIV")
_OPERATORS = ("FULLY_CONNECTED", *_ARITHMETIC, *_ACTIVATIONS, "RELU_N1_TO_1", "LEAKY_RELU")


def float_model(steps: list[Step]) -> Model:
    check_operators(steps, _OPERATORS)
    check_shapes(steps)
    steps, head = split_head(steps)
    width = steps[0].width
    chain = Chain(tensor="", shape=(1, width), gain=np.ones(width), offset=np.zeros(width))
    for step in steps:
        with step.operator.blamed():
            chain = _after(chain, step)
    return Model(chain.closed().layers, head=head)


def _after(chain: Chain, step: Step) -> Chain:
    if step.name == "FULLY_CONNECTED":
        weights, bias = step.dense()
        chain = chain.dense(weights.values().T, f"dense{step.operator.number}")
        chain = chain.affine(1.0, bias.values().ravel()) if bias else chain
    elif step.name in _ARITHMETIC:
        chain = chain.affine(*_gain_and_offset(step))
    elif step.name == "LEAKY_RELU":
        slope = step.operator.options.get("Alpha", 0)
        return chain.activate(Function("leaky_relu", slope) if slope else "relu")
    else:
        return _activated(chain, step.name)
    return _activated(chain, step.fused)


def _activated(chain: Chain, name: str) -> Chain:
    if name == "RELU_N1_TO_1":
        return chain.affine(1.0, 1.0).activate(Function("clipped_relu", 2.0)).affine(1.0, -1.0)
    return chain if name == "NONE" else chain.activate(_ACTIVATIONS[name])


def _gain_and_offset(step: Step) -> tuple[Values | float, Values | float]:
    others = [one for one in step.operands if one and one is not step.x]
    if len(others) != 1:
        raise damaged(f"it has {len(others) + 1} operands")
    values, leads = finite(others[0].values(), others[0].name), step.operands[0] is step.x
    try:
        rows = np.broadcast_to(values, step.y.shape).reshape(-1, step.width)
    except ValueError:
        raise damaged(f"a constant of shape {values.shape} meets {step.x.shape}") from None
    constant = rows[0]
    if (rows != constant).any():
        raise MacsimError("its constant differs between rows; convert with a batch of 1")
    if step.name == "ADD":
        return 1.0, constant
    if step.name == "SUB":
        return (1.0, -constant) if leads else (-1.0, constant)
    if step.name == "MUL":
        return constant, 0.0
    if not leads or not constant.all():
        raise MacsimError("it divides by the data or by zero; divide only by other constants")
    return 1 / constant, 0.0
