"""Groups of options that several commands take, and pass on as one dictionary of keywords."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

from macsim.cli import options

Keywords: TypeAlias = dict[str, Any]
_Command: TypeAlias = Callable[..., None]


def _conversion(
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
    """For a `Request`."""


def _target(
    *,
    arch: options.BuildArch = options.ARCH,
    device: options.Device = None,
    clock: options.Clock = None,
    loadable: options.Loadable = False,
    prove: options.Prove = False,
    board: options.Board = None,
    baud: options.Baud = None,
) -> None:
    """For `Target.of`."""


_GROUPS: dict[str, _Command] = {"conversion": _conversion, "target": _target}


def grouped(command: _Command) -> _Command:
    """`command`, with each group's options in place of the keyword that has the group's name."""
    own = inspect.signature(command)
    groups = {
        name: inspect.signature(group).parameters
        for name, group in _GROUPS.items()
        if name in own.parameters
    }
    parameters: list[inspect.Parameter] = []
    for name, parameter in own.parameters.items():
        parameters += groups[name].values() if name in groups else [parameter]

    @functools.wraps(command)
    def expanded(**given: Any) -> None:
        packed = {name: {key: given.pop(key) for key in keys} for name, keys in groups.items()}
        command(**packed, **given)

    vars(expanded)["__signature__"] = own.replace(parameters=parameters)
    expanded.__annotations__ = {one.name: one.annotation for one in parameters}
    return expanded
