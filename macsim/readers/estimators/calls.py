"""Calls to an estimator's own methods, with rows in the form that it was fitted on."""

import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from macsim.fixed.arrays import Values


def feature_names(estimator: Any) -> list[str] | None:
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else list(names)


def dense(array: Any) -> Values:
    return np.asarray(array.toarray() if issparse(array) else array, np.float64)


def call(method: Callable[[Any], Any], rows: NDArray[Any], names: list[str] | None) -> Any:
    """`method` of a copy of the rows, since a step with `copy=False` writes to its input."""
    table: Any = np.array(rows, np.float64)
    if names is not None and find_spec("pandas"):
        import pandas

        table = pandas.DataFrame(table, columns=names)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return method(table)
