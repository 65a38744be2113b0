"""Compares the reference kernels with ONNX Runtime, a node at a time.

Each node gets the reference's own operands. So a kernel that ONNX Runtime lacks, or one difference
that is known, does not cost the rest of the graph.
"""

import os
from dataclasses import replace

import numpy as np
from graph_case import bodies_of, names_read, nodes_within
from graph_comparison import all_values, run_difference

# It uploads telemetry unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

AGREES, NOT_RUN = "agrees", "ONNX Runtime does not run it"
FRAGILE = ("Einsum", "Scan", "RNN", "GRU", "LSTM")


def has_nan(x, _):
    return np.isnan(x[0]).any()


def is_not_finite(x, _):
    return not all(np.isfinite(array).all() for array in x)


def is_empty(x, _):
    return any(array.size == 0 for array in x)


def is_flat(x, _):
    """Whether some channel of an image varies by little, beside its mean."""
    channels = x[0].reshape(*x[0].shape[:2], -1).astype(np.float64)
    return (channels.std(2) <= abs(channels.mean(2)) / 10).any()


def has_outlier(x, _):
    return not (abs(x[0]) < 10).all()


def overflows(x, y):
    return is_not_finite(x, y) or np.log(np.maximum(abs(x[0]), 1), dtype=float).sum() > 88


def is_out_of_range(x, y):
    with np.errstate(all="ignore"):
        return x[0].dtype.kind == "f" and y.dtype.kind in "iu" and (np.trunc(x[0]) != y).any()


FOLDED_MEAN = "ONNX Runtime: it scales x and its mean apart, and then they cancel"

# Operators, a test of their operands and result, and why the two may then differ.
KNOWN = [
    ("Cast", is_out_of_range, "undefined: a float that its integer type cannot hold"),
    ("QuantizeLinear", has_nan, "undefined: NaN as an integer"),
    (
        "MaxPool GlobalMaxPool ReduceMax ReduceMin ArgMax ArgMin TopK",
        has_nan,
        "open: NaN wins a maximum or minimum here, as in NumPy",
    ),
    ("ReduceProd", overflows, "open: the order of a product that overflows on its way"),
    ("Sign", has_nan, "ONNX Runtime: the sign of a float16 NaN is 0"),
    ("MaxPool GlobalMaxPool", is_not_finite, "ONNX Runtime: a pool of -inf gives -FLT_MAX"),
    ("InstanceNormalization", is_not_finite, FOLDED_MEAN),
    ("InstanceNormalization", is_flat, FOLDED_MEAN),
    ("LRN", has_outlier, "ONNX Runtime: it slides one sum along, which a large term spoils"),
    ("MatMulInteger", is_empty, "ONNX Runtime: it leaves a sum of nothing uninitialised"),
    ("RNN GRU LSTM", is_not_finite, "ONNX Runtime: its gates clip a NaN to a number"),
    ("DFT Det", is_not_finite, "open: which results NaN or infinity spreads to"),
    ("Clip", is_not_finite, "open: a bound that is left out is infinite here, as in NumPy"),
    ("Resize GridSample", is_not_finite, "open: whether a tap of weight zero is read"),
    (
        "Softmax LogSoftmax Hardmax ReduceLogSumExp Attention",
        is_not_finite,
        "open: which results of a row with NaN or infinity are NaN",
    ),
]


def known_difference_in_body(node, values, got):
    """What a body computes cannot be seen, so only its operators can be held against KNOWN."""
    if any(0 in values[name].shape[:1] and got[name].size == 0 for name in node.output):
        return "open: with no iteration, a row has its traced shape here and its declared one there"
    inner = {item.op_type for item in nodes_within([node])}
    if any(
        inner.intersection(operators.split()) for operators, _, _ in KNOWN if operators != "Cast"
    ):
        return "not judged: a body has an operator with a known difference"
    return None


def known_difference(node, values, got):
    if bodies_of(node):
        return known_difference_in_body(node, values, got)
    operands, result = [values[name] for name in node.input if name], values[node.output[0]]
    modes = {attribute.s for attribute in node.attribute}
    if b"half_pixel_symmetric" in modes and b"nearest" in modes:
        return "ONNX Runtime: a symmetric position that is whole can miss in float32"
    for operators, applies, reason in KNOWN:
        if node.op_type in operators.split() and applies(operands, result):
            return reason
    return None


def session_for(case):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(case.model().SerializeToString(), options)


def verdicts_on_node(case, node, values):
    alone = case.only(node, values)
    try:
        session = session_for(alone)
    except Exception:  # Its errors have no common class.
        yield from [(NOT_RUN, None)] * len(values)
        return
    is_fragile = any(item.op_type in FRAGILE for item in nodes_within([node]))
    for run, known in enumerate(values):
        if is_fragile and is_empty([known[name] for name in names_read(node)], None):
            yield "ONNX Runtime may crash on an empty tensor", None
            continue
        try:
            got = dict(zip(alone.outputs, session.run(None, alone.runs[run]), strict=True))
        except Exception:
            yield NOT_RUN, None
            continue
        found = run_difference(alone, run, got, {name: known[name] for name in alone.outputs})
        if not found:
            yield AGREES, None
        elif reason := known_difference(node, known, got):
            yield reason, None
        else:
            small = replace(alone, runs=[alone.runs[run]])
            yield f"unexplained in {node.op_type}", f"in ONNX Runtime, {found}\n{small}"


def verdicts(case):
    """For each run of each node: a verdict, and a report if it is an unexplained difference."""
    values = all_values(case)
    for node in (node for node in case.nodes if not node.domain):
        yield from verdicts_on_node(case, node, values)
