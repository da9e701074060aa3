"""The steps of a pipeline that are affine maps, and their folding into the layer after them."""

import numpy as np
from sklearn import decomposition, preprocessing, random_projection
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion

from macsim.errors import MacsimError
from macsim.network import Dense
from macsim.readers.estimators.calls import call, dense, feature_names
from macsim.readers.estimators.wrappers import Step, flatten

_AFFINE = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
    decomposition.PCA,
    decomposition.IncrementalPCA,
    decomposition.TruncatedSVD,
    decomposition.FactorAnalysis,
    decomposition.FastICA,
    random_projection.GaussianRandomProjection,
    random_projection.SparseRandomProjection,
    LinearDiscriminantAnalysis,
    SelectorMixin,
)
#: So large that an offset costs the slope no precision, and a power of two, to divide exactly.
_PROBE = 2.0**64
_BLOCK_VALUES = 2**21


def check_affine(step: Step) -> None:
    """Refuse a transformer unless its kind makes it affine on all finite rows."""
    transformer = step.estimator
    if isinstance(transformer, ColumnTransformer | FeatureUnion):
        united = isinstance(transformer, FeatureUnion)
        parts = transformer.transformer_list if united else transformer.transformers_
        for name, part, *columns in parts:
            # A part that was given no columns is never fitted or run.
            if not columns or np.size(columns[0]):
                for inner in flatten(part, (*step.path, name)):
                    check_affine(inner)
        return
    if getattr(transformer, "clip", False):
        raise MacsimError(f"{step} clips its outputs, which no layer can take over; set clip=False")
    # Rows have no missing values here, so an imputer of NaN changes nothing.
    imputes = isinstance(transformer, SimpleImputer) and str(transformer.missing_values) == "nan"
    if not imputes and not isinstance(transformer, _AFFINE):
        raise MacsimError(
            f"{step} is not an affine step such as a scaler, PCA or a feature selector; "
            "apply it to the data yourself, and give the steps after it"
        )


def fold(step: Step, layer: Dense) -> Dense:
    """One layer that computes the affine `step` and then `layer`.

    The map is measured with the step's own `transform`, at the origin and along each axis.
    """
    transformer = step.estimator
    inputs, names = transformer.n_features_in_, feature_names(transformer)
    [offset] = dense(call(transformer.transform, np.zeros((1, inputs)), names))
    if len(offset) != layer.inputs:
        raise MacsimError(
            f"{step} gives {len(offset)} values, but the next step takes {layer.inputs}; "
            "fit the pipeline again as a whole"
        )
    block, weights = max(1, _BLOCK_VALUES // max(inputs, layer.inputs)), []
    for start in range(0, inputs, block):
        axes = np.eye(min(block, inputs - start), inputs, start) * _PROBE
        slopes = (dense(call(transformer.transform, axes, names)) - offset) / _PROBE
        weights.append(slopes @ layer.weights)
    bias = offset @ layer.weights + layer.bias
    return Dense(np.concatenate(weights), bias, layer.function, layer.name)
