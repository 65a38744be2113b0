"""The operators of ONNX Runtime's own domain give what it gives, on random data."""

import re
import shutil

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.quantization import quantize_dynamic
from small_models import (
    MICROSOFT,
    assert_gives,
    assert_refused,
    by_onnxruntime,
    integers,
    model,
    node,
    save,
    validate,
    write_data_sets,
)
from unfused import by_unfusing

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def case(operator, *arrays, outputs="y", domain=MICROSOFT, **attributes):
    """Every array is an input. None leaves one out."""
    inputs = {f"x{i}": np.asarray(x) for i, x in enumerate(arrays) if x is not None}
    names = " ".join("_" if x is None else f"x{i}" for i, x in enumerate(arrays))
    nodes = [node(operator, names, outputs, domain=domain, **attributes)]
    return model(nodes, inputs, outputs.replace("_", "")), inputs


def name_of(item):
    return item[0].graph.node[0].op_type if isinstance(item, tuple) else None


X = normal(2, 3, 8)
ROW, SHIFT, BIAS = normal(3, 8)
IDS = np.int32([[1, 4, 0], [3, 3, 2]])
KEPT = np.int32([[1, 1, 0], [1, 0, 0]])
TABLES = normal(5, 8), normal(6, 8)
GEMM_ACTIVATIONS = """Celu Elu HardSigmoid LeakyRelu ParametricSoftplus Relu ScaledTanh Selu Sigmoid
    Softplus Softsign Tanh ThresholdedRelu"""
FILTERED = normal(2, 2, 5, 5), normal(3, 2, 3, 3)


def layers():
    yield case("Gelu", X)
    yield case("BiasGelu", X, BIAS)
    yield case("FastGelu", X)
    yield case("FastGelu", X, BIAS)
    yield case("QuickGelu", X)
    yield case("FusedMatMul", X, ROW, transB=1)
    yield case(
        "FusedMatMul",
        normal(5, 2, 3, 4),
        normal(5, 2, 3, 6),
        transA=1,
        transBatchA=1,
        transBatchB=1,
        alpha=0.5,
    )
    yield case("FusedConv", *FILTERED, normal(3), normal(2, 3, 3, 3), activation="Relu")
    yield case("FusedConv", *FILTERED)
    yield case("FusedConv", *FILTERED, activation="Clip", activation_params=[-1.0, 2.0])
    yield case("FusedConv", *FILTERED, activation="HardSigmoid", activation_params=[0.1, 0.3])
    yield case("FusedConv", *FILTERED, activation="HardSwish")
    yield case("FusedConv", *FILTERED, activation="HardSwish", activation_params=[1 / 6, 0.5])
    yield case("FusedConv", *FILTERED, activation="LeakyRelu", activation_params=[0.3])
    settings = {"activation_alpha": 0.5, "activation_beta": 0.25, "activation_gamma": 2.0}
    for name in GEMM_ACTIVATIONS.split():
        yield case("FusedGemm", X[0], X[1], ROW[:3], transB=1, activation=name, **settings)
    yield case("SimplifiedLayerNormalization", X / 100, ROW, domain="", outputs="y inverse")
    yield case("SkipLayerNormalization", X, X[::-1], ROW, SHIFT, BIAS, outputs="y mean inverse")
    yield case("SkipSimplifiedLayerNormalization", X, X[::-1], ROW, outputs="y mean inverse")
    yield case("SimplifiedLayerNormalization", X / 100, ROW, domain="")
    yield case("SkipLayerNormalization", X / 100, normal(3, 8) / 100, ROW)
    yield case("SkipLayerNormalization", X, X[::-1], ROW, SHIFT, BIAS, outputs="y _ _ sum")
    yield case("SkipSimplifiedLayerNormalization", X, X[:1], ROW, BIAS, outputs="y _ _ sum")
    yield case("EmbedLayerNormalization", IDS, None, *TABLES, None, ROW, SHIFT, outputs="y index")
    embedding = IDS, KEPT, *TABLES, normal(2, 8), ROW, SHIFT, KEPT
    yield case("EmbedLayerNormalization", *embedding, outputs="y index sum")
    yield case("EmbedLayerNormalization", *embedding, IDS[:1], outputs="y index")


