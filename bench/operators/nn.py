"""Matmuls, normalization, attention and recurrent layers."""

import functools
from collections.abc import Iterator

import numpy as np

from operators.case import FLOAT, FLOATS, Pick, Variant, case, given, indices, w, x

SMALL = (-0.1, 0.1)
POSITIVE = (0.5, 2)
REALS = "float32 float16 float64"


def matmuls(pick: Pick) -> Iterator[Variant]:
    rows, depth, columns = pick((2, 8, 4), (128, 384, 384))
    left, weight = x(rows, depth), w(depth, columns)
    heads, size = pick((2, 4), (12, 64))
    yield case("MatMul", "weight", left, weight)
    yield case("MatMul", "dynamic", left, x(depth, columns))
    yield case("MatMul", "one-row", x(1, 2 * depth), w(2 * depth, 4 * columns))
    yield case("MatMul", "batched", x(heads, rows, size), x(heads, size, rows))
    yield case("MatMul", "vector", x(4 * rows, 2 * depth), x(2 * depth), types=REALS)
    yield case("MatMul", "many-4x4", x(pick(2, 5000), 4, 4), x(pick(2, 5000), 4, 4), types=REALS)
    yield case("MatMul", "points", x(pick(4, 100000), 3), w(3, 3), types=REALS)
    yield case("MatMul", "weight-first", w(columns, depth), x(2, depth, rows), types=FLOATS)
    yield case("MatMul", "one-column", x(32 * rows, size), w(size, 1), types=REALS)
    yield case("MatMul", "deep", x(4, 64 * depth), x(64 * depth, 4), types=REALS)
    yield case("MatMul", "token", x(heads, 1, size), x(heads, size, 8 * rows), types=REALS)
    yield case("MatMul", "windows", x(rows, 49, 32), x(rows, 32, 49), types=REALS)
    yield case("MatMul", "shared-heads", x(2, 4, rows, size), x(2, 1, size, rows), types=FLOATS)
    yield case("Gemm", "linear", left, w(columns, depth), w(columns), transB=1)
    scaled = {"transA": 1, "alpha": 0.5, "beta": 2.0, "types": REALS}
    yield case("Gemm", "transposed", x(depth, rows), x(depth, columns), x(rows, columns), **scaled)
    queries = x(heads, rows, size)
    bits = x(heads, rows, size, span=(0, 2))
    yield case("Einsum", "scores", bits, bits, equation="hqd,hkd->hqk")
    einsum = functools.partial(case, "Einsum", types="float32 float64")
    yield einsum("row-dots", left, left, equation="ij,ij->i")
    yield einsum("relative", x(heads, 14, 14, size), x(14, 14, size), equation="bhwc,wkc->bhwk")
    yield einsum("masks", x(1, rows, size), x(1, size, size, size), equation="bqc,bchw->bqhw")
    yield einsum("outer", x(4 * rows), x(depth), equation="i,j->ij")
    yield einsum("diagonal", x(heads, rows, rows), equation="hii->hi")
    yield einsum("three", left, weight, x(rows, columns), equation="bi,ij,bj->b")
    fused = {"transB": 1, "alpha": 0.125}
    yield case("com.microsoft.FusedMatMul", "scores", queries, queries, **fused)
    yield case("com.microsoft.TransposeMatMul", "scores", queries, queries, **fused)
    layer = left, weight, w(columns)
    yield case("com.microsoft.FusedGemm", "relu", *layer, activation="Relu", types=FLOAT)
    gelu = "p = MatMul(a, b) y0 = com.microsoft.FastGelu(p, c)"
    yield case("com.microsoft.GemmFastGelu", "bias", *layer, stand_in=gelu)


