"""The operators that place elements on an image or along time, beyond their official cases."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from small_models import (
    assert_gives,
    assert_refused,
    by_onnxruntime,
    floats,
    integers,
    model,
    node,
    save,
)

CUBE = floats(3, 4, 5)


def by_reference(proto, inputs):
    return ReferenceEvaluator(proto).run(None, inputs)


def assert_one_plan_matches(onnxrun, folder, proto, feeds, oracle=by_onnxruntime):
    runs = [(feed, oracle(proto, feed)) for feed in feeds]
    assert assert_gives(onnxrun, folder, proto, *runs)["compiles"] == 1


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.bool_])
def test_center_crop_pad_takes_its_shape_as_data(onnxrun, tmp_path, dtype):
    x = (CUBE * 9).astype(dtype)
    feeds = [{"x": x, "s": integers(a, b)} for a in (0, 2, 5, 8) for b in (1, 2, 6)]
    proto = model([node("CenterCropPad", "x s", axes=[-1, 0])], feeds[0])
    runs = [(feed, by_reference(proto, feed)) for feed in feeds]
    assert_gives(onnxrun, tmp_path, proto, *runs)


@pytest.mark.parametrize(
    ("rank", "oracle"), [(1, by_onnxruntime), (2, by_onnxruntime), (3, by_reference)]
)
def test_col2im_adds_up_overlapping_blocks(onnxrun, tmp_path, rank, oracle):
    """With three axes and these windows, ONNX Runtime disagrees with ONNX's reference."""
    image, block, strides, dilations, before, after = np.int64(
        [[7, 6, 5], [3, 2, 2], [2, 1, 3], [1, 3, 2], [2, 0, 1], [1, 2, 0]]
    )[:, :rank]
    counts = (image + before + after - (block - 1) * dilations - 1) // strides + 1
    window = {"strides": strides, "dilations": dilations, "pads": [*before, *after]}
    feeds = [{"x": floats(batch, 3 * block.prod(), counts.prod())} for batch in (2, 1, 3)]
    nodes = [node("Col2Im", "x image block", **window)]
    shapes = {"x": ["batch", *feeds[0]["x"].shape[1:]]}
    proto = model(nodes, feeds[0], "y", {"image": image, "block": block}, shapes)
    assert_one_plan_matches(onnxrun, tmp_path, proto, feeds, oracle)


@pytest.mark.parametrize("opset", [9, 11, 22])
@pytest.mark.parametrize("kernel", [2, 3])
@pytest.mark.parametrize("inputs", ["p i", "p i s"])
def test_max_unpool_puts_each_maximum_back(onnxrun, tmp_path, opset, kernel, inputs):
    """Only output_shape can restore a size that the windows leave a remainder of."""
    window = {"kernel_shape": [kernel, 2], "strides": [2, 2], "pads": [1, 0, 1, 0]}
    nodes = [
        node("MaxPool", "x", "p i", **window),
        node("Shape", "x", "s"),
        node("MaxUnpool", inputs, **window),
    ]
    heights = range(4, 10) if "s" in inputs else range(kernel + 2, 10, 2)
    feeds = [{"x": floats(1 + height % 3, 2, height, 4)} for height in heights]
    proto = model(nodes, feeds[0], shapes={"x": ["batch", 2, "height", 4]}, opset=opset)
    assert_one_plan_matches(onnxrun, tmp_path, proto, feeds)


@pytest.mark.parametrize("time_axis", [0, 1])
def test_reverse_sequence_matches_onnxruntime(onnxrun, tmp_path, time_axis):
    feeds = [
        {"x": floats(time, batch, 2, 3).swapaxes(0, time_axis), "n": np.arange(batch) % (time + 1)}
        for time, batch in ((4, 6), (1, 3), (7, 9), (3, 1))
    ]
    axes = ["batch", "time"] if time_axis else ["time", "batch"]
    nodes = [node("ReverseSequence", "x n", time_axis=time_axis, batch_axis=1 - time_axis)]
    proto = model(nodes, feeds[0], shapes={"x": [*axes, 2, 3], "n": ["batch"]}, opset=10)
    assert_one_plan_matches(onnxrun, tmp_path, proto, feeds)


@pytest.mark.parametrize("axis", [1, -2, -1])
@pytest.mark.parametrize("mode", ["linear", "circular"])
@pytest.mark.parametrize("inputs", ["x u", "x u at"])
def test_tensor_scatter_matches_onnxruntime(onnxrun, tmp_path, axis, mode, inputs):
    def sizes(batch, length):
        others = [batch, 2, 2, 2]
        others[axis] = length
        return others

    stride = 1 if mode == "linear" else 6
    feeds = [
        {"x": floats(*sizes(b, room)), "u": floats(*sizes(b, new)), "at": np.arange(b) * stride}
        for b, room, new in ((3, 7, 4), (2, 5, 1), (1, 3, 3), (4, 8, 5))
    ]
    shapes = {"x": sizes("batch", "room"), "u": sizes("batch", "new"), "at": ["batch"]}
    nodes = [node("TensorScatter", inputs, axis=axis, mode=mode)]
    assert_one_plan_matches(
        onnxrun, tmp_path, model(nodes, feeds[0], "y", {}, shapes, opset=24), feeds
    )


