"""The operators of ai.onnx.ml, whose version is a pair's opset, and those on text and images."""

import io

import numpy as np
from classical_models import (
    CLASSIFICATION_TREES,
    NUMBERED_TREES,
    REGRESSION_TREES,
    strings,
    tensor,
    without,
)
from PIL import Image
from small_models import MICROSOFT, ML, floats, integers

from . import FIXED_BY_SHAPES, by_reference, pairs

X = floats(24, 3)
GAPS = np.where(X > 1, np.float32("nan"), X)
WORDS = strings("a", "b", "c", "B")
NUMBERS = integers(1, 2, 3, 0)
SWITCH = (0, 1)
TRANSFORMS = ("NONE", "LOGISTIC")
HINT = "it is a hint about speed"
FORKED = {
    "nodes_treeids": [0] * 7,
    "nodes_modes": ["BRANCH_LEQ"] * 3 + ["LEAF"] * 4,
    "nodes_featureids": [0, 1, 2, 0, 0, 0, 0],
    "nodes_values": [0.0] * 7,
    "nodes_truenodeids": [1, 3, 5, 0, 0, 0, 0],
    "nodes_falsenodeids": [2, 4, 6, 0, 0, 0, 0],
}


def weights(count, seed=0):
    return floats(count, seed=seed).tolist()


def two_lists(count):
    return weights(count, 1), weights(count, 2)


def classical(operator, x, varied, others=None, opset=3, **options):
    inputs = x if isinstance(x, list) else [x]
    return pairs(operator, inputs, varied, {"domain": ML} | (others or {}), opset=opset, **options)


def features():
    yield from classical("Binarizer", X, {"threshold": (0.0, 0.5)})
    yield from classical("FeatureVectorizer", [X, X], {"inputdimensions": ([3, 3], [2, 4])})
    yield from classical("Normalizer", X, {"norm": ("L1", "L2")})
    lists = {"offset": weights(3), "scale": weights(3)}
    yield from classical("Scaler", X, {name: two_lists(3) for name in lists}, lists)
    varied = {"imputed_value_floats": ([5.0], [6.0]), "replaced_value_float": (1.0, 2.0)}
    others = {"imputed_value_floats": [5.0], "replaced_value_float": 1.0}
    yield from classical("Imputer", NUMBERS.astype(np.float32), varied, others)
    varied = {"imputed_value_int64s": ([5], [6]), "replaced_value_int64": (1, 2)}
    yield from classical("Imputer", NUMBERS, varied, {"imputed_value_int64s": [5]})


def categories():
    texts, numbers, fractions = (["a", "b"], ["b", "a"]), ([1, 2], [2, 1]), ([1.0, 2.0], [2.0, 1.0])
    to_integers, to_strings = {"default_int64": (5, 6)}, {"default_string": ("x", "y")}
    both = {"cats_strings": texts, "cats_int64s": numbers}
    first = {name: values[0] for name, values in both.items()}
    yield from classical("CategoryMapper", WORDS, both | to_integers, first)
    yield from classical("CategoryMapper", NUMBERS, to_strings, first)
    yield from classical("OneHotEncoder", WORDS, {"cats_strings": texts})
    yield from classical("OneHotEncoder", NUMBERS, {"cats_int64s": numbers})

    yield from classical("LabelEncoder", WORDS, {"classes_strings": texts}, opset=1)
    for x, varied, default in (
        (WORDS, {"keys_strings": texts, "values_int64s": numbers}, to_integers),
        (
            NUMBERS,
            {"keys_int64s": numbers, "values_floats": fractions},
            {"default_float": (5.0, 6.0)},
        ),
        (np.float32(NUMBERS), {"keys_floats": fractions, "values_strings": texts}, to_strings),
    ):
        first = {name: values[0] for name, values in varied.items()}
        yield from classical("LabelEncoder", x, varied | default, first)
    varied = {
        "keys_tensor": tuple(tensor(keys, np.int64) for keys in numbers),
        "values_tensor": tuple(map(tensor, fractions)),
        "default_tensor": (tensor([5]), tensor([6])),
    }
    first = {name: values[0] for name, values in varied.items()}
    yield from classical("LabelEncoder", NUMBERS, varied, first, opset=4)


def labelled(operator, varied, others, integer_labels):
    """The pairs of a classifier of three classes, and those of its labels."""
    others = without(others, integer_labels)
    labels = {integer_labels: ([7, 8, 9], [4, 5, 6]), "classlabels_strings": ([*"abc"], [*"xyz"])}
    x = GAPS if "Tree" in operator else X
    yield from classical(operator, x, labels, others, output_count=2)
    others |= {integer_labels: [7, 8, 9]}
    yield from classical(operator, x, varied, others, output_count=2)


