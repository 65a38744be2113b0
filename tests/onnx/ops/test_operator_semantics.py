"""What the official cases leave out: old opsets, corners, and sizes that stay symbolic."""

import itertools
import json

import numpy as np
import pytest
from onnx import defs
from small_models import assert_gives, by_onnxruntime, floats, gradient, integers, model, node

CUBE = floats(3, 4, 5)
IMAGE = floats(2, 4, 7, 6)
SPECIAL = np.float32([-np.inf, -1e30, -90, -1, -0.0, 0, 1, 90, 1e30, np.inf])
LIMITS = np.iinfo(np.int64)


def single(operator, opset, x, *constants, outputs="y", shape=None, **attributes):
    """One node, whose inputs after the first are initializers. None leaves one out."""
    weights = {f"w{i}": np.asarray(w) for i, w in enumerate(constants) if w is not None}
    names = " ".join(
        ["x", *(f"w{i}" if f"w{i}" in weights else "_" for i in range(len(constants)))]
    )
    nodes = [node(operator, names, outputs, **attributes)]
    return model(nodes, {"x": x}, outputs, weights, {"x": shape}, opset=opset), x


def name_of(case):
    proto = case[0]
    return f"{proto.graph.node[0].op_type}-{proto.opset_import[0].version}"


def old_opsets():
    for name, opset, axis in itertools.product(
        ("Softmax", "LogSoftmax", "Hardmax"), (7, 11, 13), (0, 1, 2)
    ):
        yield single(name, opset, CUBE, axis=axis)
    yield single("Clip", 7, SPECIAL)
    yield single("Clip", 7, SPECIAL, min=-2.0)
    yield single("Dropout", 7, CUBE, ratio=0.3)
    yield single("Slice", 9, CUBE, starts=[1, -3], ends=[1000, -1])
    yield single("Squeeze", 11, floats(1, 3, 1))
    yield single("Unsqueeze", 11, CUBE, axes=[-1, 0])
    yield single("Split", 7, CUBE, outputs="a b", axis=1)
    yield single("Pad", 7, CUBE, pads=[0, 1, -1, 0, -2, 3], value=2.0)
    yield single("ReduceSum", 12, CUBE, axes=[-1, 0], keepdims=0)
    yield single("ReduceMean", 13, CUBE, axes=[1])
    yield single("Gemm", 7, floats(3, 4), floats(5, 4), floats(3, 1), transB=1, beta=0.5)
    yield single("BatchNormalization", 7, CUBE, *(abs(floats(4, 5)) for _ in range(4)), spatial=0)
    for mode in ("nearest", "linear"):
        yield single("Upsample", 9, IMAGE, np.float32([1, 1, 2, 2.5]), mode=mode)
        yield single("Resize", 10, IMAGE, np.float32([1, 1, 0.6, 1.7]), mode=mode)
    yield single(
        "Resize",
        11,
        IMAGE,
        floats(0),
        floats(0),
        integers(2, 4, 3, 11),
        coordinate_transformation_mode="tf_half_pixel_for_nn",
    )


