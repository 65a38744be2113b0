"""The operators on plain tensors."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from small_models import MICROSOFT, TRAINING, floats, graph, integers, node

from . import (
    FIXED_BY_SHAPES,
    NAMES_TENSORS,
    PRECISION,
    RANDOM,
    REFUSED,
    Pair,
    by_reference,
    pairs,
)

SQUARE = floats(4, 4) * 2
CUBE = floats(3, 4, 5)
IMAGE = floats(2, 4, 6, 6)
CHANNELS = [floats(4, seed=seed) ** 2 for seed in range(4)]
SWITCH = (0, 1)
FRACTIONS = (0.25, 0.75)
EPSILONS = (1e-5, 0.5)


def activations():
    for name in ("Celu", "Elu", "LeakyRelu", "ThresholdedRelu"):
        yield from pairs(name, [SQUARE], {"alpha": FRACTIONS})
    for name in ("Softmax", "LogSoftmax", "Hardmax"):
        yield from pairs(name, [SQUARE], {"axis": SWITCH})
    yield from pairs("HardSigmoid", [SQUARE], {"alpha": FRACTIONS, "beta": FRACTIONS})
    yield from pairs("Selu", [SQUARE], {"alpha": FRACTIONS, "gamma": FRACTIONS})
    yield from pairs("Shrink", [SQUARE], {"lambd": (0.25, 1.5), "bias": FRACTIONS})
    yield from pairs("Clip", [SQUARE], {"min": FRACTIONS, "max": FRACTIONS}, opset=10)
    yield from pairs("Gelu", [SQUARE], {"approximate": ("none", "tanh")})
    yield from pairs("Swish", [SQUARE], {"alpha": FRACTIONS}, opset=24, oracle=by_reference)
    yield from pairs(
        "SwiGLU", [SQUARE, SQUARE.T], {"alpha": FRACTIONS}, opset=28, oracle=by_reference
    )


def old_broadcasting(name, ufunc, prepare):
    def formula(axis, x, y):
        return ufunc(x, y[:, None] if axis == 0 else y)

    inputs = [prepare(SQUARE), prepare(np.float32([-1.5, 0.5, 1, -2]))]
    return Pair(name, "axis", SWITCH, inputs, 6, {"broadcast": 1}, formula=formula)


def elementwise():
    numeric = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
    numeric |= {"Pow": np.power, "Less": np.less, "Greater": np.greater}
    logical = {"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor, "Equal": np.equal}
    yield from (old_broadcasting(name, ufunc, abs) for name, ufunc in numeric.items())
    yield from (old_broadcasting(name, ufunc, lambda x: x > 0) for name, ufunc in logical.items())
    infinities = np.float32([np.inf, -np.inf, 1])
    yield from pairs("IsInf", [infinities], {"detect_negative": SWITCH, "detect_positive": SWITCH})
    yield from pairs("Mod", [np.int32([-7, 7]), np.int32([3, -3])], {"fmod": SWITCH})
    yield from pairs("BitShift", [np.uint8([12]), np.uint8([2])], {"direction": ("LEFT", "RIGHT")})
    yield from pairs("Cast", [SQUARE], {"to": (TensorProto.INT32, TensorProto.INT64)})


def constants():
    tensors = tuple(numpy_helper.from_array(np.float32([value])) for value in FRACTIONS)
    weights = tuple(numpy_helper.from_array(floats(100, seed=seed)) for seed in SWITCH)
    lists = {"value_floats": ([1.0, 2.0], [1.0, 3.0]), "value_ints": ([1, 2], [1, 3])}
    yield from pairs("Constant", [], {"value_float": FRACTIONS, "value_int": SWITCH} | lists)
    yield from pairs("Constant", [], {"value": weights})
    yield from pairs("ConstantOfShape", [integers(2, 3)], {"value": tensors})
    yield from pairs("EyeLike", [SQUARE], {"k": SWITCH, "dtype": (1, 11)})
    yield from pairs("OneHot", [integers(0, 2, 0), integers(3), floats(2)], {"axis": SWITCH})
    branches = tuple(graph([node(name, "x0", name)], outputs=name) for name in ("Not", "Identity"))
    for name, other, flag in (
        ("then_branch", "else_branch", True),
        ("else_branch", "then_branch", False),
    ):
        yield Pair(
            "If",
            name,
            branches,
            [np.array(flag)],
            others={other: branches[0]},
            formula=lambda branch, x: ~x if branch is branches[0] else x,
        )


def shapes_and_movement():
    axes = {"axes": ([0], [1])}
    yield from pairs("Flatten", [CUBE], {"axis": (1, 2)})
    yield from pairs("Reshape", [floats(0, 4), integers(0, 0)], {"allowzero": SWITCH})
    yield Pair("Reshape", "shape", ([2, 8], [8, 2]), [SQUARE], 4, formula=lambda s, x: x.reshape(s))
    yield from pairs("Shape", [CUBE], {"start": SWITCH, "end": (1, 2)})
    yield from pairs("Squeeze", [floats(1, 3, 1)], {"axes": ([0], [2])}, opset=11)
    yield from pairs("Unsqueeze", [SQUARE], axes, opset=11)
    yield from pairs("Concat", [SQUARE, SQUARE], {"axis": SWITCH})
    yield from pairs("Transpose", [floats(3, 3, 3)], {"perm": ([1, 0, 2], [2, 1, 0])})
    bounds = {"starts": [1], "ends": [3]}
    varied = {"starts": ([0], [1]), "ends": ([2], [3])} | axes
    yield from pairs("Slice", [SQUARE], varied, bounds, opset=9)
    varied = {"axis": SWITCH, "split": ([1, 3], [3, 1])}
    yield from pairs("Split", [SQUARE], varied, opset=11, output_count=2)
    widths = ([1, 0, 0, 0], [0, 0, 1, 0])
    varied = {"pads": widths, "mode": ("edge", "reflect"), "value": FRACTIONS}
    yield from pairs("Pad", [SQUARE], varied, {"pads": [1, 1, 1, 1]}, opset=10)
    yield Pair(
        "Pad", "paddings", widths, [SQUARE], 1, formula=lambda w, x: np.pad(x, [w[::2], w[1::2]])
    )
    varied = {"blocksize": (1, 2), "mode": ("DCR", "CRD")}
    yield from pairs("DepthToSpace", [floats(1, 8, 2, 2)], varied, {"blocksize": 2})
    yield from pairs(
        "SpaceToDepth", [IMAGE], varied, {"blocksize": 2}, opset=28, oracle=by_reference
    )
    yield from pairs("Gather", [SQUARE, integers(3, 1, 0, 2)], {"axis": SWITCH})
    yield from pairs("GatherElements", [SQUARE, integers([3, 1], [0, 2])], {"axis": SWITCH})
    yield from pairs("GatherND", [CUBE, integers([2], [0], [1])], {"batch_dims": SWITCH})
    yield from pairs("Trilu", [SQUARE], {"upper": SWITCH})


def ordering():
    varied = {"exclusive": SWITCH, "reverse": SWITCH}
    yield from pairs("CumSum", [SQUARE, np.array(1)], varied)
    yield from pairs("CumProd", [SQUARE, np.array(1)], varied, opset=26, oracle=by_reference)
    varied = {"axis": SWITCH, "largest": SWITCH}
    yield from pairs("TopK", [SQUARE, integers(2)], varied, output_count=2)
    yield from pairs("TopK", [SQUARE], {"k": (1, 3)}, opset=9, output_count=2)
    yield from pairs("Compress", [SQUARE, np.array([True, False, True])], {"axis": SWITCH})


def sums():
    varied = {"alpha": FRACTIONS, "beta": FRACTIONS, "transA": SWITCH, "transB": SWITCH}
    yield from pairs("Gemm", [SQUARE, floats(4, 4, seed=1), floats(4)], varied)
    ties = np.float32([[1, 1, 0], [1, 1, 0], [0, 2, 2]])
    for name in ("ArgMax", "ArgMin"):
        varied = {"axis": SWITCH, "keepdims": SWITCH, "select_last_index": SWITCH}
        yield from pairs(name, [ties], varied)
    for kind in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split():  # noqa: SIM905
        varied = {"axes": ([0], [1]), "keepdims": SWITCH}
        yield from pairs(f"Reduce{kind}", [abs(SQUARE)], varied, opset=11)
        varied = {"noop_with_empty_axes": SWITCH}
        yield from pairs(f"Reduce{kind}", [abs(SQUARE)], varied, opset=18, oracle=by_reference)


SLIDING = {
    "auto_pad": ("SAME_UPPER", "SAME_LOWER"),
    "pads": ([1, 0, 0, 0], [0, 0, 1, 0]),
    "strides": ([1, 2], [2, 1]),
    "dilations": ([1, 2], [2, 1]),
}


def windows():
    yield from pairs("Conv", [IMAGE, floats(3, 4, 2, 2)], SLIDING)
    pooling = SLIDING | {"kernel_shape": ([2, 3], [3, 2])}
    kernel = {"kernel_shape": [2, 2]}
    strided = {"kernel_shape": [3, 3], "strides": [2, 2]}
    for name in ("AveragePool", "LpPool", "MaxPool"):
        yield from pairs(name, [IMAGE], pooling, kernel)
        yield from pairs(name, [IMAGE], {"ceil_mode": SWITCH}, strided)
    padded = kernel | {"pads": [1, 1, 1, 1]}
    yield from pairs("AveragePool", [IMAGE], {"count_include_pad": SWITCH}, padded)
    yield from pairs("MaxPool", [IMAGE], {"storage_order": SWITCH}, padded, output_count=2)
    yield from pairs("LpPool", [IMAGE], {"p": (1, 3)}, kernel)
    yield from pairs("GlobalLpPool", [IMAGE], {"p": (1, 3)}, opset=18)


def einsum():
    yield from pairs("Einsum", [SQUARE, floats(4, 4, seed=1)], {"equation": ("ij,jk", "ij,kj")})


def quantization():
    scale, zero = np.array(0.05, np.float32), np.array(3, np.uint8)
    image = np.uint8(abs(IMAGE) * 40)
    for name, x, types in (
        ("QuantizeLinear", SQUARE, (TensorProto.UINT8, TensorProto.INT8)),
        ("DequantizeLinear", image[0, 0, :4, :4], (TensorProto.FLOAT, TensorProto.FLOAT16)),
    ):
        yield from pairs(name, [x, CHANNELS[0]], {"axis": SWITCH})
        yield from pairs(name, [x, abs(floats(4, 2))], {"block_size": (2, 3)})
        yield from pairs(name, [x, scale], {"output_dtype": types}, opset=25, oracle=by_reference)
    inputs = [SQUARE * 100, scale, np.array(0, np.int16)]
    varied = {"precision": (TensorProto.FLOAT, TensorProto.FLOAT16)}
    yield from pairs("QuantizeLinear", inputs, varied, opset=25, oracle=by_reference)
    weight = np.uint8(abs(floats(3, 4, 2, 2)) * 9)
    yield from pairs("ConvInteger", [image, weight], SLIDING)
    inputs = [image, scale, zero, weight, scale, zero, scale, zero]
    yield from pairs("QLinearConv", inputs, SLIDING)


def signals():
    types = {"output_datatype": (TensorProto.FLOAT, TensorProto.DOUBLE)}
    for name in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        yield from pairs(name, [np.array(9)], types | {"periodic": SWITCH})
    edges = [np.array(hertz, np.float32) for hertz in (0, 4000)]
    yield from pairs("MelWeightMatrix", [*map(np.array, (4, 32, 8000)), *edges], types)


def batch_normalized(axes, x, *parameters):
    """With the statistics over `axes` of x, or else with those given."""
    scale, bias, mean, variance = (vector[:, None, None] for vector in parameters)
    if axes:
        mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    return (x - mean) / np.sqrt(variance + np.float32(1e-5)) * scale + bias


def normalizations():
    batch = [IMAGE, *CHANNELS]
    name = "BatchNormalization"
    yield from pairs(name, batch, {"epsilon": EPSILONS})
    yield from pairs(
        name,
        batch,
        {"momentum": FRACTIONS},
        {"training_mode": 1},
        output_count=3,
        oracle=by_reference,
    )
    for attribute, opset, axes in (
        ("training_mode", 15, [None, (0, 2, 3)]),
        ("is_test", 6, [(0, 2, 3), None]),
        ("spatial", 6, [(0,), (0, 2, 3)]),
    ):
        yield Pair(
            name,
            attribute,
            SWITCH,
            batch,
            opset,
            formula=lambda value, *inputs, axes=axes: batch_normalized(axes[value], *inputs),
        )
    varied = {"epsilon": EPSILONS, "num_groups": (1, 2)}
    yield from pairs("GroupNormalization", batch[:3], varied, {"num_groups": 2})
    yield from pairs("InstanceNormalization", batch[:3], {"epsilon": EPSILONS})
    rows = [SQUARE, CHANNELS[0]]
    varied = {"axis": SWITCH, "epsilon": EPSILONS}
    yield from pairs("LayerNormalization", rows, varied, oracle=by_reference)
    yield from pairs("RMSNormalization", rows, varied, opset=23, oracle=by_reference)
    yield Pair(
        "LayerNormalization",
        "stash_type",
        (TensorProto.FLOAT, TensorProto.BFLOAT16),
        [np.float32([[1, 3]]), np.float32([1, 1])],
        others={"epsilon": 0.0},
        output_count=2,
        oracle=standardized_one_and_three,
    )
    yield from pairs("LpNormalization", [SQUARE], {"axis": SWITCH, "p": (1, 2)})
    varied = {"alpha": FRACTIONS, "beta": FRACTIONS, "bias": FRACTIONS, "size": (1, 3)}
    yield from pairs("LRN", [IMAGE], varied, {"size": 3, "alpha": 0.5})
    yield from pairs("MeanVarianceNormalization", [IMAGE], {"axes": ([0, 2, 3], [1, 2])})


def standardized_one_and_three(proto, _inputs):
    stash_type = helper.get_node_attr_value(proto.graph.node[0], "stash_type")
    return [np.float32([[-1, 1]]), np.array([[2]], helper.tensor_dtype_to_np_dtype(stash_type))]


def attention():
    tensors = [floats(1, 2, 5, 4, seed=seed) for seed in range(3)]
    options = {"opset": 25, "oracle": by_reference}
    varied = {"is_causal": SWITCH, "scale": FRACTIONS, "softcap": FRACTIONS}
    varied |= {"left_window_size": SWITCH, "right_window_size": SWITCH}
    yield from pairs("Attention", tensors, varied, **options)
    varied = {"qk_matmul_output_mode": (0, 3)}
    yield from pairs("Attention", tensors, varied, output_count=4, **options)
    rotary = {"num_heads": 1, "rotary_embedding_dim": 4}
    inputs = [floats(1, 3, 8), floats(1, 3, 2), floats(1, 3, 2, seed=1)]
    varied = {"interleaved": SWITCH, "num_heads": (1, 2)}
    yield from pairs("RotaryEmbedding", inputs, varied, rotary, **options)


def repeated(x, height, width):
    return x.repeat(int(height), 2).repeat(int(width), 3)


def resizing():
    larger = [IMAGE, None, np.float32([1, 1, 1.5, 2])]
    varied = {
        "mode": ("nearest", "linear"),
        "nearest_mode": ("floor", "ceil"),
        "coordinate_transformation_mode": ("half_pixel", "asymmetric"),
    }
    yield from pairs("Resize", larger, varied)
    varied = {"cubic_coeff_a": (-0.5, -0.75), "exclude_outside": SWITCH}
    yield from pairs("Resize", larger, varied, {"mode": "cubic"})
    smaller = [IMAGE, None, None, integers(2, 3)]
    varied = {
        "antialias": SWITCH,
        "axes": ([2, 3], [3, 2]),
        # The other two differ only in the values of symbols, and so share a plan.
        "keep_aspect_ratio_policy": ("stretch", "not_smaller"),
    }
    yield from pairs("Resize", smaller, varied, {"mode": "linear", "axes": [2, 3]})
    cropping = [SQUARE, np.float32([0.1, 0.2, 0.9, 1.6]), None, integers(3, 3)]
    others = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    yield from pairs("Resize", cropping, {"extrapolation_value": FRACTIONS}, others)
    scales = ([1.0, 1.0, 2.0, 3.0], [1.0, 1.0, 3.0, 2.0])
    varied = {"mode": ("nearest", "linear"), "scales": scales}
    yield from pairs("Upsample", [IMAGE], varied, {"scales": scales[0]}, opset=7)
    doubling = {"height_scale": 2.0, "width_scale": 2.0}
    for attribute, formula in (
        ("height_scale", lambda scale, x: repeated(x, scale, 2)),
        ("width_scale", lambda scale, x: repeated(x, 2, scale)),
    ):
        yield Pair("Upsample", attribute, (2.0, 3.0), [IMAGE], 1, doubling, formula=formula)


def sampling():
    varied = {"mode": ("linear", "cubic"), "padding_mode": ("zeros", "border")}
    yield from pairs("GridSample", [IMAGE, floats(2, 3, 3, 2)], varied | {"align_corners": SWITCH})
    # Each pair of windows is as many, since the offsets and the blocks fix their count.
    sliding = {
        "dilations": ([1, 1], [2, 1]),
        "pads": ([1, 0, 0, 0], [0, 0, 1, 0]),
        "strides": ([3, 3], [4, 3]),
    }
    strided = {"strides": [3, 3]}
    yield from pairs(
        "DeformConv", [IMAGE, floats(3, 4, 2, 2), floats(2, 8, 2, 2)], sliding, strided
    )
    yield from pairs("Col2Im", [floats(1, 8, 4), integers(6, 6), integers(2, 2)], sliding, strided)
    boxes = np.float32([[1, 0.6, 1.2, 4.7, 4.1], [0, 2, 0, 5, 3]])
    varied = {
        "coordinate_transformation_mode": ("half_pixel", "output_half_pixel"),
        "mode": ("avg", "max"),
        "output_height": (1, 2),
        "output_width": (1, 2),
        "sampling_ratio": (0, 1),
        "spatial_scale": FRACTIONS,
    }
    yield from pairs("RoiAlign", [IMAGE, boxes[:, 1:], integers(1, 0)], varied, opset=21)
    varied = {"pooled_shape": ([1, 2], [2, 1]), "spatial_scale": FRACTIONS}
    yield from pairs("MaxRoiPool", [IMAGE, boxes], varied, {"pooled_shape": [2, 2]}, opset=21)
    yield from pairs("CenterCropPad", [SQUARE, integers(2)], {"axes": ([0], [1])})
    varied = {"kernel_shape": ([2], [3]), "pads": ([0, 0], [1, 0]), "strides": ([1], [2])}
    pooled = [floats(1, 1, 2), integers([[0, 1]])]
    yield from pairs("MaxUnpool", pooled, varied, {"kernel_shape": [2]})


def time_steps():
    options = {"opset": 27, "oracle": by_reference}
    inputs = [CUBE, floats(4, 1, 3)]
    varied = {"activation": ("none", "silu")}
    yield from pairs("CausalConvWithState", inputs, varied, output_count=2, **options)
    inputs = [CUBE, floats(3, 4, 5, seed=1), integers(0, 1, 2)]
    yield from pairs("TensorScatter", inputs, {"axis": (1, 2)}, {"mode": "circular"}, **options)


def training():
    padded = {"strides": [2, 2]}
    varied = {
        "auto_pad": ("SAME_UPPER", "SAME_LOWER"),
        "dilations": ([1, 2], [2, 1]),
        "group": (1, 2),
        "output_padding": ([0, 1], [1, 0]),
        "output_shape": ([12, 13], [13, 12]),
        "pads": ([1, 0, 0, 0], [0, 0, 1, 0]),
        "strides": ([1, 2], [2, 1]),
    }
    yield from pairs("ConvTranspose", [IMAGE, floats(4, 2, 3, 3)], varied, padded)
    varied = {"ignore_index": (0, 1), "reduction": ("mean", "sum")}
    for name in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        yield from pairs(name, [SQUARE, integers(0, 1, 3, 1)], varied, opset=18)
    scattered = [SQUARE, integers([2, 0], [1, 3]), floats(2, 2)]
    reduction = {"reduction": ("none", "add")}
    yield from pairs("Scatter", scattered, {"axis": SWITCH}, opset=9)
    yield from pairs("ScatterElements", scattered, {"axis": SWITCH} | reduction)
    yield from pairs("ScatterND", [*scattered[:2], floats(2)], reduction)


def by_reference_in_float32(proto, inputs):
    """The reference's Adam promotes its result to float64."""
    return [output.astype(np.float32) for output in by_reference(proto, inputs)]