def linear_models():
    others = {"coefficients": weights(9), "intercepts": weights(3)}
    varied = {
        "coefficients": two_lists(9),
        "intercepts": two_lists(3),
        "post_transform": TRANSFORMS,
    }
    yield from classical("LinearRegressor", X, varied, others | {"targets": 3})
    yield from labelled("LinearClassifier", varied, others, "classlabels_ints")


def machines():
    kernel = {
        "kernel_type": "RBF",
        "kernel_params": [0.5, 0.0, 3.0],
        "support_vectors": weights(12),
    }
    varied = {
        "kernel_type": ("RBF", "SIGMOID"),
        "kernel_params": ([0.5, 0.0, 3.0], [0.25, 0.0, 3.0]),
        "support_vectors": two_lists(12),
    }
    others = kernel | {"n_supports": 4, "coefficients": weights(4), "rho": [0.1]}
    own = {"coefficients": two_lists(4), "rho": two_lists(1), "one_class": SWITCH}
    yield from classical("SVMRegressor", X, varied | own, others)
    primal = {"coefficients": weights(3), "rho": [0.1], "kernel_params": [0.0, 0.0, 0.0]}

    def transformed(transform, x):
        y = x @ floats(3)[:, None] + np.float32(0.1)
        return y if transform == "NONE" else 1 / (1 + np.exp(-y))

    transforms = {"post_transform": TRANSFORMS}
    yield from classical("SVMRegressor", X, transforms, primal, formula=transformed)

    per_pair = ("rho", "prob_a", "prob_b")
    others = kernel | {"vectors_per_class": [1, 2, 1], "coefficients": weights(8)}
    others |= {name: weights(3) for name in per_pair}
    own = {"vectors_per_class": ([1, 2, 1], [2, 1, 1]), "coefficients": two_lists(8)}
    own |= {name: two_lists(3) for name in per_pair}
    yield from labelled("SVMClassifier", varied | own | transforms, others, "classlabels_ints")


def changed(trees, **changes):
    """Each attribute as it is, and with some entries replaced."""
    return {
        name: (trees[name], [entries.get(i, old) for i, old in enumerate(trees[name])])
        for name, entries in changes.items()
    }


def named_tree_changes(trees, prefix):
    votes = {f"{prefix}_ids": {0: 2}, f"{prefix}_nodeids": {0: 3}, f"{prefix}_treeids": {0: 1}}
    return changed(
        trees,
        nodes_featureids={0: 1},
        nodes_modes={0: "BRANCH_GT"},
        nodes_values={0: 0.5},
        nodes_truenodeids={0: 3},
        nodes_falsenodeids={0: 4},
        **votes,
        **{f"{prefix}_weights": {0: 0.9}},
    ) | {
        "base_values": two_lists(3),
        "nodes_missing_value_tracks_true": ([0] * 8, [1] * 8),
        "post_transform": TRANSFORMS,
    }


def float_tensors(lists):
    return tuple(tensor(values, np.float32) for values in lists)


def named_trees():
    for operator, prefix, sparse_trees, outputs in (
        ("TreeEnsembleRegressor", "target", REGRESSION_TREES, 1),
        ("TreeEnsembleClassifier", "class", CLASSIFICATION_TREES, 2),
    ):
        # ONNX Runtime adds no base value where there was no vote, so every target gets one.
        more = {"treeids": [1] * 6, "nodeids": [1, 2] * 3, "ids": [0, 0, 1, 1, 2, 2]}
        more |= {"weights": [0.0] * 6}
        trees = sparse_trees | {
            f"{prefix}_{name}": sparse_trees[f"{prefix}_{name}"] + added
            for name, added in more.items()
        }
        varied = named_tree_changes(trees, prefix)
        if prefix == "class":
            yield from labelled(operator, varied, trees, "classlabels_int64s")
        else:
            varied |= {"aggregate_function": ("SUM", "MAX"), "n_targets": (3, 4)}
            yield from classical(operator, GAPS, varied, trees)
        for name in ("base_values", "nodes_values", f"{prefix}_weights"):
            precise = {f"{name}_as_tensor": float_tensors(varied[name])}
            yield from classical(operator, X, precise, without(trees, name), output_count=outputs)
        # With votes only at nodes that both trees have, the trees can swap their ids.
        swapped = {"nodes_treeids": ([0] * 5 + [1] * 3, [1] * 5 + [0] * 3)}
        shallow = sparse_trees | {f"{prefix}_nodeids": [1] * 5, "base_values": [0.0] * 3}
        shallow = shallow if prefix == "class" else without(shallow, "base_values")
        yield from classical(operator, X, swapped, shallow, output_count=outputs)
        # Two branches swap their ids, and so their places below the root.
        votes = {f"{prefix}_treeids": [0] * 5, f"{prefix}_nodeids": [3, 4, 5, 6, 6]}
        forked = sparse_trees | FORKED | votes
        swapped = {"nodes_nodeids": ([*range(7)], [0, 2, 1, 3, 4, 5, 6])}
        yield from classical(operator, X, swapped, forked, output_count=outputs)


