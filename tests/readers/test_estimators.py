import numpy as np
import pytest
from sklearn import datasets, decomposition, linear_model, preprocessing, svm
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier

from macsim.conversion.source import check_source
from macsim.errors import CheckFailed, MacsimError
from macsim.readers.estimators import read_estimator

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = datasets.load_wine(return_X_y=True)
NAMES = np.array(["red", "white", "rosé"])
SCALER, LOGISTIC = preprocessing.StandardScaler(), linear_model.LogisticRegression()
SMALL = {"hidden_layer_sizes": (6, 5), "max_iter": 20, "random_state": 0}


def fitted(*steps, x=X, y=Y):
    return clone(make_pipeline(*steps)).fit(x, y)


def checked(estimator):
    model = read_estimator(estimator)
    assert "matches" in check_source(model, X)
    assert np.allclose(model.run(X), model.source.run(X)[0], rtol=1e-9, atol=1e-9)
    return model


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "classifier",
    [
        LOGISTIC,
        linear_model.Perceptron(),
        linear_model.RidgeClassifier(),
        linear_model.SGDClassifier(loss="log_loss", random_state=0),
        svm.LinearSVC(fit_intercept=False),
        LinearDiscriminantAnalysis(),
        *(
            MLPClassifier(activation=one, **SMALL)
            for one in ("relu", "tanh", "logistic", "identity")
        ),
    ],
    ids=str,
)
def test_classifiers_keep_their_labels(classifier, count):
    estimator = fitted(SCALER, classifier, y=NAMES[Y % count])
    model = checked(estimator)
    assert model.classes == tuple(estimator.classes_)
    assert np.array_equal(model.predict(X), estimator.predict(X))


@pytest.mark.parametrize(
    ("regressor", "y"),
    [
        (linear_model.LinearRegression(), X[:, :2]),
        (linear_model.Lasso(), X[:, 0]),
        (linear_model.SGDRegressor(random_state=0), X[:, 0]),
        (linear_model.TweedieRegressor(), X[:, 0]),
        (svm.SVR(kernel="linear"), X[:, 0]),
        (MLPRegressor(**SMALL), X[:, 0]),
        (MLPRegressor(**SMALL), X[:, :2]),
    ],
)
def test_regressors(regressor, y):
    assert checked(fitted(SCALER, regressor, y=y)).regression


def test_a_multilabel_perceptron_keeps_its_sigmoids():
    model = checked(fitted(SCALER, MLPClassifier(**SMALL), y=np.median(X[:, :3], 0) < X[:, :3]))
    assert (model.head, model.keep_head, model.classes) == ("sigmoid", True, None)


@pytest.mark.parametrize(
    "step",
    [
        preprocessing.StandardScaler(with_mean=False),
        preprocessing.MinMaxScaler((-1, 1)),
        preprocessing.MaxAbsScaler(),
        preprocessing.RobustScaler(),
        decomposition.PCA(5, whiten=True),
        decomposition.TruncatedSVD(4),
        decomposition.FactorAnalysis(3),
        LinearDiscriminantAnalysis(),
        SelectKBest(k=4),
        SimpleImputer(),
        "passthrough",
        make_pipeline(SCALER, make_pipeline(decomposition.PCA(3))),
        make_union(SCALER, decomposition.PCA(2)),
        ColumnTransformer([("a", SCALER, [3, 1]), ("b", "drop", [0])], remainder="passthrough"),
    ],
    ids=lambda step: type(step).__name__,
)
def test_affine_steps_fold_into_the_first_layer(step):
    assert len(checked(fitted(step, SCALER, svm.SVC(kernel="linear"), y=Y == 1)).layers) == 1


def test_wrappers_give_the_estimator_inside():
    search = GridSearchCV(make_pipeline(SCALER, LOGISTIC), {"logisticregression__C": [1, 9]}, cv=2)
    assert checked(search.fit(X, Y)).head == "softmax"
    checked(FrozenEstimator(search))
    checked(fitted(SCALER, GridSearchCV(LOGISTIC, {"C": [1, 9]}, cv=2)))
    with pytest.raises(MacsimError, match="refit=True"):
        read_estimator(clone(search).set_params(refit=False).fit(X, Y))


@pytest.mark.filterwarnings("error")
def test_feature_names_are_kept():
    pytest.importorskip("pandas")
    table = datasets.load_wine(as_frame=True).data
    columns = ColumnTransformer([("some", SCALER, ["proline", "ash"])])
    assert checked(fitted(columns, LOGISTIC, x=table)).features == tuple(table.columns)


def test_the_reference_leaves_the_rows_alone():
    rows = X.copy()
    estimator = fitted(preprocessing.StandardScaler(copy=False), LOGISTIC, x=X.copy())
    read_estimator(estimator).source.run(rows)
    assert np.array_equal(rows, X)


def test_a_subclass_that_predicts_otherwise_fails_the_check():
    class Shifted(linear_model.Ridge):
        def predict(self, x):
            return super().predict(x) + 1

    with pytest.raises(CheckFailed, match=r"Shifted.*differs from scikit-learn"):
        check_source(read_estimator(Shifted().fit(X, Y)), X)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([preprocessing.Normalizer(), LOGISTIC], r"'normalizer' \(Normalizer\) is not an affine"),
        ([make_union(preprocessing.Binarizer()), LOGISTIC], "'featureunion__binarizer'"),
        ([preprocessing.MinMaxScaler(clip=True), LOGISTIC], "clip=False"),
        ([SimpleImputer(missing_values=0), LOGISTIC], "not an affine"),
        ([DecisionTreeClassifier()], "DecisionTreeClassifier.*MLPClassifier"),
        ([svm.SVC()], "not a network of dense layers"),
        ([SCALER], "not a network of dense layers"),
        ([SCALER, svm.SVC(kernel="linear")], "use LinearSVC"),
        ([SCALER, linear_model.PoissonRegressor()], "ends in exp"),
    ],
)
def test_refusals_name_the_step(steps, message):
    with pytest.raises(MacsimError, match=message):
        read_estimator(fitted(*steps))


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        (LOGISTIC, "LogisticRegression is not fitted"),
        (make_pipeline(SCALER, LOGISTIC), "'standardscaler'.*not fitted"),
        (GridSearchCV(LOGISTIC, {}), "GridSearchCV is not fitted"),
        ([1, 2], "list is not a scikit-learn estimator"),
    ],
)
def test_only_fitted_estimators_are_read(thing, message):
    with pytest.raises(MacsimError, match=message):
        read_estimator(thing)
