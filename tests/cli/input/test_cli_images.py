"""Images as inputs, against Pillow."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from cli_support import assert_refused, assert_same, echo_model, outputs_of, port, save_npy
from PIL import Image, ImageOps

MODES = {1: "L", 3: "RGB", 4: "RGBA"}
MEAN = np.array([0.485, 0.456, 0.406])
DEVIATION = np.array([0.229, 0.224, 0.225])


def noise(width=37, height=23):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 4), np.uint8))


def save_noise(width=37, height=23):
    image = noise(width, height).convert("RGB")
    image.save("image.png")
    return image


def fed(onnxrun, shape, *flags, dtype=np.uint8, path="image.png"):
    return outputs_of(onnxrun, echo_model(port("x", shape, dtype)), "-i", path, *flags)[0]


def assert_within_a_level(actual, image):
    expected = np.atleast_3d(image)
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("channels", MODES)
@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *(("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        ("PNG", "L", {"transparency": 130}),
        *(("JPEG", mode, {}) for mode in ("L", "RGB", "CMYK")),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"subsampling": 0, "restart_marker_blocks": 2}),
    ],
    ids=str,
)
def test_each_kind_of_file_gives_each_number_of_channels(onnxrun, kind, mode, options, channels):
    noise().convert(mode).save("image", kind, **options)
    expected = Image.open("image").convert("RGBA").convert(MODES[channels])
    assert_within_a_level(fed(onnxrun, ["h", "w", channels], path="image"), expected)


@pytest.mark.parametrize("extension", ["bmp", "ppm", "tiff", "webp", "jp2", "j2k"])
def test_the_less_common_formats_are_read(onnxrun, extension):
    path = f"image.{extension}"
    noise().convert("RGB" if extension in ("bmp", "ppm") else "RGBA").save(path)
    assert_within_a_level(fed(onnxrun, ["h", "w", 4], path=path), Image.open(path).convert("RGBA"))


def test_a_tiff_is_turned_upright(onnxrun):
    image = noise().convert("RGB")
    image.save("image.tif", tiffinfo={0x112: 6})
    expected = image.transpose(Image.Transpose.ROTATE_270)
    assert_within_a_level(fed(onnxrun, ["h", "w", 3], path="image.tif"), expected)


def test_interlaced_png_of_sixteen_bits(onnxrun):
    """Pillow writes neither, so the file is made here."""
    pixels = np.random.default_rng(0).integers(0, 65536, (11, 13, 3)).astype(">u2")
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2)]
    rows = [
        b"\0" + row.tobytes()
        for top, down, left, across in [*passes, (1, 2, 0, 1)]
        for row in pixels[top::down, left::across]
    ]
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", 13, 11, 16, 2, 0, 0, 1),
        b"IDAT" + zlib.compress(b"".join(rows)),
        b"IEND",
    ]
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    Path("image.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    assert_same(fed(onnxrun, ["h", "w", 3]), np.rint(pixels / 257).astype(np.uint8))


@pytest.mark.parametrize("path", ["image.JPG", "image.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_are_turned_upright(onnxrun, orientation, path):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x10F] = "a camera"
    exif[0x112] = orientation
    noise().convert("RGB").save(path, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(path))
    assert_within_a_level(fed(onnxrun, ["h", "w", 3], path=path), expected)


@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    "size", [(1, 1), (5, 7), (30, 9), (30, 8), (36, 23), (37, 24), (100, 9), (111, 80)]
)
def test_resizing_agrees_with_pillow(onnxrun, size, name):
    expected = save_noise().resize(size, Image.Resampling[name.upper()])
    flags = ["--resize", "{}x{}".format(*size), "--filter", name]
    assert_within_a_level(fed(onnxrun, ["h", "w", 3], *flags), expected)


@pytest.mark.parametrize(
    ("shape", "mode", "arrange"),
    [
        (["n", 3, 6, 6], "RGB", lambda pixels: pixels.transpose(2, 0, 1)[None]),
        (["n", "c", "h", "w"], "RGB", lambda pixels: pixels.transpose(2, 0, 1)[None]),
        (None, "RGB", lambda pixels: pixels.transpose(2, 0, 1)[None]),
        ([3, 6, 6], "RGB", lambda pixels: pixels.transpose(2, 0, 1)),
        ([1, 6, 6, 3], "RGB", lambda pixels: pixels[None]),
        (["n", "h", "w", "channels"], "RGB", lambda pixels: pixels[None]),
        ([1, 1, 6, 6], "L", lambda pixels: pixels[None, None]),
        (["n", 6, 6], "L", lambda pixels: pixels[None]),
        ([6, 6], "L", lambda pixels: pixels),
        (["n", 36], "L", lambda pixels: pixels.reshape(1, 36)),
    ],
)
def test_the_layout_comes_from_the_model(onnxrun, shape, mode, arrange):
    pixels = np.asarray(save_noise(6, 6).convert(mode))
    assert_same(fed(onnxrun, shape, dtype=np.float32), arrange(pixels / 255).astype(np.float32))


@pytest.mark.parametrize(
    ("shape", "flags", "size", "box"),
    [
        ([10, 12, 3], "", (12, 10), None),
        (["h", 12, 3], "--dim h=10", (12, 10), None),
        (["h", "w", 3], "--resize 10", (16, 10), None),
        ([8, 8, 3], "--resize 10", (16, 10), (4, 1, 12, 9)),
        (["h", "w", 3], "--resize 10 --crop 6x4", (16, 10), (5, 3, 11, 7)),
        (["h", "w", 3], "--crop 20", (37, 23), (8, 2, 28, 22)),
    ],
)
def test_the_size_comes_from_the_model_and_the_flags(onnxrun, shape, flags, size, box):
    expected = save_noise().resize(size, Image.Resampling.BILINEAR).crop(box)
    assert_within_a_level(fed(onnxrun, shape, *flags.split()), expected)


@pytest.mark.parametrize("shape", [[1, 3, 224, 224], ["n", 3, "h", "w"]])
def test_the_imagenet_preset(onnxrun, shape):
    image = save_noise(300, 400).resize((256, 341), Image.Resampling.BILINEAR)
    actual = fed(onnxrun, shape, "--preset", "imagenet", dtype=np.float32)
    levels = np.rint((actual[0].transpose(1, 2, 0) * DEVIATION + MEAN) * 255)
    assert_within_a_level(levels, image.crop((16, 58, 240, 282)))


def test_mean_and_deviation(onnxrun):
    pixels = np.asarray(save_noise()) / 255
    actual = fed(onnxrun, [23, 37, 3], "--mean", "-0.5", "--std", "1,2,4", dtype=np.float64)
    np.testing.assert_allclose(actual, (pixels + 0.5) / [1, 2, 4])


@pytest.mark.parametrize(
    ("shape", "dtype", "flags", "cause"),
    [
        ([1, 8, 8, 8], "f4", "", "float32 [1,8,8,8], which an image cannot fill"),
        ([1, 10], "f4", "", "cannot fill"),
        ([10], "f4", "", "cannot fill"),
        ([1, 3, 8, 8], "?", "", "cannot fill"),
        ([1, 3, 8, 8], "u1", "--mean 0.5", "need a floating-point input"),
        ([1, 3, 8, 8], "f4", "--mean 1,2", "--mean has 2 values, but the input has 3 channels"),
        ([1, 1, 8, 8], "f4", "--preset imagenet", "the input has 1 channel"),
        ([1, 3, 8, 8], "f4", "--std 1,0,1", "--std cannot be 0"),
        ([1, 3, 8, 8], "f4", "--crop 30", "cannot crop 30x30 from 37x23"),
        ([1, 3, 8, 8], "f4", "--resize 2000000000", "past the limit"),
    ],
)
def test_an_image_that_cannot_be_fitted_is_explained(onnxrun, shape, dtype, flags, cause):
    save_noise()
    result = onnxrun("run", echo_model(port("x", shape, dtype)), "-i", "image.png", *flags.split())
    assert_refused(result, "image.png: ", cause)


@pytest.mark.parametrize(
    ("path", "cause"),
    [("cut.png", "truncated"), ("cut.jpg", "truncated"), ("cut.gif", "GIF"), ("cut.bmp", "BMP")],
)
def test_a_bad_image_gets_one_line(onnxrun, path, cause):
    noise().convert("RGB").save(path)
    Path(path).write_bytes(Path(path).read_bytes()[:-100])
    result = onnxrun("run", echo_model(port("x", [1, 3, 8, 8])), "-i", path)
    assert_refused(result, path, cause)
    assert result.stderr.count("\n") == 1


def test_images_and_tensors_mix(onnxrun):
    image = save_noise()
    model = echo_model(port("scale", []), port("image", ["h", "w", 3], np.uint8))
    scale = save_npy("scale.npy", np.float32(2))
    outputs = outputs_of(onnxrun, model, "-i", "image=image.png", "-i", scale)
    assert outputs[0] == 2
    assert_same(outputs[1], np.asarray(image))