PROJECTION = X, normal(8, 24) / 3, normal(24)
CROSS = X, normal(2, 5, 8), normal(2, 5, 12)
CACHES = normal(9, 2), normal(9, 2)
NARROW_CACHES = normal(9, 1), normal(9, 1)
WIDE_CACHES = normal(9, 8), normal(9, 8)
PLACES = RANDOM.integers(0, 9, (3, 2, 3))


def attention():
    for mask in (None, KEPT, np.int32([2, 1]), np.int32([3, 2, 1, 0]), np.int32(X[..., :3] > -1)):
        yield case("Attention", *PROJECTION, mask, num_heads=2)
    yield case(
        "Attention", *PROJECTION, KEPT[:, :1], None, normal(1, 2, 3, 3), num_heads=2, scale=0.0
    )
    yield case(
        "Attention", X, normal(8, 20) / 3, normal(20), num_heads=2, qkv_hidden_sizes=[4, 4, 12]
    )
    yield case(
        "Attention",
        *PROJECTION,
        np.int32([5, 4]),
        normal(2, 2, 2, 2, 4),
        num_heads=2,
        unidirectional=1,
        outputs="y present",
    )
    yield case(
        "MultiHeadAttention", *CROSS, normal(28), np.int32([4, 2]), normal(2, 1, 3, 5), num_heads=2
    )
    yield case("MultiHeadAttention", X, *normal(2, 2, 2, 5, 4), normal(24), num_heads=2)
    yield case(
        "MultiHeadAttention",
        *normal(3, 2, 3, 8),
        normal(24),
        np.tile(KEPT, 2),
        None,
        *normal(2, 2, 2, 3, 4),
        num_heads=2,
        unidirectional=1,
        outputs="y keys values",
    )
    for filled, new in [(0, 3), (3, 1), (4, 1)]:
        buffers = *normal(2, 2, 2, 5, 4), np.int32([filled])
        step = *normal(3, 2, new, 8), normal(24), None, normal(1, 2, new, filled + new)
        yield case("MultiHeadAttention", *step, *buffers, num_heads=2, outputs="y keys values")
    yield case("RotaryEmbedding", X, integers(4), *CACHES)
    for layout, sections in [(0, [3, 3, 2]), (0, [2, 0, 6]), (1, [3, 3, 2]), (1, [5, 1, 2])]:
        options = {"mrope_section": sections, "mrope_layout": layout, "rotary_embedding_dim": 16}
        yield case(
            "MRotaryEmbedding", normal(2, 3, 40), PLACES, *WIDE_CACHES, num_heads=2, **options
        )
    yield case(
        "MRotaryEmbedding",
        normal(2, 2, 3, 4),
        PLACES,
        *CACHES,
        mrope_section=[0, 1, 1],
        interleaved=1,
    )
    yield case("RotaryEmbedding", normal(2, 2, 3, 4), np.int64(IDS), *CACHES, interleaved=1)
    yield case(
        "RotaryEmbedding", X, np.int64(IDS), *NARROW_CACHES, num_heads=2, rotary_embedding_dim=2
    )


def grouped(lengths, new, room, *rest, packed=False, past_heads=2, keys=None, **attributes):
    """The sequences have these lengths after `new` tokens, and the past has room for `room`."""
    batch = len(lengths)
    parts = [normal(batch, new, 64), *normal(2, batch, new if keys is None else keys, 32)]
    parts = [np.concatenate(parts, 2), None, None] if packed else parts
    past = [None, None] if room is None else normal(2, batch, past_heads, room, 16)
    counts = np.int32(lengths) - 1, np.int32(max(lengths))
    return case(
        "GroupQueryAttention",
        *parts,
        *past,
        *counts,
        *rest,
        outputs="y keys values",
        num_heads=4,
        kv_num_heads=2,
        **attributes,
    )


