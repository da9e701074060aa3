"""Results as plain data. `--json` prints these, and every table and page is made from them."""

from dataclasses import asdict
from typing import Any, TypeAlias

from macsim.arch import Timing
from macsim.fixed import Encoding
from macsim.network import Argmax, IntegerNetwork, Softmax

Report: TypeAlias = dict[str, Any]


def describe(network: IntegerNetwork) -> Report:
    last = network.stages[-1]
    return {
        "inputs": network.inputs,
        "outputs": network.outputs,
        "scores": network.scoring.outputs,
        "headed": network.head_stages > 0,
        "macs": network.macs,
        "classes": network.classes and list(network.classes),
        "left_out": network.left_out,
        "class_output": isinstance(last, Argmax) or (isinstance(last, Softmax) and last.with_class),
        "activations": [asdict(one) for one in network.approximations],
        "layers": [
            {
                "name": layer.dense.name,
                "inputs": layer.dense.inputs,
                "neurons": layer.neurons,
                "input": str(layer.dense.mac.x),
                "weights": str(layer.dense.mac.w),
                "accumulator": str(layer.formats[0]),
                "stages": [type(stage).__name__.lower() for stage in layer.after],
                "output": str((layer.dense, *layer.after)[-1].output.format),
            }
            for layer in network.layers
        ],
    }


def describe_timing(timing: Timing) -> Report:
    return {
        "arch": timing.arch,
        "simulated_rows": timing.rows,
        "cycles": timing.cycles,
        "latency": timing.latency,
        "cycles_per_row": timing.cycles_per_row,
        "utilization": timing.utilization,
        "layers": [asdict(layer) for layer in timing.layers],
    }


def describe_encoding(encoding: Encoding) -> Report:
    format = encoding.format
    return {
        "format": str(format),
        "bits": format.bits,
        "signed": format.signed,
        "bipolar": format.bipolar,
        "min": format.min,
        "max": format.max,
        "uniform": encoding.uniform,
        "step": encoding.step.tolist(),
        "zero_point": encoding.zero_point.tolist(),
    }