def optimizers():
    state = [np.array(0.5, np.float32), np.array(3), *CHANNELS]
    for name, moments, attributes in (
        ("Adagrad", 1, "decay_factor epsilon norm_coefficient"),
        ("Adam", 2, "alpha beta epsilon norm_coefficient norm_coefficient_post"),
        ("Momentum", 1, "alpha beta norm_coefficient"),
    ):
        varied = dict.fromkeys(attributes.split(), FRACTIONS)
        others = dict.fromkeys(varied, 0.5) | {"domain": TRAINING}
        if name == "Momentum":
            varied["mode"] = ("standard", "nesterov")
            others["mode"] = "standard"
        options = {"output_count": 1 + moments, "oracle": by_reference_in_float32}
        yield from pairs(name, state[: 4 + moments], varied, others, **options)


def microsoft(operator, inputs, varied, output_count=1, **others):
    others["domain"] = MICROSOFT
    return pairs(operator, inputs, varied, others, output_count=output_count)


def microsoft_layers():
    row, ids = CHANNELS[0], np.int32([[1, 3, 0]])
    epsilon = {"epsilon": EPSILONS}
    yield from microsoft("QuickGelu", [SQUARE], {"alpha": FRACTIONS})
    flags = dict.fromkeys(("transA", "transB", "transBatchA", "transBatchB"), SWITCH)
    yield from microsoft("FusedMatMul", [floats(3, 3, 3)] * 2, flags | {"alpha": FRACTIONS})
    filtered = [IMAGE, floats(2, 4, 3, 3)]
    varied = {"activation": ("Tanh", "Sigmoid"), "auto_pad": ("VALID", "SAME_UPPER")}
    varied |= {
        "pads": ([0] * 4, [1] * 4),
        "strides": ([1, 1], [2, 1]),
        "dilations": ([1, 1], [2, 1]),
    }
    yield from microsoft("FusedConv", filtered, varied)
    slopes = {"activation_params": ([0.25], [0.75])}
    yield from microsoft("FusedConv", filtered, slopes, activation="LeakyRelu")
    yield from pairs("SimplifiedLayerNormalization", [SQUARE, row], epsilon)
    yield from microsoft("SkipLayerNormalization", [SQUARE, SQUARE, row], epsilon)
    yield from microsoft("SkipSimplifiedLayerNormalization", [SQUARE, SQUARE, row], epsilon)
    embedding = [ids, None, SQUARE, SQUARE, None, row, row]
    yield from microsoft("EmbedLayerNormalization", embedding, epsilon, 2)


