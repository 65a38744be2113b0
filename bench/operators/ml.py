"""Classical models, on one row and on many; text; signals; and linear algebra."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import numpy_helper

from operators.case import FLOAT, Array, Operand, Pick, Variant, case, draw, fixed, given, x

FEATURES = 32
NUMBERS = "float32 float64 int64"
WORDS = [f"word{number}" for number in range(1000)]


def ml(name: str, *arguments: Any, **settings: Any) -> Variant:
    return case(f"ai.onnx.ml.{name}", *arguments, **settings)


def floats(count: int, span: tuple[float, float] = (-1, 1), seed: int = 9) -> Any:
    return lambda: draw((count,), span, FLOAT, seed).tolist()


def tree_nodes(trees: int, depth: int) -> dict[str, Any]:
    """Full trees, with each one's nodes in breadth-first order."""
    size = 2 ** (depth + 1) - 1
    ids = np.tile(np.arange(size), trees)
    is_branch = ids < size // 2
    return {
        "nodes_treeids": np.repeat(np.arange(trees), size).tolist,
        "nodes_nodeids": ids.tolist,
        "nodes_featureids": draw(ids.shape, (0, FEATURES), "int64", 8).tolist,
        "nodes_modes": lambda: np.where(is_branch, "BRANCH_LEQ", "LEAF").tolist(),
        "nodes_values": floats(ids.size),
        "nodes_truenodeids": ((2 * ids + 1) * is_branch).tolist,
        "nodes_falsenodeids": ((2 * ids + 2) * is_branch).tolist,
    }


def forest(prefix: str, trees: int, depth: int, targets: int = 1) -> dict[str, Any]:
    """The attributes of a regressor or classifier whose trees take turns at the targets."""
    leaves = 2**depth
    tree_ids = np.repeat(np.arange(trees), leaves)
    return tree_nodes(trees, depth) | {
        f"{prefix}_treeids": tree_ids.tolist,
        f"{prefix}_nodeids": np.tile(np.arange(leaves - 1, 2 * leaves - 1), trees).tolist,
        f"{prefix}_ids": (tree_ids % targets).tolist,
        f"{prefix}_weights": floats(tree_ids.size),
    }


def unified_forest(trees: int, depth: int) -> dict[str, Any]:
    """The attributes of TreeEnsemble, which numbers branches and leaves apart."""
    branches = 2**depth - 1
    tree, node = np.divmod(np.arange(trees * branches), branches)
    leaves = trees * (branches + 1)
    attributes = {
        "tree_roots": list(range(0, node.size, branches)),
        "nodes_featureids": draw(node.shape, (0, FEATURES), "int64", 8).tolist,
        "nodes_modes": numpy_helper.from_array(np.zeros(node.size, np.uint8)),
        "nodes_splits": numpy_helper.from_array(draw(node.shape, (-1, 1), FLOAT, 9)),
        "leaf_targetids": [0] * leaves,
        "leaf_weights": numpy_helper.from_array(draw((leaves,), (-1, 1), FLOAT, 7)),
    }
    for side, child in (("true", 2 * node + 1), ("false", 2 * node + 2)):
        is_leaf = child >= branches
        ids = tree * branches + child + is_leaf * (tree - branches)
        attributes[f"nodes_{side}nodeids"] = ids.tolist
        attributes[f"nodes_{side}leafs"] = is_leaf.astype(int).tolist
    return attributes


