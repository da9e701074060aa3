"""The operators that change a tensor's shape or type and leave its values as they are."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.readers.onnx.chain import Decision, Operand
from macsim.readers.onnx.node import Handler, Node, is_real


def _reshaping(change: Callable[[Node, NDArray[Any]], NDArray[Any]]) -> Handler:
    """A handler that tries `change` on the positions of the elements, which must not move."""

    def handle(node: Node) -> Operand:
        if isinstance(decision := node.operand(0), Decision):
            node.unread.clear()  # There is one label for each row, in whatever shape.
            return decision
        chain = node.scores()
        positions = np.arange(chain.batch * chain.width)
        changed = change(node, positions.reshape(chain.shape))
        if (changed.ravel() != positions).any():
            raise MacsimError(
                "it reorders the values; reorder the data or the weights, and export without it"
            )
        return replace(chain, shape=changed.shape)

    return handle


def _listed(node: Node, name: str) -> tuple[int, ...] | None:
    """Integers that later opsets take as the second input, and earlier ones as an attribute."""
    listed = node.constant(1).ravel().tolist() if node.has(1) else node.attribute(name)
    return None if listed is None else tuple(listed)


def _reshape(node: Node, array: NDArray[Any]) -> NDArray[Any]:
    literal, sizes = node.attribute("allowzero", 0), _listed(node, "shape") or ()
    return array.reshape([n if n or literal else array.shape[i] for i, n in enumerate(sizes)])


def _flatten(node: Node, array: NDArray[Any]) -> NDArray[Any]:
    return array.reshape(int(np.prod(array.shape[: node.attribute("axis", 1)])), -1)


def shape(node: Node) -> NDArray[np.int64]:
    sizes = node.scores().shape[node.attribute("start", 0) : node.attribute("end")]
    return np.array(sizes, dtype=np.int64)


def cast(node: Node) -> Operand:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(node.attribute("to"))
    node.attribute("saturate")  # These two concern only the 8-bit floats, which are refused.
    node.attribute("round_mode")
    if isinstance(decision := node.operand(0), Decision):
        return replace(decision, classes=decision.classes.astype(str if dtype == "O" else dtype))
    if not is_real(dtype) or dtype.itemsize < 2:
        raise MacsimError(f"a cast to {dtype} changes the values; export a floating-point model")
    return node.scores()


HANDLERS: dict[str, Handler] = {
    "Identity": lambda node: node.operand(0),
    "Cast": cast,
    "Shape": shape,
    "Reshape": _reshaping(_reshape),
    "Flatten": _reshaping(_flatten),
    "Squeeze": _reshaping(lambda node, array: array.squeeze(_listed(node, "axes"))),
    "Unsqueeze": _reshaping(lambda node, array: np.expand_dims(array, _listed(node, "axes") or ())),
    "Transpose": _reshaping(lambda node, array: array.transpose(node.attribute("perm"))),
}
