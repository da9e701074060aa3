"""Whole ReLU networks in ONNX Runtime, in float32 and int8, under every sensible setting."""

import itertools
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper
from onnxruntime import OrtValue, quantization
from onnxruntime.quantization import QuantFormat, QuantType

import macsim as ms
from macsim.timing import compare
from macsim.timing.peers import onnx_model, onnx_session

Rows = NDArray[np.float32]
#: Gives the outputs in batches. Joining them is not charged to ONNX Runtime.
Run = Callable[[], Sequence[Rows]]

BATCHES = (64, 256, 1024, 4096)
FINALISTS = 4
#: The error, relative to the outputs, beyond which a setting is broken. Int8 gives about 2%.
SANE = 0.1


def relu_model(sizes: Sequence[int], rng: np.random.Generator) -> ms.Model:
    shapes = list(itertools.pairwise(sizes))
    return ms.Model(
        [
            ms.Dense(
                rng.normal(0, (2 / inputs) ** 0.5, (inputs, neurons)).astype(np.float32),
                rng.normal(0, 0.1, neurons).astype(np.float32),
                "relu" if number < len(shapes) else None,
            )
            for number, (inputs, neurons) in enumerate(shapes, 1)
        ]
    )


def _float_graph(model: ms.Model) -> onnx.ModelProto:
    nodes, constants, tensor = [], {}, "x"
    for number, layer in enumerate(model.layers):
        own = {f"w{number}": layer.weights, f"b{number}": layer.bias}
        constants |= {name: array.astype(np.float32) for name, array in own.items()}
        sums = f"z{number}" if layer.activation == "relu" else "y"
        nodes.append(helper.make_node("Gemm", [tensor, *own], [sums], f"gemm{number}"))
        if sums != "y":
            tensor = f"h{number}"
            nodes.append(helper.make_node("Relu", [sums], [tensor], f"relu{number}"))
    widths = model.layers[0].inputs, model.layers[-1].neurons
    return onnx_model(nodes, *(np.empty((0, n), np.float32) for n in widths), constants)


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, x: Rows) -> None:
        self._feeds = iter([{"x": x}])

    def get_next(self) -> dict[str, Rows] | None:
        return next(self._feeds, None)


def _graphs(model: ms.Model, calibration: Rows) -> Iterator[tuple[str, onnx.ModelProto]]:
    """The float graph and its int8 forms. Seven-bit weights avoid AVX2's saturating products."""
    yield "float32", _float_graph(model)
    logging.disable(logging.WARNING)  # The quantizer advises on every call.
    types = {"u8": QuantType.QUInt8, "s8": QuantType.QInt8}
    weights = {"s8": ("s8", False), "s7": ("s8", True), "u8": ("u8", False)}
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(_float_graph(model), source)
        for name, (w, reduced) in weights.items():
            settings = {"weight_type": types[w], "reduce_range": reduced}
            quantization.quantize_dynamic(source, target, **settings)
            yield f"dynamic u8 x {name}", onnx.load(target)
            for x, form in itertools.product(types, QuantFormat):
                if (x, w) != ("s8", "u8"):  # It has no such kernel.
                    reader = _Calibration(calibration)
                    quantization.quantize_static(
                        source, target, reader, form, activation_type=types[x], **settings
                    )
                    yield f"static {form} {x} x {name}", onnx.load(target)


def plain(session: Any, batches: list[Rows]) -> Run:
    feeds = [{"x": batch} for batch in batches]
    if len(feeds) == 1:
        return partial(session.run, ["y"], feeds[0])
    return lambda: [session.run(["y"], feed)[0] for feed in feeds]


def bound(session: Any, batches: list[Rows]) -> Run:
    """Inputs and outputs are bound beforehand, so a call neither converts nor allocates."""
    width = session.get_outputs()[0].shape[1]
    outputs = [np.empty((len(batch), width), np.float32) for batch in batches]
    # A caller with one row at a time has to put each in the bound buffer.
    row = batches[0].copy() if len(batches) == len(batches[0]) == 1 else None
    bindings = [session.io_binding() for _ in batches]
    for binding, batch, output in zip(bindings, batches, outputs, strict=True):
        binding.bind_ortvalue_input(
            "x", OrtValue.ortvalue_from_numpy(batch if row is None else row)
        )
        binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_numpy(output))

    def run() -> list[Rows]:
        if row is not None:
            row[...] = batches[0]
        for binding in bindings:
            session.run_with_iobinding(binding)
        return outputs

    return run


def finalists(model: ms.Model, calibration: Rows, x: Rows, threads: int) -> dict[str, Run]:
    """The few fastest ways to run `x` that give sane outputs, found by short heats."""
    expected, runs, seconds = model.run(calibration), {}, {}
    for name, graph in _graphs(model, calibration):
        session = onnx_session(graph, threads)
        error = session.run(["y"], {"x": calibration})[0] - expected
        if not np.linalg.norm(error) <= SANE * np.linalg.norm(expected):
            continue
        whole = f"{name}, all rows"
        heat = {whole: plain(session, [x]), f"{whole}, bound": bound(session, [x])}
        for size in BATCHES:
            if size < len(x):
                batches = [x[start : start + size] for start in range(0, len(x), size)]
                heat[f"{name}, batches of {size}, bound"] = bound(session, batches)
        timings = compare(heat, 2, round_seconds=0.003)
        seconds |= {way: timing.best for way, timing in timings.items()}
        runs |= heat
    return {way: runs[way] for way in sorted(seconds, key=seconds.__getitem__)[:FINALISTS]}
