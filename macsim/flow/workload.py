"""From the files that a user names to a network and the rows to run it on."""

import os
import zipfile
import zlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from macsim.errors import MacsimError
from macsim.fixed import Format
from macsim.fixed.arrays import Values
from macsim.flow.network import Network, Origin
from macsim.flow.progress import Progress, silent
from macsim.flow.summary import Report, describe
from macsim.network import Model, gates

if TYPE_CHECKING:
    from macsim.conversion import Comparison
    from macsim.readers.data import Data

PathLike: TypeAlias = str | os.PathLike[str]

_OTHER_FORMATS = {
    (".pt", ".pth", ".ckpt", ".safetensors"): "torch.onnx.export",
    (".pkl", ".pickle", ".joblib"): "skl2onnx.to_onnx",
    (".h5", ".keras"): 'model.export(path, format="onnx")',
    (".tflite", ".pb"): "tf2onnx",
}


def load(path: PathLike) -> Model | Network:
    """The `Model` in an ONNX file or a fitted `Perceptron`, or the `Network` in a `.macsim` file.

    Where there is no such file, a gate's name gives its ready model.
    """
    if hasattr(path, "to_model"):
        model: Model = path.to_model()
        return model
    if not isinstance(path, str | os.PathLike):
        raise MacsimError(
            f"load takes a file's path, not a {type(path).__name__}; export it to ONNX "
            "(for scikit-learn, with skl2onnx.to_onnx), or type its weights into macsim.Model"
        )
    if os.fspath(path).lower() in gates.GATES and not Path(path).is_file():
        return gates.gate(os.fspath(path))
    suffix = Path(path).suffix.lower()
    for suffixes, exporter in _OTHER_FORMATS.items():
        if suffix in suffixes:
            raise MacsimError(
                f"{path}: macsim does not read {suffix} files; export the model to ONNX, "
                f"with {exporter}"
            )
    if suffix in (".csv", ".tsv", ".npy", ".npz"):
        raise MacsimError(f"{path}: this is data, not a model; give an .onnx or .macsim file")
    if suffix == ".macsim" or (Path(path).is_file() and zipfile.is_zipfile(path)):
        from macsim.readers.network import read_network

        return Network.of(read_network(path))
    from macsim.readers.onnx import read_onnx

    return read_onnx(path)


@dataclass(frozen=True)
class Workload:
    """A network, and the rows to measure it on if there are any."""

    network: Network
    x: ArrayLike | None = None
    labels: ArrayLike | None = None
    comparison: "Comparison | None" = None  #: on `x`, if the conversion has made it

    def report(self, outputs: Values | None = None) -> Report:
        """The network and its accuracy. `outputs` are its own on `x`, if already computed."""
        from macsim.conversion.comparison import Comparison, Task, compare

        network, origin, comparison = self.network, self.network.origin, self.comparison
        if self.x is None:
            comparison = comparison or Comparison(0, Task.of(network.scoring, 0, None).classifier)
        elif comparison is None or outputs is not None:
            comparison = compare(network, self.x, self.labels, network.model, outputs)
        conversion = origin and {
            "bits": origin.bits,
            "source_check": origin.source_check,
            "measured_on_every_input": self.x is None and comparison.rows > 0,
            "calibration_rows": origin.calibration_rows,
            "measured_on_calibration_rows": comparison.rows == origin.calibration_rows > 0
            and self.x is not None
            and _checksum(self.x) == origin.checksum,
        }
        return {
            **asdict(comparison),
            "changed_rows": list(comparison.changed_rows),
            "max_drop": origin and origin.max_drop,
            "within_budget": origin is None or comparison.within(origin.max_drop),
            "conversion": conversion,
            "network": describe(network),
        }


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
    """What a command was given. All from `calibration` to `task` is for a float model."""

    model: PathLike
    data: PathLike | None = None
    label: str | None = None
    calibration: PathLike | None = None
    bits: int | None = None
    input: str | None = None
    max_drop: float | None = None
    task: str | None = None
    probabilities: bool = False
    argmax: bool = False

    def open(self, progress: Progress = silent, *, shapes_only: bool = False) -> Workload:
        """Read the files, and convert the model if it is a float one.

        With `shapes_only` that needs no data, since any formats give the same timing.
        """
        workload = self._open(progress, shapes_only)
        return replace(workload, network=headed(workload.network, self.probabilities, self.argmax))

    def _open(self, progress: Progress, shapes_only: bool) -> Workload:
        input = None if self.input is None else Format.parse(self.input)
        if self.label is not None and self.data is None and self.calibration is None:
            raise MacsimError("--label names a column of the data; give --data too")
        progress("Reading the model")
        model = load(self.model)
        if isinstance(model, Network):
            for option in ("calibration", "bits", "input", "max_drop", "task"):
                if getattr(self, option) is not None:
                    flag = option.replace("_", "-")
                    raise MacsimError(
                        f"{self.model} is already converted, so --{flag} cannot apply; "
                        "leave it out, or start from the float model"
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
            bits = 8 if self.bits is None else self.bits
            return convert_model(model, None, None, bits, Format(8, 4), 100, progress)
        x, labels = _columns(calibration)
        converted = convert_model(model, x, labels, self.bits, input, max_drop, progress)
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


def _columns(data: "Data | None") -> tuple[Any, Any]:
    return (None, None) if data is None else (data.x, data.y)


def convert_model(
    model: Model,
    x: ArrayLike | None,
    labels: ArrayLike | None,
    bits: int | None,
    input: Format | str | None,
    max_drop: float,
    progress: Progress,
) -> Workload:
    from macsim.conversion import convert

    if not isinstance(model, Model):
        raise MacsimError(
            f"convert takes a Model, not a {type(model).__name__}; "
            "load an ONNX file with macsim.load, type one with macsim.Model, or call a "
            "Perceptron's to_model()"
        )
    progress("Choosing formats")
    done = convert(model, x, bits=bits, labels=labels, input=input, max_drop=max_drop)
    rows = done.comparison.rows if done.comparison else 0
    origin = Origin(model, done.bits, max_drop, done.source_check, rows, _checksum(x))
    return Workload(Network.of(done.network, origin), x, labels, done.comparison)
