"""The plain estimators inside pipelines and search wrappers, in the order that they run."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from macsim.errors import MacsimError


@dataclass(frozen=True)
class Step:
    """An estimator, and the names that lead to it through nested pipelines."""

    estimator: Any
    path: tuple[str, ...]

    def __str__(self) -> str:
        kind = type(self.estimator).__name__
        return f"step {'__'.join(self.path)!r} ({kind})" if self.path else kind


def flatten(estimator: Any, path: tuple[str, ...] = ()) -> list[Step]:
    """Every step is fitted. Those that pass their input on are left out."""
    step = Step(estimator, path)
    if path and (estimator is None or isinstance(estimator, str)):
        return []
    if not isinstance(estimator, BaseEstimator):
        raise MacsimError(f"{step} is not a scikit-learn estimator; give a fitted one")
    if isinstance(estimator, Pipeline):
        return [one for name, part in estimator.steps for one in flatten(part, (*path, name))]
    if isinstance(estimator, FrozenEstimator):
        return flatten(estimator.estimator, path)
    if isinstance(estimator, FunctionTransformer) and estimator.func is None:
        return []
    if hasattr(estimator, "best_estimator_"):
        return flatten(estimator.best_estimator_, path)
    if hasattr(estimator, "cv_results_") and not getattr(estimator, "refit", True):
        raise MacsimError(f"{step} kept no best estimator; search with refit=True")
    try:
        check_is_fitted(estimator)
    except (NotFittedError, TypeError):
        raise MacsimError(f"{step} is not fitted; call its fit first") from None
    return [step]
