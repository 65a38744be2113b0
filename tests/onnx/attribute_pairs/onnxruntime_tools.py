"""The withdrawn operators, and those that ONNX Runtime's tools and skl2onnx write."""

import numpy as np
from small_models import MICROSOFT, by_onnxruntime, floats
from unfused import FORMULAS, by_unfusing

from attribute_pairs import FIXED_BY_SHAPES, pairs

SQUARE = floats(4, 4) * 2
IMAGE = floats(1, 2, 5, 5)
UINT8_IMAGE = np.uint8(abs(floats(1, 5, 5, 2)) * 50)
SWITCH = (0, 1)
FACTORS = (0.25, 0.75)


def microsoft(operator, inputs, varied, output_count=1, **others):
    others["domain"] = MICROSOFT
    oracle = by_unfusing if operator in FORMULAS else by_onnxruntime
    return pairs(operator, inputs, varied, others, output_count=output_count, oracle=oracle)


def withdrawn():
    for name in ("Affine", "ParametricSoftplus", "ScaledTanh"):
        varied = {"alpha": FACTORS, "beta": FACTORS}
        yield from pairs(name, [SQUARE], varied, {"alpha": 1.0, "beta": 1.0}, opset=9)
    yield from pairs("Scale", [SQUARE], {"scale": FACTORS}, opset=9)
    varied = {"scale": FACTORS, "bias": ([1.0, 2.0], [1.0, 3.0])}
    yield from pairs("ImageScaler", [IMAGE], varied, {"bias": [0.0, 1.0]}, opset=9)
    varied = {"border": ([0, 1, 1, 0], [1, 0, 0, 1]), "scale": ([2, 3], [3, 2])}
    yield from pairs("Crop", [IMAGE], varied, {"border": [1, 1, 1, 1]}, opset=9)


def matmuls():
    matrices = [SQUARE, SQUARE[::-1], floats(4)]
    plain = {"alpha": FACTORS, "transA": SWITCH, "transB": SWITCH}
    yield from microsoft("TransposeMatMul", matrices[:2], plain)
    varied = plain | {"beta": FACTORS, "activation": ("Relu", "Tanh")}
    yield from microsoft("FusedGemm", matrices, varied, activation="Softsign")
    for activation, second in [("HardSigmoid", "activation_beta"), ("Selu", "activation_gamma")]:
        varied = {"activation_alpha": FACTORS, second: FACTORS}
        yield from microsoft(
            "FusedGemm", matrices, varied, activation=activation, **dict.fromkeys(varied, 0.5)
        )
    blocks = [floats(3, 16), UINT8_IMAGE.ravel()[:16], floats(2)]
    yield from microsoft("MatMulBnb4", blocks, {"quant_type": SWITCH}, K=16, N=2, block_size=16)


def channels_last():
    varied = {
        "auto_pad": ("VALID", "SAME_UPPER"),
        "pads": ([1, 0, 0, 0], [0, 0, 1, 0]),
        "strides": ([1, 2], [2, 1]),
        "dilations": ([1, 2], [2, 1]),
    }
    yield from microsoft("NhwcConv", [np.float32(UINT8_IMAGE) / 50, floats(3, 2, 2, 2)], varied)
    varied |= {"kernel_shape": ([1, 2], [2, 1]), "ceil_mode": SWITCH}
    yield from microsoft("NhwcMaxPool", [UINT8_IMAGE], varied, kernel_shape=[2, 2], strides=[2, 2])
    step = [np.array(0.25, np.float32), np.array(3, np.uint8)]
    cube = np.uint8(abs(floats(1, 2, 2, 2)) * 5)
    inputs = [cube, *step, cube.reshape(2, 2, 2, 1), *step, *step]
    yield from microsoft("QLinearConv", inputs, {"channels_last": SWITCH})


def group_norms():
    inputs = [floats(1, 4, 4, 4), SQUARE[0], SQUARE[1]]
    varied = {"groups": (1, 2), "activation": SWITCH, "channels_last": SWITCH, "epsilon": FACTORS}
    for name, skip in [("GroupNorm", []), ("SkipGroupNorm", [inputs[0] ** 2])]:
        yield from microsoft(name, inputs + skip, varied, groups=2, activation=0)


def others():
    step = [floats(1, 2, 8)] * 3 + [None, None, np.int32([1]), np.int32([2])]
    heads = {"num_heads": 1, "kv_num_heads": 1}
    yield from microsoft(
        "GroupQueryAttention", step, dict.fromkeys(("smooth_softmax", "causal"), SWITCH), 3, **heads
    )
    step = [floats(1, 1, 8)] * 3 + [floats(1, 1, 2, 8)] * 2 + [np.int32([2]), np.int32([3])]
    windowed = {"sliding_window_cache": SWITCH}
    yield from microsoft("GroupQueryAttention", step, windowed, 3, local_window_size=2, **heads)
    yield from microsoft("CDist", [SQUARE, floats(3, 4)], {"metric": ("euclidean", "sqeuclidean")})
    yield from microsoft("MurmurHash3", [np.int32([1, 2])], {"positive": SWITCH})
    ids, table = np.int32([[1, 0]]), UINT8_IMAGE.reshape(5, 10)
    weights = [table, table, None, table[0], table[1], None]
    scales, zeros = ([x, x, None, x, x] for x in (np.float32([0.01]), np.uint8([9])))
    inputs = [ids, None, *weights, *scales, *zeros]
    yield from microsoft("QEmbedLayerNormalization", inputs, {"epsilon": FACTORS}, 2)


PAIRS = [*withdrawn(), *matmuls(), *channels_last(), *group_norms(), *others()]
WITHOUT_PAIR = {
    ("NhwcConv", "group"): FIXED_BY_SHAPES,
    ("NhwcConv", "kernel_shape"): FIXED_BY_SHAPES,
    ("MatMulBnb4", "training_mode"): "it only keeps ONNX Runtime from packing the weight",
} | {("MatMulBnb4", name): FIXED_BY_SHAPES for name in ("K", "N", "block_size", "transB")}
