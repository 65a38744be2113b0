"""An image reaches the model upright, wherever its file keeps the orientation."""

import struct

import numpy as np
import pytest
from cli_support import assert_same, echo_model, outputs_of, port
from PIL import Image, ImageOps, PngImagePlugin

IMAGE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8))


def exif(orientation):
    tags = Image.Exif()
    tags[0x112] = orientation
    return tags.tobytes()


def wide_exif(orientation):
    return b"Exif\0\0MM\0*" + struct.pack(">IHHHIII", 8, 1, 0x112, 4, 1, orientation, 0)


def xmp(orientation):
    return f'<x:xmpmeta><rdf:Description tiff:Orientation="{orientation}"/></x:xmpmeta>'.encode()


def raw_profile(orientation, is_compressed):
    block = exif(orientation)
    texts = PngImagePlugin.PngInfo()
    texts.add_text(
        "Raw profile type exif", f"\nexif\n{len(block):8}\n{block.hex()}\n", is_compressed
    )
    return {"pnginfo": texts}


def png_xmp(orientation, is_compressed):
    texts = PngImagePlugin.PngInfo()
    texts.add_itxt("XML:com.adobe.xmp", xmp(orientation).decode(), zip=is_compressed)
    return {"pnginfo": texts}


PLACES = {
    "exif.webp": lambda number: {"exif": exif(number), "lossless": True},
    "xmp.webp": lambda number: {"xmp": xmp(number), "lossless": True},
    "exif.png": lambda number: {"exif": exif(number)},
    "profile.png": lambda number: raw_profile(number, False),
    "compressed-profile.png": lambda number: raw_profile(number, True),
    "xmp.png": lambda number: png_xmp(number, False),
    "compressed-xmp.png": lambda number: png_xmp(number, True),
    "exif.jpg": lambda number: {"exif": exif(number)},
    "wide.jpg": lambda number: {"exif": wide_exif(number)},
    "xmp.jpg": lambda number: {"xmp": xmp(number)},
    "both.jpg": lambda number: {"exif": exif(number), "xmp": xmp(9 - number)},
    "tag.tiff": lambda number: {"tiffinfo": {0x112: number}},
    "xmp.tiff": lambda number: {"tiffinfo": {700: xmp(number)}},
}


@pytest.mark.parametrize("path", PLACES)
def test_each_orientation_is_undone_as_pillow_does(onnxrun, path):
    model = echo_model(port("x", ["height", "width", 3], np.uint8))
    for number in range(1, 9):
        IMAGE.save(path, **PLACES[path](number))
        with Image.open(path) as stored:
            upright = np.asarray(ImageOps.exif_transpose(stored).convert("RGB"))
        assert upright.shape == ((6, 9, 3) if number < 5 else (9, 6, 3))
        assert_same(outputs_of(onnxrun, model, "-i", path)[0], upright)
