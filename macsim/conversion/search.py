"""Conversion from start to end: check, calibrate, and find a width that is within the budget."""

from dataclasses import dataclass, replace
from numbers import Integral, Real

from numpy.typing import ArrayLike

from macsim.conversion.assembly import assemble
from macsim.conversion.calibration import from_format, from_rows
from macsim.conversion.comparison import Comparison, Task, checked_rows, judged, measure, wanted
from macsim.conversion.inputs import check_range
from macsim.conversion.source import check_source
from macsim.conversion.weights import Scales, TooWide
from macsim.errors import MacsimError
from macsim.fixed import Format
from macsim.fixed.mac import MAX_OPERAND_BITS
from macsim.kernels import CompiledNetwork
from macsim.network import IntegerNetwork, Model

WIDTHS = (8, 9, 10, 11, 12, 14, 16, 20, 24)


@dataclass(frozen=True)
class Conversion:
    """With no data, and too many inputs to try, `comparison` is None and `within_budget` True."""

    network: IntegerNetwork
    bits: int
    comparison: Comparison | None
    within_budget: bool
    source_check: str


def convert(
    model: Model,
    x: ArrayLike | None = None,
    *,
    bits: int | None = None,
    labels: ArrayLike | None = None,
    input: Format | str | None = None,
    max_drop: float = 1.0,
) -> Conversion:
    """The integer network for `model`, calibrated on the rows `x`.

    `bits` is the width of weights and activations. Left out, it is the first of `WIDTHS` that
    loses at most `max_drop` points, or else the one that loses least. `input` fixes the input's
    format, with no scale or zero point, and makes `x` optional.
    """
    format = model.input if input is None else Format.parse(input)
    _check_settings(bits, format, max_drop)
    if x is not None:
        calibration = from_rows(model, checked_rows(x, model.inputs))
        if format is not None:
            check_range(calibration.rows, format)
            calibration = replace(calibration, fixed=True)
    elif format is None or labels is not None:
        raise MacsimError(
            "conversion needs data to calibrate on; give rows of data, "
            "or else the input's format, such as u8.0, and no labels"
        )
    else:
        calibration = from_format(model, format)
    rows = calibration.rows
    task = Task.of(model, len(rows), labels)
    if task.known and labels is not None and not model.regression:  # The network remembers it.
        model = model.for_task("classification" if task.classifier else "regression")
    source_check, scores = check_source(model, rows), wanted(model, rows, model.regression)
    scales: Scales = "alike" if not task.known else "shared" if task.classifier else "own"
    scales = "shared" if model.head == "softmax" else scales

    tried: list[tuple[float, Conversion]] = []
    for width in WIDTHS if bits is None else (int(bits),):
        try:
            network = assemble(model, calibration, width, format, scales)
        except TooWide:
            if not tried:
                raise
            break
        comparison = measure(
            judged(network), task, CompiledNetwork(judged(network)).run(rows), scores
        )
        drop, within = comparison.drop or 0.0, comparison.within(max_drop)
        # Random rows from the format guide the width, but they say too little to be reported.
        shown = comparison if x is not None or calibration.complete else None
        tried.append((drop, Conversion(network, width, shown, within or not shown, source_check)))
        if within:
            break
    return min(tried, key=lambda attempt: attempt[0])[1]


def _check_settings(bits: object, input: Format | None, max_drop: object) -> None:
    if bits is not None and not (isinstance(bits, Integral) and 2 <= int(bits) <= MAX_OPERAND_BITS):
        raise MacsimError(f"bits must be a whole number from 2 to {MAX_OPERAND_BITS}, not {bits!r}")
    if input is not None and input.bits > MAX_OPERAND_BITS:
        raise MacsimError(
            f"the input has at most {MAX_OPERAND_BITS} bits, not {input}; use a narrower format"
        )
    if not (isinstance(max_drop, Real) and float(max_drop) >= 0):
        raise MacsimError(f"max_drop must be a number of points, 0 or more, not {max_drop!r}")
