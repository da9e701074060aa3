"""The output stage's parameters: a table for each unit, with a row for each of its neurons."""

from collections.abc import Callable, Sequence
from typing import Any

from macsim.arch.contents import Columns, Span
from macsim.arch.output import Unit
from macsim.fixed import Format
from macsim.network import Reduction, Requantize, Softmax, Thresholds
from macsim.network.stages import MAX_SHIFT

#: Neither has a format, so loadable hardware has this many bits beyond those of the built ones,
#: or for a zero point beyond those of the output.
_SPARE_SLOPE_BITS, _SPARE_ZERO_BITS = 2, 6


def _signed(bits: int) -> Span:
    return Span(-(1 << bits - 1), (1 << bits - 1) - 1)


def _requantizing(stages: Sequence[Requantize]) -> dict[str, list[int]]:
    def column(of: Callable[[Requantize], Any]) -> list[int]:
        return [entry for stage in stages for entry in of(stage).tolist()]

    return {
        "slope": column(lambda stage: stage.multiplier),
        "negative_slope": column(lambda stage: stage.negative_multiplier),
        "shift": column(lambda stage: stage.shift),
        "zero_point": column(lambda stage: stage.output.zero_point),
        "low": column(lambda stage: stage.low),
        "high": column(lambda stage: stage.high),
    }


def _requantizing_room(built: Columns, unit: Unit) -> dict[str, Span]:
    spans = built.spans
    slopes = Span.covering([Span(-1, 0), *(spans[key] for key in spans if key.endswith("slope"))])
    slope = _signed(min(-(-(slopes.bits + _SPARE_SLOPE_BITS) // 8) * 8, 34))
    output = Span.covering(Span.of(stage.output.format) for stage in unit.used)
    zero_bits = max(output.bits + _SPARE_ZERO_BITS, spans["zero_point"].bits + 3)
    room = {
        "shift": Span(0, min(unit.format.bits + slope.bits, MAX_SHIFT)),
        "zero_point": _signed(zero_bits),
        "low": output,
        "high": output,
    }
    return {key: room.get(key, slope) for key in spans}


def _levels(stages: Sequence[Thresholds], format: Format, count: int) -> dict[str, list[int]]:
    never = format.max + 1
    rows = [
        [min(max(level, format.min), never) for level in row] + [never] * (count - len(row))
        for stage in stages
        for row in stage.thresholds.tolist()
    ]
    return {f"level{k}": [row[k] for row in rows] for k in range(count)}


def parameters(name: str, unit: Unit, loadable: bool = False) -> Columns:
    """The table of `unit`. If `loadable`, its columns have room for a retrained network's."""
    stages: Any = unit.used
    if unit.kind is Thresholds:
        count = max(stage.thresholds.shape[1] for stage in stages)
        table = Columns.exact(name, _levels(stages, unit.format, count))
        room = dict.fromkeys(table.spans, Span(unit.format.min, unit.format.max + 1))
    elif unit.kind is Requantize:
        entries = _requantizing(stages)
        if entries["negative_slope"] == entries["slope"]:
            del entries["negative_slope"]
        table = Columns.exact(name, entries)
        room = _requantizing_room(table, unit)
    else:
        return Columns(name, {}, {})
    return Columns(name, room, table.entries) if loadable else table


def head_parameters(stage: Reduction | None, scores: Format, loadable: bool = False) -> Columns:
    """One row, with what a softmax knows of its scores' scale."""
    if not isinstance(stage, Softmax):
        return Columns("softmax", {}, {})
    # No score lies further below another than this.
    apart = scores.max - scores.min
    entries = {
        "multiplier": [stage.multiplier],
        "shift": [stage.shift],
        "furthest": [min(stage.furthest, apart)],
    }
    if not loadable:
        return Columns.exact("softmax", entries)
    room = {
        "multiplier": Span(0, (1 << stage.multiplier.bit_length() + _SPARE_SLOPE_BITS) - 1),
        "shift": Span(0, MAX_SHIFT),
        "furthest": Span(0, apart),
    }
    return Columns("softmax", room, entries)


def refilled(table: Columns, unit: Unit) -> Columns:
    """The loadable `table`, with the entries of another network's `unit`. They may not fit."""
    stages: Any = unit.used
    if unit.kind is Thresholds:
        return Columns(table.name, table.spans, _levels(stages, unit.format, len(table.spans)))
    if unit.kind is not Requantize:
        return table
    entries = _requantizing(stages)
    # Once a shift has dropped the whole product, a longer one rounds it the same way.
    entries["shift"] = [min(shift, table.spans["shift"].high) for shift in entries["shift"]]
    return Columns(table.name, table.spans, entries)
