"""A QONNX graph under construction, in which floats carry integer codes exactly."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from macsim.errors import MacsimError
from macsim.fixed import Format, Rounding

DOMAIN = "qonnx.custom_op.general"
FLOAT, DOUBLE, INT64 = int(TensorProto.FLOAT), int(TensorProto.DOUBLE), int(TensorProto.INT64)


@dataclass(frozen=True)
class Tensor:
    name: str
    kind: int


Operand: TypeAlias = Tensor | ArrayLike


def holding(*numbers: int) -> int:
    """The narrower float type that holds every integer as large as these."""
    largest = max(map(abs, numbers))
    if largest > 2**53:
        raise MacsimError(
            f"its arithmetic needs {largest.bit_length()} bits, and ONNX's floats hold 53"
        )
    return FLOAT if largest <= 2**24 else DOUBLE


class Graph:
    """Nodes and constants so far. Their names begin with `stem`.

    `map` is the channels, height and width of the codes in hand, or None while they are a row.
    """

    def __init__(self) -> None:
        self.stem = "input"
        self.map: tuple[int, int, int] | None = None
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.shapes: list[onnx.ValueInfoProto] = []

    def constant(self, values: ArrayLike, kind: int, role: str = "constant") -> Tensor:
        name = f"{self.stem}_{role}{len(self.constants)}"
        array = np.asarray(values, helper.tensor_dtype_to_np_dtype(kind))
        self.constants.append(numpy_helper.from_array(array, name))
        self.shapes.append(helper.make_tensor_value_info(name, kind, array.shape))
        return Tensor(name, kind)

    def add(self, operator: str, x: Tensor, *others: Operand, **attributes: Any) -> Tensor:
        """A node whose result, and any operands given as numbers, have the type of `x`."""
        operands = [o if isinstance(o, Tensor) else self._numbers(o, x.kind) for o in others]
        name = f"{self.stem}_{operator.lower()}{len(self.nodes)}"
        inputs = [tensor.name for tensor in (x, *operands)]
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return Tensor(name, x.kind)

    def _numbers(self, values: ArrayLike, kind: int) -> Tensor:
        """A flat list has one for each channel."""
        on_map = self.map and np.ndim(values) == 1
        return self.constant(np.reshape(values, (-1, 1, 1)) if on_map else values, kind)

    def shape(self, channels: int) -> tuple[int, ...]:
        """That of the codes in hand."""
        return (1, *(self.map or (channels,)))

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        """`shape` leaves out the first axis."""
        return self.add("Reshape", x, self.constant((-1, *shape), INT64))

    def custom(
        self, operator: str, shape: tuple[int, ...], x: Tensor, *others: Operand, **attributes: Any
    ) -> Tensor:
        """One of QONNX's own operators, whose shapes ONNX cannot infer."""
        y = self.add(operator, x, *others, domain=DOMAIN, **attributes)
        self.shapes.append(helper.make_tensor_value_info(y.name, FLOAT, shape))
        return y

    def rename(self, x: Tensor, name: str) -> Tensor:
        self.nodes.append(helper.make_node("Identity", [x.name], [name], name))
        return Tensor(name, x.kind)

    def cast(self, x: Tensor, kind: int) -> Tensor:
        return x if x.kind == kind else Tensor(self.add("Cast", x, to=kind).name, kind)

    def reaches(self, x: Tensor, level: Operand) -> Tensor:
        """1 where `x >= level`, and 0 elsewhere."""
        test = self.add("GreaterOrEqual", x, level)
        return self.cast(Tensor(test.name, TensorProto.BOOL), x.kind)

    def offset(self, x: Tensor, amounts: ArrayLike) -> Tensor:
        return self.add("Add", x, amounts) if np.any(amounts) else x

    def clamp(self, x: Tensor, low: ArrayLike, high: ArrayLike) -> Tensor:
        return self.add("Min", self.add("Max", x, low), high)

    def gather(self, values: ArrayLike, index: Tensor) -> Tensor:
        return self.add("Gather", self.constant(values, DOUBLE), self.cast(index, INT64))

    def divide(self, x: Tensor, power_of_two: int) -> tuple[Tensor, Tensor]:
        """The quotient, rounded down, and the remainder."""
        whole = self.add("Floor", self.add("Div", x, float(power_of_two)))
        return whole, self.add("Sub", x, self.add("Mul", whole, float(power_of_two)))

    def round(self, x: Tensor, rounding: Rounding) -> Tensor:
        """`x` needs one spare bit, for the half that some modes add."""
        match rounding:
            case "half_even":
                return self.add("Round", x)
            case "floor" | "ceil":
                return self.add(rounding.title(), x)
            case "half_up":
                return self.add("Floor", self.add("Add", x, 0.5))
            case "half_down":
                return self.add("Ceil", self.add("Sub", x, 0.5))
        of_size: dict[Rounding, Rounding] = {
            "toward_zero": "floor",
            "half_away": "half_up",
            "half_toward_zero": "half_down",
        }
        size = self.round(self.add("Abs", x), of_size[rounding])
        return self.add("Mul", size, self.add("Sign", x))

    def quant(self, x: Tensor, format: Format, shape: tuple[int, ...]) -> Tensor:
        """Codes of `format`, marked as such where they fit float32, the only type of Quant."""
        if holding(format.min, format.max) != FLOAT:
            return self.cast(x, DOUBLE)
        x = self.cast(x, FLOAT)
        if format.bipolar:
            return self.custom("BipolarQuant", shape, x, 1)
        bits = max(format.bits, 1 + format.signed)  # Quant takes one signed bit as bipolar.
        flags = {"signed": int(format.signed), "narrow": int(format.narrow)}
        return self.custom("Quant", shape, x, 1, 0, bits, rounding_mode="ROUND", **flags)
