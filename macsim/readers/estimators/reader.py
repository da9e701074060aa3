"""An estimator's steps as one model, with the estimator itself as its reference."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.errors import MacsimError
from macsim.fixed.arrays import Values
from macsim.network import Model, Source
from macsim.readers.estimators.affine import check_affine, fold
from macsim.readers.estimators.calls import call, dense, feature_names
from macsim.readers.estimators.predictors import predictor_model
from macsim.readers.estimators.wrappers import flatten


def read_estimator(estimator: object) -> Model:
    """The model that a fitted estimator computes. Affine steps become part of the first layer."""
    if not (steps := flatten(estimator)):
        raise MacsimError("the estimator only passes its input on; end it with a predictor")
    *transformers, predictor = steps
    for step in transformers:
        check_affine(step)
    model = predictor_model(predictor)
    first, *rest = model.layers
    for step in reversed(transformers):
        first = fold(step, first)
    names = feature_names(estimator) or feature_names(steps[0].estimator)
    source = Source(
        type(estimator).__name__, "scikit-learn", partial(_reference, estimator, names, model)
    )
    return replace(model, layers=(first, *rest), source=source).with_features(names)


def _reference(
    estimator: Any, names: list[str] | None, model: Model, rows: Values
) -> tuple[Values, NDArray[Any] | None]:
    if model.regression and not model.head:
        method = estimator.predict
    else:
        method = estimator.predict_proba if model.head else estimator.decision_function
    # Of a binary classifier's two probabilities, the sigmoid is the second.
    outputs = dense(call(method, rows, names)).reshape(len(rows), -1)[:, -model.outputs :]
    if model.classes is None:
        return outputs, None
    return outputs, np.asarray(call(estimator.predict, rows, names))
