"""Small TFLite files, written through the schema's own builders."""

import flatbuffers
import numpy as np
import tflite

OPTIONS = dict.fromkeys(("MAX_POOL_2D", "AVERAGE_POOL_2D"), "Pool2D")
OPTIONS |= dict.fromkeys(("MEAN", "REDUCE_MAX"), "Reducer")


class Writer:
    """Tensors are numbered as they are added. The first is the input, and the last the output."""

    def __init__(self):
        self.builder = flatbuffers.Builder()
        self.tensors, self.operators, self.codes = [], [], []
        self.buffers = [self.table("Buffer")]

    def table(self, kind, **fields):
        for name, field in fields.items():
            if isinstance(field, np.ndarray):
                fields[name] = self.builder.CreateNumpyVector(field)
            elif isinstance(field, str):
                fields[name] = self.builder.CreateString(field)
            elif isinstance(field, list):
                self.builder.StartVector(4, len(field), 4)
                for offset in reversed(field):
                    self.builder.PrependUOffsetTRelative(offset)
                fields[name] = self.builder.EndVector()
        getattr(tflite, f"{kind}Start")(self.builder)
        for name, field in fields.items():
            getattr(tflite, f"{kind}Add{name}")(self.builder, field)
        return getattr(tflite, f"{kind}End")(self.builder)

    def tensor(self, shape, dtype="float32", scale=None, zero=0, buffer=0, axis=0):
        fields = {}
        if scale is not None:
            scales = np.atleast_1d(np.float32(scale))
            zeros = np.full(len(scales), zero, np.int64)
            fields["Quantization"] = self.table(
                "QuantizationParameters", Scale=scales, ZeroPoint=zeros, QuantizedDimension=axis
            )
        kind, name = getattr(tflite.TensorType, str(dtype).upper()), f"t{len(self.tensors)}"
        shape = np.array(shape, np.int32)
        self.tensors.append(
            self.table("Tensor", Shape=shape, Type=kind, Buffer=buffer, Name=name, **fields)
        )
        return len(self.tensors) - 1

    def constant(self, array, scale=None, zero=0, axis=0):
        self.buffers.append(self.table("Buffer", Data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(array.shape, array.dtype, scale, zero, len(self.buffers) - 1, axis)

    def operator(self, name, inputs, output, **options):
        code, fields = getattr(tflite.BuiltinOperator, name), {}
        self.codes.append(
            self.table(
                "OperatorCode", DeprecatedBuiltinCode=min(code, 127), BuiltinCode=code, Version=1
            )
        )
        if options:
            kind = OPTIONS.get(name, name.title().replace("_", "")) + "Options"
            fields["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, kind)
            fields["BuiltinOptions"] = self.table(kind, **options)
        ends = {"Inputs": np.int32(inputs), "Outputs": np.int32([output])}
        self.operators.append(
            self.table("Operator", OpcodeIndex=len(self.codes) - 1, **ends, **fields)
        )
        return output

    def dense(self, x, weights, bias, y, fused="NONE"):
        code = getattr(tflite.ActivationFunctionType, fused)
        return self.operator("FULLY_CONNECTED", [x, weights, bias], y, FusedActivationFunction=code)

    def save(self, path, outputs=None):
        graph = self.table(
            "SubGraph",
            Tensors=self.tensors,
            Operators=self.operators,
            Inputs=np.int32([0]),
            Outputs=np.int32(outputs or [len(self.tensors) - 1]),
        )
        model = self.table(
            "Model", Version=3, OperatorCodes=self.codes, Subgraphs=[graph], Buffers=self.buffers
        )
        self.builder.Finish(model, b"TFL3")
        path.write_bytes(self.builder.Output())
        return path