def corners():
    for name in ("Sigmoid", "Softplus", "Tanh", "Elu", "Selu", "HardSigmoid", "Relu"):
        yield single(name, 18, SPECIAL)
    yield single("Shrink", 18, np.arange(-5, 6, dtype=np.int8), lambd=1.5, bias=1.5)
    yield single("Clip", 18, CUBE, np.float32(1), np.float32(-1))
    yield single("Clip", 18, integers(LIMITS.min, 2**60 + 1, LIMITS.max), None, np.int64(2**60 + 3))
    yield single("Pow", 18, integers(2, 3, 10), np.float32([0.5, 2, 3]))
    yield single("Mod", 18, integers(-7, 7, -6, 0), integers(3, -3, 3, -5))
    yield single("ReduceLogSumExp", 18, np.float32([[1e4, 1e4], [-1e4, -1e4]]), integers(1))
    yield single("Reshape", 18, CUBE, integers(0, -1, 2))
    yield single("Flatten", 18, CUBE, axis=3)
    yield single("Tile", 18, CUBE, integers(2, 0, 3))
    yield single("Range", 18, np.array(10, np.int32), np.int32(-1), np.int32(-3))
    for delta in (7, 10000):
        yield single("Range", 18, np.array(-30000, np.int16), np.int16(30001), np.int16(delta))
    yield single("Range", 18, np.array(1, np.float32), np.float32(-1), np.float32(0.5))
    yield single("GatherElements", 18, CUBE, np.int32([[[-1, 0], [2, -4]]]), axis=1)
    yield single("Resize", 18, floats(1, 1, 10, 10), None, np.float32([1, 1, 0.7, 1.3]))
    symmetric = {"coordinate_transformation_mode": "half_pixel_symmetric", "nearest_mode": "ceil"}
    yield single("Resize", 19, floats(7), None, np.float32([0.75]), **symmetric)
    for mode in ("edge", "reflect", "wrap"):
        yield single("Pad", 19, CUBE, integers(0, 2, -1, 1, -1, 2), mode=mode)
    for name, (size, stride, pad) in itertools.product(
        ("MaxPool", "AveragePool"), [(2, 2, 1), (3, 2, 0), (3, 3, 1), (1, 3, 0)]
    ):
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
        outputs = "y where" if name == "MaxPool" else "y"
        yield single(name, 19, IMAGE, outputs=outputs, ceil_mode=1, **window)


def transposed_convolutions():
    weight = floats(4, 3, 3, 2)
    for options in (
        {"strides": [3, 2], "pads": [0, 1, 1, 0], "output_padding": [2, 1]},
        {"strides": [2, 1], "dilations": [2, 3], "pads": [3, 0, 2, 4]},
        {"strides": [2, 2], "auto_pad": "VALID"},
        {"strides": [2, 2], "output_shape": [12, 9]},
        {"strides": [2, 2], "output_shape": [12, 9], "auto_pad": "SAME_UPPER"},
        {"strides": [2, 3], "output_shape": [16, 18]},
    ):
        yield single("ConvTranspose", 18, IMAGE, weight, floats(6), group=2, **options)
    yield single("ConvTranspose", 7, floats(1, 2, 3, 2, 2), floats(2, 1, 2, 1, 3))


@pytest.mark.parametrize(
    "case", [*old_opsets(), *corners(), *transposed_convolutions()], ids=name_of
)
def test_node_agrees_with_onnxruntime(onnxrun, tmp_path, case):
    proto, x = case
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, by_onnxruntime(proto, {"x": x})))


def grouped_by_two(x, scale, bias):
    groups = x.reshape(len(x), 2, -1)
    centred = groups - groups.mean(2, keepdims=True)
    standard = centred / np.sqrt(groups.var(2, keepdims=True) + np.float32(1e-5))
    return (standard * scale[:, None] + bias[:, None]).reshape(x.shape)


