"""What a user's labels say: a class for each row, a yes or no for each output, or real targets."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from macsim.errors import MacsimError
from macsim.network.interface import Label


def _key(label: object) -> float | str:
    """The same for 1, 1.0, "1" and True."""
    text = (label.decode(errors="replace") if isinstance(label, bytes) else str(label)).strip()
    text = unicodedata.normalize("NFC", text)
    try:
        # Large whole numbers stay integers, which floats would merge.
        return int(text) if text.lstrip("-").isdigit() else float(text)
    except ValueError:
        return {"true": 1, "false": 0}.get(text.lower(), text)


def indices_of(labels: NDArray[Any], classes: Sequence[Label]) -> NDArray[np.intp]:
    """Each label's place among `classes`, or -1."""
    places = {_key(label): index for index, label in enumerate(classes)}
    labels = labels.astype(str) if labels.dtype.hasobject else labels
    distinct = np.unique(labels)
    found = np.array([places.get(_key(label), -1) for label in distinct], dtype=np.intp)
    return found[np.searchsorted(distinct, labels)]


def _numbers(labels: NDArray[Any]) -> NDArray[np.float64] | None:
    try:
        return labels.astype(np.float64)
    except (TypeError, ValueError):
        return None


def read_truth(
    labels: ArrayLike, rows: int, outputs: int, classes: Sequence[Label] | None
) -> NDArray[Any] | None:
    """Each row's class index, or `[rows][outputs]` of which outputs fire, or None for targets."""
    try:
        table = np.atleast_1d(labels)
    except ValueError:
        raise MacsimError("the labels are not an array; give one label for each row") from None
    if len(table) != rows or table.size not in (rows, rows * outputs):
        raise MacsimError(
            f"the labels have shape {table.shape}, for {rows} rows of {outputs} output(s); "
            "give one label for each row"
        )
    table = table.reshape(rows, -1)
    numbers = _numbers(table)
    if numbers is not None and not np.isfinite(numbers).all():
        row = int(np.isfinite(numbers).all(axis=1).argmin())
        raise MacsimError(f"labels[{row}] is missing or not finite; label the row, or remove it")

    if table.shape[1] > 1:
        if numbers is not None and any(np.isin(numbers, (off, 1)).all() for off in (0, -1)):
            return numbers > 0
        if numbers is None or classes is not None:
            raise MacsimError("the labels have a column for each output; give one label a row")
        return None
    known = range(max(outputs, 2)) if classes is None else classes
    if classes is None and numbers is not None:
        # One whole number a row cannot be the targets of several outputs.
        indexed = np.isin(numbers, known).all() if outputs == 1 else not (numbers % 1).any()
        if not indexed:
            return None
    indices = indices_of(table[:, 0], known)
    if (indices < 0).any():
        row = int(indices.argmin())
        shown = ", ".join(map(str, known[:12])) + ", ..." * (len(known) > 12)
        raise MacsimError(
            f"labels[{row}] is {table[row].tolist()[0]!r}, which matches none of the model's "
            f"classes ({shown}); use the labels that the model was trained on, or give none"
        )
    return indices
