"""Small ONNX files for tests."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

_ML = {"Scaler", "LinearClassifier", "LinearRegressor", "Normalizer", "ZipMap"}
_ML |= {"ArrayFeatureExtractor"}


class Graph:
    """Each call adds a node, by default on the latest tensor, and gives its output's name.

    An array operand becomes an initializer, and `...` stands for the latest tensor.
    """

    def __init__(self, shape=("N", 4), dtype=np.float32, opset=20):
        self.shape, self.dtype, self.opset = shape, np.dtype(dtype), opset
        self.nodes, self.stored, self.last = [], [], "x"
        self.rng = np.random.default_rng(7)

    def random(self, *shape):
        return self.rng.normal(size=shape).astype(self.dtype)

    def __call__(self, operator, *operands, extra=(), **attributes):
        name = f"{operator.lower()}{len(self.nodes)}"
        inputs = [self._name(operand) for operand in operands or [...]]
        attributes.setdefault("domain", "ai.onnx.ml" if operator in _ML else "")
        inputs = [] if operator == "Constant" else inputs
        outputs = [f"{name}_out", *extra]
        self.nodes.append(helper.make_node(operator, inputs, outputs, name, **attributes))
        self.last = outputs[0]
        return self.last

    def _name(self, operand):
        if operand is ... or isinstance(operand, str):
            return self.last if operand is ... else operand
        array = np.asarray(operand)
        array = array.astype(self.dtype) if array.dtype.kind == "f" else array
        self.stored.append(numpy_helper.from_array(array, f"c{len(self.stored)}"))
        return self.stored[-1].name

    def dense(self, inputs, neurons):
        return self("Gemm", ..., self.random(neurons, inputs), self.random(neurons), transB=1)

    def normalization(self, channels, **attributes):
        scale, bias, mean, variance = (self.random(channels) for _ in range(4))
        return self("BatchNormalization", ..., scale, bias, mean, variance**2, **attributes)

    def proto(self, *outputs):
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [helper.make_tensor_value_info("x", kind, self.shape)]
        ends = [helper.make_empty_tensor_value_info(name) for name in outputs or [self.last]]
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("ai.onnx.ml", 1)]
        graph = helper.make_graph(self.nodes, "test", inputs, ends, self.stored)
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def runtime(self, x):
        """What ONNX Runtime gives, with each node run as it is written."""
        options, proto = onnxruntime.SessionOptions(), self.proto()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, proto.ir_version = 1, 10
        session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
        return session.run(None, {"x": x})[0]

    def save(self, folder, *outputs, **options):
        onnx.save(self.proto(*outputs), folder / "model.onnx", **options)
        return folder / "model.onnx"


FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
