"""ai.onnx.ml: the conventions, types and faults that neither real exports nor the suite show."""

import numpy as np
import pytest
from classical_models import (
    CLASSIFICATION_TREES,
    NUMBERED_TREES,
    REGRESSION_TREES,
    lone,
    strings,
    tensor,
    without,
)
from onnx.reference import ReferenceEvaluator
from small_models import (
    assert_gives,
    assert_refused,
    by_onnxruntime,
    floats,
    integers,
    outputs_of,
    save,
)

X = floats(21, 3)
NAN = np.float32("nan")
TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
LINE = {"coefficients": [0.1, -0.2, 0.1], "intercepts": [0.05], "classlabels_ints": [7, 8]}
MACHINE = {
    "coefficients": [0.5, -1.0],
    "rho": [0.1],
    "vectors_per_class": [1, 1],
    "support_vectors": [1.0, 0, 0, 0, 1, 0],
    "kernel_params": [0.5, 0, 3],
    "classlabels_ints": [7, 8],
}


def binary_trees(voted, sign):
    return CLASSIFICATION_TREES | {
        "class_ids": [voted] * 5,
        "classlabels_int64s": [7, 8],
        "class_weights": [0.1 * sign, 0.2, 0.3, 0.25 * sign, 0.45],
    }


def case(operator, x=X, **attributes):
    return pytest.param(lone(operator, x, **attributes), x, id=operator)


def as_in_onnxruntime():
    for transform in TRANSFORMS:
        positive = {"base_values": [0.1] * 3} if transform == "PROBIT" else {}
        trees = CLASSIFICATION_TREES | positive
        yield case("TreeEnsembleClassifier", **trees, post_transform=transform)
    for transform, sign in [("NONE", 1), ("NONE", -1), ("LOGISTIC", -1)]:
        trees = binary_trees(0, sign) | {"post_transform": transform}
        yield case("TreeEnsembleClassifier", **trees)
        yield case("TreeEnsembleClassifier", **trees, base_values=[0.02])
    for transform in ("NONE", "LOGISTIC"):
        yield case("LinearClassifier", **LINE, post_transform=transform)
        yield case("SVMClassifier", **MACHINE, post_transform=transform)
    yield case("TreeEnsembleClassifier", **binary_trees(1, 1))
    for aggregate in ("AVERAGE", "MIN", "MAX"):
        yield case("TreeEnsembleRegressor", **REGRESSION_TREES, aggregate_function=aggregate)
    for mode in MODES:
        modes = [mode if old != "LEAF" else old for old in REGRESSION_TREES["nodes_modes"]]
        trees = REGRESSION_TREES | {"nodes_modes": modes}
        yield case("TreeEnsembleRegressor", (X * 4).round() / 4, **trees)
    for dtype in (np.float64, np.int64, np.int32):
        x = (X * 2).astype(dtype)
        yield case("TreeEnsembleClassifier", x, **CLASSIFICATION_TREES)
        yield case("LinearClassifier", x, **LINE)
        yield case("Scaler", x, offset=[0.5], scale=[2.0])
        yield case("Normalizer", x, norm="L2")
        yield case("FeatureVectorizer", x, inputdimensions=[4])
    primal = without(MACHINE, "vectors_per_class", "support_vectors")
    yield case("SVMClassifier", **primal | {"coefficients": [1.0, 0, -1, 0, 1, 0], "rho": [-9.0]})
    yield case("SVMClassifier", X[0], **MACHINE)
    yield case("Normalizer", np.float32([[-3, 1], [0, 0], [-1, -2]]))
    yield case("OneHotEncoder", np.float32([[1.7, 3], [2, 0]]), cats_int64s=[2, 1, 0])
    keys = {"keys_floats": [NAN, 0.0, 1.0], "values_int64s": [1, 2, 3]}
    yield case("LabelEncoder", np.float32([1, -NAN, -0.0, 5]), version=4, **keys)
    keys = {"keys_strings": ["a\0b", "a", ""], "values_strings": ["x", "y\0z", "empty"]}
    yield case("LabelEncoder", strings("a", "a\0b", "", "a\0"), **keys)
    keys = {"keys_int64s": [2**62 + i for i in range(500)], "values_floats": floats(500).tolist()}
    yield case("LabelEncoder", 2**62 + integers(499, 0, 500, 77), **keys)
    yield case("LabelEncoder", integers(1, 2, -1, 0), version=1, classes_strings=["a", "b"])


