"""A folder of masks, and a new head for each pixel."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from cli_support import assert_refused, port, report, save_model
from onnx.helper import make_node
from PIL import Image

RANDOM = np.random.default_rng(0)
MASKS = RANDOM.integers(0, 3, (6, 2, 2), np.uint8).repeat(8, 1).repeat(8, 2)
IMAGES = (255 * np.eye(3)[MASKS]).astype(np.uint8)
LINE = "train model.onnx -o tuned.onnx -i images --target masks --resize 16x16 --json"


def segmenter(ending, opset=20):
    """It has 5 classes."""
    weights = {
        "w": np.eye(3, dtype=np.float32)[..., None, None],
        "last": RANDOM.standard_normal((5, 3, 1, 1), np.float32),
        "sizes": np.array([1, 5, 16, 16]),
        "scales": np.float32([1, 1, 2, 2]),
        "none": np.float32([]),
    }
    stride = 1 if ending == "conv" else 2
    nodes = [
        make_node("Conv", ["x", "w"], ["features"], strides=[stride] * 2),
        make_node("Conv", ["features", "last"], ["y" if ending == "conv" else "small"]),
    ]
    if ending == "sum":
        nodes[1].output[0] = "part"
        nodes.append(make_node("Add", ["part", "part"], ["small"]))
    if ending != "conv":
        rest = ["none", "sizes"] if ending == "sizes" else ["scales"]
        form = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        nodes.append(make_node("Resize", ["small", "none", *rest], ["y"], **form))
    shape = [1, 3, 16, 16] if ending == "sizes" else ["n", 3, "h", "w"]
    save_model(nodes, [port("x", shape)], [port("y", [shape[0], 5, *shape[2:]])], weights=weights)
    model = onnx.load("model.onnx")
    model.opset_import[0].version = opset
    onnx.save(model, "model.onnx")


def with_palette(mask):
    image = Image.fromarray(mask)
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    return image


def save_folders(make_mask=Image.fromarray, suffix=""):
    for folder in ("images/more", "masks/more"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    for index, (image, mask) in enumerate(zip(IMAGES, MASKS, strict=True)):
        name = f"more/a.{index}" if index % 2 else str(index)
        Image.fromarray(image).save(f"images/{name}.bmp")
        make_mask(mask).save(f"masks/{name}{suffix}.png")


@pytest.mark.parametrize(
    ("ending", "opset"), [("sizes", 20), ("sizes", 11), ("scales", 20), ("sum", 20), ("conv", 13)]
)
def test_a_new_head_labels_each_pixel(onnxrun, ending, opset):
    segmenter(ending, opset)
    save_folders(with_palette)
    flags = "--classes 3 --steps 150 --lr 0.05 --random-flip --split 0.34"
    result = report(onnxrun(*LINE.split(), *flags.split()))
    assert result["epochs"][-1]["held_out"]["f1"] == 1
    onnx.checker.check_model("tuned.onnx", full_check=True)
    image = np.float32(IMAGES[:1].transpose(0, 3, 1, 2) / 255)
    (logits,) = onnxruntime.InferenceSession("tuned.onnx").run(None, {"x": image})
    np.testing.assert_array_equal(logits.argmax(1), MASKS[:1])


def test_each_way_of_saving_masks_gives_the_same_loss(onnxrun):
    segmenter("scales")
    makers = [
        Image.fromarray,
        with_palette,
        lambda mask: Image.fromarray(mask).convert("RGBA"),
        lambda mask: Image.fromarray(mask.astype(np.uint16)),
        lambda mask: Image.fromarray(mask.repeat(RANDOM.integers(1, 4), 0)),
    ]
    losses = set()
    for make_mask in makers:
        save_folders(make_mask, "_mask")
        losses.add(report(onnxrun(*LINE.split()))["losses"][0])
    assert len(losses) == 1


def test_black_and_white_are_two_classes(onnxrun):
    segmenter("scales")
    losses = set()
    for white in (np.uint8(1), np.uint8(255), np.True_):
        save_folders(lambda mask, white=white: Image.fromarray((mask > 0) * white))
        flags = "--classes 1 --loss binary-cross-entropy"
        losses.add(report(onnxrun(*LINE.split(), *flags.split()))["losses"][0])
    assert len(losses) == 1


def test_faults_are_named(onnxrun):
    segmenter("scales")
    save_folders()
    with_palette(MASKS[0]).convert("RGB").save("masks/0.png")
    assert_refused(onnxrun(*LINE.split()), "masks/0.png", "has colours")
    Image.fromarray(MASKS[0] + np.uint16(300)).save("masks/0.png")
    assert_refused(onnxrun(*LINE.split()), "above 255")
    Path("masks/0.png").unlink()
    assert_refused(onnxrun(*LINE.split()), "images/0.bmp has no mask")
