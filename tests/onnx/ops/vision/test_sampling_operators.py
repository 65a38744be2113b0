"""GridSample, DeformConv and the region pools, against PyTorch and ONNX Runtime."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from small_models import (
    assert_gives,
    assert_refused,
    by_onnxruntime,
    floats,
    gradient,
    integers,
    model,
    node,
    outputs_of,
    save,
)

PYTORCH_RESULTS = Path(__file__).with_name("sampling_by_pytorch.npz")
IMAGE = floats(2, 4, 7, 6)
MODES = ("linear", "nearest", "cubic")
PADDINGS = ("zeros", "border", "reflection")


def one_node(operator, inputs, opset=22, shapes=None, **attributes):
    nodes = [node(operator, " ".join(inputs), **attributes)]
    return model(nodes, inputs, shapes=shapes, opset=opset)


def assert_matches_onnxruntime(onnxrun, folder, proto, *feeds):
    runs = [(feed, by_onnxruntime(proto, feed)) for feed in feeds]
    return assert_gives(onnxrun, folder, proto, *runs)


def compute_with_pytorch(function, inputs):
    """The result, and then the gradients of a weighted sum of it by each input."""
    import torch
    import torchvision

    leaves = [torch.tensor(array, requires_grad=True) for array in inputs.values()]
    y = function(torch, torchvision.ops, *leaves)
    gradients = torch.autograd.grad(y, leaves, torch.tensor(floats(*y.shape, seed=9)))
    return [tensor.detach().numpy() for tensor in (y, *gradients)]


@pytest.fixture(scope="module")
def pytorch_results():
    """Gives a case's arrays. After changing a case, run this whole file with PyTorch installed and
    ONNXRUN_ASK_PYTORCH=1, which computes and stores them again."""
    asks_pytorch = os.environ.get("ONNXRUN_ASK_PYTORCH") == "1"
    stored = {} if asks_pytorch else dict(np.load(PYTORCH_RESULTS))

    def results(case, function, inputs):
        keys = [f"{case} {name}" for name in ("y", *(f"d{name}" for name in inputs))]
        if asks_pytorch:
            stored.update(zip(keys, compute_with_pytorch(function, inputs), strict=True))
        return [stored[key] for key in keys]

    yield results
    if asks_pytorch:
        np.savez_compressed(PYTORCH_RESULTS, **stored)


def assert_gives_gradients(onnxrun, folder, operator_node, inputs, fixed, expected):
    names = " ".join(f"d{name}" for name in inputs)
    nodes = [operator_node, node("Mul", "y weights", "z"), gradient(" ".join(inputs), "z", names)]
    weights = {"weights": floats(*expected[0].shape, seed=9)}
    proto = model(nodes, inputs, f"y {names}", weights | fixed, opset=22)
    assert_gives(onnxrun, folder, proto, (inputs, expected))


@pytest.fixture(params=["onnxruntime", "torch"])
def assert_matches(request, onnxrun, tmp_path, pytorch_results):
    """ONNX Runtime gives the result, and PyTorch the gradients too."""

    def check(operator_node, inputs, function, **fixed):
        if request.param == "torch":
            expected = pytorch_results(request.node.name, function, inputs)
            assert_gives_gradients(onnxrun, tmp_path, operator_node, inputs, fixed, expected)
        else:
            proto = model([operator_node], inputs, weights=fixed, opset=21)
            assert_matches_onnxruntime(onnxrun, tmp_path, proto, inputs)

    return check


GRID_SETTINGS = [
    (space, *settings)
    for space in ((5, 4), (1, 3), (3, 4, 2))
    for settings in itertools.product(MODES, PADDINGS, (0, 1))
    if len(space) == 2 or settings[0] != "cubic"
]


@pytest.mark.parametrize(("space", "mode", "padding", "aligns"), GRID_SETTINGS, ids=str)
def test_grid_sample(assert_matches, space, mode, padding, aligns):
    inputs = {"x": floats(2, 3, *space), "grid": floats(2, *space[1:], 7, len(space)) * 1.5}
    sample = node("GridSample", "x grid", mode=mode, padding_mode=padding, align_corners=aligns)
    name = mode if mode == "nearest" else f"bi{mode}"
    assert_matches(
        sample,
        inputs,
        lambda torch, _, x, grid: torch.nn.functional.grid_sample(
            x, grid, name, padding, bool(aligns)
        ),
    )


@pytest.mark.parametrize("rank", [1, 3, 4])
@pytest.mark.parametrize("mode", MODES)
def test_grid_sample_of_a_product_is_a_product_of_samples(onnxrun, tmp_path, rank, mode):
    """Neither oracle has every rank, so ONNX Runtime samples each factor as an image of one row."""
    factors = [floats(3 + axis) for axis in range(rank)]
    points = floats(9, rank) * 0.7
    x, expected = np.float32(1), np.float32(1)
    for factor, column in zip(factors, points.T[::-1], strict=True):
        x = np.multiply.outer(x, factor)
        grid = np.stack([column, 0 * column], -1)
        row = {"x": factor[None, None, None], "grid": grid[None, None]}
        expected = expected * by_onnxruntime(one_node("GridSample", row, mode=mode), row)[0]
    ones = (1,) * rank
    inputs = {"x": x[None, None], "grid": points.reshape(*ones, 9, rank)}
    proto = one_node("GridSample", inputs, mode=mode)
    assert_gives(onnxrun, tmp_path, proto, (inputs, [expected.reshape(1, *ones, 9)]))


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample_had_other_names_for_its_modes(onnxrun, tmp_path, mode):
    inputs = {"x": IMAGE, "grid": floats(2, 3, 5, 2)}
    proto = one_node("GridSample", inputs, 16, mode=mode)
    assert_matches_onnxruntime(onnxrun, tmp_path, proto, inputs)


@pytest.mark.parametrize("mode", MODES)
def test_a_point_far_outside_reads_zero_whatever_the_image_holds(onnxrun, tmp_path, mode):
    grid = np.float32([-np.inf, -1e30, -9, 9, 1e30, np.inf]).reshape(1, 6, 1)
    inputs = {"x": np.float32([[[np.inf, np.nan]]]), "grid": grid}
    proto = one_node("GridSample", inputs, mode=mode)
    assert_gives(onnxrun, tmp_path, proto, (inputs, [np.zeros((1, 1, 6), np.float32)]))


@pytest.mark.parametrize("padding", PADDINGS)
def test_a_point_that_is_nan_gives_nan(onnxrun, tmp_path, padding):
    inputs = {"x": np.float32([[[1, 3]]]), "grid": np.float32([[[np.nan], [0]]])}
    proto = one_node("GridSample", inputs, padding_mode=padding)
    assert_gives(onnxrun, tmp_path, proto, (inputs, [np.float32([[[np.nan, 2]]])]))


@pytest.mark.parametrize(
    ("mode", "x", "expected"),
    [
        ("nearest", np.int64([2**60 + 1, 5]), [2**60 + 1, 5]),
        ("nearest", np.bool_([True, False]), [True, False]),
        ("linear", np.uint8([10, 20]), [12, 20]),
        ("linear", np.float16([10, 20]), [12.5, 20]),
        ("linear", np.float64([10, 20]), [12.5, 20]),
    ],
)
def test_grid_sample_keeps_the_type(onnxrun, tmp_path, mode, x, expected):
    inputs = {"x": x[None, None], "grid": np.float32([[[-0.5], [1]]])}
    proto = one_node("GridSample", inputs, mode=mode, align_corners=1)
    assert_gives(onnxrun, tmp_path, proto, (inputs, [np.array([[expected]], x.dtype)]))


@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 1), (1, 4), (2, 2)])
def test_deformable_convolution(assert_matches, groups, offset_groups):
    inputs = {
        "x": IMAGE,
        "w": floats(6, 4 // groups, 3, 2),
        "offset": floats(2, offset_groups * 12, 4, 4) * 2,
        "b": floats(6),
        "mask": floats(2, offset_groups * 6, 4, 4),
    }
    window = {"strides": [2, 1], "pads": [1, 0, 1, 0], "dilations": [1, 2]}
    deform = node(
        "DeformConv", " ".join(inputs), group=groups, offset_group=offset_groups, **window
    )
    assert_matches(
        deform,
        inputs,
        lambda _, ops, x, w, offset, b, mask: ops.deform_conv2d(
            x, offset, w, b, (2, 1), (1, 0), (1, 2), mask
        ),
    )


@pytest.mark.parametrize("rank", [1, 3])
def test_a_whole_offset_moves_the_pads_of_a_convolution(onnxrun, tmp_path, rank):
    inputs = {"x": floats(2, 3, *(5, 4, 3)[:rank]), "w": floats(2, 3, *(2, 3, 2)[:rank])}
    moved = one_node("Conv", inputs, pads=[0] * rank + [1] + [0] * (rank - 1))
    (expected,) = by_onnxruntime(moved, inputs)
    offset = np.zeros((2, inputs["w"][0, 0].size, rank, *expected.shape[2:]), np.float32)
    offset[:, :, 0] = 1
    inputs["offset"] = offset.reshape(2, -1, *expected.shape[2:])
    proto = one_node("DeformConv", inputs, 19, pads=[1] + [0] * (2 * rank - 1))
    assert_gives(onnxrun, tmp_path, proto, (inputs, [expected]))


def boxes(count, seed=0):
    """Of many sizes, some of them empty and some partly or wholly outside IMAGE."""
    corners = floats(count, 2, seed=seed) * 4 + 2
    sizes = abs(floats(count, 2, seed=seed + 1)) * 6 * (np.arange(count) % 5 != 4)[:, None]
    return np.float32(np.hstack([corners, corners + sizes]))


def regions(count, x=IMAGE):
    return {"x": x, "rois": boxes(count), "images": np.arange(count) % len(x)}


def numbered_regions(count, x=IMAGE):
    return {"x": x, "rois": np.float32(np.c_[np.arange(count) % len(x), boxes(count)])}


BINS = {"output_height": 3, "output_width": 2, "spatial_scale": 0.75}


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 1, 3])
def test_roi_align_matches_onnxruntime(onnxrun, tmp_path, opset, mode, ratio):
    feeds = [regions(30), regions(30, -abs(IMAGE))]
    proto = one_node("RoiAlign", feeds[0], opset, mode=mode, sampling_ratio=ratio, **BINS)
    assert_matches_onnxruntime(onnxrun, tmp_path, proto, *feeds)


@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align_by_half_pixels(assert_matches, ratio):
    numbered = numbered_regions(30)["rois"]
    assert_matches(
        node("RoiAlign", "x rois images", sampling_ratio=ratio, **BINS),
        {"x": IMAGE},
        lambda torch, ops, x: ops.roi_align(
            x, torch.tensor(numbered), (3, 2), 0.75, ratio, aligned=True
        ),
        rois=boxes(30),
        images=regions(30)["images"],
    )


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_max_roi_pool_with_ties(assert_matches, scale):
    rois = numbered_regions(40)["rois"].round()
    assert_matches(
        node("MaxRoiPool", "x rois", pooled_shape=[3, 2], spatial_scale=scale),
        {"x": IMAGE.round()},
        lambda torch, ops, x: ops.roi_pool(x, torch.tensor(rois), (3, 2), scale),
        rois=rois,
    )


def test_only_a_large_max_roi_pool_pauses_to_read_its_regions(onnxrun, tmp_path):
    for count, segments in ((2, 1), (400, 2)):
        inputs = numbered_regions(count)
        proto = one_node("MaxRoiPool", inputs, 21, pooled_shape=[3, 2])
        stats = assert_matches_onnxruntime(onnxrun, tmp_path / str(count), proto, inputs)
        assert stats["compiles"] == segments


@pytest.mark.parametrize("pool", ["avg", "max", "MaxRoiPool"])
def test_one_large_region_does_not_enlarge_the_others(onnxrun, tmp_path, pool):
    """With as many taps for each region as the largest has, this would take over 70 GB."""
    rois = boxes(20_000)
    rois[:8] = [[1, 2, 1 + 2**i * 1.9, 2 + 2**i * 1.7] for i in (8, 1, 7, 2, 6, 3, 5, 4)]
    images = np.arange(len(rois)) % 2
    inputs = {"x": floats(2, 2, 500, 500)}
    if pool == "MaxRoiPool":
        inputs["rois"] = np.float32(np.c_[images, rois])
        proto = one_node(pool, inputs, 21, pooled_shape=[2, 1])
    else:
        inputs |= {"rois": rois, "images": images}
        proto = one_node("RoiAlign", inputs, 21, mode=pool, output_height=2)
    assert_matches_onnxruntime(onnxrun, tmp_path, proto, inputs)


@pytest.mark.parametrize(
    "attributes", [{"sampling_ratio": 2}, {}, {"mode": "max"}], ids=["fixed", "adaptive", "max"]
)
def test_roi_align_takes_little_more_memory_than_its_result(onnxrun, tmp_path, attributes):
    """The result is 12 MiB, and its taps would be 16 times that or more."""
    inputs = regions(1000, floats(1, 64, 60, 60))
    inputs["rois"] *= 6
    proto = one_node("RoiAlign", inputs, 21, output_height=7, output_width=7, **attributes)
    results = outputs_of(onnxrun, tmp_path, proto, inputs, "--memory-limit", "32", "--threads", "2")
    np.testing.assert_allclose(results["y"], by_onnxruntime(proto, inputs)[0], atol=1e-4)


def grid_of_size(n):
    return {"x": floats(n % 3 + 1, 2, n, 3), "grid": floats(n % 3 + 1, n + 1, 2, 2)}


def offsets_of_size(n):
    batch = n % 3 + 1
    return {"x": floats(batch, 2, n, 3), "w": floats(3, 2, 1, 2), "offset": floats(batch, 4, n, 2)}


def regions_of_size(n):
    return regions(3 * n, floats(n % 3 + 1, 2, n, 3))


def numbered_regions_of_size(n):
    return numbered_regions(3 * n, floats(n % 3 + 1, 2, n, 3))


DYNAMIC = {
    "x": ["batch", 2, "height", 3],
    "grid": ["batch", "rows", 2, 2],
    "offset": ["batch", 4, "height", 2],
    "rois": ["regions", None],
    "images": ["regions"],
}


@pytest.mark.parametrize(
    ("operator", "feed", "attributes"),
    [
        ("GridSample", grid_of_size, {"padding_mode": "reflection"}),
        ("DeformConv", offsets_of_size, {}),
        ("RoiAlign", regions_of_size, BINS | {"sampling_ratio": 2}),
        ("RoiAlign", regions_of_size, BINS),
        ("MaxRoiPool", numbered_regions_of_size, {"pooled_shape": [2, 3]}),
    ],
)
def test_other_sizes_need_no_other_plan(onnxrun, tmp_path, operator, feed, attributes):
    feeds = [feed(n) for n in (7, *range(1, 10))]
    proto = one_node(operator, feeds[0], 21, DYNAMIC, **attributes)
    first = assert_matches_onnxruntime(onnxrun, tmp_path / "first", proto, feeds[0])
    every = assert_matches_onnxruntime(onnxrun, tmp_path / "every", proto, *feeds)
    assert every["compiles"] == first["compiles"]


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("RoiAlign", regions(0), BINS),
        ("MaxRoiPool", numbered_regions(0), {"pooled_shape": [3, 2]}),
    ],
)
def test_no_regions_give_an_empty_result(onnxrun, tmp_path, operator, inputs, attributes):
    proto = one_node(operator, inputs, **attributes)
    assert_gives(onnxrun, tmp_path, proto, (inputs, [floats(0, 4, 3, 2)]))


WEIGHT = floats(2, 4, 7, 6)
BOX = np.float32([[0, 0, 2, 2]])


@pytest.mark.parametrize(
    ("operator", "constants", "attributes", "cause"),
    [
        ("GridSample", [floats(2, 3, 2)], {}, "the grid must have rank 4"),
        ("GridSample", [floats(1, 3, 3, 2)], {}, "needs the batch size"),
        ("GridSample", [floats(2, 3, 3, 3)], {}, "2 coordinates"),
        ("GridSample", [np.zeros((2, 1, 1, 2), np.int64)], {}, "must be floating-point"),
        ("GridSample", [floats(2, 3, 3, 2)], {"mode": "area"}, "not one of linear"),
        ("DeformConv", [WEIGHT, floats(2, 84, 2, 1)], {}, "the offset must be [2,84,1,1]"),
        ("DeformConv", [WEIGHT, floats(2, 252, 1, 1)], {"offset_group": 3}, "does not divide"),
        ("DeformConv", [WEIGHT, floats(2, 84, 1, 1), floats(3)], {}, "the bias is [3]"),
        ("DeformConv", [WEIGHT, floats(2, 84, 1, 1), floats(2), BOX], {}, "the mask must be"),
        ("DeformConv", [BOX, BOX], {}, "the weight must have rank 4"),
        ("RoiAlign", [floats(1, 5), integers(0)], {}, "rois needs 4"),
        ("RoiAlign", [BOX, integers(0, 1)], {}, "there are 1 regions"),
        ("RoiAlign", [BOX, integers(2)], {}, "out of range"),
        ("RoiAlign", [BOX, integers(-1)], {}, "out of range"),
        ("RoiAlign", [BOX, integers(0)], {"sampling_ratio": -1}, "sampling_ratio must be"),
        ("RoiAlign", [BOX, integers(0)], {"output_width": 0}, "output_width must be"),
        ("MaxRoiPool", [BOX], {"pooled_shape": [1, 1]}, "rois needs 5"),
        ("MaxRoiPool", [floats(1, 5)], {"pooled_shape": [1]}, "pooled_shape needs 2"),
        ("MaxRoiPool", [floats(1, 5)], {"pooled_shape": [1, 0]}, "must be positive"),
    ],
)
def test_a_fault_is_named(onnxrun, tmp_path, operator, constants, attributes, cause):
    weights = {f"w{i}": array for i, array in enumerate(constants)}
    nodes = [node(operator, " ".join(["x", *weights]), **attributes)]
    proto = model(nodes, {"x": IMAGE}, weights=weights, opset=22)
    assert_refused(onnxrun, save(tmp_path, proto), operator, cause)
