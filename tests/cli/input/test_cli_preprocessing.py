"""A trained model records how its data was prepared, and the command prepares new data alike."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_support import (
    assert_refused,
    outputs_of,
    port,
    report,
    save_model,
    save_npy,
    succeeded,
)
from onnx import helper
from PIL import Image

RANDOM = np.random.default_rng(3)
PIXELS = RANDOM.integers(256, size=(6, 4, 4), dtype=np.uint8)
TABLE = RANDOM.standard_normal((6, 3), np.float32)
KEY = "onnxrun.preprocessing"


def linear_model(*shape):
    """Its tensor "flat" shows what was fed."""
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("MatMul", ["flat", "dense"], ["y"]),
    ]
    weights = {"dense": RANDOM.standard_normal((np.prod(shape), 2), np.float32) / 100}
    save_model(nodes, [port("x", ["n", *shape])], [port("y", ["n", 2])], weights=weights)
    save_npy("y.npy", np.arange(6) % 2)


def train(onnxrun, flags, model="model.onnx", output="tuned.onnx"):
    return report(onnxrun("train", model, "-o", output, "--json", *flags.split()))


def assert_fed(onnxrun, flags, expected, model="tuned.onnx"):
    (fed,) = outputs_of(onnxrun, model, "--output", "flat", *flags.split())
    np.testing.assert_allclose(fed.ravel(), np.ravel(expected), rtol=1e-6, atol=1e-6)


def stored(path="tuned.onnx"):
    entries = [entry.value for entry in onnx.load(path).metadata_props if entry.key == KEY]
    assert len(entries) <= 1
    return json.loads(entries[0]) if entries else None


def save_csv(path, header, rows):
    np.savetxt(path, rows, "%.9g", ",", header=header, comments="", encoding="utf-8")


# ---- Images ----


@pytest.fixture
def imagenet():
    """What the preset makes of images/0/0.png."""
    linear_model(3, 14, 14)
    for index in range(6):
        Path(f"images/{index % 2}").mkdir(parents=True, exist_ok=True)
        pixels = RANDOM.integers(256, size=(16, 20, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(f"images/{index % 2}/{index}.png")
    crop = np.asarray(Image.open("images/0/0.png"))[1:15, 3:17] / 255
    return ((crop - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)


@pytest.mark.parametrize("flags", ["", "--classes 2", "--lora dense", "--random-crop --keep-best"])
def test_a_recipe_is_applied_once(onnxrun, imagenet, flags):
    train(onnxrun, f"-i images --eval-input images --preset imagenet {flags}")
    assert_fed(onnxrun, "-i images/0/0.png", imagenet)
    assert_fed(onnxrun, "-i images/0/0.png --preset imagenet", imagenet)
    assert_fed(onnxrun, f"-i {save_npy('ready.npy', imagenet.astype('f4'))}", imagenet)


def test_flags_override_the_parts_of_a_recipe(onnxrun, imagenet):
    train(onnxrun, "-i images --preset imagenet")
    crop = np.asarray(Image.open("images/0/0.png"))[1:15, 3:17].transpose(2, 0, 1)
    assert_fed(onnxrun, "-i images/0/0.png --mean 0 --std 1", crop / 255)
    raw = save_npy("raw.npy", crop[None])
    assert_refused(onnxrun("run", "tuned.onnx", "-i", raw), "raw pixels", "mean and std")


def test_adapters_carry_the_recipe_into_a_merged_model(onnxrun, imagenet):
    train(onnxrun, "-i images --preset imagenet --lora dense --save-adapters a.safetensors")
    assert_fed(onnxrun, "-i images/0/0.png --adapters a.safetensors", imagenet, "model.onnx")
    succeeded(onnxrun("merge", "model.onnx", "--adapters", "a.safetensors", "-o", "merged.onnx"))
    assert_fed(onnxrun, "-i images/0/0.png", imagenet, "merged.onnx")


def test_a_checkpoint_carries_the_recipe_even_with_no_steps_left(onnxrun, imagenet):
    flags = "-i images --preset imagenet --checkpoint run --resume"
    train(onnxrun, flags)
    Path("tuned.onnx").unlink()
    assert train(onnxrun, flags)["steps"] == 0
    assert_fed(onnxrun, "-i images/0/0.png", imagenet)


def test_further_training_takes_the_recipe_or_replaces_it(onnxrun, imagenet):
    first = train(onnxrun, "-i images --preset imagenet --lr 0")
    assert train(onnxrun, "-i images", "tuned.onnx", "next.onnx")["losses"] == first["losses"]
    assert stored("next.onnx") == stored()
    save_npy("ready.npy", np.stack([imagenet] * 6))
    train(onnxrun, "-i ready.npy --target y.npy", "tuned.onnx", "next.onnx")
    assert stored("next.onnx") == stored()
    train(onnxrun, "-i images --mean 0.5", "tuned.onnx", "next.onnx")
    assert stored("next.onnx")["x"]["image"] == stored()["x"]["image"] | {"mean": [0.5] * 3}


# ---- Scales ----


@pytest.fixture
def grey():
    linear_model(1, 4, 4)
    save_npy("bytes.npy", PIXELS)
    Image.fromarray(PIXELS[0]).save("first.png")


@pytest.mark.parametrize(("flag", "factor"), [("1/255", 1 / 255), ("1/128", 1 / 128), ("", 1)])
@pytest.mark.parametrize("dtype", ["u1", "i8", "f4"])
def test_raw_pixels_are_scaled_in_any_form(onnxrun, grey, flag, factor, dtype):
    flag = flag and f"--scale {flag}"
    train(onnxrun, f"-i {save_npy('x.npy', PIXELS.astype(dtype))} --target y.npy {flag}")
    save_csv("first.csv", "", PIXELS[:1].reshape(1, 16))
    for again in ("", flag):
        assert_fed(onnxrun, f"-i x.npy {again}", PIXELS * factor)
        assert_fed(onnxrun, f"-i first.png {again}", PIXELS[0] * factor)
    assert_fed(onnxrun, "-i first.csv", PIXELS[0] * factor)
    save_npy("ready.npy", (PIXELS[:, None] * factor).astype("f4"))
    assert_fed(onnxrun, "-i ready.npy", PIXELS * factor)
    assert_fed(onnxrun, "-i first.png --std 0.5", PIXELS[0] / 127.5)


def test_data_that_may_be_scaled_already_is_refused(onnxrun, grey):
    train(onnxrun, "-i bytes.npy --target y.npy --scale 1/255")
    blurred = PIXELS[:, None] / 2
    save_npy("x.npy", blurred)
    assert_refused(onnxrun("run", "tuned.onnx", "-i", "x.npy"), "--scale 1/255", "--scale 1")
    assert_fed(onnxrun, "-i x.npy --scale 1", blurred)
    train(onnxrun, "-i x.npy --target y.npy --scale 1/128")
    assert_fed(onnxrun, "-i x.npy", blurred / 128)
    ready = save_npy("ready.npy", blurred / 128)
    assert_refused(onnxrun("run", "tuned.onnx", "-i", ready), "may or may not be scaled")


def test_an_image_is_refused_if_the_samples_were_no_pixels(onnxrun, grey):
    train(onnxrun, f"-i {save_npy('x.npy', PIXELS * 16.0)} --target y.npy --scale 1/4096")
    assert_refused(onnxrun("run", "tuned.onnx", "-i", "first.png"), "not plainly pixels")
    assert_fed(onnxrun, "-i first.png --scale 1/256", PIXELS[0] / 256)


def test_further_training_scales_raw_data_alone(onnxrun, grey):
    first = train(onnxrun, "-i bytes.npy --target y.npy --scale 1/255 --lr 0")
    for path in ("bytes.npy", save_npy("ready.npy", PIXELS / 255)):
        result = train(onnxrun, f"-i {path} --target y.npy", "tuned.onnx", "next.onnx")
        assert result["losses"] == pytest.approx(first["losses"])
        assert stored("next.onnx") == stored()


def test_a_scale_that_is_undone_is_forgotten(onnxrun):
    linear_model(3)
    flags = f"-i {save_npy('x.npy', TABLE)} --target y.npy"
    train(onnxrun, flags)
    assert stored() is None
    train(onnxrun, f"{flags} --scale 0.5")
    assert_fed(onnxrun, "-i x.npy", TABLE / 2)
    train(onnxrun, f"{flags} --scale 1", "tuned.onnx")
    assert_fed(onnxrun, "-i x.npy", TABLE)


@pytest.mark.parametrize(
    "value", ["[", "[]", '{"x":1}', '{"x":{"image":{}}}', '{"x":{"columns":[1]}}']
)
def test_a_damaged_record_is_refused(onnxrun, value):
    linear_model(3)
    model = onnx.load("model.onnx")
    helper.set_model_props(model, {KEY: value})
    onnx.save(model, "model.onnx")
    assert_refused(onnxrun("run", "model.onnx", "-i", "1,2,3"), KEY, "damaged")


# ---- Columns ----


@pytest.fixture
def columns(onnxrun):
    linear_model(3)
    save_csv("data.csv", "a,kind,b,\u00e9", np.insert(TABLE, 1, np.arange(6) % 2, 1))
    return train(onnxrun, "-i data.csv --target kind --lr 0")


@pytest.mark.parametrize(
    ("header", "order", "chosen"),
    [
        ("b,a,\u00e9", [1, 0, 2], ""),
        ("id,e\u0301,kind,B,a", [0, 2, 0, 1, 0], ""),
        ("b,a,\u00e9,a", [1, 0, 2, 2], ":1-3"),
        ("q,p,r", [1, 0, 2], ":p,q,r"),
        ("", [0, 1, 2], ""),
    ],
)
def test_columns_are_matched_by_name(onnxrun, columns, header, order, chosen):
    save_csv("new.csv", header, TABLE[:, order])
    assert_fed(onnxrun, f"-i new.csv{chosen}", TABLE)


@pytest.mark.parametrize(
    ("header", "chosen", "cause"),
    [
        ("a,x,\u00e9,kind", "", 'no column "b"'),
        ("a,b,\u00e9,a", "", 'several columns are called "a"'),
        ("id,a,b,\u00e9", ":1-3", '"a" is chosen as column 2'),
    ],
)
def test_columns_that_do_not_match_are_refused(onnxrun, columns, header, chosen, cause):
    save_csv("new.csv", header, TABLE[:, [0, 1, 2, 2]])
    assert_refused(onnxrun("run", "tuned.onnx", "-i", f"new.csv{chosen}"), "new.csv", cause)


def test_further_training_matches_the_columns_and_keeps_them(onnxrun, columns):
    save_csv("new.csv", "\u00e9,b,a,kind", np.column_stack([TABLE[:, ::-1], np.arange(6) % 2]))
    result = train(onnxrun, "-i new.csv --target kind --lr 0", "tuned.onnx")
    assert result["losses"] == columns["losses"]
    train(onnxrun, f"-i {save_npy('x.npy', TABLE)} --target y.npy", "tuned.onnx")
    assert stored() == {"x": {"columns": ["a", "b", "\u00e9"]}}
