"""The input's encoding: a scale and a zero point for each feature."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.conversion.arithmetic import rounded_up
from macsim.conversion.bounds import Range, with_zero
from macsim.conversion.calibration import Calibration
from macsim.conversion.clipping import AMPLE_BITS, clipped
from macsim.conversion.weights import Plan, Tensor, quantize_layer
from macsim.conversion.windows import padded
from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format
from macsim.fixed.arrays import Values, place
from macsim.network.activations import STEPS

_FEW_ROWS = 4


def check_range(rows: NDArray[Any], format: Format) -> None:
    """In an integer format the values are the codes, so one outside it is a mistake.

    In a format with a fraction, such values are measurements, and saturate.
    """
    if format.frac == 0 and (rows.min() <= format.min - 1 or rows.max() >= format.max + 1):
        where, index = place("x", (rows <= format.min - 1) | (rows >= format.max + 1))
        raise MacsimError(
            f"{where} is {rows[index]:g}, outside the input format {format} ({format.min} to "
            f"{format.max}); give a wider one, or leave it out to have it chosen"
        )


def choose_input(first: Plan, calibration: Calibration, wanted: Range) -> Encoding:
    """Unsigned codes that cover each feature's range, and hold its grid exactly if that fits."""
    format, seen = Format(first.input_bits, signed=False), calibration.inputs
    low, high = seen
    fitting = [np.where(high - low < g * (format.max + 0.5), g, np.nan) for g in calibration.grids]
    grid = fitting[0] if np.isfinite(fitting[0]).all() else fitting[-1]
    if first.arithmetic.power_of_two:
        grid = np.where(grid == rounded_up(grid), grid, np.nan)
    sample, steps = calibration.features, first.layer.activation in STEPS
    if sample is not None and first.input_bits < AMPLE_BITS and not steps:
        cut = np.where(np.isnan(grid), clipped(wanted, sample, first.input_bits), wanted)
        held = np.where(np.isnan(grid), np.clip(seen, cut[0], cut[1]), seen)
        wanted, seen = (cut[0], cut[1]), (held[0], held[1])
        if padded(first.layer):
            wanted, seen = with_zero(wanted), with_zero(seen)
    # The last term keeps the zero point within what a float64 holds exactly.
    step = np.maximum((wanted[1] - wanted[0]) / format.max, np.maximum(-low, high) * 2.0**-50)
    if first.arithmetic.power_of_two:
        step = rounded_up(step)
    if len(calibration.rows) < _FEW_ROWS:
        # These rows may lie on a grid by chance, so keep the whole range and points in between.
        grid = np.where(grid >= step, grid, np.nan)
        grid /= 2 ** np.floor(np.log2(np.min(grid / step, initial=format.levels, where=grid > 0)))

    # One code for each point of the grid keeps exact weights exact. Other weights are better off
    # when every feature fills its codes, since the features' steps are folded into them.
    if np.isfinite(grid).all():
        plain = _placed(format, grid, seen, wanted)
        if quantize_layer(first, Tensor.of(plain, calibration.centres[0]))[1]:
            return plain
    divided = grid / np.maximum(np.floor(grid / step), 1)
    return _placed(format, np.where(np.isnan(grid), step, divided), seen, wanted)


def _placed(format: Format, step: Values, seen: Range, wanted: Range) -> Encoding:
    """Codes `step` apart that hold `seen`, lie evenly about `wanted`, and start at 0 if it does."""
    lowest = np.rint((wanted[0] + wanted[1]) / step / 2 - format.max / 2)
    lowest = np.where(wanted[0] >= 0, np.maximum(lowest, 0), lowest)
    lowest = np.clip(lowest, np.rint(seen[1] / step) - format.max, np.rint(seen[0] / step))
    return Encoding(format, step, -lowest.astype(np.int64))
