"""The textbook's ready models: logic gates, and McCulloch-Pitts units. Inputs are 0 or 1."""

import itertools
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.fixed import Format
from macsim.network.layers import Dense
from macsim.network.model import Model

GATES = ("and", "or", "nand", "nor", "not", "xor")

_BIT = Format(1, signed=False)
_ONLY_INPUTS = {"not": 1, "xor": 2}
_MOST_INPUTS = 2**20
_MOST_TABLE_INPUTS = 20


def gate(name: str, inputs: int | None = None) -> Model:
    """One of `GATES`, in any letter case. `and`, `or`, `nand` and `nor` take 2 or more inputs.

    >>> gate("XOR").predict([[0, 0], [0, 1], [1, 0], [1, 1]])
    array([0, 1, 1, 0])
    """
    kind = name.strip().lower() if isinstance(name, str) else None
    if kind not in GATES:
        raise MacsimError(f"unknown gate {name!r}; use one of {', '.join(GATES)}")
    only = _ONLY_INPUTS.get(kind)
    count = (only or 2) if inputs is None else _count(inputs, "inputs", 1 if only else 2)
    if only and count != only:
        raise MacsimError(f"the {kind} gate has inputs={only}, not {count}; leave inputs out")
    if kind == "xor":
        hidden = Dense(np.ones((2, 2)), [-0.5, -1.5], "step", "or_and")
        return Model([hidden, Dense([1, -1], -0.5, "step", kind)], input=_BIT)
    needed = count if kind in ("and", "nand") else 1
    sign = 1 if kind in ("and", "or") else -1
    return Model([Dense([sign] * count, sign * (0.5 - needed), "step", kind)], input=_BIT)


def truth_table(
    name: str, inputs: int | None = None
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A gate's rows, in counting order, and its output for each.

    >>> x, y = truth_table("nand")
    >>> x.tolist(), y.tolist()
    ([[0, 0], [0, 1], [1, 0], [1, 1]], [1, 1, 1, 0])
    """
    model = gate(name, inputs)
    if model.inputs > _MOST_TABLE_INPUTS:
        raise MacsimError(
            f"a truth table of {inputs} inputs is too long; use {_MOST_TABLE_INPUTS} at most"
        )
    rows = np.array(list(itertools.product((0, 1), repeat=model.inputs)), np.int64)
    return rows, model.scores(rows)[:, 0].astype(np.int64)


def mcculloch_pitts(excitatory: int, inhibitory: int, threshold: int) -> Model:
    """A unit that fires when no inhibitory input is on and `threshold` excitatory ones are.

    `excitatory` and `inhibitory` count the inputs. The excitatory ones come first in a row.

    >>> mcculloch_pitts(2, 1, threshold=1).predict([[0, 1, 0], [1, 1, 1]])
    array([1, 0])
    """
    exciting, inhibiting = _count(excitatory, "excitatory"), _count(inhibitory, "inhibitory")
    needed = _count(threshold, "threshold")
    if exciting + inhibiting == 0:
        raise MacsimError("a McCulloch-Pitts unit has no inputs; give it at least one")
    # One inhibitory input outweighs all that the excitatory ones can have to spare.
    veto = max(exciting - needed, 0) + 1
    weights = [1] * exciting + [-veto] * inhibiting
    return Model([Dense(weights, -needed, "step", "unit")], input=_BIT)


def _count(number: object, name: str, least: int = 0) -> int:
    if not (isinstance(number, Integral) and least <= int(number) <= _MOST_INPUTS):
        raise MacsimError(
            f"{name} is a count of inputs, so it must be a whole number from {least} to "
            f"{_MOST_INPUTS:,}, not {number!r}"
        )
    return int(number)
