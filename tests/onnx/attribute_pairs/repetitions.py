"""Recurrent layers, loops and containers."""

import numpy as np
from small_models import MICROSOFT, floats

from . import FIXED_BY_SHAPES, by_reference, pairs

SWITCH = (0, 1)
STEPS = floats(3, 3, 2)


def layer(operator, gates, activation_count, own):
    inputs = [STEPS, floats(1, 2 * gates, 2), floats(1, 2 * gates, 2, seed=1), floats(1, 4 * gates)]
    yield from scalars(operator, inputs, activation_count, own, {"hidden_size": 2})
    yield from pairs(operator, inputs, {"layout": SWITCH}, {"hidden_size": 2}, oracle=by_reference)


def scalars(operator, inputs, activation_count, own, others):
    hard = ["HardSigmoid"] + ["Tanh"] * (activation_count - 1)
    varied = own | {"clip": (0.2, 0.9), "direction": ("forward", "reverse")}
    varied |= {"activations": (["Sigmoid", *hard[1:]], ["Softsign", *hard[1:]])}
    yield from pairs(operator, inputs, varied, others, opset=14)
    lists = {"activation_alpha": [0.2], "activation_beta": [0.5]}
    varied = {name: (given, [0.3]) for name, given in lists.items()}
    yield from pairs(operator, inputs, varied, others | lists | {"activations": hard}, opset=14)


def quantized():
    weights = np.int8(floats(1, 2, 8) * 20)
    scale = [np.float32([0.03]), np.int8([0])]
    inputs = [STEPS[:, :1], weights, weights, *[None] * 5, *scale, *scale]
    others = {"hidden_size": 2, "domain": MICROSOFT}
    return scalars("DynamicQuantizeLSTM", inputs, 3, {"input_forget": SWITCH}, others)


def linear_attention():
    heads = {"q_num_heads": 1, "kv_num_heads": 1, "update_rule": "linear"}
    options = {"opset": 27, "oracle": by_reference}
    return pairs("LinearAttention", [STEPS] * 3, {"scale": (0.5, 2.0)}, heads, **options)


PAIRS = [
    *layer("RNN", 1, 1, {}),
    *layer("GRU", 3, 2, {"linear_before_reset": SWITCH}),
    *layer("LSTM", 4, 3, {"input_forget": SWITCH}),
    *quantized(),
    *linear_attention(),
]

AROUND_A_BODY = "it arranges what a subgraph takes and gives; test_loops.py varies it"
OF_A_CONTAINER = "a container has no plan; the official cases and test_containers.py vary it"
WITHOUT_PAIR = {
    (operator, attribute): reason
    for operator, attributes, reason in (
        (None, "hidden_size", FIXED_BY_SHAPES),
        (None, "output_sequence", "it says whether an output is used"),
        ("LinearAttention", "q_num_heads kv_num_heads", FIXED_BY_SHAPES),
        ("LinearAttention", "update_rule", "each rule takes other inputs"),
        ("LinearAttention", "chunk_size", "it is a hint about speed"),
        (None, "body", AROUND_A_BODY),
        ("Scan", "num_scan_inputs directions scan_input_axes scan_input_directions", AROUND_A_BODY),
        ("Scan", "scan_output_axes scan_output_directions", AROUND_A_BODY),
        ("ConcatFromSequence", "axis new_axis", OF_A_CONTAINER),
        ("SplitToSequence", "axis keepdims", OF_A_CONTAINER),
        ("CastMap", "cast_to map_form max_map", OF_A_CONTAINER),
        ("DictVectorizer", "int64_vocabulary string_vocabulary", OF_A_CONTAINER),
        ("ZipMap", "classlabels_int64s classlabels_strings", OF_A_CONTAINER),
        ("SequenceEmpty", "dtype", "there is no item to have the type"),
        ("Optional", "type", "there is no item to have the type"),
    )
    for attribute in attributes.split()
}