def test_a_causal_convolution_in_pieces_is_the_whole_one(onnxrun, tmp_path):
    x, weights = floats(2, 3, 12), {"w": floats(3, 1, 4), "b": floats(3)}
    nodes = [node("Conv", "x w b", "c", group=3, pads=[3, 0]), node("Sigmoid", "c", "s")]
    plain = model([*nodes, node("Mul", "c s")], {"x": x}, "y", weights)
    (whole,) = by_onnxruntime(plain, {"x": x})
    states = np.pad(x, [(0, 0), (0, 0), (3, 0)])
    runs = [
        (
            {"x": x[..., start:end], "past": states[..., start : start + 3]},
            [whole[..., start:end], states[..., end : end + 3]],
        )
        for start, end in ((0, 5), (5, 6), (6, 8), (8, 12), (12, 12))
    ]
    nodes = [node("CausalConvWithState", "x w b past", "y state", activation="silu")]
    shapes = {"x": ["batch", 3, "length"], "past": ["batch", 3, 3]}
    proto = model(nodes, runs[0][0], "y state", weights, shapes, opset=27)
    assert assert_gives(onnxrun, tmp_path / "some", proto, *runs[:-1])["compiles"] == 1
    assert_gives(onnxrun, tmp_path / "none", proto, runs[-1])


PLACES = np.arange(60).reshape(CUBE.shape)
UNPOOL = {"kernel_shape": [1]}
STEP = floats(3, 2, 5)


@pytest.mark.parametrize(
    ("operator", "constants", "attributes", "cause"),
    [
        ("CenterCropPad", [integers(1, 1)], {}, "shape needs 3 entries"),
        ("CenterCropPad", [integers(-1)], {"axes": [0]}, "negative size"),
        ("Col2Im", [integers(4, 4), integers(2, 2)], {}, "9 blocks of 4 elements"),
        ("Col2Im", [integers(7), integers(3)], {}, "5 blocks of 3 elements"),
        ("Col2Im", [integers(4, 4), integers(2)], {}, "block_shape needs 2"),
        ("Col2Im", [integers(4), integers(0)], {}, "kernel sizes"),
        ("Col2Im", [integers(), integers()], {}, "spatial axes"),
        ("MaxUnpool", [integers(0)], UNPOOL, "the indices are [1]"),
        ("MaxUnpool", [PLACES + 1], UNPOOL, "out of range"),
        ("MaxUnpool", [PLACES - 1], UNPOOL, "out of range"),
        ("MaxUnpool", [PLACES, integers(60)], UNPOOL, "output_shape needs 3"),
        ("MaxUnpool", [PLACES], UNPOOL | {"pads": [3, 3]}, "pads are larger"),
        ("ReverseSequence", [integers(1, 1, 1)], {}, "there are 4 sequences"),
        ("ReverseSequence", [integers(1, 1, 1, 4)], {}, "out of range"),
        ("ReverseSequence", [integers(1, 1, 1, -1)], {}, "out of range"),
        ("ReverseSequence", [integers(1, 1, 1, 1)], {"time_axis": 1}, "one must be 0"),
        ("TensorScatter", [floats(3, 5, 5)], {}, "does not fit"),
        ("TensorScatter", [floats(1, 2, 5)], {}, "does not fit"),
        ("TensorScatter", [CUBE], {"axis": 0}, "that of the batch"),
        ("TensorScatter", [STEP, integers(0)], {}, "there are 3 sequences"),
        ("TensorScatter", [STEP, integers(0, 0, 3)], {}, "out of range"),
        ("TensorScatter", [STEP, integers(0, 0, -2)], {}, "out of range"),
        ("CausalConvWithState", [floats(8, 1, 2)], {}, "each of 4 channels"),
        ("CausalConvWithState", [floats(4, 1, 2), floats(3)], {}, "the bias is [3]"),
        ("CausalConvWithState", [floats(4, 1, 2), floats(4), CUBE], {}, "must be [3,4,1]"),
    ],
)
def test_a_fault_is_named(onnxrun, tmp_path, operator, constants, attributes, cause):
    weights = {f"w{i}": array for i, array in enumerate(constants)}
    outputs = "y state" if operator == "CausalConvWithState" else "y"
    nodes = [node(operator, " ".join(["x", *weights]), outputs, **attributes)]
    proto = model(nodes, {"x": CUBE}, weights=weights, opset=27)
    assert_refused(onnxrun, save(tmp_path, proto), operator, cause)
