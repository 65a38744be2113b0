"""Quantization, and operators on quantized values."""

import functools
from collections.abc import Iterator

from operators.case import BYTES, FLOAT, FLOATS, Pick, Variant, case, fixed, indices, w, x

SCALES = (0.01, 0.02)
SCALE = fixed(0.05, FLOAT)
# A scale and a zero point, for an activation and for a weight.
ACTIVATION = SCALE, fixed(3)
WEIGHT = SCALE, fixed(0, "int8")
# Without VNNI, ONNX Runtime's sums of pairs saturate on larger weights.
SEVEN_BITS = (-63, 64)
BYTE = (0, 100)

packed = functools.partial(w, span=(0, 256), type="uint8")
# A result may be a step or two from ONNX Runtime's.
rounded = functools.partial(case, types=BYTES, tolerance=0.03)


def conversions(pick: Pick) -> Iterator[Variant]:
    shape = rows, columns = pick((2, 32), (512, 768))
    for target in BYTES.split():
        step = fixed(0.05), fixed(3, target)
        yield rounded("QuantizeLinear", f"to-{target}", x(*shape), *step, types=FLOATS)
    for axis, label in ((0, "rows"), (1, "columns")):
        scales = w(shape[axis], span=SCALES, type=FLOAT)
        zeros = w(shape[axis], type="int8")
        yield rounded("QuantizeLinear", label, x(*shape), scales, zeros, axis=axis, types=FLOAT)
        yield case("DequantizeLinear", label, x(*shape), scales, axis=axis, types=BYTES)
    blocks = w(rows, columns // 32, span=SCALES, type=FLOAT)
    blocked = {"axis": 1, "block_size": 32}
    yield rounded("QuantizeLinear", "blocks", x(*shape), blocks, types=FLOAT, **blocked)
    yield case("DequantizeLinear", "blocks", x(*shape), blocks, types=BYTES, **blocked)
    integers = f"{BYTES} int16 uint16 int32 float8e4m3fn"
    yield case("DequantizeLinear", "tensor", x(*shape), SCALE, types=integers)
    half = fixed(0.05, "float16"), fixed(3)
    yield case("DequantizeLinear", "to-float16", x(*shape), *half, types=BYTES)
    yield rounded("DynamicQuantizeLinear", "plain", x(*shape), outputs=3, types=FLOAT)
    step = SCALE, fixed(3, "uint8")
    yield rounded("com.microsoft.QuantizeLinear", "plain", x(*shape), *step, types=FLOAT)
    yield case("com.microsoft.DequantizeLinear", "plain", x(*shape), *ACTIVATION, types=BYTES)


def integer_matmuls(pick: Pick) -> Iterator[Variant]:
    rows, depth, columns = pick((2, 8, 4), (128, 768, 768))
    left, weight = x(rows, depth, span=BYTE), w(depth, columns, span=SEVEN_BITS, type="int8")
    result = fixed(pick(0.5, 5.0), FLOAT), fixed(60)
    yield case("MatMulInteger", "weight", left, weight, fixed(3), types=BYTES)
    yield case("MatMulInteger", "one-row", x(1, depth, span=BYTE), weight, fixed(3), types="uint8")
    both = x(4, rows, 64, span=BYTE), x(4, 64, rows, span=BYTE), fixed(3), fixed(5)
    yield case("MatMulInteger", "dynamic", *both, types="uint8")
    product = left, *ACTIVATION, weight, *WEIGHT
    yield rounded("QLinearMatMul", "weight", *product, *result)
    yield rounded("com.microsoft.QGemm", "bias", *product, w(columns, type="int32"), *result)
    scales = w(columns, span=SCALES, type=FLOAT)
    to_float = left, weight, SCALE, scales, fixed(3)
    yield case("com.microsoft.MatMulIntegerToFloat", "weight", *to_float, types=BYTES)
    dynamic = functools.partial(rounded, types=FLOAT)
    yield dynamic("com.microsoft.DynamicQuantizeMatMul", "weight", x(rows, depth), weight, scales)
    width = pick(8, 256)
    projection = w(width, 3 * width, type="int8"), w(3 * width, type=FLOAT)
    steps = fixed(0.01, FLOAT), fixed(0.01, FLOAT), None, fixed(5), WEIGHT[1]
    attended = x(1, rows, width), *projection, *steps
    yield rounded("com.microsoft.QAttention", "plain", *attended, num_heads=4, types="uint8")
    step = fixed([0.01]), fixed([0], "int8")
    for label, size in (("forward", width // 2), ("narrow", pick(2, 16))):
        matrix = w(1, size, 4 * size, type="int8")
        layer = x(pick(2, 50), 1, size), matrix, matrix, *[None] * 5, *step, *step
        yield dynamic("com.microsoft.DynamicQuantizeLSTM", label, *layer, hidden_size=size)


def weight_only(pick: Pick) -> Iterator[Variant]:
    depth, columns = pick((32, 8), (1024, 1024))
    blocks = depth // 32
    sizes = {"K": depth, "N": columns, "block_size": 32, "types": FLOATS}
    scales = w(columns * blocks, span=SCALES)
    for rows in (1, 2, pick(4, 64)):
        label = {1: "one-row", 2: "two-rows"}.get(rows, "rows")
        left = x(rows, depth)
        nbits = functools.partial(case, "com.microsoft.MatMulNBits", **sizes)
        four, eight = packed(columns, blocks, 16), packed(columns, blocks, 32)
        yield nbits(f"4-bits-{label}", left, four, scales, bits=4)
        yield nbits(f"8-bits-{label}", left, eight, scales, bits=8)
        yield nbits(f"int8-{label}", left, four, scales, bits=4, accuracy_level=4, tolerance=0.03)
        codes = packed(depth * columns // 2)
        yield case("com.microsoft.MatMulBnb4", label, left, codes, scales, quant_type=1, **sizes)
        # ONNX Runtime turns these into MatMulNBits, and rounds the activations to int8.
        qdq = functools.partial(rounded, "DequantizeLinear", types=FLOATS)
        nodes = "m = DequantizeLinear<axis=0, block_size=32>(b, c) y0 = MatMul(a, m)"
        weight = w(depth, columns, span=(-8, 8), type="int4"), w(blocks, columns, span=SCALES)
        yield qdq(f"int4-matmul-{label}", left, *weight, nodes=nodes)
        nodes = "m = DequantizeLinear<axis=1>(b, c) y0 = MatMul(a, m)"
        weight = w(depth, columns, type="int8"), w(columns, span=SCALES)
        yield qdq(f"int8-matmul-{label}", left, *weight, nodes=nodes)
    zeros = packed(columns, (blocks + 1) // 2)
    yield nbits("zero-points", x(1, depth), four, scales, zeros, bits=4)
    table = w(columns, depth, span=(-8, 8), type="int4"), indices(pick(2, 256), below=columns)
    gathered = *table, w(columns, blocks, span=SCALES)
    yield case("com.microsoft.GatherBlockQuantized", "int4", *gathered, block_size=32)


def layers(pick: Pick) -> Iterator[Variant]:
    channels, side = pick((4, 4), (64, 56))
    image, last = x(1, channels, side, side, span=BYTE), x(1, side, side, channels, span=BYTE)
    one, other = (image, *ACTIVATION), (image, fixed(0.03, FLOAT), fixed(5))
    result = fixed(pick(0.5, 2.0), FLOAT), fixed(60)
    filters = w(channels, channels, 3, 3, type="int8")
    yield case("ConvInteger", "3x3", image, w(channels, channels, 3, 3), fixed(3), types=BYTES)
    for label, weight, group in (
        ("3x3", filters, 1),
        ("1x1", w(channels, channels, 1, 1, type="int8"), 1),
        ("depthwise", w(channels, 1, 3, 3, type="int8"), channels),
    ):
        yield rounded("QLinearConv", label, *one, weight, *WEIGHT, *result, group=group)
    stem = x(1, 3, 4 * side, 4 * side, span=BYTE), *ACTIVATION, w(32, 3, 3, 3, type="int8")
    yield rounded("QLinearConv", "stem", *stem, *WEIGHT, *result, strides=[2, 2])
    depthwise = image, w(channels, 1, 3, 3), fixed(3)
    yield case("ConvInteger", "depthwise", *depthwise, group=channels, types="uint8")
    shifted = functools.partial(case, "ConvInteger", types="uint8")
    zeros = fixed(3), fixed(5)
    yield shifted("groups-of-4", image, w(channels, 4, 3, 3), *zeros, group=channels // 4)
    yield shifted("stem", stem[0], w(32, 3, 3, 3), *zeros, strides=[2, 2])
    convolved = last, *ACTIVATION, filters, *WEIGHT, *result
    yield rounded("com.microsoft.QLinearConv", "nhwc", *convolved, channels_last=1)
    wider = fixed(0.1, FLOAT), fixed(2)
    unit = fixed(1 / 256, FLOAT), fixed(0)
    halved = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield rounded("com.microsoft.QLinearAdd", "same", *one, *other, *wider)
    yield rounded("com.microsoft.QLinearMul", "same", *one, *other, *wider)
    gates = x(1, channels, 1, 1, span=BYTE), *other[1:]
    yield rounded("com.microsoft.QLinearMul", "channel", *one, *gates, *wider)
    yield rounded("com.microsoft.QLinearLeakyRelu", "plain", *one, *wider, alpha=0.1)
    yield rounded("com.microsoft.QLinearSigmoid", "plain", *one, *unit)
    yield rounded("com.microsoft.QLinearSoftmax", "last", *one, *unit, opset_=13, tolerance=0.1)
    yield rounded("com.microsoft.QLinearConcat", "channels", *wider, *one, *other, axis=1)
    condition = x(1, channels, side, side, type="bool")
    yield rounded("com.microsoft.QLinearWhere", "same", condition, *one, *other, *wider)
    yield rounded("com.microsoft.QLinearAveragePool", "2x2", *one, *wider, **halved)
    yield rounded("com.microsoft.QLinearGlobalAveragePool", "nchw", *one, *ACTIVATION)
    yield case("com.microsoft.NhwcMaxPool", "2x2", last, types=BYTES, **halved)
    length, width = pick((2, 8), (128, 768))
    ids = x(1, length, span=(0, 100), type="int32"), x(1, length, span=(0, 2), type="int32")
    tables = w(100, width), w(length, width), w(2, width), w(width), w(width)
    embedded = *ids, *tables, None, *[SCALE] * 5, *[fixed(3)] * 5
    yield case("com.microsoft.QEmbedLayerNormalization", "bert", *embedded, outputs=2, types=BYTES)


def cases(pick: Pick) -> Iterator[Variant]:
    for table in (conversions, integer_matmuls, weight_only, layers):
        yield from table(pick)