@pytest.mark.parametrize(("proto", "x"), list(as_in_onnxruntime()))
def test_it_gives_what_onnxruntime_gives(onnxrun, tmp_path, proto, x):
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, by_onnxruntime(proto, {"x": x})))


def as_in_the_reference():
    """ONNX Runtime leaves out a transform, a base value or the labels here."""
    yield case("TreeEnsembleClassifier", **binary_trees(0, -1), post_transform="SOFTMAX")
    yield case("TreeEnsembleClassifier", **binary_trees(0, 1) | {"class_ids": [0, 1, 0, 1, 0]})
    yield case("TreeEnsembleRegressor", **REGRESSION_TREES, base_values=[1.0, 2.0, 3.0])
    yield case("LinearClassifier", **LINE, post_transform="SOFTMAX")
    repeated = {"keys_int64s": [1, 2, 1], "values_int64s": [4, 5, 6]}
    yield case("LabelEncoder", integers(1, 2), version=4, **repeated)


@pytest.mark.parametrize(("proto", "x"), list(as_in_the_reference()))
def test_it_gives_what_the_reference_gives(onnxrun, tmp_path, proto, x):
    expected = ReferenceEvaluator(proto).run(None, {"x": x})
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, expected))


def classifiers():
    for transform in TRANSFORMS[1:4]:
        for voted in (0, 1):
            for base in ({}, {"base_values": [-0.4]}, {"base_values": [0.3, -0.1]}):
                trees = binary_trees(voted, 1) | base
                yield case("TreeEnsembleClassifier", **trees, post_transform=transform)
    signed = binary_trees(0, 1) | {"class_weights": [-0.1, 0.2, 0.3, -0.05, 0.25]}
    signed |= {"base_values": [0.3]}
    yield case("TreeEnsembleClassifier", **signed, post_transform="PROBIT")
    yield case("LinearClassifier", X / 2, **LINE | {"intercepts": [0.5]}, post_transform="PROBIT")
    # A score of zero is left out, although it is the highest.
    rows = {"coefficients": [0.0] * 6, "intercepts": [0.0, -1.0]}
    yield case("LinearClassifier", **LINE | rows, post_transform="SOFTMAX_ZERO")


@pytest.mark.parametrize(("proto", "x"), list(classifiers()))
def test_the_label_is_that_of_the_highest_probability(onnxrun, tmp_path, proto, x):
    labels, scores = outputs_of(onnxrun, tmp_path, proto, {"x": x}).values()
    np.testing.assert_array_equal(labels, integers(7, 8)[scores.argmax(1)])


@pytest.mark.parametrize("number", range(len(TRANSFORMS)))
def test_tree_ensemble_numbers_its_transforms_as_specified(onnxrun, tmp_path, number):
    name = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"][number]
    older = lone("TreeEnsembleRegressor", X, **REGRESSION_TREES, post_transform=name)
    proto = lone("TreeEnsemble", X, version=5, **NUMBERED_TREES, post_transform=number)
    assert_gives(onnxrun, tmp_path, proto, ({"x": X}, by_onnxruntime(older, {"x": X})))


def stump(mode, split, dtype, **others):
    """It gives 1 on its true side, and 0 on the other."""
    return NUMBERED_TREES | {
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_modes": tensor([mode], np.uint8),
        "nodes_featureids": [0],
        "nodes_splits": tensor([split], dtype),
        "nodes_truenodeids": [1],
        "nodes_trueleafs": [1],
        "nodes_falsenodeids": [0],
        "nodes_falseleafs": [1],
        "leaf_targetids": [0, 0],
        "leaf_weights": tensor([0, 1], dtype),
        **others,
    }


@pytest.mark.parametrize("tracks_true", [0, 1])
@pytest.mark.parametrize(
    ("mode", "split", "dtype", "expected"),
    [
        (0, 1 + 1e-12, np.float64, [1, 0, 0, 0]),
        (1, 2, np.float16, [1, 0, 0, 0]),
        (0, np.nan, np.float32, [0, 0, 0, 0]),
        (5, 2, np.float32, [1, 0, 1, 1]),
        (6, 0, np.float32, [1, 0, 1, 0]),
    ],
)
def test_a_missing_value_goes_where_its_flag_says(
    onnxrun, tmp_path, mode, split, dtype, expected, tracks_true
):
    x = np.array([[1], [2], [3], [np.inf], [np.nan]], dtype)
    trees = stump(mode, split, dtype, nodes_missing_value_tracks_true=[tracks_true])
    trees |= {"membership_values": tensor([9, 3, 1, 7, -2, np.nan], dtype)} if mode == 6 else {}
    y = np.array([*expected, tracks_true], dtype)[:, None]
    assert_gives(onnxrun, tmp_path, lone("TreeEnsemble", x, version=5, **trees), ({"x": x}, [y]))


