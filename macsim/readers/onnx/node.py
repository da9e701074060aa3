"""A graph's node as an operator's handler sees it: checked operands and attributes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.fixed.arrays import Values, finite
from macsim.readers.onnx.chain import Chain, Operand

BRANCHES = "only a single chain of layers is supported, so export the model without the branch"
HIDDEN = "between layers use ReLU, a leaky or clipped ReLU, sigmoid or tanh"
PADDING = "a Pad is supported only as the padding of a convolution or a pool, so move it there"
_TAKE_PADDING = {"Conv", "AveragePool", "MaxPool", "Pad", "Shape", "Cast", "Quant"}
_TAKE_PADDING |= {"Transpose", "Reshape", "Squeeze", "Unsqueeze"}
_TAKE_PADDING |= {"QuantizeLinear", "DequantizeLinear"}


class Refusal(MacsimError):
    """An error whose message already names a node."""


class Node:
    """Attributes are crossed off as they are read, so that none is ever ignored."""

    def __init__(
        self, proto: onnx.NodeProto, operands: Mapping[str, Operand], opsets: Mapping[str, int]
    ) -> None:
        self.proto, self._operands = proto, operands
        self.opset = opsets.get("", 1)
        self.unread = {attribute.name: attribute for attribute in proto.attribute}
        self.name: str = proto.name
        standard = proto.domain in ("", "ai.onnx", "ai.onnx.ml")
        self.operator: str = proto.op_type if standard else f"{proto.domain}.{proto.op_type}"

    def __str__(self) -> str:
        if self.name:
            return f"node {self.name!r} ({self.operator})"
        return f"the {self.operator} node that gives {self.proto.output[0]!r}"

    def attribute(self, name: str, default: Any = None) -> Any:
        if name not in self.unread:
            return default
        value = onnx.helper.get_attribute_value(self.unread.pop(name))
        return value.decode() if isinstance(value, bytes) else value

    def require(self, name: str, value: object, remedy: str) -> None:
        """Refuse an attribute that is given and is not `value`."""
        if (found := self.attribute(name, value)) != value:
            raise MacsimError(f"{name}={found} is not supported; {remedy}")

    def has(self, index: int) -> bool:
        return index < len(self.proto.input) and bool(self.proto.input[index])

    def operand(self, index: int) -> Operand:
        if not self.has(index):
            raise MacsimError(f"its input {index + 1} is missing; export the model again")
        if (name := self.proto.input[index]) not in self._operands:
            raise MacsimError(f"no earlier node gives its input {name!r}; export the model again")
        return self._operands[name]

    def constant(self, index: int) -> NDArray[Any]:
        if not isinstance(operand := self.operand(index), np.ndarray):
            name = self.proto.input[index]
            raise MacsimError(f"its input {name!r} must be constant but is computed; {BRANCHES}")
        return operand

    def reals(self, index: int) -> Values:
        """A constant that takes part in arithmetic, in float64."""
        array, name = self.constant(index), self.proto.input[index]
        if not is_real(array.dtype):
            raise MacsimError(f"{name!r} holds {array.dtype}; export a floating-point model")
        return finite(array.astype(np.float64), name)

    def scores(self, index: int = 0) -> Chain:
        """An operand that is computed from the model's input, with or without a head."""
        if not isinstance(operand := self.operand(index), Chain):
            raise MacsimError(
                f"its input {self.proto.input[index]!r} must be the output of a layer; "
                "export a plain chain of layers, each computing x @ weights + bias"
            )
        if operand.padded and self.proto.op_type not in _TAKE_PADDING:
            raise MacsimError(f"its input is padded; {PADDING}")
        return operand

    def chain(self, index: int = 0) -> Chain:
        """Like `scores`, for an operator that cannot follow a head. A sigmoid becomes a layer's."""
        chain = self.scores(index)
        if chain.head == "sigmoid" and not chain.normalized:
            return replace(chain, head=None).activate("sigmoid")
        if chain.head is not None:
            raise Refusal(
                f"{chain.head_node}: it is supported only as a classifier's last step, "
                f"but {self} follows it; {HIDDEN}, or end the model there"
            )
        return chain


def is_real(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name == "bfloat16"


def check_row_axis(chain: Chain, axis: int) -> None:
    """Refuse an axis that does not run along exactly one row."""
    rank = len(chain.shape)
    whole = -rank <= axis < rank and chain.shape[axis] == chain.width
    if not whole or np.prod(chain.shape[:axis]) != chain.batch:
        raise MacsimError(
            f"axis {axis} of the shape {list(chain.shape)} is not one whole row of "
            f"{chain.width} values; flatten to [rows, values] first, and work on the last axis"
        )


#: A handler gives the node's first output, or its outputs in order.
Handler: TypeAlias = Callable[[Node], Operand | tuple[Operand, ...]]
