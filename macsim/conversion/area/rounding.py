"""Weights rounded to whole numbers with few signed digits, at a price for each digit.

As in `compensation`, the weights still to come make up for each error. But each weight takes the
value with the least error and cost together, and each neuron has a Hessian of its own.
"""

import numpy as np

from macsim.conversion.area.costs import DOUBLING, GROWTH, signed_digits
from macsim.conversion.area.curvature import Curvature
from macsim.conversion.area.student import Trainee
from macsim.fixed.arrays import Values


def rounded(
    layer: Trainee,
    curvature: Curvature,
    steps: Values,
    widths: Values,
    units: Values,
    limit: int,
    price: float,
    shared: bool,
) -> tuple[Values, Values]:
    """Whole numbers up to `limit`, and each neuron's unit: its best row of `units`.

    The inputs' codes are `steps` apart and have `widths`. If `shared`, all take the same row.
    """
    neurons = np.arange(units.shape[1])
    codes, totals = np.zeros((len(units), *layer.weights.shape), np.int32), np.zeros(units.shape)
    for inputs, hessians in curvature.blocks(layer.kept):
        # The weights that matter most go first, while many others can make up for them.
        size = np.einsum("nii->ni", hessians) / steps[inputs] ** 2
        size *= np.abs(layer.weights[inputs, neurons[:, None]] * steps[inputs])
        order = np.argsort(-size, axis=1, kind="stable")
        inputs = np.take_along_axis(inputs, order, axis=1)
        hessians = hessians[neurons[:, None, None], order[:, :, None], order[:, None, :]]
        hessians /= steps[inputs][:, :, None] * steps[inputs][:, None, :]
        # With H = U U', the error is a sum of squares, each of which involves only earlier weights.
        upper = np.linalg.cholesky(hessians[:, ::-1, ::-1])[:, ::-1, ::-1]
        errors = np.zeros((len(units), *inputs.shape))
        for k, i in enumerate(inputs.T):
            own, pivot = layer.weights[i, neurons] * steps[i], upper[:, k, k]
            wanted = own + np.einsum("unk,nk->un", errors[..., :k], upper[:, :k, k]) / pivot
            kept = layer.kept[i, neurons]
            stiffness = (pivot * units) ** 2 / 2 / price
            code, total = _cheapest(kept * wanted / units, stiffness, widths[i] + GROWTH, limit)
            codes[:, i, neurons], errors[..., k] = code, own - code * units
            totals += total
    best = totals.sum(axis=1).argmin() if shared else totals.argmin(axis=0)
    return codes[best, :, neurons].T.astype(np.float64), units[best, neurons]


def _cheapest(
    wanted: Values, stiffness: Values, digit: Values, limit: int
) -> tuple[Values, Values]:
    """The whole numbers with the least cost plus `stiffness` times the squared error; that sum."""
    best, least = np.zeros_like(wanted), stiffness * wanted**2
    code, target = best, np.clip(wanted, -limit, limit)
    # Adding the nearest power of two to what is left gives the nearest with one more digit.
    while (np.abs(left := target - code) > 0.5).any():
        power = np.ldexp(1.0, np.maximum(np.frexp(left / 0.75)[1] - 1, 0))
        code = code + np.sign(left) * power * (np.abs(left) > 0.5)
        cost = digit * signed_digits(code) + DOUBLING * np.log2(np.maximum(np.abs(code), 1))
        total = stiffness * (wanted - code) ** 2 + cost
        better = (total < least) & (np.abs(code) <= limit)
        best, least = np.where(better, code, best), np.where(better, total, least)
    return best, least