def test_a_deep_chain_of_shared_nodes_is_neither_unfolded_nor_recursed_into(onnxrun, tmp_path):
    depth = 50_000
    children, is_leaf = [*range(1, depth), 1], [0] * (depth - 1) + [1]
    trees = stump(0, 0, np.float32) | {
        "nodes_modes": tensor([0] * depth, np.uint8),
        "nodes_splits": tensor([0] * depth, np.float32),
        "nodes_featureids": [0] * depth,
        "nodes_truenodeids": children,
        "nodes_falsenodeids": [*children[:-1], 0],
        "nodes_trueleafs": is_leaf,
        "nodes_falseleafs": is_leaf,
    }
    proto = lone("TreeEnsemble", X, version=5, **trees)
    assert_gives(onnxrun, tmp_path, proto, ({"x": X}, [np.float32(X[:, :1] <= 0)]))


def many_trees(count):
    repeated = {name: x * count for name, x in without(REGRESSION_TREES, "n_targets").items()}
    for name in ("nodes_treeids", "target_treeids"):
        repeated[name] = [2 * copy + i for copy in range(count) for i in REGRESSION_TREES[name]]
    drawn = {"nodes_values": floats(8 * count), "target_weights": floats(5 * count)}
    return REGRESSION_TREES | repeated | {name: x.tolist() for name, x in drawn.items()}


def test_trees_give_the_same_bits_on_any_number_of_threads(onnxrun, tmp_path):
    x = floats(301, 3)
    proto = lone("TreeEnsembleRegressor", x, **many_trees(101))
    results = [outputs_of(onnxrun, tmp_path, proto, {"x": x}, "--threads", n) for n in (1, 2, 7)]
    np.testing.assert_allclose(results[0]["y"], by_onnxruntime(proto, {"x": x})[0], atol=1e-4)
    assert len({result["y"].tobytes() for result in results}) == 1


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("TreeEnsembleRegressor", many_trees(20)),
        ("TreeEnsembleClassifier", CLASSIFICATION_TREES),
        ("SVMClassifier", MACHINE | {"kernel_type": "RBF", "prob_a": [-2.0], "prob_b": [0.1]}),
    ],
)
def test_one_plan_serves_every_batch(onnxrun, tmp_path, operator, attributes):
    proto = lone(operator, X, shape=["n", 3], **attributes)
    full = by_onnxruntime(proto, {"x": X})
    batches = [({"x": X[:rows]}, [y[:rows] for y in full]) for rows in (21, 5, 1, 0)]
    assert assert_gives(onnxrun, tmp_path, proto, *batches)["compiles"] == 1


def test_a_radial_kernel_is_accurate_on_unscaled_features(onnxrun, tmp_path):
    x, vectors = X + 5000, floats(2, 3) + 5000
    machine = MACHINE | {"kernel_type": "RBF", "support_vectors": vectors.ravel().tolist()}
    proto = lone("SVMClassifier", x, **machine)
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, by_onnxruntime(proto, {"x": x})))


def fault(cause, operator, attributes, x=X, **changes):
    return pytest.param(lone(operator, x, version=5, **attributes | changes), cause, id=cause)


