"""Masks and other maps move with their images."""

from pathlib import Path

import numpy as np
import pytest
from cli_support import assert_refused, port, report, save_model, save_npy
from onnx import helper
from PIL import Image

RANDOM = np.random.default_rng(4)
START = ["train", "model.onnx", "-o", "tuned.onnx", "--json", "--lr", "0", "--epochs", "4"]
RANDOMLY = ["--random-crop", "--random-flip"]
MASKS = RANDOM.integers(2, size=(7, 6, 8)).repeat(2, 1).repeat(2, 2)


def save_images(masks=MASKS):
    Path("images").mkdir(exist_ok=True)
    for index, mask in enumerate(masks):
        Image.fromarray((255 * mask).astype(np.uint8)).save(f"images/{index}.png")


def segmenter(size, batch="n", stride=1):
    """It is right about a pixel just if the mask there is the image's."""
    node = helper.make_node("Conv", ["x", "w", "b"], ["y"], strides=[stride] * 2)
    weights = {"w": np.array([-9, 9], "f4").reshape(2, 1, 1, 1), "b": np.array([4.5, -4.5], "f4")}
    result = size if stride == 1 else [side // stride for side in size]
    ports = [port("x", [batch, 1, *size])], [port("y", [batch, 2, *result])]
    save_model([node], *ports, weights=weights)
    save_images()


def epochs(onnxrun, target, *flags):
    line = [*START, "-i", "images", "--target", save_npy("y.npy", target), *flags]
    return report(onnxrun(*line))["epochs"]


@pytest.mark.parametrize(
    ("model", "target", "flags"),
    [
        ({"size": (12, 16)}, MASKS, "--random-flip"),
        ({"size": (8, 10)}, MASKS, "--crop 10x8"),
        ({"size": (8, 10)}, MASKS.astype("u1"), "--crop 10x8 --random-crop --random-flip"),
        ({"size": (8, 10), "batch": 4}, MASKS, "--crop 10x8 --random-crop --random-flip"),
        ({"size": ("h", "w")}, MASKS, "--crop 7 --random-crop --batch 2"),
        ({"size": (20, 20)}, MASKS, "--resize 24 --random-crop --random-flip"),
        ({"size": (6, 8)}, MASKS, "--random-flip"),
        ({"size": (9, 9)}, MASKS[:, ::2, ::2], "--crop 9 --random-crop --random-flip"),
        ({"size": (12, 16), "stride": 2}, MASKS[:, ::2, ::2], "--random-flip"),
        ({"size": (12, 16), "stride": 2}, MASKS, "--random-flip"),
        (
            {"size": (8, 8)},
            np.stack([1.0 - MASKS, MASKS], 1),
            "--crop 8 --random-crop --random-flip --loss binary-cross-entropy",
        ),
    ],
)
def test_a_mask_stays_on_its_image(onnxrun, model, target, flags):
    segmenter(**model)
    for epoch in epochs(onnxrun, target, "--split", "0.3", *flags.split()):
        assert (epoch["accuracy"], epoch["held_out"]["accuracy"]) == (1, 1)


def test_ignored_pixels_are_counted_after_the_crop(onnxrun):
    segmenter((8, 8))
    target = np.where(RANDOM.random(MASKS.shape) < 0.5, 255, MASKS)
    flags = ["--crop", "8", *RANDOMLY, "--ignore-index", "255", "--batch", "3"]
    for epoch in epochs(onnxrun, target, *flags):
        assert (epoch["accuracy"], epoch["loss"]) == (1, pytest.approx(np.exp(-9), rel=1e-2))


@pytest.mark.parametrize("shape", [["n", 1, 8, 8], ["n", 8, 8, 1]])
def test_another_input_stays_on_its_image(onnxrun, shape):
    nodes = [
        helper.make_node("Sub", ["x", "depth"], ["difference"]),
        helper.make_node("Mul", ["difference", "w"], ["y"]),
    ]
    inputs = [port("x", shape), port("depth", shape)]
    save_model(nodes, inputs, [port("y", shape)], weights={"w": np.ones(1, "f4")})
    save_images()
    depth = np.expand_dims(MASKS, shape.index(1)).astype("f4")
    flags = ["-i", save_npy("depth.npy", depth), "--loss", "mse", "--train", "w", "--crop", "8"]
    assert [epoch["loss"] for epoch in epochs(onnxrun, 0 * depth, *flags, *RANDOMLY)] == [0] * 4


@pytest.mark.parametrize("shape", [(4,), (3, 2), (4, 4)])
def test_a_target_that_cannot_move_is_refused(onnxrun, shape):
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["row"]),
        helper.make_node("Reshape", ["row", "shape"], ["y"]),
    ]
    weights = {"w": np.ones((64, np.prod(shape)), "f4"), "shape": np.array([-1, *shape])}
    save_model(nodes, [port("x", ["n", 1, 8, 8])], [port("y", ["n", *shape])], weights=weights)
    save_images()
    boxes = save_npy("y.npy", np.ones((7, *shape), "f4"))
    line = [*START, "-i", "images", "--target", boxes, "--loss", "mse"]
    assert report(onnxrun(*line))["steps"] == 4
    assert_refused(onnxrun(*line, "--random-flip"), "cannot move it")


def test_a_mask_whose_place_is_unclear_is_refused(onnxrun):
    segmenter((8, 8))
    line = [*START, "-i", "images", "--crop", "8", "--target"]
    cropped = save_npy("y.npy", MASKS[:, 2:10, 4:12])
    assert_refused(onnxrun(*line, cropped), "may cover the whole image of 16x12, or only the crop")
    Image.new("L", (20, 12)).save("images/3.png")
    assert_refused(onnxrun(*line, save_npy("y.npy", MASKS)), "images/3.png", "20x12")