# What ONNX Runtime does not run.
FORMULAS = [
    (single("Cast", 1, CUBE, to="INT32"), CUBE.astype(np.int32)),
    (single("Concat", 1, CUBE, CUBE), np.concatenate([CUBE, CUBE], 1)),
    (single("Clip", 1, SPECIAL, max=0.0), np.minimum(SPECIAL, 0)),
    (single("Dropout", 6, CUBE, is_test=1), CUBE),
    (single("Add", 6, CUBE, floats(3, 4), broadcast=1, axis=0), CUBE + floats(3, 4)[..., None]),
    (single("PRelu", 6, CUBE, floats(4)), np.where(CUBE < 0, CUBE * floats(4)[:, None], CUBE)),
    (single("Tile", 1, CUBE, np.float32(2), np.float32(1)), np.tile(CUBE, (1, 2, 1))),
    (single("GlobalLpPool", 1, CUBE, p=1.5), (abs(CUBE) ** 1.5).sum(2, keepdims=True) ** (1 / 1.5)),
    (single("LRN", 13, floats(1, 0, 2, 2), size=3), floats(1, 0, 2, 2)),
    (single("LRN", 13, floats(1, 2, 0, 2), size=3), floats(1, 2, 0, 2)),
    (single("Erf", 9, np.int32([-9, 0, 1, 9])), np.int32([-1, 0, 0, 1])),
    (
        single("GroupNormalization", 18, IMAGE, floats(2), floats(2, seed=1), num_groups=2),
        grouped_by_two(IMAGE, floats(2), floats(2, seed=1)),
    ),
    (
        single("Pad", 18, floats(3), integers(7, 8), mode="reflect"),
        np.pad(floats(3), (7, 8), "reflect"),
    ),
    (
        single("Resize", 19, np.uint8([0, 5, 255]), None, None, integers(6), mode="linear"),
        np.uint8([0, 1, 4, 68, 192, 255]),
    ),
    (
        single("Resize", 19, np.int8([-128, -128, 127, 127]), None, np.float32([2]), mode="cubic"),
        np.int8([-128, -128, -128, -70, 69, 127, 127, 127]),
    ),
    (
        single("AffineGrid", 20, np.eye(2, 3)[None], integers(1, 1, 1, 2), align_corners=1),
        np.float64([[[[-1, -1], [1, -1]]]]),
    ),
    (
        single("Gemm", 13, integers([3, 4]), integers([5], [6]), integers(1), alpha=0.5),
        integers([20]),
    ),
]


@pytest.mark.parametrize(("case", "expected"), FORMULAS, ids=[name_of(c) for c, _ in FORMULAS])
def test_node_follows_its_formula(onnxrun, tmp_path, case, expected):
    proto, x = case
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, [expected]))


def test_an_old_batch_normalization_gives_the_statistics_of_its_batch(onnxrun, tmp_path):
    ones = np.ones(4, np.float32)
    proto, x = single("BatchNormalization", 9, CUBE, *[ones] * 4, outputs="y a b mean variance")
    del proto.graph.output[:3]
    assert_gives(onnxrun, tmp_path, proto, ({"x": x}, [x.mean((0, 2)), x.var((0, 2))]))


@pytest.mark.parametrize("softcap", [0.0, 2.0])
def test_attention_zeroes_a_hidden_row_but_not_one_with_a_nan(onnxrun, tmp_path, softcap):
    q, k, v = floats(3, 1, 1, 3, 4)
    q[..., 0, 0] = np.nan
    mask = np.array([[True] * 3, [False] * 3, [False, False, True]])
    proto, _ = single("Attention", 23, q, k, v, mask, softcap=softcap)
    expected = v * np.float32([[np.nan], [0], [1]])
    assert_gives(onnxrun, tmp_path, proto, ({"x": q}, [expected]))


@pytest.mark.parametrize("softcap", [0.0, 2.0])
def test_a_hidden_row_of_attention_has_no_gradient(onnxrun, tmp_path, softcap):
    q, k, v = floats(3, 1, 1, 3, 4)
    nodes = [node("Attention", "q k v mask", softcap=softcap), gradient("q", "y", "dx")]
    weights = {"k": k, "v": v, "mask": np.full((3, 3), -np.inf, np.float32)}
    proto = model(nodes, {"q": q}, "dx", weights, opset=23)
    assert_gives(onnxrun, tmp_path, proto, ({"q": q}, [q * 0]))


def test_an_affine_grid_needs_no_plan_for_each_size(onnxrun, tmp_path):
    sizes = [integers(2, 1, 3, 4), integers(3, 1, 5, 2), integers(4, 2, 1, 7)]
    feeds = [{"theta": floats(size[0], 2, 3), "size": size} for size in sizes]
    shapes = {"theta": ["batch", 2, 3]}
    proto = model([node("AffineGrid", "theta size")], feeds[0], shapes=shapes, opset=20)
    runs = [(feed, by_onnxruntime(proto, feed)) for feed in feeds]
    first = assert_gives(onnxrun, tmp_path / "first", proto, runs[0])
    assert assert_gives(onnxrun, tmp_path / "all", proto, *runs)["compiles"] == first["compiles"]