def grouped_attention():
    yield grouped([3, 3], 3, None)
    yield grouped([3, 3], 3, 0, *WIDE_CACHES, do_rotary=1, packed=True)
    yield grouped([5, 3], 1, 4, *WIDE_CACHES, do_rotary=1, rotary_interleaved=1)
    yield grouped([5, 3], 1, 8, softcap=1.0)
    yield grouped([3, 2], 3, 0)
    yield grouped([6], 2, 4, local_window_size=3)
    yield grouped([5, 3], 1, 4, *WIDE_CACHES, np.int64([[2], [7]]), do_rotary=1)
    yield grouped([3, 3], 3, 0, *WIDE_CACHES, np.int64([[2, 3, 4], [2, 3, 4]]), do_rotary=1)
    yield grouped([5, 5], 1, 8, None, None, None, normal(2, 1, 1, 5), softcap=1.0)
    yield grouped([3, 3], 3, 0, None, None, None, normal(1, 4, 3, 3), normal(4), softcap=1.0)
    yield grouped([5, 3], 1, 4, smooth_softmax=1)
    yield grouped([3, 3], 3, 0, *WIDE_CACHES, np.int64([[2, 8, 1, 0], [5, 6, 7, 0]]), do_rotary=1)
    yield grouped([6], 2, 4, *WIDE_CACHES, np.int64([[7, 1]]), do_rotary=1)
    yield grouped([6], 2, 4, None, None, None, normal(1, 4, 2, 6), normal(4), local_window_size=3)
    yield grouped([5, 3], 1, 4, None, None, None, normal(2, 4, 1, 5), normal(4), packed=True)
    yield grouped([3, 3], 3, 0, causal=0)
    yield grouped([6], 2, 4, causal=0, softcap=2.0)
    # These share the KV cache of another layer.
    yield grouped([3, 3], 3, 3, *WIDE_CACHES, do_rotary=1, keys=0)
    yield grouped([6], 2, 6, *WIDE_CACHES, np.int64([[7, 1]]), do_rotary=1, keys=0)
    yield grouped([5, 5], 1, 5, None, None, None, None, normal(4), local_window_size=3, keys=0)


def linear_attention(query_heads, key_heads, heads, rule="gated_delta", length=3, **attributes):
    """Keys have 8 elements, and values 4."""
    rows = [normal(2, length, width) / 3 for width in (8 * query_heads, 8 * key_heads, 4 * heads)]
    decay = -abs(normal(2, length, heads * (8 if rule == "gated" else 1)))
    gates = (
        decay if "gated" in rule else None,
        abs(normal(2, length, heads)) if "delta" in rule else None,
    )
    attributes |= {"q_num_heads": query_heads, "kv_num_heads": heads, "update_rule": rule}
    inputs = *rows, normal(2, heads, 8, 4), *gates
    return case("LinearAttention", *inputs, outputs="y state", **attributes)


def causal_convolution(*inputs, **attributes):
    return case("CausalConvWithState", *inputs, outputs="y state", **attributes)


def gated_delta_net():
    for heads in [(2, 2, 2), (2, 2, 4), (4, 2, 2), (4, 1, 2), (1, 2, 4)]:
        yield linear_attention(*heads)
    for rule in ("linear", "gated", "delta"):
        yield linear_attention(2, 2, 6, rule, length=1, scale=0.5)
    taps = normal(3, 1, 4)
    yield causal_convolution(X, taps)
    yield causal_convolution(X[..., :1], taps, ROW[:3], normal(2, 3, 3), activation="silu", ndim=1)
    yield causal_convolution(X, taps, None, normal(2, 3, 6), dilation=2)
    last = normal(2, 5, 2, 4), normal(8, 1, 3), BIAS, normal(2, 2, 2, 4)
    yield causal_convolution(*last, channels_last=1, activation="swish")
    yield causal_convolution(X, last[1], channels_last=1, dilation=3)
    yield case("LinearAttentionGate", X, ROW, SHIFT)
    yield case("LinearAttentionGate", X * 50, ROW, SHIFT, X[::-1], outputs="decay beta")
    yield case("GatedRMSNorm", X / 300, ROW[:4], X[::-1])
    yield case("GatedRMSNorm", X, ROW, X[::-1], activation="sigmoid", epsilon=0.5)
    yield case("GatedAdd", X, X[::-1], normal(2, 3, 1))


