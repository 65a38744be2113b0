"""What skl2onnx exports from fitted estimators gives what it gives in ONNX Runtime."""

import re
import warnings

import numpy as np
import pytest
from classical_models import strings
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone, is_classifier
from sklearn.feature_extraction import FeatureHasher, text
from sklearn.pipeline import make_pipeline, make_union
from small_models import assert_gives, by_onnxruntime, floats

X = floats(90, 5)
NEW = floats(37, 5)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2]
TWO = (SIGNAL > 0) * 3 + 2
FOUR = strings("ant", "bee", "cat", "dög")[np.digitize(SIGNAL, [-0.8, 0, 0.8])]
FEW = {"n_estimators": 6, "random_state": 0}


def with_gaps(x):
    return np.where(np.abs(x) > 1.5, np.float32("nan"), x)


def name_of(item):
    """Without addresses, since each of pytest's workers must find the same names."""
    return (
        " ".join(re.sub(" at 0x[0-9a-f]+", "", repr(item)).split())[:70]
        if hasattr(item, "fit")
        else None
    )


def assert_agrees(onnxrun, folder, estimator, x, y, new, **options):
    """On batches of two sizes. Returns the counters."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fitted = clone(estimator).fit(x, y)
        has_map = is_classifier(fitted) and not isinstance(fitted, svm.LinearSVC)
        settings = {"zipmap": False} if has_map else None
        options = {
            "X": x[:1],
            "options": settings,
            "target_opset": {"": 21, "ai.onnx.ml": 3},
        } | options
        proto = to_onnx(fitted, **options)
    feeds = [{"X": batch} for batch in (new, new[:3])]
    return assert_gives(onnxrun, folder, proto, *((x, by_onnxruntime(proto, x)) for x in feeds))


CLASSIFIERS = [
    linear_model.LogisticRegression(),
    linear_model.RidgeClassifier(),
    linear_model.SGDClassifier(loss="log_loss", random_state=0),
    discriminant_analysis.LinearDiscriminantAnalysis(),
    naive_bayes.GaussianNB(),
    neural_network.MLPClassifier((4,), max_iter=10, random_state=0),
    svm.LinearSVC(),
    svm.SVC(),
    svm.SVC(kernel="poly", coef0=1),
    svm.SVC(kernel="linear", probability=True, random_state=0),
    svm.NuSVC(nu=0.2, probability=True, random_state=0),
    tree.DecisionTreeClassifier(random_state=0),
    ensemble.RandomForestClassifier(7, min_samples_leaf=4, random_state=0),
    ensemble.ExtraTreesClassifier(7, min_samples_leaf=4, random_state=0),
    ensemble.GradientBoostingClassifier(**FEW),
    ensemble.AdaBoostClassifier(**FEW),
    ensemble.BaggingClassifier(linear_model.LogisticRegression(), **FEW),
    calibration.CalibratedClassifierCV(linear_model.LogisticRegression(), cv=2),
    multiclass.OneVsRestClassifier(linear_model.LogisticRegression()),
    make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(3), svm.SVC(kernel="sigmoid")),
]


@pytest.mark.parametrize("labels", [TWO, FOUR], ids=["two_integers", "four_strings"])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=name_of)
def test_classifiers(onnxrun, tmp_path, estimator, labels):
    assert_agrees(onnxrun, tmp_path, estimator, X, labels, NEW)


OTHERS = [
    linear_model.LinearRegression(),
    linear_model.BayesianRidge(),
    svm.LinearSVR(random_state=0),
    svm.SVR(),
    svm.NuSVR(kernel="poly"),
    svm.OneClassSVM(),
    tree.DecisionTreeRegressor(random_state=0),
    ensemble.RandomForestRegressor(**FEW),
    ensemble.GradientBoostingRegressor(**FEW),
    ensemble.AdaBoostRegressor(**FEW),
    ensemble.IsolationForest(**FEW),
    ensemble.RandomTreesEmbedding(**FEW, sparse_output=False),
    cluster.KMeans(3, random_state=0),
    feature_selection.SelectKBest(feature_selection.f_regression, k=2),
    preprocessing.Binarizer(threshold=0.3),
    preprocessing.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"),
    preprocessing.Normalizer("l1"),
    preprocessing.Normalizer("l2"),
    preprocessing.Normalizer("max"),
    preprocessing.PolynomialFeatures(),
    make_union(preprocessing.MaxAbsScaler(), preprocessing.RobustScaler()),
    compose.make_column_transformer((preprocessing.MinMaxScaler(), [3, 1]), ("passthrough", [0])),
]


@pytest.mark.parametrize("estimator", OTHERS, ids=name_of)
def test_regressors_and_transformers(onnxrun, tmp_path, estimator):
    assert_agrees(onnxrun, tmp_path, estimator, X, SIGNAL, NEW)


@pytest.mark.parametrize(
    "estimator", [linear_model.Ridge(), ensemble.ExtraTreesRegressor(**FEW)], ids=name_of
)
def test_several_targets_take_one_plan_for_any_batch(onnxrun, tmp_path, estimator):
    targets = np.stack([SIGNAL, X[:, 3]], 1)
    assert assert_agrees(onnxrun, tmp_path, estimator, X, targets, NEW)["compiles"] == 1


@pytest.mark.parametrize(
    "estimator", [impute.SimpleImputer(), ensemble.RandomForestRegressor(**FEW)], ids=name_of
)
def test_missing_values(onnxrun, tmp_path, estimator):
    assert_agrees(onnxrun, tmp_path, estimator, with_gaps(X), SIGNAL, with_gaps(NEW))


ENCODERS = [
    preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
]


@pytest.mark.parametrize("kind", [np.int64, str])
@pytest.mark.parametrize("estimator", ENCODERS, ids=name_of)
def test_categories(onnxrun, tmp_path, estimator, kind):
    x, new = (np.int64(data[:, :2]).astype(kind) for data in (X, NEW * 2))
    assert_agrees(onnxrun, tmp_path, estimator, x, None, new.astype(object) if kind is str else new)


DOCUMENTS = strings(
    "This is the first document.",
    "This document is the second document, isn't it?",
    "And THIS is the third one: a b c",
    "Is this the first?",
)
VECTORIZERS = [
    text.CountVectorizer(),
    text.TfidfVectorizer(ngram_range=(1, 3), stop_words=["the"]),
    make_pipeline(text.TfidfVectorizer(), linear_model.LogisticRegression()),
]


@pytest.mark.parametrize("estimator", VECTORIZERS, ids=name_of)
def test_text(onnxrun, tmp_path, estimator):
    first = estimator[0] if is_classifier(estimator) else estimator
    options = {type(first): {"locale": "C"}}
    options |= {type(estimator[-1]): {"zipmap": False}} if is_classifier(estimator) else {}
    new = np.append(DOCUMENTS, ["", "the first is the unknown one"])[::-1]
    types = [("X", StringTensorType([None]))]
    arguments = {"X": None, "initial_types": types, "options": options}
    assert_agrees(onnxrun, tmp_path, estimator, DOCUMENTS, [0, 1, 1, 0], new, **arguments)


def test_boosted_trees_with_no_negative_leaf_give_the_estimators_labels(onnxrun, tmp_path):
    """ONNX Runtime gives the other label to every row."""
    is_common = floats(90) > -1
    fitted = ensemble.GradientBoostingClassifier(
        n_estimators=2, max_depth=1, init="zero", min_samples_leaf=30, random_state=0
    ).fit(X, is_common * 1)
    assert all(tree.tree_.value.min() > 0 for tree in fitted.estimators_.ravel())
    proto = to_onnx(fitted, X[:1], options={"zipmap": False})
    expected = [fitted.predict(NEW), np.float32(fitted.predict_proba(NEW))]
    assert_gives(onnxrun, tmp_path, proto, ({"X": NEW}, expected))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbors_by_cdist(onnxrun, tmp_path, dtype):
    data = (x.astype(dtype) for x in (X, SIGNAL, NEW))
    estimator = neighbors.KNeighborsRegressor()
    assert_agrees(onnxrun, tmp_path, estimator, *data, options={"optim": "cdist"})


def test_hashed_features_are_those_of_the_estimator(onnxrun, tmp_path):
    words = strings("a", "dög", "four", "a longer word")[:, None]
    hasher = FeatureHasher(8, input_type="string", dtype=np.float32).fit(words.tolist())
    proto = to_onnx(hasher, initial_types=[("X", StringTensorType([None, 1]))])
    expected = hasher.transform(words.tolist()).toarray()
    assert_gives(onnxrun, tmp_path, proto, ({"X": words}, [expected]))