def test_every_version_of_every_standard_operator_has_a_row(onnxrun):
    """An operator's last schema marks the opset that withdrew it, if one did."""
    rows = json.loads(onnxrun("ops", "--json").stdout)["operators"]
    spans = {
        row["name"]: range(row["first_opset"], row["last_opset"] + 1)
        for row in rows
        if not row["domain"]
    }
    assert not {
        (name, opset)
        for name in {item.name for item in defs.get_all_schemas() if not item.domain}
        for opset in range(1, defs.onnx_opset_version() + 1)
        if defs.has(name, opset)
        and not defs.get_schema(name, opset).deprecated
        and opset not in spans.get(name, ())
    }


def onnx_slice(x, start, end, step):
    """Unlike NumPy, ONNX moves a start before the first element onto it, even going backward."""
    return x[max(start, -len(x)) : end : step]


@pytest.mark.parametrize("step", [1, 2, -1, -3, LIMITS.max, LIMITS.min])
def test_slice_clamps_bounds_that_arrive_as_data(onnxrun, tmp_path, step):
    bounds = [LIMITS.min, -7, -5, -2, 0, 1, 4, 5, 7, LIMITS.max]
    runs = [
        (
            {"x": floats(size), "start": integers(start), "end": integers(end)},
            [onnx_slice(floats(size), start, end, step)],
        )
        for size, start, end in itertools.product((5, 0, 1), bounds, bounds)
    ]
    nodes = [node("Slice", "x start end _ step")]
    proto = model(nodes, runs[0][0], weights={"step": integers(step)}, shapes={"x": ["n"]})
    assert_gives(onnxrun, tmp_path, proto, *runs)


def along_length(operator, *constants, **attributes):
    return single(
        operator, 19, floats(1, 2, 1), *constants, shape=["batch", 2, "length"], **attributes
    )


SYMBOLIC = [
    along_length("Slice", integers(-3), integers(LIMITS.max), integers(2)),
    along_length("Slice", integers(1), integers(-1), integers(2), integers(2)),
    along_length("Slice", integers(-1), integers(LIMITS.min), integers(2), integers(-1)),
    along_length("Reshape", integers(0, -1)),
    along_length("Tile", integers(1, 2, 3)),
    along_length("Trilu"),
    along_length("Einsum", floats(2, 3), equation="bcl,cd->bld"),
    along_length("QuantizeLinear", np.float32([0.1, 0.02]), np.int8([3, -4])),
    along_length("DynamicQuantizeLinear", outputs="y scale zero_point"),
    along_length("Pad", integers(0, 0, 2, 0, 0, 1), mode="edge"),
    along_length("Conv", floats(3, 2, 3), auto_pad="SAME_LOWER", strides=[2]),
    along_length("ConvTranspose", floats(2, 3, 3), auto_pad="SAME_UPPER", strides=[2]),
    along_length("ConvTranspose", floats(2, 3, 2), output_padding=[1], strides=[2]),
    along_length("MaxPool", kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1),
    along_length("AveragePool", kernel_shape=[3], strides=[2], auto_pad="SAME_UPPER"),
    along_length("Resize", None, np.float32([1, 1, 2.5])),
    along_length("CenterCropPad", integers(4), axes=[2]),
    along_length("InstanceNormalization", floats(2), floats(2)),
]


@pytest.mark.parametrize("case", SYMBOLIC, ids=name_of)
def test_one_plan_serves_every_length(onnxrun, tmp_path, case):
    proto, _ = case
    feeds = [{"x": floats(1 + length % 3, 2, length)} for length in (6, *range(1, 10))]
    runs = [(feed, by_onnxruntime(proto, feed)) for feed in feeds]
    assert assert_gives(onnxrun, tmp_path, proto, *runs)["compiles"] == 1
