"""Elementwise operators, casts, constants, random numbers and optimizers."""

import functools
import math
from collections.abc import Iterator

from operators.case import (
    BYTES,
    FLOAT,
    FLOATS,
    Pick,
    Variant,
    case,
    fixed,
    given,
    type_number,
    w,
    x,
)

UNARY = """Abs Asinh Atan BitwiseNot Ceil Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish
    IsInf IsNaN LeakyRelu Mish Neg Not Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Swish
    Tanh ThresholdedRelu com.microsoft.Gelu com.microsoft.FastGelu com.microsoft.QuickGelu"""
DOMAINS = {
    (-0.99, 0.99): "Acos Asin Atanh Tan",
    (1.0, 9.0): "Acosh Log Reciprocal Sqrt",
}
BINARY = """Add And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual
    Max Mean Min Mul Or Sub Sum Xor"""
CAST_TYPES = ("float32", "float16", "float64", "int32", "int64", "uint8", "int8", "bool")
POSITIVE = (1, 9)


def unary(pick: Pick) -> Iterator[Variant]:
    shape = pick((2, 8), (128, 3072))
    for name in UNARY.split():
        yield case(name, "plain", x(*shape))
    for span, names in DOMAINS.items():
        for name in names.split():
            yield case(name, "plain", x(*shape, span=span))
    yield case("Celu", "plain", x(*shape), alpha=1.5)
    yield case("Gelu", "tanh", x(*shape), approximate="tanh")
    yield case("Shrink", "plain", x(*shape), lambd=1.0, bias=1.0)
    yield case("Sin", "wide", x(*shape, span=(0, 4000)), types=FLOAT)
    yield case("Exp", "underflowing", x(*shape, span=(-120, 0)), types=FLOAT)
    yield case("Clip", "constant", x(*shape), fixed(0), fixed(6))
    yield case("Clip", "dynamic", x(*shape), given(0), given(1))
    yield case("Dropout", "inference", x(*shape))
    old = {"opset": 9, "types": FLOAT}
    yield case("Affine", "plain", x(*shape), alpha=2.0, beta=1.0, **old)
    yield case("Scale", "plain", x(*shape), scale=2.0, **old)
    yield case("ScaledTanh", "plain", x(*shape), alpha=2.0, beta=0.5, **old)
    yield case("ParametricSoftplus", "plain", x(*shape), alpha=2.0, beta=0.5, **old)


