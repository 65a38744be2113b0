"""AffineGrid, FlexAttention, and ONNX Runtime's operators on quantized weights."""

import numpy as np
from small_models import MICROSOFT, PREVIEW, floats, graph, integers, node

from attribute_pairs import FIXED_BY_SHAPES, PRECISION, REFUSED, by_reference, pairs


def packed(*shape):
    return np.uint8(abs(floats(*shape)) * 1000 % 256)


def modifier(operator):
    return graph([node(operator, "s", "t")], {"s": floats(1, 2, 3, 3)}, "t")


def flex_attention():
    modifiers = modifier("Tanh"), modifier("Exp")
    varied = {"scale": (0.1, 0.5), "score_mod": modifiers, "prob_mod": modifiers}
    inputs = [floats(1, 2, 3, 4, seed=seed) for seed in range(3)]
    return pairs("FlexAttention", inputs, varied, {"domain": PREVIEW}, oracle=by_reference)


def quantized_attention():
    inputs = [packed(1, 3, 4), packed(4, 12) // 2, floats(12), *np.float32([0.002, 0.003])]
    inputs = [*map(np.asarray, inputs), np.int32([[1, 1, 0]])]
    varied = {"num_heads": (1, 2), "scale": (0.1, 0.5), "unidirectional": (0, 1)}
    varied["mask_filter_value"] = (-1.0, -100.0)
    return pairs("QAttention", inputs, varied, {"domain": MICROSOFT, "num_heads": 2})


def gathered_uint8(axis, data, indices, scales):
    return np.take((data - np.float32(128)) * scales, indices, axis)


def blocks():
    inputs = [packed(3, 8), integers(2, 0), floats(3, 1)]
    options = {"domain": MICROSOFT, "bits": 8}
    yield from pairs("GatherBlockQuantized", inputs, {"bits": (4, 8)}, options)
    # ONNX Runtime gathers uint8 only along the first axis.
    varied = {"gather_axis": (0, 1)}
    yield from pairs("GatherBlockQuantized", inputs, varied, options, formula=gathered_uint8)


PAIRS = [
    *pairs("AffineGrid", [floats(1, 2, 3), integers(1, 1, 3, 4)], {"align_corners": (0, 1)}),
    *flex_attention(),
    *quantized_attention(),
    *blocks(),
]

WITHOUT_PAIR = {
    ("FlexAttention", "softmax_precision"): PRECISION,
    ("GatherBlockQuantized", "block_size"): FIXED_BY_SHAPES,
    ("GatherBlockQuantized", "quantize_axis"): FIXED_BY_SHAPES,
    ("MatMulNBits", "accuracy_level"): PRECISION,
    ("MatMulNBits", "weight_prepacked"): REFUSED,
    ("QAttention", "do_rotary"): REFUSED,
    ("QAttention", "past_present_share_buffer"): REFUSED,
} | {("MatMulNBits", name): FIXED_BY_SHAPES for name in ("K", "N", "bits", "block_size")}
