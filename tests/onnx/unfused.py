"""The operators that ONNX Runtime runs only on a GPU, spelled out for its CPU to compute."""

from onnx import helper
from small_models import by_onnxruntime, model, node

TO_CHANNELS_FIRST = [0, 3, 1, 2]
TO_CHANNELS_LAST = [0, 2, 3, 1]


def standard(operator, *arrays, **attributes):
    inputs = {f"x{i}": x for i, x in enumerate(arrays)}
    proto = model([node(operator, " ".join(inputs), **attributes)], inputs, opset=21)
    return by_onnxruntime(proto, inputs)[0]


def group_norm(x, scale, shift, *, groups, activation, channels_last=1, epsilon=1e-5):
    x = x.transpose(TO_CHANNELS_FIRST) if channels_last else x
    y = standard("GroupNormalization", x, scale, shift, num_groups=groups, epsilon=epsilon)
    y = y * standard("Sigmoid", y) if activation else y
    return [y.transpose(TO_CHANNELS_LAST) if channels_last else y]


def skip_group_norm(x, scale, shift, skip, bias=0, **attributes):
    total = x + (skip[:, None, None] if skip.ndim == 2 else skip) + bias
    return [*group_norm(total, scale, shift, **attributes), total]


def bias_split_gelu(x, bias):
    half = len(bias) // 2
    return [(x + bias)[..., :half] * standard("Gelu", (x + bias)[..., half:])]


def channels_last_convolution(x, weight, *bias, **attributes):
    images = (item.transpose(TO_CHANNELS_FIRST) for item in (x, weight))
    return [standard("Conv", *images, *bias, **attributes).transpose(TO_CHANNELS_LAST)]


FORMULAS = {
    "BiasAdd": lambda x, bias, skip: [x + bias + skip],
    "BiasSplitGelu": bias_split_gelu,
    "GemmFastGelu": lambda x, w, bias=0: [standard("Gelu", x @ w + bias, approximate="tanh")],
    "GroupNorm": group_norm,
    "NhwcConv": channels_last_convolution,
    "SkipGroupNorm": skip_group_norm,
}


def by_unfusing(proto, inputs):
    (fused,) = proto.graph.node
    attributes = {item.name: helper.get_attribute_value(item) for item in fused.attribute}
    return FORMULAS[fused.op_type](*inputs.values(), **attributes)[: len(fused.output)]
