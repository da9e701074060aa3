"""The estimators that end a pipeline: linear models and multi-layer perceptrons."""

from typing import Any

import numpy as np
from sklearn import linear_model, svm
from sklearn.base import is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neural_network import MLPClassifier, MLPRegressor

from macsim.errors import MacsimError
from macsim.network import Dense, Model
from macsim.network.activations import Activation, Head
from macsim.readers.estimators.calls import call, dense, feature_names
from macsim.readers.estimators.wrappers import Step

_ACTIVATIONS: dict[str, Activation] = {
    "identity": "none",
    "logistic": "sigmoid",
    "tanh": "tanh",
    "relu": "relu",
    "softmax": "softmax",
}
_SUPPORT_VECTORS = (svm.SVC, svm.NuSVC, svm.SVR, svm.NuSVR)
_OTHER_LINEAR = (svm.LinearSVC, svm.LinearSVR, LinearDiscriminantAnalysis, *_SUPPORT_VECTORS)


def predictor_model(step: Step) -> Model:
    """The model of the last step alone."""
    estimator = step.estimator
    family = any(
        kind.__module__.startswith(linear_model.__name__) for kind in type(estimator).__mro__
    )
    try:
        if isinstance(estimator, MLPClassifier | MLPRegressor):
            return _perceptron(estimator)
        if (family or isinstance(estimator, _OTHER_LINEAR)) and hasattr(estimator, "coef_"):
            return _linear(estimator)
        raise MacsimError(
            "it is not a network of dense layers; "
            "end with a linear classifier or regressor, MLPClassifier or MLPRegressor"
        )
    except MacsimError as error:
        raise MacsimError(f"{step}: {error}") from None


def _perceptron(estimator: Any) -> Model:
    if estimator.out_activation_ not in _ACTIVATIONS:
        raise MacsimError(f"it ends in {estimator.out_activation_}; fit with loss='squared_error'")
    hidden, final = _ACTIVATIONS[estimator.activation], _ACTIVATIONS[estimator.out_activation_]
    count = len(estimator.coefs_)
    layers = [
        Dense(weights, bias, hidden if number < count else "none", f"dense{number}")
        for number, (weights, bias) in enumerate(
            zip(estimator.coefs_, estimator.intercepts_, strict=True), start=1
        )
    ]
    if final == "none":
        return Model(layers, regression=True)
    if final == "sigmoid" and layers[-1].neurons > 1:  # Each output is a label of its own.
        return Model(layers, head="sigmoid", keep_head=True, regression=True)
    head: Head = "softmax" if final == "softmax" else "sigmoid"
    return Model(layers, head=head, classes=estimator.classes_)


def _linear(estimator: Any) -> Model:
    if isinstance(estimator, linear_model.PoissonRegressor | linear_model.GammaRegressor) or (
        isinstance(estimator, linear_model.TweedieRegressor)
        and (estimator.link == "log" or (estimator.link == "auto" and estimator.power > 0))
    ):
        raise MacsimError("it ends in exp; fit a linear regressor to the target's logarithm")
    layer = Dense(dense(estimator.coef_).T, np.ravel(estimator.intercept_), name="dense1")
    if not is_classifier(estimator):
        return Model([layer], regression=True)
    if isinstance(estimator, _SUPPORT_VECTORS) and len(estimator.classes_) > 2:
        raise MacsimError("it takes a vote between pairs of classes; use LinearSVC")
    if np.ndim(call(estimator.predict, np.zeros((1, layer.inputs)), feature_names(estimator))) > 1:
        raise MacsimError("it gives a row several labels; use MLPClassifier, or one label a row")
    return Model([layer], head=_head(estimator, layer), classes=estimator.classes_)


def _head(estimator: Any, layer: Dense) -> Head | None:
    """What turns the scores into `predict_proba`, if a plain softmax or sigmoid does."""
    binary = layer.neurons == 1
    if isinstance(estimator, linear_model.LogisticRegression):
        # Before scikit-learn 1.8, these settings gave other probabilities.
        scheme = getattr(estimator, "multi_class", "auto")
        separate = scheme == "ovr" or estimator.solver == "liblinear"
        plain = scheme != "multinomial" if binary else not separate
    elif isinstance(estimator, linear_model.SGDClassifier):
        plain = binary and estimator.loss == "log_loss"
    else:
        plain = isinstance(estimator, LinearDiscriminantAnalysis)
    if not plain:
        return None
    return "sigmoid" if binary else "softmax"
