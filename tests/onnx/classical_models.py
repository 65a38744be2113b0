"""Builds small models of ai.onnx.ml and of the operators on text."""

import numpy as np
from onnx import helper, numpy_helper
from small_models import ML, model, node

CLASSIFIERS = ("LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier")


def strings(*rows):
    return np.array(rows, dtype=object)


def tensor(values, dtype=np.float64):
    return numpy_helper.from_array(np.array(values, dtype=dtype))


def lone(operator, x, version=3, outputs=None, shape=None, domain=ML, **attributes):
    """A model of one node, whose input is like x. `version` is that of ai.onnx.ml."""
    outputs = outputs or ("y z" if operator in CLASSIFIERS else "y")
    nodes = [node(operator, "x", outputs, domain=domain, **attributes)]
    proto = model(nodes, {"x": x}, outputs, opset=20, shapes={"x": shape})
    opsets = [item for item in proto.opset_import if item.domain != ML]
    del proto.opset_import[:]
    proto.opset_import.extend([*opsets, helper.make_opsetid(ML, version)])
    return proto


def named_trees(prefix):
    """Two trees: x0 <= 0 and then, on its false side, x1 <= 0.5; and x2 <= -0.25."""
    leq, leaf = "BRANCH_LEQ", "LEAF"
    return {
        "nodes_treeids": [0, 0, 0, 0, 0, 1, 1, 1],
        "nodes_nodeids": [0, 1, 2, 3, 4, 0, 1, 2],
        "nodes_modes": [leq, leaf, leq, leaf, leaf, leq, leaf, leaf],
        "nodes_featureids": [0, 0, 1, 0, 0, 2, 0, 0],
        "nodes_values": [0.0, 0.0, 0.5, 0.0, 0.0, -0.25, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 3, 0, 0, 1, 0, 0],
        "nodes_falsenodeids": [2, 0, 4, 0, 0, 2, 0, 0],
        f"{prefix}_treeids": [0, 0, 0, 1, 1],
        f"{prefix}_nodeids": [1, 3, 4, 1, 2],
        f"{prefix}_ids": [0, 1, 2, 1, 0],
        f"{prefix}_weights": [0.1, 0.2, 0.3, 0.35, 0.45],
    }


REGRESSION_TREES = named_trees("target") | {"n_targets": 3}
CLASSIFICATION_TREES = named_trees("class") | {"classlabels_int64s": [7, 8, 9]}

# The same two trees, for TreeEnsemble.
NUMBERED_TREES = {
    "n_targets": 3,
    "tree_roots": [0, 2],
    "nodes_modes": tensor([0, 0, 0], np.uint8),
    "nodes_featureids": [0, 1, 2],
    "nodes_splits": tensor([0, 0.5, -0.25], np.float32),
    "nodes_truenodeids": [0, 1, 3],
    "nodes_trueleafs": [1, 1, 1],
    "nodes_falsenodeids": [1, 2, 4],
    "nodes_falseleafs": [0, 1, 1],
    "leaf_targetids": [0, 1, 2, 1, 0],
    "leaf_weights": tensor([0.1, 0.2, 0.3, 0.35, 0.45], np.float32),
}


def without(attributes, *names):
    return {name: value for name, value in attributes.items() if name not in names}
