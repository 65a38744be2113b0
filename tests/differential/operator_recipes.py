"""Recipes for random graphs that add one operator, with any operands that it needs."""

import math

import numpy as np
from graph_builder import AT_LEAST_1, AT_LEAST_2, TYPES, fixed, recipe, require
from onnx import helper

ACTIVATIONS = "Relu Sigmoid Tanh LeakyRelu Elu Selu HardSigmoid HardSwish Softplus Gelu Mish"
FUNCTIONS = """Abs Neg Exp Log Sqrt Reciprocal Erf Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh
    Atanh Floor Ceil Round Sign Softsign Celu ThresholdedRelu Shrink Swish IsNaN IsInf Identity"""
REDUCTIONS = "Sum Mean Max Min Prod L1 L2 SumSquare LogSum LogSumExp"
ON_SIZES = {
    "Add": int.__add__,
    "Mul": int.__mul__,
    "Div": lambda a, b: int(a / b),
    "Mod": int.__mod__,
    "Max": max,
    "Min": min,
}

# ---- Pointwise ----


@recipe(8)
def unary(b):
    b.add(b.word(b.pick((ACTIVATIONS, FUNCTIONS, FUNCTIONS))), b.value(kinds="fiu"))


@recipe(10)
def binary(b):
    x = b.value(kinds="fiu")
    operands = [x, b.partner(x) if b.chance(0.9) else b.value()]
    b.random.shuffle(operands)
    names = "Add Add Sub Mul Mul Min Max Sum Mean Equal Less Greater LessOrEqual GreaterOrEqual"
    name = b.word(names + " Div Div Pow" * (x.dtype.kind == "f"))
    # Inference lets the old forms, which do not broadcast, through unchecked.
    require(b.opset >= 8 or len({item.shape for item in operands}) == 1 or name in "Add Sub Mul")
    b.add(name, *operands)


@recipe(3)
def with_a_constant(b):
    x = b.value(kinds="fiu")
    exponents = (2, 2, 3, 1, 0, 0.5, -1, -0.5) if x.dtype.kind == "f" else (1, 2, 3)
    b.pick(
        [
            lambda: b.add("Pow", x, b.constant(b.pick(exponents), x.dtype)),
            lambda: b.add("Div", x, b.constant(b.pick((1, 2, 3)), x.dtype)),
            lambda: b.add("Mod", x, b.constant(3, x.dtype), fmod=int(x.dtype.kind == "f")),
            lambda: b.add("Clip", x, min=b.maybe(x.dtype.type(0)), max=b.maybe(x.dtype.type(2))),
            lambda: b.add("PRelu", x, b.partner(x)),
        ]
    )()


@recipe(2)
def logic(b):
    x = b.value(kinds="iub")
    names = "And Or Xor Not" if x.dtype.kind == "b" else "BitwiseAnd BitwiseXor BitwiseNot"
    name = b.word(names)
    b.add(name, x, *([] if name.endswith("Not") else [b.partner(x)]))


@recipe(2)
def where(b):
    x = b.value()
    b.add("Where", b.partner(x, np.dtype(bool)), *b.random.sample([x, b.partner(x)], 2))


@recipe(3)
def cast(b):
    x = b.value()
    for dtype in (b.pick(TYPES), b.pick((x.dtype, b.usual_type)))[: b.between(1, 2)]:
        x = b.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@recipe(1)
def quantized(b):
    x = b.value(kinds="f")
    scale = b.constant(b.pick((0.03, 0.25)), x.dtype)
    zero_point = b.constant(b.between(0, 100), b.pick((np.uint8, np.int8)))
    b.add("DequantizeLinear", b.add("QuantizeLinear", x, scale, zero_point), scale, zero_point)


# ---- Views and movement ----


@recipe(5)
def transpose(b):
    x = b.value(AT_LEAST_2)
    b.add("Transpose", x, perm=b.random.sample(range(x.rank), x.rank))


@recipe(4)
def part(b):
    x = b.value(AT_LEAST_1)
    axes = b.axes(x)[:2]
    bounds = [(0, 99, 1), (1, 99, 1), (0, -1, 1), (-2, 99, 1), (1, 3, 1), (0, 1, 1)]
    bounds += [(0, 99, 2), (1, 99, 3), (-1, -99, -1), (-1, 0, -2)] * (b.opset >= 10)
    starts, ends, steps = map(list, zip(*b.random.choices(bounds, k=len(axes)), strict=True))
    b.add("Slice", x, starts=starts, ends=ends, axes=axes, steps=steps if b.opset >= 10 else None)