def early_forms():
    for mode in ("bilinear", "nearest", "bicubic"):
        yield case("GridSample", FILTERED[0], normal(2, 3, 4, 2), mode=mode, padding_mode="border")
    yield case("Trilu", X, np.int64(1), upper=0)
    yield case("Pad", X, integers(0, 1, 2, 0, 0, 1), np.float32([3]))
    yield case("GatherND", X, IDS[:1, ::2])
    yield case("ExpandDims", X, np.int32(-2))
    yield case("Range", np.int32(2), np.int32(6))
    yield case("Inverse", np.float32([[0, 2, 0], [0, 0, 4], [1, 0, 0]]))
    yield case("Inverse", np.float64(normal(2, 3, 9, 9)))
    yield case("Inverse", normal(2, 1, 1))


def for_scikit_learn():
    yield case("CDist", X[0], normal(5, 8))
    yield case("CDist", np.float64(X[0]), np.float64(normal(5, 8)), metric="euclidean")
    for dtype in (np.int32, np.uint32, np.int64, np.float32, np.float64):
        yield case("MurmurHash3", IDS.astype(dtype), seed=-7)
    words = np.array(["", "a", "ab", "abc", "abcd", "naïve words"], object)
    yield case("MurmurHash3", words, positive=0)


@pytest.mark.parametrize(
    "case",
    [
        *layers(),
        *attention(),
        *grouped_attention(),
        *gated_delta_net(),
        *early_forms(),
        *for_scikit_learn(),
    ],
    ids=name_of,
)
def test_an_operator_agrees(onnxrun, tmp_path, case):
    proto, inputs = case
    assert_gives(onnxrun, tmp_path, proto, (inputs, by_onnxruntime(proto, inputs)))


def fused_for_a_gpu():
    image, channels = normal(2, 3, 5, 8), (ROW, SHIFT)
    yield case("BiasAdd", X, BIAS, X[::-1])
    yield case("BiasSplitGelu", X, BIAS)
    yield case("GemmFastGelu", *PROJECTION)
    yield case("GroupNorm", image, *channels, groups=2, activation=1)
    yield case("NhwcConv", image, normal(6, 2, 3, 4), normal(6), group=2, pads=[1, 0, 0, 1])
    for skip in (normal(2, 8), normal(2, 1, 1, 8), image[::-1]):
        inputs = image, *channels, skip, BIAS
        yield case("SkipGroupNorm", *inputs, groups=4, activation=0, outputs="y sum")


@pytest.mark.parametrize("case", list(fused_for_a_gpu()), ids=name_of)
def test_an_operator_for_a_gpu_agrees_with_its_parts(onnxrun, tmp_path, case):
    proto, inputs = case
    assert_gives(onnxrun, tmp_path, proto, (inputs, by_unfusing(proto, inputs)))


def quantized(dtype, *shape):
    """With a scale and a zero point. Seven bits keep ONNX Runtime's products from saturating."""
    low = -64 if dtype == np.int8 else 0
    scale = np.float32(RANDOM.uniform(0.02, 0.04))
    return (
        RANDOM.integers(low, low + 128, shape, dtype),
        scale,
        dtype(low + RANDOM.integers(60, 68)),
    )


def around_floats(dtype):
    a, b = quantized(dtype, 2, 3, 5, 4), quantized(dtype, 3, 1, 4)
    out = quantized(dtype)[1:]
    fine = np.float32(1 / 256), dtype(np.iinfo(dtype).min)
    yield case("QLinearAdd", *a, *b, *out)
    yield case("QLinearMul", *a, *b, out[0])
    yield case("QLinearSigmoid", *a, *fine)
    yield case("QLinearLeakyRelu", *a, *out, alpha=0.3)
    yield case("QLinearSoftmax", *a, *fine, opset=13, axis=1)
    yield case("QLinearWhere", normal(5, 1) > 0, *a, *b, *out)
    yield case("QLinearConcat", *out, *a, *quantized(dtype, 2, 1, 5, 4), axis=-3)
    yield case("QLinearGlobalAveragePool", *a, *out)
    yield case("QLinearAveragePool", *a, *out, kernel_shape=[3, 2], pads=[1, 0, 1, 1])
    yield case("QuantizeLinear", X, *out)
    yield case("DequantizeLinear", *a)


