"""The integer network: the one description that all four engines run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format, Mac
from macsim.fixed.arrays import Frozen
from macsim.fixed.mac import MAX_OPERAND_BITS
from macsim.network.activations import Head
from macsim.network.interface import Label, check_classes, check_features, check_purpose
from macsim.network.reductions import Reduction, Softmax
from macsim.network.stages import INT64, ChannelStage, MacStage, Table

Stage: TypeAlias = MacStage | ChannelStage | Reduction


@dataclass(frozen=True)
class Approximation:
    """How near a layer's output comes to its true activation, at the accumulator's value.

    `worst_error` is a bound in units of the output's last bit. Where a ReLU's output saturates,
    it does not apply.
    """

    layer: str
    activation: str
    worst_error: float
    table_bits: int = 0

    def __post_init__(self) -> None:
        kinds = zip(vars(self).values(), (str, str, float, int), strict=True)
        if not all(isinstance(field, kind) for field, kind in kinds):
            raise MacsimError(f"{self} takes two names, a float and an integer")


@dataclass(frozen=True)
class Layer:
    """A MAC stage and the stages between it and the next one, which engines fuse with it."""

    dense: MacStage
    after: tuple[ChannelStage | Reduction, ...]

    @property
    def channel_stages(self) -> tuple[ChannelStage, ...]:
        return tuple(stage for stage in self.after if isinstance(stage, ChannelStage))

    @property
    def formats(self) -> tuple[Format, ...]:
        """The accumulator's format, then the format that each of `channel_stages` gives."""
        return tuple(stage.output.format for stage in (self.dense, *self.channel_stages))

    @property
    def neurons(self) -> int:
        return self.dense.output.channels


@dataclass(frozen=True, eq=False, init=False)
class IntegerNetwork(Frozen):
    """An input encoding and a chain of stages, in any order. Every code fits an int64.

    The last `head_stages` come after the scores, from which the class is decided. They compute
    the model's `head`, or the class itself. The other fields are as in `Model`.
    """

    input: Encoding
    stages: tuple[Stage, ...]
    classes: tuple[Label, ...] | None
    features: tuple[str, ...] | None
    head: Head | None
    regression: bool
    head_stages: int
    approximations: tuple[Approximation, ...]

    def __init__(
        self,
        input: Encoding,
        stages: Sequence[Stage],
        classes: Sequence[Label] | None = None,
        features: Sequence[str] | None = None,
        head: Head | None = None,
        regression: bool = False,
        head_stages: int = 0,
        approximations: Sequence[Approximation] = (),
    ) -> None:
        check_purpose(head, classes, regression, head_stages)
        if not stages:
            raise MacsimError("a network needs at least one stage")
        if not isinstance(head_stages, int) or not 0 <= head_stages < len(stages):
            raise MacsimError(f"{head_stages!r} of {len(stages)} stages cannot follow the scores")
        if not all(isinstance(one, Approximation) for one in approximations):
            raise MacsimError("approximations must be a list of Approximation")
        if isinstance(stages[-1], Reduction) and len(stages) > 1:
            head_stages = max(head_stages, 1)
        if input.format.bits > MAX_OPERAND_BITS:
            raise MacsimError(
                f"a network's input has at most {MAX_OPERAND_BITS} bits, not {input.format}"
            )
        given = input
        for number, stage in enumerate(stages, start=1):
            try:
                if stage.inputs != given.channels:
                    raise MacsimError(f"it takes {stage.inputs} inputs, not {given.channels}")
                if isinstance(stage, Reduction) and (number < len(stages) or not given.uniform):
                    raise MacsimError("it must come last, after codes that all share one scale")
                stage.check_input(given.format)
                given = stage.output
                if given.format.max > INT64.max:
                    raise MacsimError(f"its output is {given.format}; use at most s64 or u63")
            except MacsimError as error:
                raise MacsimError(f"stage {number} ({type(stage).__name__}): {error}") from None
        self._settle(
            input=input,
            stages=tuple(stages),
            classes=check_classes(classes, stages[-1 - head_stages].output.channels),
            features=check_features(features, input.channels),
            head=head,
            regression=bool(regression),
            head_stages=head_stages,
            approximations=tuple(approximations),
        )

    @property
    def output(self) -> Encoding:
        return self.stages[-1].output

    @property
    def inputs(self) -> int:
        return self.input.channels

    @property
    def outputs(self) -> int:
        return self.output.channels

    @cached_property
    def scoring(self) -> "IntegerNetwork":
        """The network up to its scores."""
        return self._without_head() if self.head_stages else self

    def _without_head(self) -> "IntegerNetwork":
        stages = self.stages[: -self.head_stages]
        return IntegerNetwork(
            self.input, stages, self.classes, self.features, None, self.regression
        )

    @property
    def left_out(self) -> Head | None:
        """The model's last step, if no stage computes it."""
        last = self.stages[len(self.stages) - self.head_stages :]
        return None if any(isinstance(stage, Table | Softmax) for stage in last) else self.head

    @property
    def macs(self) -> int:
        """Multiply-accumulates in one row."""
        return sum(layer.dense.weights.size for layer in self.layers)

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """The stages, grouped. Any that precede the first MAC get one that passes codes on."""
        layers: list[Layer] = []
        for stage in self.stages:
            if isinstance(stage, MacStage):
                layers.append(Layer(stage, ()))
                continue
            last = layers.pop() if layers else Layer(self._identity(), ())
            layers.append(Layer(last.dense, (*last.after, stage)))
        return tuple(layers)

    def _identity(self) -> MacStage:
        mac = Mac(self.input.format, Format(1, signed=False))
        return MacStage(np.eye(self.inputs, dtype=np.uint8), None, mac, name="input")

    def __repr__(self) -> str:
        tensors = [f"{self.inputs} {self.input.format}"]
        tensors += [f"{layer.neurons} {layer.formats[-1]}" for layer in self.layers]
        if isinstance(self.stages[-1], Reduction):
            tensors.append(type(self.stages[-1]).__name__.lower())
        return f"{type(self).__name__}({' -> '.join(tensors)})"