@recipe(4)
def reshape(b):
    """Joins two axes, or splits one."""
    x = b.value(AT_LEAST_1)
    axis = b.between(0, x.rank - 1)
    if b.chance():
        require(axis + 1 < x.rank and all(min(size) > 0 for size in x.shape[:axis]))
        target = [-1, *(x.static(i) for i in range(axis + 2, x.rank))]
    else:
        factor = b.pick([n for n in range(1, 9) if x.static(axis) % n == 0])
        target = [factor, x.static(axis) // factor, *(x.static(i) for i in range(axis + 1, x.rank))]
    b.add("Reshape", x, shape=[0] * axis + target)


@recipe(3)
def change_rank(b):
    x = b.value()
    ones = [axis for axis, size in enumerate(x.shape) if size == fixed(1)]
    b.pick(
        [
            lambda: b.add("Unsqueeze", x, axes=[b.between(0, x.rank)]),
            lambda: b.add("Squeeze", x, axes=[b.pick(ones)]),
            lambda: b.add("Flatten", x, axis=b.between(0, x.rank)),
        ]
    )()


@recipe(3)
def by_computed_shape(b):
    x = b.value(AT_LEAST_1)
    order = b.random.sample(range(x.rank), x.rank)
    sizes = b.add("Gather", b.add("Shape", x), indices=order)
    shape = [x.shape[axis] for axis in order]
    if b.chance():
        has_zero = any(0 in size for size in shape)
        b.add("Reshape", x, sizes, allowzero=1 if has_zero else None, result_shape=shape)
    else:
        small = b.operand([1 if b.chance() else size for size in shape], x.dtype)
        b.add("Expand", small, sizes, result_shape=shape)


@recipe(2)
def repeat(b):
    x = b.value(AT_LEAST_1)
    if b.chance():
        b.add("Tile", x, repeats=[b.pick((1, 1, 2, 3)) for _ in x.shape])
    else:
        b.add("Expand", x, shape=[2, *(3 if size == fixed(1) else 1 for size in x.shape)])


@recipe(3)
def concat(b):
    x = b.value(AT_LEAST_1)
    axis = b.axis(x)
    shape = list(x.shape)
    shape[axis] = b.size()
    parts = [x, b.operand(shape, x.dtype), x]
    b.add("Concat", *b.random.sample(parts, b.between(1, 3)), axis=axis)


@recipe(1)
def split(b):
    x = b.value(AT_LEAST_1)
    axis = b.axis(x)
    first = b.between(1, x.static(axis) - 1)
    b.add("Split", x, results=2, axis=axis, split=[first, x.static(axis) - first])


@recipe(2)
def pad(b):
    x = b.value(AT_LEAST_1)
    mode = b.word("constant constant edge reflect" + " wrap" * (b.opset >= 19))
    most = [2 if mode == "constant" else max(min(min(size) - 1, 2), 0) for size in x.shape]
    least = [-1 if mode == "constant" and min(size) > 2 else 0 for size in x.shape]
    b.add("Pad", x, pads=list(map(b.between, least * 2, most * 2)), mode=mode)


@recipe(3)
def by_index(b):
    x = b.value(AT_LEAST_1)
    axis = b.axis(x)
    size = min(x.shape[axis])
    require(size > 0)
    lowest = -size if b.opset >= 11 else 0
    if b.chance(0.6):
        indices = b.numbers.integers(lowest, size, b.pick(([], [1], [3], [2, 2])))
        b.add("Gather", x, indices=np.asarray(indices), axis=axis)
        return
    shape = [min(sizes) for sizes in x.shape]
    if b.chance():
        b.add("GatherElements", x, indices=b.numbers.integers(lowest, size, shape), axis=axis)
    else:
        indices = b.constant(b.numbers.random(shape).argsort(axis))
        b.add("ScatterElements", x, indices, b.operand(shape, x.dtype), axis=axis)


@recipe(2)
def rearrange(b):
    x = b.value((4,))
    if b.chance():
        b.add("Trilu", x, k=np.int64(b.between(-2, 2)), upper=b.between(0, 1))
    elif b.chance():
        require(x.static(1) % 4 == 0)
        b.add("DepthToSpace", x, blocksize=2, mode=b.word("DCR CRD"))
    else:
        require(x.static(2) % 2 == 0 and x.static(3) % 2 == 0)
        b.add("SpaceToDepth", x, blocksize=2)


@recipe(2)
def by_coordinates(b):
    x = b.value(AT_LEAST_2)
    limits = [min(size) for size in x.shape[:2]]
    require(min(limits) > 0)
    if b.chance():
        b.add("GatherND", x, indices=b.numbers.integers(0, limits, (3, 2)))
    else:
        rows = b.constant(b.numbers.permutation(limits[0])[:2, None])
        b.add("ScatterND", x, rows, b.operand([rows.shape[0], *x.shape[1:]], x.dtype))


@recipe(2)
def from_sizes(b):
    """Arithmetic on sizes, which the tracer does symbolically, and a tensor of that length."""
    x = b.value(AT_LEAST_1)
    axis, operand = b.between(0, x.rank - 1), b.pick((-3, 1, 2, 3))
    name, function = b.pick(list(ON_SIZES.items()))
    require(b.opset >= 12)
    size = b.add("Gather", b.add("Shape", x), indices=np.int64(axis))
    limit = b.add(name, b.add("Sub", size, b.constant(2)), b.constant(operand))
    length = tuple(max(function(each - 2, operand), 0) for each in x.shape[axis])
    b.add("Range", b.constant(0), limit, b.constant(1), result_shape=[length])


# ---- Along axes ----


@recipe(5)
def reduce(b):
    x = b.value(AT_LEAST_1, "fiu")
    name = b.word(REDUCTIONS if x.dtype.kind == "f" else "Sum Max Min L1 SumSquare")
    b.add(f"Reduce{name}", x, axes=b.axes(x) if b.chance(0.9) else None, keepdims=b.between(0, 1))


@recipe(2)
def order(b):
    x = b.value(AT_LEAST_1, "fiu")
    axis = b.axis(x)
    count = b.between(1, min(x.shape[axis]))
    if b.chance():
        b.add(b.word("ArgMax ArgMin"), x, axis=axis, select_last_index=b.maybe(1))
    else:
        require(b.opset >= 10)
        b.add("TopK", x, K=[count], results=2, axis=axis, largest=b.maybe(0))


@recipe(1)
def running_sum(b):
    x = b.value(AT_LEAST_1, "fiu")
    b.add("CumSum", x, axis=np.int64(b.axis(x)), exclusive=b.maybe(1), reverse=b.maybe(1))


@recipe(3)
def softmax(b):
    x = b.value(AT_LEAST_1, "f")
    b.add(b.word("Softmax Softmax LogSoftmax Hardmax"), x, axis=b.pick((x.rank - 1, b.axis(x))))


@recipe(1)
def fourier(b):
    x = b.value((2, 3), "f")
    require(b.opset >= 17 and min(x.shape[1]) > 0)
    signal, is_inverse = b.add("Unsqueeze", x, axes=[x.rank]), b.between(0, 1)
    axis = np.int64(1) if b.opset >= 20 else 1
    b.add("DFT", signal, axis=axis, inverse=is_inverse, result_shape=[*x.shape, 2])


@recipe(1)
def reducing_scatter(b):
    x = b.value(AT_LEAST_1, "fi")
    axis, shape = b.axis(x), [min(sizes) for sizes in x.shape]
    require(b.opset >= 18 and shape[axis] > 0 and not b.specials)
    indices = b.constant(b.numbers.integers(shape[axis], size=shape))
    reduction = b.word("max min" if x.dtype.kind == "f" else "add mul max min")
    b.add("ScatterElements", x, indices, b.operand(shape, x.dtype), axis=axis, reduction=reduction)


def batch_normalized(b, x):
    channels = [x.static(1)]
    variance = b.constant(b.numbers.uniform(0.5, 2, channels), x.dtype)
    return b.add(
        "BatchNormalization", x, *(b.operand(channels, x.dtype) for _ in range(3)), variance
    )


@recipe(4)
def normalization(b):
    x = b.value(AT_LEAST_2, "f")
    axis = b.pick((x.rank - 1, b.between(1, x.rank - 1)))

    def two(shape):
        return b.operand(shape, x.dtype), b.operand(shape, x.dtype)

    b.pick(
        [
            lambda: b.add("LayerNormalization", x, *two(x.shape[axis:]), axis=axis),
            lambda: b.add("RMSNormalization", x, two(x.shape[axis:])[0], axis=axis),
            lambda: require(x.rank > 2) or b.add("InstanceNormalization", x, *two(x.shape[1:2])),
            lambda: batch_normalized(b, x),
            lambda: b.add(
                "GroupNormalization",
                x,
                *two(x.shape[1:2]),
                num_groups=math.gcd(x.static(1), 6),
                result_shape=x.shape,
            ),
            lambda: require(x.rank == 4) or b.add("LRN", x, size=3, alpha=0.5),
            lambda: b.add("LpNormalization", x, axis=axis, p=b.between(1, 2)),
        ]
    )()


# ---- What ends a segment ----


@recipe(1)
def compress(b):
    x = b.value(AT_LEAST_1)
    axis = b.between(0, x.rank - 1)
    require(b.symbols)
    kept = b.input([x.shape[axis]], bool)
    shape = list(x.shape)
    shape[axis] = tuple(int(array.sum()) for array in b.inputs[kept.name])
    b.add("Compress", x, kept, axis=axis, result_shape=shape)