def matmuls(dtype):
    a, b = quantized(np.uint8, 3, 8), quantized(dtype, 8, 4)
    columns = b[0], b[1] * np.float32([1, 0.7, 0.4, 1.3]), b[2] + dtype([0, 1, 2, 3])
    bias = RANDOM.integers(-999, 999, 4, np.int32)
    yield case("QGemm", *a, *columns, bias, np.float32(0.1), np.uint8(120), alpha=0.7)
    yield case("QGemm", *a, *b)
    yield case("DynamicQuantizeMatMul", X, *columns, normal(4))
    yield case("DynamicQuantizeMatMul", X, *b[:2])
    yield case("MatMulIntegerToFloat", a[0], b[0], a[1], columns[1], a[2], columns[2], normal(4))


@pytest.mark.parametrize(
    "case",
    [item for dtype in (np.uint8, np.int8) for item in (*around_floats(dtype), *matmuls(dtype))],
    ids=name_of,
)
def test_a_quantized_operator_agrees(onnxrun, tmp_path, case):
    proto, inputs = case
    path = save(tmp_path, proto)
    write_data_sets(tmp_path, [(inputs, by_onnxruntime(proto, inputs))])
    report = validate(onnxrun, path, rtol=1e-6, atol=1e-6)
    assert report["status"] == "pass", report["message"]


def quantized_attention():
    x, weight = quantized(np.uint8, 2, 3, 8), quantized(np.int8, 8, 24)
    start = x[0], weight[0], normal(24), x[1]
    columns = weight[1] * abs(normal(24)), KEPT, x[2], weight[2] + np.arange(24, dtype=np.int8)
    yield case("QAttention", *start, weight[1] / 9, num_heads=2)
    yield case("QAttention", *start, *columns, num_heads=2, scale=0.01)
    rest = weight[1] / 9, np.int32([5, 4]), x[2], weight[2], normal(2, 2, 2, 2, 4)
    yield case("QAttention", *start, *rest, num_heads=2, unidirectional=1, outputs="y present")


