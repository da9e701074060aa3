"""The integer network: the one description that all four engines run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format, Mac
from macsim.fixed.arrays import Frozen
from macsim.fixed.mac import MAX_OPERAND_BITS
from macsim.network.activations import Head
from macsim.network.interface import Label, check_classes, check_features, check_purpose
from macsim.network.stages import INT64, ChannelStage, MacStage, Stage


@dataclass(frozen=True)
class Layer:
    """A MAC stage and the stages between it and the next one, which engines fuse with it."""

    dense: MacStage
    after: tuple[ChannelStage, ...]

    @property
    def formats(self) -> tuple[Format, ...]:
        """The accumulator's format, then the format that each stage in `after` gives."""
        return tuple(stage.output.format for stage in (self.dense, *self.after))

    @property
    def neurons(self) -> int:
        return self.dense.output.channels


@dataclass(frozen=True, eq=False, init=False)
class IntegerNetwork(Frozen):
    """An input encoding and a chain of stages, in any order. Every code fits an int64.

    The other fields are as in `Model`. `head` only records what was left out.
    """

    input: Encoding
    stages: tuple[Stage, ...]
    classes: tuple[Label, ...] | None
    features: tuple[str, ...] | None
    head: Head | None
    regression: bool

    def __init__(
        self,
        input: Encoding,
        stages: Sequence[Stage],
        classes: Sequence[Label] | None = None,
        features: Sequence[str] | None = None,
        head: Head | None = None,
        regression: bool = False,
    ) -> None:
        check_purpose(head, classes, regression, False)
        if not stages:
            raise MacsimError("a network needs at least one stage")
        if input.format.bits > MAX_OPERAND_BITS:
            raise MacsimError(
                f"a network's input has at most {MAX_OPERAND_BITS} bits, not {input.format}"
            )
        given = input
        for number, stage in enumerate(stages, start=1):
            try:
                if stage.inputs != given.channels:
                    raise MacsimError(f"it takes {stage.inputs} inputs, not {given.channels}")
                stage.check_input(given.format)
                given = stage.output
                if given.format.max > INT64.max:
                    raise MacsimError(f"its output is {given.format}; use at most s64 or u63")
            except MacsimError as error:
                raise MacsimError(f"stage {number} ({type(stage).__name__}): {error}") from None
        self._settle(
            input=input,
            stages=tuple(stages),
            classes=check_classes(classes, given.channels),
            features=check_features(features, input.channels),
            head=head,
            regression=bool(regression),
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
        return f"{type(self).__name__}({' -> '.join(tensors)})"