def faults():
    def named(cause, name, position, entry):
        changed = [entry if i == position else old for i, old in enumerate(REGRESSION_TREES[name])]
        return fault(cause, "TreeEnsembleRegressor", REGRESSION_TREES | {name: changed})

    yield named("cycle", "nodes_truenodeids", 2, 0)
    yield named("cycle", "nodes_falsenodeids", 5, 0)
    yield named("node 9 of tree 0 is referred to", "nodes_truenodeids", 0, 9)
    yield named("node 1 of tree 4 is referred to", "target_treeids", 0, 4)
    yield named("listed twice", "nodes_nodeids", 3, 1)
    yield named("unknown mode", "nodes_modes", 0, "BRANCH_MEMBER")
    yield named("a feature id is -1", "nodes_featureids", 0, -1)
    yield named("has 3 features, but a tree reads feature 3", "nodes_featureids", 0, 3)
    yield named("target or class is 3", "target_ids", 0, 3)
    for cause, change in {
        "nodes_nodeids is [1], but there are 8 nodes": {"nodes_nodeids": [0]},
        "class_ids is [1], but there are 5 weights": {"class_ids": [0]},
        "base_values is [2], but there are 3 classes": {"base_values": [0.0, 1.0]},
        "only one of classlabels_strings and": {"classlabels_strings": ["a"]},
        "post_transform": {"post_transform": "CUBE"},
    }.items():
        yield fault(cause, "TreeEnsembleClassifier", CLASSIFICATION_TREES | change)
    for cause, change in {
        "cycle": {"nodes_falsenodeids": [0, 2, 4]},
        "id of a node is 3": {"nodes_falsenodeids": [3, 2, 4]},
        "id of a leaf is 5": {"nodes_truenodeids": [5, 1, 3]},
        "id of a root is -1": {"tree_roots": [-1]},
        "mode is 7": {"nodes_modes": tensor([7, 0, 0], np.uint8)},
        "no set for node 1": {"nodes_modes": tensor([0, 6, 0], np.uint8)},
        "must hold integers": {"nodes_modes": tensor([0, 0, 0])},
        "must be floating": {"nodes_splits": tensor([0, 0, 0], np.int8)},
        "aggregate_function is 4": {"aggregate_function": 4},
    }.items():
        yield fault(cause, "TreeEnsemble", NUMBERED_TREES | change)
    for cause, change in {
        "rho is [2], but there are 1 pairs": {"rho": [0.0, 1.0]},
        "has the count -1": {"vectors_per_class": [3, -1]},
        "vectors_per_class is [1]": {"vectors_per_class": [2]},
        "do not make 4 rows": {"vectors_per_class": [3, 1]},
        "prob_b is [0]": {"prob_a": [1.0]},
        "kernel_params": {"kernel_params": [1.0]},
    }.items():
        yield fault(cause, "SVMClassifier", MACHINE | change)
    yield fault(
        "has 3 features, but coefficients is for 2", "LinearRegressor", {"coefficients": [1.0, 2.0]}
    )
    yield fault("classlabels_strings or", "LinearClassifier", without(LINE, "classlabels_ints"))
    yield fault("scale is [2], but there are 3 features", "Scaler", {"scale": [1.0, 2.0]})
    yield fault("imputed_value_floats", "Imputer", {"imputed_value_int64s": [1]})
    yield fault("inputdimensions is [0]", "FeatureVectorizer", {})
    keys = {"keys_floats": [1.0], "values_int64s": [1]}
    yield fault("there are 1 keys", "LabelEncoder", keys, values_int64s=[1, 2])
    yield fault("looked up among float32", "LabelEncoder", keys, integers(1))
    yield fault("default_tensor is float64", "LabelEncoder", keys, default_tensor=tensor([1]))


@pytest.mark.parametrize(("proto", "cause"), list(faults()))
def test_a_fault_is_named(onnxrun, tmp_path, proto, cause):
    assert_refused(onnxrun, save(tmp_path, proto), proto.graph.node[0].op_type, cause)


def test_an_unknown_category_is_named(onnxrun, tmp_path):
    x = np.int64([99, 98])
    proto = lone("OneHotEncoder", x, cats_int64s=[99], zeros=0)
    np.save(tmp_path / "x.npy", x)
    result = onnxrun("run", save(tmp_path, proto), "-i", tmp_path / "x.npy")
    assert result.returncode == 2
    assert "OneHotEncoder" in result.stderr
    assert "no known category" in result.stderr


@pytest.mark.parametrize("classes", [3, 8, 9])
@pytest.mark.parametrize("kernel", ["LINEAR", "RBF"])
def test_a_machine_has_few_classes_or_many(onnxrun, tmp_path, classes, kernel):
    counts = [1 + i % 3 for i in range(classes)]
    machine = MACHINE | {
        "kernel_type": kernel,
        "classlabels_ints": list(range(classes)),
        "vectors_per_class": counts,
        "support_vectors": floats(3 * sum(counts)).tolist(),
        "coefficients": floats((classes - 1) * sum(counts)).tolist(),
        "rho": floats(classes * (classes - 1) // 2).tolist(),
    }
    proto = lone("SVMClassifier", X, **machine)
    assert_gives(onnxrun, tmp_path, proto, ({"x": X}, by_onnxruntime(proto, {"x": X})))