def binary(pick: Pick) -> Iterator[Variant]:
    shape = rows, columns = pick((2, 8), (128, 3072))
    image = pick((1, 2, 3, 3), (1, 128, 56, 56))
    divisor = x(*shape, span=POSITIVE)
    for name in BINARY.split():
        yield case(name, "same", x(*shape), x(*shape))
    for name in ("Add", "Mul", "Equal", "Less", "Max", "And"):
        yield case(name, "scalar", x(*shape), w())
    yield case("Add", "row", x(*shape), w(columns))
    yield case("Sub", "column", x(*shape), x(rows, 1))
    yield case("Mul", "channel", x(*image), x(1, image[1], 1, 1))
    yield case("Mul", "outer", x(rows, 1), x(1, columns))
    yield case("Sub", "last-of-3", x(rows * columns // 4, 3), w(3))
    yield case("Sub", "pairs", x(pick(3, 300), 1, 4), x(1, pick(2, 300), 4))
    yield case("Sum", "four", *[x(*shape)] * 4)
    yield case("Div", "same", x(*shape), divisor)
    yield case("Div", "scalar", x(*shape), fixed(7))
    yield case("Div", "column", x(*shape), x(rows, 1, span=POSITIVE))
    yield case("Mod", "fmod", x(*shape), divisor, fmod=1)
    yield case("Mod", "same", x(*shape), divisor, types="int32 int64 uint8")
    yield case("Mod", "scalar", x(*shape), fixed(7), types="int32 int64 uint8")
    yield case("Pow", "same", x(*shape, span=(1, 4)), x(*shape, span=(0, 4)))
    yield case("Pow", "square", x(*shape), fixed(2))
    yield case("Pow", "cube", x(*shape), fixed(3))
    yield case("Pow", "dynamic-square", x(*shape), given(2))
    yield case("Pow", "fraction", divisor, fixed(0.75), types="float32 float16 float64")
    yield case("Pow", "integer-power", x(*shape), x(*shape, span=(0, 4), type="int64"), types=FLOAT)
    yield case("BitShift", "left", x(*shape), x(*shape, span=(0, 4)), direction="LEFT")
    yield case("BitShift", "right-scalar", x(*shape), fixed(2), direction="RIGHT")
    yield case("PRelu", "channel", x(*image), w(image[1], 1, 1, span=(0, 2)))
    swish = "s = Sigmoid(a) g = Mul(a, s) y0 = Mul(g, b)"
    yield case("SwiGLU", "plain", x(*shape), x(*shape), stand_in=swish)
    yield case("Where", "same", x(*shape, type="bool"), x(*shape), x(*shape))
    yield case("Where", "mask", x(1, columns, type="bool"), x(*shape), w())
    yield case("Where", "scalars", x(*shape, type="bool"), fixed(0), fixed(1))
    yield case("com.microsoft.BiasGelu", "plain", x(*shape), w(columns))
    yield case("com.microsoft.FastGelu", "bias", x(*shape), w(columns))
    tokens = pick((1, 2, 320), (1, 1024, 320))
    summed = "s = Add(a, b) y0 = Add(s, c)"
    yield case("com.microsoft.BiasAdd", "plain", x(*tokens), w(320), x(*tokens), stand_in=summed)
    gated = "s = Add(a, b) l, r = Split<axis=-1, num_outputs=2>(s) g = Gelu(r) y0 = Mul(l, g)"
    wide = x(1, pick(1, 256), 2560)
    yield case("com.microsoft.BiasSplitGelu", "plain", wide, w(2560), stand_in=gated)


def broadcasts(pick: Pick) -> Iterator[Variant]:
    """The shapes of masks, anchors and images, whose inner axes are short or do not merge."""
    length, count = pick((3, 4), (197, 8400))
    typed = functools.partial(case, types="float32 float16 int64")
    scores = x(2, 6, length, length)
    yield typed("Add", "padding-mask", scores, x(2, 1, 1, length))
    yield typed("Add", "position-bias", scores, w(1, 6, length, length))
    yield typed("Where", "causal", w(1, 1, length, length, type="bool"), scores, w())
    yield typed("Where", "rows", x(count, 1, type="bool"), x(count, 4), x(count, 4))
    yield typed("Mul", "last-of-2", x(3, count, 2), w(1, count, 2))
    yield typed("Mul", "column-over-4", x(4 * count, 4), x(4 * count, 1))
    yield typed("Mul", "gates-7x7", x(2, count // 4, 7, 7), x(2, count // 4, 1, 1))
    yield typed("Min", "box-pairs", x(length, 1, 2), x(1, count // 4, 2))
    yield typed("Less", "outer", x(count // 4, 1), x(1, length))
    yield typed("Max", "three", x(length, count // 4), x(count // 4), x(length, 1))
    yield typed("Sub", "scalar-first", w(), x(length, count // 4))
    yield typed("Div", "scalar-first", fixed(100), x(length, count // 4, span=POSITIVE))
    yield typed("Mod", "dynamic-scalar", x(length, count // 4), given(7), types="int32 int64")
    yield case("Pow", "scalar-base", fixed(10000), x(length, count // 4, span=(0, 1)), types=FLOATS)
    for label, power in (("root", 0.5), ("inverse-root", -0.5)):
        yield case("Pow", label, x(length, count // 4, span=POSITIVE), fixed(power), types=FLOATS)
    yield case("And", "masks", x(2, 1, length, length), x(2, 1, 1, length))
    frame = pick((1, 3, 2, 2), (1, 3, 1080, 1920))
    yield case("Add", "beyond-cache", x(*frame), x(*frame), types=FLOAT)
    yield case("Cast", "beyond-cache", x(*frame), to=type_number(FLOAT), types="uint8")


def casts(pick: Pick) -> Iterator[Variant]:
    shape = pick((2, 8), (128, 3072))
    source = x(*shape, span=(0, 100))
    for target in CAST_TYPES:
        others = " ".join(name for name in CAST_TYPES if name != target)
        yield case("Cast", f"to-{target}", source, to=type_number(target), types=others)
    for target in ("bfloat16", "int16", "uint16", "uint32", "uint64", "float8e4m3fn"):
        yield case("Cast", f"to-{target}", source, to=type_number(target), types=FLOAT)
        yield case("Cast", "widen", source, to=type_number(FLOAT), types=target)
    count = pick(4, 4000)
    whole = given(lambda: [number % 1000 for number in range(count)])
    yield case("Cast", "to-string", whole, to=type_number("string"), types="float32 int64")
    digits = given(lambda: [str(number) for number in range(count)])
    for target in ("float32", "int64"):
        yield case("Cast", f"to-{target}", digits, to=type_number(target), types="string")
    yield case("CastLike", "float32", source, x(1, type=FLOAT), types="float16 int64 uint8")
    yield case("BitCast", "to-int32", x(*shape), to=type_number("int32"), types=FLOAT)
    yield case("BitCast", "to-int8", x(*shape), to=type_number("int8"), types=BYTES)


def sources(pick: Pick) -> Iterator[Variant]:
    shape = pick((2, 8), (128, 3072))
    count = math.prod(shape)
    added = "k = Constant<value_floats=[2.0]>() y0 = Add(a, k)"
    yield case("Constant", "added", x(*shape), nodes=added, types=FLOAT)
    yield case("ConstantOfShape", "zeros", given(shape, "int64"), types=FLOAT)
    yield case("EyeLike", "plain", x(*pick((3, 3), (640, 640))), hides_sizes=True)
    ranged = "float32 float64 int32 int64"
    for name in ("Range", "com.microsoft.Range"):
        yield case(name, "plain", given(0), given(count), given(1), types=ranged)
    random = {"tolerance": math.inf}
    for name in ("RandomNormal", "RandomUniform"):
        yield case(name, "plain", shape=shape, types=FLOAT, **random)
        yield case(name, "seeded", shape=shape, seed=1.0, types=FLOAT, **random)
        yield case(f"{name}Like", "plain", x(*shape), types="float32 float16 float64", **random)
    yield case("Bernoulli", "plain", x(*shape, span=(0, 1)), **random)
    yield case("Multinomial", "plain", x(*shape), sample_size=4, **random)
    training = fixed(0.1, FLOAT), fixed(True, "bool")
    yield case("Dropout", "training", x(*shape), *training, types=FLOATS, **random)


def optimizers(pick: Pick) -> Iterator[Variant]:
    shape = pick((2, 8), (128, 3072))
    step = given(0.1), given(3, "int64"), x(*shape), x(*shape)
    squares = x(*shape, span=POSITIVE)
    domain = "ai.onnx.preview.training"
    yield case(f"{domain}.Adagrad", "plain", *step, squares, outputs=2, types=FLOAT)
    yield case(f"{domain}.Adam", "plain", *step, x(*shape), squares, outputs=3, types=FLOAT)
    momentum = {"alpha": 0.9, "beta": 1.0, "mode": "standard", "norm_coefficient": 0.01}
    yield case(f"{domain}.Momentum", "plain", *step, x(*shape), outputs=2, types=FLOAT, **momentum)
    gradient = f"""p = Mul(a, a) s = ReduceSum<keepdims=0>(p)
        y0 = {domain}.Gradient<xs=["a"], y="s">(a)"""
    doubled = "y0 = Add(a, a)"
    yield case(
        f"{domain}.Gradient", "square", x(*shape), nodes=gradient, stand_in=doubled, types=FLOAT
    )


def cases(pick: Pick) -> Iterator[Variant]:
    for table in (unary, binary, broadcasts, casts, sources, optimizers):
        yield from table(pick)
