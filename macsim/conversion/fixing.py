"""The widths and formats that the user fixes for a layer's input and weights."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypeAlias

from macsim.conversion.narrowing import LEAST_BITS
from macsim.conversion.smooth import MOST_BITS, SQUASHING
from macsim.conversion.windows import remaining
from macsim.errors import MacsimError
from macsim.fixed import TERNARY, Format
from macsim.fixed.mac import MAX_OPERAND_BITS
from macsim.network import Conv, Model
from macsim.network.activations import STEPS

#: A width, a format, or None to have it chosen.
Side: TypeAlias = int | Format | None
#: From a layer's name, its number or "all", to "INPUT:WEIGHTS" or a pair.
Layers: TypeAlias = Mapping[Any, str | tuple[Side | str, Side | str]]


@dataclass(frozen=True)
class Fixed:
    """A format has scale 1 and no zero point, except that ternary weights are scaled."""

    input: Side = None
    weights: Side = None

    def widths(self, chosen: int) -> tuple[int, int]:
        """Those of the input and the weights, where a side that is not fixed has `chosen`."""
        x, w = (s.bits if isinstance(s, Format) else s for s in (self.input, self.weights))
        return x or chosen, w or chosen

    def width(self, chosen: int) -> int:
        """`chosen` if a side takes it, or else the wider side."""
        return max(self.widths(chosen)) if self.input and self.weights else chosen


def layer_names(model: Model) -> list[str]:
    return [
        layer.name or f"{'conv' if isinstance(layer, Conv) else 'dense'}{n}"
        for n, layer in enumerate(model.layers, start=1)
    ]


def checked_width(width: object, what: str = "bits") -> int:
    if not (isinstance(width, Integral) and LEAST_BITS <= int(width) <= MAX_OPERAND_BITS):
        raise MacsimError(
            f"{what} must be a whole number from {LEAST_BITS} to {MAX_OPERAND_BITS}, not {width!r}"
        )
    return int(width)


def fixed_layers(
    model: Model, layers: Layers | None, input: Format | None
) -> tuple[tuple[Fixed, ...], Format | None]:
    """What is fixed in each layer, and the format of the network's input if that is."""
    if not isinstance(layers, Mapping | None):
        raise MacsimError(f"layers must be a dict, such as {{1: '8:4'}}, not {layers!r}")
    names = layer_names(model)
    given = {key: _parsed(key, value) for key, value in (layers or {}).items()}
    every = given.pop("all", Fixed())
    own = {_index(key, names): one for key, one in given.items()}
    if len(own) < len(given):
        raise MacsimError("a layer is given by both its name and its number; give it once")
    fixed = []
    for index, name in enumerate(names):
        one = own.get(index, Fixed())
        before = remaining(model.layers[index - 1]).name if index else None
        settled = Format(1, signed=False) if before in STEPS else None if index else input
        if settled and one.input not in (None, settled.bits, None if index else settled):
            why = "follows a step, so it has 1 bit" if index else f"is already fixed as {input}"
            raise MacsimError(f"the input of layer {name!r} {why}; leave that side empty")
        weights = one.weights or every.weights
        one = Fixed(weights and settled if settled else one.input or every.input, weights)
        _check(one, name, before, model.layers[index].activation)
        fixed.append(replace(one, input=1) if before in STEPS and weights else one)
    return tuple(fixed), fixed[0].input if isinstance(fixed[0].input, Format) else input


def _index(key: object, names: list[str]) -> int:
    if isinstance(key, str) and key in names:
        return names.index(key)
    if str(key) in (numbers := [str(n + 1) for n in range(len(names))]):
        return numbers.index(str(key))
    listed = ", ".join(f"{n} ({name})" for n, name in enumerate(names, start=1))
    raise MacsimError(f"there is no layer {key!r}; give all, or a number or name from: {listed}")


def _parsed(key: object, value: object) -> Fixed:
    sides = value.split(":") if isinstance(value, str) else value
    if not (isinstance(sides, tuple | list) and len(sides) == 2):
        raise MacsimError(
            f"cannot read {value!r} for layer {key!r}; write INPUT:WEIGHTS, such as 8:4, "
            "u8.4:s8.6 or :ternary"
        )
    return Fixed(*(_side(side, f"a width of layer {key!r}") for side in sides))


def _side(side: object, what: str) -> Side:
    if isinstance(side, str):
        text = side.strip()
        number = re.fullmatch(r"-?[0-9]{1,9}", text)
        side = int(text) if number else Format.parse(text) if text else None
    if isinstance(side, Format):
        checked_width(max(side.bits, LEAST_BITS), what)
        return side
    return None if side is None else checked_width(side, what)


def _check(fixed: Fixed, name: str, before: str | None, activation: str) -> None:
    """Refuses what a layer cannot have. `before` is the activation that gives its input."""
    x, w, problem = fixed.input, fixed.weights, None
    if before in SQUASHING and (isinstance(x, Format) or (x or 0) > MOST_BITS):
        problem = f"the input {x} after a {before}; give a width of at most {MOST_BITS}"
    elif before and isinstance(x, Format) and x.bipolar:
        problem = "a bipolar input unless a sign gives it; give a width or another format"
    elif isinstance(w, Format):
        if activation in STEPS:
            problem = f"{w} weights, since it is a step layer; give a width"
        elif not w.signed or w.bits < LEAST_BITS:
            problem = f"{w} weights; give a width, ternary, or a signed format of 2 bits or more"
        elif w != TERNARY and not (isinstance(x, Format) or before in SQUASHING):
            problem = (
                f"{w} weights while its input has scales, which are folded into them; give its "
                f"input a format too, such as s8.4:{w}, or give the width {w.bits}"
            )
    if problem:
        raise MacsimError(f"layer {name!r} cannot have {problem}")