def microsoft_attention():
    x, kept, cache = floats(1, 3, 32), np.int32([[1, 1, 0]]), floats(4, 8)
    varied = {"num_heads": (1, 2), "scale": FRACTIONS, "unidirectional": SWITCH}
    varied["mask_filter_value"] = (-1.0, -100.0)
    projection = [x, floats(32, 12) / 8, floats(12), kept]
    sizes = {"qkv_hidden_sizes": ([4, 4, 4], [2, 2, 8])}
    yield from microsoft("Attention", projection, varied | sizes, num_heads=2)
    yield from microsoft("MultiHeadAttention", [x / 4, x, x, None, kept], varied, num_heads=2)
    yield from microsoft("RotaryEmbedding", [x, integers(1), cache, cache], {"interleaved": SWITCH})
    inputs = [x / 4, x, x, None, None, np.int32([2]), np.array(3, np.int32), cache, cache]
    varied = {"scale": FRACTIONS, "softcap": FRACTIONS, "local_window_size": (-1, 2)}
    varied |= {"do_rotary": SWITCH, "rotary_interleaved": SWITCH}
    heads = {"num_heads": 2, "kv_num_heads": 2, "do_rotary": 1}
    yield from microsoft("GroupQueryAttention", inputs, varied, 3, **heads)


