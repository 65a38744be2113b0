"""The quantized operators give the very bits that ONNX Runtime gives, on random data."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto
from small_models import (
    assert_gives,
    assert_refused,
    by_onnxruntime,
    floats,
    model,
    node,
    save,
    validate,
    write_data_sets,
)

INT8_TYPES = (np.uint8, np.int8)
ONE = np.float32(1)
RANDOM = np.random.default_rng(0)


def whole(dtype, *shape):
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(*shape, around=0.02):
    return np.asarray(RANDOM.uniform(around / 2, around * 2, shape), np.float32)


def case(operator, *arrays, opset=21, outputs="y", **attributes):
    """The first array is the input and the rest are initializers. None leaves one out."""
    named = {f"x{i}": np.asarray(x) for i, x in enumerate(arrays) if x is not None}
    names = " ".join("_" if x is None else f"x{i}" for i, x in enumerate(arrays))
    inputs = {"x0": named.pop("x0")}
    nodes = [node(operator, names, outputs, **attributes)]
    return model(nodes, inputs, outputs, named, opset=opset), inputs


def name_of(item):
    return item[0].graph.node[0].op_type if isinstance(item, tuple) else None


def assert_exactly(onnxrun, folder, proto, inputs, expected):
    path = save(folder, proto)
    write_data_sets(folder, [(inputs, expected)])
    report = validate(onnxrun, path, rtol=0, atol=0)
    assert report["status"] == "pass", report["message"]


def conversions():
    shape = (6, 37, 50)
    granularities = [
        ((), {}),
        ((1,), {}),
        ((37,), {}),
        ((6,), {"axis": 0}),
        ((50,), {"axis": -1}),
        ((6, 5, 50), {"block_size": 8}),
        ((6, 37, 5), {"block_size": 10, "axis": 2}),
        ((1, 37, 50), {"block_size": 1000, "axis": 0}),
    ]
    for dtype, (sizes, options) in itertools.product(
        (*INT8_TYPES, np.uint16, np.int16), granularities
    ):
        scale = scales(*sizes, around=4 / np.iinfo(dtype).max)
        zero_point = whole(dtype, *sizes)
        yield case("QuantizeLinear", floats(*shape), scale, zero_point, **options)
        yield case("DequantizeLinear", whole(dtype, *shape), scale, zero_point, **options)
    for opset in (10, 13, 19):
        yield case("QuantizeLinear", floats(99), scales(), opset=opset)
        yield case("DequantizeLinear", whole(np.int32, 99), scales(), opset=opset)
    # On and beside every half step, where a product with the reciprocal would round otherwise.
    for scale in (np.float32(0.25), np.float32(0.1), scales()):
        halves = np.arange(-300, 300, 0.5, np.float32) * scale
        x = np.concatenate([halves, np.nextafter(halves, ONE), np.float32([np.inf, -np.inf, 1e30])])
        yield case("QuantizeLinear", x, scale, np.int8(3))
    yield case("QuantizeLinear", floats(99), scales(), output_dtype=TensorProto.INT8)
    yield case("DequantizeLinear", whole(np.int8, 99), np.float16(0.013), np.int8(-7))
    for x in (floats(40, 51), abs(floats(99)), -abs(floats(99)), floats(5) * 0, floats()):
        yield case("DynamicQuantizeLinear", x, outputs="y scale zero_point")


# On x86 without VNNI, ONNX Runtime saturates pairs of products of uint8 and int8 at 16 bits.
def weights(dtype, *shape):
    return whole(dtype, *shape) // dtype(2 if dtype is np.int8 else 1)


FACTOR_TYPES = [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)]


def matmuls():
    shapes = [((17, 300), (300, 33)), ((2, 1, 5, 40), (3, 40, 7)), ((40,), (40, 7))]
    for (left, right), (a_shape, b_shape) in itertools.product(FACTOR_TYPES, shapes):
        a, b = whole(left, *a_shape), weights(right, *b_shape)
        yield case("MatMulInteger", a, b)
        for columns in [(), b_shape[-1:]] if len(b_shape) == 2 else [()]:
            a_zero, b_zero = whole(left), weights(right, *columns)
            yield case("MatMulInteger", a, b, a_zero, b_zero)
            rest = (scales(*columns), b_zero, scales(around=2), whole(left))
            yield case("QLinearMatMul", a, scales(), a_zero, b, *rest, opset=10)
    column = np.arange(256, dtype=np.uint8)[:, None]
    factors = (column, ONE, np.uint8(128), np.uint8([[1]]), ONE, np.uint8(0))
    yield case("QLinearMatMul", *factors, np.float32(2), np.uint8(101))


def convolutions():
    layers = [
        ((2, 6, 9, 8), (4, 6, 3, 3), {"pads": [1, 0, 2, 1]}),
        ((1, 6, 9, 8), (6, 1, 3, 3), {"group": 6, "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((1, 6, 20), (4, 3, 3), {"group": 2, "dilations": [3], "pads": [2, 2]}),
        ((1, 2, 4, 5, 4), (3, 2, 2, 3, 1), {"kernel_shape": [2, 3, 1]}),
    ]
    for (left, right), (x_shape, w_shape, options) in itertools.product(FACTOR_TYPES, layers):
        x, w = whole(left, *x_shape), weights(right, *w_shape)
        x_zero, w_zero = whole(left), weights(right) // right(4)
        yield case("ConvInteger", x, w, x_zero, w_zero, **options)
        bias = np.int32(whole(np.int16, len(w)))
        output = (scales(around=1), whole(left))
        head = (x, scales(), x_zero, w)
        yield case("QLinearConv", *head, scales(), w_zero, *output, **options)
        channels = (scales(len(w)), np.full(len(w), w_zero))
        yield case("QLinearConv", *head, *channels, *output, bias, **options)


@pytest.mark.parametrize("item", [*conversions(), *matmuls(), *convolutions()], ids=name_of)
def test_node_equals_onnxruntime(onnxrun, tmp_path, item):
    assert_exactly(onnxrun, tmp_path, *item, by_onnxruntime(*item))


def beyond_onnxruntime():
    a, b = whole(np.int8, 5, 9), whole(np.uint8, 9, 5)
    rows, columns = whole(np.int8, 5), whole(np.uint8, 5)
    left = np.int32(a) - rows[:, None]
    yield case("MatMulInteger", a, b, rows, columns), left @ (np.int32(b) - columns)
    yield case("MatMulInteger", a, b, None, columns), np.int32(a) @ (np.int32(b) - columns)
    stack, lines = whole(np.uint8, 3, 9, 5), whole(np.uint8, 3, 1, 5)
    yield case("MatMulInteger", a, stack, rows, lines), left @ (np.int32(stack) - lines)
    yield case("MatMulInteger", a[0], b[:, 0]), np.int32(a[0]) @ np.int32(b[:, 0])
    scale = scales(5, around=0.002)
    steps = np.rint(np.float32(left @ np.int32(b[:, 0])) * scale)
    yield (
        case("QLinearMatMul", a, scale, rows, b[:, 0], ONE, np.uint8(0), ONE, np.int8(0)),
        np.int8(steps.clip(-128, 127)),
    )
    # Past 2^24, and in pairs past 2^15, where narrower arithmetic would show.
    yield (
        case("MatMulInteger", np.full((1, 1001), 255, np.uint8), np.full((1001, 1), 127, np.int8)),
        np.int32([[255 * 127 * 1001]]),
    )
    yield (
        case("ConvInteger", a[None], b.T[:, None].repeat(5, 1), None, columns),
        np.int32((np.int32(b.T) - columns[:, None]) @ a.sum(0)).reshape(1, 5, 1),
    )
    limits = np.iinfo(np.int32)
    yield (
        case("QuantizeLinear", np.float32([-3e9, 2**24, 3e9]), ONE, np.int32(1)),
        np.int32([limits.min, 2**24 + 1, limits.max]),
    )
    yield case("QuantizeLinear", np.int32([3, 5, 7]), np.int32(2)), np.uint8([2, 2, 4])
    x, scale = np.float16(floats(999) * 9), np.float16(0.1)
    yield (
        case("QuantizeLinear", x, scale, np.int16(0)),
        np.int16(np.rint(x / scale)),
    )
    yield (
        case("DequantizeLinear", np.int32([limits.min]), ONE, np.int32(limits.max)),
        np.float32([-(2**32)]),
    )


@pytest.mark.parametrize(("item", "expected"), list(beyond_onnxruntime()), ids=name_of)
def test_node_equals_its_formula(onnxrun, tmp_path, item, expected):
    assert_exactly(onnxrun, tmp_path, *item, [expected])


def test_one_plan_serves_every_count_of_blocks(onnxrun, tmp_path):
    feeds = [{"x": floats(n, 3), "scale": scales(-(-n // 4), 3)} for n in (9, 1, 2, 4, 5, 16, 23)]
    nodes = [node("QuantizeLinear", "x scale", axis=0, block_size=4)]
    proto = model(nodes, feeds[0], shapes={"x": ["n", 3], "scale": ["blocks", 3]}, opset=21)
    runs = [(feed, by_onnxruntime(proto, feed)) for feed in feeds]
    assert assert_gives(onnxrun, tmp_path, proto, *runs)["compiles"] == 1


def test_one_plan_serves_every_size_of_a_quantized_network(onnxrun, tmp_path):
    nodes = [
        node("QLinearConv", "x s z w s z t z", "a", pads=[1, 1]),
        node("QLinearMatMul", "m s z a t z t z"),
    ]
    constants = {"s": scales(), "t": scales(around=1), "z": np.array(128, np.uint8)}
    constants |= {"w": whole(np.uint8, 4, 2, 3), "m": whole(np.uint8, 5, 4)}
    feeds = [{"x": whole(np.uint8, 1 + n % 3, 2, n)} for n in (7, 1, 2, 3, 12)]
    proto = model(nodes, feeds[0], weights=constants, shapes={"x": ["batch", 2, "length"]})
    runs = [(feed, by_onnxruntime(proto, feed)) for feed in feeds]
    assert assert_gives(onnxrun, tmp_path, proto, *runs)["compiles"] == 1


def qdq_pair(name):
    """The nodes that quantize `name` and dequantize it as `name`_float."""
    return [
        node("QuantizeLinear", f"{name} {name}_scale zero", f"{name}_quantized"),
        node("DequantizeLinear", f"{name}_quantized {name}_scale zero", f"{name}_float"),
    ]


@pytest.mark.parametrize("dtype", INT8_TYPES)
def test_a_qdq_network_runs_in_int8_at_every_size(onnxrun, tmp_path, dtype):
    """Scales are powers of two, so that ONNX Runtime's reading in floats is exact too."""
    nodes = [
        *(node("DequantizeLinear", f"{w} w_scale", f"{w}_float", axis=0) for w in "uvw"),
        node("DequantizeLinear", "bias bias_scale", "bias_float"),
        *qdq_pair("x"),
        node("Conv", "x_float u_float bias_float", "sums", pads=[1] * 4),
        node("Relu", "sums", "a"),
        *qdq_pair("a"),
        node("Conv", "a_float v_float", "b", pads=[1] * 4, group=8),
        *qdq_pair("b"),
        node("Add", "a_float b_float", "c"),
        *qdq_pair("c"),
        node("MaxPool", "c_float", "d", kernel_shape=[4, 4]),
        *qdq_pair("d"),
        node("Flatten", "d_float", "e"),
        node("Gemm", "e w_float bias_float", transB=1),
    ]
    shapes = {"u": (8, 3, 3, 3), "v": (8, 1, 3, 3), "w": (8, 8)}
    constants = {name: whole(np.int8, *shape) for name, shape in shapes.items()}
    constants |= {f"{name}_scale": np.float32(1 / 16) for name in [*"xabcd", "bias"]}
    constants |= {"w_scale": np.float32([1 / 256, 1 / 512] * 4), "zero": dtype(101)}
    constants |= {"bias": np.int32(whole(np.int8, 8)) // 8}
    constants = {name: np.asarray(array) for name, array in constants.items()}
    feeds = [{"x": floats(batch, 3, 4, 4)} for batch in (3, 1, 9)]
    proto = model(nodes, feeds[0], weights=constants, shapes={"x": ["batch", 3, 4, 4]})
    stats = assert_gives(onnxrun, tmp_path, proto, *((x, by_onnxruntime(proto, x)) for x in feeds))
    assert stats["compiles"] == 1
    flags = ("--data", tmp_path / "test_data_set_0", "--profile", "--seconds", 0.01)
    profile = onnxrun("bench", tmp_path / "model.onnx", *flags)
    totals = profile.stdout.partition("By kernel")[2].partition("\n\n")[0].splitlines()[2:]
    kernels = {line.split()[-2] for line in totals if line.strip()}
    int8_kernels = {"integer_convolution", "int8_depthwise", "integer_matmul"}
    assert kernels == {"quantize", "stage", "reduce", *int8_kernels}


MATRIX = whole(np.uint8, 4, 6)
REFUSALS = [
    (case("QuantizeLinear", floats(4, 6), scales(4)), "along axis 1 of [4,6]"),
    (case("QuantizeLinear", floats(4, 6), scales(4), axis=2), "axis 2"),
    (case("QuantizeLinear", floats(4, 6), scales(4, 2), block_size=2), "need [4,3]"),
    (case("QuantizeLinear", floats(4, 6), scales(4, 2), block_size=-3), "must be positive"),
    (case("QuantizeLinear", floats(4), ONE, np.int64(0)), "up to 8, not int64"),
    (case("QuantizeLinear", floats(4), ONE, output_dtype=TensorProto.STRING), "not string"),
    (case("QuantizeLinear", floats(4), ONE, np.uint8(0), output_dtype=3), "zero point is uint8"),
    (case("DequantizeLinear", floats(4), ONE), "up to 8, not float32"),
    (case("DequantizeLinear", MATRIX, ONE, np.int8(0)), "zero point is int8"),
    (case("DequantizeLinear", MATRIX, np.int32(1)), "a scale must be floating"),
    (case("DequantizeLinear", MATRIX, ONE, opset=23, output_dtype=6), "must be floating"),
    (case("MatMulInteger", MATRIX, np.int32(MATRIX.T)), "int8 or uint8, not int32"),
    (case("MatMulInteger", MATRIX, MATRIX.T, MATRIX[0]), "does not broadcast to [4,1]"),
    (case("MatMulInteger", MATRIX, MATRIX.T, MATRIX), "does not broadcast to [4,1]"),
    (case("ConvInteger", MATRIX, MATRIX), "rank at least 3"),
    (case("ConvInteger", MATRIX[None], MATRIX[None], MATRIX[0]), "a single value"),
]


@pytest.mark.parametrize(("item", "cause"), REFUSALS, ids=name_of)
def test_a_bad_node_is_refused_with_its_cause(onnxrun, tmp_path, item, cause):
    assert_refused(onnxrun, save(tmp_path, item[0]), cause)
