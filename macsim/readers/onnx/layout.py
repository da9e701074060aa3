"""The operators that change a tensor's shape, order or type, and leave its values as they are."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.network.patches import MAX_ELEMENTS
from macsim.readers.onnx.chain import Chain, Decision, Operand
from macsim.readers.onnx.node import Handler, Node, is_real


def _reshaping(change: Callable[[Node, NDArray[Any]], NDArray[Any]]) -> Handler:
    """A handler that tries `change` on the positions of the elements, which keep to their rows."""

    def handle(node: Node) -> Operand:
        if isinstance(decision := node.operand(0), Decision):
            node.unread.clear()  # There is one label for each row, in whatever shape.
            return decision
        chain = node.scores()
        places, length = chain.places, len(chain.places)
        changed = change(node, np.arange(chain.batch * length).reshape(chain.shape))
        rows = changed.reshape(chain.batch, length) - length * np.arange(chain.batch)[:, None]
        if (rows != rows[0]).any() or rows.max() >= length:
            raise MacsimError("it mixes the rows of a batch; keep the batch on the first axis")
        return replace(chain.arranged(places[rows[0]]), shape=changed.shape)

    return handle


def listed(node: Node, name: str) -> tuple[int, ...] | None:
    """Integers that later opsets take as the second input, and earlier ones as an attribute."""
    given = node.constant(1).ravel().tolist() if node.has(1) else node.attribute(name)
    return None if given is None else tuple(given)


def _reshape(node: Node, array: NDArray[Any]) -> NDArray[Any]:
    literal, sizes = node.attribute("allowzero", 0), listed(node, "shape") or ()
    return array.reshape([n if n or literal else array.shape[i] for i, n in enumerate(sizes)])


def _flatten(node: Node, array: NDArray[Any]) -> NDArray[Any]:
    return array.reshape(int(np.prod(array.shape[: node.attribute("axis", 1)])), -1)


def pad(node: Node) -> Chain:
    """A constant border, which waits for a convolution or a pool to take it as its padding."""
    node.require("mode", "constant", "pad with zeros")
    chain, pads = node.chain(), np.reshape(listed(node, "pads") or (), (2, -1))
    border = float(node.constant(2).item() if node.has(2) else node.attribute("value", 0.0))
    widths = np.zeros((len(chain.shape), 2), np.int64)
    widths[node.constant(3) if node.has(3) else slice(None)] = pads.T
    if not widths.any():
        return chain
    if widths.min() < 0 or widths[0].any() or chain.shape[0] != chain.batch:
        raise MacsimError("it crops, or pads the batch; only add to the sides of a map")
    sizes = tuple(n + sum(more) for n, more in zip(chain.shape, widths.tolist(), strict=True))
    if math.prod(sizes) > MAX_ELEMENTS:
        raise MacsimError(f"it gives more than the limit of {MAX_ELEMENTS:,} values; pad less")
    places = np.pad(chain.places.reshape(chain.shape[1:]), widths[1:], constant_values=-1)
    border = np.nan if chain.padded and chain.border != border else border
    return replace(chain.arranged(places), shape=sizes, border=border)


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
    "Pad": pad,
    "Reshape": _reshaping(_reshape),
    "Flatten": _reshaping(_flatten),
    "Squeeze": _reshaping(lambda node, array: array.squeeze(listed(node, "axes"))),
    "Unsqueeze": _reshaping(lambda node, array: np.expand_dims(array, listed(node, "axes") or ())),
    "Transpose": _reshaping(lambda node, array: array.transpose(node.attribute("perm"))),
}
