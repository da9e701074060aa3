"""A network as named numbers, texts and arrays: what the npz, hex and C exports all hold."""

import json
from dataclasses import dataclass, fields
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from macsim.fixed import Encoding, Format
from macsim.network import IntegerNetwork, MacStage, Patches, Softmax, Transpose
from macsim.network.integer import Stage, shape_after

Setting: TypeAlias = int | str


@dataclass(frozen=True)
class Array:
    """Integers of `format`, in its narrowest NumPy type, or else float64 with no format."""

    values: NDArray[Any]
    format: Format | None

    @classmethod
    def of(cls, values: NDArray[Any], format: Format | None = None) -> "Array":
        if values.dtype.kind == "f":
            return cls(values, None)
        format = format or Format.covering(int(values.min()), int(values.max()), signed=True)
        return cls(np.ascontiguousarray(values, format.dtype), format)


@dataclass(frozen=True)
class Part:
    """The input, the output, or a stage. `stem` is `input`, `output`, `stage0` and so on."""

    stem: str
    settings: dict[str, Setting]
    arrays: dict[str, Array]


def parts(network: IntegerNetwork) -> list[Part]:
    """The input, each stage in order, and the output."""
    found = [_end("input", network.input)]
    shape = network.inputs, network.inputs
    for number, (stage, layer) in enumerate(zip(network.stages, layer_names(network), strict=True)):
        kind, shape = type(stage).__name__.lower(), shape_after(stage, *shape)
        if isinstance(stage, MacStage):
            kind = "conv" if stage.patches else "mac"
        settings: dict[str, Setting] = {"kind": kind, "layer": layer, "inputs": stage.inputs}
        if kind in ("conv", "pool") or shape[0] != stage.output.channels:
            settings["elements"] = shape[0]
        part = _end(f"stage{number}", stage.output)
        own_settings, own_arrays = _own(stage)
        found.append(
            Part(part.stem, settings | part.settings | own_settings, own_arrays | part.arrays)
        )
    return [*found, _end("output", network.output)]


def about(network: IntegerNetwork) -> dict[str, Any]:
    """What belongs to no one part. What is not known is left out."""
    facts = {
        "stages": len(network.stages),
        "head_stages": network.head_stages,
        "regression": network.regression,
        "left_out": network.left_out,
        "features": network.features,
        "classes": network.classes,
    }
    return {name: fact for name, fact in facts.items() if fact is not None}


def layer_names(network: IntegerNetwork) -> list[str]:
    """For each stage, the name of the last MAC stage up to it."""
    names = ["input"]
    for stage in network.stages:
        names.append(stage.name if isinstance(stage, MacStage) else names[-1])
    return names[1:]


def quoted(text: object) -> str:
    """`text` as a JSON string of ASCII that can neither end nor continue a C or Verilog comment."""
    return json.dumps(str(text)).translate({ord(c): f"\\u{ord(c):04x}" for c in "*?`\x7f"})


def _end(stem: str, encoding: Encoding) -> Part:
    arrays = {"step": Array.of(encoding.step), "zero_point": Array.of(encoding.zero_point)}
    return Part(stem, {"channels": encoding.channels, **_format(encoding.format)}, arrays)


def _format(format: Format) -> dict[str, Setting]:
    return {"format": str(format), "min": format.min, "max": format.max, "spacing": format.spacing}


def _window(patches: Patches) -> dict[str, Setting]:
    groups = {
        "map_height map_width map_channels": (*patches.size, patches.channels),
        "kernel_height kernel_width output_height output_width": patches.kernel + patches.output,
        "stride_y stride_x dilation_y dilation_x": patches.stride + patches.dilation,
        "pad_top pad_left pad_bottom pad_right": patches.padding,
        "channels_first": (int(patches.channels_first),),
    }
    return {
        name: number
        for names, numbers in groups.items()
        for name, number in zip(names.split(), numbers, strict=True)
    }


def _own(stage: Stage) -> tuple[dict[str, Setting], dict[str, Array]]:
    """The settings and arrays that only this kind of stage has."""
    settings: dict[str, Setting] = {}
    arrays: dict[str, Array] = {}
    if isinstance(stage, MacStage):
        mac = stage.mac
        settings = {"weight_format": str(mac.w), "shift": mac.shift, "rounding": mac.rounding}
        settings["overflow"] = mac.overflow if mac.acc else "none"
        arrays = {"weights": Array.of(stage.weights, mac.w), "bias": Array.of(stage.bias)}
        if stage.patches and stage.fill is not None:
            settings |= _window(stage.patches) | {"groups": stage.groups}
            arrays["fill"] = Array.of(stage.fill)
        return settings, arrays
    if isinstance(stage, Transpose):
        return {"planes": stage.channels}, {}
    for field in fields(stage):
        match getattr(stage, field.name):
            case np.ndarray() as values:
                arrays[field.name] = Array.of(values)
            case int(number):
                settings[field.name] = int(number)
            case Patches() as patches:
                settings |= _window(patches)
            case str(text):
                settings[field.name] = text
    if isinstance(stage, Softmax):
        inner, inner_arrays = _own(stage.table)
        inner |= _format(stage.table.output.format)
        settings |= {f"table_{name}": setting for name, setting in inner.items()}
        arrays |= {f"table_{name}": array for name, array in inner_arrays.items()}
    return settings, arrays