def normalization(pick: Pick) -> Iterator[Variant]:
    shape = _, columns = pick((2, 8), (512, 768))
    channels, side = pick((4, 3), (128, 56))
    image = x(1, channels, side, side)
    narrow = x(pick(2, 50000), 4)
    for name in ("Softmax", "LogSoftmax"):
        yield case(name, "last", x(*shape))
        yield case(name, "channel", image, axis=1, types=REALS)
        yield case(name, "last-of-4", narrow, types=FLOAT)
        yield case(name, "bins", x(1, 16, 4, pick(2, 8400)), axis=1, types=FLOAT)
        yield case(name, "last-of-49", x(pick(1, 192), 49, 49), types=FLOAT)
        yield case(name, "vocabulary", x(1, pick(16, 150000)), types=FLOATS)
    yield case("LayerNormalization", "last", x(*shape), w(columns), w(columns))
    yield case("LayerNormalization", "statistics", x(*shape), w(columns), outputs=3, types=FLOAT)
    yield case("LayerNormalization", "last-of-16", x(pick(2, 20000), 16), w(16), w(16), types=FLOAT)
    yield case("RMSNormalization", "last", x(*shape), w(columns))
    yield case("SimplifiedLayerNormalization", "last", x(*shape), w(columns))
    skipped = x(1, *shape), x(1, *shape), w(columns)
    yield case("com.microsoft.SkipLayerNormalization", "bias", *skipped, w(columns), w(columns))
    yield case("com.microsoft.SkipSimplifiedLayerNormalization", "plain", *skipped)
    affine = w(channels), w(channels)
    statistics = w(channels), w(channels, span=POSITIVE)
    yield case("BatchNormalization", "image", image, *affine, *statistics)
    yield case("BatchNormalization", "rows", x(side * side, channels), *affine, *statistics)
    training = {"training_mode": 1, "outputs": 3, "types": FLOAT}
    yield case("BatchNormalization", "training", image, *affine, *statistics, **training)
    yield case("InstanceNormalization", "image", image, *affine)
    planes = x(8, channels, 7, 7)
    yield case("InstanceNormalization", "7x7", planes, *affine, types=FLOAT)
    yield case("BatchNormalization", "7x7", planes, *affine, *statistics, types=FLOAT)
    yield case("GroupNormalization", "image", image, *affine, num_groups=channels // 4)
    yield case("MeanVarianceNormalization", "image", image)
    yield case("LpNormalization", "l2-last", x(*shape))
    yield case("LpNormalization", "l1-channel", image, axis=1, p=1, types=FLOAT)
    last = x(1, side, side, channels)
    grouped = {"groups": 2, "activation": 1, "types": FLOAT}
    spelled = """t = Transpose<perm=[0,3,1,2]>(s) n = GroupNormalization<num_groups=2>(t, b, c)
        g = Sigmoid(n) m = Mul(n, g) y0 = Transpose<perm=[0,2,3,1]>(m)"""
    plain, summed = f"s = Identity(a) {spelled}", f"s = Add(a, d) {spelled}"
    yield case("com.microsoft.GroupNorm", "silu", last, *affine, stand_in=plain, **grouped)
    yield case(
        "com.microsoft.SkipGroupNorm", "silu", last, *affine, last, stand_in=summed, **grouped
    )
    ids = x(1, shape[0], span=(0, 100), type="int32"), x(1, shape[0], span=(0, 2), type="int32")
    tables = w(100, columns), w(shape[0], columns), w(2, columns), w(columns), w(columns)
    yield case("com.microsoft.EmbedLayerNormalization", "bert", *ids, *tables, outputs=2)


def attention(pick: Pick) -> Iterator[Variant]:
    length, heads, size, past = pick((3, 4, 16, 4), (128, 8, 64, 1024))
    width = heads * size
    split, packed = x(1, heads, length, size), x(1, length, width)
    token, shared = x(1, 1, width), x(1, 1, width // 4)
    cache = x(1, heads // 4, past, size)
    yield case("Attention", "plain", split, split, split)
    yield case("Attention", "causal", split, split, split, is_causal=1, types=FLOATS)
    yield case("Attention", "mask", split, split, split, x(length, length), types=FLOATS)
    grouped = {"kv_num_heads": heads // 4, "outputs": 3, "types": FLOATS}
    decoding = token, shared, shared
    yield case("Attention", "token", *decoding, None, cache, cache, q_num_heads=heads, **grouped)
    padding = x(1, 1, length, length, type="bool")
    yield case("Attention", "boolean-mask", split, split, split, padding, types=FLOAT)
    windows = x(length // 2, 3, 49, 32)
    yield case("Attention", "windows", windows, windows, windows, types=FLOAT)
    flexible = {"stand_in": "y0 = Attention(a, b, c)", "types": FLOATS}
    yield case("ai.onnx.preview.FlexAttention", "plain", split, split, split, **flexible)
    contributed = functools.partial(case, num_heads=heads)
    projection = w(width, 3 * width, span=SMALL), w(3 * width)
    kept = given([length - 1], "int32")
    yield contributed("com.microsoft.Attention", "masked", packed, *projection, kept)
    yield contributed("com.microsoft.MultiHeadAttention", "plain", packed, packed, packed)
    full = x(1, heads, past, size)
    cached = token, token, token, None, None, None, full, full
    yield contributed("com.microsoft.MultiHeadAttention", "token", *cached, outputs=3)
    name = "com.microsoft.GroupQueryAttention"
    keys = x(1, length, width // 4)
    lengths = given([length - 1], "int32"), given(length, "int32")
    yield contributed(name, "prefill", packed, keys, keys, None, None, *lengths, **grouped)
    prompt = packed, keys, keys, None, None, *lengths
    yield contributed(name, "prefill-sinks", *prompt, *[None] * 4, w(heads), **grouped)
    lengths = given([past], "int32"), given(past + 1, "int32")
    yield contributed(name, "token", *decoding, cache, cache, *lengths, **grouped)
    sinks = *[None] * 4, w(heads)
    yield contributed(name, "token-sinks", *decoding, cache, cache, *lengths, *sinks, **grouped)
    bias = *[None] * 3, x(1, 1, 1, past + 1)
    yield contributed(name, "token-bias", *decoding, cache, cache, *lengths, *bias, **grouped)
    borrowed = (
        token,
        *[x(1, 0, width // 4)] * 2,
        cache,
        cache,
        given([past - 1], "int32"),
        given(past, "int32"),
    )
    yield contributed(name, "token-shared", *borrowed, **grouped)
    angles = w(past, size // 2), w(past, size // 2)
    positions = indices(1, length, below=past)
    for label, interleaved in (("halves", 0), ("interleaved", 1)):
        yield case("RotaryEmbedding", label, split, *angles, positions, interleaved=interleaved)
    yield case("com.microsoft.RotaryEmbedding", "halves", packed, positions, *angles)
    places = indices(3, 1, length, below=past)
    sections = {"mrope_section": [size // 4, size // 8, size // 8], "mrope_layout": 1}
    yield case("com.microsoft.MRotaryEmbedding", "halves", split, places, *angles, **sections)
    state = x(1, length, width, span=SMALL)
    gates = x(1, length, heads, span=(-1, 0)), x(1, length, heads, span=(0, 1))
    linear = {"q_num_heads": heads, "kv_num_heads": heads, "outputs": 2}
    yield case("LinearAttention", "gated-delta", state, state, packed, None, *gates, **linear)
    causal = x(1, width, length), w(width, 1, 4), w(width), x(1, width, 3)
    yield case("CausalConvWithState", "silu", *causal, activation="silu", outputs=2)


def gated_delta_net(pick: Pick) -> Iterator[Variant]:
    heads, size = pick((2, 8), (16, 128))
    width = heads * size
    for label, length in (("token", 1), ("prefill", pick(3, 128))):
        shared, rows = x(1, length, width // 2, span=SMALL), x(1, length, width)
        gates = x(1, length, heads, span=(-1, 0)), x(1, length, heads, span=(0, 1))
        linear = shared, shared, rows, x(1, heads, size, size), *gates
        counts = {"q_num_heads": heads // 2, "kv_num_heads": heads, "outputs": 2}
        yield case("com.microsoft.LinearAttention", label, *linear, **counts)
        convolve = functools.partial(
            case, "com.microsoft.CausalConvWithState", activation="silu", outputs=2
        )
        taps = w(width, 1, 4), w(width)
        yield convolve(label, x(1, width, length), *taps, x(1, width, 3))
        yield convolve(f"{label}-last", rows, *taps, x(1, 3, width), channels_last=1, types=FLOAT)
    yield case(
        "com.microsoft.LinearAttentionGate",
        "prefill",
        gates[0],
        *[w(heads, type=FLOAT)] * 2,
        gates[1],
        outputs=2,
    )
    yield case("com.microsoft.GatedRMSNorm", "prefill", rows, w(size), rows)
    yield case("com.microsoft.GatedAdd", "prefill", rows, rows, x(1, length, 1))


def mixtures(pick: Pick) -> Iterator[Variant]:
    experts, k, hidden, inner = pick((4, 2, 32, 32), (16, 4, 768, 512))
    swiglu = {"activation_type": "swiglu", "swiglu_fusion": 1, "swiglu_limit": 7.0}
    mixed = functools.partial(case, k=k, normalize_routing_weights=1, **swiglu)
    sizes = (2 * inner, hidden), (hidden, inner)
    for label, tokens in (("token", 1), ("prefill", pick(5, 256))):
        routed = x(1, tokens, hidden), x(tokens, experts)
        floats = [
            one
            for rows, depth in sizes
            for one in (w(experts, rows, depth, span=SMALL), w(experts, rows))
        ]
        yield mixed("com.microsoft.MoE", label, *routed, *floats)
        for form, bits, block, level in (
            ("4-bits", 4, 32, 0),
            ("int8", 4, 32, 4),
            ("4-bit-rows", 4, 0, 0),
            ("8-bits", 8, 32, 0),
            ("8-bit-rows", 8, 0, 0),
        ):
            layers = []
            for rows, depth in sizes:
                codes = w(experts, rows, depth * bits // 8, span=(0, 256), type="uint8")
                blocks = (depth // block,) if block else ()
                scales = w(experts, rows, *blocks, span=(0.1 / 2**bits, 0.2 / 2**bits))
                layers += [codes, scales, w(experts, rows)]
            stored = {"expert_weight_bits": bits, "block_size": block, "accuracy_level": level}
            # ONNX Runtime rounds the activations to int8 for any blocks of 8 bits.
            is_rounded = level == 4 or (bits == 8 and block > 0)
            checked = {
                "tolerance": 0.03 * is_rounded,
                "types": FLOATS if form == "4-bits" else FLOAT,
            }
            yield mixed(
                "com.microsoft.QMoE", f"{form}-{label}", *routed, *layers, **stored, **checked
            )


def recurrent(pick: Pick) -> Iterator[Variant]:
    steps, size = pick((2, 4), (50, 128))
    for name, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1)):
        for label, batch, ways in (("forward", 1, 1), ("bidirectional", 4, 2)):
            matrix = w(ways, gates * size, size, span=SMALL)
            layer = x(steps, batch, size), matrix, matrix, w(ways, 2 * gates * size)
            settings = {"hidden_size": size, "outputs": 2, "direction": label}
            yield case(name, label, *layer, types="" if ways == 1 else FLOAT, **settings)
        narrow = w(1, gates * 16, 16, span=SMALL)
        long = x(10 * steps, 1, 16), narrow, narrow
        yield case(name, "narrow", *long, hidden_size=16, types=FLOAT)
        square = w(1, gates * 2 * size, 2 * size, span=SMALL)
        streaming = x(1, 1, 2 * size), square, square, None, None, x(1, 1, 2 * size)
        yield case(name, "one-step", *streaming, hidden_size=2 * size, outputs=2, types=FLOAT)
        lengths = given(np.arange(1, 5) * steps // 5 + 1, "int32")
        yield case(name, "lengths", *layer, lengths, types=FLOAT, **settings)


def cases(pick: Pick) -> Iterator[Variant]:
    for table in (matmuls, normalization, attention, gated_delta_net, mixtures, recurrent):
        yield from table(pick)
