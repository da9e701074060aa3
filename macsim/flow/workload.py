"""From the files that a user names to a network and the rows to run it on."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.arch import Vector
from macsim.errors import MacsimError
from macsim.fixed import Format
from macsim.fixed.arrays import Values, numbers, row_blocks
from macsim.flow.loading import PathLike, load
from macsim.flow.network import Engine, Network, Origin
from macsim.flow.progress import Progress, silent
from macsim.flow.summary import Report, describe
from macsim.network import Model
from macsim.network.interface import as_rows

if TYPE_CHECKING:
    from macsim.conversion import Comparison
    from macsim.readers.data import Data

_FIRST_ROWS = 16
_LEAST_SAMPLE, _MOST_SAMPLE, _SAMPLE_VALUES = 10_000, 200_000, 2**25
_PASSED_ON = ("minimize", "power_of_two", "accumulator", "rounding", "overflow")


@dataclass(frozen=True)
class Workload:
    """A network, and the rows to measure it on if there are any."""

    network: Network
    x: ArrayLike | None = None
    labels: ArrayLike | None = None
    comparison: "Comparison | None" = None  #: on `x`, if the conversion has made it
    held_out: bool = False  #: Whether that is on just the rows of `x` that nothing was tuned on.

    def report(self, outputs: Values | None = None, *, diagnose: bool = False) -> Report:
        """The network and its accuracy. `outputs` are its own on `x`, if already computed.

        The layers are diagnosed on request, and whenever the budget is missed.
        """
        from macsim.conversion.comparison import Comparison, Task, compare

        network, origin, comparison = self.network, self.network.origin, self.comparison
        if self.x is None:
            comparison = comparison or Comparison(0, Task.of(network.scoring, 0, None).classifier)
        elif comparison is None or outputs is not None:
            comparison = compare(network, self.x, self.labels, network.model, outputs)
        conversion = origin and {
            "bits": max(origin.widths),
            "widths": list(origin.widths),
            "input": origin.input and str(origin.input),
            "source_check": origin.source_check,
            "measured_on_every_input": self.x is None and comparison.rows > 0,
            "measured_on_held_out_rows": self.held_out and comparison is self.comparison,
            "calibration_rows": origin.calibration_rows,
            "measured_on_calibration_rows": comparison.rows == origin.calibration_rows > 0
            and self.x is not None
            and _checksum(self.x) == origin.checksum,
        }
        within = origin is None or comparison.within(origin.max_drop)
        wanted = origin and (diagnose or not within)
        layers = network.diagnose(self.x, self.labels) if wanted and self.x is not None else []
        return {
            **asdict(comparison),
            "changed_rows": list(comparison.changed_rows),
            "max_drop": origin and origin.max_drop,
            "within_budget": within,
            **self._saturation(),
            "features": network.features and list(network.features),
            "diagnosis": [_plain(layer) for layer in layers],
            "conversion": conversion,
            "network": describe(network),
        }

    def run(
        self, engine: Engine, arch: Vector, keep: bool, progress: Progress
    ) -> tuple[Report, Values, NDArray[Any] | None]:
        """The report, the outputs, and a classifier's labels.

        Unless they are to `keep`, the kernels give only the first rows' outputs and labels, so
        that memory does not grow with the others'.
        """
        assert self.x is not None
        network, x = self.network, as_rows(numbers(self.x, "x"), self.network.inputs)
        if engine != "kernel":
            outputs = network.run(x, engine, arch=arch, progress=progress)
            report = self.report(outputs)
        else:
            x = x if keep else x[:_FIRST_ROWS]
            outputs = np.empty((len(x), network.outputs))
            for part in row_blocks(x, network.outputs):
                outputs[part] = network.run(x[part])
            report = self.report(outputs if keep else None)
        labels = None
        if report["classifier"]:
            labels = np.concatenate([network.predict(x[part]) for part in row_blocks(x)])
        return report | {"engine": engine}, outputs, labels

    def _saturation(self) -> Report:
        from macsim.conversion.saturation import out_of_range

        rows, inputs = 0, []
        if self.x is not None:
            x = as_rows(numbers(self.x, "x"), self.network.inputs)
            rows, found = out_of_range(self.network.input, x)
            inputs = [_plain(one) for one in found]
        return {"out_of_range_rows": rows, "out_of_range_inputs": inputs}


def _plain(record: Any) -> Report:
    """A dataclass as JSON would give it back."""
    return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(record).items()}


def headed(network: Network, probabilities: bool, argmax: bool) -> Network:
    """The network with these after its scores, if either is asked for."""
    if not (probabilities or argmax):
        return network
    return network.with_head(probabilities=probabilities, argmax=argmax)


def _checksum(x: ArrayLike | None) -> int | None:
    """Of a sample of the rows, which is enough to tell one set of data from another."""
    if x is None:
        return None
    rows = np.atleast_1d(x)
    return zlib.crc32(rows[:: len(rows) // 256 + 1].astype(np.float64).tobytes())


@dataclass(frozen=True)
class Request:
    """What a command was given. All from `calibration` on is for a float model, but the heads."""

    model: PathLike
    data: PathLike | None = None
    label: str | None = None
    calibration: PathLike | None = None
    bits: str | None = None
    input: str | None = None
    max_drop: float | None = None
    task: str | None = None
    probabilities: bool = False
    argmax: bool = False
    minimize: bool = False
    power_of_two: bool = False
    accumulator: int | None = None
    rounding: str | None = None
    overflow: str | None = None

    def _given(self, *names: str) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in names}
        return {
            k: value for k, value in options.items() if value is not None and value is not False
        }

    def open(self, progress: Progress = silent, *, shapes_only: bool = False) -> Workload:
        """Read the files, and convert the model if it is a float one.

        With `shapes_only` that needs no data, since any formats give the same timing.
        """
        workload = self._open(progress, shapes_only)
        return replace(workload, network=headed(workload.network, self.probabilities, self.argmax))

    def _open(self, progress: Progress, shapes_only: bool) -> Workload:
        input = None if self.input is None else Format.parse(self.input)
        bits = None if self.bits is None else _parse_bits(self.bits)
        if self.label is not None and self.data is None and self.calibration is None:
            raise MacsimError("--label names a column of the data; give --data too")
        progress("Reading the model")
        model = load(self.model)
        if isinstance(model, Network):
            for option in self._given(
                "calibration", "bits", "input", "max_drop", "task", *_PASSED_ON
            ):
                raise MacsimError(
                    f"{self.model} is already in integers, so --{option.replace('_', '-')} cannot "
                    "apply; leave it out, or start from the float model"
                )
            return Workload(model, *_columns(self._read(self.data, model, progress)))

        model, max_drop = (
            model.for_task(self.task or ("classification" if self.argmax else None)),
            1.0 if self.max_drop is None else self.max_drop,
        )
        calibration = self._read(self.calibration or self.data, model, progress)
        if calibration and not model.features:
            # The network keeps these names, so that later files may have another column order.
            model = model.with_features(calibration.features)
        data = self._read(self.data, model, progress) if self.calibration else None
        if calibration is None and input is None and model.input is None:
            if not shapes_only:
                raise MacsimError(
                    f"{self.model} is a float model, so its formats must be calibrated; "
                    "give --data FILE, or the input's format, such as --input u8.0"
                )
            bits = 8 if bits is None else bits
            return convert_model(model, None, None, bits, Format(8, 4), 100, progress)
        x, labels = _columns(calibration)
        if calibration and (some := _sample(calibration.x)) is not None:
            x = np.concatenate([x[part][some[part]] for part in row_blocks(x)])
            labels = None if labels is None else labels[some]
            data = data if data or self.minimize else calibration
        converted = convert_model(
            model, x, labels, bits, input, max_drop, progress, **self._given(*_PASSED_ON)
        )
        return converted if data is None else Workload(converted.network, *_columns(data))

    def _read(
        self, path: PathLike | None, model: Model | Network, progress: Progress
    ) -> "Data | None":
        if path is None:
            return None
        from macsim.conversion.inputs import check_range
        from macsim.conversion.labels import read_truth
        from macsim.readers.data import read_data

        progress("Reading the data")
        data = read_data(path, inputs=model.inputs, label=self.label, features=model.features)
        try:
            if data.y is not None and not model.regression:
                scores = model.scoring if isinstance(model, Network) else model
                read_truth(data.y, len(data.x), scores.outputs, model.classes)
            if self.input is not None:
                check_range(data.x, Format.parse(self.input))
        except MacsimError as error:
            raise MacsimError(f"{path}: {error}") from None
        return data


def _parse_bits(text: str) -> int | list[int]:
    parts = re.split(r"\s*,\s*|\s+", text.strip("[](), "))
    if not all(re.fullmatch(r"-?[0-9]{1,9}", part) for part in parts):
        raise MacsimError(
            f"cannot read --bits {text!r}; give a width, such as 8, or one for each layer, "
            "such as 8,4,4"
        )
    return int(parts[0]) if len(parts) == 1 else [int(part) for part in parts]


def _sample(x: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Which rows to calibrate on, if there are far more than that needs."""
    most = max(_LEAST_SAMPLE, min(_MOST_SAMPLE, _SAMPLE_VALUES // x[0].size))
    if len(x) <= most:
        return None
    chosen = np.zeros(len(x), bool)
    chosen[np.random.default_rng(0).choice(len(x), most, replace=False)] = True
    return chosen


def _columns(data: "Data | None") -> tuple[Any, Any]:
    return (None, None) if data is None else (data.x, data.y)


def convert_model(
    model: Model | Network,
    x: ArrayLike | None,
    labels: ArrayLike | None,
    bits: int | Sequence[int] | None,
    input: Format | str | None,
    max_drop: float,
    progress: Progress,
    **settings: Any,
) -> Workload:
    from macsim.conversion import convert

    if not isinstance(model, Model):
        raise MacsimError(
            f"convert takes a Model, not a {type(model).__name__}; "
            "load an ONNX file with macsim.load, type one with macsim.Model, or call a "
            "Perceptron's to_model()"
        )
    progress("Choosing formats")
    done = convert(model, x, bits=bits, labels=labels, input=input, max_drop=max_drop, **settings)
    rows = done.comparison.rows if done.comparison else 0
    if done.held_out and x is not None:
        rows = len(as_rows(numbers(x, "x"), model.inputs)) - done.held_out
    fixed = model.input if input is None else Format.parse(input)
    origin = Origin(model, done.widths, fixed, max_drop, done.source_check, rows, _checksum(x))
    return Workload(Network.of(done.network, origin), x, labels, done.comparison, done.held_out > 0)