def models(pick: Pick) -> Iterator[Variant]:
    rows, few = x(pick(1, 10000), FEATURES), x(pick(1, 500), FEATURES)
    three = {"classlabels_ints": [0, 1, 2], "outputs": 2}
    linear = {"coefficients": floats(3 * FEATURES), "intercepts": floats(3)}
    yield ml("LinearRegressor", "one", rows, coefficients=floats(FEATURES), intercepts=[0.5])
    yield ml("LinearRegressor", "three", rows, targets=3, types=FLOAT, **linear)
    for transform in ("SOFTMAX", "LOGISTIC", "NONE"):
        yield ml("LinearClassifier", transform, rows, post_transform=transform, **three, **linear)
    named = {"classlabels_strings": WORDS[:3], "outputs": 2, "types": FLOAT}
    yield ml("LinearClassifier", "strings", rows, **named, **linear)
    wide = {"coefficients": floats(20 * 5000), "intercepts": floats(20), "types": FLOAT}
    twenty = {"classlabels_ints": list(range(20)), "outputs": 2}
    yield ml("LinearClassifier", "documents", x(pick(1, 100), 5000), **twenty, **wide)
    for kernel in ("RBF", "POLY", "LINEAR"):
        machine = {
            "kernel_type": kernel,
            "kernel_params": [0.03, 1.0, 3.0],
            "support_vectors": floats(150 * FEATURES),
            "types": "float32 float64" if kernel == "RBF" else FLOAT,
        }
        regressor = {"n_supports": 150, "coefficients": floats(150), "rho": [0.1]}
        yield ml("SVMRegressor", kernel, few, **regressor, **machine)
        classifier = {"vectors_per_class": [50] * 3, "coefficients": floats(300), "rho": floats(3)}
        yield ml("SVMClassifier", kernel, few, **classifier, **three, **machine)
    calibrated = {"prob_a": [-1.0] * 3, "prob_b": floats(3), "tolerance": 5e-3}
    yield ml("SVMClassifier", "probabilities", few, **calibrated, **classifier, **three, **machine)
    yield ml("TreeEnsembleRegressor", "shallow", few, n_targets=1, **forest("target", 50, 5))
    yield ml(
        "TreeEnsembleRegressor", "deep", few, n_targets=1, types=FLOAT, **forest("target", 5, 10)
    )
    yield ml(
        "TreeEnsembleRegressor", "one", rows, n_targets=1, types=FLOAT, **forest("target", 1, 6)
    )
    voted = {"classlabels_int64s": [0, 1, 2], "post_transform": "SOFTMAX", "outputs": 2}
    yield ml("TreeEnsembleClassifier", "three", few, **voted, **forest("class", 51, 5, 3))
    missing = given(
        lambda: np.where(draw((pick(1, 500), FEATURES), None, FLOAT, 0) > 1, np.nan, 0.1)
    )
    tracked = forest("target", 50, 5) | {"nodes_missing_value_tracks_true": [1, 0, 0] * (50 * 21)}
    yield ml("TreeEnsembleRegressor", "missing", missing, n_targets=1, types=FLOAT, **tracked)
    yield ml("TreeEnsemble", "sum", few, n_targets=1, types=FLOAT, **unified_forest(50, 5))


def preprocessing(pick: Pick) -> Iterator[Variant]:
    count = pick(1, 10000)
    rows = x(count, FEATURES)
    yield ml("Scaler", "columns", rows, offset=floats(FEATURES), scale=floats(FEATURES))
    yield ml("Binarizer", "plain", rows, threshold=0.5)
    for norm in ("L2", "L1", "MAX"):
        yield ml("Normalizer", norm, x(count, FEATURES, span=(1, 9)), norm=norm)
    imputed = {"imputed_value_floats": floats(FEATURES), "replaced_value_float": math.nan}
    yield ml("Imputer", "nan", rows, types=FLOAT, **imputed)
    yield ml("Imputer", "zero", rows, imputed_value_int64s=[7], types="int64")
    yield ml("ArrayFeatureExtractor", "columns", rows, [1, 5, 6, 20], types=NUMBERS)
    yield ml("FeatureVectorizer", "two", rows, rows, inputdimensions=[FEATURES] * 2)
    codes = list(range(1000))
    keys = x(count, span=(0, 1000))
    encoder = functools.partial(ml, "LabelEncoder")
    yield encoder("to-int64", keys, keys_strings=WORDS, values_int64s=codes, types="string")
    yield encoder("to-string", keys, keys_int64s=codes, values_strings=WORDS, types="int64")
    yield encoder("to-float32", keys, keys_int64s=codes, values_floats=floats(1000), types="int64")
    halves = [code / 2 for code in codes]
    whole = given(lambda: np.arange(count) % 700)
    yield encoder("to-int64", whole, keys_floats=halves, values_int64s=codes, types=FLOAT)
    yield ml("CategoryMapper", "plain", keys, cats_strings=WORDS, cats_int64s=codes)
    categories = x(count, 1, span=(0, 20))
    yield ml("OneHotEncoder", "numbers", categories, cats_int64s=codes[:20], types=NUMBERS)
    yield ml("OneHotEncoder", "strings", categories, cats_strings=WORDS[:20], types="string")
    yield ml("ZipMap", "int64", x(pick(1, 1000), 3), classlabels_int64s=codes[:3])
    yield ml("ZipMap", "strings", x(pick(1, 1000), 3), classlabels_strings=sorted(WORDS[:3]))
    size = pick(4, 1000)
    by_word = Operand(lambda *_: dict.fromkeys(WORDS[:size:2], 0.5))
    yield ml("DictVectorizer", "strings", by_word, string_vocabulary=WORDS[:size], types=FLOAT)
    by_code = Operand(lambda *_: dict.fromkeys(codes[:size], 0.5))
    yield ml("CastMap", "dense", by_code, types=FLOAT)