def microsoft_quantization():
    steps = [np.array(0.031, np.float32), np.array(60, np.uint8)]
    out = [np.array(0.0173, np.float32), np.array(99, np.uint8)]
    image = [np.uint8(np.clip(floats(1, 4, 4, 4) * 20 + 60, 0, 127)), *steps]
    square = [image[0][0, 0], *steps]
    varied = {"alpha": FRACTIONS, "transA": SWITCH, "transB": SWITCH}
    yield from microsoft("QGemm", square * 2, varied)
    yield from microsoft("QLinearLeakyRelu", image + out, {"alpha": FRACTIONS})
    yield from microsoft("QLinearConcat", out + image * 2, {"axis": SWITCH})
    layouts = {"channels_last": SWITCH}
    yield from microsoft("QLinearGlobalAveragePool", image + out, layouts)
    varied = dict.fromkeys(("ceil_mode", "count_include_pad"), SWITCH) | layouts
    varied |= {"kernel_shape": ([2, 2], [3, 2]), "strides": ([1, 1], [2, 1])}
    varied["pads"] = ([0] * 4, [1] * 4)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield from microsoft("QLinearAveragePool", image + out, varied, **window, pads=[1, 0, 0, 0])
    varied = {"auto_pad": ("VALID", "SAME_UPPER")}
    yield from microsoft("QLinearAveragePool", image + out, varied, kernel_shape=[2, 2])
    fine = [np.array(1 / 256, np.float32), np.array(0, np.uint8)]
    varied = {"axis": (1, 2), "opset": (12, 13)}
    yield from microsoft("QLinearSoftmax", image + fine, varied, axis=2, opset=13)
    lines = [CHANNELS[0], np.uint8([1, 2, 3, 4])]
    yield from microsoft("QuantizeLinear", [SQUARE, *lines], {"axis": SWITCH})
    yield from microsoft("DequantizeLinear", [square[0], *lines], {"axis": SWITCH})


