"""Tensor files, tables, images and audio."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import load_file

import onnxrun

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("file", ["x.npy", "x.pb"])
def test_a_tensor_comes_back_from_a_path_or_from_bytes(tmp_path, file):
    path = tmp_path / file
    onnxrun.save_tensor(path, X.T, "weights")
    for source in (path, path.read_bytes()):
        tensor = onnxrun.load_tensor(source)
        assert_array_equal(tensor.numpy(), X.T, strict=True)
        assert tensor.name == ("weights" if file == "x.pb" else "")


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("sequence", [X, X.T]),
        ("sequence", []),
        ("sequence", [{"a": 0.5}, {"a": 1.5}]),
        ("map", {3: "c", 1: "a"}),
        ("optional", None),
    ],
)
def test_a_container_comes_back(tmp_path, kind, value):
    path = tmp_path / "value.pb"
    onnxrun.save_tensor(path, value)
    for source in (path, path.read_bytes()):
        np.testing.assert_equal(onnxrun.load_container(source, kind), value)


@pytest.mark.parametrize(("file", "peer"), [("b.npz", np.load), ("b.safetensors", load_file)])
def test_a_bundle_is_a_mapping(tmp_path, file, peer):
    path, arrays = tmp_path / file, {"x": X, "zwölf": np.arange(12)}
    onnxrun.save_bundle(path, arrays)
    np.testing.assert_equal(dict(peer(path)), arrays)
    for source in (path, path.read_bytes()):
        bundle = onnxrun.Bundle(source)
        np.testing.assert_equal(dict(bundle), arrays)
        assert (len(bundle), "x" in bundle, bundle.get("y")) == (2, True, None)
        assert_array_equal(onnxrun.load_tensor(source, "x"), X)
        with pytest.raises(onnxrun.ArgumentError, match="zwölf"):
            onnxrun.load_tensor(source, "y")


def test_text_comes_back_however_it_was_saved(tmp_path):
    onnxrun.save_text(tmp_path / "a.txt", "zwölf\n")
    assert onnxrun.load_text(tmp_path / "a.txt") == "zwölf\n"
    assert onnxrun.load_text("zwölf\r\n".encode("utf-16")) == "zwölf\n"


def test_a_table_gives_its_columns_by_name_or_index():
    table = onnxrun.Csv("länge;kind;width\n1,5;rose;2\n\n3,5;iris;\n".encode())
    assert (len(table), table.columns, table.line_of(-1)) == (2, ["länge", "kind", "width"], 4)
    assert_array_equal(table.read(["width", 0]), np.float32([[2, 1.5], [np.nan, 3.5]]), strict=True)
    assert table.read("kind", str).tolist() == ["rose", "iris"]
    with pytest.raises(onnxrun.Error, match="line 2"):
        table.read()
    with pytest.raises(onnxrun.ArgumentError, match='0 columns are called "height"'):
        table.read("height")


def test_an_image_is_prepared_as_pillow_would(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert_array_equal(onnxrun.load_image(tmp_path / "a.png"), pixels)
    assert onnxrun.load_image((tmp_path / "a.png").read_bytes(), 1).shape == (64, 96, 1)
    small = np.asarray(Image.fromarray(pixels).resize((48, 32), Image.BICUBIC))
    assert_allclose(onnxrun.resize_image(pixels, 32, 48, "bicubic"), small, atol=1)

    recipe = onnxrun.ImageRecipe.imagenet(28, filter="bicubic")
    expected = (small[2:30, 10:38] / 255 - recipe.mean) / recipe.deviation
    assert_allclose(
        onnxrun.prepare_image(pixels, recipe)[0], expected.transpose(2, 0, 1), atol=0.02
    )
    with pytest.raises(onnxrun.ArgumentError, match="mean"):
        onnxrun.prepare_image(pixels, onnxrun.ImageRecipe(mean=(0.5, 0.5)))


def test_audio_is_saved_loaded_and_resampled(tmp_path):
    def tone(rate):
        return np.sin(np.arange(rate // 10) * 2 * np.pi * 440 / rate).astype(np.float32)[None] / 2

    path = tmp_path / "a.flac"
    onnxrun.save_audio(path, tone(16000), 16000)
    for source in (path, path.read_bytes()):
        audio, rate = onnxrun.load_audio(source)
        assert rate == 16000
        assert_allclose(audio, tone(16000), atol=1e-4)
    halved = onnxrun.resample_audio(audio, rate, 8000)
    assert_allclose(halved[:, 100:-100], tone(8000)[:, 100:-100], atol=1e-3)
