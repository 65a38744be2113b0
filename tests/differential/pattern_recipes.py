"""Recipes for random graphs that reach the tuned kernels, and the patterns that passes seek."""

import math

import numpy as np
from graph_builder import AT_LEAST_1, IMAGES, SIZES, fixed, recipe, require
from onnx import TensorProto
from operator_recipes import ACTIVATIONS, batch_normalized

# ---- Matmuls, convolutions and pools, and what fuses behind them ----


def epilogue(b, y):
    for _ in range(b.between(0, 3)):
        if b.chance():
            y = b.add(b.word(ACTIVATIONS), y)
        else:
            y = b.add(b.word("Add Add Mul Sub"), *b.random.sample([y, b.partner(y)], 2))


def matrix(b, x, shape):
    """As it is, or as the transpose of another."""
    scale = 1 / math.sqrt(max(*fixed(shape[-2]), 1))
    if b.chance(0.7):
        return b.operand(shape, x.dtype, scale)
    rank = len(shape)
    swapped = b.operand([*shape[:-2], shape[-1], shape[-2]], x.dtype, scale)
    return b.add("Transpose", swapped, perm=[*range(rank - 2), rank - 1, rank - 2])


@recipe(7)
def matmul(b):
    x = b.value(AT_LEAST_1, b.pick(("f", "f", "f", "fi")))
    batch = [1 if b.chance(0.3) else size for size in x.shape[:-2]] if b.chance(0.3) else []
    if b.chance(0.1):
        y = b.add("MatMul", x, b.operand(x.shape[-1:], x.dtype))
    elif x.rank > 1 and b.chance(0.2):
        y = b.add("MatMul", matrix(b, x, [*batch, b.size(), x.shape[-2]]), x)
    else:
        y = b.add("MatMul", x, matrix(b, x, [*batch, x.shape[-1], b.size()]))
    epilogue(b, y)


@recipe(2)
def gemm(b):
    x = b.value((2,), "f")
    flips, columns = (b.between(0, 1), b.between(0, 1)), b.size()
    weight = b.operand([x.shape[1 - flips[0]], columns][:: 1 - 2 * flips[1]], x.dtype)
    bias = b.operand(b.pick(([], [columns], [x.shape[flips[0]], 1])), x.dtype)
    factors = {"alpha": b.maybe(0.5), "beta": b.maybe(2.0)}
    epilogue(b, b.add("Gemm", x, weight, bias, transA=flips[0], transB=flips[1], **factors))


@recipe(1)
def einsum(b):
    x = b.value((3,), "f")
    equation, axes = b.pick(
        [("abc,adc->abd", (0, 1, 2)), ("abc,cb->ab", (2, 1)), ("abc,b->c", (1,))]
    )
    b.add("Einsum", x, b.operand([x.shape[axis] for axis in axes], x.dtype), equation=equation)


