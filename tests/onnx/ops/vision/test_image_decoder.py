"""ImageDecoder reads what Pillow reads, and makes an empty image of what is damaged."""

import io
import struct

import numpy as np
import pytest
from onnx import TensorProto, helper
from PIL import Image
from small_models import assert_gives, model, node, save, write_data_sets

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (11, 13, 4), dtype=np.uint8))
EMPTY = np.zeros((0, 0, 3), np.uint8)


def encoded(kind, mode, **options):
    file = io.BytesIO()
    (NOISE if "A" in mode else NOISE.convert("RGB")).convert(mode).save(file, kind, **options)
    return file.getvalue()


def bmp(width, height, depth, pixels, packing=0, table=b""):
    header = struct.pack("<IiiHHIIiiII", 40, width, height, 1, depth, packing, 0, 0, 0, 0, 0)
    return b"BM" + struct.pack("<III", 0, 0, 54 + len(table)) + header + table + pixels


def palette(count):
    return bytes(value for i in range(count) for value in (i, 255 - i, 7 * i % 256, 0))


FILES = {
    f"{kind}-{mode}": encoded(kind, mode)
    for kind, modes in {
        "BMP": "1 L P RGB RGBA",
        "PPM": "1 L RGB",
        "PNG": "L P RGBA",
        "JPEG": "L RGB",
        "TIFF": "1 L P RGB RGBA",
        "WEBP": "RGB RGBA",
        "JPEG2000": "L LA RGB RGBA",
    }.items()
    for mode in modes.split()
} | {
    "TIFF-lzw": encoded("TIFF", "RGB", compression="tiff_lzw"),
    "TIFF-big": encoded("TIFF", "RGB", big_tiff=True),
    "WEBP-lossless": encoded("WEBP", "RGB", lossless=True),
    "JPEG2000-bare": encoded("JPEG2000", "RGB", no_jp2=True, tile_size=(8, 8), num_resolutions=2),
    "PPM-text-bits": b"P1 # a comment\n3 2\n010\n1 1 0",
    "PPM-text-grey": b"P2 2 2 15\n0 5 # a comment\n10 15",
    "PPM-text-colour": b"P3 1 2 255 1 2 3 4 5 6",
    "PPM-wide": b"P6 1 1 1000\n" + struct.pack(">3H", 0, 400, 1000),
    "BMP-top-down": bmp(1, -2, 24, bytes(range(8))),
    "BMP-4": bmp(3, 1, 4, b"\x12\xf0\0\0", table=palette(16)),
    "BMP-555": bmp(2, 1, 16, struct.pack("<2H", 0x7C00, 0x03FF)),
    "BMP-565": bmp(2, 1, 16, b"\xe0\x07\x1f\xf8", 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F)),
    "BMP-runs-8": bmp(4, 2, 8, b"\4\x09\0\0\0\3\1\2\3\0\1\7\0\1", 1, palette(256)),
    "BMP-runs-4": bmp(4, 2, 4, b"\4\x12\0\0\0\4\x34\x56\0\1", 2, palette(16)),
}


def decoder(**attributes):
    nodes = [node("ImageDecoder", "x", **attributes)]
    proto = model(nodes, opset=20)
    proto.graph.input.append(helper.make_tensor_value_info("x", TensorProto.UINT8, ["n"]))
    return proto


def feed(file):
    return {"x": np.frombuffer(file, np.uint8)}


def by_pillow(file, mode):
    return np.atleast_3d(Image.open(io.BytesIO(file)).convert("RGB").convert(mode))


@pytest.mark.parametrize("name", FILES)
def test_each_format(onnxrun, tmp_path, name):
    assert_gives(onnxrun, tmp_path, decoder(), (feed(FILES[name]), [by_pillow(FILES[name], "RGB")]))


def test_grey_images_of_any_size_and_format_share_one_trace(onnxrun, tmp_path):
    runs = [(feed(file), [by_pillow(file, "L")]) for file in FILES.values()]
    assert assert_gives(onnxrun, tmp_path, decoder(pixel_format="Grayscale"), *runs)["traces"] == 1


def tiff_with_lost_jpeg_data():
    file = encoded("TIFF", "RGB", compression="jpeg")
    middle = file.index(b"\xff\xda") + 40
    return file[:middle] + b"\xff\xd9" + file[middle + 2 :]


def test_what_cannot_be_decoded_is_empty_and_nothing_is_printed(onnxrun, tmp_path):
    cut = [file[:size] for file in FILES.values() for size in (9, len(file) // 2)]
    others = [
        b"",
        b"P",
        b"GIF89a",
        b"P2 1 1 9 10",
        b"P5 9999999999 9999999999 255 a",
        bmp(1, 1, 7, b"1234"),
        tiff_with_lost_jpeg_data(),
    ]
    path = save(tmp_path, decoder())
    write_data_sets(tmp_path, [(feed(file), [EMPTY]) for file in cut + others])
    result = onnxrun("validate", path)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout


@pytest.mark.parametrize(
    "file",
    [
        bmp(30_000, 30_000, 8, b"\0\1", 1, palette(256)),
        encoded("JPEG2000", "L", no_jp2=True).replace(
            struct.pack(">2I", 13, 11), struct.pack(">2I", 30_000, 30_000)
        ),
        FILES["TIFF-L"]
        .replace(struct.pack("<HHII", 256, 4, 1, 13), struct.pack("<HHII", 256, 4, 1, 30_000))
        .replace(struct.pack("<HHII", 257, 4, 1, 11), struct.pack("<HHII", 257, 4, 1, 30_000)),
    ],
    ids=["BMP", "JPEG2000", "TIFF"],
)
def test_a_small_file_cannot_claim_a_huge_image(onnxrun, tmp_path, file):
    np.save(tmp_path / "x.npy", feed(file)["x"])
    result = onnxrun("run", save(tmp_path, decoder()), "-i", tmp_path / "x.npy", timeout=20)
    assert result.returncode == 2
    assert "past the limit" in result.stderr
