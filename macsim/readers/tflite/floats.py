"""A path of float operators as a real-valued model."""

from dataclasses import replace

import numpy as np

from macsim.errors import MacsimError
from macsim.fixed.arrays import Values, finite
from macsim.network import Function, Model, Patches, Pooling
from macsim.network.activations import Activation
from macsim.readers.onnx import maps
from macsim.readers.onnx.chain import Chain
from macsim.readers.tflite.maps import input_map, laid_out
from macsim.readers.tflite.path import (
    CONVOLUTIONS,
    WINDOWED,
    Step,
    check_operators,
    check_shapes,
    split_head,
)

_ACTIVATIONS: dict[str, Activation] = {
    "RELU": "relu",
    "RELU6": "clipped_relu",
    "LOGISTIC": "sigmoid",
    "TANH": "tanh",
}
_ARITHMETIC = ("ADD", "SUB", "MUL", "DIV")
_OPERATORS = (
    "FULLY_CONNECTED",
    *WINDOWED,
    *_ARITHMETIC,
    *_ACTIVATIONS,
    "RELU_N1_TO_1",
    "LEAKY_RELU",
)


def float_model(steps: list[Step]) -> Model:
    check_operators(steps, _OPERATORS)
    steps, planes = laid_out(steps)
    check_shapes(steps)
    steps, head = split_head(steps)
    width = steps[0].width
    chain = Chain(tensor="", shape=(1, width), gain=np.ones(width), offset=np.zeros(width))
    chain = replace(chain, map=input_map(steps))
    for step in steps:
        with step.operator.blamed():
            chain = _after(chain, step)
    chain = chain.closed()
    if planes:
        order = np.arange(chain.width).reshape(-1, planes).T
        chain = maps.as_output(chain.arranged(order))
    return Model(maps.model_layers(chain), head=head)


def _after(chain: Chain, step: Step) -> Chain:
    if step.name == "FULLY_CONNECTED":
        weights, bias = step.dense()
        chain = chain.dense(step.held(weights.values().T), step.layer)
        chain = chain.affine(1.0, bias.values().ravel()) if bias else chain
    elif patches := step.patches:
        chain = _windowed(
            replace(chain, map=chain.map or Patches(patches.size, patches.channels)), step, patches
        )
    elif step.name in _ARITHMETIC:
        chain = chain.affine(*_gain_and_offset(step))
    elif step.name == "LEAKY_RELU":
        slope = step.operator.options.get("Alpha", 0)
        return chain.activate(Function("leaky_relu", slope) if slope else "relu")
    else:
        return _activated(chain, step.name)
    return _activated(chain, step.fused)


def _windowed(chain: Chain, step: Step, patches: Patches) -> Chain:
    window = {"stride": patches.stride, "padding": patches.padding, "dilation": patches.dilation}
    if step.name in CONVOLUTIONS:
        weights, bias, groups = step.convolution(patches.channels)
        chain = maps.convolve(chain, step.filters(weights.values()), step.layer, groups, **window)
        return chain.affine(1.0, np.resize(bias.values(), chain.width)) if bias else chain
    if step.name == "PAD":
        ones = np.ones((1, 1, 1, patches.channels))
        return maps.convolve(chain, ones, step.layer, patches.channels, **window)
    pooling = Pooling("max", patches.kernel, patches.stride, patches.padding)
    return maps.pool(chain, pooling if "MAX" in step.name else replace(pooling, kind="average"))


def _activated(chain: Chain, name: str) -> Chain:
    if name == "RELU_N1_TO_1":
        return chain.affine(1.0, 1.0).activate(Function("clipped_relu", 2.0)).affine(1.0, -1.0)
    return chain if name == "NONE" else chain.activate(_ACTIVATIONS[name])


def _gain_and_offset(step: Step) -> tuple[Values | float, Values | float]:
    other, leads = step.other(), step.operands[0] is step.x
    constant = step.spread(finite(other.values(), other.name))
    if step.name == "ADD":
        return 1.0, constant
    if step.name == "SUB":
        return (1.0, -constant) if leads else (-1.0, constant)
    if step.name == "MUL":
        return constant, 0.0
    if not leads or not constant.all():
        raise MacsimError("it divides by the data or by zero; divide only by other constants")
    return 1 / constant, 0.0