FAMILIES = (activations, elementwise, constants, shapes_and_movement, sums, windows)
FAMILIES += (einsum, ordering, quantization, signals)
FAMILIES += (normalizations, attention, resizing, training, optimizers)
FAMILIES += (sampling, time_steps)
FAMILIES += (microsoft_layers, microsoft_attention, microsoft_quantization)
PAIRS = [pair for family in FAMILIES for pair in family()]

WITHOUT_PAIR = {
    (None, "consumed_inputs"): "it was a hint about memory",
    (None, "broadcast"): "it only permits shapes that are otherwise refused",
    (None, "seed"): RANDOM,
    ("Attention", "kv_num_heads"): FIXED_BY_SHAPES,
    ("Attention", "q_num_heads"): FIXED_BY_SHAPES,
    ("Attention", "softmax_precision"): PRECISION,
    ("Conv", "group"): FIXED_BY_SHAPES,
    ("Conv", "kernel_shape"): FIXED_BY_SHAPES,
    ("ConvInteger", "group"): FIXED_BY_SHAPES,
    ("ConvInteger", "kernel_shape"): FIXED_BY_SHAPES,
    ("ConvTranspose", "kernel_shape"): FIXED_BY_SHAPES,
    ("DeformConv", "group"): FIXED_BY_SHAPES,
    ("DeformConv", "kernel_shape"): FIXED_BY_SHAPES,
    ("DeformConv", "offset_group"): FIXED_BY_SHAPES,
    ("Dropout", "is_test"): RANDOM,
    ("Dropout", "ratio"): RANDOM,
    ("Gradient", "xs"): NAMES_TENSORS,
    ("Gradient", "y"): NAMES_TENSORS,
    ("Gradient", "zs"): NAMES_TENSORS,
    ("GroupNormalization", "stash_type"): PRECISION,
    ("QLinearConv", "group"): FIXED_BY_SHAPES,
    ("QLinearConv", "kernel_shape"): FIXED_BY_SHAPES,
    ("Range", "stash_type"): PRECISION,
    ("RMSNormalization", "stash_type"): PRECISION,
    ("TopK", "sorted"): "0 allows any order, and gets the sorted one too",
    ("ReverseSequence", "batch_axis"): "it must be the axis that time_axis is not",
    ("ReverseSequence", "time_axis"): "it must be the axis that batch_axis is not",
    ("RotaryEmbedding", "rotary_embedding_dim"): FIXED_BY_SHAPES,
    ("Split", "num_outputs"): "it must equal the number of outputs",
    ("TensorScatter", "mode"): "the modes differ only where the linear one fails",
}
WITHOUT_PAIR |= {
    (f"Random{name}{like}", attribute): RANDOM
    for name, own in (("Normal", ("mean", "scale")), ("Uniform", ("low", "high")))
    for like in ("", "Like")
    for attribute in (*own, "dtype", "shape")
}
WITHOUT_PAIR |= {
    (operator, attribute): reason
    for operator, attributes, reason in (
        ("Attention", "do_rotary past_present_share_buffer rotary_embedding_dim", REFUSED),
        ("EmbedLayerNormalization", "mask_index_type", "it says whether an output is used"),
        ("FusedConv", "group kernel_shape", FIXED_BY_SHAPES),
        ("GroupQueryAttention", "num_heads kv_num_heads", FIXED_BY_SHAPES),
        ("GroupQueryAttention", "qk_output", REFUSED),
        ("GroupQueryAttention", "k_norm_epsilon q_norm_epsilon qk_norm_epsilon", REFUSED),
        ("GroupQueryAttention", "k_quant_type v_quant_type kv_cache_bit_width", REFUSED),
        ("RotaryEmbedding", "is_packed_batching scale", REFUSED),
        ("SimplifiedLayerNormalization", "axis", FIXED_BY_SHAPES),
        ("SimplifiedLayerNormalization", "stash_type", PRECISION),
    )
    for attribute in attributes.split()
}
