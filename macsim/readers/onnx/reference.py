"""The file's own graph, run by ONNX's reference evaluator, to check what was read from it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.helper import make_attribute, make_node

from macsim.errors import MacsimError
from macsim.fixed.arrays import Values
from macsim.readers.onnx.chain import Chain
from macsim.readers.onnx.node import is_real
from macsim.readers.onnx.quantizing import QONNX

DOUBLE = onnx.TensorProto.DOUBLE

# Optional attributes for which the evaluator has no default.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "Scaler": {"offset": [0.0], "scale": [1.0]},
    "LinearClassifier": {"intercepts": [0.0]},
    "LinearRegressor": {"intercepts": [0.0]},
}


@dataclass(frozen=True, eq=False)
class Reference:
    """Runs the graph in float64, so that its own rounding neither hides a mistake nor fakes one.

    The model's outputs are `columns` of the tensor `scores`, and its labels the tensor `labels`.
    """

    name: str
    proto: onnx.ModelProto
    nodes: Sequence[onnx.NodeProto]
    opsets: dict[str, int]
    input: Chain
    computed: Collection[str]  # The tensors of real values that depend on the input.
    reals: Collection[str]  # The constants of real values.
    scores: str
    columns: slice
    labels: str | None

    def __call__(self, x: Values) -> tuple[Values, NDArray[Any] | None]:
        wanted = [self.scores] if self.labels is None else [self.scores, self.labels]
        scores, *labels = self.tensors(x, wanted)
        return scores[:, self.columns].astype(np.float64), labels[0][:, 0] if labels else None

    def tensors(self, x: Values, wanted: Sequence[str]) -> list[NDArray[Any]]:
        """Any of the graph's tensors, each as `[rows][values]`."""
        # The graph may have its batch size built in, so rows are repeated to fill the last batch.
        batches = -(-len(x) // self.input.batch)
        feeds = np.resize(np.asarray(x, dtype=np.float64), (batches, *self.input.shape))
        try:
            with np.errstate(all="ignore"):
                runs = [self._evaluator.run(wanted, {self.input.tensor: one}) for one in feeds]
            return [
                np.concatenate([np.reshape(one, (self.input.batch, -1)) for one in parts])[: len(x)]
                for parts in zip(*runs, strict=True)
            ]
        except Exception as error:  # The evaluator has no error type of its own.
            cause = str(error).partition("\n")[0]
            raise MacsimError(
                f"{self.name}: ONNX's reference evaluator cannot run the graph ({cause}); "
                "export the model again, with a recent opset"
            ) from None

    @cached_property
    def _evaluator(self) -> Any:
        from onnx.reference import ReferenceEvaluator  # Slow to start, and only a check needs it.

        from macsim.readers.onnx.operators import OPERATORS

        nodes = [new for node in self.nodes for new in self._adapted(node)]
        graph = onnx.helper.make_graph(nodes, "reference", [], [], self.proto.graph.initializer)
        return ReferenceEvaluator(graph, opsets={QONNX: 1, **self.opsets}, new_ops=OPERATORS)

    def _adapted(self, original: onnx.NodeProto) -> list[onnx.NodeProto]:
        """The node, or nodes that do the same, in a form that the evaluator runs in float64."""
        if original.op_type == "ZipMap":
            return [make_node("Identity", original.input, original.output)]
        if not any(name in self.computed for name in original.output):
            return [original]
        if original.op_type == "Cast":
            [kind] = [attribute.i for attribute in original.attribute if attribute.name == "to"]
            if not is_real(onnx.helper.tensor_dtype_to_np_dtype(kind)):
                return [original]  # A step's 0 or 1, which may go on to be an index.
            return [make_node("Cast", original.input, original.output, to=DOUBLE)]
        node, casts = onnx.NodeProto(), []
        node.CopyFrom(original)
        for index, name in enumerate(original.input):
            if name in self.reals:
                node.input[index] = f"{name} as float64"
                casts.append(make_node("Cast", [name], [node.input[index]], to=DOUBLE))
        defaults = _DEFAULTS.get(node.op_type, {})
        if node.op_type.endswith("Softmax") and self.opsets[""] < 13:
            defaults = {"axis": 1}
        given = {attribute.name for attribute in node.attribute}
        node.attribute.extend(make_attribute(k, v) for k, v in defaults.items() if k not in given)
        return [*casts, node]