def packed(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def by_blocks(bits, depth, *rest, columns=5, **attributes):
    """A MatMulNBits in blocks of 16."""
    blocks = -(-depth // 16)
    weight = packed(columns, blocks, 2 * bits), normal(columns, blocks) / 2**bits
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": 16}
    return case("MatMulNBits", normal(2, 3, depth), *weight, *rest, **sizes | attributes)


SHUFFLED_BLOCKS = RANDOM.permutation(np.arange(48, dtype=np.int32) // 16)


def matmuls_by_blocks():
    for bits in (2, 4, 8):
        yield by_blocks(bits, 32)
        yield by_blocks(bits, 40, packed(5, -(-3 * bits // 8)), None, normal(5))
    yield by_blocks(4, 40, packed(10))
    yield by_blocks(4, 40, normal(5, 3))
    yield by_blocks(4, 48, None, SHUFFLED_BLOCKS)
    yield by_blocks(4, 48, normal(5, 3), SHUFFLED_BLOCKS)
    omitted = packed(0, 1, 8), normal(0), None, None, normal(5)
    yield case("MatMulNBits", normal(3, 16), *omitted, K=16, N=5, block_size=16)


def bitsandbytes_matmuls():
    for kind in (0, 1):
        for depth, columns in [(32, 8), (7, 5)]:
            weight = packed(-(-depth * columns // 2)), abs(normal(-(-depth * columns // 16)))
            sizes = {"K": depth, "N": columns, "block_size": 16, "quant_type": kind}
            yield case("MatMulBnb4", normal(2, 3, depth), *weight, **sizes)


def gathers_by_blocks():
    indices = np.int32([[4, -1, 0], [5, -6, -5]])
    for bits in (2, 4, 8):
        table = packed(5, 2, 5 * bits), indices, normal(5, 2, 3)
        options = {"bits": bits, "block_size": 16, "quantize_axis": -1}
        yield case("GatherBlockQuantized", *table, **options)
        yield case("GatherBlockQuantized", *table, packed(5, 2, -(-3 * bits // 8)), **options)


@pytest.mark.parametrize(
    "case",
    [*quantized_attention(), *matmuls_by_blocks(), *bitsandbytes_matmuls(), *gathers_by_blocks()],
    ids=name_of,
)
def test_an_operator_on_quantized_weights_agrees(onnxrun, tmp_path, case):
    proto, inputs = case
    assert_gives(onnxrun, tmp_path, proto, (inputs, by_onnxruntime(proto, inputs)))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn])
@pytest.mark.parametrize(("gathered", "blocked"), [(0, 1), (1, 1), (2, 1), (0, 2)])
def test_a_table_of_a_narrow_type_agrees(onnxrun, tmp_path, dtype, gathered, blocked):
    sizes = [3, 35, 20]
    blocks = [-(-size // 16) if axis == blocked else size for axis, size in enumerate(sizes)]
    weights = {
        "table": (packed(*sizes) % 16).astype(np.int8).astype(dtype),
        "scales": normal(*blocks),
    }
    if dtype != ml_dtypes.float8_e4m3fn:
        weights["zeros"] = (packed(*blocks) % 16).astype(np.int8).astype(dtype)
    axes = {"gather_axis": gathered, "quantize_axis": blocked}
    names = "table ids " + " ".join(list(weights)[1:])
    nodes = [node("GatherBlockQuantized", names, domain=MICROSOFT, block_size=16, **axes)]
    inputs = {"ids": np.int64([[2, -1], [17, 99]])}
    proto = model(nodes, inputs, weights=weights, opset=21)
    assert_gives(onnxrun, tmp_path, proto, (inputs, by_onnxruntime(proto, inputs)))


def test_packed_zero_points_follow_g_idx(onnxrun, tmp_path):
    """ONNX Runtime ignores them there, so it is given the same ones unpacked."""
    points = packed(5, 2)
    proto, inputs = by_blocks(4, 48, points, SHUFFLED_BLOCKS)
    unpacked = np.stack([points & 15, points >> 4], -1).reshape(5, 4)[:, :3]
    plain = inputs | {"x3": np.float32(unpacked)}
    expected = by_onnxruntime(model(proto.graph.node, plain), plain)
    assert_gives(onnxrun, tmp_path, proto, (inputs, expected))


@pytest.mark.parametrize("bits", [4, 8])
def test_a_large_weight_stays_packed(onnxrun, tmp_path, bits):
    proto, inputs = by_blocks(bits, 1024, columns=1536)
    x = {"x0": inputs.pop("x0")}
    proto = model(proto.graph.node, x, weights=inputs)
    path = save(tmp_path, proto)
    write_data_sets(tmp_path, [(x, by_onnxruntime(proto, x))])
    assert validate(onnxrun, path, atol=1e-3)["status"] == "pass"
    constants = re.findall(r"constant : (\w+)\[([\d,]+)\]", onnxrun("inspect", path, "--ir").stdout)
    counts = {(kind, np.prod([int(n) for n in sizes.split(",")])) for kind, sizes in constants}
    assert max(counts, key=lambda item: item[1]) == ("uint8", inputs["x1"].size)


def test_layer_normalization_runs_before_its_opset(onnxrun, tmp_path):
    inputs = {"x": X, "scale": ROW, "shift": SHIFT}
    proto = model([node("LayerNormalization", "x scale shift")], inputs, opset=12)
    assert_gives(onnxrun, tmp_path, proto, (inputs, by_onnxruntime(proto, inputs)))


@pytest.mark.parametrize("name", ["bert-opset12", "llama-dynamo", "mobilenetv3-dynamo"])
def test_an_export_that_onnxruntime_rewrote_keeps_its_results(onnxrun, root, tmp_path, name):
    original = root / "tests/models/exports" / name
    path = shutil.copytree(original, tmp_path / name) / "model.onnx"
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(original / "model.onnx", options)
    assert any(item.domain == MICROSOFT for item in onnx.load(path).graph.node)
    report = validate(onnxrun, path)
    assert report["status"] == "pass", report["message"]


@pytest.mark.parametrize("has_segments", [False, True])
def test_a_fused_embedding_runs_once_it_is_quantized(onnxrun, tmp_path, has_segments):
    weights = {"words": TABLES[0], "places": TABLES[1], "scale": ROW, "shift": SHIFT}
    weights |= {"kinds": normal(2, 8)} if has_segments else {}
    names = "ids kept words places kinds" if has_segments else "ids _ words places _"
    nodes = [
        node("EmbedLayerNormalization", f"{names} scale shift kept", "y index", domain=MICROSOFT)
    ]
    inputs = {"ids": IDS, "kept": KEPT}
    path = save(tmp_path, model(nodes, inputs, "y index", weights))
    quantize_dynamic(path, path, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})
    proto = onnx.load(path)
    assert [item.op_type for item in proto.graph.node] == ["QEmbedLayerNormalization"]
    assert_gives(onnxrun, tmp_path, proto, (inputs, by_onnxruntime(proto, inputs)))


def sequences(batch, length):
    x, kept = normal(batch, length, 8), np.int32(normal(batch, length) > -1)
    return [
        case("Attention", x, *PROJECTION[1:], kept, num_heads=2),
        case("MultiHeadAttention", x, x, x, num_heads=2, unidirectional=1),
        case("RotaryEmbedding", x, integers(1), *CACHES),
        case(
            "LinearAttention",
            x,
            x,
            x,
            outputs="y state",
            q_num_heads=1,
            kv_num_heads=2,
            update_rule="linear",
        ),
        causal_convolution(x, normal(8, 1, 3), channels_last=1),
        case("EmbedLayerNormalization", kept, None, *TABLES, None, ROW, SHIFT, outputs="y index"),
    ]


@pytest.mark.parametrize(
    "cases", list(zip(sequences(2, 3), sequences(3, 5), sequences(4, 2), strict=True))
)
def test_one_plan_serves_every_batch_and_length(onnxrun, tmp_path, cases):
    proto = cases[0][0]
    for port in proto.graph.input:
        sizes = port.type.tensor_type.shape.dim
        if [size.dim_value for size in sizes[:2]] == [2, 3]:
            sizes[0].dim_param, sizes[1].dim_param = "batch", "length"
    runs = [(inputs, by_onnxruntime(proto, inputs)) for _, inputs in cases]
    assert assert_gives(onnxrun, tmp_path, proto, *runs)["compiles"] == 1


@pytest.mark.parametrize("keys", [0, 1])
@pytest.mark.parametrize("extras", [(), (np.int64([[4]]), None, normal(4))])
def test_a_decoder_needs_no_plan_for_each_length(onnxrun, tmp_path, keys, extras):
    rest = *WIDE_CACHES, *extras
    steps = [grouped([past + keys], 1, past, *rest, keys=keys, do_rotary=1) for past in range(3, 8)]
    proto = steps[0][0]
    for past in proto.graph.input[3:5]:
        past.type.tensor_type.shape.dim[2].dim_param = "past"
    runs = [(inputs, by_onnxruntime(proto, inputs)) for _, inputs in steps]
    first = assert_gives(onnxrun, tmp_path / "first", proto, runs[0])
    assert assert_gives(onnxrun, tmp_path / "all", proto, *runs)["compiles"] == first["compiles"]


def test_a_shared_cache_must_hold_every_key(onnxrun, tmp_path):
    proto, inputs = grouped([4], 1, 3, keys=0)
    path = save(tmp_path, model(proto.graph.node, {}, weights=inputs))
    assert_refused(onnxrun, path, "there are no new keys, and the past [1,2,3,16] is shorter")


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (case("BiasGelu", X, normal(3)), "the bias is [3]"),
        (case("FusedConv", *FILTERED, activation="Clip"), "activation_params has 0"),
        (case("FusedGemm", X[0], X[0], transB=1, activation="Neg"), 'activation is "Neg"'),
        (case("CDist", X[0], X[0], metric="cosine"), 'metric is "cosine"'),
        (case("MurmurHash3", packed(2)), "32 or 64 bits"),
        (case("Inverse", X), "not square"),
        (
            case("MatMulBnb4", X, packed(7), normal(1), K=8, N=2, block_size=16, quant_type=0),
            "B is [7]",
        ),
        (case("ReorderInput", FILTERED[0], domain=MICROSOFT + ".nchwc"), "ORT_ENABLE_EXTENDED"),
        (case("EmbedLayerNormalization", IDS, None, *TABLES), "input 5 is required"),
        (case("Attention", *PROJECTION, num_heads=2, do_rotary=1), "do_rotary is not supported"),
        (case("Attention", *PROJECTION, np.int32(range(8)), num_heads=2), "mask of rank 1"),
        (case("Attention", X, normal(8, 25), num_heads=2), "does not divide"),
        (case("MultiHeadAttention", normal(2, 3, 2, 3, 4), num_heads=2), "packing"),
        (case("MultiHeadAttention", *CROSS, num_heads=2, unidirectional=1), "unequal numbers"),
        (case("RotaryEmbedding", X, integers(0), *CACHES, num_heads=1), "half as wide"),
        (case("MRotaryEmbedding", X, PLACES, *CACHES, mrope_section=[1, 1, 1]), "the 2 columns"),
        (case("MRotaryEmbedding", X, IDS, *CACHES, mrope_section=[1, 1, 0]), "[3,batch,length]"),
        (grouped([3], 3, None, causal=0, local_window_size=2), "needs causal = 1"),
        (grouped([3], 1, 3, sliding_window_cache=1), "needs a local_window_size"),
        (grouped([3], 3, None, *[None] * 5, normal(1)), "after head_sink"),
        (grouped([4], 1, 3, past_heads=3), "the past [1,3,3,16] does not fit"),
        (grouped([4], 2, 2, keys=1), "a key for each query"),
        (linear_attention(2, 3, 4), "key is [2,3,24], which 4 heads of size 8 cannot share"),
        (linear_attention(2, 2, 2, state_window=2), "state_window is not supported"),
        (causal_convolution(X, normal(3, 1, 2), ndim=2), "ndim other than 1"),
        (causal_convolution(X, normal(3, 1, 2), state_length=4), "state_length is not supported"),
        (case("GatedAdd", X, X, X, normal(8, 1)), "gate_weight is not supported"),
        (case("BiasSplitGelu", X[..., :3], ROW[:3]), "cannot be halved"),
        (case("GatherBlockQuantized", X, IDS, X), "the data must be uint8"),
        (by_blocks(3, 32), "bits must be 2, 4 or 8"),
        (by_blocks(4, 32, block_size=24), "power of two"),
        (by_blocks(4, 32, N=6), "B is [5,2,8], but needs 6 rows of 16"),
        (by_blocks(4, 32, K=16), "but K is 16"),
        (by_blocks(4, 32, packed(5, 2)), "zero_points is [5,2]"),
        (by_blocks(4, 32, weight_prepacked=1), "weight_prepacked is not supported"),
        (case("GatherBlockQuantized", packed(5, 8), IDS, normal(5, 2)), "scales is [5,2]"),
        (case("GatherBlockQuantized", packed(5, 8), IDS, ROW, gather_axis=1), "last axis"),
        (case("QLinearAdd", *quantized(np.uint8, 2)), "input 3 is required"),
        (case("QLinearConcat", *quantized(np.uint8)[1:], IDS, axis=0), "needs a scale"),
    ],
    ids=name_of,
)
def test_a_refusal_names_its_cause(onnxrun, tmp_path, case, cause):
    assert_refused(onnxrun, save(tmp_path, case[0]), cause)
