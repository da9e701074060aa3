"""The options that say how a model and its data are read and converted."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

from macsim.cli import options

#: Keywords for a `Request`.
Conversion: TypeAlias = dict[str, Any]


def _options(
    *,
    label: options.Label = None,
    calibration: options.Calibration = None,
    bits: options.Bits = None,
    layer: options.Layer = None,
    input: options.Input = None,
    max_drop: options.MaxDrop = None,
    minimize: options.Minimize = False,
    power_of_two: options.PowerOfTwo = False,
    accumulator: options.Accumulator = None,
    rounding: options.Rounding = None,
    overflow: options.Overflow = None,
    task: options.Task = None,
    probabilities: options.Probabilities = False,
    argmax: options.Argmax = False,
) -> None:
    """Only its signature is used."""


def converting(command: Callable[..., None]) -> Callable[..., None]:
    """`command` with these options in place of its keyword `conversion`, which receives them."""
    shared, own = inspect.signature(_options).parameters, inspect.signature(command)
    parameters: list[inspect.Parameter] = []
    for parameter in own.parameters.values():
        parameters += shared.values() if parameter.name == "conversion" else [parameter]

    @functools.wraps(command)
    def expanded(**given: Any) -> None:
        conversion = {name: given.pop(name) for name in shared}
        command(conversion=conversion, **given)

    vars(expanded)["__signature__"] = own.replace(parameters=parameters)
    expanded.__annotations__ = {one.name: one.annotation for one in parameters}
    return expanded
