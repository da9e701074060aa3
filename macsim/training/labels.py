"""The classes that a set of labels holds, and each row's place among them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.errors import MacsimError


def find_classes(labels: NDArray[Any]) -> NDArray[Any]:
    """The distinct labels, in order. There must be at least two, and none may be missing."""
    if labels.dtype.kind in "fO":
        missing = [label is None or label != label for label in labels.tolist()]
        if any(missing):
            raise MacsimError(f"y[{missing.index(True)}] is missing; label the row, or remove it")
    try:
        # Sorting is several times faster than the hashing in `np.unique`.
        ranked = np.sort(labels)
    except TypeError:
        raise MacsimError("the labels mix text and numbers; use one or the other") from None
    classes: NDArray[Any] = np.concatenate([ranked[:1], ranked[1:][ranked[1:] != ranked[:-1]]])
    values = classes.tolist()
    for label in values:
        if isinstance(label, str) and not label.strip():
            row = labels.tolist().index(label)
            raise MacsimError(f"y[{row}] is empty; label the row, or remove it")
        if isinstance(label, float) and not label.is_integer():
            raise MacsimError(
                f"Unknown label type: {label} is a continuous value, and a perceptron learns "
                "classes; label the rows with whole numbers or names"
            )
    if len(classes) < 2:
        raise MacsimError(
            f"the labels hold only one class, {values[0]!r}; add rows of a second class"
            if values
            else "there are no labels; give one for each row"
        )
    return classes


def class_places(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.int32]:
    """Each label's index in `classes`, which are in order and hold every label."""
    places = labels == classes[1] if len(classes) == 2 else np.searchsorted(classes, labels)
    return np.asarray(places, np.int32)