def text(pick: Pick) -> Iterator[Variant]:
    count = pick(2, 5000)
    words = x(count)
    lines = given(lambda: [" ".join(WORDS[at % 900 :][:8]) for at in range(count // 5 + 1)])
    strings = functools.partial(case, types="string")
    # ONNX Runtime would append to the output of its last run.
    compared = "s = StringConcat(a, b) y0 = Equal(s, a)"
    yield strings("StringConcat", "compared", words, words, nodes=compared)
    yield strings("StringSplit", "spaces", lines, outputs=2)
    yield strings("StringSplit", "delimiter", lines, delimiter="d", outputs=2)
    yield strings("RegexFullMatch", "plain", words, pattern=r"[a-z]+\d?[0-4]+")
    greek = given(lambda: ["λόγος " * pick(2, 200)] * (count // 50 + 1))
    for label, pattern in (("greek", r"[\p{Greek} ]+"), ("greek-rejected", r"\d+.*")):
        yield strings("RegexFullMatch", label, greek, pattern=pattern)
    for action in ("UPPER", "NONE"):
        stopping = {"stopwords": WORDS[:50], "locale": "C", "is_case_sensitive": 1}
        yield strings("StringNormalizer", action, words, case_change_action=action, **stopping)
    tokenizer = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    yield strings("com.microsoft.Tokenizer", "pattern", lines, tokenexp="[a-z0-9]+", **tokenizer)
    yield strings("com.microsoft.Tokenizer", "separators", lines, separators=[" "], **tokenizer)
    yield case("com.microsoft.MurmurHash3", "plain", x(10 * count), types="int32 float32 string")
    grams = {
        "mode": "TF",
        "min_gram_length": 1,
        "max_gram_length": 2,
        "max_skip_count": 0,
        "ngram_counts": [0, 200],
        "ngram_indexes": list(range(600)),
    }
    tokens = x(pick(1, 100), pick(8, 100), span=(0, 1000))
    yield strings("TfIdfVectorizer", "bigrams", tokens, pool_strings=WORDS, **grams)
    codes = list(range(1000))
    yield case(
        "TfIdfVectorizer", "bigrams", tokens, pool_int64s=codes, types="int32 int64", **grams
    )


def invertible(count: int, size: int) -> Operand:
    def make() -> Array:
        return np.eye(size) + draw((count, size, size), (-0.5 / size, 0.5 / size), FLOAT, 0)

    return given(make)


def numerical(pick: Pick) -> Iterator[Variant]:
    frames, size, odd = pick((1, 8, 6), (64, 512, 400))
    yield case("DFT", "real", x(frames, size, 1), onesided=1)
    yield case("DFT", "inverse", x(frames, size, 2), inverse=1, types="float32 float64")
    yield case("DFT", "mixed-radix", x(frames // 4 + 1, odd, 1), tolerance=1e-3, types=FLOAT)
    yield case("DFT", "outer-axis", x(1, size, frames, 2), None, 1, types=FLOAT)
    signal = x(1, pick(16, 8000), 1), pick(4, 160)
    yield case("STFT", "power-of-2", *signal, fixed(np.hanning(size)))
    yield case("STFT", "mixed-radix", *signal, fixed(np.hanning(odd)), tolerance=1e-3, types=FLOAT)
    for name in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        yield case(name, "plain", given(pick(8, 4096)))
    edges = given(0, FLOAT), given(8000, FLOAT)
    yield case("MelWeightMatrix", "plain", given(pick(2, 80)), given(size), given(16000), *edges)
    for label, matrices in (
        ("3x3", invertible(pick(1, 5000), 3)),
        ("one", invertible(1, size // 4)),
    ):
        yield case("Det", label, matrices)
        yield case("com.microsoft.Inverse", label, matrices, types="float32 float16 float64")
    points = x(size, FEATURES), x(odd, FEATURES)
    for metric in ("sqeuclidean", "euclidean"):
        yield case("com.microsoft.CDist", metric, *points, metric=metric, types="float32 float64")


def cases(pick: Pick) -> Iterator[Variant]:
    for table in (models, preprocessing, text, numerical):
        yield from table(pick)