def window(b, x, dilates):
    """It fits the padded input in every run, and no pad is as wide as the kernel."""
    kernel = [b.pick((1, 2, 3, 3, 5)) for _ in x.shape[2:]]
    dilations = [b.pick((1, 1, 1, 2)) if dilates else 1 for _ in kernel]
    pads = [b.between(0, size // 2) for size in kernel * 2]
    for axis, size in enumerate(x.shape[2:]):
        padded = min(size) + pads[axis] + pads[axis + len(kernel)]
        require(min(size) > 0 and padded > (kernel[axis] - 1) * dilations[axis])
    strides = [b.pick((1, 1, 2, 3)) for _ in kernel]
    options = {"kernel_shape": kernel, "strides": strides}
    is_automatic = (
        max(dilations) == 1 and b.chance(0.15) and min(map(int.__sub__, kernel, strides)) >= 0
    )
    options |= {"auto_pad": b.word("SAME_UPPER SAME_LOWER")} if is_automatic else {"pads": pads}
    return options | ({"dilations": dilations} if dilates else {})


@recipe(14)
def convolution(b):
    x = b.value(IMAGES, "f")
    channels, options = x.static(1), window(b, x, dilates=True)
    groups = b.pick((1, 1, channels, math.gcd(channels, 2)))
    each = b.pick((1, 1, 2) if groups == channels > 1 else SIZES)
    name = "Conv" if b.chance(0.8) else "ConvTranspose"
    shape = [groups * each, channels // groups] if name == "Conv" else [channels, each]
    scale = 1 / math.sqrt(channels // groups * math.prod(options["kernel_shape"]))
    weight = b.operand(shape + options["kernel_shape"], x.dtype, scale)
    # Whether padding times an infinite weight is NaN depends on the kernel.
    for array in b.inputs.get(weight.name, ()):
        np.nan_to_num(array, copy=False, posinf=1, neginf=-1)
    bias = b.maybe(b.operand([groups * each], x.dtype))
    y = b.add(name, x, weight, bias, group=groups, **options)
    epilogue(b, batch_normalized(b, y) if b.chance(0.3) else y)


@recipe(5)
def pool(b):
    x = b.value(IMAGES, "f")
    name = b.word("MaxPool MaxPool AveragePool AveragePool LpPool GlobalAveragePool GlobalMaxPool")
    options = window(b, x, dilates=name == "MaxPool" and b.opset >= 10 and b.chance(0.3))
    options["count_include_pad"] = b.maybe(1) if name == "AveragePool" else None
    options["ceil_mode"] = b.maybe(1) if b.opset >= 22 else None
    b.add(name, x, **({} if name.startswith("Global") else options))


@recipe(1)
def integer_matmul(b):
    x = b.value((2, 3, 4), "iu")
    x = b.add("Cast", x, to=TensorProto.UINT8)
    zero_point = b.maybe(b.constant(b.between(0, 255), np.uint8))
    if b.chance():
        b.add("MatMulInteger", x, b.operand([x.shape[-1], b.size()], np.int8), zero_point)
    else:
        require(x.rank > 2)
        options = window(b, x, dilates=True)
        weight = b.operand([b.pick(SIZES), x.static(1), *options["kernel_shape"]], np.uint8)
        b.add("ConvInteger", x, weight, zero_point, **options)


@recipe(3)
def resample(b):
    x = b.value((4,), "f")
    require(all(min(size) > 1 for size in x.shape[2:]))
    if b.chance(0.3):
        theta = b.constant(b.numbers.normal(size=(x.static(0), 2, 3)), x.dtype)
        aligns = b.between(0, 1)
        size = [x.static(0), 1, b.between(2, 5), b.between(2, 5)]
        grid = b.add("AffineGrid", theta, size=size, align_corners=aligns)
        padding = b.word("zeros border reflection")
        b.add("GridSample", x, grid, padding_mode=padding, align_corners=aligns)
        return
    scales = np.float32([1, 1, b.pick((0.5, 1, 2)), b.pick((0.75, 1.5, 2, 3))])
    places = b.maybe(b.word("asymmetric pytorch_half_pixel half_pixel_symmetric"))
    options = {"coordinate_transformation_mode": places if b.opset >= 19 else None}
    options["nearest_mode"] = b.maybe(b.word("floor ceil round_prefer_ceil"))
    mode = b.word("nearest linear" + " cubic" * (b.opset >= 11))
    b.add("Resize", x, scales=scales, mode=mode, **options)


@recipe(1)
def determinant(b):
    x = b.value((2, 3), "f")
    require(x.static(-1) < 9)
    b.add("Det", b.add("MatMul", matrix(b, x, [x.shape[-1], x.shape[-2]]), x))


# ---- Composites, as exporters spell them ----


@recipe(2)
def spelled_activation(b):
    x = b.value(kinds="f")
    if b.chance():
        b.add("Mul", *b.random.sample([x, b.add(b.word("Sigmoid HardSigmoid"), x)], 2))
        return
    root, one, half = (b.constant(number, x.dtype) for number in (math.sqrt(2), 1, 0.5))
    factors = b.random.sample([x, half, b.add("Add", b.add("Erf", b.add("Div", x, root)), one)], 3)
    b.add("Mul", b.add("Mul", *factors[:2]), factors[2])


@recipe(3)
def spelled_normalization(b):
    """Now and then over another axis than the last, which must not be taken for the pattern."""
    x = b.value(AT_LEAST_1, "f")

    def mean(y):
        return b.add("ReduceMean", y, axes=[x.rank - 1] if b.chance(0.85) else b.axes(x))

    y = b.add("Sub", x, mean(x)) if b.chance() else x
    squares = b.add("Pow", y, b.constant(2, x.dtype)) if b.chance() else b.add("Mul", y, y)
    root = b.add("Sqrt", b.add("Add", mean(squares), b.constant(b.pick((1e-5, 0.1)), x.dtype)))
    y = b.add("Div", y, root) if b.chance() else b.add("Mul", y, b.add("Reciprocal", root))
    for name in ("Mul", "Add")[: b.between(0, 2)]:
        y = b.add(name, y, b.operand(x.shape[-1:], x.dtype) if b.chance(0.7) else b.partner(y))


@recipe(4)
def spelled_attention(b):
    q = b.value((2, 3, 4), "f")
    batch, keys = [1 if b.chance(0.2) else size for size in q.shape[:-2]], b.size()
    k = matrix(b, q, [*batch, q.shape[-1], keys])
    scale = b.constant(b.pick((0.25, 0.6, 2, -0.5)), q.dtype)
    if b.chance():
        scores = b.add("MatMul", b.add("Mul", q, scale), b.add("Mul", k, scale))
    else:
        scores = b.add(b.word("Mul Div"), b.add("MatMul", q, k), scale)
    zero = b.constant(0, q.dtype)
    if b.chance(0.4):
        hidden = b.constant(b.pick((-np.inf, -1e4)), q.dtype)
        mask = b.add("Where", b.partner(scores, np.dtype(bool)), zero, hidden)
        scores = b.add("Add", scores, mask)
    elif b.chance():
        scores = b.add("Add", scores, b.partner(scores))
    weights = b.add("Softmax", scores, axis=q.rank - 1)
    if b.chance(0.4):
        weights = b.add("Where", b.add("IsNaN", weights), zero, weights)
    b.add("MatMul", weights, b.operand([*batch, keys, b.size()], q.dtype))


@recipe(3)
def attention(b):
    q = b.value((4,), "f")
    groups, keys = b.pick((q.static(1), 1, math.gcd(q.static(1), 2))), b.size()
    k, v = (b.operand([q.shape[0], groups, keys, n], q.dtype) for n in (q.static(3), b.size()))
    mask = b.maybe(b.operand([q.shape[2], keys], b.pick((q.dtype, bool))))
    b.add("Attention", q, k, v, mask, is_causal=b.maybe(1), softcap=b.pick((None, None, 2.0)))