def numbered_trees():
    varied = changed(
        NUMBERED_TREES,
        leaf_targetids={0: 2},
        nodes_featureids={0: 1},
        nodes_truenodeids={0: 3},
        nodes_falsenodeids={1: 4},
        nodes_falseleafs={0: 1},
        tree_roots={0: 1},
    ) | {
        "aggregate_function": (1, 3),
        "post_transform": (0, 3),
        "n_targets": (3, 4),
        "nodes_missing_value_tracks_true": ([0] * 3, [1] * 3),
        "nodes_modes": tuple(tensor([mode] * 3, np.uint8) for mode in (0, 3)),
        "nodes_splits": float_tensors(two_lists(3)),
        "leaf_weights": float_tensors(two_lists(5)),
    }
    yield from classical("TreeEnsemble", GAPS, varied, NUMBERED_TREES, opset=5)
    deeper = NUMBERED_TREES | {"nodes_truenodeids": [2, 1, 3]}
    varied = {"nodes_trueleafs": ([1, 1, 1], [0, 1, 1])}
    yield from classical("TreeEnsemble", X, varied, deeper, opset=5)
    sets = NUMBERED_TREES | {"nodes_modes": tensor([6, 0, 0], np.uint8)}
    varied = {"membership_values": tuple(tensor([1, x, np.nan], np.float32) for x in (0, -1))}
    yield from classical("TreeEnsemble", X.round(), varied, sets, opset=5)


def text():
    lines = strings("a b,c d", "e,f")
    yield from pairs("RegexFullMatch", [WORDS], {"pattern": ("[ab]", "[bc]")})
    varied = {"delimiter": (" ", ","), "maxsplit": (1, 2)}
    yield from pairs("StringSplit", [lines], varied, output_count=2)
    varied = {
        "case_change_action": ("LOWER", "UPPER"),
        "is_case_sensitive": SWITCH,
        "stopwords": (["a"], ["c"]),
    }
    yield from pairs("StringNormalizer", [WORDS], varied, {"stopwords": ["b"], "locale": "C"})
    others = {"domain": MICROSOFT, "mark": 0, "mincharnum": 1, "pad_value": "#"}
    varied = {"mark": SWITCH, "mincharnum": (1, 2), "pad_value": ("#", "")}
    varied |= {"separators": ([" "], [","])}
    yield from pairs("Tokenizer", [lines], varied, others | {"separators": [" "]})
    yield from pairs("Tokenizer", [lines], {"tokenexp": ("[a-c]", r"\S+")}, others)


def ngrams():
    others = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0, "mode": "TFIDF"}
    others |= {"ngram_counts": [0, 2], "ngram_indexes": [0, 1, 2, 3], "weights": [2.0] * 4}
    varied = {
        "min_gram_length": (1, 2),
        "max_gram_length": (1, 2),
        "max_skip_count": SWITCH,
        "mode": ("TF", "IDF"),
        "ngram_indexes": ([0, 1, 2, 3], [3, 2, 1, 0]),
        "weights": two_lists(4),
        "pool_int64s": ([1, 2, 1, 2, 1, 3], [3, 2, 1, 2, 1, 3]),
    }
    x = integers(1, 2, 3, 1, 2, 1)
    yield from pairs("TfIdfVectorizer", [x], varied, others | {"pool_int64s": [1, 2, 1, 2, 1, 3]})
    varied = {"pool_strings": ([*"ababbc"], [*"axabxc"])}
    yield from pairs("TfIdfVectorizer", [WORDS], varied, others)
    others = others | {"pool_int64s": [1, 2, 3, 1, 2, 1], "max_gram_length": 3}
    varied = {"ngram_counts": ([0, 2, 6], [0, 1, 3])}
    yield from pairs("TfIdfVectorizer", [x], varied, others)


def images():
    file = io.BytesIO()
    Image.fromarray(np.arange(18, dtype=np.uint8).reshape(2, 3, 3)).save(file, "PNG")
    varied = {"pixel_format": ("RGB", "BGR")}
    x = np.frombuffer(file.getvalue(), np.uint8)
    return pairs("ImageDecoder", [x], varied, oracle=by_reference)


FAMILIES = (
    *(features, categories, linear_models, machines, named_trees, numbered_trees),
    *(text, ngrams, images),
)
PAIRS = [pair for family in FAMILIES for pair in family()]

WITHOUT_PAIR = {
    (None, "nodes_hitrates"): HINT,
    (None, "nodes_hitrates_as_tensor"): HINT,
    ("LinearClassifier", "multi_class"): "it only records how the model was trained",
    ("LinearRegressor", "targets"): FIXED_BY_SHAPES,
    ("OneHotEncoder", "zeros"): "it chooses between a result and an error",
    ("StringNormalizer", "locale"): "case follows Unicode's rules in every locale",
    ("SVMRegressor", "n_supports"): FIXED_BY_SHAPES,
}
